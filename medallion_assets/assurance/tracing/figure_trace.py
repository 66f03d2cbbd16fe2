"""One figure of a stored decision, with the rows behind it. A sum that they do not add up to is an error."""

from dataclasses import dataclass, field
from decimal import Decimal, localcontext
from typing import Any

from medallion_assets.assurance.inquiry.past_decision import ChosenDecision
from medallion_assets.assurance.tracing.descent import (
    Descent,
    SelectedRows,
    require_built_as_defined,
)
from medallion_assets.assurance.tracing.input_groups import InputGroup, input_groups
from medallion_assets.assurance.tracing.row_listing import list_rows
from medallion_assets.assurance.tracing.row_shares import parts_of
from medallion_assets.contracts import known_types
from medallion_assets.contracts.faults import nearest
from medallion_assets.contracts.semantic_spec import Measure, MetricContractSpec, MetricMeasure
from medallion_assets.contracts.sql import expressions
from medallion_assets.contracts.sql.quoting import all_of, enclose, literal, quote, rows_where
from medallion_assets.contracts.validation import check_row_sql
from medallion_assets.controls.measurement import DIGITS, FLOAT_PRECISION
from medallion_assets.semantics.json_values import json_value
from medallion_assets.semantics.report import Row
from medallion_assets.semantics.report_totals import Undefined, adds_up
from medallion_assets.semantics.resolved_spec import ResolvedSpec
from resources.engine import rows
from resources.errors import DataError, UsageError

# Spark divides decimals to at least this.
_FINEST_UNIT = Decimal("1e-6")


@dataclass
class FigureTrace:
    """A figure has either rows, or parts that have them."""

    measure: str
    value: Any
    rows: list[Row] = field(default_factory=list)
    """The largest first, as JSON."""
    row_count: int = 0
    adds_up: bool = False
    not_listed: Any = None
    """What the rows beyond the limit contribute."""
    groups: list[InputGroup] = field(default_factory=list)
    parts: list["FigureTrace"] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def report(self) -> dict[str, Any]:
        return {
            "measure": self.measure,
            "value": json_value(self.value),
            "adds_up": self.adds_up,
            "row_count": self.row_count,
            "not_listed": json_value(self.not_listed),
            "warnings": self.warnings,
            "parts": [part.report() for part in self.parts],
            "groups": [json_value(vars(group)) for group in self.groups],
            "rows": self.rows,
        }


class Tracer:
    """`where` is a condition on the report's dimensions. At most `limit` rows are listed for each figure."""

    def __init__(self, chosen: ChosenDecision, where: str | None, limit: int | None) -> None:
        self._past = chosen.past
        self._totals = chosen.past.totals
        self._report = self._totals.report
        self._workspace = self._report.workspace
        self._engine = self._workspace.engine
        self._limit = limit
        self._where = where
        self.period = chosen.period
        if self.period is None and self._report.product.consumer.periods == "latest":
            self.period = next(reversed(self._past.figures.periods), None)

    def trace(self, name: str) -> FigureTrace:
        measures = {measure.name.lower(): measure for measure in self._report.model.measures}
        if name.lower() not in measures:
            raise UsageError(f"{self._past.product_name} has no measure {name}.", nearest(name, measures))
        mart = self._report.mart.name
        require_built_as_defined(self._workspace, mart, self._totals.inputs.versions[mart])

        with self._engine.sharing(), localcontext(prec=DIGITS):
            selected = self._engine.kept(self._selection())
            report_rows = rows(self._engine.sql(selected))
            if not report_rows:
                raise UsageError("No row of the report meets that.", "Check --where and --period.")
            shown = report_rows[0] if len(report_rows) == 1 else self._totals.from_mart([report_rows])[0]
            found = self._of_measure(measures[name.lower()], selected, report_rows, shown)

        periods = self._report.by_period(report_rows)
        if len(periods) > 1:
            found.warnings.append(f"This is over {len(periods):,} periods. --period chooses one.")
        return found

    def _selection(self) -> str:
        """A query for the report's rows that the figure is over."""
        report = self._report
        inputs = self._totals.inputs
        tests = []
        if self._where is not None:
            dimensions = [dimension.name.lower() for dimension in report.model.dimensions]
            types = {name.lower(): kind for name, kind in inputs.versions[report.mart.name].columns.items()}
            for _, fault in check_row_sql((), self._where, dimensions, known_types.in_table(types)):
                remedy = (
                    f"It is a SQL condition on the report's dimensions: {', '.join(dimensions) or 'none'}."
                )
                raise UsageError(f"--where: {fault}", remedy)
            tests.append(enclose(self._where))
        if self.period and report.period_dimension:
            tests.append(f"{quote(report.period_dimension)} = {literal(self.period)}")
        return rows_where(report.rows_query(inputs), all_of(tests))

    def _of_measure(self, measure: Measure, selected: str, report_rows: list[Row], shown: Row) -> FigureTrace:
        value = shown[measure.name]
        warnings = []
        if isinstance(value, Undefined):
            warnings.append(f"The report shows no such total: {value}. Narrow it with --where.")
            value = None

        if measure.ratio:
            parts = [self._report.measure(name) for name in measure.ratio]
            traced = [self._of_measure(part, selected, report_rows, shown) for part in parts]
            return FigureTrace(measure.name, value, parts=traced, warnings=warnings)

        spec = self._totals.defining(measure)
        defined = next(each for each in spec.measures if each.name.lower() == measure.name.lower())
        # The mart's own figures, so that the rows are held against the report and not against themselves.
        figures = [row[measure.name] for row in report_rows if row[measure.name] is not None]
        if adds_up(defined) and figures:
            value = sum(figures)

        dimensions = [dimension.name for dimension in self._report.model.dimensions]
        source = SelectedRows(ResolvedSpec(spec, self._totals.inputs), selected, dimensions)
        expression = str(defined.expression)
        if aggregates := parts_of(expression):
            traced = [self._of_aggregate(source, aggregate) for aggregate in aggregates]
            return FigureTrace(measure.name, value, parts=traced, warnings=warnings)

        found = FigureTrace(measure.name, value, warnings=warnings)
        # Only the metric contract's way to a figure can differ from the mart's.
        tolerance = Decimal(0)
        if isinstance(spec, MetricContractSpec) and isinstance(defined, MetricMeasure):
            tolerance = (defined.tolerance or spec.tolerance) * len(report_rows)
        self._add_rows(found, source, expression, is_rounded=defined.scale is not None, tolerance=tolerance)
        return found

    def _of_aggregate(self, source: SelectedRows, aggregate: str) -> FigureTrace:
        query = f"SELECT {source.resolved.sql(aggregate)} AS value FROM {source.clause}"
        found = FigureTrace(aggregate, rows(self._engine.sql(query))[0]["value"])
        self._add_rows(found, source, aggregate, is_rounded=False)
        return found

    def _add_rows(
        self,
        found: FigureTrace,
        source: SelectedRows,
        expression: str,
        *,
        is_rounded: bool,
        tolerance: Decimal = Decimal(0),
    ) -> None:
        start = source.behind(expression)
        descent = Descent(self._workspace, self._past.pins)
        ends = list(descent.ends(start))
        listing = list_rows(self._workspace, ends, self._limit)
        found.adds_up = start.adds_up
        found.rows = listing.rows
        found.row_count = listing.row_count
        found.not_listed = listing.not_listed
        for end in listing.ends_with_rows:
            if self._workspace.project.datasets[end.dataset].loader is None:
                found.groups += input_groups(end, descent.inputs_of(end))
        if start.adds_up:
            may_round = is_rounded or descent.has_passed_rounding or not expressions.is_additive(expression)
            self._account_for_the_rest(found, listing.total, tolerance, may_round=may_round)

    def _account_for_the_rest(
        self, found: FigureTrace, contributed: Any, tolerance: Decimal, *, may_round: bool
    ) -> None:
        """What rounding leaves between the rows and the figure gets a line of its own."""
        if found.value is None:
            return
        value = Decimal(str(found.value))
        rest = value - Decimal(str(contributed))
        is_float = isinstance(found.value, float) or isinstance(contributed, float)
        if not rest.is_finite() or not rest:
            return
        if is_float and abs(rest) <= Decimal(FLOAT_PRECISION) * max(abs(value), Decimal(found.row_count)):
            return

        unit = max(Decimal(1).scaleb(int(value.as_tuple().exponent)), _FINEST_UNIT)
        is_rounding = may_round and abs(rest) <= unit * (found.row_count + 1)
        if not is_rounding and abs(rest) > tolerance:
            cause = (
                f"The rows behind {found.measure} add up to {contributed}, and the report has {found.value}."
            )
            raise DataError(cause, "A table is not as it was built. `assay doctor` looks for damage.")
        line = {"dataset": self._report.mart.name, "file": None, "row": None, "contribution": f"{rest:f}"}
        found.rows.append(line | {"note": "rounding" if is_rounding else "within the contract's tolerance"})
