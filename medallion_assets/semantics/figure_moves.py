"""What differs between two sets of a report's figures."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal, localcontext
from typing import Any

from medallion_assets.semantics.figures import Figures
from medallion_assets.semantics.report import Row

_DIGITS = 80


@dataclass(frozen=True)
class FigureMove:
    """A value is None on the side that has no such row or measure."""

    dimensions: Row
    measure: str
    before: Any
    after: Any
    difference: Decimal | None
    """Of numbers, with a missing one taken as zero."""

    def report(self) -> dict[str, Any]:
        difference = None if self.difference is None else f"{self.difference:f}"
        return vars(self) | {"difference": difference}


NOTHING = Figures(dimensions=(), measures=(), numbers=(), recomputed=(), rows=[])
"""The figures of a product that is not there."""


def moved_figures(before: Figures, after: Figures, period: str | None = None) -> list[FigureMove]:
    """In the order of the later rows, and then the rows that are gone."""
    old_rows = _by_group(before, period)
    new_rows = _by_group(after, period)
    # A report with no measures still changes when a row comes or goes.
    measures = list(dict.fromkeys([*after.measures, *before.measures]))
    moves: list[FigureMove] = []
    for key, (dimensions, _) in (new_rows | old_rows).items():
        old = old_rows[key][1] if key in old_rows else {}
        new = new_rows[key][1] if key in new_rows else {}
        found = [_move(before, after, dimensions, name, old.get(name), new.get(name)) for name in measures]
        moves += filter(None, found)
        if not any(found) and (key in old_rows) != (key in new_rows):
            moves.append(FigureMove(dimensions, "(the row)", key in old_rows, key in new_rows, None))
    return moves


def moved_totals(before: Figures, after: Figures, period: str | None = None) -> Iterator[FigureMove]:
    """Of each period, or of one."""
    for name in [period] if period else dict.fromkeys([*before.periods, *after.periods]):
        for measure in dict.fromkeys([*after.measures, *before.measures]):
            old = before.totals_of(name, measure)
            new = after.totals_of(name, measure)
            for currency in old | new:
                where = {after.period or before.period or "period": name}
                if currency:
                    where["currency"] = currency
                if move := _move(before, after, where, measure, old.get(currency), new.get(currency)):
                    yield move


def _by_group(figures: Figures, period: str | None) -> dict[str, tuple[Row, Row]]:
    groups = {}
    for row in figures.named_rows(period):
        dimensions = {name: row[name] for name in figures.dimensions}
        groups[json.dumps(dimensions, sort_keys=True)] = (dimensions, row)
    return groups


def _move(before: Figures, after: Figures, where: Row, measure: str, old: Any, new: Any) -> FigureMove | None:
    if old == new or before.canonical(measure, old) == after.canonical(measure, new):
        return None
    old_number = Decimal(0) if old is None else before.number(measure, old)
    new_number = Decimal(0) if new is None else after.number(measure, new)
    if old_number is None or new_number is None:
        return FigureMove(where, measure, old, new, None)
    with localcontext(prec=_DIGITS):
        return FigureMove(where, measure, old, new, new_number - old_number)
