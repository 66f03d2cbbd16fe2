"""Stops a Bronze dataset whose receipts the tracker has lost. Its files would look new, and load twice."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from typing import NamedTuple

import pyarrow.compute as pc

from medallion_assets.contracts.datasets import Bronze
from medallion_assets.lakehouse import receipt_copies
from medallion_assets.lakehouse.deliveries import TrackerState
from medallion_assets.lakehouse.remedies import rebuild_command
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.pipelines.writers import bronze_commits, ops_repair, table_repair
from medallion_assets.pipelines.writers.tracker_entries import delivery_id
from medallion_assets.sources.scan import SourceScan
from resources.errors import RefusedError
from resources.ops.tracker import TrackerEntry
from resources.repository import salvage
from resources.repository.damage import DamagedTableError
from resources.repository.snapshots import Snapshot

_COLUMNS = ["_delivery_id", "_source_file", "_file_sha256", "_business_date"]


class StoredDelivery(NamedTuple):
    """What the lineage columns of Bronze's rows tell of one."""

    id: str
    file: str
    sha256: str
    business_date: date | None


def require_receipts(workspace: Workspace, bronze: Bronze) -> None:
    """Call it before anything is written for the dataset."""
    entries = workspace.ops.tracker.of(bronze.name)
    if not _has_lost_receipts(workspace, bronze, entries):
        return
    if _has_lost_receipts(workspace, bronze, [*entries, *ops_repair.restorable(workspace, bronze.name)]):
        way_on = (
            f"load its source anew with `{rebuild_command(bronze)}`, "
            "after which files that were replaced or withdrawn need that again"
        )
    else:
        way_on = "put the receipts back from their copies with `assay repair`"
    raise RefusedError(
        f"ops.tracker, at {workspace.storage.ops('tracker')}, has lost receipts of {bronze.name}. "
        "Nothing was written, since its files would load twice.",
        f"Restore ops.tracker from a backup, or {way_on}.",
    )


def regain(workspace: Workspace, bronze: Bronze) -> list[str]:
    """For a rebuild: puts lost receipts back, or else clears the way for a new load of the source."""

    def are_lost() -> bool:
        return _has_lost_receipts(workspace, bronze, workspace.ops.tracker.of(bronze.name))

    done = []
    if are_lost() and (restored := ops_repair.restore_receipts(workspace, bronze.name)):
        done.append(table_repair.record(workspace, bronze.name, restored))
    if are_lost():
        done.append(_start_again(workspace, bronze))
    return done


def _has_lost_receipts(workspace: Workspace, bronze: Bronze, entries: Sequence[TrackerEntry]) -> bool:
    table = workspace.table(bronze).snapshot()
    committed = bronze_commits.committed_loads(workspace, bronze)
    # Where Bronze and the ops tables were deleted or put back together, only the copies know.
    committed |= receipt_copies.loads_after(workspace, bronze.name, entries)
    if committed - {entry.load for entry in entries}:
        return True
    if table is None:
        return False
    # One load can hold several deliveries. The rows are read only where the counts differ.
    if table.rows == sum(each.rows for each in TrackerState(entries, table.sequence).deliveries.values()):
        return False
    with suppress(DamagedTableError):  # Its gate says so.
        stored = _stored_deliveries(table, but=[entry.delivery_id for entry in entries if entry.delivery_id])
        times_delivered = Counter([each.file for each in stored] + [entry.file for entry in entries])
        return any(_was_loaded_by_assay(each, times_delivered[each.file]) for each in stored)
    return False


def _stored_deliveries(table: Snapshot, but: Sequence[str] = ()) -> list[StoredDelivery]:
    if not table.columns.keys() >= set(_COLUMNS):
        return []
    rows = table.arrow(_COLUMNS, ~pc.field("_delivery_id").isin(but) if but else None)
    distinct = rows.group_by(_COLUMNS).aggregate([]).select(_COLUMNS)
    return [StoredDelivery(*row.values()) for row in distinct.to_pylist()]


def _was_loaded_by_assay(stored: StoredDelivery, times_delivered: int) -> bool:
    """Rows that someone else has added under an id of their own have lost no receipt. They fail the gate."""
    possible = (
        delivery_id(stored.file, stored.business_date, stored.sha256, earlier)
        for earlier in range(times_delivered)
    )
    return stored.id in possible


def _start_again(workspace: Workspace, bronze: Bronze) -> str:
    table = workspace.table(bronze).snapshot()
    if table:
        _require_source_has_all(workspace, bronze, table)
    detail = (
        f"ops.tracker had lost receipts of {bronze.name}, so its source is loaded anew. Replace or withdraw "
        f"again what had been. The old tables are in {workspace.location(bronze).parent / salvage.SET_ASIDE}."
    )
    table_repair.record(workspace, bronze.name, detail, table_repair.RESTARTED)
    for place in (workspace.quarantine(bronze).location, workspace.location(bronze)):
        if place.exists():
            salvage.set_aside(place)
    bronze_commits.give_up_loads(workspace, bronze)
    return detail


def _require_source_has_all(workspace: Workspace, bronze: Bronze, table: Snapshot) -> None:
    arrivals = SourceScan(workspace, bronze, with_spark=True).arrivals
    contents = {arrival.sha256 for arrival in arrivals}
    # Other content under a loaded name took the place of the earlier one, unless each is a delivery.
    replacing = set() if bronze.contract.on_change == "new_delivery" else {each.name for each in arrivals}
    stored = _stored_deliveries(table)
    gone = {each.file for each in stored if each.sha256 not in contents and each.file not in replacing}
    if gone:
        raise RefusedError(
            f"ops.tracker has lost receipts of {bronze.name}, and its table holds deliveries that are no "
            f"longer in the source: {bronze_commits.listed(sorted(gone))}.",
            f"Restore ops.tracker, or put those files back. To go on without their rows, move "
            f"{table.location} away. Then run `{rebuild_command(bronze)}`.",
        )
