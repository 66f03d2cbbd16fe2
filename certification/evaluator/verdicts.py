"""Steps 7 to 9: from findings to tiers and verdicts."""

from collections.abc import Iterable, Sequence

from certification.decision import Finding, GateDecision
from certification.evaluator.case import Case
from certification.evaluator.checks import Check
from certification.evaluator.codes import Code
from certification.policy import Failure
from certification.records import Gate
from certification.values import Tier, Verdict


def split_at_target(
    case: Case, general: Sequence[Finding], required: Sequence[Check]
) -> tuple[list[Finding], list[Finding]]:
    """The findings that decide the verdict, and those that only withhold a tier above the target."""
    deciding: list[Finding] = []
    beyond_target: list[Finding] = []
    for finding in general:
        if _finding_decides(finding, case.target):
            deciding.append(finding)
        else:
            beyond_target.append(finding)
    for check in required:
        if _check_decides(check, case.target):
            deciding.extend(check.findings)
        else:
            beyond_target.extend(check.findings)
    return deciding, beyond_target


def gate_decision(gate: Gate, deciding: Sequence[Finding], beyond_target: Sequence[Finding]) -> GateDecision:
    """A finding that names no gate is about the whole product, and counts on every gate."""
    findings = (*deciding, *beyond_target)
    gate_or_product = (gate.id, None)
    return GateDecision(
        id=gate.id,
        kind=gate.kind,
        role=gate.role,
        upstream=gate.upstream,
        downstream=gate.downstream,
        owner=gate.owner,
        tier=_tier_reached(finding for finding in findings if finding.gate in gate_or_product),
        verdict=worst_verdict(finding for finding in deciding if finding.gate in gate_or_product),
        own_tier=_tier_reached(finding for finding in findings if finding.gate == gate.id),
        own_verdict=worst_verdict(finding for finding in deciding if finding.gate == gate.id),
        upstream_subject=gate.upstream_subject,
        downstream_subject=gate.downstream_subject,
        balance=gate.balance,
        amounts=gate.amounts,
    )


def worst_verdict(findings: Iterable[Finding]) -> Verdict:
    verdicts = [finding.verdict for finding in findings]
    return min(verdicts, key=lambda verdict: verdict.rank, default=Verdict.PASS)


def tier_without_exceptions(tier: Tier, required: Sequence[Check]) -> Tier:
    """The tier that would be left if every failed check counted, whether excepted or not."""
    ceilings = [check.rule.tier.below for check in required if check.failed]
    return min([tier, *ceilings])


def highest_claimed_tier(case: Case, verdict: Verdict, gates: Sequence[GateDecision]) -> Tier:
    """The highest tier that the decision vouches for: that of any gate, or the target if it is accepted."""
    tiers = [gate.tier for gate in gates]
    if verdict.acceptable:
        tiers.append(case.target)
    return max(tiers, default=Tier.T0)


def _finding_decides(finding: Finding, target: Tier) -> bool:
    if finding.tier is None or finding.tier <= target:
        return True
    return finding.code == Code.INCIDENT_OPEN.name


def _check_decides(check: Check, target: Tier) -> bool:
    """Above the target, a check still decides if it shows a fault or rests on an exception."""
    if check.rule.tier <= target:
        return True
    if check.failed and check.rule.failure is Failure.FAULT:
        return True
    return any(finding.verdict is Verdict.CONDITIONAL for finding in check.findings)


def _tier_reached(findings: Iterable[Finding]) -> Tier:
    ceilings = [finding.tier.below for finding in findings if finding.tier]
    return min(ceilings, default=Tier.T4)
