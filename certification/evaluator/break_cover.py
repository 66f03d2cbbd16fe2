"""Exceptions for the breaks of a reconciliation. Each break needs one that names it, up to its amount."""

from collections.abc import Iterator, Sequence
from functools import partial

from certification.breaks import BREAKS_CHECK, Break, BreaksOutcome
from certification.decision import STATE_APPLIED, ExceptionRef
from certification.evaluator import bindings, grants
from certification.evaluator.case import Case
from certification.evaluator.checks import Check
from certification.evaluator.grants import Flaw, Relief
from certification.governance import PolicyException
from certification.signatures import Statement
from certification.values import plain


def relieve(case: Case, check: Check, offered: Sequence[Statement[PolicyException]]) -> Relief:
    """The failure is relieved only if every break is covered. Several exceptions may share the work."""
    listed = [each for found in case.given.breaks if found.gate == check.gate_id for each in found.listed]
    applied: dict[str, PolicyException] = {}
    states = {}
    flaws = []
    for each in listed:
        naming = [statement for statement in offered if each.group in statement.record.breaks]
        chosen, flaw = grants.best_grant(naming or offered, partial(_flaws, case, check, each))
        if flaw:
            states[chosen.id] = flaw.of_exception().code.name
            flaws.append(flaw)
        else:
            applied[chosen.id] = chosen.record
    if len(listed) != check.measured:
        reason = "can't cover breaks that the evidence does not list"
        flaws.append(Flaw("EXCEEDED", reason, f"{check.measured_text} listed", str(len(listed))))

    for flaw in dict.fromkeys(flaws):
        check = grants.with_exception_refused(case, check, flaw.of_exception())
    if not flaws:
        for exception in applied.values():
            check = grants.with_exception_applied(case, check, exception)
    return Relief(check, states | dict.fromkeys(applied, STATE_APPLIED))


def outcomes(case: Case, exceptions: Sequence[ExceptionRef]) -> tuple[BreaksOutcome, ...]:
    """Each reconciliation's totals, with the breaks that are covered."""
    applied = [each.record for each in exceptions if each.state == STATE_APPLIED]
    stated = []
    for found in sorted(case.given.breaks, key=lambda found: found.dataset):
        own = [record for record in applied if (record.gate, record.check) == (found.gate, BREAKS_CHECK)]
        covered = [each.group for each in found.listed if any(_covers(record, each) for record in own)]
        stated.append(BreaksOutcome(**found.model_dump(exclude={"listed"}), covered=tuple(covered)))
    return tuple(stated)


def _covers(exception: PolicyException, found: Break) -> bool:
    """A break may shrink. One that has changed its sign is another break."""
    signed = exception.breaks.get(found.group)
    if signed is None:
        return False
    has_same_sign = signed.is_signed() == found.difference.is_signed()
    return has_same_sign and found.difference.copy_abs() <= signed.copy_abs()


def _flaws(case: Case, check: Check, found: Break, statement: Statement[PolicyException]) -> Iterator[Flaw]:
    """Expiry comes last, as it alone can soften BLOCKED to EXPIRED."""
    exception = statement.record
    yield from bindings.signer_and_policy_flaws(case, check, statement)
    if len(exception.breaks) > exception.bound:
        allowed = f"at most {plain(exception.bound)}"
        yield Flaw("EXCEEDED", "names more breaks than its bound", allowed, str(len(exception.breaks)))
    if found.group not in exception.breaks:
        yield Flaw("EXCEEDED", "was granted for other breaks", "only those that it names", "another")
    if not _covers(exception, found):
        reason = "was granted for a break that has since grown or changed its sign"
        yield Flaw("EXCEEDED", reason, "at most the amount that it names", "another amount")
    yield from grants.lifetime_flaws(case, statement)
