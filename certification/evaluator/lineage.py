"""Step 1, continued: the gates lead from every source to the consumer, through one chain of versions."""

from collections.abc import Iterable, Iterator

from certification.decision import Finding
from certification.evaluator.case import Case, Defect
from certification.evaluator.codes import Code
from certification.records import Gate, Subject
from certification.topology import downstream_of
from certification.values import GateKind, GateRole, Tier


def validate(case: Case) -> list[Finding]:
    """Any defect of the lineage withholds even T1."""
    findings = []
    for defect in (*_end_defects(case), *_path_defects(case)):
        findings.append(case.finding("registration.topology", defect, tier=Tier.T1))
    first_pinned: dict[str, Subject] = {}
    for gate in case.gates:
        for defect in _edge_defects(case, gate):
            findings.append(case.finding("registration.topology", defect, tier=Tier.T1, gate=gate))
        for defect in _version_defects(gate, first_pinned):
            findings.append(case.finding("registration.versions", defect, tier=Tier.T1, gate=gate))
    return findings


def unchecked_gates(case: Case) -> Iterator[Finding]:
    """A policy must have a T2 check for each kind of gate, but it may know nothing of a role."""
    for gate in case.gates:
        rules = case.policy.checks_for(gate.checked_as).values()
        if not any(rule.tier is Tier.T2 and rule.blocking for rule in rules):
            message = f"The policy in force has no blocking T2 check for a gate with the role {gate.role}."
            defect = Defect(Code.GATE_UNCHECKED, message, "a T2 check", "none")
            yield case.finding("registration.policy", defect, tier=Tier.T2, gate=gate)


def _end_defects(case: Case) -> Iterator[Defect]:
    """The lineage has the declared gates, starts at the declared sources, and ends in a consumer gate."""
    product = case.product
    gates = case.gates
    roots = {gate.upstream for gate in gates} - {gate.downstream for gate in gates}
    yield from _differs_from_declared("gates", product.required_gates, {gate.id for gate in gates})
    yield from _differs_from_declared("sources", product.sources, roots)
    last_kinds = {gate.kind for gate in gates if gate.downstream == product.consumer}
    if last_kinds != {GateKind.MART_TO_CONSUMER}:
        message = "The consumer is not behind a consumer gate."
        yield Defect(Code.LINEAGE_INCOMPLETE, message, GateKind.MART_TO_CONSUMER, _listed(last_kinds))


def _differs_from_declared(noun: str, declared: tuple[str, ...], actual: set[str]) -> Iterator[Defect]:
    # Having none is a defect even where none are declared.
    if not actual or actual != set(declared):
        message = f"The lineage does not have exactly the {noun} that the product declares."
        yield Defect(Code.LINEAGE_INCOMPLETE, message, _listed(declared), _listed(actual))


def _path_defects(case: Case) -> Iterator[Defect]:
    """A path skips a kind exactly when the consumer can be reached with all gates of that kind removed."""
    for kind in case.policy.required_gates:
        other_gates = [gate for gate in case.gates if gate.kind is not kind]
        for source in case.product.sources:
            if case.product.consumer in downstream_of(source, other_gates):
                message = f"A path from {source} reaches the consumer with no {kind} gate."
                yield Defect(Code.LINEAGE_INCOMPLETE, message, kind, "skipped")


def _edge_defects(case: Case, gate: Gate) -> Iterator[Defect]:
    # As given, since `case.gates` keeps only one gate for each id.
    gates = case.given.gates
    declarations = [other for other in gates if _same_id_or_edge(gate, other)]
    if len(declarations) > 1:
        message = "The gate's id or edge is declared more than once."
        yield Defect(Code.LINEAGE_AMBIGUOUS, message, 1, len(declarations))
    reached = downstream_of(gate.downstream, gates)
    if gate.upstream in reached:
        yield Defect(Code.LINEAGE_AMBIGUOUS, "The gate lies on a cycle.", "no cycle", "a cycle")
    consumer = case.product.consumer
    if consumer not in reached:
        yield Defect(
            Code.LINEAGE_INCOMPLETE, "The gate does not lead to the consumer.", consumer, reached[-1]
        )
    if not gate.owner.strip():
        yield Defect(Code.IDENTITY_INCOMPLETE, "The gate has no owner.", "owner", "none")


def _same_id_or_edge(gate: Gate, other: Gate) -> bool:
    return _edge(gate) == _edge(other) or gate.id == other.id


def _edge(gate: Gate) -> tuple[str, str, bool]:
    """A reconciliation that is also the mart has two edges into the report: its figures, and its breaks."""
    return gate.upstream, gate.downstream, gate.role is GateRole.RECONCILIATION_BREAKS


def _version_defects(gate: Gate, first_pinned: dict[str, Subject]) -> Iterator[Defect]:
    """`first_pinned` holds each asset's state as the first gate pinned it. This gate's are added to it."""
    ends = {gate.upstream: gate.upstream_subject, gate.downstream: gate.downstream_subject}
    for name, subject in ends.items():
        if subject is None or subject.name != name or not subject.pinned:
            message = f"There is no version of {name} to certify."
            yield Defect(Code.SUBJECT_MISSING, message, "a version", "none")
            continue
        earlier = first_pinned.setdefault(name, subject)
        if earlier != subject:
            message = f"The gates pinned different states of {name}."
            yield Defect(Code.VERSIONS_INCONSISTENT, message, earlier.state, subject.state)


def _listed(names: Iterable[str]) -> str:
    return ", ".join(sorted(names)) or "none"
