"""What a decision settles about signatures for good, and hands to the next."""

from collections.abc import Iterator

from certification.closings import PeriodFacts, PeriodSignature, Settled
from certification.decision import Decision, Finding
from certification.evaluator.case import Case, Defect
from certification.evaluator.codes import Code
from certification.evaluator.period_states import book_of


def lost_signatures(case: Case) -> Iterator[Finding]:
    """Without its signatures a closed period would read as open, and its figures could move unseen."""
    present = {statement.id for statement in case.statements(PeriodSignature) if statement.signer}
    settled = case.given.settled or Settled()
    if lost := set(settled.closing) - present:
        message = "A signature that closed a period is missing or damaged."
        defect = Defect(Code.RECORD_INVALID, message, len(settled.closing), len(settled.closing) - len(lost))
        yield case.finding("governance.periods", defect, tier=None)


def after(case: Case, decision: Decision) -> Settled | None:
    """None for a product on which nothing was ever signed."""
    before = case.given.settled or Settled()
    figures = (case.given.periods or PeriodFacts()).figures
    closing = set(before.closing)
    admitting = set(before.admitting)

    # A key that the registry does not vouch for must not count for good.
    if not any(finding.check == "registration.registry" for finding in decision.findings):
        revisions = [revision for period in decision.periods for revision in period.revisions]
        closing.update(signature.id for revision in revisions for signature in revision.signatures)
        deliveries = [delivery for delivery in decision.signoffs if delivery.is_signed]
        admitting.update(signature.id for delivery in deliveries for signature in delivery.signatures)

    void = {*before.void, *book_of(case).voided(figures)}
    if not (closing or admitting or void):
        return None
    return Settled(closing=tuple(closing), admitting=tuple(admitting), void=tuple(void))
