"""Certifies a product: collect, decide, store, publish the page and alert."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from certification import Decision, evaluate
from certification.records import RecertificationTrigger
from medallion_assets.assurance.alerts.announcements import announce
from medallion_assets.assurance.alerts.outbox import Outbox
from medallion_assets.assurance.collector import collect
from medallion_assets.assurance.fingerprint import ProjectState
from medallion_assets.assurance.governance.keys import host_key
from medallion_assets.assurance.pages.page import render_page
from medallion_assets.lakehouse.workspace import Workspace
from resources import clock
from resources.errors import UnavailableError
from resources.evidence import StoredDecision
from resources.locations import Location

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
        # The store keeps copies of revocations and incidents, so that deleting their files undoes nothing.
        workspace.evidence.remember(state.governance.envelopes)
        evaluation_input = collect(state, product, triggers)
        stored = workspace.evidence.append(evaluation_input, clock.now(), key)
        announce(workspace, stored)
        _publish_page(workspace, stored)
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


def certificate_page(workspace: Workspace, product_name: str, sequence: int | None = None) -> Location:
    """The page of the decision with this number, or of the latest."""
    folder = workspace.root / "reports" / "certificates"
    if sequence:
        return folder / product_name / f"{sequence:06}.html"
    return folder / f"{product_name}.html"


def _publish_page(workspace: Workspace, stored: StoredDecision) -> None:
    page = render_page(stored, workspace.evidence, stored.decision.evaluated_at)
    numbered = certificate_page(workspace, stored.decision.product, stored.sequence)
    latest = certificate_page(workspace, stored.decision.product)
    for location in (numbered, latest):
        try:
            location.replace(page.encode())
        except OSError as error:
            cause = f"The decision is stored, but its page {location} can't be written: {error.strerror}."
            raise UnavailableError(cause) from error
