"""A decision in words. It adds nothing: every sentence is read off the decision."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime

from certification.decision import CheckOutcome, Decision, Finding, Label, Status
from certification.triggers import describe
from certification.values import Tier, Verdict, plain, stamp

TIER_NAMES = {
    Tier.T0: "not established",
    Tier.T1: "registered",
    Tier.T2: "pipeline proven",
    Tier.T3: "approved meaning",
    Tier.T4: "continuously assured",
}
VERDICT_MEANINGS = {
    Verdict.PASS: "Everything that this tier needs is proven.",
    Verdict.CONDITIONAL: "A known failure is covered by an approved exception, for a limited time.",
    Verdict.BLOCKED: "A required control failed, or the policy blocks the product. Do not rely on it.",
    Verdict.EXPIRED: "What this decision rests on has run out. Do not rely on it until it is renewed.",
    Verdict.NOT_PROVEN: "Evidence that the target tier needs is missing or can't be used.",
}
LABEL_MEANINGS = {
    Label.SELF_ATTESTED: "No key from outside the project vouches for its registry, policy and authorities.",
    Label.ROOT_ATTESTED: "The host's trust root signed the registry, which pins the policy and authorities.",
    Label.SYNTHETIC: "It rests on demonstration data or keys, and says nothing about a real report.",
}


def tally(checks: Iterable[CheckOutcome]) -> str:
    counts = Counter(check.status for check in checks)
    return ", ".join(f"{counts[one]} {one.replace('_', ' ')}" for one in reversed(Status) if counts[one])


def grouped(findings: Iterable[Finding]) -> list[list[Finding]]:
    """Findings that differ only in their check, such as all that an unbuilt table lacks, go together."""
    groups: dict[tuple[str | None, ...], list[Finding]] = {}
    for one in findings:
        groups.setdefault((one.code, one.gate, one.message, one.owner, one.remedy), []).append(one)
    return list(groups.values())


def check_names(group: list[Finding]) -> str:
    return group[0].check + (f" and {len(group) - 1} more" if len(group) > 1 else "")


def explain(decision: Decision, now: datetime) -> str:
    sections = {
        "Chain": _chain(decision),
        "Findings": _findings(decision.findings),
        f"{decision.tier.above} needs": _needs(decision),
        "Contract, approval and exceptions": _governance(decision),
        "Why it was decided now": (describe(trigger) for trigger in decision.triggers),
        "What reopens it": _reopening(decision),
        "Versions": _versions(decision),
    }
    blocks = ["\n".join(_headline(decision, now))]
    for title, lines in sections.items():
        if body := "\n".join(f"  {line}" for line in lines):
            blocks.append(f"{title}\n{body}")
    return "\n\n".join(blocks)


def _headline(decision: Decision, now: datetime) -> Iterator[str]:
    verdict, tier = decision.verdict_at(now), decision.tier
    yield f"{decision.product}: {tier} ({TIER_NAMES[tier]}), {verdict}. Its target is {decision.target_tier}."
    yield VERDICT_MEANINGS[verdict]
    decided, until = stamp(decision.evaluated_at), stamp(decision.valid_until)
    if decision.lapsed(now):
        yield f"It was decided {decision.verdict} at {decided}, and ran out at {until}."
    else:
        yield f"It was decided at {decided}, and is valid until {until}."
    if decision.tier_without_exceptions is not tier:
        yield f"Without its exceptions it would be {decision.tier_without_exceptions}."
    for label in decision.labels:
        yield f"{label}: {LABEL_MEANINGS[label]}"


def _chain(decision: Decision) -> Iterator[str]:
    weakest = decision.weakest_gate
    for gate in decision.gates:
        mark = "  (the weakest gate)" if gate is weakest else ""
        yield f"{gate.upstream} -> {gate.downstream}: {gate.tier} {gate.verdict}{mark}"
        yield f"  {gate.kind}, owned by {gate.owner or 'nobody'}; gate {gate.id}"
        yield from _controls(decision, gate.id)
    yield "The product as a whole, which counts on every gate"
    yield from _controls(decision, None)


def _controls(decision: Decision, gate: str | None) -> Iterator[str]:
    checks = [check for check in decision.checks if check.gate == gate]
    yield f"  controls: {tally(checks)}"
    for check in checks:
        if check.status is not Status.PASSED and check.observed is not None:
            measured = f"{plain(check.observed)} against a tolerance of {plain(check.tolerance)}"
            yield f"  {check.check}: {check.status.replace('_', ' ')}, {measured}"
    if artifacts := sorted({artifact[:12] for check in checks for artifact in check.artifacts}):
        yield f"  evidence: {' '.join(artifacts)}"


def _findings(findings: Iterable[Finding]) -> Iterator[str]:
    for group in grouped(findings):
        first = group[0]
        yield f"{first.code}: {check_names(group)}" + (f" on {first.gate}" if first.gate else "")
        yield f"  {first.message}"
        yield f"  Expected {first.expected}; observed {first.observed}."
        yield f"  Affects {', '.join(first.impact)}."
        yield f"  For {first.owner}: {first.remedy}"


def _needs(decision: Decision) -> Iterator[str]:
    for group in grouped(decision.next_tier_needs):
        yield f"{check_names(group)} ({group[0].code}): {group[0].message} {group[0].remedy}"


def _governance(decision: Decision) -> Iterator[str]:
    if decision.metric_contract:
        content = decision.metric_contract_hash or "unknown"
        yield f"Metric contract {decision.metric_contract}, hash {content}"
    if approval := decision.approval:
        until = stamp(approval.record.expires_at)
        yield f"Approval {approval.id[:12]} by {approval.record.approver}, until {until}"
    else:
        yield "No current approval"
    for exception in decision.exceptions:
        record = exception.record
        yield (
            f"Exception {exception.id[:12]} ({exception.state}) for {record.check} "
            f"up to {plain(record.bound)}, approved by {record.approver}, until {stamp(record.expires_at)}"
        )
        yield f"  {record.reason}"


def _reopening(decision: Decision) -> Iterator[str]:
    for deadline in decision.deadlines:
        yield f"{stamp(deadline.at)}: {deadline.reason}"
    yield "Any change to its data, definitions, code or governance; a failed run, a breach or an incident"


def _versions(decision: Decision) -> Iterator[str]:
    yield f"Run {decision.run_id}, by {decision.agent_id} {decision.agent_version}"
    yield f"Policy {decision.policy_id}@{decision.policy_version}, evaluator {decision.evaluator_version}"
    yield f"Code {decision.code_revision}, manifest {decision.manifest_hash[:12]}"
    yield f"Semantic model {decision.semantic_model_version}"
