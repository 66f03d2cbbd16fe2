"""The breaks of a reconciliation: which groups, how much money, and since when."""

from collections import defaultdict
from datetime import datetime
from decimal import Decimal

from certification.breaks import NO_CURRENCY
from medallion_assets.contracts.base import Model, digest
from medallion_assets.contracts.datasets import CURRENCY_NAMES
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
    """Where the amount's currency is not known, groups of different currencies are still kept apart."""
    keys = [key for key, name in comparison.sides.keys.items() if name.lower() in CURRENCY_NAMES]
    of_group = keys[0] if keys else "NULL"
    is_mixed = "left_mixed OR right_mixed OR currencies_differ"
    sizes = comparison.groups.where("is_break").selectExpr(
        f"if({is_mixed}, NULL, currency) AS currency",
        f"upper(trim(CAST({of_group} AS STRING))) AS of_group",
        "abs(difference) AS size",
    )
    sums: dict[str, Decimal] = defaultdict(Decimal)
    for row in rows(sizes.groupBy("currency", "of_group").sum("size")):
        name = NO_CURRENCY
        if row["currency"]:
            name = _currency_name(row["currency"])
        elif row["of_group"]:
            name = f"in the groups of {_currency_name(row['of_group'])}"
        sums[name] += row["sum(size)"]
    return dict(sorted(sums.items()))


def _currency_name(currency: str) -> str:
    """It goes into the bundle. An ISO code gives no row away, but any other text might."""
    if is_currency_code(currency):
        return currency
    return f"currency-{digest(currency)[:6]}"
