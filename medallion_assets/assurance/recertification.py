"""Which products need a new decision, and why. It keeps no state but their last bundles."""

from collections.abc import Collection
from datetime import datetime

from certification.records import Fingerprint, RecertificationTrigger, TriggerKind
from certification.triggers import reopen
from medallion_assets.assurance.facts.definition_facts import SUMMARY_SUBJECTS
from medallion_assets.assurance.facts.governance_facts import REGISTRY_SUBJECT
from medallion_assets.assurance.fingerprint import ProjectState
from medallion_assets.contracts.product import ProductSpec
from medallion_assets.lakehouse.workspace import Workspace
from resources import clock

Triggers = tuple[RecertificationTrigger, ...]
_DEFINITION_KINDS = (
    TriggerKind.CODE,
    TriggerKind.CONFIGURATION,
    TriggerKind.SEMANTIC_MODEL,
    TriggerKind.METRIC_CONTRACT,
    TriggerKind.SECURITY,
)


def due(workspace: Workspace, now: datetime, only: Collection[str] | None = None) -> dict[str, Triggers]:
    """The triggers of each product that needs a new decision. It starts no Spark and writes nothing."""
    state = ProjectState(workspace, now)
    triggers_by_product = {}
    for name, product in workspace.project.products.items():
        if only is not None and name not in only:
            continue
        if triggers := triggers_since(state, product):
            triggers_by_product[name] = triggers
    return triggers_by_product


def triggers_since(state: ProjectState, product: ProductSpec) -> Triggers:
    """What has happened since the product's last decision."""
    now = state.now
    predecessor = state.predecessor(product)
    if predecessor.lost:
        return (_last_bundle_trigger("gone", now),)
    if predecessor.is_damaged:
        return (_last_bundle_trigger("damaged", now),)

    fingerprint = state.fingerprint(product)
    last = predecessor.stored
    if last is None:
        return _first_triggers(product.product, fingerprint, now)
    triggers = _most_specific(reopen(last.decision, last.run.fingerprint, fingerprint, now))
    # Not `now`, since another process may have decided after that was read.
    if last.decision.evaluated_at > clock.now():
        return (*triggers, _last_bundle_trigger("dated in the future", now))
    return triggers


def _most_specific(triggers: Triggers) -> Triggers:
    """A summary of the definitions is named only if no single one is."""
    specific = tuple(trigger for trigger in triggers if trigger.subject not in SUMMARY_SUBJECTS)
    if any(trigger.kind in _DEFINITION_KINDS for trigger in specific):
        return specific
    return triggers


def _last_bundle_trigger(state: str, now: datetime) -> RecertificationTrigger:
    return RecertificationTrigger(
        kind=TriggerKind.INCIDENT, subject="the last bundle", before="sound", after=state, detected_at=now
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
