"""Which breaks a new exception is for."""

from decimal import Decimal

from certification.decision import Decision
from certification.values import quantity
from medallion_assets.assurance.disclosures.break_disclosures import groups_of
from medallion_assets.controls.measurement import GroupBreak
from resources.errors import DataError, UsageError
from resources.evidence import EvidenceReader


def breaks_to_cover(latest: Decision | None, gate: str | None, evidence: EvidenceReader) -> list[GroupBreak]:
    """Those of the latest decision that no exception covers. If all are covered, all, so as to renew them."""
    outcomes = latest.reconciliations if latest else ()
    outcome = next((each for each in outcomes if each.gate == gate and each.count), None)
    if outcome is None:
        raise UsageError(
            "The latest decision shows no break there, and an exception covers only breaks that it names.",
            "Run `assay run`, and sign for the breaks that it finds.",
        )
    groups = groups_of(outcome, evidence)
    if groups is None:
        raise DataError(
            "The artifact that names the breaks is lost.", "Run `assay certify` to measure again."
        )
    if len(groups) < outcome.count:
        raise UsageError(
            f"There are {outcome.count:,} breaks, and exceptions can cover at most {len(groups):,}.",
            "Correct the side that is wrong, or reconcile by fewer columns.",
        )
    uncovered = [each for each in groups if each.group not in outcome.covered]
    return uncovered or list(groups)


def bound_for(breaks: list[GroupBreak], stated: Decimal | None) -> Decimal:
    """The bound counts breaks. Each one's amount is bound by itself."""
    if stated is not None and stated < len(breaks):
        raise UsageError(
            f"The bound is a number of breaks, and this exception is for {quantity(len(breaks), 'break')}.",
            "Leave out --bound. Each break is covered up to the amount that it has now.",
        )
    return Decimal(len(breaks))
