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

_A_MOMENT = timedelta(minutes=1)


def certify(
    workspace: Workspace, product_name: str, triggers: Sequence[RecertificationTrigger] = ()
) -> StoredDecision:
    """With no `triggers`, the decision records what has changed since the last one."""
    product, key = workspace.project.product(product_name), host_key(workspace)
    with workspace.storage.lock(f"product.{product_name}"):
        survey = ProjectState(workspace, clock.now())
        workspace.evidence.remember(survey.governance.envelopes)
        given = collect(survey, product, triggers)
        stored = workspace.evidence.append(given, clock.now(), key)
        announce(workspace, stored)
        _publish(workspace, stored)
    Outbox(workspace).deliver()
    return stored


def what_if(workspace: Workspace, product_name: str, at: datetime) -> Decision:
    """The decision that the data and records, as they are now, would get at that time. It writes nothing."""
    product = workspace.project.product(product_name)
    reader = workspace if workspace.read_only else replace(workspace, read_only=True)
    is_past = at < clock.now() - _A_MOMENT
    given = collect(ProjectState(reader, at), product)
    # Measuring takes time, and a question about the present must not find its own evidence postdated.
    return evaluate(given, at if is_past else max([at, *(result.observed_at for result in given.results)]))


def certificate_page(workspace: Workspace, product_name: str, sequence: int | None = None) -> Location:
    """The page of the decision with this number, or of the latest."""
    folder = workspace.root / "reports" / "certificates"
    return folder / product_name / f"{sequence:06}.html" if sequence else folder / f"{product_name}.html"


def _publish(workspace: Workspace, stored: StoredDecision) -> None:
    page = render_page(stored, workspace.evidence, stored.decision.evaluated_at)
    for sequence in (stored.sequence, None):
        path = certificate_page(workspace, stored.decision.product, sequence)
        try:
            path.replace(page.encode())
        except OSError as error:
            raise UnavailableError(
                f"The decision is stored, but its page {path} can't be written: {error.strerror}."
            ) from error
