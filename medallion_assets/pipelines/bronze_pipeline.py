"""`FileToBronzePipeline`: from a source to an append-only table, with a receipt for each delivery."""

import getpass
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

import pyarrow as pa

from certification.disclosures import Note, NoteCode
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
from medallion_assets.lakehouse import receipt_copies, remedies
from medallion_assets.lakehouse.deliveries import TrackerState
from medallion_assets.lakehouse.inputs import Inputs
from medallion_assets.lakehouse.orphans import remember_path
from medallion_assets.lakehouse.workspace import Version
from medallion_assets.pipelines import cache, succession
from medallion_assets.pipelines.bronze_repair import MADE_ANEW, BronzeRepair
from medallion_assets.pipelines.dataset_pipeline import BaseIngestionPipeline
from medallion_assets.pipelines.dataset_status import DatasetStatus
from medallion_assets.pipelines.outcome import Outcome
from medallion_assets.pipelines.step import AuditedStep
from medallion_assets.pipelines.writers import (
    bronze_commits,
    bronze_writer,
    lost_receipts,
    quarantine,
    schema_evolution,
    table_repair,
)
from medallion_assets.sources.scan import SourceScan, is_refused_for_its_name
from resources import clock
from resources.ops.audit import Correction
from resources.repository.damage import DamagedTableError
from resources.repository.snapshots import Snapshot
from resources.repository.stamps import Pin


class FileToBronzePipeline(BaseIngestionPipeline[Bronze]):
    """It loads what has arrived, and measures the table's rows against the receipts of their deliveries."""

    checks = bronze_controls.CHECKS

    def scan(self, *, with_spark: bool = False) -> SourceScan:
        return SourceScan(self.workspace, self.dataset, with_spark=with_spark)

    # Building.

    def _build(self, step: AuditedStep) -> Outcome:
        self._recover(rebuild=step.rebuild)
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
        receipt_copies.keep(self.workspace, self.name, scan.tracker.entries)
        problems = [f"{entry.file} is {entry.status}. {entry.reason}" for entry in scan.problems]
        orphaned = succession.orphan_warnings(self.workspace, self.dataset)
        return replace(
            outcome, warnings=[*outcome.warnings, *_open_matters(scan), *orphaned], problems=problems
        )

    def correct(self, correction: Correction, reason: str, action: Callable[[SourceScan], str]) -> str:
        """Runs what a person asked for under the table's lock, and audits it with their reason."""
        step = AuditedStep(self.workspace, self.name)
        with step.locked():
            self._require_sound_logs()
            self._recover(rebuild=False)
            if correction in ("replace", "replay"):  # These two load rows.
                schema_evolution.evolve(self.workspace, self.dataset)
            summary = action(self.scan(with_spark=correction == "replace"))
            step.log(correction, f"{summary}. Reason: {reason}", actor=getpass.getuser())
            receipt_copies.keep(self.workspace, self.name, self._tracker().entries)
            return summary

    def _recover(self, *, rebuild: bool) -> None:
        """Refuses a table and a tracker that no longer belong together, and clears what a crash left."""
        succession.require_no_history_left_behind(self.workspace, self.dataset, rebuild=rebuild)
        lost_receipts.require_receipts(self.workspace, self.dataset)
        bronze_commits.recover(self.workspace, self.dataset)

    # Damage.

    def require_undamaged(self, *, read_whole: bool = False) -> None:
        super().require_undamaged(read_whole=read_whole)
        lost_receipts.require_receipts(self.workspace, self.dataset)
        if bronze_commits.lost_loads(self.workspace, self.dataset):
            # A table that was only moved has a way on of its own.
            succession.require_no_history_left_behind(self.workspace, self.dataset, rebuild=False)
            bronze_commits.require_every_load(self.workspace, self.dataset)

    def _repair(self, step: AuditedStep) -> list[str]:
        had_table = bool(self.workspace.location(self.dataset).names())
        done = super()._repair(step)
        if not step.rebuild:
            return done
        was_set_aside = had_table and not self.workspace.location(self.dataset).exists()
        succession.require_no_history_left_behind(self.workspace, self.dataset, rebuild=True)
        done += lost_receipts.regain(self.workspace, self.dataset)

        lost = bronze_commits.lost_loads(self.workspace, self.dataset)
        suspects = set() if lost or was_set_aside else self._suspects()
        if suspects is None:
            return done
        step.start()
        scan = self.scan(with_spark=True)
        committed = lost[-1].load if lost else None
        tracker = TrackerState(self.workspace.ops.tracker.of(self.name), committed or scan.tracker.load)
        repair = BronzeRepair(scan, tracker, suspects)
        if lost and not was_set_aside and repair.beyond_repair():
            return [*done, repair.load_what_is_left()]
        return [*done, *repair.run()]

    def _suspects(self) -> set[str] | None:
        """The deliveries that fail the gate, as far as it can run. None if there is nothing to mend."""
        version = self.latest_version()
        if version is None:
            return None
        places = remedies.places_of(self.workspace, self.dataset)
        if any(remedies.table_damage(table, read_whole=True) for table in places):
            return set()
        # What a crash has left, and a column that the contract has just declared, are no damage.
        bronze_commits.recover(self.workspace, self.dataset)
        schema_evolution.evolve(self.workspace, self.dataset)
        measured = self.measured(self.latest_version() or version, clock.now(), strict=True)
        if any(control.observed is None for control in measured.blockers):
            return None  # It failed for something else than its files, and the run will say what.
        tracker = self._tracker()
        damaged = receipt_controls.damaged_deliveries(measured, tracker) & tracker.deliveries.keys()
        # Retired rows stop no data. Where nothing could bring them back, a new table would gain nothing.
        in_source = {arrival.sha256 for arrival in self.scan().arrivals} if damaged else set()
        retired = [tracker.deliveries[key] for key in damaged.intersection(tracker.retired)]
        can_gain = any(delivery.entry.sha256 in in_source for delivery in retired)
        return damaged if measured.blockers or can_gain else None

    def _repair_notes(self) -> Iterator[Note]:
        """For as long as evidence from before a repair could be in use."""
        since = clock.now() - self.workspace.project.policy.evidence_max_age
        repairs = self.workspace.ops.audit.of(self.name, event=table_repair.REPAIRED)
        if recent := [each for each in repairs if MADE_ANEW in each.detail and each.recorded_at > since]:
            day = recent[-1].recorded_at.date()
            message = f"{self.name} was damaged or lost. On {day} it was made anew, and held to its receipts."
            yield Note(code=NoteCode.RECORDS_LOST, message=message)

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
            with suppress(DamagedTableError):
                open_rows = quarantine.open_rows(self.workspace.quarantine(self.dataset), scan.tracker)
        return inventory_controls.unloaded_files(scan, awaited), inventory_controls.quarantined_rows(
            scan, open_rows
        )

    def _notes(self, scan: SourceScan) -> tuple[Note, ...]:
        orphaned = succession.orphan_notes(self.workspace, self.dataset)
        return (*delivery_notes.notes(scan), *orphaned, *self._repair_notes())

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
        return remedies.remedy_for(self.dataset)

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
            return DatasetStatus(self.name, "files", note, f"assay files list {self.name}")
        return None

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
