"""The commit protocol of Bronze.

Receipts and quarantined rows are written first, under the next load number. They count only once Bronze has
committed that number, and `recover` removes those of a load that never did.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from medallion_assets.contracts.datasets import Bronze
from medallion_assets.contracts.sql.quoting import among
from medallion_assets.lakehouse import receipt_copies
from medallion_assets.lakehouse.deliveries import TrackerState
from medallion_assets.lakehouse.remedies import remedy_for
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.pipelines.writers import quarantine, table_repair
from resources.ops.tracker import TrackerEntry
from resources.repository import salvage
from resources.repository.copies import ParquetCopy
from resources.repository.damage import DamagedTableError
from resources.repository.delta import FEW_STATISTICS
from resources.repository.stamps import Stamp

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

APPEND_ONLY = "delta.appendOnly"
_LOAD_NOTE = re.compile(r"load ([0-9]+)")
_FILES_NAMED = 5


def properties(workspace: Workspace) -> dict[str, str]:
    """Those that a Bronze table always has."""
    return workspace.retention | {APPEND_ONLY: "true"}


def commit(
    workspace: Workspace,
    bronze: Bronze,
    entries: Sequence[TrackerEntry],
    loaded: "DataFrame | ParquetCopy | None" = None,
    quarantined: "DataFrame | None" = None,
) -> None:
    """A withdrawal is a commit too, so that each Bronze version fixes which deliveries are live."""
    table = workspace.table(bronze)
    snapshot = table.snapshot()
    load = snapshot.sequence + 1 if snapshot else 1
    stamp = Stamp(workspace.run_id, bronze.definition, note=_note(load))

    workspace.ops.tracker.record([replace(entry, load=load) for entry in entries])
    if workspace.quarantine(bronze).snapshot() is None:
        quarantine.clear(workspace, bronze)
    if quarantined is not None:
        workspace.quarantine(bronze).append(quarantined, stamp)

    if loaded is None:
        assert snapshot, "Only a delivery that was loaded can be withdrawn."
        table.commit_stamp(snapshot, stamp)
    else:
        table.append(loaded, stamp, properties(workspace) | FEW_STATISTICS)


def recover(workspace: Workspace, bronze: Bronze) -> None:
    """Removes the receipts and quarantined rows of a load that never reached Bronze."""
    require_every_load(workspace, bronze)
    last_load = _last_load(workspace, bronze)
    if uncommitted := workspace.ops.tracker.after_load(bronze.name, last_load):
        _discard_quarantined_rows(workspace, bronze, uncommitted)
        workspace.ops.tracker.discard_after_load(bronze.name, last_load)


def require_every_load(workspace: Workspace, bronze: Bronze) -> None:
    if lost := lost_loads(workspace, bronze):
        files = listed(list(dict.fromkeys(entry.file for entry in lost)))
        raise DamagedTableError(
            f"{bronze.name} has lost loads that it had committed, of {files}: the table at "
            f"{workspace.location(bronze)} was deleted or put back. If one of those files has left the "
            "source, bring it back first, or a rebuild goes on without its rows.",
            remedy_for(bronze),
            workspace.location(bronze),
        )


def lost_loads(workspace: Workspace, bronze: Bronze) -> list[TrackerEntry]:
    """The entries of the loads that the table has lost since their commit, as against one that crashed."""
    entries = workspace.ops.tracker.after_load(bronze.name, _last_load(workspace, bronze))
    if not entries:
        return []
    last = entries[-1]
    commits = workspace.ops.audit.of(bronze.name, event="committed", run_id=last.run_id)
    if any(each.detail == _note(last.load) for each in commits) or receipt_copies.covers(workspace, last):
        return entries
    # Each load begins with a recovery, so all before the last were committed, whatever ops.audit has lost.
    return [entry for entry in entries if entry.load != last.load]


def committed_loads(workspace: Workspace, bronze: Bronze) -> set[int]:
    """The loads that the tracker must have entries of, by ops.audit and by the table's last stamp."""
    audit = workspace.ops.audit
    commits = audit.of(bronze.name, event="committed")
    for event in ("discarded", table_repair.RESTARTED):
        for given_up in audit.of(bronze.name, event=event)[-1:]:
            commits = [each for each in commits if each.recorded_at > given_up.recorded_at]
    notes = [each.detail for each in commits]
    snapshot = workspace.table(bronze).snapshot()
    if snapshot and snapshot.stamp:
        notes.append(snapshot.stamp.note)
    loads = {int(found[1]) for found in map(_LOAD_NOTE.fullmatch, notes) if found}
    # Release 0.1.0 gave loads up with no entry in ops.audit.
    return {load for load in loads if snapshot is None or load <= snapshot.sequence}


def give_up_loads(workspace: Workspace, bronze: Bronze) -> None:
    """Removes the receipts of the loads that the table lacks, so that their files are new again.

    Put that into ops.audit first. A file that had been withdrawn stays so.
    """
    tracker = workspace.ops.tracker
    last_load = _last_load(workspace, bronze)
    entries = tracker.of(bronze.name)
    before = TrackerState(entries, max((entry.load or 0 for entry in entries), default=0))
    withdrawals = [
        replace(entry, run_id=workspace.run_id)
        for entry in before.set_aside.values()
        if entry.status == "withdrawn" and (entry.load or 0) > last_load
    ]
    staying = TrackerState(entries, last_load).deliveries

    receipt_copies.forget(workspace, bronze.name)
    gone = [each for each in withdrawals if each.delivery_id not in staying]
    tracker.record([replace(each, load=None, delivery_id=None) for each in gone])
    if not last_load and workspace.quarantine(bronze).location.exists():
        salvage.set_aside(workspace.quarantine(bronze).location)
    if given_up := tracker.after_load(bronze.name, last_load):
        _discard_quarantined_rows(workspace, bronze, given_up)
        tracker.discard_after_load(bronze.name, last_load)
    if again := [each for each in withdrawals if each.delivery_id in staying]:
        commit(workspace, bronze, again)


def listed(files: Sequence[str]) -> str:
    """The first few, for a sentence."""
    more = f" and {len(files) - _FILES_NAMED:,} more" if len(files) > _FILES_NAMED else ""
    return ", ".join(files[:_FILES_NAMED]) + more


def _last_load(workspace: Workspace, bronze: Bronze) -> int:
    snapshot = workspace.table(bronze).snapshot()
    return snapshot.sequence if snapshot else 0


def _note(load: int | None) -> str:
    """How a commit's stamp, and so the audit table, names a load."""
    return f"load {load}"


def _discard_quarantined_rows(workspace: Workspace, bronze: Bronze, entries: Sequence[TrackerEntry]) -> None:
    deliveries = [
        entry.delivery_id for entry in entries if entry.status == "loaded" and entry.rows_quarantined
    ]
    table = workspace.quarantine(bronze)
    if deliveries and (snapshot := table.snapshot()):
        kept = table.read(snapshot).where(f"NOT {among('_delivery_id', deliveries)}")
        table.overwrite(kept, Stamp(workspace.run_id, bronze.definition, note="recovery"))
