"""`GoldPipeline`: from Silver to figures by group. A candidate is published only once it passes its audit."""

from datetime import datetime

from medallion_assets.contracts import grain
from medallion_assets.contracts.datasets import Gold
from medallion_assets.contracts.sql import expressions
from medallion_assets.contracts.sql.query_columns import ColumnOrigins
from medallion_assets.controls import gold_controls
from medallion_assets.controls.measurement import Measurement
from medallion_assets.lakehouse.inputs import Inputs
from medallion_assets.lakehouse.workspace import Version
from medallion_assets.pipelines.audited_pipeline import AuditedPipeline
from medallion_assets.pipelines.outcome import Outcome
from medallion_assets.pipelines.writers import gold_writer
from medallion_assets.semantics.resolved_spec import ResolvedSpec
from resources.engine import cached


class GoldPipeline(AuditedPipeline[Gold]):
    checks = gold_controls.CHECKS

    def _publish_audited(self, inputs: Inputs, *, rebuild: bool) -> Outcome:
        resolved = ResolvedSpec(self.dataset.spec, inputs)
        with cached(self.workspace.engine.sql(gold_writer.query(resolved))) as candidate:
            audit = self._audit(inputs, lambda: gold_controls.measure(self.dataset, resolved, candidate))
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

    def _columns_of(self, name: str) -> list[str] | None:
        version = self.workspace.version(name)
        return [column.lower() for column in version.columns] if version else None
