"""What a catalog is told about one dataset, whatever its dialect."""

from collections.abc import Mapping
from dataclasses import dataclass

from medallion_assets.contracts.datasets import Dataset
from medallion_assets.lakehouse.workspace import Version, Workspace, relation_name
from resources.errors import UsageError
from resources.locations import Location
from resources.repository.snapshots import Snapshot
from resources.repository.table_comments import Comments
from resources.repository.views import ViewVersion


@dataclass(frozen=True)
class TableAtVersion:
    location: Location
    version: int


@dataclass(frozen=True)
class ViewQuery:
    """A view's Spark SQL as it was audited, with what the names in it stand for."""

    sql: str
    inputs: Mapping[str, TableAtVersion | str]
    """A table, or the SQL of another view. Each reads only those before it."""


@dataclass(frozen=True)
class CatalogEntry:
    location: Location
    columns: tuple[str, ...]
    comments: Comments
    view: ViewQuery | None = None

    @property
    def tables(self) -> list[Location]:
        """Those that a query of it reads."""
        if self.view is None:
            return [self.location]
        return [each.location for each in self.view.inputs.values() if isinstance(each, TableAtVersion)]


def entry_of(workspace: Workspace, dataset: Dataset, version: Version) -> CatalogEntry:
    view = None
    if isinstance(version, ViewVersion):
        view = ViewQuery(version.sql, _inputs_of(workspace, version))
    location = workspace.location(dataset)
    return CatalogEntry(location, tuple(version.columns), described(workspace, dataset, version), view)


def described(workspace: Workspace, dataset: Dataset, version: Version) -> Comments:
    """What the YAML says of the dataset, and of the columns that this version has."""
    redact = workspace.project.redact
    descriptions = {name.lower(): text for name, text in dataset.column_descriptions.items()}
    columns = {name: redact(text) for name in version.columns if (text := descriptions.get(name.lower()))}
    return Comments(redact(dataset.description) if dataset.description else None, columns)


def _inputs_of(workspace: Workspace, view: ViewVersion) -> dict[str, TableAtVersion | str]:
    if workspace.project.redact(view.sql) != view.sql:
        raise UsageError(
            "The view's SQL holds the value of an environment variable, which a catalog would show.",
            "Write the value into the YAML, or use `materialization: table`.",
        )
    inputs: dict[str, TableAtVersion | str] = {}
    for name, pin in view.stamp.inputs.items():
        version = workspace.pinned(name, pin)
        relation = relation_name(pin)
        if isinstance(version, Snapshot):
            inputs[relation] = TableAtVersion(version.location, version.number)
        else:
            inputs |= _inputs_of(workspace, version)
            inputs[relation] = version.sql
    return inputs
