"""Step 6: no incident is open, and the incident path has been exercised by a human."""

from collections.abc import Iterable
from datetime import datetime

from certification.decision import Finding
from certification.evaluator.case import Case, Defect
from certification.evaluator.codes import Code
from certification.governance import Incident, Role
from certification.signatures import Statement
from certification.values import Tier, span, stamp


def openings(case: Case) -> list[Statement[Incident]]:
    """A real incident counts even if its signature does not hold. A drill earns a tier, so it needs one."""
    return [
        statement for statement in _events(case, "opened") if statement.signer or not statement.record.drill
    ]


def open_incidents(case: Case) -> list[Finding]:
    """Anyone can raise the alarm, but only an owner's signature ends it."""
    withheld = max(case.policy.assurance.open_incident_withholds, Tier.T1)
    findings = []
    for statement in openings(case):
        opening = statement.record
        if opening.drill or _response_times(case, opening, "resolved", since=opening.at):
            continue
        message = f"Incident {opening.id} has been open since {stamp(opening.at)}."
        defect = Defect(Code.INCIDENT_OPEN, message, "resolved", "open")
        findings.append(case.finding("assurance.open_incident", defect, tier=withheld))
    return findings


def exercised_until(case: Case, opened: Iterable[Statement[Incident]]) -> datetime | None:
    """When the latest of these incidents that was acknowledged and then resolved stops counting."""
    resolutions: list[datetime] = []
    for statement in opened:
        opening = statement.record
        for acknowledged_at in _response_times(case, opening, "acknowledged", since=opening.at):
            resolutions += _response_times(case, opening, "resolved", since=acknowledged_at)
    if not resolutions:
        return None
    return max(resolutions) + case.policy.assurance.drill_max_age


def unexercised(case: Case, until: datetime | None) -> list[Finding]:
    """A finding, unless an owner has recently seen an incident or a drill through."""
    if until is None:
        observed = "none"
    elif case.at >= until:
        observed = f"the last counted until {stamp(until)}"
    else:
        return []
    message = "No recent incident or drill was acknowledged and resolved by an owner."
    expected = f"one within {span(case.policy.assurance.drill_max_age)}"
    defect = Defect(Code.INCIDENT_UNEXERCISED, message, expected, observed)
    return [case.finding("assurance.exercise", defect, tier=Tier.T4)]


def _events(case: Case, event: str) -> list[Statement[Incident]]:
    return [
        statement
        for statement in case.statements(Incident)
        if statement.record.product == case.product.id and statement.record.event == event
    ]


def _response_times(case: Case, opening: Incident, event: str, *, since: datetime) -> list[datetime]:
    """When an owner signed this event of the incident, from `since` up to the evaluation."""
    times = []
    for statement in _events(case, event):
        response = statement.record
        if response.id != opening.id or statement.id in case.revoked:
            continue
        if since <= response.at <= case.at and case.authorizes(statement.signer, response.by, Role.OWNER):
            times.append(response.at)
    return times
