"""The pipeline of a dataset whose rows follow from its definition and the versions of its inputs."""

from abc import abstractmethod
from dataclasses import replace
from datetime import datetime

from medallion_assets.controls.measurement import GateEvidence, table_subject
from medallion_assets.lakehouse.inputs import Inputs
from medallion_assets.lakehouse.remedies import remedy_for
from medallion_assets.lakehouse.workspace import Version
from medallion_assets.pipelines.dataset_pipeline import BaseIngestionPipeline, D
from medallion_assets.pipelines.dataset_status import DatasetStatus
from medallion_assets.pipelines.outcome import Outcome
from medallion_assets.pipelines.step import AuditedStep
from medallion_assets.pipelines.writers import table_repair
from resources.errors import DataError


class DerivedPipeline(BaseIngestionPipeline[D]):
    """Each commit's stamp names that definition and those versions, and so tells when it is out of date."""

    @abstractmethod
    def _write(self, inputs: Inputs, *, rebuild: bool) -> Outcome:
        """Makes the next version from these inputs, which are promoted."""

    def _build(self, step: AuditedStep) -> Outcome:
        inputs = self.latest_inputs()
        if unbuilt := [name for name in self.dataset.inputs if name not in inputs.versions]:
            return Outcome(f"waiting for {unbuilt[0]}")
        self._require_promoted(inputs)
        outcome = Outcome()
        version = self.latest_version()
        if not self._is_made_from(version, inputs) or step.rebuild:
            was_lost = version is None and not step.rebuild and self._was_built()
            step.start()
            outcome = self._write(inputs, rebuild=step.rebuild)
            if was_lost:
                lost = f"The table at {self.workspace.location(self.dataset)} was gone, and is built again."
                warning = table_repair.record(self.workspace, self.name, lost)
                outcome = replace(outcome, warnings=[warning, *outcome.warnings])
        self.workspace.table(self.dataset).set_properties(self._table_properties())
        return outcome

    def _was_built(self) -> bool:
        return bool(self.workspace.ops.audit.of(self.name, event="committed"))

    def evidence(self, now: datetime, *, strict: bool = False) -> GateEvidence:
        version = self.latest_version()
        latest = self.latest_inputs()
        if version is None:
            return GateEvidence(self.name, None, {}, ())
        stamp = version.stamp
        return self._evidence_on_inputs(
            table_subject(self.dataset, version.pin),
            [self.measured(version, now, strict=strict)],
            now,
            built_from=stamp.inputs if stamp else {},
            latest=latest,
            declared=self.dataset.needs,
            same_definition=stamp is not None and stamp.definition == self.dataset.definition,
        )

    def state_hash(self) -> str:
        return self._state_hash()

    @property
    def remedy(self) -> str:
        return remedy_for(self.dataset)

    def _built_from(self, version: Version) -> Inputs:
        if not version.stamp or version.stamp.definition != self.dataset.definition:
            raise DataError(f"{self.name} was not built by its present definition.")
        return Inputs.at(self.workspace, version.stamp.inputs)

    def _outstanding_work(self, version: Version | None) -> DatasetStatus | None:
        if version is None or self._is_made_from(version, self.latest_inputs()):
            return None
        return DatasetStatus(self.name, "behind", "its inputs or its definition changed", "assay run")

    def _is_made_from(self, version: Version | None, inputs: Inputs) -> bool:
        """Whether the version was made from exactly these inputs, by the present definition."""
        if version is None or version.stamp is None:
            return False
        return version.stamp.definition == self.dataset.definition and version.stamp.inputs == inputs.pins
