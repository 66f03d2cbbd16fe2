"""`GoldPipeline`: from Silver to figures by group. A candidate is published only once it passes its audit."""

from collections.abc import Sequence
from datetime import datetime

from certification.records import Subject
from medallion_assets.contracts import grain
from medallion_assets.contracts.datasets import Gold
from medallion_assets.contracts.sql import expressions
from medallion_assets.controls import currency_columns, gold_controls
from medallion_assets.controls.measurement import GateEvidence, Measurement, table_subjects
from medallion_assets.lakehouse.inputs import Inputs
from medallion_assets.lakehouse.workspace import Version
from medallion_assets.pipelines import cache
from medallion_assets.pipelines.dataset_pipeline import ColumnOrigins
from medallion_assets.pipelines.derived_pipeline import DerivedPipeline
from medallion_assets.pipelines.outcome import Outcome
from medallion_assets.pipelines.pipeline import CORRECT_AND_RUN
from medallion_assets.pipelines.refusals import refusal
from medallion_assets.pipelines.writers import gold_writer
from medallion_assets.semantics.resolved_spec import ResolvedSpec
from resources import clock
from resources.engine import cached
from resources.errors import RefusedError
from resources.ops.reconciliation import CANDIDATE


class GoldPipeline(DerivedPipeline[Gold]):
    """A refused candidate leaves the earlier version in place, and its audit as the gate's evidence."""

    checks = gold_controls.CHECKS

    def _write(self, inputs: Inputs, *, rebuild: bool) -> Outcome:
        if not rebuild and (refused := self._refused_audit(inputs, clock.now())):
            raise _not_published(refused)
        resolved = ResolvedSpec(self.dataset.spec, inputs)
        with cached(self.workspace.engine.sql(gold_writer.query(resolved))) as candidate:
            audit = cache.recorded(
                self.workspace, lambda: gold_controls.measure(self.dataset, resolved, candidate)
            )
            if audit.blockers:
                self._store_refused(inputs, audit)
                raise _not_published(audit)
            gold_writer.publish(self.dataset, resolved, candidate, int(audit.totals["rows"]))
        # The audit stands for the published version only if that holds the very rows that were audited.
        version = self.latest_version()
        if version and gold_controls.content(self.workspace.frame(version)) == audit.totals:
            self._store(version, inputs, audit)
        users_controls = [each for each in audit.details if each.check.startswith("control.")]
        failed = [each for each in (*audit.controls, *users_controls) if not each.passed]
        warnings = [f"{each.check} is {each.observed}: {each.detail}" for each in failed]
        return Outcome("audited and published", warnings)

    def _measure(self, version: Version, inputs: Inputs, now: datetime) -> Measurement:
        resolved = ResolvedSpec(self.dataset.spec, inputs)
        return gold_controls.measure(self.dataset, resolved, self.workspace.frame(version))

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

    def column_origins(self, version: Version) -> ColumnOrigins:
        spec = self.dataset.spec
        scope = {alias: self._columns_of(name) for alias, name in spec.tables.items()}

        def read_by(sql: str) -> set[tuple[str, str]]:
            return {
                (spec.tables[grain.alias_of(each, scope)], each.name) for each in expressions.columns(sql)
            }

        origins = {dimension.name: read_by(dimension.expression) for dimension in spec.dimensions}
        origins |= {
            measure.name: read_by(measure.expression) for measure in spec.measures if measure.expression
        }
        for measure in spec.measures:
            if measure.ratio:
                numerator, denominator = measure.ratio
                origins[measure.name] = origins[numerator] | origins[denominator]
        return origins

    def _receipts(self, version: Version) -> Sequence[object]:
        return self._audit_settings()

    def _audit_settings(self) -> list[object]:
        """What the audit goes by, although it is no part of the definition."""
        currencies = currency_columns.settings(self.workspace.project, self.dataset.inputs)
        return [self.dataset.allow_empty, currencies]

    def _columns_of(self, name: str) -> list[str] | None:
        version = self.workspace.version(name)
        return list(version.columns) if version else None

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
