"""Whether a stored decision is still current. Every reader asks here, so that none shows a stale PASS.

A decision is not current once a later one has replaced it, its validity has ended, or something that it
rests on has changed. Finding that out starts no Spark and writes nothing.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum
from typing import TYPE_CHECKING

from certification.decision import Decision
from certification.records import RecertificationTrigger, TriggerKind
from certification.redaction import redact, redact_text
from certification.triggers import describe
from certification.values import Verdict
from resources.errors import AssayError
from resources.evidence import EvidenceError, EvidenceReader, StoredDecision

if TYPE_CHECKING:
    from medallion_assets.assurance.recertification import Triggers
    from medallion_assets.lakehouse.workspace import Workspace

PROJECT_DOES_NOT_LOAD = "the project's files do not load; `assay validate` lists the faults"

_NOT_IN_PROJECT = "the product is no longer in the project"
_RECORDS = (TriggerKind.APPROVAL, TriggerKind.EXCEPTION)
# The fingerprint has these only while they last.
_TROUBLES = (TriggerKind.SLO_BREACH, TriggerKind.ANOMALY, TriggerKind.FAILED_RUN, TriggerKind.FAILED_BACKFILL)
# For each subject of a monitoring trigger: the check that rests on it, and its state when all is well.
_MONITORED = {
    "sensors": ("assurance.monitoring", "healthy"),
    "alert routes": ("assurance.routing", "working"),
}


class Validity(StrEnum):
    """Whether a decision is current. Of the other three, the first that applies is given."""

    CURRENT = "current"
    REPLACED = "replaced"
    LAPSED = "lapsed"
    REOPENED = "reopened"


@dataclass(frozen=True)
class Standing:
    """A stored decision as it reads at one moment."""

    stored: StoredDecision
    checked_at: datetime
    replaced_by: int | None = None
    """The number of the decision that followed it."""
    reasons: tuple[str, ...] = ()
    """What it rests on and has changed since, in words."""
    triggers: "Triggers" = ()
    """All that calls for a new decision, also where this one still holds."""

    @property
    def validity(self) -> Validity:
        if self.replaced_by is not None:
            return Validity.REPLACED
        if self.stored.decision.lapsed(self.checked_at):
            return Validity.LAPSED
        if self.reasons:
            return Validity.REOPENED
        return Validity.CURRENT

    @property
    def is_current(self) -> bool:
        return self.validity is Validity.CURRENT

    @property
    def verdict(self) -> Verdict:
        return self.reading(self.stored.decision.verdict)

    def reading(self, decided: Verdict) -> Verdict:
        """How the verdict on the product, or on one of its gates, reads now."""
        if self.stored.decision.lapsed(self.checked_at):
            return Verdict.EXPIRED
        if self.reasons and decided.acceptable:
            return Verdict.NOT_PROVEN
        return decided

    def report(self) -> dict[str, object]:
        """The keys that every JSON document about a decision has."""
        return {
            "standing": self.validity.value,
            "reopened_by": list(self.reasons),
            "replaced_by": self.replaced_by,
        }

    def redacted(self) -> "Standing":
        """For readers who may not see people or paths."""
        stored = replace(self.stored, decision=redact(self.stored.decision))
        return replace(self, stored=stored, reasons=tuple(map(redact_text, self.reasons)), triggers=())


@dataclass(frozen=True)
class Undecided:
    """A product with no decision that can be read."""

    product: str
    damage: str = ""
    """Why its latest decision can't be read. Empty if it has none."""


def latest_standings(
    workspace: "Workspace", now: datetime, products: Collection[str]
) -> dict[str, Standing | Undecided]:
    """How the latest decision on each of these products stands. They need not be in the project any more."""
    # Here, since it brings all the pipelines, which `assay verify` must not wait for.
    from medallion_assets.assurance.recertification import due

    # The triggers come first. A decision that is stored meanwhile then reads as reopened, which is safe.
    try:
        triggers_of = due(workspace, now, products)
    except (AssayError, OSError) as error:
        cause = error.cause if isinstance(error, AssayError) else str(error)
        reason = f"what it rests on can't be read: {workspace.project.redact(cause)}"
        return {name: unconfirmed(workspace.evidence, name, now, reason) for name in products}

    standings = {}
    for name in products:
        if name in workspace.project.products:
            standings[name] = _after_triggers(workspace.evidence, name, now, triggers_of.get(name, ()))
        else:
            standings[name] = unconfirmed(workspace.evidence, name, now, _NOT_IN_PROJECT)
        if standings[name] == Undecided(name):
            standings[name] = Undecided(name, loss_of_decisions(workspace, name))
    return standings


def loss_of_decisions(workspace: "Workspace", product: str) -> str:
    """For a product with no decision in the evidence folder. Empty if it never had one."""
    from medallion_assets.assurance.continuity.witness import Predecessor

    if lost := Predecessor.of(workspace, product).lost:
        return f"Decision {lost.sequence} about {product} is no longer in the evidence folder."
    return ""


def standings_of(
    workspace: "Workspace", decisions: Iterable[StoredDecision], now: datetime
) -> list[Standing]:
    """How each of these decisions stands, whether or not it is its product's latest."""
    decisions = list(decisions)
    newest = {}
    for product in {stored.decision.product for stored in decisions}:
        newest[product] = workspace.evidence.links(product)[-1].sequence
    unreplaced = {one.decision.product for one in decisions if one.sequence == newest[one.decision.product]}
    latest = latest_standings(workspace, now, unreplaced) if unreplaced else {}
    return [standing_beside(stored, latest.get(stored.decision.product), now) for stored in decisions]


def unconfirmed(evidence: EvidenceReader, product: str, now: datetime, reason: str) -> Standing | Undecided:
    """The standing of the product's latest decision, where nothing can show that it still holds."""
    latest = _read_latest(evidence, product)
    if isinstance(latest, Undecided):
        return latest
    return Standing(latest, now, reasons=(reason,))


def replaced(stored: StoredDecision, now: datetime) -> Standing:
    """The standing of a decision that is known not to be the latest."""
    return Standing(stored, now, replaced_by=stored.sequence + 1)


def standing_beside(stored: StoredDecision, latest: Standing | Undecided | None, now: datetime) -> Standing:
    """`latest` is how its product's latest decision stands. None says that this one is older."""
    if isinstance(latest, Undecided):
        return Standing(stored, now, reasons=(latest.damage or "its bundle is gone",))
    if latest and latest.stored.sha256 == stored.sha256:
        return latest
    return replaced(stored, now)


def _read_latest(evidence: EvidenceReader, product: str) -> StoredDecision | Undecided:
    try:
        return evidence.latest(product) or Undecided(product)
    except EvidenceError as error:
        return Undecided(product, error.cause)


def _after_triggers(
    evidence: EvidenceReader, product: str, now: datetime, triggers: "Triggers"
) -> Standing | Undecided:
    latest = _read_latest(evidence, product)
    if isinstance(latest, Undecided):
        return latest
    # A deadline that has passed is no reason of its own: the decision has lapsed.
    changes = [trigger for trigger in triggers if not _is_passed_deadline(trigger, latest.decision, now)]
    reasons = [_in_words(trigger) for trigger in changes if not _is_harmless(trigger, latest.decision)]
    return Standing(latest, now, reasons=tuple(reasons), triggers=triggers)


def _is_passed_deadline(trigger: RecertificationTrigger, decision: Decision, now: datetime) -> bool:
    return trigger.kind is TriggerKind.DEADLINE and decision.lapsed(now)


def _is_harmless(trigger: RecertificationTrigger, decision: Decision) -> bool:
    """Whether the change can only raise the tier, or is in something that the decision does not rest on.

    A kind of trigger that is not named here always counts.
    """
    if trigger.kind in _TROUBLES:
        return trigger.after is None
    if trigger.kind in _RECORDS:
        return _is_harmless_record(trigger, decision)
    if trigger.kind is TriggerKind.INCIDENT:
        return _is_harmless_incident(trigger, decision)
    if trigger.kind is TriggerKind.MONITORING and trigger.subject in _MONITORED:
        check, healthy = _MONITORED[trigger.subject]
        return trigger.after == healthy or not _rests_on_check(decision, check)
    return False


def _is_harmless_record(trigger: RecertificationTrigger, decision: Decision) -> bool:
    """The subject is the start of a record's id."""
    is_newly_signed = trigger.before is None and trigger.after == "signed"
    if is_newly_signed:
        return True
    if not {trigger.before, trigger.after} <= {None, "signed", "revoked"}:
        return False
    return not any(record.startswith(trigger.subject) for record in decision.records_relied_on)


def _is_harmless_incident(trigger: RecertificationTrigger, decision: Decision) -> bool:
    """The state lists the steps that the incident or the drill has taken."""
    is_drill = trigger.subject.startswith("drill-")
    if trigger.before is None:
        return is_drill
    has_only_advanced = set(trigger.before.split(", ")) <= set((trigger.after or "").split(", "))
    if has_only_advanced:
        return True
    return is_drill and not _rests_on_check(decision, "assurance.incident")


def _rests_on_check(decision: Decision, name: str) -> bool:
    needed_tier = max(decision.tier, decision.target_tier)
    return any(check.check == name and check.tier <= needed_tier for check in decision.checks)


def _in_words(trigger: RecertificationTrigger) -> str:
    if trigger.kind in _RECORDS and trigger.after == "revoked":
        return f"{trigger.kind} {trigger.subject} was revoked"
    if trigger.kind is TriggerKind.INCIDENT and trigger.before is None:
        return f"{trigger.subject} was opened"
    if trigger.kind is TriggerKind.DATA_VERSION and trigger.subject.startswith("report."):
        return f"the files of {trigger.subject}, or what they are made from, changed"
    if trigger.kind is TriggerKind.DATA_VERSION and trigger.after == "entries lost":
        return f"{trigger.subject} has lost entries"
    if trigger.kind is TriggerKind.MONITORING and trigger.subject == "sensors":
        return "the sensors have stopped"
    if trigger.kind is TriggerKind.INCIDENT and trigger.subject == "the last bundle":
        return f"the last bundle is {trigger.after}"
    if trigger.kind is TriggerKind.CODE and trigger.subject == "assay":
        return "Assay's own code changed"
    return describe(trigger)
