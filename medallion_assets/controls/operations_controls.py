"""The controls on a dataset's runs, from the audit table."""

from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal

from medallion_assets.controls.measurement import Control, counted, warning
from medallion_assets.lakehouse.workspace import Workspace


def measure(workspace: Workspace, name: str, now: datetime) -> Iterator[Control]:
    """The shares of recent runs that failed, were slow or were retries, and whether the last one failed."""
    policy = workspace.project.policy.operations
    # A refusal is a gate at work, and no failure.
    runs = [run for run in workspace.ops.audit.finished(name) if run.event != "refused"]
    recent = [run for run in runs if run.recorded_at > now - policy.window]

    def rate(check: str, count: int, verb: str) -> Control:
        share = Decimal(0)
        if count:
            share = round(Decimal(count) / max(len(recent), policy.min_runs), 4)
        return warning(counted(check, share, len(recent), f"{count} of {len(recent)} recent runs {verb}."))

    failed = sum(run.event != "succeeded" for run in recent)
    yield rate("operations.failure_rate", failed, "failed")
    slow = sum((run.seconds or 0) > policy.max_runtime.total_seconds() for run in recent)
    yield rate("operations.runtime", slow, "were slow")
    retries = sum(run.attempt > 1 for run in recent)
    yield rate("operations.retries", retries, "were retries")
    last_failed = bool(runs) and runs[-1].event != "succeeded"
    yield warning(counted("operations.recovery", int(last_failed), len(runs), "The last run failed."))
