"""The commit protocol of Bronze.

Receipts and quarantined rows are written first, under the next load number. They count only once Bronze has
committed that number, and `recover` removes those of a load that never did.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from medallion_assets.contracts.datasets import Bronze
from medallion_assets.contracts.sql.quoting import among, quote
from medallion_assets.lakehouse.deliveries import TrackerState
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.pipelines.writers import quarantine
from resources.engine import rows
from resources.errors import DataError, UsageError
from resources.ops.tracker import TrackerEntry
from resources.repository.copies import ParquetCopy
from resources.repository.delta import FEW_STATISTICS
from resources.repository.snapshots import Snapshot
from resources.repository.stamps import Stamp

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


_APPEND_ONLY = "delta.appendOnly"


def properties(workspace: Workspace) -> dict[str, str]:
    return workspace.retention | {_APPEND_ONLY: "true"}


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
    stamp = Stamp(workspace.run_id, bronze.definition, note=f"load {load}")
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


def recover(workspace: Workspace, bronze: Bronze, *, rebuild: bool = False) -> None:
    tracker = TrackerState.of(workspace, bronze)
    orphans = workspace.ops.tracker.after_load(bronze.name, tracker.load)
    if not orphans:
        return
    committed = {
        (entry.run_id, entry.detail) for entry in workspace.ops.audit.of(bronze.name, event="committed")
    }
    if not rebuild and any((entry.run_id, f"load {entry.load}") in committed for entry in orphans):
        raise DataError(
            f"{bronze.name} has lost loads that it had committed: the table was deleted or put back.",
            f"Restore it, or load the landing folder again with `assay run --rebuild {bronze.name}`.",
        )
    uncommitted = [
        entry.delivery_id for entry in orphans if entry.status == "loaded" and entry.rows_quarantined
    ]
    if uncommitted and (snapshot := workspace.quarantine(bronze).snapshot()):
        kept = workspace.quarantine(bronze).read(snapshot).where(f"NOT {among('_delivery_id', uncommitted)}")
        stamp = Stamp(workspace.run_id, bronze.definition, note="recovery")
        workspace.quarantine(bronze).overwrite(kept, stamp)
    workspace.ops.tracker.discard_after_load(bronze.name, tracker.load)


def outgrown(snapshot: Snapshot | None, bronze: Bronze) -> dict[str, str]:
    """The declared columns that the table lacks, or holds in another type."""
    stored = {name.lower(): kind for name, kind in snapshot.columns.items()} if snapshot else {}
    declared = bronze.contract.columns.items()
    return {name: c.type for name, c in declared if snapshot and stored.get(name.lower()) != c.type}


def evolve(workspace: Workspace, bronze: Bronze) -> None:
    """Follows the contract's columns. A type changes only if no stored value does."""
    table = workspace.table(bronze)
    snapshot = table.snapshot()
    if snapshot and (wanted := outgrown(snapshot, bronze)):
        stored = {name.lower(): name for name in snapshot.columns}
        retyped = {stored[name.lower()]: kind for name, kind in wanted.items() if name.lower() in stored}
        added = [
            f"CAST(NULL AS {kind}) AS {quote(n)}" for n, kind in wanted.items() if n.lower() not in stored
        ]
        frame = table.read(snapshot)
        stamp = Stamp(workspace.run_id, bronze.definition, note=f"columns {', '.join(wanted)}")
        if retyped:
            _require_lossless(frame, snapshot, retyped, bronze)
            table.set_properties({_APPEND_ONLY: "false"})
        casts = (
            f"CAST({quote(n)} AS {retyped[n]}) AS {quote(n)}" if n in retyped else quote(n)
            for n in snapshot.columns
        )
        frame = frame.selectExpr(*casts, *added)
        if retyped:
            table.overwrite(frame, stamp)
        else:
            table.append(frame.limit(0), stamp)
    table.set_properties(properties(workspace))


def _require_lossless(
    frame: "DataFrame", snapshot: Snapshot, retyped: dict[str, str], bronze: Bronze
) -> None:
    for name, kind in retyped.items():
        old = snapshot.columns[name]
        back = f"try_cast(try_cast({quote(name)} AS {kind}) AS {old})"
        if changed := rows(frame.selectExpr(f"count_if(NOT {quote(name)} <=> {back}) AS n"))[0]["n"]:
            where = bronze.place.fault(("contract", "columns", name), "")
            raise UsageError(
                f"{where}{bronze.name} holds {name} as {old}, "
                f"and {kind} would change {changed:,} of its values.",
                "Keep the type here and cast it in Silver, or load the files again under a new dataset_name.",
            )
