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
    findings = []
    for defect in _run_defects(case):
        findings.append(case.finding("registration.run", defect, tier=Tier.T1))
    for defect in _identity_defects(case):
        findings.append(case.finding("registration.identity", defect, tier=Tier.T1))
    for defect in _registry_defects(case):
        findings.append(case.finding("registration.registry", defect, tier=Tier.T1))
    findings.extend(_unresolved_inputs(case))
    findings.extend(_damaged_records(case))
    findings.extend(_policy_block(case))
    return findings


def labels(given: EvaluationInput) -> tuple[Label, ...]:
    """Who vouches for the registry, and whether the product or any trusted key is a demonstration."""
    attested = Label.SELF_ATTESTED
    if _signed_by_root(given):
        attested = Label.ROOT_ATTESTED
    has_synthetic_key = any(authority.synthetic for authority in given.authorities.authorities)
    if given.product.synthetic or has_synthetic_key:
        return (attested, Label.SYNTHETIC)
    return (attested,)


def _run_defects(case: Case) -> Iterator[Defect]:
    run = case.given.run
    policy = case.policy
    if run.policy_id != policy.id or run.policy_version != policy.version:
        in_force = f"{policy.id}@{policy.version}"
        pinned = f"{run.policy_id}@{run.policy_version}"
        yield Defect(Code.RUN_INVALID, "The run pinned another policy.", in_force, pinned)
    started = stamp(run.started_at)
    if run.started_at > case.at:
        yield Defect(Code.RUN_INVALID, "The run starts after the evaluation.", stamp(case.at), started)
    if case.at >= run.started_at + policy.decision_max_age:
        expected = f"younger than {span(policy.decision_max_age)}"
        yield Defect(Code.RUN_EXPIRED, "The run is too old.", expected, started)


def _identity_defects(case: Case) -> Iterator[Defect]:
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
            yield Defect(Code.IDENTITY_INCOMPLETE, f"The product has no {name}.", name, "none")


def _registry_defects(case: Case) -> Iterator[Defect]:
    given = case.given
    if given.registry is None or given.product.id not in given.registry.products:
        yield Defect(Code.NOT_REGISTERED, "The product is not registered.", "an entry", "none")
        return
    if given.trust_root and not _signed_by_root(given):
        message = "The trust root did not sign this registry."
        yield Defect(Code.REGISTRY_UNTRUSTED, message, given.trust_root, "no such signature")
    for name, pinned, actual in _pinned_facts(case, given.registry):
        if pinned != actual:
            message = f"The {name} changed since it was registered."
            yield Defect(Code.REGISTRY_MISMATCH, message, pinned, actual)


def _pinned_facts(case: Case, registry: Registry) -> Iterator[tuple[str, object, object]]:
    """Each fact that the registry pins: its name, its registered value and its present value."""
    pinned = registry.products[case.product.id]
    actual = registration(case.product, case.given.gates)
    yield "topology", pinned.topology_hash, actual.topology_hash
    yield "criticality", pinned.criticality, actual.criticality
    yield "domain", pinned.domain, actual.domain
    yield "policy", registry.policy_hash, case.policy_hash
    yield "list of authorities", registry.authorities_hash, digest(case.given.authorities)
    for name in sorted(pinned.audiences.keys() | actual.audiences.keys()):
        yield f"access of audience {name}", pinned.audiences.get(name), actual.audiences.get(name)


def _signed_by_root(given: EvaluationInput) -> bool:
    if given.trust_root is None or given.registry_envelope is None:
        return False
    statement = open_envelope(given.registry_envelope)
    if statement is None:
        return False
    return statement.signer == given.trust_root and statement.record == given.registry


def _unresolved_inputs(case: Case) -> Iterator[Finding]:
    for gap in case.given.gaps:
        defect = Defect(Code.INPUT_UNRESOLVED, gap.cause, "resolved", "unresolved")
        yield case.finding("registration.input", defect, tier=max(gap.tier, Tier.T1))


def _damaged_records(case: Case) -> Iterator[Finding]:
    """A record that can't be read might have been the revocation of this product's approval."""
    unsigned = [revocation for revocation in case.statements(Revocation) if revocation.signer is None]
    damaged = case.unreadable_records + len(unsigned)
    if damaged:
        message = "A signed record is damaged, so what it said is unknown."
        defect = Defect(Code.RECORD_INVALID, message, 0, damaged)
        yield case.finding("governance.records", defect, tier=Tier.T3)


def _policy_block(case: Case) -> Iterator[Finding]:
    """A block decides the verdict, and leaves the tier as it is proven."""
    if reason := case.policy.blocked.get(case.product.id):
        message = f"The policy blocks this product: {reason}"
        defect = Defect(Code.POLICY_BLOCKED, message, "not blocked", "blocked")
        yield case.finding("governance.policy", defect, tier=None)
