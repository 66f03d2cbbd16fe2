"""Which products need a new decision, and why. It keeps no state but their last bundles."""

from collections.abc import Collection
from datetime import datetime

from certification.records import Fingerprint, RecertificationTrigger, TriggerKind
from certification.triggers import reopen
from medallion_assets.assurance.facts.governance_facts import REGISTRY_SUBJECT
from medallion_assets.assurance.fingerprint import ProjectState
from medallion_assets.lakehouse.workspace import Workspace
from resources.evidence import EvidenceError

Triggers = tuple[RecertificationTrigger, ...]


def due(workspace: Workspace, now: datetime, only: Collection[str] | None = None) -> dict[str, Triggers]:
    """The triggers of each product that needs a new decision. It starts no Spark and writes nothing."""
    state = ProjectState(workspace, now)
    triggers_by_product = {}
    for name, product in workspace.project.products.items():
        if only is not None and name not in only:
            continue
        if triggers := triggers_since(workspace, name, state.fingerprint(product), now):
            triggers_by_product[name] = triggers
    return triggers_by_product


def triggers_since(workspace: Workspace, product: str, fingerprint: Fingerprint, now: datetime) -> Triggers:
    """What has happened since the product's last decision."""
    try:
        links = workspace.evidence.links(product)
        last = workspace.evidence.read(links[-1]) if links else None
    except EvidenceError:
        return (_damaged_bundle_trigger(now),)
    if last is None:
        return _first_triggers(product, fingerprint, now)
    return reopen(last.decision, last.run.fingerprint, fingerprint, now)


def _damaged_bundle_trigger(now: datetime) -> RecertificationTrigger:
    return RecertificationTrigger(
        kind=TriggerKind.INCIDENT, subject="the last bundle", before="sound", after="damaged", detected_at=now
    )


def _first_triggers(product: str, fingerprint: Fingerprint, now: datetime) -> Triggers:
    """A product's first decision is due once it is registered, or one of its tables is built."""
    lineage = fingerprint[TriggerKind.LINEAGE]
    is_registered = REGISTRY_SUBJECT in lineage
    has_table = TriggerKind.SCHEMA in fingerprint
    if not is_registered and not has_table:
        return ()
    trigger = RecertificationTrigger(
        kind=TriggerKind.LINEAGE, subject=product, before=None, after=lineage[product], detected_at=now
    )
    return (trigger,)
