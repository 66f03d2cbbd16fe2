"""Step 1, continued: the gates lead from every source to the consumer, through one chain of versions."""

from collections.abc import Iterable, Iterator

from certification.decision import Finding
from certification.evaluator.case import Case, Defect
from certification.evaluator.codes import Code
from certification.records import Gate, Subject
from certification.topology import downstream_of
from certification.values import GateKind


def validate(case: Case) -> list[Finding]:
    findings = [case.unfounded("registration.topology", defect) for defect in (*_ends(case), *_paths(case))]
    first_seen: dict[str, Subject] = {}
    for gate in case.gates:
        findings += [case.unfounded("registration.topology", one, gate) for one in _edge(case, gate)]
        findings += [
            case.unfounded("registration.versions", one, gate) for one in _versions(gate, first_seen)
        ]
    return findings


def _ends(case: Case) -> Iterator[Defect]:
    product, gates = case.product, case.gates
    roots = {gate.upstream for gate in gates} - {gate.downstream for gate in gates}
    declared = {
        "gates": (product.required_gates, {gate.id for gate in gates}),
        "sources": (product.sources, roots),
    }
    for what, (expected, observed) in declared.items():
        if set(expected) != observed or not observed:
            message = f"The lineage does not have exactly the {what} that the product declares."
            yield Code.LINEAGE_INCOMPLETE, message, _listed(expected), _listed(observed)
    last = {gate.kind for gate in gates if gate.downstream == product.consumer}
    if last != {GateKind.MART_TO_CONSUMER}:
        message = "The consumer is not behind a consumer gate."
        yield Code.LINEAGE_INCOMPLETE, message, GateKind.MART_TO_CONSUMER, _listed(last)


def _paths(case: Case) -> Iterator[Defect]:
    """A path skips a kind exactly when the consumer can be reached with all gates of that kind removed."""
    for kind in case.policy.required_gates:
        others = [gate for gate in case.gates if gate.kind is not kind]
        for source in case.product.sources:
            if case.product.consumer in downstream_of(source, others):
                message = f"A path from {source} reaches the consumer with no {kind} gate."
                yield Code.LINEAGE_INCOMPLETE, message, kind, "skipped"


def _edge(case: Case, gate: Gate) -> Iterator[Defect]:
    gates, edge = case.given.gates, (gate.upstream, gate.downstream)
    times = sum(other.id == gate.id or (other.upstream, other.downstream) == edge for other in gates)
    if times > 1:
        yield Code.LINEAGE_AMBIGUOUS, "The gate's id or edge is declared more than once.", 1, times
    reached = downstream_of(gate.downstream, gates)
    if gate.upstream in reached:
        yield Code.LINEAGE_AMBIGUOUS, "The gate lies on a cycle.", "no cycle", "a cycle"
    if (consumer := case.product.consumer) not in reached:
        yield Code.LINEAGE_INCOMPLETE, "The gate does not lead to the consumer.", consumer, reached[-1]
    if not gate.owner.strip():
        yield Code.IDENTITY_INCOMPLETE, "The gate has no owner.", "owner", "none"


def _versions(gate: Gate, first_seen: dict[str, Subject]) -> Iterator[Defect]:
    ends = {gate.upstream: gate.upstream_subject, gate.downstream: gate.downstream_subject}
    for name, subject in ends.items():
        if subject is None or subject.name != name or not subject.pinned:
            yield Code.SUBJECT_MISSING, f"There is no version of {name} to certify.", "a version", "none"
        elif (earlier := first_seen.setdefault(name, subject)) != subject:
            message = f"The gates pinned different states of {name}."
            yield Code.VERSIONS_INCONSISTENT, message, earlier.state, subject.state


def _listed(names: Iterable[str]) -> str:
    return ", ".join(sorted(names)) or "none"
