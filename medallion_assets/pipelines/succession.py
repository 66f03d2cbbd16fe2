"""Keeps a dataset that has been renamed or moved from starting again without the deliveries that it had."""

from collections.abc import Iterator

from certification.disclosures import Note, NoteCode
from certification.values import quantity
from medallion_assets.contracts.datasets import Bronze
from medallion_assets.controls.measurement import some
from medallion_assets.lakehouse.orphans import Orphan, last_holder, orphans
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.pipelines.writers.adoption import adopt_command, unfinished_adoption
from medallion_assets.sources.scan import SourceScan
from resources.errors import RefusedError


def require_no_history_left_behind(workspace: Workspace, bronze: Bronze, *, rebuild: bool) -> None:
    """Call it before anything is written for the dataset."""
    if begun := unfinished_adoption(workspace, bronze):
        raise RefusedError(
            f"Carrying {begun.orphan} over to {bronze.name} was begun, and not finished.",
            f"Finish it with {adopt_command(bronze.name, begun.orphan)}.",
        )
    table = workspace.table(bronze).snapshot()
    has_loads = any(entry.load for entry in workspace.ops.tracker.of(bronze.name))
    if table is None and has_loads and not rebuild:
        _require_not_moved(workspace, bronze)
    if has_loads and table:
        return
    for orphan in orphans(workspace):
        if table and table.pin.id == orphan.table_id:
            raise RefusedError(
                f"The table at the path of {bronze.name} holds the deliveries of {orphan.name}.",
                f"Carry them over with {adopt_command(bronze.name, orphan.name)}, or set another path.",
            )
        if table is None and not orphan.abandonment:
            _require_nothing_lost(workspace, bronze, orphan)


def orphan_notes(workspace: Workspace, bronze: Bronze) -> Iterator[Note]:
    """One that was abandoned stays in the notes of its successors, whose figures lack its rows."""
    for orphan in orphans(workspace):
        if orphan.abandonment and _has_same_columns(bronze, orphan):
            message = f"{_holds(orphan)} The project goes on without them: {orphan.abandonment.detail}"
            yield Note(code=NoteCode.ORPHANED_TABLE, message=message)
    for warning in orphan_warnings(workspace, bronze):
        yield Note(code=NoteCode.ORPHANED_TABLE, message=warning)


def orphan_warnings(workspace: Workspace, bronze: Bronze) -> Iterator[str]:
    for orphan in orphans(workspace):
        if not orphan.abandonment and _speaks_of(workspace, bronze, orphan):
            yield (
                f"{_holds(orphan)} Carry them over with {adopt_command('NEW', orphan.name)} before the new "
                f"dataset loads, or go on without them with {_abandon_command(orphan)}."
            )


def _require_not_moved(workspace: Workspace, bronze: Bronze) -> None:
    holder = last_holder(workspace, bronze.name)
    if table := holder.table:
        raise RefusedError(
            f"The path of {bronze.name} has changed, and its table is still at {table.location}.",
            f"Carry it over with {adopt_command(bronze.name, holder.name)}, or start afresh from what is "
            f"in its source with `assay run --rebuild {bronze.name}`.",
        )


def _require_nothing_lost(workspace: Workspace, bronze: Bronze, orphan: Orphan) -> None:
    contract = bronze.contract
    if not contract.reads_files and contract.on_change == "replace":
        return  # Its next delivery would take the place of all that the orphan holds.
    in_source = {arrival.sha256 for arrival in SourceScan(workspace, bronze).arrivals}
    live = orphan.tracker.live
    shares_files = any(delivery.rows and delivery.entry.sha256 in in_source for delivery in live)
    if not shares_files and not _has_same_columns(bronze, orphan):
        return
    if lost := [each.file for each in live if each.rows and each.entry.sha256 not in in_source]:
        raise RefusedError(
            f"{bronze.name} seems to succeed {orphan.name}, which is no longer in the project. That table "
            f"holds deliveries that are no longer in the source: {some(lost)}.",
            f"Carry it over with {adopt_command(bronze.name, orphan.name)}, or start without them with "
            f"{_abandon_command(orphan)}.",
        )


def _has_same_columns(bronze: Bronze, orphan: Orphan) -> bool:
    """A contract that declares none has the same if it is the same in all else."""
    last = orphan.tracker.live[-1]
    declared = {name.lower() for name in bronze.contract.columns}
    if not declared:
        return last.entry.definition == bronze.definition
    loaded = {name.lower() for name in last.receipts[0].columns} - {"_rescued"}
    if bronze.contract.schema_mode == "additive":
        return declared <= loaded
    return declared == loaded


def _speaks_of(workspace: Workspace, bronze: Bronze, orphan: Orphan) -> bool:
    """Its successors do. So that each run and each decision says it about once, so does one more for each."""
    if _has_same_columns(bronze, orphan):
        return True
    project = workspace.project
    lineages = [list(project.datasets.values())]
    lineages += [list(project.lineage_of(product)) for product in project.products.values()]
    for lineage in lineages:
        bronzes = [dataset for dataset in lineage if isinstance(dataset, Bronze)]
        if bronzes[0].name == bronze.name and not any(_has_same_columns(each, orphan) for each in bronzes):
            return True
    return False


def _holds(orphan: Orphan) -> str:
    live = orphan.tracker.live
    deliveries = quantity(len(live), "delivery", "deliveries")
    rows = quantity(sum(delivery.rows for delivery in live), "row")
    return f"{orphan.name} is no longer in the project, and its table holds {deliveries} with {rows}."


def _abandon_command(orphan: Orphan) -> str:
    return f"`assay files abandon {orphan.name} --reason …`"
