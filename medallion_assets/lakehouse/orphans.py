"""Bronze tables that hold live deliveries, and that no dataset of the project leads to any more.

A dataset leaves one behind when it is removed, or given another name, catalog, schema or `path`.
"""

from dataclasses import dataclass
from functools import lru_cache

from medallion_assets.contracts.datasets import Bronze
from medallion_assets.lakehouse.deliveries import TrackerState
from medallion_assets.lakehouse.workspace import Workspace
from resources.errors import DataError
from resources.locations import Location
from resources.ops.audit import AuditEntry, Closing
from resources.repository.snapshots import Snapshot, open_snapshot

ADOPTED: Closing = "adopt"
ABANDONED: Closing = "abandon"


@dataclass(frozen=True)
class Orphan:
    name: str
    """That of the dataset which loaded it."""
    tracker: TrackerState
    table_id: str | None
    """By ops.audit."""
    table: Snapshot | None
    """None if it is at no place that Assay knows of."""
    abandonment: AuditEntry | None
    """Set once a person has said that the project goes on without it."""


def orphans(workspace: Workspace) -> list[Orphan]:
    """Those whose dataset is no longer in the project, unless they have been carried over."""
    snapshot = workspace.ops.tracker.table.snapshot()
    names = _tracked_names(snapshot) - workspace.project.datasets.keys() if snapshot else frozenset()
    found = []
    for name in sorted(names):
        closing = _closing(workspace, name)
        if closing and closing.event == ADOPTED:
            continue
        orphan = left_behind(workspace, name)
        if orphan.tracker.live:
            found.append(orphan)
    return found


def left_behind(workspace: Workspace, name: str) -> Orphan:
    """What the dataset of this name has loaded, with its table where that was last known to be."""
    entries = workspace.ops.tracker.of(name)
    commits = workspace.ops.audit.of(name, event="committed")
    table_id = commits[-1].table_id if commits else None
    table = _find_table(workspace, name, table_id)
    last_load = table.sequence if table else max((entry.load or 0 for entry in entries), default=0)
    closing = _closing(workspace, name)
    abandonment = closing if closing and closing.event == ABANDONED else None
    return Orphan(name, TrackerState(entries, last_load), table_id, table, abandonment)


def last_holder(workspace: Workspace, name: str) -> Orphan:
    """As `left_behind`, unless the table went on under another name, which has left the project since."""
    own = left_behind(workspace, name)
    successors = [orphan for orphan in orphans(workspace) if own.table_id and orphan.table_id == own.table_id]
    return next(iter(successors), own)


def remember_path(workspace: Workspace, bronze: Bronze) -> None:
    """Keeps the `path` of a table that has one, since the YAML will not tell once it has changed."""
    record = _path_record(workspace, bronze.name)
    if bronze.path and not (record.exists() and record.read_bytes() == bronze.path.encode()):
        record.replace(bronze.path.encode())


def _closing(workspace: Workspace, name: str) -> AuditEntry | None:
    """How a person closed it, unless a dataset of that name has committed to a table or adopted one since."""
    events = (ADOPTED, ABANDONED, "committed")
    entries = [entry for entry in workspace.ops.audit.of(name) if entry.event in events]
    if entries and not entries[-1].table_id:
        return entries[-1]
    return None


def _find_table(workspace: Workspace, name: str, table_id: str | None) -> Snapshot | None:
    places = [workspace.storage.table(name)]
    record = _path_record(workspace, name)
    if record.exists():
        places.insert(0, workspace.root.locate(record.read_bytes().decode()).canonical())
    for place in places:
        try:
            table = open_snapshot(place, None)
        except DataError:
            continue  # A damaged table that nothing reads must not stop the others.
        if table and table_id in (None, table.pin.id):
            return table
    return None


def _path_record(workspace: Workspace, name: str) -> Location:
    return workspace.storage.root / f"_paths/{name}"


@lru_cache(maxsize=8)
def _tracked_names(tracker: Snapshot) -> frozenset[str]:
    return frozenset(tracker.arrow(["dataset"])["dataset"].unique().to_pylist())
