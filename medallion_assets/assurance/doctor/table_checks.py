"""Whether the tables can be read, and agree with what the ops tables say of them."""

from collections import Counter
from collections.abc import Iterator

from certification.values import quantity
from medallion_assets.assurance.doctor.diagnoses import Diagnosis, caution, ok, problem
from medallion_assets.contracts.datasets import Bronze, Dataset, Silver
from medallion_assets.contracts.model_datasets import ExternalModel
from medallion_assets.controls.measurement import some
from medallion_assets.lakehouse import receipt_copies, remedies
from medallion_assets.lakehouse.deliveries import TrackerState
from medallion_assets.lakehouse.orphans import orphans
from medallion_assets.lakehouse.workspace import OPS_TABLES, Workspace
from medallion_assets.pipelines import succession
from medallion_assets.pipelines.kinds import dataset_pipeline
from medallion_assets.pipelines.maintenance import LakehouseMaintenance
from medallion_assets.pipelines.writers import ops_repair
from medallion_assets.pipelines.writers.adoption import adopt_command
from medallion_assets.pipelines.writers.silver_writer import WORTH_DELETION_VECTORS
from resources import clock
from resources.errors import DataError
from resources.locations import Location
from resources.repository.damage import DamagedTableError, LogListing, in_words
from resources.repository.deletion_vectors import PROPERTY
from resources.repository.salvage import SET_ASIDE
from resources.repository.snapshots import Snapshot

# A single run leaves a few dozen in the ops tables.
_MANY_SMALL_FILES = 200


def ops_tables(workspace: Workspace) -> Iterator[Diagnosis]:
    damaged = {damage.table: damage for damage in remedies.damaged_ops_tables(workspace)}
    was_decided_on = bool(workspace.storage.witnesses.names())
    for name in OPS_TABLES:
        table = workspace.storage.ops(name)
        if table in damaged:
            yield problem(f"ops.{name}", damaged[table])
        elif LogListing(table).latest is not None:
            yield from _older_log(f"ops.{name}", table)
        elif table.glob("*.parquet"):
            yield problem(f"ops.{name}", DataError(f"{table} has no log.", remedies.REPAIR_OPS))
        elif name == "reconciliation" and was_decided_on:
            remedy = "Restore it from a backup, or let `assay run` measure again."
            yield caution(f"ops.{name}", f"{table} is gone, with the results of earlier controls.", remedy)
    if damaged:
        return
    for name in receipt_copies.datasets(workspace):
        if absent := ops_repair.restorable(workspace, name):
            lost = f"It has lost {quantity(len(absent), 'entry', 'entries')} of {name}."
            yield problem("ops.tracker", DataError(lost, "Put them back with `assay repair`."))


def files_of(workspace: Workspace, dataset: Dataset) -> Iterator[Diagnosis]:
    """Every row of its table and of its quarantine table is read."""
    for table in remedies.places_of(workspace, dataset):
        if damage := remedies.table_damage(table, read_whole=True):
            yield problem(dataset.name, remedies.with_remedy(workspace, damage))
        else:
            yield from _older_log(dataset.name, table)


def standing_of(workspace: Workspace, dataset: Dataset) -> Iterator[Diagnosis]:
    """For a dataset whose files can be read, as can the ops tables."""
    pipeline = dataset_pipeline(workspace, dataset.name)
    try:
        pipeline.require_undamaged()
        version = pipeline.latest_version()
    except DamagedTableError as damage:
        raise remedies.with_remedy(workspace, damage) from None
    if isinstance(dataset, Bronze):
        succession.require_no_history_left_behind(workspace, dataset, rebuild=False)
        if isinstance(version, Snapshot):
            yield from _against_receipts(workspace, dataset, version)
    elif not isinstance(dataset, ExternalModel):
        _require_last_commit(workspace, dataset)

    status = pipeline.status(clock.now())
    if status.state in ("blocked", "failed", "refused"):
        remedy = pipeline.remedy if status.state == "blocked" else "Mend the cause, and run again."
        raise DataError(f"Its status is `{status.state}`: {status.note}", remedy)
    if status.state in ("not measured", "files"):
        yield caution(
            dataset.name, f"Its status is `{status.state}`: {status.note}.", f"Run `{status.next}`."
        )
    elif workspace.ops.audit.last_step(dataset.name) == "started":
        yield caution(dataset.name, "Its last run was killed, or goes on.", "`assay run` finishes the work.")


def tables_on_disk(workspace: Workspace) -> Iterator[Diagnosis]:
    """For a project whose YAML does not say which tables it has."""
    for log in workspace.storage.root.glob("*/*/*/_delta_log"):
        if damage := remedies.table_damage(log.parent, read_whole=True):
            remedy = "Correct the project's files first. Then `assay doctor` says how to mend it."
            yield problem(log.parent.name, DataError(damage.cause, remedy))


def orphaned_tables(workspace: Workspace) -> Iterator[Diagnosis]:
    known = orphans(workspace)
    for orphan in known:
        if not orphan.abandonment:
            held = quantity(len(orphan.tracker.live), "delivery", "deliveries")
            yield caution(
                "Orphans",
                f"{orphan.name} is no longer in the project, and its table holds {held}.",
                f"Carry them over with {adopt_command('NEW', orphan.name)}, or go on without them with "
                f"`assay files abandon {orphan.name} --reason …`.",
            )
    in_use = set(_all_places(workspace))
    for orphan in known:
        table = workspace.storage.table(orphan.name)
        in_use |= {table, table.parent / f"{table.name}_quarantine"}
    unused = [
        log.parent for log in workspace.storage.root.glob("*/*/*/_delta_log") if log.parent not in in_use
    ]
    if unused:
        finding = f"No dataset of the project has {some([str(table) for table in unused])}."
        yield caution("Orphans", finding, "Delete such a table, if nothing else reads it.")


def upkeep(workspace: Workspace) -> Iterator[Diagnosis]:
    tables = LakehouseMaintenance(workspace).run()
    compacted = sum(table.compacted_files for table in tables)
    removed = sum(table.removed_files for table in tables)
    finding = f"{quantity(compacted, 'file')} can be compacted, and {removed:,} removed."
    if compacted >= _MANY_SMALL_FILES or removed:
        yield caution("Upkeep", finding, "Run `assay maintain`.")
    elif compacted:
        yield ok("Upkeep", f"{finding} That can wait.")


def rewritten_whole(workspace: Workspace) -> Iterator[Diagnosis]:
    if workspace.project.settings.storage.deletion_vectors is not None:
        return
    large = []
    for silver in workspace.project.of_kind(Silver):
        table = workspace.table(silver).snapshot()
        if table and table.rows >= WORTH_DELETION_VECTORS and not table.has_properties({PROPERTY: "true"}):
            large.append(silver.name)
    if large:
        yield caution(
            "Upkeep",
            f"A small change writes whole files of {some(large)} again, as there are no deletion vectors.",
            "Set storage.deletion_vectors in assay.yaml: to true if all your readers know them, or to false.",
        )


def set_aside(workspace: Workspace) -> Iterator[Diagnosis]:
    parents = {table.parent for table in (*_all_places(workspace), workspace.storage.ops("audit"))}
    for folder in sorted(parent / SET_ASIDE for parent in parents):
        if folder.names():
            remedy = "Delete it once the reports pass again and nobody needs to look into the damage."
            yield caution("Upkeep", f"{folder} holds what repairs have set aside.", remedy)


def _all_places(workspace: Workspace) -> Iterator[Location]:
    for dataset in workspace.project.datasets.values():
        yield from remedies.places_of(workspace, dataset)


def _older_log(subject: str, table: Location) -> Iterator[Diagnosis]:
    if damaged := LogListing(table).older_damage():
        finding = f"{in_words(damaged)}. The latest version can be read without that."
        yield caution(subject, finding, "Restore it from a backup, if earlier versions must be read.")


def _require_last_commit(workspace: Workspace, dataset: Dataset) -> None:
    commits = workspace.ops.audit.of(dataset.name, event="committed")
    version = workspace.version(dataset.name)
    if commits and version is None:
        raise DataError(f"Its table at {workspace.location(dataset)} is gone.", remedies.remedy_for(dataset))
    if not commits or version is None or version.pin.id != commits[-1].table_id:
        return
    if version.pin.version < (commits[-1].version or 0):
        cause = f"Its log ends before version {commits[-1].version}, which ops.audit knows of."
        raise DataError(cause, remedies.remedy_for(dataset))


def _against_receipts(workspace: Workspace, bronze: Bronze, table: Snapshot) -> Iterator[Diagnosis]:
    """Only the number of each delivery's rows. Their content is for the gate, which needs Spark."""
    deliveries = TrackerState.of(workspace, bronze, table).deliveries
    in_table = _rows_by_delivery(table)
    in_quarantine = _rows_by_delivery(workspace.quarantine(bronze).snapshot())
    places = [
        each.file
        for key, each in deliveries.items()
        if (in_table[key], in_quarantine[key]) != (each.rows, each.entry.rows_quarantined)
    ]
    if in_table.keys() - deliveries.keys():
        places.append("no delivery at all")
    if not places:
        return
    cause = f"It has more or fewer rows than ops.tracker says, of {some(places)}."
    # Its gate knows whether those rows stop data, and whether a later delivery has made up for them.
    measured = dataset_pipeline(workspace, bronze.name).recalled(table, clock.now())
    if measured and not measured.blockers:
        yield caution(
            bronze.name, f"{cause} They are retired, and stop no data.", "`assay explain` says more."
        )
    else:
        raise DataError(cause, remedies.remedy_for(bronze))


def _rows_by_delivery(table: Snapshot | None) -> Counter[str]:
    if table is None or "_delivery_id" not in table.columns:
        return Counter()
    counts = table.arrow(["_delivery_id"])["_delivery_id"].value_counts().to_pylist()
    return Counter({row["values"]: row["counts"] for row in counts})
