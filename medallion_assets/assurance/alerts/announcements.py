"""Tells each owner once when their part of a product gets worse, and once when it has recovered."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from pydantic import Field

from certification.decision import Decision, Finding
from certification.policy import family
from certification.redaction import pseudonym, redact
from certification.values import Verdict
from medallion_assets.assurance.alerts.outbox import Alert, Outbox
from medallion_assets.contracts.base import Model, digest
from medallion_assets.lakehouse.workspace import Workspace
from resources.evidence import EvidenceError, StoredDecision
from resources.locations import Location

_FINDINGS_SHOWN = 5


class _Standing(Model):
    """An owner's part of a decision."""

    verdict: Verdict = Verdict.PASS
    breaches: frozenset[str] = frozenset()
    alerted: bool = False
    """Whether the owner was told of trouble, and not yet of its end."""


class _Told(Model):
    format: int = 1
    bundle: str = ""
    owners: dict[str, _Standing] = Field(default={})


def flush(workspace: Workspace, now: datetime | None = None) -> list[Alert]:
    """Raises what a crash left unraised, sends what is due, and returns the alerts that still wait."""
    for product in workspace.project.products:
        with suppress(EvidenceError):
            if _unannounced(workspace, product):
                with workspace.storage.lock(f"alerts.{product}"):
                    announce(workspace, workspace.evidence.read(workspace.evidence.links(product)[-1]))
    return Outbox(workspace).deliver(now)


def announce(workspace: Workspace, stored: StoredDecision) -> None:
    """Puts the decision's alerts in the outbox. Doing so twice adds nothing."""
    product = stored.decision.product
    with workspace.storage.lock(f"alerts.{product}"):
        told, findings = _told(workspace, product), _findings_by_owner(stored.decision)
        owners = {}
        for owner in sorted({*told.owners, *findings}):
            before, after = told.owners.get(owner, _Standing()), _standing(findings[owner])
            event = _event(before, after, first=stored.sequence == 1)
            if event:
                Outbox(workspace).add(_alert(workspace, stored, owner, event, findings[owner]))
            owners[owner] = after.model_copy(
                update={"alerted": event != "recovered" if event else before.alerted}
            )
        _path(workspace, product).replace(
            _Told(bundle=stored.sha256, owners=owners).model_dump_json().encode()
        )


def _unannounced(workspace: Workspace, product: str) -> bool:
    links = workspace.evidence.links(product)
    return bool(links) and links[-1].sha256 != _told(workspace, product).bundle


def _findings_by_owner(decision: Decision) -> defaultdict[str, list[Finding]]:
    """The findings are redacted, but the owners are not, because routes go by them."""
    gates = {gate.id: gate.owner for gate in decision.gates}
    found = defaultdict(list)
    for finding in redact(decision).findings if decision.findings else ():
        found[gates.get(finding.gate or "", decision.owner)].append(finding)
    return found


def _standing(findings: Sequence[Finding]) -> _Standing:
    breaches = (
        f"{finding.check} on {finding.gate}"
        for finding in findings
        if finding.code == "CHECK_FAILED"
        and (family(finding.check) == "operations" or finding.check == "movement.completeness")
    )
    worst = min((finding.verdict for finding in findings), key=lambda one: one.rank, default=Verdict.PASS)
    return _Standing(verdict=worst, breaches=frozenset(breaches))


def _event(before: _Standing, after: _Standing, *, first: bool) -> str | None:
    if after.breaches - before.breaches:
        return "slo_breach"
    if after.verdict.rank < before.verdict.rank and not (first and after.verdict.acceptable):
        return "worsened"
    if before.alerted and after.verdict.acceptable and after.verdict.rank > before.verdict.rank:
        return "recovered"
    return None


def _alert(
    workspace: Workspace, stored: StoredDecision, owner: str, event: str, findings: Sequence[Finding]
) -> Alert:
    decision, shown = stored.decision, findings[:_FINDINGS_SHOWN]
    state = f"{decision.product} is {decision.tier} {decision.verdict}"
    if event == "recovered":
        lines = [f"Recovered: the gates of {pseudonym(owner)} are in order again. {state}."]
    else:
        lines = [f"{state}. For {pseudonym(owner)}:", *map(_line, shown)]
        lines.append(f"Affected: {', '.join(shown[0].impact)}. See `assay explain {decision.product}`.")
    facts = {
        "event": event,
        "product": decision.product,
        "tier": decision.tier,
        "verdict": decision.verdict,
        "labels": decision.labels,
        "owner": pseudonym(owner),
        "findings": [finding.model_dump(include={"code", "gate", "check", "impact"}) for finding in shown],
        "bundle_sha256": stored.sha256,
    }
    return Alert(
        id=digest(stored.sha256, owner)[:24],
        owner=owner,
        raised_at=decision.evaluated_at,
        text=workspace.project.redact("\n".join(lines)),
        facts=facts,
    )


def _line(finding: Finding) -> str:
    place = f" on {finding.gate}" if finding.gate else ""
    return f"- {finding.code}, {finding.check}{place}: {finding.message} {finding.remedy}"


def _path(workspace: Workspace, product: str) -> Location:
    return workspace.storage.ops("alerts") / "told" / f"{product}.json"


def _told(workspace: Workspace, product: str) -> _Told:
    """If this is lost, owners hear of a standing failure again, which is better than never."""
    try:
        return _Told.model_validate_json(_path(workspace, product).read_bytes())
    except (OSError, ValueError):
        return _Told()
