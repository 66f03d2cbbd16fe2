"""A project together with its storage: what every pipeline and control works on."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from medallion_assets.contracts.base import digest, period
from medallion_assets.contracts.datasets import Dataset
from medallion_assets.contracts.project import Project, load_project
from medallion_assets.lakehouse.ownership import Places, require_own_places
from medallion_assets.lakehouse.storage import Storage
from resources.engine import Engine
from resources.errors import DataError
from resources.evidence import EvidenceStore
from resources.locations import Location, PathOrUrl, local_path, recent_listings
from resources.maven import Maven
from resources.ops.audit import AuditLogger
from resources.ops.reconciliation import DeltaReconciliationStore
from resources.ops.tracker import TrackerStore
from resources.repository.delta import DeltaRepository, TableLoader
from resources.repository.snapshots import Snapshot
from resources.repository.stamps import Pin
from resources.repository.views import View, ViewVersion
from resources.spark import SessionFactory, SparkOptions, get_or_create

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

OPS_TABLES = ("tracker", "audit", "reconciliation")
Version = Snapshot | ViewVersion


@dataclass(frozen=True)
class Ops:
    """The project's three ops tables."""

    tracker: TrackerStore
    audit: AuditLogger
    reconciliation: DeltaReconciliationStore


@dataclass(frozen=True)
class Workspace:
    """One is made for each run. Making it touches no storage and starts no Spark."""

    project: Project
    run_id: str = field(default_factory=lambda: str(uuid.uuid4()))
    attempt: int = 1
    read_only: bool = False
    """Whether measuring stores nothing."""
    spark_conf: Mapping[str, str] = field(default_factory=dict)
    session_factory: SessionFactory = get_or_create
    ops_loaders: Mapping[str, TableLoader] = field(default_factory=dict)
    """These three are what Dagster's resources add, in a run of Dagster's."""

    @classmethod
    def open(cls, directory: PathOrUrl) -> "Workspace":
        return cls(load_project(directory))

    @cached_property
    def root(self) -> Location:
        """The project's folder, from which the addresses in its YAML start."""
        return Location.of(self.project.root, self.project.settings.storage.store_options)

    @property
    def private_folder(self) -> Location:
        """For what only this machine needs, and can make again."""
        return self.root / ".assay"

    @cached_property
    def places(self) -> Places:
        settings = self.project.settings.storage
        return Places(self.root.locate(settings.root).canonical(), self.root.locate(settings.evidence))

    @cached_property
    def storage(self) -> Storage:
        recent_listings.forget()  # Each command and each tick sees what was written before it began.
        storage = Storage(self.places.lakehouse)
        require_own_places(self.root, self.places)
        return storage

    @cached_property
    def ops(self) -> Ops:
        lock = self.storage.lock_file
        return Ops(
            TrackerStore(self.ops_table("tracker"), lock("ops.tracker")),
            AuditLogger(self.ops_table("audit"), lock("ops.audit")),
            DeltaReconciliationStore(self.ops_table("reconciliation"), lock("ops.reconciliation")),
        )

    @cached_property
    def evidence(self) -> EvidenceStore:
        if self.places.evidence.is_local:
            return EvidenceStore(self.places.evidence)
        # A lease is written over and over, which no file among the evidence in S3 may be.
        return EvidenceStore(self.places.evidence, self.storage.lock_file("evidence"))

    @cached_property
    def engine(self) -> Engine:
        settings = self.project.settings.engine
        conf = {key: _as_setting(value) for key, value in settings.conf.items()}
        jars = self.project.root / local_path(settings.jars) if settings.jars else None
        if store_options := self.project.settings.storage.options:
            # A JVM keeps its first connection to each bucket, so other options need another warm engine.
            conf["spark.assay.storageOptions"] = digest(store_options)
        maven = Maven(settings.maven.mirror, settings.maven.proxy)
        options = SparkOptions(settings.master, settings.remote, jars, {**conf, **self.spark_conf}, maven)
        return Engine(options, self.session_factory)

    @property
    def retention(self) -> dict[str, str]:
        """The table properties that keep earlier versions readable."""
        kept = f"interval {period(self.project.settings.storage.keep_versions).days} days"
        properties = {"delta.logRetentionDuration": kept, "delta.deletedFileRetentionDuration": kept}
        # With a commit, Spark deletes those past the retention. Only `maintain` knows which a close needs.
        if any(product.period for product in self.project.products.values()):
            properties["delta.enableExpiredLogCleanup"] = "false"
        return properties

    def location(self, dataset: Dataset) -> Location:
        if dataset.path:
            return self.root.locate(dataset.path).canonical()
        return self.storage.table(dataset.name)

    def table(self, dataset: Dataset) -> DeltaRepository:
        return DeltaRepository(self.location(dataset), self.engine)

    def quarantine(self, dataset: Dataset) -> DeltaRepository:
        table = self.location(dataset)
        return DeltaRepository(table.parent / f"{table.name}_quarantine", self.engine)

    def ops_table(self, name: str) -> DeltaRepository:
        return DeltaRepository(self.storage.ops(name), self.engine, self.ops_loaders.get(name))

    def version(self, name: str, number: int | None = None) -> Version | None:
        """The given or the latest version of a dataset; None if it was never built."""
        dataset = self.project.datasets[name]
        if dataset.is_view:
            return View(self.location(dataset)).snapshot(number)
        snapshot = self.table(dataset).snapshot(number)
        if snapshot and snapshot.number != snapshot.pin.version:
            return snapshot.known_as(self._measured_as(name, snapshot))
        return snapshot

    def _measured_as(self, name: str, snapshot: Snapshot) -> int:
        """The first release took maintenance for a new version, so its stamps and reports may name one."""
        versions = self.ops.reconciliation.measured_versions(name, snapshot.pin.id)
        pins = [Pin(snapshot.pin.id, version) for version in versions if version > snapshot.pin.version]
        return max(filter(snapshot.is_named_by, pins), default=snapshot.pin).version

    def pinned(self, name: str, pin: Pin) -> Version:
        """Exactly this version, which must still be there."""
        dataset = self.project.datasets.get(name)
        version: Version | None = None
        if dataset and dataset.is_view:
            version = self.version(name, pin.version)
        elif dataset:
            version = self.table(dataset).pinned(pin)
        if version is None or version.pin != pin:
            remedy = "Build what depends on it again: assay run."
            raise DataError(f"Version {pin.version} of {name} is gone.", remedy)
        return version

    def frame(self, version: Version) -> "DataFrame":
        if isinstance(version, Snapshot):
            return DeltaRepository(version.location, self.engine).read(version)
        # A view's SQL reads its inputs under the names that `relation` gives them.
        for name, pin in version.stamp.inputs.items():
            self.relation(self.pinned(name, pin))
        return self.engine.sql(version.sql)

    def relation(self, version: Version) -> str:
        """The name under which SQL can now read this version."""
        name = relation_name(version.pin)
        self.frame(version).createOrReplaceTempView(name)
        return name


def relation_name(pin: Pin) -> str:
    """Stored views use it, so it must stay."""
    return f"t_{pin.id.replace('-', '')}_{pin.version}"


def _as_setting(value: str | bool) -> str:
    return str(value).lower() if isinstance(value, bool) else value
