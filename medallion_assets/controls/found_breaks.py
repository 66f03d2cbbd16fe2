"""The breaks of a reconciliation: which groups, how much money, and since when."""

from collections import defaultdict
from datetime import datetime
from decimal import Decimal

from certification.breaks import NO_CURRENCY
from medallion_assets.contracts.base import Model, digest
from medallion_assets.controls.currency_columns import is_currency_code
from medallion_assets.controls.measurement import MOST_FAILURES, FoundBreaks, GroupBreak
from medallion_assets.controls.side_comparison import SideComparison
from resources.engine import rows


class BreakAges(Model):
    """Since when each break of one version has been one."""

    since: dict[str, datetime] = {}
    unlisted_since: datetime | None = None

    @classmethod
    def of(cls, breaks: FoundBreaks) -> "BreakAges":
        since = {each.group: each.since for each in breaks.listed}
        return cls(since=since, unlisted_since=breaks.unlisted_since)


def find_breaks(comparison: SideComparison, earlier: BreakAges, now: datetime) -> FoundBreaks:
    """They come from the sides, so an edit of the table hides none.

    Where there are too many to list, a break counts as old as it could be.
    """
    count = comparison.totals["breaks"]
    if not count:
        return FoundBreaks()
    listed = []
    for found in comparison.first("is_break", MOST_FAILURES):
        group = digest({name.lower(): value for name, value in found["values"].items()})[:16]
        listed.append(
            GroupBreak(
                group=group,
                values=found["values"],
                left_amount=found["left_amount"],
                right_amount=found["right_amount"],
                difference=found["difference"],
                since=earlier.since.get(group) or earlier.unlisted_since or now,
            )
        )
    unlisted_since = None
    if count > len(listed):
        groups = {each.group for each in listed}
        no_longer_listed = [since for group, since in earlier.since.items() if group not in groups]
        unlisted_since = min([earlier.unlisted_since or now, *no_longer_listed])
    return FoundBreaks(
        count=count, sums=_sums(comparison), listed=tuple(listed), unlisted_since=unlisted_since
    )


def _sums(comparison: SideComparison) -> dict[str, Decimal]:
    sizes = comparison.groups.where("is_break").selectExpr("currency", "abs(difference) AS size")
    sums: dict[str, Decimal] = defaultdict(Decimal)
    for row in rows(sizes.groupBy("currency").sum("size")):
        sums[_currency_name(row["currency"])] += row["sum(size)"]
    return dict(sorted(sums.items()))


def _currency_name(currency: str | None) -> str:
    """It goes into the bundle. An ISO code gives no row away, but any other text might."""
    if currency is None:
        return NO_CURRENCY
    if is_currency_code(currency):
        return currency
    return f"in currency {digest(currency)[:6]}"
