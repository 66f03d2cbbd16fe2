"""Which of two rows of a report comes first. The writer sorts by other code."""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from functools import cmp_to_key, partial
from itertools import pairwise
from typing import Any

from medallion_assets.semantics.report import Row
from medallion_assets.semantics.report_layout import (
    GroupKey,
    Level,
    ReportLayout,
    comparable,
    group_key,
    rank_of,
)


def beyond_limit(layout: ReportLayout, rows: Sequence[Row]) -> list[Row]:
    if layout.limit is None:
        return []
    rank = cmp_to_key(partial(_compare, layout, layout.dimensions))
    first = {id(row) for row in heapq.nsmallest(layout.limit, rows, key=rank)}
    return [row for row in rows if id(row) not in first]


def out_of_order(
    layout: ReportLayout, rows: Sequence[Row], subtotals: Mapping[tuple[Level, GroupKey], Row]
) -> Iterator[tuple[Row, Row]]:
    """Neighbours that should change places. Rows of different groups go by their subtotals."""
    for above, below in pairwise(rows):
        level = next(
            (each for each in layout.nested if group_key(above, each) != group_key(below, each)), None
        )
        if level is None:
            order = _compare(layout, layout.dimensions, above, below)
        else:
            one, other = (subtotals[level, group_key(row, level)] for row in (above, below))
            order = _compare(layout, level, one, other)
        if order > 0:
            yield above, below


def _compare(layout: ReportLayout, level: Level, one: Row, other: Row) -> int:
    """Negative if `one` comes first."""
    for key in layout.order_of(level):
        left = rank_of(one[key.name])
        right = rank_of(other[key.name])
        if left == right:
            continue
        if left is None or right is None:
            return 1 if left is None else -1
        return _sign(right, left) if key.descending else _sign(left, right)
    for name in level:
        left = comparable(one[name])
        right = comparable(other[name])
        if left == right:
            continue
        if left is None or right is None:
            return -1 if left is None else 1
        return _sign(left, right)
    return 0


def _sign(left: Any, right: Any) -> int:
    return -1 if left < right else 1
