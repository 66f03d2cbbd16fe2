"""Adds to completeness each bank statement that does not follow the one before it."""

from decimal import Decimal

from medallion_assets.controls.measurement import MOST_FAILURES, Control
from medallion_assets.lakehouse.deliveries import TrackerState
from medallion_assets.sources.statements import continuity


def with_statement_gaps(by_dates: Control, tracker: TrackerState) -> Control:
    """`by_dates` is the control as the calendar alone gives it."""
    gaps = continuity.gaps(tracker.live)
    if not gaps:
        return by_dates
    newest = gaps[-1]
    detail = f"In {newest.file}, a statement of {newest.day} {newest.fault}"
    names = [f"{gap.day} in {gap.file}" for gap in gaps[-MOST_FAILURES:]]
    return by_dates.model_copy(
        update={
            "observed": (by_dates.observed or Decimal(0)) + len(gaps),
            "detail": f"{by_dates.detail} {detail}" if by_dates.observed else detail,
            "failures": (*(by_dates.failures or ()), *dict.fromkeys(names)),
            "awaited_until": None,
        }
    )
