"""Step 1: the run and the product are well formed, and are what the host registered."""

from collections.abc import Iterator

from certification.decision import Finding, Label
from certification.evaluator.case import Case, Defect
from certification.evaluator.codes import Code
from certification.governance import Registry, Revocation
from certification.records import EvaluationInput
from certification.signatures import open_envelope
from certification.topology import registration
from certification.values import Tier, digest, span, stamp


def validate(case: Case) -> list[Finding]:
    return [
        *(case.unfounded("registration.run", defect) for defect in _run(case)),
        *(case.unfounded("registration.identity", defect) for defect in _identity(case)),
        *(case.unfounded("registration.registry", defect) for defect in _registry(case.given)),
        *_gaps(case),
        *_records(case),
        *_block(case),
    ]


def labels(given: EvaluationInput) -> tuple[Label, ...]:
    attested = Label.ROOT_ATTESTED if _signed_by_root(given) else Label.SELF_ATTESTED
    synthetic = given.product.synthetic or any(one.synthetic for one in given.authorities.authorities)
    return (attested, Label.SYNTHETIC) if synthetic else (attested,)


def _run(case: Case) -> Iterator[Defect]:
    run, policy = case.given.run, case.policy
    if (run.policy_id, run.policy_version) != (policy.id, policy.version):
        pinned, given = f"{run.policy_id}@{run.policy_version}", f"{policy.id}@{policy.version}"
        yield Code.RUN_INVALID, "The run pinned another policy.", given, pinned
    started = stamp(run.started_at)
    if run.started_at > case.at:
        yield Code.RUN_INVALID, "The run starts after the evaluation.", stamp(case.at), started
    if case.at >= run.started_at + policy.decision_max_age:
        yield (
            Code.RUN_EXPIRED,
            "The run is too old.",
            f"younger than {span(policy.decision_max_age)}",
            started,
        )


def _identity(case: Case) -> Iterator[Defect]:
    product = case.product
    facts = {
        "purpose": product.purpose.strip(),
        "owner": product.owner.strip(),
        "grain": product.grain,
        "source": product.sources,
        "consumer": product.consumer.strip(),
    }
    for name, fact in facts.items():
        if not fact:
            yield Code.IDENTITY_INCOMPLETE, f"The product has no {name}.", name, "none"


def _registry(given: EvaluationInput) -> Iterator[Defect]:
    if given.registry is None or given.product.id not in given.registry.products:
        yield Code.NOT_REGISTERED, "The product is not registered.", "an entry", "none"
        return
    if given.trust_root and not _signed_by_root(given):
        message = "The trust root did not sign this registry."
        yield Code.REGISTRY_UNTRUSTED, message, given.trust_root, "no such signature"
    for what, (pinned, actual) in _pins(given, given.registry).items():
        if pinned != actual:
            yield Code.REGISTRY_MISMATCH, f"The {what} changed since it was registered.", pinned, actual


def _pins(given: EvaluationInput, registry: Registry) -> dict[str, tuple[object, object]]:
    pinned, actual = registry.products[given.product.id], registration(given.product, given.gates)
    return {
        "topology": (pinned.topology_hash, actual.topology_hash),
        "criticality": (pinned.criticality, actual.criticality),
        "domain": (pinned.domain, actual.domain),
        "policy": (registry.policy_hash, digest(given.policy)),
        "list of authorities": (registry.authorities_hash, digest(given.authorities)),
    } | {
        f"access of audience {name}": (pinned.audiences.get(name), actual.audiences.get(name))
        for name in sorted(pinned.audiences.keys() | actual.audiences.keys())
    }


def _signed_by_root(given: EvaluationInput) -> bool:
    if given.trust_root is None or given.registry_envelope is None:
        return False
    statement = open_envelope(given.registry_envelope)
    return (
        statement is not None and statement.signer == given.trust_root and statement.record == given.registry
    )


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
