"""Names the damaged file behind a failure, with the way on for the kind of table that it belongs to."""

from collections.abc import Iterator

from medallion_assets.contracts.datasets import Bronze, Dataset
from medallion_assets.contracts.model_datasets import ExternalModel
from medallion_assets.lakehouse.workspace import OPS_TABLES, Workspace
from resources.errors import AssayError, RefusedError, UsageError
from resources.locations import Location
from resources.repository.damage import DamagedTableError, LogListing
from resources.repository.snapshots import open_snapshot

REPAIR_OPS = "Restore the table from a backup, or keep all that can be saved of it with `assay repair`."


class DamagedOpsTableError(DamagedTableError):
    """It stops the work on any dataset, and is the fault of none."""


def rebuild_command(dataset: Dataset) -> str:
    return f"assay run --rebuild {dataset.name}+"


def remedy_for(dataset: Dataset) -> str:
    """For damage to its table or to its quarantine table."""
    if isinstance(dataset, ExternalModel):
        return f"Restore {dataset.path} from a backup, or build it anew with its own tool, and run again."
    if isinstance(dataset, Bronze):
        return f"Mend it with `{rebuild_command(dataset)}`, which reads the damaged deliveries again."
    return f"Build it again with `{rebuild_command(dataset)}`."


def places_of(workspace: Workspace, dataset: Dataset) -> list[Location]:
    """The folders of its table and of its quarantine table."""
    places = [workspace.location(dataset)]
    if dataset.has_quarantine:
        places.append(workspace.quarantine(dataset).location)
    return places


def owner_of(workspace: Workspace, table: Location | None) -> Dataset | None:
    datasets = workspace.project.datasets.values()
    return next((dataset for dataset in datasets if table in places_of(workspace, dataset)), None)


def table_damage(table: Location, *, read_whole: bool) -> DamagedTableError | None:
    """That of the latest version's log and data files."""
    try:
        LogListing(table).require_sound()
        if snapshot := open_snapshot(table, None):
            snapshot.require_sound_files(read_whole=read_whole)
    except DamagedTableError as error:
        return error
    return None


def damaged_ops_tables(workspace: Workspace) -> Iterator[DamagedTableError]:
    """Reads all of each."""
    for name in OPS_TABLES:
        if damage := table_damage(workspace.storage.ops(name), read_whole=True):
            cause = damage.cause.replace(f"The table {name} ", f"ops.{name} ", 1)
            yield DamagedOpsTableError(cause, REPAIR_OPS, damage.table)


def damage_behind(workspace: Workspace, name: str, error: Exception) -> DamagedTableError | None:
    """What made the work on this dataset or report fail, if that was a damaged file."""
    if isinstance(error, RefusedError | UsageError):
        return None
    if in_ops := next(damaged_ops_tables(workspace), None):
        return in_ops
    if isinstance(error, DamagedTableError):
        return with_remedy(workspace, error)
    if not isinstance(error, AssayError) and (found := damage_in_reach(workspace, name, error)):
        return with_remedy(workspace, found)
    return None


def with_remedy(workspace: Workspace, damage: DamagedTableError) -> DamagedTableError:
    if owner := owner_of(workspace, damage.table):
        return DamagedTableError(damage.cause, remedy_for(owner), damage.table)
    return DamagedTableError(damage.cause, "Restore the table from a backup, and run again.", damage.table)


def damage_in_reach(workspace: Workspace, name: str, error: Exception) -> DamagedTableError | None:
    """In the tables of the dataset and of its inputs. Only those that `error` speaks of are read whole."""
    datasets = workspace.project.datasets
    if name not in datasets:
        return None
    for each in (name, *datasets[name].needs):
        for table in places_of(workspace, datasets[each]):
            if damage := table_damage(table, read_whole=f"/{table.name}/" in str(error)):
                return damage
    return None


def damage_named_in(workspace: Workspace, error: Exception) -> DamagedTableError | None:
    """In the tables whose folders `error` speaks of, with its remedy."""
    for dataset in workspace.project.datasets.values():
        for table in places_of(workspace, dataset):
            if f"/{table.name}/" in str(error) and (damage := table_damage(table, read_whole=True)):
                return with_remedy(workspace, damage)
    return None
