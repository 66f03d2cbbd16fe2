"""A stored decision with what it was made from: its definitions, its table versions and its figures."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from certification.bundles import Bundle
from certification.closings import PeriodOutcome, RevisionOutcome
from medallion_assets.assurance.disclosures.source_files import SourceFiles
from medallion_assets.assurance.periods.product_periods import period_named
from medallion_assets.contracts.definition_texts import DefinitionTexts, FileText
from medallion_assets.contracts.faults import ProjectError
from medallion_assets.controls.undefined_totals import totals_of
from medallion_assets.lakehouse.needed_versions import certified_pins
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.pipelines.kinds import report_pipeline
from medallion_assets.semantics.figures import Figures, figures_of
from medallion_assets.semantics.report_totals import Totals
from resources.errors import DataError, UsageError
from resources.evidence import EvidenceError, StoredDecision
from resources.repository.stamps import Pin


@dataclass(frozen=True)
class PastDecision:
    """`present` is the project as it is today."""

    present: Workspace
    stored: StoredDecision

    @property
    def product_name(self) -> str:
        return self.stored.decision.product

    @cached_property
    def bundle(self) -> Bundle:
        return self.present.evidence.bundle(self.stored)

    def _artifacts(self, kind: str) -> list[bytes]:
        listed = self.bundle.input.artifacts
        return [self.present.evidence.artifact(each.sha256) for each in listed if each.kind == kind]

    @cached_property
    def definitions(self) -> DefinitionTexts | None:
        """Release 0.1.0 kept none."""
        return next(map(DefinitionTexts.model_validate_json, self._artifacts("definitions")), None)

    @cached_property
    def source_files(self) -> list[SourceFiles]:
        return [SourceFiles.model_validate_json(content) for content in self._artifacts("source_files")]

    @cached_property
    def workspace(self) -> Workspace:
        """With the definitions as they were, where those were kept."""
        project = self.present.project
        product = project.products.get(self.product_name)
        texts = self.definitions
        if texts is None or (product and texts == DefinitionTexts.of(project, product)):
            return self.present
        template = self.present.evidence.artifact(texts.template[1]) if texts.template else None
        try:
            return replace(self.present, project=texts.laid_over(project, template))
        except ProjectError as error:
            cause = f"The definitions of decision {self.stored.sequence} do not load here:\n{error.cause}"
            raise UsageError(cause, "Set the variables that they read.") from None

    @cached_property
    def pins(self) -> dict[str, Pin]:
        """The version of each table on its gates. For a refused candidate, it is the one that stayed."""
        pins = certified_pins(self.stored.decision)
        if self.kept_figures:
            pins = self.kept_figures.origins.tables | pins
        return pins

    @cached_property
    def kept_figures(self) -> Figures | None:
        return next(map(Figures.model_validate_json, self._artifacts("figures")), None)

    @cached_property
    def figures(self) -> Figures:
        """Where it kept none, those of an earlier decision on the same mart, or else the mart is read."""
        for past in self._on_the_same_mart():
            if past.kept_figures:
                return past.kept_figures
        totals = self.totals
        return figures_of(totals, totals.report.all_rows(totals.inputs))

    @cached_property
    def totals(self) -> Totals:
        """The report and its tables, as the mart saw them."""
        pipeline = report_pipeline(self.workspace, self.workspace.project.product(self.product_name))
        mart = pipeline.product.mart
        pin = self.kept_figures.origins.tables.get(mart) if self.kept_figures else self.pins.get(mart)
        if pin is None:
            cause = f"Decision {self.stored.sequence} of {self.product_name} has no figures."
            raise DataError(
                cause, "Its mart was not built, or was refused. `assay history` lists the others."
            )
        return totals_of(pipeline.report, pipeline.with_tables_behind({mart: pin}, with_totals=True))

    def texts_as_built(self, name: str) -> tuple[FileText, ...] | None:
        """Those that gave its figures. A decision between an edit and the next run has later ones."""
        built_by = self.figures.origins.definitions.get(name)
        for past in self._on_the_same_mart():
            subjects = [
                gate.downstream_subject for gate in past.stored.decision.gates if gate.downstream == name
            ]
            is_as_built = all(subject and subject.definition_hash == built_by for subject in subjects)
            if past.definitions and past.kept_figures and is_as_built:
                return past.definitions.texts.get(name)
        return None

    def signed_on(self, revision: RevisionOutcome) -> "PastDecision":
        if all(link.sequence != revision.decision for link in self.present.evidence.links(self.product_name)):
            raise EvidenceError(
                f"Decision {revision.decision}, on which revision {revision.number} was signed, is gone."
            )
        return self.numbered(revision.decision)

    def period(self, word: str) -> PeriodOutcome:
        outcomes = {outcome.period: outcome for outcome in self.stored.decision.periods}
        if not outcomes:
            cause = f"Decision {self.stored.sequence} of {self.product_name} knows of no period."
            raise UsageError(cause, "Give the product a `period`, and run `assay run`.")
        return outcomes[period_named(word, list(outcomes))]

    def numbered(self, number: int | str) -> "PastDecision":
        """Another decision about the same product."""
        return PastDecision(self.present, self.present.evidence.find(self.product_name, str(number)))

    @property
    def _mart_pin(self) -> Pin | None:
        decision = self.stored.decision
        marts = [
            gate.upstream for gate in decision.gates if gate.downstream == decision.consumer and not gate.role
        ]
        return next((pin for name, pin in certified_pins(decision).items() if name in marts), None)

    def _on_the_same_mart(self) -> Iterator["PastDecision"]:
        """This decision, and then those before it. Release 0.1.0 kept nothing that one could go back for."""
        yield self
        evidence = self.present.evidence
        earlier = [link for link in evidence.links(self.product_name) if link.sequence < self.stored.sequence]
        for link in reversed(earlier):
            past = PastDecision(self.present, evidence.read(link))
            if past._mart_pin != self._mart_pin or past.definitions is None:
                return
            yield past


@dataclass(frozen=True)
class ChosenDecision:
    """What the options --decision, --period and --revision ask for."""

    past: PastDecision
    period: str | None = None
    revision: RevisionOutcome | None = None
    """Set where the decision is the one on which this was signed."""

    def in_words(self) -> str:
        words = f"decision {self.past.stored.sequence} of {self.past.product_name}"
        if self.revision:
            return f"{words}, on which revision {self.revision.number} of {self.period} was signed"
        return words


def choose_decision(
    workspace: Workspace, product: str, decision: str | None, period: str | None, revision: int | None = None
) -> ChosenDecision:
    """A closed period stands for the decision of its last revision, and an open one for the latest."""
    if revision is not None and (period is None or decision is not None):
        raise UsageError("--revision is one of a period's.", "Give it with --period, and without --decision.")
    # A product that has left the project keeps its decisions.
    if product not in workspace.evidence.products():
        workspace.project.product(product)
    past = PastDecision(workspace, workspace.evidence.find(product, decision))
    if period is None:
        return ChosenDecision(past)

    outcome = past.period(period)
    if decision is not None or (revision is None and not outcome.revisions):
        return ChosenDecision(past, outcome.period)
    if revision is not None and revision > outcome.revision:
        cause = f"The period {outcome.period} has no revision {revision}."
        raise UsageError(cause, f"`assay periods {product}` lists them.")
    signed = outcome.revisions[(revision or outcome.revision) - 1]
    return ChosenDecision(past.signed_on(signed), outcome.period, signed)
