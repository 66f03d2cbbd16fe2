"""The controls on a source that change with the landing folder and the clock. None needs Spark."""

from collections.abc import Iterator
from datetime import datetime

from medallion_assets.contracts.datasets import Bronze
from medallion_assets.controls.measurement import Control, counted, some, warning
from medallion_assets.lakehouse.deliveries import TrackerState
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.sources.scan import SourceScan


def inventory(scan: SourceScan) -> Iterator[Control]:
    states: dict[str, str] = {entry.file: entry.status for entry in scan.problems}
    states |= {arrival.name: "not loaded yet" for arrival in scan.pending}
    listed = some([f"{name} is {state}" for name, state in states.items()])
    examined = len({*states, *(delivery.file for delivery in scan.tracker.deliveries.values())})
    yield warning(counted("movement.inventory", len(states), examined, f"{listed}."))
    tracker, read = scan.tracker, sum(delivery.entry.rows_read for delivery in scan.tracker.live)
    files = some([delivery.file for delivery in tracker.live if delivery.open_rows])
    yield warning(
        counted("structure.quarantine", tracker.open_rows, read, f"Rows of {files} are quarantined.")
    )


def punctuality(
    workspace: Workspace, bronze: Bronze, tracker: TrackerState, now: datetime
) -> Iterator[Control]:
    expect, live = bronze.contract.expect, tracker.live
    dates = {delivery.business_date for delivery in live if delivery.business_date}
    gaps = [str(day) for day in expect.gaps(dates, now)] if expect and bronze.contract.as_of else []
    yield warning(counted("movement.completeness", len(gaps), len(live), f"Nothing came for {some(gaps)}."))
    if not any(delivery.rows or bronze.allow_empty for delivery in live):
        yield Control(
            check="operations.freshness", observed=None, detail="No rows have come.", blocking=False
        )
        return
    deadline = _deadline(workspace, bronze, tracker)
    late = int((now - deadline).total_seconds()) + 1 if deadline and now >= deadline else 0
    control = counted(
        "operations.freshness",
        late,
        len(live),
        f"A delivery was due at {deadline or now:%Y-%m-%d %H:%M} UTC.",
    )
    yield warning(control.model_copy(update={"valid_until": None if late else deadline}))


def _deadline(workspace: Workspace, bronze: Bronze, tracker: TrackerState) -> datetime | None:
    expect = bronze.contract.expect
    if bronze.contract.is_delivered_once:
        return None
    if expect:
        return expect.next_deadline(
            max(d.business_date or expect.local_date(d.entry.recorded_at) for d in tracker.live)
        )
    last = max(delivery.entry.recorded_at for delivery in tracker.live if delivery.rows or bronze.allow_empty)
    return last + workspace.project.policy.operations.freshness
