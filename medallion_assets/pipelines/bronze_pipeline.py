"""`FileToBronzePipeline`: from a source to an append-only table, with a receipt for each delivery."""

import getpass
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

import pyarrow as pa

from certification.disclosures import Note
from certification.records import Subject
from certification.values import quantity
from medallion_assets.contracts.base import digest
from medallion_assets.contracts.datasets import Bronze, data_columns
from medallion_assets.contracts.sql.query_columns import ColumnOrigins
from medallion_assets.controls import (
    bronze_controls,
    delivery_controls,
    delivery_notes,
    inventory_controls,
    receipt_controls,
    removed_deliveries,
    volume_control,
)
from medallion_assets.controls.feed_history import AwaitedFile, awaited_files
from medallion_assets.controls.measurement import Control, GateEvidence, Measurement, table_subject
from medallion_assets.controls.provenance_controls import lineage
from medallion_assets.lakehouse.deliveries import TrackerState
from medallion_assets.lakehouse.inputs import Inputs
from medallion_assets.lakehouse.orphans import remember_path
from medallion_assets.lakehouse.workspace import Version
from medallion_assets.pipelines import cache, succession
from medallion_assets.pipelines.dataset_pipeline import BaseIngestionPipeline
from medallion_assets.pipelines.dataset_status import DatasetStatus
from medallion_assets.pipelines.outcome import Outcome
from medallion_assets.pipelines.step import AuditedStep
from medallion_assets.pipelines.writers import bronze_commits, bronze_writer, quarantine, schema_evolution
from medallion_assets.sources.scan import SourceScan, is_refused_for_its_name
from resources import clock
from resources.ops.audit import Correction
from resources.repository.snapshots import Snapshot
from resources.repository.stamps import Pin


class FileToBronzePipeline(BaseIngestionPipeline[Bronze]):
    """It loads what has arrived, and measures the table's rows against the receipts of their deliveries."""

    checks = bronze_controls.CHECKS

    def scan(self, *, with_spark: bool = False) -> SourceScan:
        return SourceScan(self.workspace, self.dataset, with_spark=with_spark)

    # Building.

    def _build(self, step: AuditedStep) -> Outcome:
        succession.require_no_history_left_behind(self.workspace, self.dataset, rebuild=step.rebuild)
        bronze_commits.recover(self.workspace, self.dataset, rebuild=step.rebuild)
        remember_path(self.workspace, self.dataset)
        schema_evolution.evolve(self.workspace, self.dataset)
        self._require_promoted(self.latest_inputs())
        scan = self.scan(with_spark=True)
        outcome = Outcome()
        if scan.pending:
            step.start()
            outcome = bronze_writer.load(scan, scan.pending)
            scan = self.scan()
        elif not scan.tracker.entries:
            scan.adapter.require_source()
            outcome = Outcome("waiting for its first delivery")
        problems = [f"{entry.file} is {entry.status}. {entry.reason}" for entry in scan.problems]
        orphaned = succession.orphan_warnings(self.workspace, self.dataset)
        return replace(
            outcome, warnings=[*outcome.warnings, *_open_matters(scan), *orphaned], problems=problems
        )

    def correct(self, correction: Correction, reason: str, action: Callable[[SourceScan], str]) -> str:
        """Runs what a person asked for under the table's lock, and audits it with their reason."""
        step = AuditedStep(self.workspace, self.name)
        with step.locked():
            succession.require_no_history_left_behind(self.workspace, self.dataset, rebuild=False)
            bronze_commits.recover(self.workspace, self.dataset)
            if correction in ("replace", "replay"):  # These two load rows.
                schema_evolution.evolve(self.workspace, self.dataset)
            summary = action(self.scan(with_spark=correction == "replace"))
            step.log(correction, f"{summary}. Reason: {reason}", actor=getpass.getuser())
            return summary

    # Measuring.

    def damaged_deliveries(self) -> set[str]:
        """The ids of those whose stored rows are not what their receipts say."""
        version = self.latest_version()
        if version is None:
            return set()
        measured = self.measured(version, clock.now(), strict=True)
        return receipt_controls.damaged_deliveries(measured, self._tracker())

    def _built_from(self, version: Version) -> Inputs:
        """No other table: Bronze is measured against its receipts."""
        return Inputs(self.workspace, {})

    def _receipts(self, version: Version) -> Sequence[object]:
        assert isinstance(version, Snapshot)
        entries = TrackerState.of(self.workspace, self.dataset, version).entries
        # A dismissal moves no row, so the measurement stands.
        moved = [entry for entry in entries if entry.status != "dismissed"]
        return [*moved, bronze_controls.readers_hash(self.workspace.project, self.dataset)]

    def _measure(self, version: Version, inputs: Inputs, now: datetime) -> Measurement:
        assert isinstance(version, Snapshot)
        earlier = cache.running_totals(self.workspace, self.dataset, version, now)
        return bronze_controls.measure(self.workspace, self.dataset, version, earlier)

    def evidence(self, now: datetime, *, strict: bool = False) -> GateEvidence:
        version = self.latest_version()
        scan = self.scan()
        source = self._source_subject(scan)
        if version is None:
            return self._evidence_with_no_table(scan, source, now)
        own = table_subject(self.dataset, version.pin)
        stored = self.measured(version, now, strict=strict)
        awaited = awaited_files(scan, now)
        controls = [
            *self._inventory(scan, awaited),
            *delivery_controls.punctuality(self.workspace, self.dataset, scan.tracker, now, awaited),
            volume_control.volume(self.workspace, self.dataset, scan.tracker, now),
        ]
        # A table with no stamp was made by another tool, and so not from this source.
        undeclared = [] if version.stamp else [source.name]
        fresh = self._fresh_measurements((own, source), now, controls, lineage([source.name], undeclared))
        removed = Measurement(
            dataset=self.name,
            measured_at=now,
            controls=(),
            removals=tuple(removed_deliveries.removals(self.workspace, self.dataset, scan.tracker)),
            notes=self._notes(scan),
        )
        return GateEvidence(self.name, own, {source.name: source}, (stored, *fresh, removed))

    def _evidence_with_no_table(self, scan: SourceScan, source: Subject, now: datetime) -> GateEvidence:
        noted = Measurement(dataset=self.name, measured_at=now, controls=(), notes=self._notes(scan))
        if not scan.problems:
            return GateEvidence(self.name, None, {source.name: source}, (noted,))
        # With every file rejected there is no table, but there is a measured fault.
        own = Subject(name=self.name, file_hash=digest(None), definition_hash=self.dataset.definition)
        controls = self._inventory(scan, awaited=())
        found = Measurement(dataset=self.name, subjects=(own, source), measured_at=now, controls=controls)
        return GateEvidence(self.name, own, {source.name: source}, (found, noted))

    def _inventory(self, scan: SourceScan, awaited: Sequence[AwaitedFile]) -> tuple[Control, ...]:
        open_rows = quarantine.SCHEMA.empty_table()
        if scan.tracker.open_rows:
            # The table's own measurement reports a damaged quarantine. The tracker still counts the rows.
            with suppress(OSError, pa.ArrowInvalid):
                open_rows = quarantine.open_rows(self.workspace.quarantine(self.dataset), scan.tracker)
        return inventory_controls.unloaded_files(scan, awaited), inventory_controls.quarantined_rows(
            scan, open_rows
        )

    def _notes(self, scan: SourceScan) -> tuple[Note, ...]:
        return (*delivery_notes.notes(scan), *succession.orphan_notes(self.workspace, self.dataset))

    def _source_subject(self, scan: SourceScan) -> Subject:
        """The version of the dataset that was last copied; or else the files that have arrived."""
        upstream = self.dataset.upstream
        live = scan.tracker.live
        if upstream and live and (copied := live[-1].receipts[0].dialect):
            return table_subject(
                self.workspace.project.datasets[upstream], Pin(copied["id"], copied["version"])
            )
        arrived = [(arrival.name, arrival.sha256) for arrival in scan.arrivals if arrival.ready]
        return Subject(name=upstream or self.dataset.landing, file_hash=digest(arrived))

    def timely_controls(self, now: datetime) -> list[Control]:
        punctuality = delivery_controls.punctuality(self.workspace, self.dataset, self._tracker(), now)
        return [*super().timely_controls(now), *punctuality]

    def state_hash(self) -> str:
        tracker = self._tracker()
        state = self._state_hash(tracker_entries=len(tracker.entries))
        # A file that was refused for its name closes by leaving the folder, which the tracker does not see.
        if any(map(is_refused_for_its_name, tracker.problems.values())):
            return digest(state, [entry.file for entry in self.scan().problems])
        return state

    def volume(self, now: datetime) -> Control:
        return volume_control.volume(self.workspace, self.dataset, self._tracker(), now)

    def column_origins(self, version: Version) -> ColumnOrigins:
        source = self.dataset.upstream or self.dataset.landing
        return {name: {(source, name)} for name in data_columns(version.columns)}

    # Where it stands.

    @property
    def remedy(self) -> str:
        command = f"assay files replace {self.name} FILE --reason …"
        return f"Restore the table, or load the delivery again with `{command}`."

    def is_idle(self) -> bool:
        if not super().is_idle():
            return False
        scan = self.scan()
        return not scan.adapter.may_need_spark_to_discover and not scan.waiting

    def _outstanding_work(self, version: Version | None) -> DatasetStatus | None:
        scan = self.scan()
        if scan.pending:
            return DatasetStatus(self.name, "behind", f"{len(scan.pending)} to load", "assay run")
        if scan.problems:
            note = f"{len(scan.problems)} rejected or held"
            return DatasetStatus(self.name, "files", note, self._unblocking_command())
        return None

    def _unblocking_command(self) -> str:
        return f"assay files list {self.name}"

    def open_rows(self) -> pa.Table:
        return quarantine.open_rows(self.workspace.quarantine(self.dataset), self._tracker())

    def _open_row_count(self) -> int:
        return self._tracker().open_rows

    def _table_properties(self) -> Mapping[str, str]:
        return bronze_commits.properties(self.workspace)

    def _tracker(self) -> TrackerState:
        return TrackerState.of(self.workspace, self.dataset)


def _open_matters(scan: SourceScan) -> list[str]:
    """The warnings that stand at every run, until someone acts."""
    warnings = [f"{arrival.name} waits for its ready marker or sidecar." for arrival in scan.waiting]
    if count := scan.tracker.open_rows:
        warnings.append(
            f"{quantity(count, 'row is', 'rows are')} open in quarantine: see `assay quarantine list`."
        )
    return warnings
