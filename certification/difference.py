"""What changed between two decisions about one product."""

from collections.abc import Iterator
from typing import NamedTuple

from certification.breaks import sums_in_words
from certification.decision import Decision
from certification.values import Value, plain, quantity, short_hash


class _DiffFact(NamedTuple):
    """One thing that a decision says. Its aspect and subject identify it across decisions."""

    aspect: str
    subject: str
    state: str


class Change(Value):
    """A fact whose state differs. It is None on the side that does not have the fact."""

    aspect: str
    subject: str
    before: str | None
    after: str | None


def diff(before: Decision, after: Decision) -> tuple[Change, ...]:
    """Times and run ids always differ, so they are not changes."""
    old_states = _states(before)
    new_states = _states(after)
    changes = []
    # In the order of the later decision, and then the facts that are gone.
    for aspect, subject in new_states | old_states:
        old = old_states.get((aspect, subject))
        new = new_states.get((aspect, subject))
        if old != new:
            changes.append(Change(aspect=aspect, subject=subject, before=old, after=new))
    return tuple(changes)


def _states(decision: Decision) -> dict[tuple[str, str], str]:
    return {(fact.aspect, fact.subject): fact.state for fact in _facts(decision)}


def _facts(decision: Decision) -> Iterator[_DiffFact]:
    yield _DiffFact("decision", "tier", decision.tier)
    yield _DiffFact("decision", "verdict", decision.verdict)
    yield _DiffFact("decision", "target", decision.target_tier)
    yield _DiffFact("decision", "labels", ", ".join(decision.labels))
    yield _DiffFact("decision", "owner", decision.owner)
    for gate in decision.gates:
        yield _DiffFact("gate", gate.id, f"{gate.tier} {gate.verdict}")
        yield _DiffFact("owner", gate.id, gate.owner)
    for finding in decision.findings:
        name = _on_gate(f"{finding.code} {finding.check}", finding.gate)
        yield _DiffFact("finding", name, finding.verdict)
    for note in decision.notes:
        yield _DiffFact("note", _on_gate(f"{note.code} {note.message}", note.gate), "noted")
    for removal in decision.removals:
        state = quantity(removal.rows, "row")
        if removal.approver:
            state += f", signed by {removal.approver}"
        name = f"{removal.kind} {removal.file or removal.reason} ({short_hash(removal.id)})"
        yield _DiffFact("left out", _on_gate(name, removal.gate), state)
    for found in decision.reconciliations:
        yield _DiffFact("breaks", found.dataset, f"{found.count:,}, of {sums_in_words(found.sums) or 0}")
    for period in decision.periods:
        yield _DiffFact("period", period.period, f"{period.state}, revision {period.revision}")
    for delivery in decision.signoffs:
        name = f"{delivery.file} ({short_hash(delivery.sha256)})"
        yield _DiffFact(
            "sign-off", _on_gate(name, delivery.gate), quantity(len(delivery.signatures), "signature")
        )
    for check in decision.checks:
        state = str(check.status)
        if check.observed is not None:
            state += f", {plain(check.observed)} of {plain(check.tolerance)} allowed"
        yield _DiffFact("check", _on_gate(check.check, check.gate), state)
    for gate in decision.gates:
        for subject in (gate.upstream_subject, gate.downstream_subject):
            if subject is not None:
                yield _DiffFact("data", subject.name, subject.state)
    yield from _governance(decision)
    yield from _versions(decision)


def _governance(decision: Decision) -> Iterator[_DiffFact]:
    if decision.metric_contract:
        content = short_hash(decision.metric_contract_hash or "unknown")
        yield _DiffFact("governance", "metric contract", f"{decision.metric_contract} ({content})")
    if decision.approval:
        yield _DiffFact("governance", "approval", short_hash(decision.approval.id))
    for exception in decision.exceptions:
        yield _DiffFact("governance", f"exception {short_hash(exception.id)}", exception.state)


def _versions(decision: Decision) -> Iterator[_DiffFact]:
    policy = f"{decision.policy_id}@{decision.policy_version} ({short_hash(decision.policy_hash)})"
    yield _DiffFact("version", "policy", policy)
    yield _DiffFact("version", "evaluator", decision.evaluator_version)
    yield _DiffFact("version", "agent", f"{decision.agent_id} {decision.agent_version}")
    yield _DiffFact("version", "code", decision.code_revision)
    yield _DiffFact("version", "manifest", short_hash(decision.manifest_hash))
    yield _DiffFact("version", "semantic model", decision.semantic_model_version)
    yield _DiffFact("version", "topology", short_hash(decision.topology_hash))


def _on_gate(name: str, gate: str | None) -> str:
    if gate:
        return f"{name} on {gate}"
    return name
