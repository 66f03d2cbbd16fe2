"""The commit protocol of Bronze.

Receipts and quarantined rows are written first, under the next load number. They count only once Bronze has
committed that number, and `recover` removes those of a load that never did.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from medallion_assets.contracts.lineage import Bronze
from medallion_assets.ledger import Ledger
from medallion_assets.sql.text import among, quote
from medallion_assets.stages import quarantine
from medallion_assets.workspace import Workspace
from resources.engine import FEW_STATISTICS, rows
from resources.errors import DataError, UsageError
from resources.ops import TrackerEntry
from resources.tables import Snapshot, Stamp

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from resources.copies import Copy

_APPEND_ONLY = "delta.appendOnly"


def properties(workspace: Workspace) -> dict[str, str]:
    return workspace.retention | {_APPEND_ONLY: "true"}


def record(workspace: Workspace, entries: Sequence[TrackerEntry]) -> None:
    """The ledger goes by the order of entries, so their times increase even if the clock does not."""
    earlier = workspace.ops.tracker.of(entries[0].dataset)[-1:] if entries else []
    start = max((entry.recorded_at for entry in (*earlier, *entries)), default=None)
    if start:
        step = timedelta(microseconds=1)
        workspace.ops.tracker.append(
            [replace(e, recorded_at=start + n * step) for n, e in enumerate(entries, 1)]
        )


def commit(
    workspace: Workspace,
    bronze: Bronze,
    entries: Sequence[TrackerEntry],
    loaded: "DataFrame | Copy | None" = None,
    quarantined: "DataFrame | None" = None,
) -> None:
    """A withdrawal is a commit too, so that each Bronze version fixes which deliveries are live."""
    table = workspace.table(bronze)
    snapshot = table.snapshot()
    load = snapshot.sequence + 1 if snapshot else 1
    stamp = Stamp(workspace.run_id, bronze.definition, note=f"load {load}")
    record(workspace, [replace(entry, load=load) for entry in entries])
    if workspace.quarantine(bronze).snapshot() is None:
        quarantine.clear(workspace, bronze)
    if quarantined is not None:
        workspace.engine.write(quarantined, workspace.quarantine(bronze), "append", stamp, {})
    first = properties(workspace) | FEW_STATISTICS
    if loaded is None:
        table.write(pa.table({}), stamp=stamp, sequence=load)
    elif isinstance(loaded, tuple):
        loaded.append_to(table, stamp, first)
    else:
        workspace.engine.write(loaded, table, "append", stamp, {} if snapshot else first)


def recover(workspace: Workspace, bronze: Bronze, *, rebuild: bool = False) -> None:
    ledger = Ledger.of(workspace, bronze)
    orphans = [entry for entry in workspace.ops.tracker.of(bronze.name) if (entry.load or 0) > ledger.load]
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
    unborn = [entry.delivery_id for entry in orphans if entry.status == "loaded" and entry.rows_quarantined]
    if unborn and (snapshot := workspace.quarantine(bronze).snapshot()):
        kept = workspace.engine.read(snapshot).where(f"NOT {among('_delivery_id', unborn)}")
        stamp = Stamp(workspace.run_id, bronze.definition, note="recovery")
        workspace.engine.write(kept, workspace.quarantine(bronze), "overwrite", stamp, {})
    workspace.ops.tracker.remove((pc.field("dataset") == bronze.name) & (pc.field("load") > ledger.load))


def outgrown(snapshot: Snapshot | None, bronze: Bronze) -> dict[str, str]:
    """The declared columns that the table lacks, or holds in another type."""
    stored = {name.lower(): kind for name, kind in snapshot.columns.items()} if snapshot else {}
    declared = bronze.contract.columns.items()
    return {name: c.type for name, c in declared if snapshot and stored.get(name.lower()) != c.type}


def evolve(workspace: Workspace, bronze: Bronze) -> None:
    """Follows the contract's columns. A type changes only if no stored value does."""
    table, engine = workspace.table(bronze), workspace.engine
    snapshot = table.snapshot()
    if snapshot and (wanted := outgrown(snapshot, bronze)):
        stored = {name.lower(): name for name in snapshot.columns}
        retyped = {stored[name.lower()]: kind for name, kind in wanted.items() if name.lower() in stored}
        added = [
            f"CAST(NULL AS {kind}) AS {quote(n)}" for n, kind in wanted.items() if n.lower() not in stored
        ]
        frame = engine.read(snapshot)
        stamp = Stamp(workspace.run_id, bronze.definition, note=f"columns {', '.join(wanted)}")
        if retyped:
            _require_lossless(frame, snapshot, retyped, bronze)
            table.set_properties({_APPEND_ONLY: "false"})
        casts = (
            f"CAST({quote(n)} AS {retyped[n]}) AS {quote(n)}" if n in retyped else quote(n)
            for n in snapshot.columns
        )
        frame = frame.selectExpr(*casts, *added)
        engine.write(
            frame if retyped else frame.limit(0), table, "overwrite" if retyped else "append", stamp, {}
        )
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
