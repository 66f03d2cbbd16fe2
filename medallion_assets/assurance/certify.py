"""Certifies a product: collect, decide, store, publish the page and alert."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from certification import Decision, evaluate
from certification.records import RecertificationTrigger
from medallion_assets.assurance.alerts import announce
from medallion_assets.assurance.collector import collect
from medallion_assets.assurance.fingerprint import Survey
from medallion_assets.assurance.keys import host_key
from medallion_assets.assurance.outbox import Outbox
from medallion_assets.assurance.page import render_page
from medallion_assets.workspace import Workspace
from resources.errors import UnavailableError
from resources.evidence import StoredDecision
from resources.storage import replacing

_A_MOMENT = timedelta(minutes=1)


def certify(
    workspace: Workspace, product_name: str, triggers: Sequence[RecertificationTrigger] = ()
) -> StoredDecision:
    """With no `triggers`, the decision records what has changed since the last one."""
    product, key = workspace.project.product(product_name), host_key(workspace)
    with workspace.storage.lock(f"product.{product_name}"):
        survey = Survey(workspace, datetime.now(UTC))
        workspace.evidence.remember(survey.governance.envelopes)
        given = collect(survey, product, triggers)
        stored = workspace.evidence.append(given, datetime.now(UTC), key)
        announce(workspace, stored)
        _publish(workspace, stored)
    Outbox(workspace).deliver()
    return stored


def what_if(workspace: Workspace, product_name: str, at: datetime) -> Decision:
    """The decision that the data and records, as they are now, would get at that time. It writes nothing."""
    product = workspace.project.product(product_name)
    reader = workspace if workspace.read_only else replace(workspace, read_only=True)
    is_past = at < datetime.now(UTC) - _A_MOMENT
    given = collect(Survey(reader, at), product)
    # Measuring takes time, and a question about the present must not find its own evidence postdated.
    return evaluate(given, at if is_past else max([at, *(result.observed_at for result in given.results)]))


def certificate_page(workspace: Workspace, product_name: str, sequence: int | None = None) -> Path:
    """The page of the decision with this number, or of the latest."""
    folder = workspace.project.root / "reports" / "certificates"
    return folder / product_name / f"{sequence:06}.html" if sequence else folder / f"{product_name}.html"


def _publish(workspace: Workspace, stored: StoredDecision) -> None:
    page = render_page(stored, workspace.evidence, stored.decision.evaluated_at)
    for sequence in (stored.sequence, None):
        path = certificate_page(workspace, stored.decision.product, sequence)
        try:
            with replacing(path) as draft:
                draft.write_text(page, encoding="utf-8")
        except OSError as error:
            raise UnavailableError(
                f"The decision is stored, but its page {path} can't be written: {error.strerror}."
            ) from error
