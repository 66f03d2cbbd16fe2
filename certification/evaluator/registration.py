"""Step 1: the run, the product and its lineage are well formed, and are what the host registered."""

from collections import Counter
from collections.abc import Iterator, Sequence

from certification.decision import Finding, Label
from certification.evaluator.case import Case
from certification.evaluator.codes import Code
from certification.governance import Revocation
from certification.records import EvaluationInput, Gate, Subject
from certification.signatures import open_envelope
from certification.topology import downstream_of, registration
from certification.values import GateKind, Tier, digest, span, stamp


def validate(case: Case) -> list[Finding]:
    rules = (_run, _gaps, _identity, _registry, _edges, _ends, _paths, _versions, _records, _block)
    return [finding for rule in rules for finding in rule(case)]


def labels(given: EvaluationInput) -> tuple[Label, ...]:
    attested = Label.ROOT_ATTESTED if _signed_by_root(given) else Label.SELF_ATTESTED
    synthetic = given.product.synthetic or any(one.synthetic for one in given.authorities.authorities)
    return (attested, Label.SYNTHETIC) if synthetic else (attested,)


def _unfounded(
    case: Case,
    code: Code,
    check: str,
    message: str,
    expected: object,
    observed: object,
    gate: Gate | None = None,
) -> Finding:
    """A finding that leaves not even T1."""
    return case.finding(
        code, f"registration.{check}", message, expected=expected, observed=observed, tier=Tier.T1, gate=gate
    )


def _run(case: Case) -> Iterator[Finding]:
    run, policy = case.given.run, case.policy
    if (run.policy_id, run.policy_version) != (policy.id, policy.version):
        pinned, given = f"{run.policy_id}@{run.policy_version}", f"{policy.id}@{policy.version}"
        yield _unfounded(case, Code.RUN_INVALID, "run", "The run pinned another policy.", given, pinned)
    if run.started_at > case.at:
        message = "The run starts after the evaluation."
        yield _unfounded(case, Code.RUN_INVALID, "run", message, stamp(case.at), stamp(run.started_at))
    if case.at >= run.started_at + policy.decision_max_age:
        expected, observed = f"younger than {span(policy.decision_max_age)}", stamp(run.started_at)
        yield _unfounded(case, Code.RUN_EXPIRED, "run", "The run is too old.", expected, observed)


def _gaps(case: Case) -> Iterator[Finding]:
    for gap in case.given.gaps:
        yield case.finding(
            Code.INPUT_UNRESOLVED,
            "registration.input",
            gap.cause,
            expected="resolved",
            observed="unresolved",
            tier=max(gap.tier, Tier.T1),
        )


def _identity(case: Case) -> Iterator[Finding]:
    product = case.product
    facts = {
        "purpose": product.purpose.strip(),
        "owner": product.owner.strip(),
        "grain": product.grain,
        "source": product.sources,
        "consumer": product.consumer.strip(),
    }
    for name in (name for name, fact in facts.items() if not fact):
        yield _unfounded(
            case, Code.IDENTITY_INCOMPLETE, "identity", f"The product has no {name}.", name, "none"
        )
    for gate in (gate for gate in case.gates if not gate.owner.strip()):
        message = "The gate has no owner."
        yield _unfounded(case, Code.IDENTITY_INCOMPLETE, "identity", message, "owner", "none", gate)


def _signed_by_root(given: EvaluationInput) -> bool:
    if given.trust_root is None or given.registry_envelope is None:
        return False
    statement = open_envelope(given.registry_envelope)
    return statement is not None and (statement.signer, statement.record) == (
        given.trust_root,
        given.registry,
    )


def _registry(case: Case) -> Iterator[Finding]:
    given, registry = case.given, case.given.registry
    if registry is None or case.product.id not in registry.products:
        yield _unfounded(
            case, Code.NOT_REGISTERED, "registry", "The product is not registered.", "an entry", "none"
        )
        return
    if given.trust_root and not _signed_by_root(given):
        message = "The trust root did not sign this registry."
        yield _unfounded(
            case, Code.REGISTRY_UNTRUSTED, "registry", message, given.trust_root, "no such signature"
        )
    pinned, actual = registry.products[case.product.id], registration(case.product, given.gates)
    pins = {
        "topology": (pinned.topology_hash, actual.topology_hash),
        "criticality": (pinned.criticality, actual.criticality),
        "domain": (pinned.domain, actual.domain),
        "set of audiences and their rules": (_pairs(pinned.audiences), _pairs(actual.audiences)),
        "policy": (registry.policy_hash, digest(given.policy)),
        "list of authorities": (registry.authorities_hash, digest(given.authorities)),
    }
    for what, (expected, observed) in pins.items():
        if expected != observed:
            message = f"The {what} changed since it was registered."
            yield _unfounded(case, Code.REGISTRY_MISMATCH, "registry", message, expected, observed)


def _pairs(audiences: dict[str, str]) -> str:
    return _listed([f"{name!r}={rules}" for name, rules in sorted(audiences.items())])


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names) or "none"


def _edges(case: Case) -> Iterator[Finding]:
    gates = case.given.gates
    ids = Counter(gate.id for gate in gates)
    edges = Counter((gate.upstream, gate.downstream) for gate in gates)
    for gate in case.gates:
        if (times := max(ids[gate.id], edges[gate.upstream, gate.downstream])) > 1:
            message = "The gate's id or edge is declared more than once."
            yield _unfounded(case, Code.LINEAGE_AMBIGUOUS, "topology", message, 1, times, gate)
        reached = downstream_of(gate.downstream, gates)
        if gate.upstream in reached:
            message = "The gate lies on a cycle."
            yield _unfounded(case, Code.LINEAGE_AMBIGUOUS, "topology", message, "no cycle", "a cycle", gate)
        if case.product.consumer not in reached:
            message = "The gate does not lead to the product's consumer."
            yield _unfounded(
                case, Code.LINEAGE_INCOMPLETE, "topology", message, case.product.consumer, reached[-1], gate
            )


def _ends(case: Case) -> Iterator[Finding]:
    product, gates = case.product, case.gates
    roots = {gate.upstream for gate in gates} - {gate.downstream for gate in gates}
    declared = {
        "gates": (product.required_gates, {gate.id for gate in gates}),
        "sources": (product.sources, roots),
    }
    for what, (expected, observed) in declared.items():
        if set(expected) != observed or not observed:
            message = f"The lineage does not have exactly the {what} that the product declares."
            yield _unfounded(
                case,
                Code.LINEAGE_INCOMPLETE,
                "topology",
                message,
                _listed(expected),
                _listed(sorted(observed)),
            )
    last = {gate.kind for gate in gates if gate.downstream == product.consumer}
    if last != {GateKind.MART_TO_CONSUMER}:
        message, kinds = "The consumer is not behind a consumer gate.", _listed(sorted(last))
        yield _unfounded(case, Code.LINEAGE_INCOMPLETE, "topology", message, GateKind.MART_TO_CONSUMER, kinds)


def _paths(case: Case) -> Iterator[Finding]:
    """A path skips a kind exactly when the consumer can be reached with all gates of that kind removed."""
    for kind in case.policy.required_gates:
        others = [gate for gate in case.gates if gate.kind is not kind]
        for source in case.product.sources:
            if case.product.consumer in downstream_of(source, others):
                message = f"A path from {source} reaches the consumer with no {kind} gate."
                yield _unfounded(case, Code.LINEAGE_INCOMPLETE, "topology", message, kind, "skipped")


def _versions(case: Case) -> Iterator[Finding]:
    first_seen: dict[str, Subject] = {}
    for gate in case.gates:
        for name, subject in (
            (gate.upstream, gate.upstream_subject),
            (gate.downstream, gate.downstream_subject),
        ):
            if subject is None or subject.name != name or not subject.pinned:
                message = f"There is no version of {name} to certify."
                yield _unfounded(
                    case, Code.SUBJECT_MISSING, "versions", message, "a pinned version", "none", gate
                )
            elif first_seen.setdefault(name, subject) != subject:
                message = f"The gates pinned different states of {name}."
                yield _unfounded(
                    case,
                    Code.VERSIONS_INCONSISTENT,
                    "versions",
                    message,
                    first_seen[name].state,
                    subject.state,
                    gate,
                )


def _records(case: Case) -> Iterator[Finding]:
    """A record that can't be read might have been the revocation of this product's approval."""
    damaged = case.opened.count(None) + sum(one.signer is None for one in case.statements(Revocation))
    if damaged:
        yield case.finding(
            Code.RECORD_INVALID,
            "governance.records",
            "A signed record is damaged, so what it said is unknown.",
            expected=0,
            observed=damaged,
            tier=Tier.T3,
        )


def _block(case: Case) -> Iterator[Finding]:
    if reason := case.policy.blocked.get(case.product.id):
        yield case.finding(
            Code.POLICY_BLOCKED,
            "governance.policy",
            f"The policy blocks this product: {reason}",
            expected="not blocked",
            observed="blocked",
            tier=None,
        )
