"""The controls on a source that change with the landing folder and the clock. None needs Spark."""

from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal

from medallion_assets.contracts.datasets import Bronze
from medallion_assets.controls.measurement import Control, counted, some, warning
from medallion_assets.lakehouse.deliveries import TrackerState
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.sources.scan import SourceScan


def inventory(scan: SourceScan) -> Iterator[Control]:
    """Whether every file that came has been loaded, with all its rows."""
    yield _unloaded_files(scan)
    yield _quarantined_rows(scan.tracker)


def punctuality(
    workspace: Workspace, bronze: Bronze, tracker: TrackerState, now: datetime
) -> Iterator[Control]:
    """Whether every delivery that was due has come."""
    yield _missing_dates(bronze, tracker, now)
    yield _freshness(workspace, bronze, tracker, now)


def _unloaded_files(scan: SourceScan) -> Control:
    states: dict[str, str] = {entry.file: entry.status for entry in scan.problems}
    states |= {arrival.name: "not loaded yet" for arrival in scan.pending}
    loaded = {delivery.file for delivery in scan.tracker.deliveries.values()}
    faults = [f"{name} is {state}" for name, state in states.items()]
    return warning(
        counted("movement.inventory", len(faults), len(loaded | states.keys()), f"{some(faults)}.")
    )


def _quarantined_rows(tracker: TrackerState) -> Control:
    rows_read = sum(delivery.entry.rows_read for delivery in tracker.live)
    files = [delivery.file for delivery in tracker.live if delivery.open_rows]
    fault = f"Rows of {some(files)} are quarantined."
    return warning(counted("structure.quarantine", tracker.open_rows, rows_read, fault))


def _missing_dates(bronze: Bronze, tracker: TrackerState, now: datetime) -> Control:
    live = tracker.live
    expect = bronze.contract.expect
    missing = []
    if expect and bronze.contract.as_of:
        delivered = {delivery.business_date for delivery in live if delivery.business_date}
        missing = [str(day) for day in expect.gaps(delivered, now)]
    fault = f"Nothing came for {some(missing)}."
    return warning(counted("movement.completeness", len(missing), len(live), fault))


def _freshness(workspace: Workspace, bronze: Bronze, tracker: TrackerState, now: datetime) -> Control:
    """Observes by how many seconds the next delivery is late."""
    check = "operations.freshness"
    live = tracker.live
    if not any(delivery.rows or bronze.allow_empty for delivery in live):
        return Control(check=check, observed=None, detail="No rows have come.", blocking=False)
    deadline = _next_deadline(workspace, bronze, tracker)
    if deadline is None or now < deadline:
        return Control(
            check=check, observed=Decimal(0), examined=len(live), valid_until=deadline, blocking=False
        )
    # At least 1, so that it fails from the very moment of the deadline.
    seconds_late = int((now - deadline).total_seconds()) + 1
    fault = f"A delivery was due at {deadline:%Y-%m-%d %H:%M} UTC."
    return warning(counted(check, seconds_late, len(live), fault))


def _next_deadline(workspace: Workspace, bronze: Bronze, tracker: TrackerState) -> datetime | None:
    """By the contract's calendar, or else by the policy. None if no more deliveries are due."""
    if bronze.contract.is_delivered_once:
        return None
    expect = bronze.contract.expect
    if expect:
        last_date = max(
            delivery.business_date or expect.local_date(delivery.entry.recorded_at)
            for delivery in tracker.live
        )
        return expect.next_deadline(last_date)
    last = max(delivery.entry.recorded_at for delivery in tracker.live if delivery.rows or bronze.allow_empty)
    return last + workspace.project.policy.operations.freshness
