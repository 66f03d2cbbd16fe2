"""The pipeline of a model that another tool builds. Assay only holds it to its balances."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime

from certification.disclosures import Note, NoteCode
from medallion_assets.contracts.model_datasets import ExternalModel
from medallion_assets.contracts.sql.query_columns import ColumnOrigins
from medallion_assets.controls import currency_columns, model_content, model_controls
from medallion_assets.controls.measurement import GateEvidence, Measurement, table_subject
from medallion_assets.lakehouse.inputs import Inputs
from medallion_assets.lakehouse.workspace import Version
from medallion_assets.pipelines.dataset_pipeline import BaseIngestionPipeline
from medallion_assets.pipelines.dataset_status import DatasetStatus
from medallion_assets.pipelines.model_pipeline import in_columns_of
from medallion_assets.pipelines.outcome import Outcome
from medallion_assets.pipelines.refusals import refusal
from medallion_assets.pipelines.step import AuditedStep
from resources import clock
from resources.errors import AssayError, DataError, RefusedError
from resources.repository.delta_log import commit_file
from resources.repository.snapshots import Snapshot


class ExternalPipeline(BaseIngestionPipeline[ExternalModel]):
    """It is measured against its inputs as they are now, so it fails once they have moved on without it."""

    checks = model_controls.CHECKS

    @property
    def remedy(self) -> str:
        return f"Build {self.dataset.path} again from the present inputs, with its own tool, and run again."

    def _repair(self, step: AuditedStep) -> list[str]:
        """The table is another tool's, so not even a rebuild touches it."""
        return []

    def _build(self, step: AuditedStep) -> Outcome:
        inputs = self.latest_inputs()
        if unbuilt := [name for name in self.dataset.needs if name not in inputs.versions]:
            return Outcome(f"waiting for {unbuilt[0]}")
        self._require_promoted(inputs)
        version = self.latest_version()
        if version is None:
            remedy = "Build it with its own tool, or correct `external`, and run again."
            raise RefusedError(f"There is no Delta table at {self.dataset.path}.", remedy)

        is_new = not self._was_seen(version) or self.recalled(version, clock.now()) is None
        if is_new:
            step.start()
        if not self._was_seen(version):
            table = {"table_id": version.pin.id, "version": version.pin.version, "rows": version.rows}
            step.log("committed", "by another tool", **table)
        found = self.measured(version, clock.now(), strict=True)
        if found.blockers:
            raise refusal("The external table does not hold what its inputs do.", found.blockers, self.remedy)
        return Outcome("audited", model_controls.warnings(found)) if is_new else Outcome()

    def _measure(self, version: Version, inputs: Inputs, now: datetime) -> Measurement:
        found = model_controls.measure(self.dataset, inputs, self.workspace.frame(version))
        found = found.model_copy(update={"notes": (*found.notes, *self._newer_inputs(version, inputs))})
        return model_content.completed(found, None, model_content.ties_unmeasured("another tool builds it"))

    def _newer_inputs(self, version: Version, inputs: Inputs) -> Iterator[Note]:
        """The balances miss a change to a lookup, and one that leaves each group's rows and sums alone."""
        for name in self.dataset.inputs:
            if _committed_ns(inputs.versions[name]) > _committed_ns(version):
                message = f"{name} has changed since {self.name} was built. Build it again to be sure."
                yield Note(code=NoteCode.WARNING, message=message)

    def evidence(self, now: datetime, *, strict: bool = False) -> GateEvidence:
        version = self.latest_version()
        if version is None:
            return GateEvidence(self.name, None, {}, ())
        latest = self.latest_inputs()
        return self._evidence_on_inputs(
            table_subject(self.dataset, version.pin),
            [self.measured(version, now, strict=strict)],
            now,
            built_from=latest.pins,
            latest=latest,
            declared=self.dataset.needs,
            same_definition=True,
        )

    def state_hash(self) -> str:
        return self._state_hash()

    def column_origins(self, version: Version) -> ColumnOrigins:
        return in_columns_of(version, self.dataset.origins)

    def is_unfinished(self) -> bool:
        """Also once the other tool has committed, so that what depends on the table follows."""
        try:
            version = self.latest_version()
        except AssayError:
            return False
        return super().is_unfinished() or (version is not None and not self._was_seen(version))

    def _was_seen(self, version: Version) -> bool:
        return self.workspace.ops.audit.has_commit(self.name, version.pin)

    def _built_from(self, version: Version) -> Inputs:
        inputs = self.latest_inputs()
        if unbuilt := [name for name in self.dataset.needs if name not in inputs.versions]:
            raise DataError(f"Its input {unbuilt[0]} was never built.")
        return inputs

    def _outstanding_work(self, version: Version | None) -> DatasetStatus | None:
        if version and not self._was_seen(version):
            return DatasetStatus(self.name, "behind", "its tool has built it again", "assay run")
        return None

    def _receipts(self, version: Version) -> Sequence[object]:
        return currency_columns.settings(self.workspace.project, self.dataset.inputs)

    def _unblocking_command(self) -> str:
        return "assay run"

    def _table_properties(self) -> Mapping[str, str]:
        return {}


def _committed_ns(version: Version) -> int:
    """A view has no commit of its own."""
    if not isinstance(version, Snapshot):
        return 0
    commit = commit_file(version.location, version.pin.version)
    return commit.info().modified_ns if commit.exists() else 0
