"""Two stored decisions side by side, for `assay diff` and the agent."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from certification.difference import Change, diff
from certification.redaction import redact
from certification.triggers import describe
from certification.values import document, stamp
from resources.evidence import EvidenceReader, StoredDecision

# The width of the column that says what kind of change a line is about.
_ASPECT_WIDTH = 11


@dataclass(frozen=True)
class Comparison:
    """Two decisions of one product. There is none `before` its first."""

    before: StoredDecision | None
    after: StoredDecision

    @property
    def changes(self) -> tuple[Change, ...]:
        if self.before is None:
            return ()
        return diff(self.before.decision, self.after.decision)

    def redacted(self) -> "Comparison":
        if self.before is None:
            return Comparison(None, _redacted(self.after))
        return Comparison(_redacted(self.before), _redacted(self.after))

    def report(self, now: datetime) -> dict[str, Any]:
        """The comparison as JSON."""
        return {
            "product": self.after.decision.product,
            "from": decision_summary(self.before, now) if self.before else None,
            "to": decision_summary(self.after, now),
            "triggers": [document(trigger) for trigger in self.after.decision.triggers],
            "changes": [change.model_dump() for change in self.changes],
        }

    def text(self, now: datetime) -> str:
        """The comparison for a terminal."""
        product = self.after.decision.product
        if self.before is None:
            return f"{product}: {_title(self.after, now)} has none before it to compare with."

        lines = [f"{product}: from {_title(self.before, now)} to {_title(self.after, now)}"]
        for trigger in self.after.decision.triggers:
            lines.append(_line("trigger", describe(trigger)))
        changes = self.changes
        for change in changes:
            transition = f"{change.before or 'none'} => {change.after or 'none'}"
            lines.append(_line(change.aspect, f"{change.subject}: {transition}"))
        if not changes:
            lines.append("  Nothing that they rest on differs.")
        return "\n".join(lines)


def compare(evidence: EvidenceReader, product: str, older: str | None, newer: str | None) -> Comparison:
    """Each is a decision's number or hash. By default, they are the latest and the one before it."""
    after = evidence.find(product, newer)
    reference = older or after.previous
    if not reference:
        return Comparison(None, after)
    return Comparison(evidence.find(product, reference), after)


def decision_summary(stored: StoredDecision, now: datetime) -> dict[str, Any]:
    """As JSON. `verdict` is the one that holds `now`, and is EXPIRED once the decision has lapsed."""
    decision = stored.decision
    return {
        "sequence": stored.sequence,
        "bundle_sha256": stored.sha256,
        "tier": decision.tier.value,
        "verdict": decision.verdict_at(now).value,
        "decided_verdict": decision.verdict.value,
        "labels": [label.value for label in decision.labels],
        "evaluated_at": stamp(decision.evaluated_at),
        "valid_until": stamp(decision.valid_until),
    }


def _redacted(stored: StoredDecision) -> StoredDecision:
    return replace(stored, decision=redact(stored.decision))


def _title(stored: StoredDecision, now: datetime) -> str:
    state = f"{stored.decision.tier} {stored.decision.verdict}"
    if stored.decision.lapsed(now):
        state += ", now EXPIRED"
    return f"decision {stored.sequence} ({state})"


def _line(aspect: str, text: str) -> str:
    return f"  {aspect:{_ASPECT_WIDTH}}{text}"
