"""What each audience's file holds: its rows in order with their totals, or the figures of a template."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from operator import itemgetter
from typing import Any

from medallion_assets.contracts.product import ROW_TYPE
from medallion_assets.contracts.template_spec import CellAddress, Template
from medallion_assets.pipelines.writers.report_files import fits_a_cell
from medallion_assets.semantics import report_layout
from medallion_assets.semantics.report import Report, Row, visible
from medallion_assets.semantics.report_layout import Level, ReportLayout, group_key, grouped_by, rank_of
from medallion_assets.semantics.report_totals import Totals, Undefined, figure_of_no_rows
from resources.errors import DataError


def arranged(report: Report, mart_rows: list[Row], totals: Totals) -> dict[str, list[Row]]:
    """Each audience's rows. A total has its label under `ROW_TYPE`, and only its level's dimensions."""
    consumer = report.product.consumer
    if not consumer.has_total_rows and not consumer.order_by:
        return {audience: visible(mart_rows, audience) for audience in consumer.audiences}

    layout = ReportLayout(report)
    tables = {
        audience: _AudienceTable(layout, visible(mart_rows, audience), totals.currency_dimension)
        for audience in consumer.audiences
    }
    pending = [each for table in tables.values() for each in table.pending]
    figures = totals.from_mart([covered for _, covered in pending])
    for (total, _), found in zip(pending, figures, strict=True):
        total.update(found)
    return {
        audience: list(table.rows([field.name for field in report.fields(audience)]))
        for audience, table in tables.items()
    }


def cell_figures(
    report: Report, template: Template, mart_rows: list[Row], totals: Totals
) -> dict[str, dict[CellAddress, Any]]:
    """Each audience's figure for each cell. It is None where the cell is to be empty."""
    conditions = template.conditions
    covered: dict[tuple[str, str | None], list[Row]] = defaultdict(list)
    for audience in report.product.consumer.audiences:
        for row in visible(mart_rows, audience):
            covered[audience, None].append(row)
            for index in row.get("_meets", ()):
                covered[audience, conditions[index]].append(row)
    figures = dict(zip(covered, totals.from_mart(list(covered.values())), strict=True))

    files: dict[str, dict[CellAddress, Any]] = defaultdict(dict)
    for audience in report.product.consumer.audiences:
        fields = report.fields(audience)
        for key, cell in template.cells.items():
            measure = report.measure(cell.measure)
            if measure not in fields:
                figure = None
            elif (audience, cell.where) in figures:
                figure = figures[audience, cell.where][measure.name]
            else:
                figure = figure_of_no_rows(report, audience, cell)
            # As text, it would be left out of the template's own sums.
            if isinstance(figure, int | float | Decimal) and not fits_a_cell(figure):
                cause = f"The figure of {measure.name} for {key} is no number of at most 15 digits."
                raise DataError(cause, "Give the measure a `scale`, so that a cell can hold it.")
            files[audience][CellAddress.parse(key)] = figure
    return files


class _AudienceTable:
    """It is made in two steps, so that one query can work out the totals of all audiences."""

    def __init__(self, layout: ReportLayout, rows: list[Row], currency_dimension: str | None) -> None:
        self._layout = layout
        # Each total, still with no figures, and the rows that it covers.
        self.pending: list[tuple[Row, list[Row]]] = []
        ranked = self._sorted(rows, layout.dimensions)
        self._shown = ranked[: layout.limit]
        left_out = ranked[len(self._shown) :]

        self._subtotals = {}
        for level in (*layout.nested, *layout.crossing):
            label = layout.subtotal_label(level, is_cut=bool(left_out))
            groups = grouped_by(self._shown, level)
            self._subtotals[level] = {key: self._total(label, group, level) for key, group in groups.items()}

        self._total_shown = None
        self._left_out = None
        self._left_out_by_currency = []
        self._grand_total = None
        if left_out:
            self._left_out = self._total(report_layout.left_out_label(len(left_out)), left_out)
        if left_out and currency_dimension:
            for group in grouped_by(left_out, [currency_dimension]).values():
                label = report_layout.of_which_label(len(group))
                self._left_out_by_currency.append(self._total(label, group, (currency_dimension,)))
        if layout.has_grand_total and left_out:
            self._total_shown = self._total(report_layout.TOTAL_SHOWN, self._shown)
            self._grand_total = self._total(report_layout.TOTAL_OF_ALL, rows)
        elif layout.has_grand_total and rows:
            self._grand_total = self._total(report_layout.TOTAL, rows)

    def rows(self, fields: Sequence[str]) -> Iterator[Row]:
        yield from self._with_subtotals(self._shown, self._layout.nested)
        for level in self._layout.crossing:
            yield from self._sorted(list(self._subtotals[level].values()), level)
        if self._total_shown:
            yield self._total_shown
        if self._left_out:
            yield self._left_out
            # Money that has no one total is still counted, currency by currency.
            if any(self._left_out.get(name) is Undefined.MIXED for name in fields):
                yield from self._left_out_by_currency
        if self._grand_total:
            yield self._grand_total

    def _total(self, label: str, covered: list[Row], level: Level = ()) -> Row:
        total = {ROW_TYPE: label} | {name: covered[0][name] for name in level}
        self.pending.append((total, covered))
        return total

    def _with_subtotals(self, rows: list[Row], levels: Sequence[Level]) -> Iterator[Row]:
        """Groups stand in the order of their subtotals, each with its rows above its subtotal."""
        if not levels:
            yield from rows
            return
        level, *inner = levels
        groups = grouped_by(rows, level)
        for subtotal in self._sorted([self._subtotals[level][key] for key in groups], level):
            yield from self._with_subtotals(groups[group_key(subtotal, level)], inner)
            yield subtotal

    def _sorted(self, rows: list[Row], level: Level) -> list[Row]:
        """Sorting is stable, so it goes from the weakest key to the strongest."""
        for name in reversed(level):
            rows = _by_value(rows, name, report_layout.comparable, descending=False, nulls_first=True)
        for key in reversed(self._layout.order_of(level)):
            rows = _by_value(rows, key.name, rank_of, descending=key.descending, nulls_first=False)
        return rows


def _by_value(
    rows: list[Row], name: str, value_of: Callable[[Any], Any], *, descending: bool, nulls_first: bool
) -> list[Row]:
    nulls = []
    valued = []
    for row in rows:
        value = value_of(row[name])
        if value is None:
            nulls.append(row)
        else:
            valued.append((value, row))
    valued.sort(key=itemgetter(0), reverse=descending)
    others = [row for _, row in valued]
    return nulls + others if nulls_first else others + nulls
