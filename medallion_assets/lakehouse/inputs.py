"""The exact versions that a dataset is built from, or measured against."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from medallion_assets.contracts.base import digest
from medallion_assets.contracts.datasets import Bronze
from medallion_assets.contracts.model_datasets import ModelDataset
from medallion_assets.contracts.sql.quoting import among
from medallion_assets.lakehouse.deliveries import TrackerState
from medallion_assets.lakehouse.workspace import Version, Workspace
from resources.repository.file_statistics import files_holding
from resources.repository.snapshots import Snapshot
from resources.repository.stamps import Pin


@dataclass(frozen=True)
class Inputs:
    """Versions of datasets, by name."""

    workspace: Workspace
    versions: Mapping[str, Version]

    @classmethod
    def latest(cls, workspace: Workspace, names: Iterable[str]) -> "Inputs":
        """Datasets that were never built are left out."""
        return cls(workspace, {name: found for name in names if (found := workspace.version(name))})

    @classmethod
    def at(cls, workspace: Workspace, pins: Mapping[str, Pin]) -> "Inputs":
        return cls(workspace, {name: workspace.pinned(name, pin) for name, pin in pins.items()})

    @property
    def pins(self) -> dict[str, Pin]:
        return {name: version.pin for name, version in self.versions.items()}

    def tracker(self, bronze: Bronze) -> TrackerState:
        """The deliveries that this version of Bronze holds."""
        version = self.versions[bronze.name]
        assert isinstance(version, Snapshot)
        return TrackerState.of(self.workspace, bronze, version)

    def delivered_rows(self, name: str, deliveries: Collection[str]) -> str:
        """A query for Bronze's rows of these deliveries, live or retired. It opens no other data file."""
        version = self.versions[name]
        assert isinstance(version, Snapshot)
        files = files_holding(version.files, "_delivery_id", deliveries) if version.is_plain else None
        view = f"delivered_{digest(version.pin, sorted(deliveries))[:32]}"
        table = self.workspace.table(self.workspace.project.datasets[name])
        table.read(version, files).createOrReplaceTempView(view)
        return f"SELECT * FROM {view} WHERE {among('_delivery_id', deliveries)}"

    def rows(self, name: str, *, history: bool = False, part: str | None = None) -> str:
        """A query for the rows that count: none of a retired delivery, and only current SCD2 versions.

        `part` names a view on some of the version's rows, which is read in place of all.
        """
        dataset = self.workspace.project.datasets[name]
        version = self.versions[name]
        query = f"SELECT * FROM {part or self.workspace.relation(version)}"
        if isinstance(dataset, Bronze):
            return f"{query} WHERE NOT {among('_delivery_id', self.tracker(dataset).retired)}"
        # All rows of a model count, even if it passes that column on.
        if "_is_current" in version.columns and not history and not isinstance(dataset, ModelDataset):
            return f"{query} WHERE _is_current"
        return query
