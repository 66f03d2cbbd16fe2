"""`ReconcilePipeline`: from two tables to their differences by group. It is published with its breaks."""

from contextlib import suppress
from datetime import datetime

from certification.breaks import BREAKS_CHECK
from medallion_assets.contracts.reconciled import Reconciled
from medallion_assets.contracts.sql import expressions
from medallion_assets.controls import gold_controls, reconcile_controls
from medallion_assets.controls.found_breaks import BreakAges
from medallion_assets.controls.measurement import Measurement
from medallion_assets.lakehouse.inputs import Inputs
from medallion_assets.lakehouse.workspace import Version
from medallion_assets.pipelines.audited_pipeline import AuditedPipeline
from medallion_assets.pipelines.dataset_pipeline import ColumnOrigins
from medallion_assets.pipelines.outcome import Outcome
from medallion_assets.pipelines.writers import reconcile_writer
from medallion_assets.semantics.resolved_sides import ResolvedSides
from resources.engine import cached
from resources.evidence import EvidenceError
from resources.ops.reconciliation import CANDIDATE
from resources.repository.snapshots import Snapshot

_AGES_PROPERTY = "assay.break_ages"
_BREAKS_SHOWN = 5


class ReconcilePipeline(AuditedPipeline[Reconciled]):
    """Each version has the ages of its breaks as a table property, and hands them on to the next."""

    checks = reconcile_controls.CHECKS

    def _publish_audited(self, inputs: Inputs, *, rebuild: bool) -> Outcome:
        sides = ResolvedSides(self.dataset, inputs)
        earlier = self._ages(self.latest_version())
        with cached(self.workspace.engine.sql(reconcile_writer.query(sides))) as candidate:
            audit = self._audit(inputs, lambda: reconcile_controls.measure(sides, candidate, earlier))
            assert audit.breaks, "Only a wrong schema leaves them out, and that fails the audit."
            properties = {_AGES_PROPERTY: BreakAges.of(audit.breaks).model_dump_json()}
            reconcile_writer.publish(sides, candidate, int(audit.totals["rows"]), properties)
        # The audit stands for the published version only if that holds the very rows that were audited.
        version = self.latest_version()
        if version and gold_controls.content(self.workspace.frame(version)) == audit.totals:
            self._store(version, inputs, audit)

        failed = [control for control in audit.controls if not control.passed]
        warnings = [f"{control.check} is {control.observed}: {control.detail}" for control in failed]
        warnings += [f"A break in {each.in_words}" for each in audit.breaks.listed[:_BREAKS_SHOWN]]
        return Outcome("audited and published", warnings)

    def _measure(self, version: Version, inputs: Inputs, now: datetime) -> Measurement:
        sides = ResolvedSides(self.dataset, inputs)
        return reconcile_controls.measure(sides, self.workspace.frame(version), self._ages(version))

    def column_origins(self, version: Version) -> ColumnOrigins:
        keys = {name.lower(): name for name in self.dataset.keys}
        origins: ColumnOrigins = {name: set() for name in self.dataset.keys}
        for name, side in self.dataset.sides.items():
            for key, text in side.by.items():
                origins[keys[key.lower()]] |= _read_by(side.table, text)
            origins[f"{name}_amount"] = _read_by(side.table, side.amount)
        origins["difference"] = origins["left_amount"] | origins["right_amount"]
        origins["is_break"] = origins["difference"]
        return origins

    def _ages(self, version: Version | None) -> BreakAges:
        """Those of the version or, if the table was deleted or written anew, of its last measurement."""
        if isinstance(version, Snapshot):
            with suppress(KeyError, ValueError):
                return BreakAges.model_validate_json(version.properties[_AGES_PROPERTY])
        entries = self.workspace.ops.reconciliation.of(self.name, control=BREAKS_CHECK)
        published = [entry for entry in entries if not str(entry.table_id).startswith(CANDIDATE)]
        if published:
            with suppress(EvidenceError, ValueError):
                last = Measurement.model_validate_json(
                    self.workspace.evidence.artifact(published[-1].artifact)
                )
                if last.breaks:
                    return BreakAges.of(last.breaks)
        return BreakAges()


def _read_by(table: str, text: str) -> set[tuple[str, str]]:
    return {(table, column.parts[0].name) for column in expressions.columns(text)}
