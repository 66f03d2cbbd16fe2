"""One product's periods, with the signatures as they are now. Nothing here starts Spark."""

from collections.abc import Iterator
from datetime import datetime

from certification.closings import (
    FrozenFile,
    PeriodFacts,
    PeriodOutcome,
    PeriodRevision,
    PeriodSignature,
    Settled,
)
from certification.evaluator.period_states import PeriodBook
from certification.evaluator.signatories import Signatories
from certification.values import Criticality
from medallion_assets.assurance.continuity.witness import Predecessor
from medallion_assets.assurance.governance.signed_files import Governance
from medallion_assets.contracts.product import ProductSpec
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.semantics.figures import NO_FIGURES, FigureSummary
from resources import clock
from resources.errors import UsageError
from resources.evidence import EvidenceError
from resources.locations import Location


class ProductPeriods:
    def __init__(
        self,
        workspace: Workspace,
        product: ProductSpec,
        governance: Governance,
        predecessor: Predecessor,
        now: datetime,
    ) -> None:
        self._workspace = workspace
        self._predecessor = predecessor
        project = workspace.project
        settled = predecessor.settled or Settled()
        signatories = Signatories(project.authorities, product.domain or "", governance.revoked, settled, now)
        signatures = governance.statements(PeriodSignature)
        own = [each for each in signatures if each.record.revision.product == product.product]
        self.needed = project.policy.signatories[Criticality(product.criticality)]
        self.book = PeriodBook(own, signatories, self.needed)

    @classmethod
    def read(cls, workspace: Workspace, product: ProductSpec) -> "ProductPeriods":
        predecessor = Predecessor.of(workspace, product.product)
        return cls(workspace, product, Governance.read(workspace), predecessor, clock.now())

    def outcomes(self) -> tuple[PeriodOutcome, ...]:
        """By the figures of the last decision."""
        return self.book.outcomes(self._figure_facts(self._last_figures()))

    def facts(self, figures: FigureSummary | None) -> PeriodFacts:
        """With no figures, those of the last decision stand, so that no period changes its state for that."""
        files = {file.path: found for file in self.frozen_files() if (found := self.hash_at(file))}
        return self._figure_facts(figures or self._last_figures()).model_copy(update={"files": files})

    def frozen_files(self) -> Iterator[FrozenFile]:
        for period in self.book.signed_periods:
            for closed in self.book.closed(period):
                yield from closed.revision.files

    def location(self, file: FrozenFile) -> Location:
        return self._workspace.root.locate(self._workspace.project.expand(file.path))

    def hash_at(self, file: FrozenFile) -> str | None:
        """Of what lies at its path, if anything does."""
        location = self.location(file)
        return location.sha256() if location.is_file() else None

    def write_frozen_files(self) -> list[FrozenFile]:
        """Writes those that are not there, and never over anything. Gives those that are lost for good."""
        lost = []
        for file in self.frozen_files():
            if not self.location(file).exists():
                try:
                    self.location(file).write_once(self._workspace.evidence.artifact(file.sha256))
                except EvidenceError:
                    lost.append(file)
        return lost

    def _figure_facts(self, figures: FigureSummary) -> PeriodFacts:
        signed = {period: figures.hashes.get(period, NO_FIGURES) for period in self.book.signed_periods}
        return PeriodFacts(periods=figures.periods, figures=signed)

    def _last_figures(self) -> FigureSummary:
        """A period that has been signed since is taken to be as it was signed."""
        hashes = {}
        for period in self.book.signed_periods:
            if signed := self.book.closed(period) or self.book.drafts(period):
                hashes[period] = signed[-1].revision.figures
        stored = self._predecessor.stored
        facts = self._workspace.evidence.bundle(stored).input.periods if stored else None
        if facts is None:
            return FigureSummary(artifact="", periods=tuple(hashes), hashes=hashes)
        return FigureSummary(artifact="", periods=facts.periods, hashes=hashes | facts.figures)


def has_no_period(product: ProductSpec) -> UsageError:
    remedy = "Name one of its dimensions in its file, as in `period: month_end`."
    return UsageError(f"{product.product} has no period.", remedy)


def period_named(word: str, periods: list[str]) -> str:
    """By its name, or by a month or a year in which only one lies."""
    if word in periods:
        return word
    within = [period for period in periods if period.startswith((f"{word}-", f"{word}T"))]
    if len(within) == 1:
        return within[0]
    latest = ", ".join((within or periods)[-12:])
    raise UsageError(
        f"{word} does not name one period.", f"Choose from: {latest}." if latest else "There is none."
    )


def require_revocable(workspace: Workspace, record_id: str, revision: PeriodRevision) -> None:
    product = workspace.project.products.get(revision.product)
    closed = ProductPeriods.read(workspace, product).book.closed(revision.period) if product else []
    if any(record_id == each.id for signed in closed for each in signed.signatures):
        cause = f"That signature has closed the period {revision.period}, and a close is never undone."
        raise UsageError(cause, "Correct the data, and then use `assay restate`.")
