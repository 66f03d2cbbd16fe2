"""Compacts the lakehouse's tables, and removes the files that nothing needs any more.

Each step is one commit or one deletion of a file that nothing reads, so it may be killed at any moment.
A table that shows damage is left as it is, since its old files may be all that can mend it.
"""

from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from datetime import timedelta
from itertools import pairwise
from typing import Any

from certification.closings import PeriodSignature
from medallion_assets.contracts.base import period
from medallion_assets.contracts.datasets import Dataset
from medallion_assets.contracts.model_datasets import ExternalModel
from medallion_assets.controls.governance_controls import file_retention, log_retention
from medallion_assets.lakehouse import compaction
from medallion_assets.lakehouse.needed_versions import NeededVersions, certified_pins
from medallion_assets.lakehouse.record_files import read_records, statements_in
from medallion_assets.lakehouse.workspace import OPS_TABLES, Workspace
from medallion_assets.pipelines.kinds import dataset_pipeline
from medallion_assets.semantics.report import Report
from resources import clock
from resources.engine import explained
from resources.errors import DataError
from resources.locations import Location
from resources.ops.ops_table import OpsTable
from resources.repository import vacuum
from resources.repository.damage import in_words
from resources.repository.file_history import FileHistory, modified_at
from resources.repository.rewriting import Rewrite
from resources.repository.snapshots import Snapshot
from resources.repository.stamps import Pin

# Delta keeps the log of an ops table for this long, so no older version of one can be read.
_OPS_RETENTION = timedelta(days=30)
# Where a killed process can leave the draft of a small file.
_RECORD_FOLDERS = (
    "_measured",
    "_originals",
    "_reports",
    "_witness",
    "_clock",
    "_ops/monitors",
    "_ops/alerts/waiting",
)


@dataclass
class TableUpkeep:
    """What was done to one table, or would be. The fields are the keys that --json prints."""

    table: str
    compacted_files: int = 0
    removed_files: int = 0
    removed_bytes: int = 0
    note: str = ""
    """Why something that was due has to wait."""
    problem: str = ""
    """The damage for which it was left as it is."""

    def count_removed(self, files: list[Location]) -> None:
        for file in files:
            with suppress(FileNotFoundError):  # A dry run takes no lock.
                self.removed_bytes += file.info().size
                self.removed_files += 1


class LakehouseMaintenance:
    """One pass over a lakehouse. With a read-only workspace it only counts, and takes no lock."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._is_dry_run = workspace.read_only
        self._now = clock.now()
        self._rewritten_by_spark: dict[str, TableUpkeep] = {}

    def run(self) -> list[TableUpkeep]:
        needed = self._needed_versions()
        # Counted first, since the steps below write such files.
        leftovers = self._remove_leftovers()
        # From the marts back, since the compaction of a table voids the measurements of those that read it.
        datasets = reversed(list(self._workspace.project.datasets.values()))
        tables = [self._dataset(each, needed) for each in datasets if not isinstance(each, ExternalModel)]
        ops_tables = [self._ops_table(name) for name in OPS_TABLES]
        self._measure_what_spark_wrote()
        return [*reversed(tables), *ops_tables, leftovers]

    # What must stay.

    def _needed_versions(self) -> NeededVersions:
        """It needs no lock: whatever is pinned from now on is the latest now, and so within any retention."""
        workspace = self._workspace
        needed = NeededVersions(workspace)
        for name in workspace.project.datasets:
            try:
                if version := workspace.version(name):
                    needed.keep({name: version.pin})
                # The next measurement may go on from the last.
                if entry := workspace.ops.reconciliation.last(name, control="structure.schema"):
                    needed.keep({name: Pin(entry.table_id or "", entry.version or 0)})
            except DataError as error:
                needed.keep_all_behind([name], error)
        for product in workspace.project.products.values():
            try:
                if publication := Report(workspace, product).publication:
                    needed.keep(publication.inputs)
                if latest := workspace.evidence.latest(product.product):
                    needed.keep(certified_pins(latest.decision))
            except DataError as error:
                needed.keep_all_behind([product.mart], error)

        records = read_records(workspace)
        for signature in statements_in(records.envelopes, PeriodSignature):
            tables = signature.record.revision.tables
            needed.keep({name: Pin(table.table_id, table.version) for name, table in tables.items()})
        if records.damage:
            unknown = DataError(records.damage.cause, records.damage.remedy)
            needed.keep_all_behind(workspace.project.datasets, unknown)
        return needed

    def _retention(self, dataset: Dataset, snapshot: Snapshot | None) -> timedelta:
        """The longest that the settings, the table itself or a product behind it states."""
        project = self._workspace.project
        stated = [period(project.settings.storage.keep_versions)]
        if snapshot:
            stated.append(file_retention(snapshot.properties))
        for product in project.products.values():
            names = [each.name for each in project.lineage_of(product, lookups=True)]
            if product.retention and dataset.name in names:
                stated.append(period(product.retention))
        return max(stated)

    # Datasets.

    def _dataset(self, dataset: Dataset, needed: NeededVersions) -> TableUpkeep:
        done = TableUpkeep(dataset.name)
        try:
            if dataset.name in needed.unknown:
                raise needed.unknown[dataset.name]
            with self._lock(dataset.name):
                if dataset.is_view:
                    self._view(dataset, needed.of(dataset.name), done)
                elif snapshot := self._workspace.table(dataset).snapshot():
                    self._table(dataset, snapshot, needed.of(dataset.name), done)
        except DataError as error:
            done.problem = f"{error.cause} {error.remedy}".strip()
        return done

    def _table(self, dataset: Dataset, snapshot: Snapshot, needed: set[int], done: TableUpkeep) -> None:
        workspace = self._workspace
        pipeline = dataset_pipeline(workspace, dataset.name)
        version = pipeline.latest_version()
        assert isinstance(version, Snapshot)
        measurement = pipeline.recalled(version, clock.now())
        if measurement and measurement.blockers:
            raise DataError("It fails its gate.", pipeline.remedy)
        commit = workspace.ops.audit.last(dataset.name, event="committed")
        if commit and (commit.version or 0) > snapshot.number:
            raise DataError("Its log has lost commits that ops.audit knows of.", pipeline.remedy)

        tables = [(version, needed)]
        if dataset.has_quarantine and (quarantine := workspace.quarantine(dataset).snapshot()):
            tables.append((quarantine, set()))
        for table, _ in tables:
            if not table.has_its_files():
                raise DataError(f"{in_words(table.damaged_files())}.", pipeline.remedy)

        retention = self._retention(dataset, snapshot)
        for table, versions in tables:
            history = FileHistory.of(table)
            self._remove_expired(history, retention, versions, done)
            rewrite = Rewrite.plan(history)
            if not rewrite.files:
                continue
            # Files that changed since they were measured must not pass for ones that were only compacted.
            if measurement is None:
                done.note = "Its compaction waits until `assay run` has measured its files."
            elif rewrite.needs_spark and self._would_lose_commits(history, versions):
                done.note = "Its compaction waits for its next load, as Spark would cut its log."
            else:
                self._compact(dataset, rewrite, done)

    def _would_lose_commits(self, history: FileHistory, needed: set[int]) -> bool:
        """With a commit, Spark may delete those that are past the log's retention, needed or not."""
        own = history.snapshot.own_commit
        oldest = max(history.first, min([*needed, own.version if own else history.snapshot.pin.version]))
        kept_for = log_retention(history.snapshot.properties)
        return history.committed_at(oldest) < self._now - kept_for + timedelta(hours=1)

    def _compact(self, dataset: Dataset, rewrite: Rewrite, done: TableUpkeep) -> None:
        if not self._is_dry_run:
            compaction.record_measured(self._workspace, rewrite.snapshot, is_sound=True)
            try:
                rewrite.carry_out(self._workspace.engine)
            except Exception as error:
                known = explained(error, "It could not be compacted")
                if known is None or known is error:
                    raise
                raise known from error
            if rewrite.needs_spark:
                self._rewritten_by_spark[dataset.name] = done
        done.compacted_files += len(rewrite.files)

    def _measure_what_spark_wrote(self) -> None:
        """Nothing has checked those files yet, and Spark is running."""
        for name, done in self._rewritten_by_spark.items():
            pipeline = dataset_pipeline(self._workspace, name)
            with self._lock(name):
                version = pipeline.latest_version()
                if version and (blockers := pipeline.measured(version, clock.now(), strict=True).blockers):
                    done.problem = (
                        f"It fails its gate since it was compacted. {blockers[0].detail} {pipeline.remedy}"
                    )

    def _view(self, dataset: Dataset, needed: set[int], done: TableUpkeep) -> None:
        cutoff = self._now - self._retention(dataset, None)
        files = (self._workspace.location(dataset) / "_view").glob("*.json")
        expired = [
            file
            for file, successor in pairwise(files)
            if modified_at(successor) < cutoff and int(file.name.removesuffix(".json")) not in needed
        ]
        self._remove(expired, done)

    # The rest.

    def _ops_table(self, name: str) -> TableUpkeep:
        done = TableUpkeep(f"ops.{name}")
        table: OpsTable[Any] = getattr(self._workspace.ops, name)
        try:
            with self._lock(done.table):
                table.require_readable()
                snapshot = table.table.snapshot()
                if snapshot is None:
                    return done
                history = FileHistory.of(snapshot)
                if self._has_lost_entries(name):
                    done.note = "Its old files stay, as it has lost entries that they may hold."
                else:
                    retention = max(_OPS_RETENTION, file_retention(snapshot.properties))
                    self._remove_expired(history, retention, set(), done)
                rewrite = Rewrite.plan(history)
                if not self._is_dry_run:
                    rewrite.carry_out(self._workspace.engine)
                done.compacted_files = len(rewrite.files)
        except DataError as error:
            done.problem = f"{error.cause} {error.remedy}".strip()
        return done

    def _has_lost_entries(self, ops_table: str) -> bool:
        """By each product's last decision."""
        for product in self._workspace.project.products:
            stored = self._workspace.evidence.latest(product)
            if stored and any(mark.table == ops_table and mark.missed_at for mark in stored.run.ops_marks):
                return True
        return False

    def _remove_leftovers(self) -> TableUpkeep:
        """What killed runs left, and the records about tables that have been replaced."""
        done = TableUpkeep("left-over files")
        root = self._workspace.storage.root
        for name in sorted((root / "_scratch").names()):
            with self._lock(name):
                folder = root / "_scratch" / name
                if folder.is_folder():
                    done.count_removed(list(folder.walk()))
                    if not self._is_dry_run:
                        folder.remove_folder()

        files = list(compaction.obsolete_records(self._workspace))
        for name in _RECORD_FOLDERS:
            files += [root / name / file for file in (root / name).names() if vacuum.DRAFT.fullmatch(file)]
        self._remove([file for file in files if self._is_abandoned(file)], done)
        return done

    def _is_abandoned(self, file: Location) -> bool:
        try:
            return modified_at(file) < self._now - vacuum.ABANDONED_AFTER
        except FileNotFoundError:  # A draft that has taken its place since.
            return False

    def _remove_expired(
        self, history: FileHistory, retention: timedelta, needed: set[int], done: TableUpkeep
    ) -> None:
        """The log goes last, since it tells which files were committed."""
        of_log = max(retention, log_retention(history.snapshot.properties))
        files = vacuum.expired_files(history, now=self._now, retention=retention, needed=needed)
        files += vacuum.expired_log_files(history, now=self._now, retention=of_log, needed=needed)
        self._remove(files, done)

    def _remove(self, files: list[Location], done: TableUpkeep) -> None:
        done.count_removed(files)
        if not self._is_dry_run:
            for file in files:
                vacuum.remove_with_checksum(file)

    def _lock(self, name: str) -> AbstractContextManager[None]:
        return nullcontext() if self._is_dry_run else self._workspace.storage.lock(name)
