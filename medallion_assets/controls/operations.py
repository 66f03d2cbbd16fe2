"""The controls on a dataset's runs, from the audit table."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from decimal import Decimal
from itertools import pairwise

from medallion_assets.controls.measurement import Control, counted, warning
from medallion_assets.workspace import Workspace
from resources.ops import AuditEntry

_ENDS = ("succeeded", "failed", "refused")


def finished(entries: Sequence[AuditEntry]) -> list[AuditEntry]:
    """One entry for each piece of work that is over. One that another `started` follows was killed."""
    steps = [entry for entry in entries if entry.event in ("started", *_ENDS)]
    killed = [entry for entry, after in pairwise(steps) if entry.event == after.event == "started"]
    return sorted(
        [*killed, *(entry for entry in steps if entry.event in _ENDS)], key=lambda entry: entry.recorded_at
    )


def measure(workspace: Workspace, name: str, now: datetime) -> Iterator[Control]:
    policy = workspace.project.policy.operations
    # A refusal is a gate at work, and no failure.
    every = [run for run in finished(workspace.ops.audit.of(name)) if run.event != "refused"]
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


def last_step(workspace: Workspace, name: str) -> str | None:
    steps = [entry.event for entry in workspace.ops.audit.of(name) if entry.event in ("started", *_ENDS)]
    return steps[-1] if steps else None
