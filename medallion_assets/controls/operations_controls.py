"""The controls on a dataset's runs, from the audit table."""

from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal

from medallion_assets.controls.measurement import Control, counted, warning
from medallion_assets.lakehouse.workspace import Workspace


def measure(workspace: Workspace, name: str, now: datetime) -> Iterator[Control]:
    policy = workspace.project.policy.operations
    # A refusal is a gate at work, and no failure.
    every = [run for run in workspace.ops.audit.finished(name) if run.event != "refused"]
    runs = [run for run in every if run.recorded_at > now - policy.window]
    rates = {
        "failure_rate": ("failed", sum(run.event != "succeeded" for run in runs)),
        "runtime": (
            "were slow",
            sum((run.seconds or 0) > policy.max_runtime.total_seconds() for run in runs),
        ),
        "retries": ("were retries", sum(run.attempt > 1 for run in runs)),
    }
    for check, (verb, count) in rates.items():
        rate = round(Decimal(count) / max(len(runs), policy.min_runs), 4) if count else 0
        yield warning(
            counted(f"operations.{check}", rate, len(runs), f"{count} of {len(runs)} recent runs {verb}.")
        )
    unmended = bool(every) and every[-1].event != "succeeded"
    yield warning(counted("operations.recovery", unmended, len(every), "The last run failed."))
