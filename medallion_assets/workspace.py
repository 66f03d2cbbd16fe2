"""A project together with its storage: what every stage and control works on. Private."""

import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from medallion_assets.contracts.base import period
from medallion_assets.contracts.lineage import Dataset, Gold
from medallion_assets.contracts.project import Project, load_project
from resources.engine import Engine
from resources.errors import DataError
from resources.evidence import EvidenceStore
from resources.ops import Ops
from resources.spark import Launcher, SparkOptions, launch
from resources.storage import Storage
from resources.tables import Pin, Snapshot, Table
from resources.views import View, ViewVersion

if TYPE_CHECKING:
    from deltalake import DeltaTable
    from pyspark.sql import DataFrame

Version = Snapshot | ViewVersion


@dataclass(frozen=True)
class Workspace:
    """With `read_only`, measuring stores nothing."""

    project: Project
    run_id: str = field(default_factory=lambda: str(uuid.uuid4()))
    attempt: int = 1
    read_only: bool = False
    launcher: Launcher = launch
    ops_loaders: Mapping[str, Callable[[], "DeltaTable"]] | None = None

    @classmethod
    def open(cls, directory: Path | str) -> "Workspace":
        return cls(load_project(directory))

    @cached_property
    def storage(self) -> Storage:
        return Storage((self.project.root / self.project.settings.storage.root).resolve())

    @cached_property
    def ops(self) -> Ops:
        return Ops(self.storage, self.ops_loaders)

    @cached_property
    def evidence(self) -> EvidenceStore:
        return EvidenceStore(self.project.root / "evidence")

    @cached_property
    def engine(self) -> Engine:
        engine = self.project.settings.engine
        conf = {
            key: str(value).lower() if isinstance(value, bool) else value
            for key, value in engine.conf.items()
        }
        jars = self.project.root / engine.jars if engine.jars else None
        return Engine(SparkOptions(engine.master, engine.remote, jars, conf), self.launcher)

    @property
    def retention(self) -> dict[str, str]:
        """The table properties that keep earlier versions readable."""
        kept = f"interval {period(self.project.settings.storage.keep_versions).days} days"
        return {"delta.logRetentionDuration": kept, "delta.deletedFileRetentionDuration": kept}

    def table(self, dataset: Dataset) -> Table:
        own = dataset.path and (self.project.root / dataset.path).resolve()
        return Table(own or self.storage.table(dataset.name))

    def quarantine(self, dataset: Dataset) -> Table:
        path = self.table(dataset).path
        return Table(path.with_name(f"{path.name}_quarantine"))

    def version(self, name: str, number: int | None = None) -> Version | None:
        """The given or the latest version of a dataset; None if it was never built."""
        dataset = self.project.datasets[name]
        is_view = isinstance(dataset, Gold) and dataset.spec.materialization == "view"
        table = self.table(dataset)
        return (View(table.path) if is_view else table).snapshot(number)

    def pinned(self, name: str, pin: Pin) -> Version:
        version = self.version(name, pin.version) if name in self.project.datasets else None
        if version is None or version.pin != pin:
            raise DataError(
                f"Version {pin.version} of {name} is gone.", "Build what depends on it again: assay run."
            )
        return version

    def frame(self, version: Version) -> "DataFrame":
        if isinstance(version, Snapshot):
            return self.engine.read(version)
        inputs = {name: self.pinned(name, pin) for name, pin in version.stamp.inputs.items()}
        self.relations(inputs)
        return self.engine.sql(version.sql)

    def relation(self, version: Version) -> str:
        """The name under which SQL can now read this version."""
        name = f"t_{version.pin.id.replace('-', '')}_{version.pin.version}"
        self.frame(version).createOrReplaceTempView(name)
        return name

    def relations(self, versions: Mapping[str, Version]) -> dict[str, str]:
        return {name: self.relation(version) for name, version in versions.items()}
