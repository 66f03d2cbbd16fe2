"""The facts about the registry, the trust root and the signed records."""

from collections.abc import Iterator

from certification import values
from certification.closings import DeliverySignature, PeriodSignature
from certification.governance import Approval, PolicyException, Registry, RemovalConsent
from certification.records import TriggerKind
from certification.signatures import Signable
from medallion_assets.assurance.facts.fact import Fact
from medallion_assets.assurance.governance.incident_response import incident_timelines
from medallion_assets.assurance.governance.signed_files import SHORT_ID_LENGTH, Governance
from medallion_assets.assurance.short_hashes import short_hash
from medallion_assets.contracts.product import ProductSpec
from medallion_assets.lakehouse.workspace import Workspace

REGISTRY_SUBJECT = "registry"
"""Only the fingerprint of a registered product has a lineage fact with this subject."""
_TRIGGERS: dict[type[Signable], TriggerKind] = {
    Approval: TriggerKind.APPROVAL,
    PolicyException: TriggerKind.EXCEPTION,
    RemovalConsent: TriggerKind.EXCEPTION,
    PeriodSignature: TriggerKind.APPROVAL,
    DeliverySignature: TriggerKind.APPROVAL,
}


def registration_facts(product: ProductSpec, governance: Governance) -> Iterator[Fact]:
    """The product's entry in the registry, who vouches for the registry, and what could not be read."""
    registry = governance.registry
    if registry and product.product in registry.products:
        yield Fact(TriggerKind.LINEAGE, REGISTRY_SUBJECT, registration_hash(registry, product.product))
    if governance.trust_root:
        trusted = short_hash(governance.trust_root, governance.registry_envelope, registry)
        yield Fact(TriggerKind.SECURITY, "trust root", trusted)
    if governance.gaps:
        causes = [gap.cause for gap in governance.gaps]
        yield Fact(TriggerKind.CONFIGURATION, "unreadable input", short_hash(causes))


def record_facts(workspace: Workspace, product: ProductSpec, governance: Governance) -> Iterator[Fact]:
    """What people signed. `governance` must hold this product's records only."""
    revoked = governance.revoked
    for model, kind in _TRIGGERS.items():
        for statement in governance.statements(model):
            state = "revoked" if statement.id in revoked else "signed"
            yield Fact(kind, statement.id[:SHORT_ID_LENGTH], state)
    if governance.damaged:
        yield Fact(TriggerKind.APPROVAL, "damaged records", str(governance.damaged))
    for timeline in incident_timelines(workspace, product, governance):
        yield Fact(TriggerKind.INCIDENT, timeline.id, ", ".join(timeline.steps))


def registration_hash(registry: Registry, product: str) -> str:
    """Of all that the registry pins for this product."""
    entry_hash = values.digest(registry.products[product])
    return short_hash(entry_hash, registry.policy_hash, registry.authorities_hash)
