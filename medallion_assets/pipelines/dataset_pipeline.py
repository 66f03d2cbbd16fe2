"""`BaseIngestionPipeline`: what every kind of dataset shares. It promotes versions, and gives the status.

Promotion asks whether one version of a table is sound. It is measured on demand, and no product plays
a part in it.
"""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import ClassVar, Generic, TypeVar

import pyarrow as pa

from medallion_assets.contracts.datasets import Dataset
from medallion_assets.contracts.sql.query_columns import ColumnOrigins
from medallion_assets.controls.measurement import Control, Measurement, table_subjects
from medallion_assets.lakehouse import compaction, remedies
from medallion_assets.lakehouse.catalog.catalog_registration import CatalogRegistration
from medallion_assets.lakehouse.inputs import Inputs
from medallion_assets.lakehouse.workspace import Version, Workspace
from medallion_assets.pipelines import cache, catalog_upkeep
from medallion_assets.pipelines.dataset_status import DatasetStatus
from medallion_assets.pipelines.outcome import Outcome
from medallion_assets.pipelines.pipeline import Pipeline, UpstreamFinder
from medallion_assets.pipelines.refusals import refusal
from medallion_assets.pipelines.step import AuditedStep
from medallion_assets.pipelines.writers import quarantine, table_repair
from resources import clock
from resources.errors import AssayError, DataError
from resources.repository.damage import LogListing
from resources.repository.snapshots import Snapshot

D = TypeVar("D", bound=Dataset)


class BaseIngestionPipeline(Pipeline, Generic[D]):
    """A subclass says how its kind is built, in `_build`, and how a version is measured, in `_measure`."""

    checks: ClassVar[Sequence[str]]
    """The controls that `_measure` gives. Where it can't run, each is recorded as not run."""

    def __init__(self, workspace: Workspace, dataset: D, find_upstream: UpstreamFinder) -> None:
        super().__init__(workspace, dataset.name, find_upstream)
        self.dataset = dataset

    def run(self, *, rebuild: bool = False) -> Outcome:
        outcome = super().run(rebuild=rebuild)
        return catalog_upkeep.keep_in_step(self.workspace, self.dataset, outcome)

    @abstractmethod
    def _built_from(self, version: Version) -> Inputs:
        """The versions of other datasets that this one is measured against."""

    @abstractmethod
    def _measure(self, version: Version, inputs: Inputs, now: datetime) -> Measurement:
        """Runs the kind's controls, with Spark."""

    @abstractmethod
    def _outstanding_work(self, version: Version | None) -> DatasetStatus | None:
        """What has changed upstream since this version, if anything."""

    @abstractmethod
    def column_origins(self, version: Version) -> ColumnOrigins:
        """The column lineage of this version."""

    def latest_version(self) -> Version | None:
        return self.workspace.version(self.name)

    def latest_inputs(self) -> Inputs:
        return Inputs.latest(self.workspace, self.dataset.needs)

    def volume(self, now: datetime) -> Control | None:
        """Whether its recent deliveries are of the usual size. None if it takes no deliveries."""
        return None

    # Damage.

    def _repair(self, step: AuditedStep) -> list[str]:
        done = []
        if step.rebuild:
            done += table_repair.clear_damaged_logs(self.workspace, self.dataset)
        self._require_sound_logs()
        if self.workspace.ops.reconciliation.table.snapshot() is None and self._was_decided_on():
            lost = (
                "ops.reconciliation is gone, with the results of earlier controls. They are measured again."
            )
            done.append(table_repair.record(self.workspace, self.name, lost))
        return done

    def _require_sound_logs(self) -> None:
        """deltalake reads a commit that was cut at the end of a line. Nothing may be added to such a log."""
        for table in remedies.places_of(self.workspace, self.dataset):
            LogListing(table).require_sound()

    def _was_decided_on(self) -> bool:
        return bool(self.workspace.storage.witnesses.names()) and self.latest_version() is not None

    def require_undamaged(self, *, read_whole: bool = False) -> None:
        """Raises for damage that shows with no Spark. Unless `read_whole`, no row is read."""
        for table in remedies.places_of(self.workspace, self.dataset):
            if damage := remedies.table_damage(table, read_whole=read_whole):
                raise remedies.with_remedy(self.workspace, damage)

    def _measure_or_name_damage(self, version: Version, inputs: Inputs, now: datetime) -> Measurement:
        # Spark passes over an empty file, and its errors about others don't reach the evidence.
        if isinstance(version, Snapshot):
            LogListing(version.location).require_sound()
            if not version.has_its_files():
                version.require_sound_files()
        # The controls read only some of its columns.
        if quarantined := self._quarantine():
            quarantined.require_sound_files(read_whole=True)
        try:
            return self._measure(version, inputs, now)
        except AssayError:
            raise
        except Exception as error:
            if damage := remedies.damage_in_reach(self.workspace, self.name, error):
                raise damage from error
            raise

    # Promotion.

    def require_promoted(self, version: Version) -> None:
        """Refuses to let anything be built from a version that fails its gate."""
        if blockers := self.measured(version, clock.now(), strict=True).blockers:
            cause = f"Its input {self.name} is not promoted at version {version.pin.version}."
            raise refusal(cause, blockers, self.remedy)

    def measured(self, version: Version, now: datetime, *, strict: bool = False) -> Measurement:
        """The stored measurement of this version, or else a new one."""

        def recall_or_measure() -> Measurement:
            inputs = self._built_from(version)
            if stored := cache.recall(self.workspace, self.name, self._cache_key(version, inputs), now):
                return stored
            found = cache.recorded(self.workspace, lambda: self._measure_or_name_damage(version, inputs, now))
            return self._store(version, inputs, found)

        result = cache.attempt(self.name, self.checks, now, recall_or_measure, strict=strict)
        for table in filter(None, (version, self._quarantine())):
            compaction.record_measured(self.workspace, table, is_sound=not result.blockers)
        return result

    def recalled(self, version: Version, now: datetime) -> Measurement | None:
        """What is stored about this version, with no Spark."""
        try:
            key = self._cache_key(version, self._built_from(version))
        except DataError:
            return None
        return cache.recall(self.workspace, self.name, key, now)

    def _store(self, version: Version, inputs: Inputs, found: Measurement) -> Measurement:
        subjects = table_subjects(self.workspace.project, {self.name: version.pin} | inputs.pins)
        return cache.store(self.workspace, found, self._cache_key(version, inputs), list(subjects.values()))

    def _cache_key(self, version: Version, inputs: Inputs) -> str:
        read = [inputs.versions[name] for name in sorted(inputs.versions)]
        tables = [version, self._quarantine(), *read]
        return cache.key(self.dataset.definition, tables, *self._receipts(version))

    def _receipts(self, version: Version) -> Sequence[object]:
        """What the measurement reads besides tables."""
        return ()

    def _quarantine(self) -> Snapshot | None:
        return self.workspace.quarantine(self.dataset).snapshot() if self.dataset.has_quarantine else None

    def _state_hash(self, tracker_entries: int = 0, refused_candidates: Sequence[str] = ()) -> str:
        tables = [self.latest_version(), self._quarantine()]
        return cache.stored_state(self.workspace, tables, tracker_entries, refused_candidates)

    def _was_compacted(self) -> bool:
        """Whether its gate reads a table that has been compacted since that was measured."""
        try:
            tables = [self.latest_version(), self._quarantine(), *self.latest_inputs().versions.values()]
        except DataError:
            return False
        return any(compaction.is_unmeasured(self.workspace, table) for table in tables if table)

    # Where it stands. None of this needs Spark.

    def status(self, now: datetime) -> DatasetStatus:
        try:
            version = self.latest_version()
            found = self.recalled(version, now) if version else None
            if found is None:  # A stored measurement has seen these very files and receipts.
                self.require_undamaged()
            status = self._diagnose(version, found)
        except DataError as error:
            return DatasetStatus(self.name, "blocked", error.cause, "assay doctor")
        if version is None:
            return status
        return replace(status, version=version.pin.version, rows=version.rows, measurement=found)

    def is_unfinished(self) -> bool:
        """Also after a compaction, so that one which changed rows is found before the next delivery."""
        return super().is_unfinished() or self._was_compacted()

    def is_idle(self) -> bool:
        if self.status(clock.now()).state not in ("ok", "quarantine") or self._was_compacted():
            return False
        version = self.latest_version()
        if isinstance(version, Snapshot) and not version.has_properties(self._table_properties()):
            return False
        if not CatalogRegistration(self.workspace, self.dataset).is_in_step():
            return False
        return self._last_step() == "succeeded"

    def open_rows(self) -> pa.Table:
        """Its quarantined rows that are not closed."""
        snapshot = self._quarantine()
        return snapshot.arrow() if snapshot else quarantine.SCHEMA.empty_table()

    def _diagnose(self, version: Version | None, found: Measurement | None) -> DatasetStatus:
        """The first of these that holds, from the gravest on."""
        if found and found.blockers:
            return DatasetStatus(self.name, "blocked", found.blockers[0].detail, self._unblocking_command())
        step = self._last_step()
        if step == "failed" or step == "refused":
            cause = self.workspace.ops.audit.of(self.name, event=step)[-1].detail
            return DatasetStatus(self.name, step, cause.partition("\n")[0], "assay run")
        if outstanding := self._outstanding_work(version):
            return outstanding
        if not version:
            return DatasetStatus(self.name, "not built", "", "assay run")
        if not found and not self._was_compacted():
            note = "it changed since its gate was measured"
            return DatasetStatus(self.name, "not measured", note, "assay run")
        if count := self._open_row_count():
            return DatasetStatus(
                self.name, "quarantine", f"{count:,} open", f"assay quarantine list {self.name}"
            )
        if not found:
            return DatasetStatus(self.name, "ok", "after a compaction, the next run measures it again")
        return DatasetStatus(self.name, "ok")

    def _unblocking_command(self) -> str:
        return remedies.rebuild_command(self.dataset)

    def _open_row_count(self) -> int:
        snapshot = self._quarantine()
        return snapshot.rows if snapshot else 0

    def _table_properties(self) -> Mapping[str, str]:
        """Those that every run keeps set."""
        return self.workspace.retention
