"""One signatory's close or restatement of one period."""

from functools import cached_property

from certification.closings import PeriodOutcome, PeriodRevision, PeriodSignature, TableVersion
from certification.evaluator import Code
from certification.evaluator.period_states import SignedRevision
from certification.governance import same_person
from medallion_assets.assurance.closing.variance import large_moves
from medallion_assets.assurance.inquiry.past_decision import PastDecision
from medallion_assets.assurance.periods.product_periods import ProductPeriods, has_no_period, period_named
from medallion_assets.assurance.standing import Standing, Validity, latest_standings
from medallion_assets.contracts.product import ProductSpec
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.pipelines.backlog import pending_files
from medallion_assets.semantics.report import FrozenCopy, Report
from resources import clock
from resources.errors import DataError, UsageError


class PeriodClose:
    """Making one refuses, unless the product's latest decision is one to sign on."""

    def __init__(self, workspace: Workspace, product: ProductSpec, word: str, *, restates: bool) -> None:
        if product.period is None:
            raise has_no_period(product)
        self._workspace = workspace
        self._product = product
        self._restates = restates
        self.past = PastDecision(workspace, self._current_standing().stored)
        self.periods = ProductPeriods.read(workspace, product)
        outcomes = {outcome.period: outcome for outcome in self.periods.outcomes()}
        if not outcomes:
            # A report that was never published has no period, and its findings say why.
            self._require_a_sound_report()
        self.outcome: PeriodOutcome = outcomes[period_named(word, list(outcomes))]
        self.period = self.outcome.period
        self._require_its_turn()
        self._require_a_sound_report()

    @cached_property
    def joined(self) -> SignedRevision | None:
        """What others have signed so far, if that has today's figures and layout."""
        figures = self.past.figures.hashes(self.period)
        layout = Report(self._workspace, self._product).definition
        evidence = self._workspace.evidence
        for draft in reversed(self.periods.book.drafts(self.period)):
            revision = draft.revision
            has_its_files = all(evidence.has_artifact(file.sha256) for file in revision.files)
            if revision.figures == figures and revision.layout == layout and has_its_files:
                return draft
        return None

    def large_moves(self) -> list[str]:
        """A restatement has its reason in place of a comment."""
        if self._restates:
            return []
        return list(large_moves(self.past.figures, self.period, self._product.variance))

    def draft(self, approver: str, reason: str, comment: str) -> PeriodSignature:
        """The first signatory's makes the period's files, which takes Spark."""
        earlier = [each.record for each in self.joined.signatures] if self.joined else []
        if any(same_person(approver, each.approver) for each in earlier):
            cause = f"{approver} has signed the period {self.period} already."
            raise UsageError(cause, "It needs another person, and not another key.")
        moves = self.large_moves()
        if moves and not comment and not any(each.comment for each in earlier):
            raise UsageError("\n".join(moves), "Nothing was signed. Say why it moved, with --comment.")

        project = self._workspace.project
        return PeriodSignature(
            revision=self.joined.revision if self.joined else self._new_revision(),
            reason=project.redact(reason),
            comment=project.redact(comment),
            approver=approver,
            approved_at=clock.now_in_seconds(),
        )

    def require_unchanged(self, shown: PeriodSignature) -> None:
        """For a signature that was drafted a while ago, before its signatory had made up their mind."""
        revision = shown.revision
        is_next = revision.number == self.outcome.revision + 1
        if not is_next or revision.figures != self.past.figures.hashes(self.period):
            raise DataError("The period changed while you looked at it.", "Nothing was signed. Start again.")

    def _new_revision(self) -> PeriodRevision:
        # It brings openpyxl, which a further signature does not need.
        from medallion_assets.assurance.closing.frozen_files import freeze

        number = self.outcome.revision + 1
        files = freeze(self.past, FrozenCopy(self.period, number))
        for file in files:
            if self.periods.location(file).exists():
                cause = f"There is a file {file.path} already, and a close writes over nothing."
                raise UsageError(cause, "Move it away.")
        pins = self.past.pins
        earlier = [each.revision.signatories for each in self.periods.book.closed(self.period)]
        return PeriodRevision(
            product=self._product.product,
            period=self.period,
            number=number,
            figures=self.past.figures.hashes(self.period),
            files=files,
            layout=Report(self._workspace, self._product).definition,
            decision=self.past.stored.sequence,
            bundle=self.past.stored.sha256,
            tables={name: TableVersion(table_id=pin.id, version=pin.version) for name, pin in pins.items()},
            signatories=max([self.periods.needed, *earlier]),
        )

    def _current_standing(self) -> Standing:
        name = self._product.product
        standing = latest_standings(self._workspace, clock.now(), [name])[name]
        if not isinstance(standing, Standing):
            raise DataError(standing.damage or f"There is no decision about {name} yet.", "Run `assay run`.")
        if standing.validity is Validity.LAPSED:
            raise DataError(f"The decision about {name} has run out.", "Run `assay run`, and then sign.")
        if not standing.is_current:
            cause = f"The decision about {name} is reopened: {'; '.join(standing.reasons)}."
            raise DataError(cause, "Run `assay run`, and then sign.")
        return standing

    def _require_its_turn(self) -> None:
        outcome = self.outcome
        options = f"{self._product.product} --period {self.period}"
        if self._restates and not outcome.revisions:
            raise UsageError(f"The period {self.period} was never closed.", f"Use `assay close {options}`.")
        if outcome.revisions and not outcome.changed:
            cause = (
                f"The period {self.period} is closed at revision {outcome.revision}, with today's figures."
            )
            raise UsageError(cause, "There is nothing to sign.")
        if outcome.revisions and not self._restates:
            cause = f"The period {self.period} is closed, and its figures have moved since."
            raise UsageError(cause, f"Use `assay restate {options} --reason …`.")

    def _require_a_sound_report(self) -> None:
        """A restatement that is due must not stand in the way of any restatement."""
        name = self._product.product
        decision = self.past.stored.decision
        for finding in decision.findings:
            is_being_mended = self._restates and finding.code == Code.RESTATEMENT_DUE.name
            if not finding.verdict.acceptable and not is_being_mended:
                cause = f"{name} is {decision.verdict}, and can't be signed. {finding.message}"
                raise DataError(cause, f"`assay explain {name}` says what to do.")
        if self.past.kept_figures is None:
            raise DataError(f"The decision about {name} has no figures.", f"`assay explain {name}` says why.")

        lineage = {dataset.name for dataset in self._workspace.project.lineage_of(self._product)}
        if waiting := sorted({file.dataset for file in pending_files(self._workspace)} & lineage):
            cause = f"{waiting[0]} has a file that is not loaded yet, and that may change these figures."
            raise DataError(cause, "Run `assay run`, and then sign.")
