"""Certifies a product: collect, decide, store, publish the page and alert."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from certification import Decision, evaluate
from certification.records import RecertificationTrigger
from certification.signatures import public_key
from medallion_assets.assurance.alerts.announcements import announce
from medallion_assets.assurance.alerts.outbox import Outbox
from medallion_assets.assurance.collector import collect
from medallion_assets.assurance.continuity.witness import record_witness
from medallion_assets.assurance.fingerprint import ProjectState
from medallion_assets.assurance.governance.keys import host_key
from medallion_assets.assurance.governance.signed_files import remember
from medallion_assets.assurance.pages.publishing import refresh_pages
from medallion_assets.lakehouse.ownership import record_places
from medallion_assets.lakehouse.workspace import Workspace
from resources import clock
from resources.evidence import StoredDecision

# A what-if for a time at most this long ago asks about the present.
_PRESENT_MARGIN = timedelta(minutes=1)


def certify(
    workspace: Workspace, product_name: str, triggers: Sequence[RecertificationTrigger] = ()
) -> StoredDecision:
    """With no `triggers`, the decision records what has changed since the last one."""
    product = workspace.project.product(product_name)
    key = host_key(workspace)
    with workspace.storage.lock(f"product.{product_name}"):
        state = ProjectState(workspace, clock.now())
        remember(workspace, state.governance.envelopes)
        evaluation_input = collect(state, product, triggers, public_key(key))
        stored = workspace.evidence.append(
            evaluation_input, clock.now(), key, state.predecessor(product).lost
        )
        record_witness(workspace, stored)
        record_places(workspace.root, workspace.places)
        announce(workspace, stored)
        refresh_pages(workspace, [product_name])
    Outbox(workspace).deliver()
    return stored


def what_if(workspace: Workspace, product_name: str, at: datetime) -> Decision:
    """The decision that the data and records, as they are now, would get at that time. It writes nothing."""
    product = workspace.project.product(product_name)
    if not workspace.read_only:
        workspace = replace(workspace, read_only=True)
    is_past = at < clock.now() - _PRESENT_MARGIN
    evaluation_input = collect(ProjectState(workspace, at), product)
    if is_past:
        return evaluate(evaluation_input, at)
    # Measuring takes time, and a question about the present must not find its own evidence postdated.
    observation_times = [result.observed_at for result in evaluation_input.results]
    return evaluate(evaluation_input, max([at, *observation_times]))
