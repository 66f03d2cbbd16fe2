"""Two stored decisions side by side, for `assay diff` and the agent."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from certification.difference import Change, diff
from certification.disclosures import Note, NoteCode
from certification.triggers import describe
from certification.values import document, stamp
from medallion_assets.assurance.standing import Standing, Validity
from resources.evidence import EvidenceReader, StoredDecision

Judge = Callable[[Sequence[StoredDecision]], list[Standing]]
"""Says how each of some stored decisions stands now."""

BREAK_CODES = (
    NoteCode.EVIDENCE_LOST,
    NoteCode.HOST_KEY_CHANGED,
    NoteCode.RECORDS_LOST,
    NoteCode.LAKEHOUSE_NEW,
    NoteCode.ORPHANED_TABLE,
)
"""The notes which say that a decision does not simply continue the one before it."""

# The width of the column that says what kind of change a line is about.
_ASPECT_WIDTH = 11


@dataclass(frozen=True)
class Comparison:
    """Two decisions of one product. There is none `before` its first, or before the first after a loss."""

    before: Standing | None
    after: Standing

    @property
    def changes(self) -> tuple[Change, ...]:
        if self.before is None:
            return ()
        return diff(self.before.stored.decision, self.after.stored.decision)

    @property
    def breaks(self) -> list[Note]:
        return [note for note in self.after.stored.decision.notes if note.code in BREAK_CODES]

    def redacted(self) -> "Comparison":
        if self.before is None:
            return Comparison(None, self.after.redacted())
        return Comparison(self.before.redacted(), self.after.redacted())

    def report(self) -> dict[str, Any]:
        """The comparison as JSON."""
        decision = self.after.stored.decision
        return {
            "product": decision.product,
            "from": decision_summary(self.before) if self.before else None,
            "to": decision_summary(self.after),
            "triggers": [document(trigger) for trigger in decision.triggers],
            "changes": [change.model_dump() for change in self.changes],
            "breaks": [document(note) for note in self.breaks],
        }

    def text(self) -> str:
        """The comparison for a terminal."""
        decision = self.after.stored.decision
        breaks = [_line("break", note.message) for note in self.breaks]
        if self.before is None:
            heading = f"{decision.product}: {_title(self.after)} has none before it to compare with."
            return "\n".join([heading, *breaks])

        lines = [f"{decision.product}: from {_title(self.before)} to {_title(self.after)}", *breaks]
        for trigger in decision.triggers:
            lines.append(_line("trigger", describe(trigger)))
        changes = self.changes
        for change in changes:
            transition = f"{change.before or 'none'} => {change.after or 'none'}"
            lines.append(_line(change.aspect, f"{change.subject}: {transition}"))
        if not changes:
            lines.append("  Nothing that they rest on differs.")
        return "\n".join(lines)


def compare(
    evidence: EvidenceReader, judge: Judge, product: str, older: str | None, newer: str | None
) -> Comparison:
    """Each is a decision's number or hash. By default, they are the latest and the one before it."""
    after = evidence.find(product, newer)
    follows_a_loss = any(note.code is NoteCode.EVIDENCE_LOST for note in after.decision.notes)
    is_stored = any(link.sha256 == after.previous for link in evidence.links(product))
    reference = older or after.previous
    if not reference or (follows_a_loss and not older and not is_stored):
        return Comparison(None, *judge([after]))
    return Comparison(*judge([evidence.find(product, reference), after]))


def decision_summary(standing: Standing) -> dict[str, Any]:
    """As JSON. `verdict` is the one that holds now."""
    stored = standing.stored
    decision = stored.decision
    return {
        "sequence": stored.sequence,
        "bundle_sha256": stored.sha256,
        "tier": decision.tier.value,
        "verdict": standing.verdict.value,
        "decided_verdict": decision.verdict.value,
        **standing.report(),
        "labels": [label.value for label in decision.labels],
        "evaluated_at": stamp(decision.evaluated_at),
        "valid_until": stamp(decision.valid_until),
    }


def _title(standing: Standing) -> str:
    stored = standing.stored
    state = f"{stored.decision.tier} {stored.decision.verdict}"
    if standing.verdict is not stored.decision.verdict:
        state += f", now {standing.verdict}"
    if standing.validity is Validity.REOPENED:
        state += ", reopened"
    return f"decision {stored.sequence} ({state})"


def _line(aspect: str, text: str) -> str:
    return f"  {aspect:{_ASPECT_WIDTH}}{text}"
