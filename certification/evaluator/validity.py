"""A decision lasts as long as the shortest-lived thing that it rests on."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from certification.decision import STATE_APPLIED, ApprovalRef, Deadline, ExceptionRef
from certification.evaluator.case import Case
from certification.evaluator.checks import Check
from certification.values import Tier


def deadlines(
    case: Case,
    claimed: Tier,
    checks: Sequence[Check],
    approval: ApprovalRef | None,
    exceptions: Sequence[ExceptionRef],
    exercised_until: datetime | None,
) -> tuple[Deadline, ...]:
    """Earliest first. `claimed` is the highest tier that the decision says anything is proven for."""
    others = set(_evidence_deadlines(case, claimed, checks))
    others.update(_awaited_loads(checks))
    others.update(_governance_deadlines(case, claimed, approval, exceptions))
    if claimed is Tier.T4 and exercised_until:
        others.add(Deadline(at=exercised_until, reason="the incident path must be exercised again"))
    max_age = Deadline(
        at=case.given.run.started_at + case.policy.decision_max_age,
        reason="the decision reaches its maximum age",
    )
    # A deadline that has passed is a finding already.
    ahead = [deadline for deadline in others if deadline.at > case.at]
    return tuple(sorted([max_age, *ahead], key=lambda deadline: (deadline.at, deadline.reason)))


def _evidence_deadlines(case: Case, claimed: Tier, checks: Sequence[Check]) -> Iterator[Deadline]:
    expiries = []
    for check in checks:
        result = check.result
        if result is None or check.rule.tier > claimed:
            continue
        expiry = result.observed_at + case.policy.evidence_max_age
        if expiry > case.at:
            expiries.append(expiry)
        if result.valid_until and not check.failed:
            subject = check.name
            if check.gate:
                subject += f" on {check.gate.downstream}"
            yield Deadline(at=result.valid_until, reason=f"{subject} falls due")
    if expiries:
        yield Deadline(at=min(expiries), reason="the oldest evidence must be measured again")


def _governance_deadlines(
    case: Case, claimed: Tier, approval: ApprovalRef | None, exceptions: Sequence[ExceptionRef]
) -> Iterator[Deadline]:
    contract = case.given.metric_contract
    # Below T3 too, a decision rests on the approval if the contract sets tolerances.
    if approval and contract and (claimed >= Tier.T3 or contract.tolerances):
        yield Deadline(at=approval.record.expires_at, reason="the SME approval expires")
    for exception in exceptions:
        if exception.state == STATE_APPLIED:
            reason = f"the exception for {exception.record.check} expires"
            yield Deadline(at=exception.record.expires_at, reason=reason)


def _awaited_loads(checks: Sequence[Check]) -> Iterator[Deadline]:
    """Whatever the tier, since a load that is late turns a lack of proof into a failure."""
    for check in checks:
        if check.result and check.result.awaited_until:
            yield Deadline(at=check.result.awaited_until, reason="a file that has landed must be loaded")
