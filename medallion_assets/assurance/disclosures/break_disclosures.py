"""A reconciliation's breaks for the evaluator, and for the people who may see which groups they are in."""

from certification.breaks import Break, Breaks, BreakTotals
from medallion_assets.controls.measurement import FoundBreaks, GroupBreak, Measurement
from resources.evidence import EvidenceError, EvidenceReader


def breaks_record(dataset: str, found: FoundBreaks, gate: str | None, artifact: str) -> Breaks:
    """With no group's values."""
    return Breaks(
        dataset=dataset,
        gate=gate,
        count=found.count,
        sums=found.sums,
        since=found.since,
        artifact=artifact,
        listed=tuple(Break(group=each.group, difference=each.difference) for each in found.listed),
    )


def groups_of(totals: BreakTotals, evidence: EvidenceReader) -> tuple[GroupBreak, ...] | None:
    """The largest first. None if the artifact is lost."""
    try:
        found = Measurement.model_validate_json(evidence.artifact(totals.artifact)).breaks
    except (EvidenceError, ValueError):
        return None
    return found.listed if found else None
