"""Which products need a new decision, and why. Their last bundles are the only memory that it needs."""

from collections.abc import Collection
from datetime import datetime

from certification.records import Fingerprint, RecertificationTrigger, TriggerKind
from certification.triggers import reopen
from medallion_assets.assurance.fingerprint import ProjectState
from medallion_assets.lakehouse.workspace import Workspace
from resources.evidence import EvidenceError

Triggers = tuple[RecertificationTrigger, ...]


def due(workspace: Workspace, now: datetime, only: Collection[str] | None = None) -> dict[str, Triggers]:
    """Starts no Spark and writes nothing."""
    survey = ProjectState(workspace, now)
    found = {
        name: triggers_since(workspace, name, survey.fingerprint(product), now)
        for name, product in workspace.project.products.items()
        if only is None or name in only
    }
    return {name: triggers for name, triggers in found.items() if triggers}


def triggers_since(workspace: Workspace, product: str, fingerprint: Fingerprint, now: datetime) -> Triggers:
    """What has happened since the product's last decision."""
    try:
        links = workspace.evidence.links(product)
        last = workspace.evidence.read(links[-1]) if links else None
    except EvidenceError:
        return (_single(TriggerKind.INCIDENT, "the last bundle", "sound", "damaged", now),)
    if last:
        return reopen(last.decision, last.run.fingerprint, fingerprint, now)
    if "registry" in fingerprint[TriggerKind.LINEAGE] or TriggerKind.SCHEMA in fingerprint:
        return (_single(TriggerKind.LINEAGE, product, None, fingerprint[TriggerKind.LINEAGE][product], now),)
    return ()


def _single(
    kind: TriggerKind, subject: str, before: str | None, after: str, now: datetime
) -> RecertificationTrigger:
    return RecertificationTrigger(kind=kind, subject=subject, before=before, after=after, detected_at=now)
