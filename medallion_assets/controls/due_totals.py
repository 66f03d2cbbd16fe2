"""The totals that a report's files owe, and whether the figures that they show for them are right."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from math import isfinite
from typing import Any

from medallion_assets.controls.audience_file import AudienceFile, is_close
from medallion_assets.controls.measurement import FLOAT_PRECISION
from medallion_assets.controls.readback import as_in_file
from medallion_assets.semantics.report import Report, Row
from medallion_assets.semantics.report_layout import group_key, grouped_by
from medallion_assets.semantics.report_totals import Totals, Undefined, adds_up
from medallion_assets.semantics.resolved_spec import RATIO_SCALE


@dataclass(eq=False)
class DueTotal:
    """A total row, or a cell of a template."""

    file: AudienceFile
    place: str
    covered: list[Row]
    """The mart's rows that it is over. There is at least one."""
    shown: dict[str, Any]
    """What the file holds, by measure. It is empty if the file lacks this total."""
    figures: Row = field(default_factory=dict)
    """All its measures from the rows behind the mart, once `work_out` has run."""

    def value(self, measure: str, example: Any) -> Any:
        return self.file.table.typed(self.shown[measure], example)

    def is_withheld(self, measure: str) -> bool:
        """Whether it has no one value, and the file shows none."""
        figure = self.figures[measure]
        return isinstance(figure, Undefined) and self.value(measure, None) in (None, figure)


def work_out(due: Sequence[DueTotal], totals: Totals) -> None:
    for total, figures in zip(due, _once_each(totals.from_mart, [each.covered for each in due]), strict=True):
        total.figures = figures


def differences_from_mart(report: Report, total: DueTotal) -> Iterator[str]:
    """Against the rows behind the mart; and sums and their ratios also against the mart's own rows."""
    for name in total.shown:
        figure = total.figures[name]
        if isinstance(figure, Undefined):
            continue
        noise = _float_noise(total.covered, name)
        for expected, tolerance in ((figure, Decimal(0)), *_from_mart_rows(report, total.covered, name)):
            shown = total.value(name, expected)
            if not is_close(shown, as_in_file(expected), tolerance + noise):
                yield f"{total.place}: {name} is {shown} for {expected}"
                break


def undefined_figures(total: DueTotal, *, may_be_withheld: bool) -> Iterator[str]:
    for name in total.shown:
        figure = total.figures[name]
        if isinstance(figure, Undefined) and not (may_be_withheld and total.is_withheld(name)):
            yield f"{total.place}: {name} has no one value ({figure})"


def differences_from_contract(
    due: Sequence[DueTotal], totals: Totals, contract_rows: list[Row], tolerances: Mapping[str, Decimal]
) -> Iterator[tuple[DueTotal, str]]:
    """A row that only the mart or only the contract has is a fault of its own, and no concern here."""
    dimensions = [dimension.name for dimension in totals.report.model.dimensions]
    by_group = grouped_by(contract_rows, dimensions)
    covered = {}
    for total in due:
        groups = dict.fromkeys(group_key(row, dimensions) for row in total.covered)
        if rows := [row for group in groups for row in by_group.get(group, ())]:
            covered[total] = rows
    for total, figures in zip(covered, _once_each(totals.from_contract, list(covered.values())), strict=True):
        for name in total.shown:
            if total.is_withheld(name):
                continue
            shown = total.value(name, figures[name])
            tolerance = tolerances[name] + _float_noise(total.covered, name)
            if not is_close(shown, as_in_file(figures[name]), tolerance):
                yield total, f"{total.place}: {name} is {shown} for {figures[name]}"


def _once_each(compute: Callable[[list[list[Row]]], list[Row]], row_sets: list[list[Row]]) -> list[Row]:
    """Many cells of a template are over the same rows."""
    keys = [tuple(map(id, rows)) for rows in row_sets]
    distinct = dict(zip(keys, row_sets, strict=True))
    found = dict(zip(distinct, compute(list(distinct.values())), strict=True))
    return [found[key] for key in keys]


def _from_mart_rows(report: Report, rows: list[Row], name: str) -> Iterator[tuple[Any, Decimal]]:
    """The figure with its tolerance, where plain arithmetic gives it. That shares no SQL with the writer."""
    measure = report.measure(name)
    if _is_a_sum(report, name):
        yield _sum(rows, name), Decimal(0)
    elif measure.ratio and all(_is_a_sum(report, part) for part in measure.ratio):
        numerator, denominator = (_sum(rows, part) for part in measure.ratio)
        if numerator is not None and denominator:
            quotient = Decimal(numerator) / Decimal(denominator)
            scale = RATIO_SCALE if measure.scale is None else measure.scale
            if quotient.is_finite():
                yield quotient, Decimal(1).scaleb(-scale)


def _is_a_sum(report: Report, name: str) -> bool:
    """Both for the report and for its mart."""
    in_mart = [each for each in report.mart.figures.measures if each.name.lower() == name.lower()]
    return bool(in_mart) and all(map(adds_up, (report.measure(name), *in_mart)))


def _sum(rows: list[Row], name: str) -> Any:
    values = [row[name] for row in rows if row[name] is not None]
    return sum(values) if values else None


def _float_noise(rows: list[Row], name: str) -> Decimal:
    """Floats that nearly cancel leave a total whose noise is that of its parts."""
    size = sum(abs(row[name]) for row in rows if isinstance(row[name], float) and isfinite(row[name]))
    return Decimal(size) * Decimal(FLOAT_PRECISION)
