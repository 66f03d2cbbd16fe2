"""Write, audit, publish: the pipeline of a dataset whose candidate must pass its gate to be published."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from datetime import datetime

from certification.records import Subject
from medallion_assets.controls import currency_columns
from medallion_assets.controls.measurement import GateEvidence, Measurement, table_subjects
from medallion_assets.lakehouse.inputs import Inputs
from medallion_assets.lakehouse.workspace import Version
from medallion_assets.pipelines import cache
from medallion_assets.pipelines.dataset_pipeline import D
from medallion_assets.pipelines.derived_pipeline import DerivedPipeline
from medallion_assets.pipelines.outcome import Outcome
from medallion_assets.pipelines.pipeline import CORRECT_AND_RUN
from medallion_assets.pipelines.refusals import refusal
from resources import clock
from resources.errors import RefusedError
from resources.ops.reconciliation import CANDIDATE


class AuditedPipeline(DerivedPipeline[D]):
    """A refused candidate leaves the earlier version in place, and its audit as the gate's evidence."""

    @abstractmethod
    def _publish_audited(self, inputs: Inputs, *, rebuild: bool) -> Outcome:
        """Makes a candidate, passes it through `_audit`, and publishes it."""

    def _write(self, inputs: Inputs, *, rebuild: bool) -> Outcome:
        if not rebuild and (refused := self._refused_audit(inputs, clock.now())):
            raise _not_published(refused)
        return self._publish_audited(inputs, rebuild=rebuild)

    def _audit(self, inputs: Inputs, measure: Callable[[], Measurement]) -> Measurement:
        """Raises, and keeps the audit, if the candidate fails it."""
        audit = cache.recorded(self.workspace, measure)
        if audit.blockers:
            self._store_refused(inputs, audit)
            raise _not_published(audit)
        return audit

    def evidence(self, now: datetime, *, strict: bool = False) -> GateEvidence:
        version = self.latest_version()
        latest = self.latest_inputs()
        refused = None if self._is_made_from(version, latest) else self._refused_audit(latest, now)
        if refused is None:
            return super().evidence(now, strict=strict)
        return self._evidence_on_inputs(
            refused.subjects[0],
            [refused],
            now,
            built_from=latest.pins,
            latest=latest,
            declared=self.dataset.needs,
            same_definition=True,
        )

    def state_hash(self) -> str:
        refused = self.workspace.ops.reconciliation.refused_candidates(self.name)
        return self._state_hash(refused_candidates=refused)

    def _receipts(self, version: Version) -> Sequence[object]:
        return self._audit_settings()

    def _audit_settings(self) -> list[object]:
        """What the audit goes by, although it is no part of the definition."""
        currencies = currency_columns.settings(self.workspace.project, self.dataset.inputs)
        return [self.dataset.allow_empty, currencies]

    def _refused_audit(self, inputs: Inputs, now: datetime) -> Measurement | None:
        """The audit that a candidate from these inputs failed."""
        return cache.recall(self.workspace, self.name, self._candidate_key(inputs), now)

    def _store_refused(self, inputs: Inputs, audit: Measurement) -> None:
        key = self._candidate_key(inputs)
        candidate = Subject(
            name=self.name, table_id=CANDIDATE + key[:16], version=0, definition_hash=self.dataset.definition
        )
        upstream = table_subjects(self.workspace.project, inputs.pins)
        cache.store(self.workspace, audit, key, [candidate, *upstream.values()])

    def _candidate_key(self, inputs: Inputs) -> str:
        return cache.key(
            self.dataset.definition, inputs.versions.values(), "candidate", *self._audit_settings()
        )


def _not_published(audit: Measurement) -> RefusedError:
    return refusal("The candidate failed its audit, and was not published.", audit.blockers, CORRECT_AND_RUN)
