"""Steps 4 and 5: exceptions and the SME approval. Both are grants, which a human signs for a limited time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from decimal import Decimal
from functools import partial
from typing import NamedTuple, TypeVar

from certification.decision import STATE_APPLIED, STATE_UNUSED, ApprovalRef, ExceptionRef, Finding
from certification.evaluator.case import Case, Defect
from certification.evaluator.checks import Check
from certification.evaluator.codes import Code
from certification.governance import Approval, PolicyException, Role, same_person
from certification.policy import Failure
from certification.records import MetricContract
from certification.signatures import Statement
from certification.values import Tier, Verdict, plain, span, stamp

Grant = TypeVar("Grant", Approval, PolicyException)

# A grant with one of these flaws was never validly given, so it says little about why there is none now.
_NEVER_VALID = ("INVALID", "UNAUTHORIZED")


@dataclass(frozen=True)
class Flaw:
    """Why a grant gives nothing. `name` completes a finding's code, and `reason` its sentence."""

    name: str
    reason: str
    expected: str
    observed: str

    def of_approval(self, contract_id: str) -> Defect:
        message = f"The approval of {contract_id} {self.reason}."
        return Defect(Code[f"APPROVAL_{self.name}"], message, self.expected, self.observed)

    def of_exception(self) -> Defect:
        message = f"The exception {self.reason}."
        return Defect(Code[f"EXCEPTION_{self.name}"], message, self.expected, self.observed)


ApprovalFlaws = Callable[[Case, MetricContract, Statement[Approval]], Iterator[Flaw]]
ExceptionFlaws = Callable[[Case, Check, Statement[PolicyException]], Iterator[Flaw]]


class Relief(NamedTuple):
    """A failed check after its exceptions, and by their ids what became of those that were chosen."""

    check: Check
    states: dict[str, str]


Relieve = Callable[[Case, Check, Sequence[Statement[PolicyException]]], Relief]


def apply_exceptions(
    case: Case, checks: Sequence[Check], relieve: Relieve
) -> tuple[list[Check], list[ExceptionRef]]:
    """The checks after their exceptions, and each exception of the product with what became of it."""
    statements = [
        statement
        for statement in case.statements(PolicyException)
        if statement.record.product == case.product.id
    ]
    states: dict[str, str] = {}
    judged = []
    for check in checks:
        offered = [statement for statement in statements if _names_check(statement.record, check)]
        if not offered or not _can_be_excepted(check):
            judged.append(check)
            continue
        relief = relieve(case, check, offered)
        judged.append(relief.check)
        states |= relief.states

    # By id, since one record can come in several envelopes.
    records = {statement.id: statement.record for statement in statements}
    exceptions = [
        ExceptionRef(id=record_id, record=record, state=states.get(record_id, STATE_UNUSED))
        for record_id, record in sorted(records.items())
    ]
    return judged, exceptions


def relieve_by_one(
    case: Case, check: Check, offered: Sequence[Statement[PolicyException]], flaws_of: ExceptionFlaws
) -> Relief:
    """One exception must cover all that fails."""
    chosen, flaw = best_grant(offered, partial(flaws_of, case, check))
    if flaw is None:
        return Relief(with_exception_applied(case, check, chosen.record), {chosen.id: STATE_APPLIED})
    defect = flaw.of_exception()
    return Relief(with_exception_refused(case, check, defect), {chosen.id: defect.code.name})


def find_approval(case: Case, flaws_of: ApprovalFlaws) -> tuple[ApprovalRef | None, list[Finding]]:
    """The approval that covers the product's metric contract now, or else the finding that says why not."""
    contract = case.given.metric_contract
    if contract is None or contract.ref != case.product.metric_contract:
        return None, [_approval_finding(case, _contract_unbound(case))]
    offered = [
        statement for statement in case.statements(Approval) if statement.record.contract_id == contract.id
    ]
    if not offered:
        missing = Defect(Code.APPROVAL_MISSING, f"No SME has approved {contract.ref}.", "an approval", "none")
        return None, [_approval_finding(case, missing)]
    chosen, flaw = best_grant(offered, partial(flaws_of, case, contract))
    if flaw:
        return None, [_approval_finding(case, flaw.of_approval(contract.id))]
    return ApprovalRef(id=chosen.id, record=chosen.record), []


def approved_tolerances(case: Case, approval: ApprovalRef | None) -> dict[str, Decimal]:
    """The metric contract's tolerances by check. They count only while it is approved."""
    contract = case.given.metric_contract
    if contract is None or approval is None:
        return {}
    return contract.tolerances


def _contract_unbound(case: Case) -> Defect:
    contract = case.given.metric_contract
    expected = case.product.metric_contract or "a metric contract"
    if contract is None:
        return Defect(Code.CONTRACT_UNBOUND, "There is no metric contract.", expected, "none")
    message = "The product is not bound to the metric contract."
    return Defect(Code.CONTRACT_UNBOUND, message, expected, contract.ref)


def _approval_finding(case: Case, defect: Defect) -> Finding:
    return case.finding("governance.approval", defect, tier=Tier.T3)


def best_grant(
    offered: Sequence[Statement[Grant]], flaws_of: Callable[[Statement[Grant]], Iterator[Flaw]]
) -> tuple[Statement[Grant], Flaw | None]:
    """The sound grant that lasts longest or, if none is sound, the latest genuine one and its first flaw."""
    sound = []
    genuine = []
    for statement in offered:
        flaw = next(flaws_of(statement), None)
        if flaw is None:
            sound.append(statement)
        elif flaw.name not in _NEVER_VALID:
            genuine.append(statement)
    if sound:
        return max(sound, key=lambda statement: statement.record.expires_at), None
    latest = max(genuine or offered, key=lambda statement: statement.record.approved_at)
    return latest, next(flaws_of(latest))


def approver_flaws(case: Case, statement: Statement[Approval]) -> Iterator[Flaw]:
    yield from _signing_flaws(case, statement, Role.SME, case.policy.approval_max_length)


def version_flaws(contract: MetricContract, approval: Approval) -> Iterator[Flaw]:
    if approval.contract_version != contract.version:
        yield Flaw("MISMATCH", "is for another version", contract.version, approval.contract_version)


def content_flaws(contract: MetricContract, approval: Approval) -> Iterator[Flaw]:
    if approval.contract_hash != contract.content_hash:
        yield Flaw("MISMATCH", "is for other content", contract.content_hash, approval.contract_hash)


def authority_flaws(case: Case, statement: Statement[PolicyException]) -> Iterator[Flaw]:
    yield from _signing_flaws(case, statement, Role.POLICY_AUTHORITY, case.policy.exceptions.max_length)
    if same_person(statement.record.approver, statement.record.owner):
        yield Flaw("UNAUTHORIZED", "was approved by its own owner", "two people", "one")


def policy_flaws(case: Case, exception: PolicyException) -> Iterator[Flaw]:
    policy = case.policy
    if exception.policy_id != policy.id or exception.policy_version != policy.version:
        in_force = f"{policy.id}@{policy.version}"
        granted_under = f"{exception.policy_id}@{exception.policy_version}"
        yield Flaw("MISMATCH", "was granted under another policy", in_force, granted_under)


def bound_flaws(check: Check, exception: PolicyException) -> Iterator[Flaw]:
    if check.measured is not None and check.measured > exception.bound:
        allowed = f"at most {plain(exception.bound)}"
        yield Flaw("EXCEEDED", "covers less than this", allowed, plain(check.measured))


def _signing_flaws(case: Case, statement: Statement[Grant], role: Role, longest: timedelta) -> Iterator[Flaw]:
    """What was wrong from the start: the signature, the signer, or the length granted."""
    grant = statement.record
    if statement.signer is None:
        yield Flaw("INVALID", "does not match its signature", "a valid signature", "none")
    if not case.authorizes(statement.signer, grant.approver, role):
        reason = f"was not signed by a human with the {role} role for this domain"
        yield Flaw("UNAUTHORIZED", reason, role, str(statement.signer))
    length = grant.expires_at - grant.approved_at
    if length <= timedelta(0) or length > longest:
        reason = "has a length that the policy does not allow"
        window = f"{stamp(grant.approved_at)} to {stamp(grant.expires_at)}"
        yield Flaw("INVALID", reason, f"at most {span(longest)}", window)


def lifetime_flaws(case: Case, statement: Statement[Grant]) -> Iterator[Flaw]:
    """Why it is not in force at the time of the evaluation."""
    grant = statement.record
    if statement.id in case.revoked:
        yield Flaw("REVOKED", "was revoked", "in force", "revoked")
    if case.at < grant.approved_at:
        start = stamp(grant.approved_at)
        yield Flaw("PENDING", f"starts only at {start}", f"from {start}", stamp(case.at))
    if case.at >= grant.expires_at:
        end = stamp(grant.expires_at)
        yield Flaw("EXPIRED", f"expired at {end}", f"before {end}", stamp(case.at))


def _names_check(exception: PolicyException, check: Check) -> bool:
    return exception.gate == check.gate_id and exception.check == check.name


def _can_be_excepted(check: Check) -> bool:
    """Only a measured failure can be: neither registration nor a lack of proof."""
    return check.failed and check.rule.tier > Tier.T1 and check.rule.failure is not Failure.UNPROVEN


def _with_failure_replaced(check: Check, replacement: Finding) -> Check:
    others = [finding for finding in check.findings if finding.code != Code.CHECK_FAILED.name]
    return replace(check, findings=(replacement, *others))


def with_exception_applied(case: Case, check: Check, exception: PolicyException) -> Check:
    # It withholds the first tier that may not rest on an exception, but none below the check's own.
    withheld = case.policy.exceptions.max_tier.above
    if withheld is not None:
        withheld = max(withheld, check.rule.tier)
    allowance = f"An exception allows {plain(exception.bound)} until {stamp(exception.expires_at)}."
    expected = f"at most {plain(check.tolerance)}"
    defect = Defect(Code.EXCEPTION_APPLIED, f"{check.summary} {allowance}", expected, check.measured_text)
    finding = case.finding(
        check.name,
        defect,
        tier=withheld,
        gate=check.gate,
        owner=exception.owner,
        remedy=exception.remediation,
    )
    return _with_failure_replaced(check, finding)


def with_exception_refused(case: Case, check: Check, defect: Defect) -> Check:
    finding = check.finding(case, defect)
    if defect.code is Code.EXCEPTION_EXPIRED and case.policy.exceptions.on_expiry == "downgrade":
        return _with_failure_replaced(check, finding)
    blocking = finding.model_copy(update={"verdict": Verdict.BLOCKED})
    return replace(check, findings=(*check.findings, blocking))
