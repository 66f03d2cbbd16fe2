"""Tells each owner once when their part of a product gets worse, and once when it has recovered."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Literal

from pydantic import Field

from certification.decision import Decision, Finding
from certification.disclosures import NoteCode
from certification.policy import family
from certification.redaction import pseudonym, redact, redact_text
from certification.values import Verdict
from medallion_assets.assurance.alerts.outbox import Alert, Outbox
from medallion_assets.assurance.escapes import one_line
from medallion_assets.contracts.base import Model, digest
from medallion_assets.lakehouse.workspace import Workspace
from resources.evidence import EvidenceError, StoredDecision
from resources.locations import Location

_FINDINGS_SHOWN = 5
_ALERT_ID_LENGTH = 24

_AlertEvent = Literal["slo_breach", "worsened", "recovered", "anomaly", "restatement_due"]


class _OwnerStatus(Model):
    """An owner's part of a decision."""

    verdict: Verdict = Verdict.PASS
    breaches: frozenset[str] = frozenset()
    alerted: bool = False
    """Whether the owner was told of trouble, and not yet of its end."""


class _LastAnnouncement(Model):
    """The last decision of a product whose alerts were raised. The next one is compared with it."""

    format: int = 1
    bundle: str = ""
    owners: dict[str, _OwnerStatus] = Field(default={})
    anomalies: frozenset[str] = frozenset()
    restatements: frozenset[str] = frozenset()
    """The periods that are due, each with its revision."""


def flush(workspace: Workspace, now: datetime | None = None) -> list[Alert]:
    """Raises what a crash left unraised, sends what is due, and returns the alerts that still wait."""
    for product in workspace.project.products:
        # One product's damaged evidence must not hold up the alerts of the others.
        with suppress(EvidenceError):
            if _has_unannounced_decision(workspace, product):
                _announce_latest(workspace, product)
    return Outbox(workspace).deliver(now)


def announce(workspace: Workspace, stored: StoredDecision) -> None:
    """Puts the decision's alerts in the outbox. Doing so twice adds nothing."""
    product = stored.decision.product
    with workspace.storage.lock(f"alerts.{product}"):
        last = _read_last_announcement(workspace, product)
        findings_by_owner = _findings_by_owner(stored.decision)

        due = frozenset(f"{each.period} {each.revision}" for each in stored.decision.periods if each.changed)
        statuses = {}
        for owner in sorted({*last.owners, *findings_by_owner}):
            findings = findings_by_owner.get(owner, [])
            before = last.owners.get(owner, _OwnerStatus())
            after = _owner_status(findings)
            event = _event(before, after, is_first_decision=stored.sequence == 1)
            # Also where the product was worse already, and for each further period.
            if owner == stored.decision.owner and due - last.restatements:
                event = "restatement_due"
                findings = sorted(findings, key=lambda finding: finding.code != "RESTATEMENT_DUE")
            alerted = before.alerted
            if event:
                Outbox(workspace).add(_alert(workspace, stored, owner, event, findings))
                alerted = event != "recovered"
            statuses[owner] = after.model_copy(update={"alerted": alerted})

        anomalies = _announce_anomalies(workspace, stored, last.anomalies)
        announcement = _LastAnnouncement(
            bundle=stored.sha256, owners=statuses, anomalies=anomalies, restatements=due
        )
        _announcement_file(workspace, product).replace(announcement.model_dump_json().encode())


def _announce_anomalies(workspace: Workspace, stored: StoredDecision, told: frozenset[str]) -> frozenset[str]:
    """They change no verdict, so each is told by itself, once. Gives those that the decision notes."""
    decision = stored.decision
    gate_owners = {gate.id: gate.owner for gate in decision.gates}
    anomalies = set()
    for note in decision.notes:
        if note.code is not NoteCode.ANOMALY:
            continue
        anomaly = f"On {note.gate}, {redact_text(note.message)}"
        anomalies.add(anomaly)
        if anomaly not in told:
            owner = gate_owners.get(note.gate or "", decision.owner)
            text = f"{decision.product} rests on an unusual delivery. For {pseudonym(owner)}:\n"
            text += f"- {one_line(anomaly)}"
            alert = Alert(
                id=digest(stored.sha256, owner, anomaly)[:_ALERT_ID_LENGTH],
                owner=owner,
                raised_at=decision.evaluated_at,
                text=workspace.project.redact(text),
                facts=_alert_facts(stored, owner, "anomaly", findings=()),
            )
            Outbox(workspace).add(alert)
    return frozenset(anomalies)


def _has_unannounced_decision(workspace: Workspace, product: str) -> bool:
    links = workspace.evidence.links(product)
    if not links:
        return False
    return links[-1].sha256 != _read_last_announcement(workspace, product).bundle


def _announce_latest(workspace: Workspace, product: str) -> None:
    # The latest is looked up under the lock, so that an older decision is never announced after a newer one.
    with workspace.storage.lock(f"alerts.{product}"):
        latest = workspace.evidence.links(product)[-1]
        announce(workspace, workspace.evidence.read(latest))


def _findings_by_owner(decision: Decision) -> dict[str, list[Finding]]:
    """The findings are redacted, but the owners are not, because routes go by them."""
    if not decision.findings:
        return {}  # Saves redacting the whole decision.
    gate_owners = {gate.id: gate.owner for gate in decision.gates}
    findings_by_owner = defaultdict(list)
    for finding in redact(decision).findings:
        if finding.code == "LOAD_PENDING":
            continue  # Nobody has to act while the load is in time.
        owner = gate_owners.get(finding.gate or "", decision.owner)
        findings_by_owner[owner].append(finding)
    return findings_by_owner


def _owner_status(findings: Sequence[Finding]) -> _OwnerStatus:
    verdicts = [finding.verdict for finding in findings]
    worst = min(verdicts, key=lambda verdict: verdict.rank, default=Verdict.PASS)
    breaches = [f"{finding.check} on {finding.gate}" for finding in findings if _is_slo_breach(finding)]
    return _OwnerStatus(verdict=worst, breaches=frozenset(breaches))


def _is_slo_breach(finding: Finding) -> bool:
    if finding.code != "CHECK_FAILED":
        return False
    return family(finding.check) == "operations" or finding.check == "movement.completeness"


def _event(before: _OwnerStatus, after: _OwnerStatus, *, is_first_decision: bool) -> _AlertEvent | None:
    """What the owner must be told, if anything."""
    if after.breaches - before.breaches:
        return "slo_breach"
    # A first decision is compared with PASS, but one that starts as CONDITIONAL has not got worse.
    starts_acceptable = is_first_decision and after.verdict.acceptable
    if after.verdict.rank < before.verdict.rank and not starts_acceptable:
        return "worsened"
    if before.alerted and after.verdict.acceptable and after.verdict.rank > before.verdict.rank:
        return "recovered"
    return None


def _alert(
    workspace: Workspace, stored: StoredDecision, owner: str, event: _AlertEvent, findings: Sequence[Finding]
) -> Alert:
    decision = stored.decision
    shown = findings[:_FINDINGS_SHOWN]
    return Alert(
        id=digest(stored.sha256, owner)[:_ALERT_ID_LENGTH],
        owner=owner,
        raised_at=decision.evaluated_at,
        text=workspace.project.redact(_alert_text(decision, owner, event, shown)),
        facts=_alert_facts(stored, owner, event, shown),
    )


def _alert_facts(
    stored: StoredDecision, owner: str, event: _AlertEvent, findings: Sequence[Finding]
) -> dict[str, object]:
    decision = stored.decision
    return {
        "event": event,
        "product": decision.product,
        "tier": decision.tier,
        "verdict": decision.verdict,
        "labels": decision.labels,
        "owner": pseudonym(owner),
        "findings": [finding.model_dump(include={"code", "gate", "check", "impact"}) for finding in findings],
        "bundle_sha256": stored.sha256,
    }


def _alert_text(decision: Decision, owner: str, event: _AlertEvent, findings: Sequence[Finding]) -> str:
    state = f"{decision.product} is {decision.tier} {decision.verdict}"
    if event == "recovered":
        return f"Recovered: the gates of {pseudonym(owner)} are in order again. {state}."
    lines = [f"{state}. For {pseudonym(owner)}:"]
    for finding in findings:
        place = f" on {finding.gate}" if finding.gate else ""
        advice = one_line(f"{finding.message} {finding.remedy}")
        lines.append(f"- {finding.code}, {finding.check}{place}: {advice}")
    lines.append(f"Affected: {', '.join(findings[0].impact)}. See `assay explain {decision.product}`.")
    return "\n".join(lines)


def _announcement_file(workspace: Workspace, product: str) -> Location:
    return workspace.storage.ops("alerts") / "told" / f"{product}.json"


def _read_last_announcement(workspace: Workspace, product: str) -> _LastAnnouncement:
    """If the file is lost, owners hear of a lasting failure again, which is better than never."""
    try:
        return _LastAnnouncement.model_validate_json(_announcement_file(workspace, product).read_bytes())
    except (OSError, ValueError):
        return _LastAnnouncement()
