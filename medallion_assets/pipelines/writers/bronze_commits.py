"""The commit protocol of Bronze.

Receipts and quarantined rows are written first, under the next load number. They count only once Bronze has
committed that number, and `recover` removes those of a load that never did.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from medallion_assets.contracts.datasets import Bronze
from medallion_assets.contracts.sql.quoting import among
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.pipelines.writers import quarantine
from resources.errors import DataError
from resources.ops.audit import AuditEntry
from resources.ops.tracker import TrackerEntry
from resources.repository.copies import ParquetCopy
from resources.repository.delta import FEW_STATISTICS
from resources.repository.stamps import Stamp

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

APPEND_ONLY = "delta.appendOnly"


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


def recover(workspace: Workspace, bronze: Bronze, *, rebuild: bool = False) -> None:
    """Removes the receipts and quarantined rows of the loads that Bronze does not hold."""
    snapshot = workspace.table(bronze).snapshot()
    last_load = snapshot.sequence if snapshot else 0
    uncommitted = workspace.ops.tracker.after_load(bronze.name, last_load)
    if not uncommitted:
        return
    if rebuild:
        # Logged first, so that the tracker's entries are never gone without a word.
        detail = f"The tracker's entries after load {last_load}"
        entry = AuditEntry(
            dataset=bronze.name, run_id=workspace.run_id, event="discarded", rebuild=True, detail=detail
        )
        workspace.ops.audit.log(entry)
    else:
        _require_never_committed(workspace, bronze, uncommitted)
    _discard_quarantined_rows(workspace, bronze, uncommitted)
    workspace.ops.tracker.discard_after_load(bronze.name, last_load)


def _note(load: int | None) -> str:
    """How a commit's stamp, and so the audit table, names a load."""
    return f"load {load}"


def _require_never_committed(workspace: Workspace, bronze: Bronze, entries: Sequence[TrackerEntry]) -> None:
    """Tells a crash before the commit from a table that has lost the commit since."""
    commits = workspace.ops.audit.of(bronze.name, event="committed")
    committed = {(commit.run_id, commit.detail) for commit in commits}
    if any((entry.run_id, _note(entry.load)) in committed for entry in entries):
        raise DataError(
            f"{bronze.name} has lost loads that it had committed: the table was deleted or put back.",
            f"Restore it, or load the landing folder again with `assay run --rebuild {bronze.name}`.",
        )


def _discard_quarantined_rows(workspace: Workspace, bronze: Bronze, entries: Sequence[TrackerEntry]) -> None:
    deliveries = [
        entry.delivery_id for entry in entries if entry.status == "loaded" and entry.rows_quarantined
    ]
    table = workspace.quarantine(bronze)
    if deliveries and (snapshot := table.snapshot()):
        kept = table.read(snapshot).where(f"NOT {among('_delivery_id', deliveries)}")
        table.overwrite(kept, Stamp(workspace.run_id, bronze.definition, note="recovery"))
