"""What a product's `totals`, `order_by` and `limit` ask for, in the names of the report's fields."""

from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime
from decimal import Decimal
from math import isnan
from typing import Any, NamedTuple

from certification.values import quantity
from medallion_assets.semantics.report import Report, Row, heading
from medallion_assets.semantics.report_totals import Undefined

# The dimensions that a subtotal keeps.
Level = tuple[str, ...]
# The values of some of a row's dimensions, as `comparable` gives them.
GroupKey = tuple[Any, ...]

TOTAL = "Total"
TOTAL_SHOWN = "Total of the rows shown"
TOTAL_OF_ALL = "Total of all rows"
# The last digits of a sum of floats depend on the order of its rows, and must not decide a rank.
_RANKED_DIGITS = 12


class SortKey(NamedTuple):
    name: str
    descending: bool


class ReportLayout:
    def __init__(self, report: Report) -> None:
        consumer = report.product.consumer
        model = report.model
        names = {field.name.lower(): field.name for field in (*model.dimensions, *model.measures)}
        self._headings = {dimension.name: heading(dimension) for dimension in model.dimensions}
        self.dimensions = tuple(self._headings)
        self.limit = consumer.limit
        self.has_grand_total = () in consumer.totals

        self.order = []
        for text in consumer.order_by:
            name, *direction = text.lower().split()
            self.order.append(SortKey(names[name], direction == ["desc"]))

        # Each nested level lies inside the one before, so its subtotals can follow their own rows.
        self.nested: list[Level] = []
        # The other levels cut across those, and stand below all rows.
        self.crossing: list[Level] = []
        for listed in sorted(filter(None, consumer.totals), key=len):
            level = tuple(names[name.lower()] for name in listed)
            if not self.nested or set(level) > set(self.nested[-1]):
                self.nested.append(level)
            else:
                self.crossing.append(level)

    def order_of(self, level: Level) -> list[SortKey]:
        """The keys that the rows or subtotals of this level have a value for."""
        return [key for key in self.order if key.name in level or key.name not in self.dimensions]

    def subtotal_label(self, level: Level, *, is_cut: bool) -> str:
        """It names the level, so that an empty cell of such a dimension can only be a NULL."""
        label = f"Subtotal by {', '.join(self._headings[name] for name in level)}"
        return f"{label} (rows shown)" if is_cut else label


def left_out_label(rows: int) -> str:
    return f"Not shown: {quantity(rows, 'row')}"


def of_which_label(rows: int) -> str:
    """For the rows of one currency among those that are left out."""
    return f"Of which: {quantity(rows, 'row')}"


def comparable(value: Any) -> Any:
    """The value as a file shows it, in a form that can be sorted and hashed. None stays None."""
    if value is None or value == "" or isinstance(value, Undefined):
        return None
    if isinstance(value, float):
        return float("inf") if isnan(value) else value
    if isinstance(value, datetime) and value.tzinfo:
        return value.astimezone(UTC).replace(tzinfo=None)
    return value if isinstance(value, int | Decimal | date) else str(value)


def rank_of(value: Any) -> Any:
    """As `comparable`, for a key of `order_by`."""
    value = comparable(value)
    return float(f"{value:.{_RANKED_DIGITS}g}") if isinstance(value, float) else value


def group_key(row: Row, level: Sequence[str]) -> GroupKey:
    return tuple(comparable(row.get(name)) for name in level)


def grouped_by(rows: Iterable[Row], level: Sequence[str]) -> dict[GroupKey, list[Row]]:
    groups: dict[GroupKey, list[Row]] = {}
    for row in rows:
        groups.setdefault(group_key(row, level), []).append(row)
    return groups
