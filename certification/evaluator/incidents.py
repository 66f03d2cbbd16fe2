"""Step 6: no incident is open, and the incident path has been exercised by a human."""

from datetime import datetime

from certification.decision import Finding
from certification.evaluator.case import Case
from certification.evaluator.codes import Code
from certification.governance import Incident, Role
from certification.values import Tier, span, stamp


def open_incidents(case: Case) -> list[Finding]:
    """Anyone can raise the alarm, but only an owner's signature ends it."""
    return [
        case.finding(
            Code.INCIDENT_OPEN,
            "assurance.open_incident",
            f"Incident {opening.id} has been open since {stamp(opening.at)}.",
            expected="resolved",
            observed="open",
            tier=max(case.policy.assurance.open_incident_withholds, Tier.T1),
        )
        for opening in _openings(case)
        if not opening.drill and not _answers(case, opening, "resolved", opening.at)
    ]


def exercised_until(case: Case) -> datetime | None:
    """When the latest incident that was acknowledged and then resolved stops counting."""
    resolutions = [
        resolved
        for opening in _openings(case)
        for acknowledged in _answers(case, opening, "acknowledged", opening.at)
        for resolved in _answers(case, opening, "resolved", acknowledged)
    ]
    return max(resolutions) + case.policy.assurance.drill_max_age if resolutions else None


def unexercised(case: Case) -> list[Finding]:
    until = exercised_until(case)
    if until and case.at < until:
        return []
    return [
        case.finding(
            Code.INCIDENT_UNEXERCISED,
            "assurance.exercise",
            "No recent incident or drill was acknowledged and resolved by an owner.",
            expected=f"one within {span(case.policy.assurance.drill_max_age)}",
            observed=f"the last counted until {stamp(until)}" if until else "none",
            tier=Tier.T4,
        )
    ]


def _openings(case: Case) -> list[Incident]:
    return [
        one.record
        for one in case.statements(Incident)
        if (one.record.product, one.record.event) == (case.product.id, "opened")
        and (one.signer or not one.record.drill)
    ]


def _answers(case: Case, opening: Incident, event: str, since: datetime) -> list[datetime]:
    return [
        one.record.at
        for one in case.statements(Incident)
        if (one.record.product, one.record.id, one.record.event) == (opening.product, opening.id, event)
        and since <= one.record.at <= case.at
        and one.id not in case.revoked
        and case.authorizes(one.signer, one.record.by, Role.OWNER)
    ]
