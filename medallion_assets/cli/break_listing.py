"""The groups that break, for `assay explain`. They hold row values, and so come from the artifacts."""

from collections.abc import Iterator
from typing import Any

from certification.breaks import BreaksOutcome
from certification.decision import Decision
from certification.values import plain, stamp
from medallion_assets.assurance.disclosures.break_disclosures import groups_of
from medallion_assets.assurance.escapes import printable
from medallion_assets.cli.summary import reconciliation_json
from resources.evidence import EvidenceReader

_GROUPS_SHOWN = 20


def with_groups_json(decision: Decision, evidence: EvidenceReader) -> list[dict[str, Any]]:
    """Each reconciliation with its `groups`, which is null if the artifact is lost."""
    return [
        reconciliation_json(outcome, decision) | {"groups": _groups_json(outcome, evidence)}
        for outcome in decision.reconciliations
    ]


def groups_text(decision: Decision, evidence: EvidenceReader) -> Iterator[str]:
    """A block of lines for each reconciliation that has breaks."""
    for outcome in decision.reconciliations:
        if outcome.count:
            lines = [f"  {printable(line)}" for line in _lines(outcome, evidence)]
            yield "\n".join([f"The breaks of {outcome.dataset}, the largest first", *lines])


def _groups_json(outcome: BreaksOutcome, evidence: EvidenceReader) -> list[dict[str, Any]] | None:
    groups = groups_of(outcome, evidence)
    if groups is None:
        return None
    return [
        {
            "by": each.values,
            "left_amount": plain(each.left_amount),
            "right_amount": plain(each.right_amount),
            "difference": plain(each.difference),
            "since": stamp(each.since),
            "covered": each.group in outcome.covered,
        }
        for each in groups
    ]


def _lines(outcome: BreaksOutcome, evidence: EvidenceReader) -> Iterator[str]:
    groups = groups_of(outcome, evidence)
    if groups is None:
        yield "The artifact that names them is lost."
        return
    for each in groups[:_GROUPS_SHOWN]:
        cover = "; an exception covers it" if each.group in outcome.covered else ""
        yield f"{each.in_words}; since {stamp(each.since)}{cover}"
    if outcome.count > _GROUPS_SHOWN:
        yield f"and {outcome.count - _GROUPS_SHOWN:,} more, which have `is_break` set in the table"
