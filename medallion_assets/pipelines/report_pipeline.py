"""`ReportPipeline`: from a mart to a file for each audience, measured by reading the files back."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime

from certification.disclosures import Note, NoteCode
from certification.records import Subject
from certification.values import sha256
from medallion_assets.contracts.base import digest
from medallion_assets.contracts.product import ProductSpec
from medallion_assets.controls import consumer_controls, currency_columns, undefined_totals
from medallion_assets.controls.measurement import GateEvidence, Measurement, some, table_subjects
from medallion_assets.lakehouse.inputs import Inputs
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.pipelines import cache
from medallion_assets.pipelines.outcome import Outcome
from medallion_assets.pipelines.pipeline import Pipeline, UpstreamFinder
from medallion_assets.pipelines.step import AuditedStep
from medallion_assets.semantics.figures import figures_of
from medallion_assets.semantics.report import Report
from resources.errors import DataError
from resources.repository.stamps import Pin


class ReportPipeline(Pipeline):
    """A report that another tool writes is never built, and is measured all the same."""

    def __init__(self, workspace: Workspace, product: ProductSpec, find_upstream: UpstreamFinder) -> None:
        self.product = product
        self.report = Report(workspace, product)
        super().__init__(workspace, self.report.name, find_upstream)

    def _build(self, step: AuditedStep) -> Outcome:
        outcome = self._publish(step)
        left = [consumer_controls.left_behind_advice(path) for path in self.report.published.left_behind]
        return replace(outcome, warnings=[*outcome.warnings, *left])

    def _publish(self, step: AuditedStep) -> Outcome:
        inputs = self._latest_mart()
        if not self.product.consumer.managed:
            return Outcome("written by another tool")
        if not inputs.versions:
            return Outcome(f"waiting for {self.product.mart}")
        self._require_promoted(inputs)
        if self.report.is_current and not step.rebuild:
            return Outcome()
        step.start()
        # It brings openpyxl, which a command with nothing to publish does not need.
        from medallion_assets.pipelines.writers import report_writer

        behind = self.with_tables_behind(inputs.pins) if self.product.consumer.has_totals else inputs
        return report_writer.publish(self.report, inputs, undefined_totals.totals_of(self.report, behind))

    def evidence(self, now: datetime, *, strict: bool = False) -> GateEvidence:
        latest = self._latest_mart()
        published = self.report.publication
        built_from = published.inputs if published else latest.pins
        files = self._files()
        if not built_from or (self.product.consumer.managed and not published):
            return GateEvidence(self.name, None, {}, ())
        hashes = {audience: sha256(data) for audience, data in files.items()}
        own = Subject(name=self.name, file_hash=digest(hashes), definition_hash=self.report.definition)
        same_definition = not published or published.definition == self.report.definition

        def recall_or_measure() -> Measurement:
            self._require_every_file(files)
            if not same_definition or self.product.mart not in built_from:
                raise DataError("The report was not published by its present definition.")
            inputs = self.with_tables_behind(built_from)
            key = cache.key(self.report.definition, inputs.versions.values(), hashes, *self._settings())
            stored = cache.recall(self.workspace, self.name, key, now)
            if stored and (
                not stored.figures or self.workspace.evidence.has_artifact(stored.figures.artifact)
            ):
                return stored
            subjects = [own, *table_subjects(self.workspace.project, built_from).values()]
            found = cache.recorded(self.workspace, lambda: self._measure(files, inputs, hashes))
            return cache.store(self.workspace, found, key, subjects)

        found = cache.attempt(self.name, consumer_controls.CHECKS, now, recall_or_measure, strict=strict)
        return self._evidence_on_inputs(
            own,
            _structure_and_readback(found),
            now,
            built_from=built_from,
            latest=latest,
            declared=[self.product.mart],
            same_definition=same_definition,
        )

    def _measure(self, files: Mapping[str, bytes], inputs: Inputs, hashes: dict[str, str]) -> Measurement:
        """Also keeps the figures, so that a later decision or a close can be held against them."""
        all_rows = self.report.all_rows(inputs)
        found = consumer_controls.measure(self.report, files, inputs, all_rows)
        try:
            figures = figures_of(undefined_totals.totals_of(self.report, inputs), all_rows)
        except DataError as error:
            note = Note(code=NoteCode.WARNING, message=f"Its periods can't be closed. {error.cause}")
            return found.model_copy(update={"notes": (note,)})

        content = figures.model_copy(update={"files": hashes}).model_dump_json().encode()
        if not self.workspace.read_only:
            store = self.workspace.evidence
            store.put_artifact(content, kind="figures", producer="assay", observed_at=found.measured_at)
        return found.model_copy(update={"figures": figures.summary(sha256(content))})

    def state_hash(self) -> str:
        hashes = [file.sha256() if file.is_file() else None for file in self.report.files.values()]
        published = self.report.publication
        state: list[object] = [hashes, published.inputs if published else None]
        # Added only where something is wrong, so that a sound report has the hash that it always had.
        if left_behind := self.report.published.left_behind:
            state.append(left_behind)
        if published and hashes != [
            published.files.get(path) for path in self.product.consumer.files.values()
        ]:
            state.append(published.files)
        return digest(*state)

    def is_idle(self) -> bool:
        is_clean = self.report.is_current and not self.report.published.left_behind
        return is_clean and self._last_step() == "succeeded"

    def _settings(self) -> list[object]:
        """What the controls go by, besides the report's definition, its files and the tables."""
        report = self.report
        record = report.publication
        return [
            record.files if record else None,
            report.published.left_behind,
            report.mart.definition,
            report.mart.allow_empty,
            currency_columns.settings(self.workspace.project, self._tables_with_money()),
        ]

    def _tables_with_money(self) -> tuple[str, ...]:
        if self.product.needs_totals:
            return (*self.report.model.inputs, *self.report.mart_figures.inputs)
        return self.report.model.inputs

    def _latest_mart(self) -> Inputs:
        return Inputs.latest(self.workspace, [self.product.mart])

    def _files(self) -> dict[str, bytes]:
        """The content of each audience's file that is there."""
        return {audience: file.read_bytes() for audience, file in self.report.files.items() if file.is_file()}

    def _require_every_file(self, files: Mapping[str, bytes]) -> None:
        paths = self.product.consumer.files
        if missing := sorted(path for audience, path in paths.items() if audience not in files):
            raise DataError(f"The report file {some(missing)} is missing.")

    def with_tables_behind(self, mart: Mapping[str, Pin], *, with_totals: bool = False) -> Inputs:
        """The mart, and the tables of the metric contract and of the totals, as the mart came from them."""
        contract = self.workspace.project.metric_of(self.product)
        wanted = contract.inputs if contract else ()
        if self.product.needs_totals or with_totals:
            wanted += self.report.mart_figures.inputs
        # Each stamp names the versions before it. They are followed, nearest first, until all are found.
        pins = dict(mart)
        to_follow = list(Inputs.at(self.workspace, mart).versions.values())
        while to_follow and not set(wanted) <= pins.keys():
            if stamp := to_follow.pop(0).stamp:
                earlier = {name: pin for name, pin in stamp.inputs.items() if name not in pins}
                pins |= earlier
                to_follow += Inputs.at(self.workspace, earlier).versions.values()
        # A table that does not feed the mart is read as it is now.
        pins = Inputs.latest(self.workspace, wanted).pins | pins
        if unbuilt := [name for name in wanted if name not in pins]:
            raise DataError(f"The metric contract reads {some(unbuilt)}, which was never built.")
        return Inputs.at(self.workspace, {name: pins[name] for name in (*mart, *wanted)})


def _structure_and_readback(found: Measurement) -> list[Measurement]:
    """The policy wants another kind of artifact for a report's structure than for its figures."""
    structure = tuple(control for control in found.controls if control.check.startswith("structure."))
    readback = tuple(control for control in found.controls if control not in structure)
    only_once = {"removals": (), "notes": (), "figures": None}
    return [
        found.model_copy(update={"kind": "measurement", "controls": structure, **only_once}),
        found.model_copy(update={"controls": readback}),
    ]
