"""What changed between two decisions about one product."""

from collections.abc import Iterator

from certification.decision import Decision
from certification.values import Value, plain

Fact = tuple[tuple[str, str], str]
"""An aspect and a subject, with its state."""


class Change(Value):
    aspect: str
    subject: str
    before: str | None
    after: str | None


def diff(before: Decision, after: Decision) -> tuple[Change, ...]:
    """Times and run ids always differ, so they are not changes."""
    old, new = dict(_facts(before)), dict(_facts(after))
    keys = dict.fromkeys([*new, *old])
    return tuple(
        Change(aspect=key[0], subject=key[1], before=old.get(key), after=new.get(key))
        for key in keys
        if old.get(key) != new.get(key)
    )


def _facts(decision: Decision) -> Iterator[Fact]:
    yield ("decision", "tier"), decision.tier
    yield ("decision", "verdict"), decision.verdict
    yield ("decision", "target"), decision.target_tier
    yield ("decision", "labels"), ", ".join(decision.labels)
    yield ("decision", "owner"), decision.owner
    for gate in decision.gates:
        yield ("gate", gate.id), f"{gate.tier} {gate.verdict}"
        yield ("owner", gate.id), gate.owner
    for finding in decision.findings:
        yield ("finding", _placed(f"{finding.code} {finding.check}", finding.gate)), finding.verdict
    for check in decision.checks:
        observed = (
            "" if check.observed is None else f", {plain(check.observed)} of {plain(check.tolerance)} allowed"
        )
        yield ("check", _placed(check.check, check.gate)), f"{check.status}{observed}"
    for gate in decision.gates:
        for subject in filter(None, (gate.upstream_subject, gate.downstream_subject)):
            yield ("data", subject.name), subject.state
    yield from _governance(decision)
    yield from _versions(decision)


def _governance(decision: Decision) -> Iterator[Fact]:
    if decision.metric_contract:
        content = (decision.metric_contract_hash or "unknown")[:12]
        yield ("governance", "metric contract"), f"{decision.metric_contract} ({content})"
    if decision.approval:
        yield ("governance", "approval"), decision.approval.id[:12]
    for exception in decision.exceptions:
        yield ("governance", f"exception {exception.id[:12]}"), exception.state


def _versions(decision: Decision) -> Iterator[Fact]:
    yield (
        ("version", "policy"),
        f"{decision.policy_id}@{decision.policy_version} ({decision.policy_hash[:12]})",
    )
    yield ("version", "evaluator"), decision.evaluator_version
    yield ("version", "agent"), f"{decision.agent_id} {decision.agent_version}"
    yield ("version", "code"), decision.code_revision
    yield ("version", "manifest"), decision.manifest_hash[:12]
    yield ("version", "semantic model"), decision.semantic_model_version
    yield ("version", "topology"), decision.topology_hash[:12]


def _placed(name: str, gate: str | None) -> str:
    return f"{name} on {gate}" if gate else name
