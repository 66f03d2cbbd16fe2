"""A decision lasts as long as the shortest-lived thing that it rests on."""

from collections.abc import Iterator, Sequence

from certification.decision import ApprovalRef, Deadline, ExceptionRef
from certification.evaluator.case import Case
from certification.evaluator.checks import Check
from certification.evaluator.incidents import exercised_until
from certification.values import Tier


def deadlines(
    case: Case,
    claimed: Tier,
    checks: Sequence[Check],
    approval: ApprovalRef | None,
    exceptions: Sequence[ExceptionRef],
) -> tuple[Deadline, ...]:
    """Earliest first. `claimed` is the highest tier that the decision says anything is proven for."""
    others = {*_evidence(case, claimed, checks), *_signed(case, claimed, approval, exceptions)}
    max_age = Deadline(
        at=case.given.run.started_at + case.policy.decision_max_age,
        reason="the decision reaches its maximum age",
    )
    # A deadline that has passed is a finding already.
    ahead = [deadline for deadline in others if deadline.at > case.at]
    return tuple(sorted([max_age, *ahead], key=lambda deadline: (deadline.at, deadline.reason)))


def _evidence(case: Case, claimed: Tier, checks: Sequence[Check]) -> Iterator[Deadline]:
    used = [(check, check.result) for check in checks if check.result and check.rule.tier <= claimed]
    expiries = (result.observed_at + case.policy.evidence_max_age for _, result in used)
    if first := min((expiry for expiry in expiries if expiry > case.at), default=None):
        yield Deadline(at=first, reason="the oldest evidence must be measured again")
    for check, result in used:
        if result.valid_until and not check.failed:
            place = f" on {check.gate.downstream}" if check.gate else ""
            yield Deadline(at=result.valid_until, reason=f"{check.name}{place} falls due")


def _signed(
    case: Case, claimed: Tier, approval: ApprovalRef | None, exceptions: Sequence[ExceptionRef]
) -> Iterator[Deadline]:
    contract = case.given.metric_contract
    if approval and contract and (claimed >= Tier.T3 or contract.tolerances):
        yield Deadline(at=approval.record.expires_at, reason="the SME approval expires")
    for exception in exceptions:
        if exception.state == "applied":
            reason = f"the exception for {exception.record.check} expires"
            yield Deadline(at=exception.record.expires_at, reason=reason)
    if claimed is Tier.T4 and (until := exercised_until(case)):
        yield Deadline(at=until, reason="the incident path must be exercised again")
