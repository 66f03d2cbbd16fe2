"""Incidents and drills: the host opens one and alerts the owner, who signs the rest."""

import secrets
from collections.abc import Iterator
from datetime import datetime
from typing import Literal

from certification.governance import Incident, Role
from certification.redaction import pseudonym, redact_text
from medallion_assets.assurance.alerts.outbox import Alert, Outbox
from medallion_assets.assurance.governance.authorities import may
from medallion_assets.assurance.governance.keys import host_key
from medallion_assets.assurance.governance.signed_files import Governance, add_record
from medallion_assets.contracts.product import Product
from medallion_assets.controls.assurance_controls import IncidentTimeline
from medallion_assets.lakehouse.workspace import Workspace
from resources.errors import UsageError

Answer = Literal["acknowledged", "resolved"]


def open_incident(
    workspace: Workspace, product: Product, note: str, now: datetime, *, drill: bool
) -> Incident:
    """Needs no personal key, because raising the alarm can only lower a verdict."""
    incident = Incident(
        id=f"{'drill' if drill else 'incident'}-{now:%Y%m%d}-{secrets.token_hex(3)}",
        product=product.product,
        event="opened",
        drill=drill,
        note=workspace.project.redact(note),
        by="host",
        at=now,
    )
    key, outbox = host_key(workspace), Outbox(workspace)
    outbox.add(_alert(incident, product.owner))
    add_record(workspace, incident, key)
    outbox.deliver()
    return incident


def answer(
    product: Product, exercise: IncidentTimeline, event: Answer, by: str, note: str, now: datetime
) -> Incident:
    if event in exercise.steps:
        raise UsageError(f"{exercise.id} is {event} already.")
    if event == "resolved" and "acknowledged" not in exercise.steps:
        raise UsageError(
            f"{exercise.id} has not been acknowledged.",
            f"Run `assay incident acknowledge {exercise.id}` first.",
        )
    return Incident(
        id=exercise.id, product=product.product, event=event, drill=exercise.drill, note=note, by=by, at=now
    )


def exercises(workspace: Workspace, product: Product, governance: Governance) -> list[IncidentTimeline]:
    """The product's incidents and drills, oldest first."""
    events = sorted(_events(workspace, product, governance), key=lambda event: event.at)
    found = []
    for opening in (event for event in events if event.event == "opened"):
        steps: dict[str, datetime] = {event.event: event.at for event in events if event.id == opening.id}
        if sent := Outbox(workspace).sent(opening.id):
            steps["alerted"] = sent.attempts[-1].at
        found.append(
            IncidentTimeline(opening.id, opening.drill, dict(sorted(steps.items(), key=lambda step: step[1])))
        )
    return found


def _events(workspace: Workspace, product: Product, governance: Governance) -> Iterator[Incident]:
    """An answer counts only if an owner signed it, and it was not revoked."""
    owners = {
        (authority.public_key, authority.identity)
        for authority in workspace.project.authorities.authorities
        if may(authority, Role.OWNER, product.domain)
    }
    revoked = governance.revoked
    for statement in governance.statements(Incident):
        event = statement.record
        answered = (statement.signer, event.by) in owners and statement.id not in revoked
        if event.product == product.product and (answered or (event.event == "opened" and statement.signer)):
            yield event


def _alert(incident: Incident, owner: str) -> Alert:
    headline = "This is a drill" if incident.drill else "An incident is open"
    lines = (
        f"{headline} for {incident.product}. For {pseudonym(owner)}:",
        redact_text(incident.note),
        f"Run `assay incident acknowledge {incident.id}`, and then `assay incident resolve {incident.id}`.",
    )
    facts = {
        "event": "drill" if incident.drill else "incident",
        "product": incident.product,
        "owner": pseudonym(owner),
    }
    return Alert(
        id=incident.id, owner=owner, raised_at=incident.at, text="\n".join(filter(None, lines)), facts=facts
    )
