"""A decision in words. It adds nothing: every sentence is read off the decision."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from decimal import Decimal

from certification.breaks import BreaksOutcome, sums_in_words
from certification.closings import DeliveryOutcome, PeriodOutcome, PeriodState, SignatureRef
from certification.decision import CheckOutcome, Decision, Finding, Label, Status
from certification.disclosures import RemovalOutcome
from certification.triggers import describe
from certification.values import Tier, Verdict, plain, quantity, short_hash, stamp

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
    Label.SELF_APPROVED: "The product's own owner approved its calculation.",
    Label.SYNTHETIC: "It rests on demonstration data or keys, and says nothing about a real report.",
}

RemovedMoney = Mapping[str, Mapping[str, Decimal]]
"""The sums of each removal, by its id. They come from the artifacts, since a decision holds no money."""


def status_counts(checks: Iterable[CheckOutcome]) -> str:
    """How many checks have each status, the best first: `12 passed, 1 failed`."""
    counts = Counter(check.status for check in checks)
    present = [status for status in reversed(Status) if counts[status]]
    return ", ".join(f"{counts[status]} {_in_words(status)}" for status in present)


def grouped(findings: Iterable[Finding]) -> list[list[Finding]]:
    """Findings that differ only in their check, such as all that an unbuilt table lacks, go together."""
    groups: dict[tuple[str | None, ...], list[Finding]] = {}
    for finding in findings:
        key = (finding.code, finding.gate, finding.message, finding.owner, finding.remedy)
        groups.setdefault(key, []).append(finding)
    return list(groups.values())


def check_names(group: list[Finding]) -> str:
    """A group's checks in brief: `movement.records and 3 more`."""
    first, *others = group
    if others:
        return f"{first.check} and {len(others)} more"
    return first.check


def age_in_days(outcome: BreaksOutcome, decision: Decision) -> int | None:
    """That of the oldest break, in whole days, when the decision was made."""
    if outcome.since is None:
        return None
    return max((decision.evaluated_at - outcome.since).days, 0)


def breaks_in_words(outcome: BreaksOutcome, decision: Decision) -> str:
    """One reconciliation's breaks: their number, sum and age, and how many are covered."""
    name = decision.short_names.get(outcome.dataset, outcome.dataset)
    if outcome.since is None:
        return f"{name} has no break."
    age = quantity(age_in_days(outcome, decision) or 0, "day")
    text = (
        f"{name} has {quantity(outcome.count, 'break')}, of {sums_in_words(outcome.sums)} in all. "
        f"The oldest is {age} old, since {stamp(outcome.since)}."
    )
    if outcome.gate is None:
        return f"{text} The product does not list this reconciliation, so they block nothing."
    if outcome.covered:
        return f"{text} Exceptions cover {len(outcome.covered):,} of them."
    return text


def signers(signatures: Iterable[SignatureRef]) -> str:
    return " and ".join(signature.approver for signature in signatures)


def period_in_words(outcome: PeriodOutcome) -> str:
    """Its standing, with no figure and nothing that a signatory wrote."""
    sentences = [f"{outcome.period} is {'not closed yet' if outcome.waiting else 'open'}."]
    if outcome.revisions:
        signed_by = signers(outcome.revisions[-1].signatures)
        sentences = [f"{outcome.period} is closed at revision {outcome.revision}, by {signed_by}."]
    if outcome.changed:
        sentences.append("Its figures have moved since, and a restatement is due.")
    if outcome.waiting:
        signed_by = signers(outcome.waiting)
        sentences.append(f"Revision {outcome.revision + 1} is signed by {signed_by}, and waits for more.")
    return " ".join(sentences)


def period_counts(periods: Iterable[PeriodOutcome]) -> str:
    """How many have each state: `1 open, 2 closed`."""
    counts = Counter(outcome.state for outcome in periods)
    return ", ".join(f"{counts[state]:,} {_in_words(state)}" for state in PeriodState if counts[state])


def signoff_in_words(outcome: DeliveryOutcome) -> str:
    what = f"{outcome.file} ({quantity(outcome.rows, 'row')}, {short_hash(outcome.sha256)})"
    return f"{what} is signed by {signers(outcome.signatures) or 'nobody'}."


def explain(decision: Decision, now: datetime, amounts: RemovedMoney | None = None) -> str:
    """The whole decision as plain text, as it reads at `now`. Empty sections are left out."""
    sections = {
        "Chain": _chain(decision),
        "Findings": _findings(decision.findings),
        "Reconciliations": (breaks_in_words(each, decision) for each in decision.reconciliations),
        "Periods": map(period_in_words, decision.periods),
        "Deliveries that need two signatures": map(signoff_in_words, decision.signoffs),
        "Notes": _notes(decision),
        "Rows that were left out": _removals(decision, amounts or {}),
        f"{decision.tier.above} needs": _next_tier(decision),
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


def _in_words(status: Status | PeriodState) -> str:
    return status.replace("_", " ")


def _headline(decision: Decision, now: datetime) -> Iterator[str]:
    verdict = decision.verdict_at(now)
    tier = decision.tier
    yield f"{decision.product}: {tier} ({TIER_NAMES[tier]}), {verdict}. Its target is {decision.target_tier}."
    yield VERDICT_MEANINGS[verdict]
    decided = stamp(decision.evaluated_at)
    until = stamp(decision.valid_until)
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
        line = f"{gate.upstream} -> {gate.downstream}: {gate.tier} {gate.verdict}"
        if gate is weakest:
            line += "  (the weakest gate)"
        yield line
        yield f"  {gate.role or gate.kind}, owned by {gate.owner or 'nobody'}; gate {gate.id}"
        yield from _controls(decision, gate.id)
    yield "The product as a whole, which counts on every gate"
    yield from _controls(decision, None)


def _controls(decision: Decision, gate: str | None) -> Iterator[str]:
    checks = [check for check in decision.checks if check.gate == gate]
    yield f"  controls: {status_counts(checks)}"
    for check in checks:
        if check.status is not Status.PASSED and check.observed is not None:
            measured = f"{plain(check.observed)} against a tolerance of {plain(check.tolerance)}"
            yield f"  {check.check}: {_in_words(check.status)}, {measured}"
    artifacts = {short_hash(artifact) for check in checks for artifact in check.artifacts}
    if artifacts:
        yield f"  evidence: {' '.join(sorted(artifacts))}"


def _findings(findings: Iterable[Finding]) -> Iterator[str]:
    for group in grouped(findings):
        first = group[0]
        heading = f"{first.code}: {check_names(group)}"
        if first.gate:
            heading += f" on {first.gate}"
        yield heading
        yield f"  {first.message}"
        yield f"  Expected {first.expected}; observed {first.observed}."
        yield f"  Affects {', '.join(first.impact)}."
        yield f"  For {first.owner}: {first.remedy}"


def _notes(decision: Decision) -> Iterator[str]:
    for note in decision.notes:
        place = f" on {note.gate}" if note.gate else ""
        yield f"{note.code}{place}: {note.message}"


def _removals(decision: Decision, amounts: RemovedMoney) -> Iterator[str]:
    for removal in decision.removals:
        source = f" of {removal.file}" if removal.file else ""
        yield f"{quantity(removal.rows, 'row')}{source}: {removal.kind}, on {removal.gate}"
        yield f"  {removal.reason}"
        if sums := amounts.get(removal.id):
            yield "  " + "; ".join(f"{name} {total:,f}" for name, total in sums.items())
        if signature := _signature(removal):
            yield f"  {signature}"


def _signature(removal: RemovalOutcome) -> str:
    if removal.approver:
        return f"Signed by {removal.approver}, in record {short_hash(removal.record or '')}."
    if removal.needs_signature:
        return "Not signed, which T3 needs."
    return ""


def _next_tier(decision: Decision) -> Iterator[str]:
    for group in grouped(decision.next_tier_needs):
        first = group[0]
        yield f"{check_names(group)} ({first.code}): {first.message} {first.remedy}"


def _governance(decision: Decision) -> Iterator[str]:
    if decision.metric_contract:
        content = decision.metric_contract_hash or "unknown"
        yield f"Metric contract {decision.metric_contract}, hash {content}"
    if approval := decision.approval:
        until = stamp(approval.record.expires_at)
        yield f"Approval {short_hash(approval.id)} by {approval.record.approver}, until {until}"
    else:
        yield "No current approval"
    for exception in decision.exceptions:
        record = exception.record
        yield (
            f"Exception {short_hash(exception.id)} ({exception.state}) for {record.check} "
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
    yield f"Code {decision.code_revision}, manifest {short_hash(decision.manifest_hash)}"
    yield f"Semantic model {decision.semantic_model_version}"
