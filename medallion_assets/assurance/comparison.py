"""Two stored decisions side by side, for `assay diff` and the agent."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from certification.difference import Change, diff
from certification.redaction import redact
from certification.triggers import describe
from certification.values import document, stamp
from resources.evidence import EvidenceReader, StoredDecision


@dataclass(frozen=True)
class Comparison:
    before: StoredDecision | None
    after: StoredDecision

    @property
    def changes(self) -> tuple[Change, ...]:
        return diff(self.before.decision, self.after.decision) if self.before else ()

    def redacted(self) -> "Comparison":
        before = self.before and replace(self.before, decision=redact(self.before.decision))
        return Comparison(before, replace(self.after, decision=redact(self.after.decision)))

    def report(self, now: datetime) -> dict[str, Any]:
        return {
            "product": self.after.decision.product,
            "from": brief(self.before, now) if self.before else None,
            "to": brief(self.after, now),
            "triggers": [document(trigger) for trigger in self.after.decision.triggers],
            "changes": [change.model_dump() for change in self.changes],
        }

    def text(self, now: datetime) -> str:
        product = self.after.decision.product
        if self.before is None:
            return f"{product}: {_title(self.after, now)} has none before it to compare with."
        lines = [f"{product}: from {_title(self.before, now)} to {_title(self.after, now)}"]
        lines += [f"  {'trigger':11}{describe(trigger)}" for trigger in self.after.decision.triggers]
        lines += [
            f"  {change.aspect:11}{change.subject}: {change.before or 'none'} => {change.after or 'none'}"
            for change in self.changes
        ] or ["  Nothing that they rest on differs."]
        return "\n".join(lines)


def compare(evidence: EvidenceReader, product: str, older: str | None, newer: str | None) -> Comparison:
    """By default, the latest decision and the one before it."""
    after = evidence.find(product, newer)
    reference = older or after.previous
    return Comparison(evidence.find(product, reference) if reference else None, after)


def brief(stored: StoredDecision, now: datetime) -> dict[str, Any]:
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


def _title(stored: StoredDecision, now: datetime) -> str:
    state = f"{stored.decision.tier} {stored.decision.verdict}"
    return f"decision {stored.sequence} ({state}{', now EXPIRED' if stored.decision.lapsed(now) else ''})"
