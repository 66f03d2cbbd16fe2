"""The controls on a dataset's runs, from the audit table."""

from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal

from certification.values import span
from medallion_assets.controls.measurement import Control, counted, warning
from medallion_assets.lakehouse.clock_corrections import ClockCorrections
from medallion_assets.lakehouse.workspace import Workspace


def measure(workspace: Workspace, name: str, now: datetime) -> Iterator[Control]:
    """The shares of recent runs that failed, were slow or were retries, and whether the last one failed."""
    policy = workspace.project.policy.operations
    runs = workspace.ops.audit.finished(name, since=now - policy.window)
    clock = ClockCorrections.of(workspace, name)
    recent = [run for run in runs.recent if clock.true_time(run.recorded_at) > now - policy.window]

    def rate(check: str, count: int, verb: str, **settings: str) -> Control:
        share = Decimal(0)
        if count:
            share = round(Decimal(count) / max(len(recent), policy.min_runs), 4)
        found = counted(check, share, len(recent), f"{count} of {len(recent)} recent runs {verb}.")
        # A share names no run, so an exception for it goes by its bound alone.
        facts = {
            "failures": (),
            "parameters": {"min_runs": str(policy.min_runs), **settings},
            "window": span(policy.window),
        }
        return warning(found).model_copy(update=facts)

    failed = sum(run.event != "succeeded" for run in recent)
    yield rate("operations.failure_rate", failed, "failed")
    slow = sum((run.seconds or 0) > policy.max_runtime.total_seconds() for run in recent)
    yield rate("operations.runtime", slow, "were slow", max_runtime=span(policy.max_runtime))
    retries = sum(run.attempt > 1 for run in recent)
    yield rate("operations.retries", retries, "were retries")

    unmended: tuple[str, ...] = ()
    if runs.last and runs.last.event != "succeeded":
        unmended = (f"run {runs.last.run_id}",)
    recovery = warning(counted("operations.recovery", len(unmended), runs.count, "The last run failed."))
    yield recovery.model_copy(update={"failures": unmended, "window": "the last run"})
