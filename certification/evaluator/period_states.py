"""Each period's standing, from its signatures and its figures. A closed period is never opened again."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from certification.closings import (
    FigureHashes,
    PeriodFacts,
    PeriodOutcome,
    PeriodRevision,
    PeriodSignature,
    PeriodState,
    RevisionOutcome,
)
from certification.decision import Finding
from certification.evaluator.case import Case, Defect
from certification.evaluator.codes import Code
from certification.evaluator.signatories import Signatories, one_for_each_person, reference
from certification.signatures import Statement
from certification.values import digest

_CHECK = "governance.periods"


@dataclass(frozen=True)
class SignedRevision:
    """A revision with the signatures on it that count, one for each person."""

    revision: PeriodRevision
    signatures: Sequence[Statement[PeriodSignature]]
    was_closed: bool
    """By an earlier decision."""

    def changes(self, present: FigureHashes) -> tuple[str, ...]:
        signed = self.revision.figures
        return tuple(sorted(name for name in signed if present.get(name) != signed[name]))

    def outcome(self) -> RevisionOutcome:
        revision = self.revision
        signatures = tuple(map(reference, self.signatures))
        return RevisionOutcome(
            number=revision.number, decision=revision.decision, files=revision.files, signatures=signatures
        )


class PeriodBook:
    """The signatures on one product's periods. `needed` is how many people the policy asks for now."""

    def __init__(
        self, statements: Iterable[Statement[PeriodSignature]], signatories: Signatories, needed: int
    ) -> None:
        self._needed = needed
        self._signed: dict[str, list[SignedRevision]] = defaultdict(list)
        for signed in _by_revision(statements, signatories):
            self._signed[signed.revision.period].append(signed)

    @property
    def signed_periods(self) -> list[str]:
        return sorted(self._signed)

    def needed_for(self, revision: PeriodRevision) -> int:
        return max(revision.signatories, self._needed)

    def closed(self, period: str) -> list[SignedRevision]:
        """Its revisions from the first on. Of two with one number, that which was complete first counts."""
        closed: list[SignedRevision] = []
        while complete := [
            each for each in self._numbered(period, len(closed) + 1) if self._is_complete(each)
        ]:
            closed.append(min(complete, key=lambda each: not each.was_closed))
        return closed

    def drafts(self, period: str) -> list[SignedRevision]:
        """Those that could become its next revision, the one that was signed last at the end."""
        return self._numbered(period, len(self.closed(period)) + 1)

    def outcomes(self, facts: PeriodFacts) -> tuple[PeriodOutcome, ...]:
        """A closed period that has lost all its rows comes first."""
        gone = [
            period for period in self.signed_periods if period not in facts.periods and self.closed(period)
        ]
        return tuple(
            self._outcome(period, facts.figures.get(period, {})) for period in (*gone, *facts.periods)
        )

    def voided(self, figures: Mapping[str, FigureHashes]) -> Iterator[str]:
        """The ids of the signatures that wait for a further one, on figures that have changed since."""
        for period in self.signed_periods:
            for draft in self.drafts(period):
                if draft.changes(figures.get(period, {})):
                    yield from (signature.id for signature in draft.signatures)

    def _outcome(self, period: str, present: FigureHashes) -> PeriodOutcome:
        closed = self.closed(period)
        changed = closed[-1].changes(present) if closed else ()
        drafts = [draft for draft in self.drafts(period) if not draft.changes(present)]
        waiting = drafts[-1].signatures if drafts else ()

        if waiting:
            state = PeriodState.SIGNING
        elif changed:
            state = PeriodState.RESTATEMENT_DUE
        elif closed:
            state = PeriodState.CLOSED
        else:
            state = PeriodState.OPEN
        return PeriodOutcome(
            period=period,
            state=state,
            revisions=tuple(each.outcome() for each in closed),
            changed=changed,
            waiting=tuple(map(reference, waiting)),
        )

    def _numbered(self, period: str, number: int) -> list[SignedRevision]:
        return [each for each in self._signed.get(period, ()) if each.revision.number == number]

    def _is_complete(self, signed: SignedRevision) -> bool:
        return signed.was_closed or len(signed.signatures) >= self.needed_for(signed.revision)


def _by_revision(
    statements: Iterable[Statement[PeriodSignature]], signatories: Signatories
) -> list[SignedRevision]:
    """In the order of their last signatures."""
    alike = defaultdict(list)
    for statement in statements:
        alike[digest(statement.record.revision)].append(statement)

    signed = []
    for group in alike.values():
        # Not even a revocation takes a signature off a closed period.
        earlier = [each for each in group if signatories.was_counted(each)]
        if counting := one_for_each_person(earlier or [each for each in group if signatories.counts(each)]):
            signed.append(SignedRevision(counting[0].record.revision, counting, bool(earlier)))
    return sorted(signed, key=lambda each: (each.signatures[-1].record.approved_at, each.signatures[-1].id))


def book_of(case: Case) -> PeriodBook:
    product = case.product
    own = [each for each in case.statements(PeriodSignature) if each.record.revision.product == product.id]
    return PeriodBook(own, Signatories.of(case), case.policy.signatories[product.criticality])


def findings(case: Case) -> Iterator[Finding]:
    """They decide the verdict at any target, and leave the tier as it is proven."""
    facts = case.given.periods or PeriodFacts()
    for outcome in book_of(case).outcomes(facts):
        if outcome.changed:
            yield _restatement_due(case, outcome, has_rows=outcome.period in facts.periods)
        for defect in _changed_files(outcome, facts):
            yield case.finding(_CHECK, defect, tier=None)


def _restatement_due(case: Case, outcome: PeriodOutcome, *, has_rows: bool) -> Finding:
    what = f"these have changed: {', '.join(outcome.changed)}" if has_rows else "it has no row any more"
    message = f"The period {outcome.period} is closed, and {what}."
    defect = Defect(Code.RESTATEMENT_DUE, message, f"the figures of revision {outcome.revision}", "others")
    options = f"{case.product.id} --period {shlex.quote(outcome.period)}"
    remedy = f"See `assay diff {options} --figures`. Undo the change, or sign it with `assay restate`."
    return case.finding(_CHECK, defect, tier=None, remedy=remedy)


def _changed_files(outcome: PeriodOutcome, facts: PeriodFacts) -> Iterator[Defect]:
    for revision in outcome.revisions:
        for file in revision.files:
            found = facts.files.get(file.path, file.sha256)
            if found != file.sha256:
                message = f"{file.path} is not the file that was signed for the period {outcome.period}."
                yield Defect(Code.PERIOD_FILE_CHANGED, message, file.sha256, found)
