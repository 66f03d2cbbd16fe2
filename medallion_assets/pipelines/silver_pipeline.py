"""`FileToSilverPipeline`: from the live rows of Bronze to the curated state."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from medallion_assets.contracts.datasets import Silver, data_columns
from medallion_assets.contracts.sql import expressions
from medallion_assets.contracts.sql.query_columns import ColumnOrigins
from medallion_assets.controls import silver_controls
from medallion_assets.controls.measurement import Measurement, is_worth_continuing
from medallion_assets.lakehouse.inputs import Inputs
from medallion_assets.lakehouse.workspace import Version
from medallion_assets.pipelines import cache
from medallion_assets.pipelines.derived_pipeline import DerivedPipeline
from medallion_assets.pipelines.outcome import Outcome
from medallion_assets.pipelines.writers import silver_writer
from medallion_assets.semantics.events import Events
from medallion_assets.semantics.spared_deletes import sparing_readers
from resources import clock
from resources.errors import AssayError
from resources.repository import deletion_vectors
from resources.repository.snapshots import Snapshot


class FileToSilverPipeline(DerivedPipeline[Silver]):
    """Where its contract names files, they pass through a Bronze table of its own, `<name>_received`."""

    checks = silver_controls.CHECKS

    def run(self, *, rebuild: bool = False) -> Outcome:
        """A run that commits measures its gate at once, while the events that it picked are in memory."""
        with self.workspace.engine.sharing():
            outcome = super().run(rebuild=rebuild)
            version = self.latest_version()
            was_idle = outcome == Outcome()
            if was_idle or version is None:
                return outcome
            notes = self.measured(version, clock.now()).notes
        return replace(outcome, warnings=[*outcome.warnings, *(note.message for note in notes)])

    def _write(self, inputs: Inputs, *, rebuild: bool) -> Outcome:
        return silver_writer.build(self.dataset, inputs, rebuild=rebuild)

    def _measure(self, version: Version, inputs: Inputs, now: datetime) -> Measurement:
        assert isinstance(version, Snapshot)
        # A rebuilt table is measured from nothing, as it was made.
        was_merged = version.stamp is not None and version.stamp.note == silver_writer.MERGE
        earlier = None
        if was_merged and is_worth_continuing(inputs.versions[self.dataset.source.name].rows):
            earlier = cache.last_totals(self.workspace, self.dataset, version, now)
        return silver_controls.measure(Events(self.dataset, inputs), version, earlier)

    def _receipts(self, version: Version) -> Sequence[object]:
        """Currency columns and others' deletes can change with no change to its definition or inputs."""
        sparing = sparing_readers(self.workspace.project, self.dataset.source)
        return [dict(self.dataset.currencies), [reader.definition for reader in sparing]]

    def _table_properties(self) -> Mapping[str, str]:
        """A table that exists gets deletion vectors, and so a newer protocol, only if the project asks."""
        properties = dict(super()._table_properties())
        asked = self.workspace.project.settings.storage.deletion_vectors
        table = self.workspace.table(self.dataset).snapshot() if asked is False else None
        if asked or (table and deletion_vectors.PROPERTY in table.properties):
            properties[deletion_vectors.PROPERTY] = str(asked).lower()
        return properties

    def column_origins(self, version: Version) -> ColumnOrigins:
        source = self.dataset.source.name
        old_names = {new: old for old, new in self.dataset.target.rename.items()}
        origins = {name: {(source, old_names.get(name, name))} for name in data_columns(version.columns)}
        # In order, since a derived column can read an earlier one.
        for name, sql in self.dataset.target.derived.items():
            so_far = {column.lower(): read for column, read in origins.items()}
            read = [so_far.get(column, {(source, column)}) for column in expressions.column_names(sql)]
            origins[name] = set().union(*read)
        return origins

    def is_unfinished(self) -> bool:
        """Also where Bronze has moved on, as it does when a person replaces or withdraws a delivery."""
        return super().is_unfinished() or self._lags_behind_bronze()

    def _lags_behind_bronze(self) -> bool:
        source_name = self.dataset.source.name
        try:
            source = self.workspace.version(source_name)
            own = self.latest_version()
        except AssayError:
            return False
        # A write from outside is for the recertification sensor to report.
        if not source or not source.own_commit or source.own_commit.version != source.pin.version:
            return False
        if own and own.stamp and own.stamp.inputs.get(source_name) == source.pin:
            return False
        # Where a gate has refused the present Bronze version, trying again would change nothing.
        commits = self.workspace.ops.audit.of(source_name, event="committed")
        refusals = self.workspace.ops.audit.of(self.name, event="refused")
        return not (refusals and commits and refusals[-1].recorded_at > commits[-1].recorded_at)
