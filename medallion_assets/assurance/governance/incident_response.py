"""Incidents and drills: the host opens one and alerts the owner, who signs the rest."""

import secrets
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Literal

from certification.governance import Incident, Role
from certification.redaction import pseudonym, redact_text
from medallion_assets.assurance.alerts.outbox import Alert, Outbox
from medallion_assets.assurance.governance.authorities import may_sign
from medallion_assets.assurance.governance.keys import host_key
from medallion_assets.assurance.governance.signed_files import Governance, add_record
from medallion_assets.contracts.product import ProductSpec
from medallion_assets.controls.assurance_controls import IncidentTimeline
from medallion_assets.lakehouse.workspace import Workspace
from resources.errors import UsageError

Answer = Literal["acknowledged", "resolved"]
"""The steps of an incident that its owner signs."""


def open_incident(
    workspace: Workspace, product: ProductSpec, note: str, now: datetime, *, drill: bool
) -> Incident:
    """Needs no personal key, because raising the alarm can only lower a verdict."""
    kind = "drill" if drill else "incident"
    incident = Incident(
        id=f"{kind}-{now:%Y%m%d}-{secrets.token_hex(3)}",
        product=product.product,
        event="opened",
        drill=drill,
        note=workspace.project.redact(note),
        by="host",
        at=now,
    )
    key = host_key(workspace)
    outbox = Outbox(workspace)
    outbox.add(_alert(incident, product.owner))
    add_record(workspace, incident, key)
    outbox.deliver()
    return incident


def answer_record(
    product: ProductSpec, timeline: IncidentTimeline, event: Answer, by: str, note: str, now: datetime
) -> Incident:
    """The record of the incident's next step, ready to be signed. A step out of order is refused."""
    if event in timeline.steps:
        raise UsageError(f"{timeline.id} is {event} already.")
    if event == "resolved" and "acknowledged" not in timeline.steps:
        raise UsageError(
            f"{timeline.id} has not been acknowledged.",
            f"Run `assay incident acknowledge {timeline.id}` first.",
        )
    return Incident(
        id=timeline.id, product=product.product, event=event, drill=timeline.drill, note=note, by=by, at=now
    )


def incident_timelines(
    workspace: Workspace, product: ProductSpec, governance: Governance
) -> list[IncidentTimeline]:
    """The product's incidents and drills, oldest first."""
    records = sorted(_valid_records(workspace, product, governance), key=lambda record: record.at)
    openings = [record for record in records if record.event == "opened"]
    return [_timeline(workspace, opening, records) for opening in openings]


def _timeline(workspace: Workspace, opening: Incident, records: Sequence[Incident]) -> IncidentTimeline:
    steps: dict[str, datetime] = {record.event: record.at for record in records if record.id == opening.id}
    # Nobody signs that the owner was alerted. The outbox shows it, since the alert has the incident's id.
    if alert := Outbox(workspace).sent(opening.id):
        steps["alerted"] = alert.attempts[-1].at
    in_time_order = {step: steps[step] for step in sorted(steps, key=lambda step: steps[step])}
    return IncidentTimeline(opening.id, opening.drill, in_time_order)


def _valid_records(workspace: Workspace, product: ProductSpec, governance: Governance) -> Iterator[Incident]:
    """Any key may open an incident. An answer counts only if an owner signed it, and it was not revoked."""
    owners = {
        (authority.public_key, authority.identity)
        for authority in workspace.project.authorities.authorities
        if may_sign(authority, Role.OWNER, product.domain)
    }
    revoked = governance.revoked
    for statement in governance.statements(Incident):
        record = statement.record
        if record.product != product.product or not statement.signer:
            continue
        signed_by_owner = (statement.signer, record.by) in owners
        if record.event == "opened" or (signed_by_owner and statement.id not in revoked):
            yield record


def _alert(incident: Incident, owner: str) -> Alert:
    if incident.drill:
        event = "drill"
        headline = "This is a drill"
    else:
        event = "incident"
        headline = "An incident is open"

    lines = [f"{headline} for {incident.product}. For {pseudonym(owner)}:"]
    if note := redact_text(incident.note):
        lines.append(note)
    lines.append(
        f"Run `assay incident acknowledge {incident.id}`, and then `assay incident resolve {incident.id}`."
    )
    facts = {"event": event, "product": incident.product, "owner": pseudonym(owner)}
    return Alert(id=incident.id, owner=owner, raised_at=incident.at, text="\n".join(lines), facts=facts)
