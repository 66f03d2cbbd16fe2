"""Steps 4 and 5: exceptions and the SME approval, which a human grants for a limited time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from decimal import Decimal
from functools import partial
from typing import TypeVar

from certification.decision import ApprovalRef, ExceptionRef, Finding
from certification.evaluator.case import Case
from certification.evaluator.checks import Check
from certification.evaluator.codes import Code
from certification.governance import Approval, PolicyException, Role
from certification.policy import Failure
from certification.records import MetricContractRecord
from certification.signatures import Statement
from certification.values import Tier, Verdict, plain, span, stamp

Grant = TypeVar("Grant", Approval, PolicyException)


@dataclass(frozen=True)
class Flaw:
    """Why a grant gives nothing. `name` completes a finding's code, and `reason` its sentence."""

    name: str
    reason: str
    expected: str
    observed: str


def apply_exceptions(case: Case, checks: Sequence[Check]) -> tuple[list[Check], list[ExceptionRef]]:
    statements = [one for one in case.statements(PolicyException) if one.record.product == case.product.id]
    states: dict[str, str] = {}
    judged = []
    for check in checks:
        offered = [
            one for one in statements if (one.record.gate, one.record.check) == (check.gate_id, check.name)
        ]
        if offered and _can_be_excepted(check):
            chosen, flaw = _best(offered, partial(_exception_flaws, case, check))
            states[chosen.id] = f"EXCEPTION_{flaw.name}" if flaw else "applied"
            judged.append(_refused(case, check, flaw) if flaw else _relieved(case, check, chosen.record))
        else:
            judged.append(check)
    records = {one.id: one.record for one in statements}
    return judged, [
        ExceptionRef(id=id_, record=record, state=states.get(id_, "unused"))
        for id_, record in sorted(records.items())
    ]


def find_approval(case: Case) -> ApprovalRef | Finding:
    """The approval that covers the product's metric contract now, or why there is none."""
    bound, contract = case.product.metric_contract, case.given.metric_contract
    if contract is None or contract.ref != bound:
        expected, observed = str(bound or "a metric contract"), str(contract.ref if contract else "none")
        message = (
            "The product is not bound to the metric contract." if contract else "There is no metric contract."
        )
        return _unapproved(case, Code.CONTRACT_UNBOUND, message, expected, observed)
    offered = [one for one in case.statements(Approval) if one.record.contract_id == contract.id]
    if not offered:
        message = f"No SME has approved {contract.ref}."
        return _unapproved(case, Code.APPROVAL_MISSING, message, "an approval", "none")
    chosen, flaw = _best(offered, partial(_approval_flaws, case, contract))
    if flaw:
        message = f"The approval of {contract.id} {flaw.reason}."
        return _unapproved(case, Code[f"APPROVAL_{flaw.name}"], message, flaw.expected, flaw.observed)
    return ApprovalRef(id=chosen.id, record=chosen.record)


def approved_tolerances(case: Case, approval: ApprovalRef | Finding) -> dict[str, Decimal]:
    contract = case.given.metric_contract
    return contract.tolerances if contract and isinstance(approval, ApprovalRef) else {}


def _unapproved(case: Case, code: Code, message: str, expected: str, observed: str) -> Finding:
    return case.finding(
        code, "governance.approval", message, expected=expected, observed=observed, tier=Tier.T3
    )


def _best(
    offered: Sequence[Statement[Grant]], flaws: Callable[[Statement[Grant]], Iterator[Flaw]]
) -> tuple[Statement[Grant], Flaw | None]:
    """The sound grant that lasts longest or, if none is sound, the latest genuine one and its first flaw."""
    judged = [(one, next(flaws(one), None)) for one in offered]
    if sound := [one for one, flaw in judged if flaw is None]:
        return max(sound, key=lambda one: one.record.expires_at), None
    genuine = [(one, flaw) for one, flaw in judged if flaw and flaw.name not in ("INVALID", "UNAUTHORIZED")]
    return max(genuine or judged, key=lambda pair: pair[0].record.approved_at)


def _approval_flaws(case: Case, contract: MetricContractRecord, statement: Statement[Approval]) -> Iterator[Flaw]:
    approval = statement.record
    yield from _form_flaws(case, statement, Role.SME, case.policy.approval_max_length)
    if approval.contract_version != contract.version:
        yield Flaw("MISMATCH", "is for another version", contract.version, approval.contract_version)
    if approval.contract_hash != contract.content_hash:
        yield Flaw("MISMATCH", "is for other content", contract.content_hash, approval.contract_hash)
    yield from _life_flaws(case, statement)


def _exception_flaws(case: Case, check: Check, statement: Statement[PolicyException]) -> Iterator[Flaw]:
    exception, policy = statement.record, case.policy
    yield from _form_flaws(case, statement, Role.POLICY_AUTHORITY, policy.exceptions.max_length)
    if exception.approver.strip().casefold() == exception.owner.strip().casefold():
        yield Flaw("UNAUTHORIZED", "was approved by its own owner", "two people", "one")
    if (exception.policy_id, exception.policy_version) != (policy.id, policy.version):
        granted_under = f"{exception.policy_id}@{exception.policy_version}"
        yield Flaw(
            "MISMATCH", "was granted under another policy", f"{policy.id}@{policy.version}", granted_under
        )
    if check.measured is not None and check.measured > exception.bound:
        yield Flaw(
            "EXCEEDED", "covers less than this", f"at most {plain(exception.bound)}", plain(check.measured)
        )
    yield from _life_flaws(case, statement)


def _form_flaws(case: Case, statement: Statement[Grant], role: Role, longest: timedelta) -> Iterator[Flaw]:
    grant = statement.record
    if statement.signer is None:
        yield Flaw("INVALID", "does not match its signature", "a valid signature", "none")
    if not case.authorizes(statement.signer, grant.approver, role):
        reason = f"was not signed by a human with the {role} role for this domain"
        yield Flaw("UNAUTHORIZED", reason, role, str(statement.signer))
    if not timedelta(0) < grant.expires_at - grant.approved_at <= longest:
        window = f"{stamp(grant.approved_at)} to {stamp(grant.expires_at)}"
        yield Flaw(
            "INVALID", "has a length that the policy does not allow", f"at most {span(longest)}", window
        )


def _life_flaws(case: Case, statement: Statement[Grant]) -> Iterator[Flaw]:
    grant, now = statement.record, stamp(case.at)
    if statement.id in case.revoked:
        yield Flaw("REVOKED", "was revoked", "in force", "revoked")
    if case.at < grant.approved_at:
        yield Flaw(
            "PENDING", f"starts only at {stamp(grant.approved_at)}", f"from {stamp(grant.approved_at)}", now
        )
    if case.at >= grant.expires_at:
        yield Flaw(
            "EXPIRED", f"expired at {stamp(grant.expires_at)}", f"before {stamp(grant.expires_at)}", now
        )


def _can_be_excepted(check: Check) -> bool:
    """Only a measured failure can be: neither registration nor a lack of proof."""
    return check.failed and check.rule.tier > Tier.T1 and check.rule.failure is not Failure.UNPROVEN


def _without_failure(check: Check) -> list[Finding]:
    return [finding for finding in check.findings if finding.code != Code.CHECK_FAILED.name]


def _relieved(case: Case, check: Check, exception: PolicyException) -> Check:
    above_cap = case.policy.exceptions.max_tier.above
    finding = case.finding(
        Code.EXCEPTION_APPLIED,
        check.name,
        f"{check.reading} An exception allows {plain(exception.bound)} until {stamp(exception.expires_at)}.",
        expected=f"at most {plain(check.tolerance)}",
        observed=plain(check.measured or Decimal(0)),
        tier=max(above_cap, check.rule.tier) if above_cap else None,
        gate=check.gate,
        owner=exception.owner,
        remedy=exception.remediation,
    )
    return replace(check, findings=(finding, *_without_failure(check)))


def _refused(case: Case, check: Check, flaw: Flaw) -> Check:
    code = Code[f"EXCEPTION_{flaw.name}"]
    finding = check.finding(case, (code, f"The exception {flaw.reason}.", flaw.expected, flaw.observed))
    if code is Code.EXCEPTION_EXPIRED and case.policy.exceptions.on_expiry == "downgrade":
        return replace(check, findings=(finding, *_without_failure(check)))
    return replace(check, findings=(*check.findings, finding.model_copy(update={"verdict": Verdict.BLOCKED})))
