"""A report's figures as data: what a decision keeps of them, and what a close binds."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal, NamedTuple

from certification.closings import FigureHashes
from medallion_assets.contracts.base import Model, digest
from medallion_assets.contracts.datasets import Bronze
from medallion_assets.lakehouse.inputs import Inputs
from medallion_assets.semantics.json_values import is_number, json_value, period_name
from medallion_assets.semantics.report import Report, Row
from medallion_assets.semantics.report_layout import grouped_by
from medallion_assets.semantics.report_totals import Totals, Undefined, adds_up
from medallion_assets.semantics.source_dates import versions_behind
from resources.repository.stamps import Pin

# No measure can have this name.
_ROWS = "its rows"
NO_FIGURES: FigureHashes = {_ROWS: digest([])}
"""Those of a period that the report has no row for."""

# The last digits of a sum of floats depend on the order of its rows.
_FLOAT_DIGITS = 12


class PeriodTotal(Model):
    """Each measure over all rows of a period, or over those in one currency."""

    period: str
    currency: str | None = None
    values: dict[str, Any]


class LiveDelivery(NamedTuple):
    file: str
    sha256: str
    rows: int


class FigureOrigins(Model):
    """What the mart was made from. A decision's gates can be ahead of that, where a run is outstanding."""

    tables: dict[str, Pin] = {}
    definitions: dict[str, str] = {}
    """The hash of that by which each table was built, and under the product's name that of its fields."""
    deliveries: dict[str, dict[str, LiveDelivery]] = {}
    """By Bronze dataset, and then by the delivery's id."""


class FigureSummary(Model):
    """What a decision needs of `Figures`, with no value in it but the names of the periods."""

    artifact: str
    periods: tuple[str, ...] = ()
    """The earliest first."""
    hashes: dict[str, FigureHashes] = {}
    rows_in_no_period: int = 0


class Figures(Model):
    """All rows of a report, for all audiences and periods. Values are as `json_value` gives them."""

    format: Literal[1] = 1
    dimensions: tuple[str, ...]
    measures: tuple[str, ...]
    numbers: tuple[str, ...]
    """The measures whose values are numbers."""
    recomputed: tuple[str, ...]
    """The measures whose total does not follow from the rows, such as a distinct count."""
    rows: list[list[Any]]
    """The dimensions, and then the measures."""
    period: str | None = None
    """The dimension that tells the periods apart."""
    periods: tuple[str, ...] = ()
    totals: tuple[PeriodTotal, ...] = ()
    origins: FigureOrigins = FigureOrigins()
    files: dict[str, str] = {}
    """The hash of each audience's file."""

    def named_rows(self, period: str | None = None) -> list[Row]:
        """All, or those of one period."""
        if period is not None:
            return self._rows_by_period.get(period, [])
        names = (*self.dimensions, *self.measures)
        return [dict(zip(names, row, strict=True)) for row in self.rows]

    def totals_of(self, period: str, measure: str) -> dict[str | None, Any]:
        """Its one total under None; or, where that would mix currencies, a total under each."""
        totals = self._totals_by_period.get(period, [])
        whole = next((each.values.get(measure) for each in totals if each.currency is None), None)
        if whole == Undefined.MIXED:
            return self.totals_by_currency(period, measure) or {None: whole}
        return {None: whole}

    def totals_by_currency(self, period: str, measure: str) -> dict[str | None, Any]:
        """Empty unless the report has a dimension of currencies."""
        totals = self._totals_by_period.get(period, [])
        return {each.currency: each.values.get(measure) for each in totals if each.currency}

    def number(self, measure: str, value: Any) -> Decimal | None:
        """None for a value that is no finite number."""
        if measure not in self.numbers or value is None or value in list(Undefined):
            return None
        number = Decimal(f"{value:.{_FLOAT_DIGITS}g}") if isinstance(value, float) else Decimal(value)
        return number if number.is_finite() else None

    def canonical(self, measure: str, value: Any) -> Any:
        """The same for two values that are the same figure, such as 1.50 and 1.5."""
        number = self.number(measure, value)
        if number is None:
            return value
        whole, _, places = f"{number:f}".partition(".")
        return f"{whole}.{places.rstrip('0')}" if number else "0"

    def hashes(self, period: str) -> FigureHashes:
        """Signatures hold these, so they must stay as they are."""
        rows = self.named_rows(period)
        if not rows:
            return NO_FIGURES
        groups = [digest({name.lower(): row[name] for name in self.dimensions}) for row in rows]
        hashes = {_ROWS: digest(sorted(groups))}
        for measure in self.measures:
            values = [self.canonical(measure, row[measure]) for row in rows]
            figures: list[object] = [*sorted(zip(groups, values, strict=True), key=str)]
            if measure in self.recomputed:
                totals = self.totals_of(period, measure)
                figures.append({str(key): self.canonical(measure, each) for key, each in totals.items()})
            hashes[measure.lower()] = digest(figures)
        return hashes

    def summary(self, artifact: str) -> FigureSummary:
        in_periods = sum(len(self.named_rows(period)) for period in self.periods)
        return FigureSummary(
            artifact=artifact,
            periods=self.periods,
            hashes={period: self.hashes(period) for period in self.periods},
            rows_in_no_period=len(self.rows) - in_periods if self.period else 0,
        )

    @cached_property
    def _rows_by_period(self) -> dict[str | None, list[Row]]:
        by_period: dict[str | None, list[Row]] = defaultdict(list)
        if self.period:
            for row in self.named_rows():
                by_period[period_name(row[self.period])].append(row)
        return by_period

    @cached_property
    def _totals_by_period(self) -> dict[str, list[PeriodTotal]]:
        by_period = defaultdict(list)
        for total in self.totals:
            by_period[total.period].append(total)
        return by_period


def figures_of(totals: Totals, mart_rows: Sequence[Row]) -> Figures:
    """`mart_rows` are those of `Report.all_rows`."""
    report = totals.report
    dimensions = tuple(dimension.name for dimension in report.model.dimensions)
    measures = tuple(measure.name for measure in report.model.measures)
    by_period = report.by_period(mart_rows)
    return Figures(
        dimensions=dimensions,
        measures=measures,
        numbers=tuple(name for name in measures if any(is_number(row[name]) for row in mart_rows)),
        recomputed=tuple(measure.name for measure in report.model.measures if not adds_up(measure)),
        rows=[[json_value(row[name]) for name in (*dimensions, *measures)] for row in mart_rows],
        period=report.period_dimension,
        periods=tuple(by_period),
        totals=tuple(_period_totals(totals, by_period)),
        origins=_origins(report, totals.inputs),
    )


def _period_totals(totals: Totals, by_period: dict[str, list[Row]]) -> Iterator[PeriodTotal]:
    covered: dict[tuple[str, str | None], list[Row]] = {}
    for period, rows in by_period.items():
        covered[period, None] = rows
        if totals.currency_dimension:
            for (currency,), group in grouped_by(rows, [totals.currency_dimension]).items():
                covered[period, str(currency or "no currency")] = group
    for (period, currency), values in zip(covered, totals.from_mart(list(covered.values())), strict=True):
        yield PeriodTotal(period=period, currency=currency, values=json_value(values))


def _origins(report: Report, inputs: Inputs) -> FigureOrigins:
    workspace = report.workspace
    tables = {}
    definitions = {}
    deliveries = {}
    for name, version in versions_behind(inputs, report.mart.name):
        dataset = workspace.project.datasets[name]
        tables[name] = version.pin
        definitions[name] = version.stamp.definition if version.stamp else ""
        if isinstance(dataset, Bronze):
            live = Inputs(workspace, {name: version}).tracker(dataset).live
            deliveries[name] = {
                each.id: LiveDelivery(each.file, each.entry.sha256, each.rows) for each in live
            }
    contract = workspace.project.metric_of(report.product)
    definitions[report.product.product] = digest(report.mart.name, contract.meaning() if contract else None)
    return FigureOrigins(tables=tables, definitions=definitions, deliveries=deliveries)
