"""The total rows of one audience's table: those that it owes, those that it has, and the order of it all."""

from collections.abc import Iterator, Sequence
from decimal import Decimal

from certification.disclosures import RemovalKind
from medallion_assets.contracts.product import ROW_TYPE
from medallion_assets.contracts.semantic_spec import Measure
from medallion_assets.controls import row_order
from medallion_assets.controls.audience_file import AudienceFile, named
from medallion_assets.controls.due_totals import DueTotal
from medallion_assets.controls.measurement import RemovedRows, by_currency
from medallion_assets.semantics import report_layout
from medallion_assets.semantics.report import Report, Row
from medallion_assets.semantics.report_layout import GroupKey, Level, group_key, grouped_by
from medallion_assets.semantics.report_totals import Undefined, is_amount


class TotalRows:
    """Make it, work out the figures of `due`, and then ask for faults."""

    def __init__(self, report: Report, file: AudienceFile, currency_dimension: str | None) -> None:
        self._report = report
        self._file = file
        self._layout = layout = file.layout
        self._measures = [field for field in file.fields if isinstance(field, Measure)]
        self.due: list[DueTotal] = []
        # The file's total rows that nothing has claimed yet, by label and dimensions.
        self._unclaimed = grouped_by(file.total_rows, (ROW_TYPE, *layout.dimensions))
        self._missing: list[DueTotal] = []

        left_out = file.unlisted
        left_out_ids = set(map(id, left_out))
        self._shown = [row for row in file.due_rows if id(row) not in left_out_ids]
        self._subtotals: dict[tuple[Level, GroupKey], DueTotal] = {}
        for level in (*layout.nested, *layout.crossing):
            label = layout.subtotal_label(level, is_cut=bool(left_out))
            for key, group in grouped_by(self._shown, level).items():
                self._subtotals[level, key] = self._claim(label, group, level)

        if layout.has_grand_total and left_out:
            self._claim(report_layout.TOTAL_SHOWN, self._shown)
            self._claim(report_layout.TOTAL_OF_ALL, file.due_rows)
        elif layout.has_grand_total and self._shown:
            self._claim(report_layout.TOTAL, self._shown)

        self._left_out = None
        self._by_currency: dict[str | None, DueTotal] = {}
        if left_out:
            self._left_out = self._claim(report_layout.left_out_label(len(left_out)), left_out)
        if left_out and currency_dimension:
            for (currency,), group in grouped_by(left_out, [currency_dimension]).items():
                label = report_layout.of_which_label(len(group))
                self._by_currency[currency] = self._claim(label, group, (currency_dimension,))

    def wrong_rows(self) -> Iterator[str]:
        """Those that are missing, and those that are there too often or for no reason."""
        optional = [] if self._mixed_measures() else list(self._by_currency.values())
        for total in self._missing:
            if total not in optional:
                yield f"{total.place} is missing"
        for (label, *values), rows in self._unclaimed.items():
            if rows:
                yield f"{_place(label, [value for value in values if value is not None])} should not be there"

    def wrong_order(self) -> Iterator[str]:
        layout = self._layout
        if not layout.order:
            return
        # By the mart's values, so that a wrong figure is one fault and not two.
        expected = {group_key(row, layout.dimensions): row for row in self._shown}
        keys = [group_key(row, layout.dimensions) for row in self._file.rows]
        rows = [expected[key] for key in keys if key in expected]
        subtotals = {key: total.covered[0] | total.figures for key, total in self._subtotals.items()}
        for pair in row_order.out_of_order(layout, rows, subtotals):
            above, below = (named(group_key(row, layout.dimensions)) for row in pair)
            yield f"{above} stands above {below}"
        yield from self._stray_subtotals()

    def removal(self) -> RemovedRows | None:
        """What the limit leaves out, with those amounts that the audience may see."""
        if self._left_out is None:
            return None
        amounts = {}
        mixed = self._mixed_measures()
        for name in (measure.name for measure in self._measures if is_amount(measure)):
            figures = {name: self._left_out.figures[name]}
            if name in mixed:
                figures = {
                    by_currency(name, key): each.figures[name] for key, each in self._by_currency.items()
                }
            for label, figure in figures.items():
                if isinstance(figure, int | float | Decimal) and Decimal(str(figure)).is_finite():
                    amounts[label] = Decimal(str(figure))
        order = ", ".join(self._report.product.consumer.order_by)
        reason = f"The file for {self._file.audience} lists only the first {self._layout.limit} by {order}."
        if mixed and not self._by_currency:
            reason += f" The rest mix currencies in {', '.join(mixed)}, which therefore has no sum."
        return RemovedRows(
            kind=RemovalKind.FILTERED,
            rows=len(self._left_out.covered),
            reason=reason,
            amounts=amounts,
            upstream=self._report.mart.name,
        )

    def _claim(self, label: str, covered: list[Row], level: Level = ()) -> DueTotal:
        values = {ROW_TYPE: label} | {name: covered[0][name] for name in level}
        found = self._unclaimed.get(group_key(values, (ROW_TYPE, *self._layout.dimensions)))
        total = DueTotal(self._file, _place(label, group_key(values, level)), covered, {})
        if found:
            row = found.pop(0)
            total.shown = {
                measure.name: row[measure.name] for measure in self._measures if measure.name in row
            }
        else:
            self._missing.append(total)
        self.due.append(total)
        return total

    def _mixed_measures(self) -> list[str]:
        """Those whose money that is left out can only be counted currency by currency."""
        figures = self._left_out.figures if self._left_out else {}
        return [measure.name for measure in self._measures if figures.get(measure.name) is Undefined.MIXED]

    def _stray_subtotals(self) -> Iterator[str]:
        """A reader takes a subtotal for that of the rows above it."""
        layout = self._layout
        is_cut = bool(self._file.unlisted)
        levels = {layout.subtotal_label(level, is_cut=is_cut): level for level in layout.nested}
        above = None
        waiting: list[tuple[str, Level, GroupKey]] = []
        for row in self._file.all_rows:
            label = row.get(ROW_TYPE)
            if label is None:
                for earlier, level, key in waiting:
                    if group_key(row, level) == key:
                        yield f"{_place(earlier, key)} stands before the last of its rows"
                above = row
                waiting = []
            elif label in levels:
                key = group_key(row, levels[label])
                if above is None or group_key(above, levels[label]) != key:
                    yield f"{_place(label, key)} does not stand below its rows"
                else:
                    waiting.append((label, levels[label], key))


def _place(label: str, values: Sequence[object]) -> str:
    return " ".join([f"the row {label!r}", *map(str, values)])
