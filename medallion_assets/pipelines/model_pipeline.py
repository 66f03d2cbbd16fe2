"""The pipelines of SQL and Python models. The very files that were audited are committed."""

from abc import abstractmethod
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING

from certification.values import quantity
from medallion_assets.contracts.model_datasets import PythonModel, SqlModel
from medallion_assets.contracts.model_validation import mixing_advice
from medallion_assets.contracts.sql.query_columns import ColumnOrigins, QueryColumns
from medallion_assets.controls import model_content, model_controls
from medallion_assets.controls.measurement import Measurement
from medallion_assets.lakehouse.inputs import Inputs
from medallion_assets.lakehouse.workspace import Version
from medallion_assets.pipelines.audited_pipeline import AuditedPipeline
from medallion_assets.pipelines.outcome import Outcome
from medallion_assets.pipelines.writers.changed_groups import Increments
from medallion_assets.semantics.model_results import M, ModelResults, SqlResults
from medallion_assets.semantics.python_results import PythonResults
from resources import clock
from resources.engine import rows
from resources.errors import DataError
from resources.locations import Location
from resources.repository.snapshots import Snapshot
from resources.repository.staged import StagedRows
from resources.repository.stamps import Stamp

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


@dataclass(frozen=True)
class _Candidate:
    staged: StagedRows
    computed: "DataFrame"
    """Those of its rows that this run worked out."""
    other_results: list["DataFrame"]
    """What they would be with ties settled in other ways."""
    summary: str = "audited and published"


class _NotIncrementalError(Exception):
    """Says why all groups must be computed again."""


class _GroupsMixedError(_NotIncrementalError):
    """The model itself is the reason, so its author should hear of it."""


class ModelPipeline(AuditedPipeline[M]):
    """An incremental run computes only some groups, and audits the whole table all the same."""

    checks = model_controls.CHECKS

    @abstractmethod
    def _results(self, inputs: Inputs) -> ModelResults[M]: ...

    @abstractmethod
    def _mixing(self, inputs: Inputs) -> str | None:
        """Where rows of different groups may meet. None if each group follows from its own input rows."""

    def _publish_audited(self, inputs: Inputs, *, rebuild: bool) -> Outcome:
        workspace = self.workspace
        results = self._results(inputs)
        warnings = []
        with workspace.storage.scratch(self.name) as folder, workspace.engine.sharing():
            try:
                candidate = self._changed_groups(results, folder, rebuild=rebuild)
            except _NotIncrementalError as reason:
                candidate = self._all_groups(results, folder)
                if isinstance(reason, _GroupsMixedError):
                    warnings.append(f"incremental_by: {reason}")
            audit = self._audit(inputs, lambda: self._measure_candidate(candidate, inputs))
            stamp = Stamp(
                workspace.run_id,
                self.dataset.definition,
                inputs.pins,
                model_content.content_note(audit.totals),
            )
            workspace.table(self.dataset).publish(candidate.staged, stamp, workspace.retention)
        # Where Spark had to write the rows once more, the gate measures them once more.
        version = self.latest_version()
        if (
            isinstance(version, Snapshot)
            and version.stamp == stamp
            and candidate.staged.are_files_of(version)
        ):
            self._store(version, inputs, audit)
        return Outcome(candidate.summary, [*warnings, *model_controls.warnings(audit)])

    def _all_groups(self, results: ModelResults[M], folder: Location) -> _Candidate:
        tables = results.whole_inputs()
        result = results.result(tables)
        staged = StagedRows.write(self.workspace.engine, result, folder / "all")
        return _Candidate(
            staged, staged.read(self.workspace.engine), results.with_ties_settled(tables, result)
        )

    def _changed_groups(self, results: ModelResults[M], folder: Location, *, rebuild: bool) -> _Candidate:
        engine = self.workspace.engine
        increments = self._increments(results.inputs, rebuild=rebuild)
        if mixing := self._mixing(results.inputs):
            raise _GroupsMixedError(mixing_advice(mixing))
        table = increments.table
        changed = engine.kept_view(increments.changed_groups())
        tables = increments.narrowed_inputs(changed)
        result = results.result(tables)
        if result.dtypes != list(table.columns.items()):
            raise _NotIncrementalError
        # A file that holds a changed group is written again, with the rows of its other groups.
        repository = self.workspace.table(self.dataset)
        in_files = increments.within(repository.read(table), changed).select("_metadata.file_name").distinct()
        touched = {row["file_name"] for row in rows(in_files)}
        others = repository.read(table, [file for file in table.files if file.name in touched])
        new_rows = increments.within(result, changed).unionAll(increments.outside(others, changed))
        staged = StagedRows.write(
            self.workspace.engine,
            new_rows,
            folder / "changed",
            [file for file in table.files if file.name not in touched],
        )
        return _Candidate(
            staged,
            increments.within(staged.read(engine), changed),
            [increments.within(each, changed) for each in results.with_ties_settled(tables, result)],
            f"{quantity(engine.spark.table(changed).count(), 'group')} computed, audited and published",
        )

    def _increments(self, inputs: Inputs, *, rebuild: bool) -> Increments:
        """Only a table that passes its gate, against the inputs that it was built from, is built upon."""
        table = self.latest_version()
        if rebuild or not self.dataset.spec.incremental_by or not isinstance(table, Snapshot):
            raise _NotIncrementalError
        try:
            increments = Increments(self.dataset, table, self._built_from(table), inputs)
        except DataError:
            raise _NotIncrementalError from None
        if not increments.are_possible() or self.measured(table, clock.now(), strict=True).blockers:
            raise _NotIncrementalError
        return increments

    def _measure_candidate(self, candidate: _Candidate, inputs: Inputs) -> Measurement:
        found = model_controls.measure(self.dataset, inputs, candidate.staged.read(self.workspace.engine))
        ties = model_content.ties_control(candidate.computed, candidate.other_results)
        return model_content.completed(found, None, ties)

    def _measure(self, version: Version, inputs: Inputs, now: datetime) -> Measurement:
        """The model is not run. Its stamp tells whether these rows passed the control of ties."""
        assert version.stamp
        found = model_controls.measure(self.dataset, inputs, self.workspace.frame(version))
        ties = model_content.ties_unmeasured("the audit before its publication did")
        return model_content.completed(found, version.stamp.note, ties)

    def column_origins(self, version: Version) -> ColumnOrigins:
        return in_columns_of(version, self.dataset.origins)


class SqlModelPipeline(ModelPipeline[SqlModel]):
    def _results(self, inputs: Inputs) -> SqlResults:
        return SqlResults(self.dataset, inputs)

    def _mixing(self, inputs: Inputs) -> str | None:
        return self.dataset.mixing(self._columns(inputs))

    def column_origins(self, version: Version) -> ColumnOrigins:
        return in_columns_of(
            version, self.dataset.stated_origins | self._columns(self.latest_inputs()).origins
        )

    def _columns(self, inputs: Inputs) -> QueryColumns:
        """By the columns that the tables really have, of which the YAML may not tell all."""
        tables = {name: [column.lower() for column in each.columns] for name, each in inputs.versions.items()}
        return QueryColumns(self.dataset.query, tables)


class PythonModelPipeline(ModelPipeline[PythonModel]):
    def _results(self, inputs: Inputs) -> PythonResults:
        return PythonResults(self.dataset, inputs)

    def _mixing(self, inputs: Inputs) -> str | None:
        return self._results(inputs).mixing()


def in_columns_of(version: Version, origins: ColumnOrigins) -> ColumnOrigins:
    """Under the names that the table has, and for no others."""
    return {name: origins[name.lower()] for name in version.columns if name.lower() in origins}
