"""What a product's report should hold."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from medallion_assets.contracts import known_types
from medallion_assets.contracts.base import digest
from medallion_assets.contracts.datasets import Mart
from medallion_assets.contracts.model_datasets import ModelDataset
from medallion_assets.contracts.product import ProductSpec
from medallion_assets.contracts.semantic_spec import Dimension, Measure, Semantics
from medallion_assets.contracts.sql import expressions
from medallion_assets.contracts.sql.quoting import enclose, names, quote
from medallion_assets.lakehouse.inputs import Inputs
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.semantics.json_values import period_name
from medallion_assets.semantics.publication import Publication, PublishedFiles
from medallion_assets.semantics.resolved_spec import refuse_clock_text, with_ratios
from resources.engine import rows
from resources.errors import UsageError
from resources.locations import Location

# The name of the sheet that says what a workbook shows.
ABOUT = "About"
# What a sheet of Excel holds below its header.
MAX_ROWS = 1_048_575
_YEAR_FIRST = re.compile(r"\D*(19|20)\d\d")
Row = dict[str, Any]


def report_name(product: ProductSpec | str) -> str:
    """Its name in the lineage and in the ops tables."""
    name = product if isinstance(product, str) else product.product
    return f"report.{name}"


def heading(field: Dimension | Measure) -> str:
    return field.label or field.name


class FrozenCopy(NamedTuple):
    period: str
    revision: int


@dataclass(frozen=True)
class Report:
    """A product's report: where its files are, and which rows and fields each audience is to see."""

    workspace: Workspace
    product: ProductSpec
    frozen: FrozenCopy | None = None
    """Set for the files of one period, in place of the running report."""

    @property
    def name(self) -> str:
        return report_name(self.product)

    @property
    def mart(self) -> Mart:
        return self.workspace.project.mart_of(self.product)

    @cached_property
    def mart_figures(self) -> Semantics:
        """Of a model whose columns the project's files don't tell, they are those of its table."""
        version = self.workspace.version(self.mart.name) if self.mart.known_columns is None else None
        return self.mart.figures_of(version.columns) if version else self.mart.figures

    @cached_property
    def model(self) -> Semantics:
        """The dimensions and measures that it shows."""
        contract = self.workspace.project.metric_of(self.product)
        return contract.at_grain if contract else self.mart_figures

    @property
    def definition(self) -> str:
        """A hash of all in the project that decides what the files hold."""
        parts = [
            self.product.mart,
            self.product.purpose,
            self.product.classification,
            self.product.consumer.meaning(),
            self.workspace.project.shown_by(self.product).meaning(),
        ]
        # A column can be given its currency with no new version of any table, and that can blank a total.
        if self.product.needs_totals:
            upstream = self.workspace.project.upstream(self.product.mart)
            parts.append({each.name: dict(each.currencies) for each in upstream if each.currencies})
        if self.product.period:
            parts.append(self.product.period)
        return digest(*parts)

    @property
    def files(self) -> dict[str, Location]:
        """Each audience's file."""
        paths = self.product.consumer.files
        return {audience: self.workspace.root.locate(path) for audience, path in paths.items()}

    @property
    def published(self) -> PublishedFiles:
        return PublishedFiles(self.workspace, self.product)

    @property
    def publication(self) -> Publication | None:
        """None if it has no sound record, if another tool writes the files, and for a frozen copy."""
        if self.frozen or not self.product.consumer.managed:
            return None
        return self.published.record

    @property
    def is_current(self) -> bool:
        """Whether the files are as published, from this definition and the mart's latest version."""
        record = self.publication
        if record is None or record.definition != self.definition:
            return False
        latest = Inputs.latest(self.workspace, [self.product.mart])
        names_each_file = record.files.keys() == set(self.product.consumer.files.values())
        return record.inputs == latest.pins and names_each_file and not self.published.altered

    @property
    def cell_conditions(self) -> list[str]:
        template = self.product.consumer.template
        return template.conditions if template else []

    @cached_property
    def period_dimension(self) -> str | None:
        """The product's `period`, in the letter case of the report's rows."""
        wanted = (self.product.period or "").lower()
        return next((each.name for each in self.model.dimensions if each.name.lower() == wanted), None)

    def by_period(self, report_rows: Iterable[Row]) -> dict[str, list[Row]]:
        """The earliest period first. A row with an empty value is in none."""
        dimension = self.period_dimension
        if dimension is None:
            return {}
        dated = [row for row in report_rows if period_name(row[dimension])]
        periods: dict[str, list[Row]] = {}
        for row in sorted(dated, key=lambda row: row[dimension]):
            periods.setdefault(str(period_name(row[dimension])), []).append(row)
        return periods

    def shown(self, report_rows: list[Row]) -> list[Row]:
        """Those that are of the periods which its files are about."""
        if self.frozen:
            return self.by_period(report_rows).get(self.frozen.period, [])
        if self.product.consumer.periods == "latest":
            periods = list(self.by_period(report_rows).values())
            _require_an_order([period[0][str(self.period_dimension)] for period in periods])
            return periods[-1] if periods else []
        return report_rows

    def measure(self, name: str) -> Measure:
        """By its name in any letter case."""
        return next(measure for measure in self.model.measures if measure.name.lower() == name.lower())

    def fields(self, audience: str) -> list[Dimension | Measure]:
        """The columns of this audience's file. Only measures can be hidden."""
        hidden = {name.lower() for name in self.product.consumer.audiences[audience].hide}
        measures = [measure for measure in self.model.measures if measure.name.lower() not in hidden]
        return [*self.model.dimensions, *measures]

    def all_rows(self, inputs: Inputs) -> list[Row]:
        """The report's rows in all periods, as `with_audiences` gives them."""
        types = {name.lower(): kind for name, kind in inputs.versions[self.mart.name].columns.items()}
        conditions = [audience.rows or "true" for audience in self.product.consumer.audiences.values()]
        for condition in (*conditions, *self.cell_conditions):
            refuse_clock_text(condition, known_types.in_table(types))
        return self.with_audiences(self.rows_query(inputs))

    def rows_query(self, inputs: Inputs) -> str:
        """A query for its dimensions and measures. A mart of a finer grain is added up."""
        mart_rows = inputs.rows(self.mart.name)
        if self.is_coarser_than_mart():
            return self._rolled_up(mart_rows)
        columns = [field.name for field in (*self.model.dimensions, *self.model.measures)]
        return f"SELECT {names(columns)} FROM ({mart_rows})"

    def with_audiences(self, query: str) -> list[Row]:
        """The rows in order, each with `_for`: whether each audience may see it.

        With a template, `_meets` has the index of each of the `cell_conditions` that holds for the row.
        """
        may_see = ", ".join(
            f"coalesce({enclose(audience.rows or 'true')}, false) AS {quote(name)}"
            for name, audience in self.product.consumer.audiences.items()
        )
        order = names(dimension.name for dimension in self.model.dimensions) or "1"
        marks = f"struct({may_see}) AS _for"
        tests = [f"if({enclose(text)}, {index}, NULL)" for index, text in enumerate(self.cell_conditions)]
        if tests:
            marks += f", array_compact(array({', '.join(tests)})) AS _meets"
        ordered = f"SELECT *, {marks} FROM ({query}) ORDER BY {order} LIMIT {MAX_ROWS + 1}"
        report_rows = rows(self.workspace.engine.sql(ordered))
        if len(report_rows) > MAX_ROWS:
            cause = f"The report would have more than {MAX_ROWS:,} rows."
            raise UsageError(cause, "Give it a coarser grain.")
        return report_rows

    def is_coarser_than_mart(self) -> bool:
        """Whether several rows of the mart can make one of the report."""
        measures = self.model.measures
        # The rows of a model with no keys may repeat their dimensions. To add them up does no harm if not.
        may_repeat = isinstance(self.mart, ModelDataset) and not self.mart.keys
        add_up = all(expressions.is_additive(each.expression) for each in measures if each.expression)
        if may_repeat and measures and add_up:
            return True
        fields = (*self.model.dimensions, *measures)
        grain = self.mart.keys or [dimension.name for dimension in self.mart_figures.dimensions]
        return not {name.lower() for name in grain} <= {field.name.lower() for field in fields}

    def _rolled_up(self, mart_rows: str) -> str:
        """Sums the measures to the report's grain, and then works out the ratios again."""
        model = self.model
        select = [quote(dimension.name) for dimension in model.dimensions]
        for measure in model.measures:
            if not measure.expression:
                continue
            if not expressions.is_additive(measure.expression):
                cause = f"{self.mart.name} is finer than the report, and {measure.name} does not add up."
                raise UsageError(cause, "Give the mart the grain of the metric contract.")
            select.append(f"sum({quote(measure.name)}) AS {quote(measure.name)}")
        summed = f"SELECT {', '.join(select)} FROM ({mart_rows}) GROUP BY ALL"
        return with_ratios(self.workspace.engine, summed, model)


def _require_an_order(periods: list[Any]) -> None:
    """Text sorts as time does only if all is written alike, with the year first."""
    if len(periods) < 2 or not isinstance(periods[0], str):
        return
    patterns = {re.sub(r"\d", "0", period) for period in periods}
    if len(patterns) > 1 or not all(_YEAR_FIRST.match(period) for period in periods):
        cause = f"Periods such as {periods[0]!r} and {periods[-1]!r} do not tell which is the latest."
        raise UsageError(cause, "Make the period a date, or text such as 2026-09 or 2026-Q3.")


def about_title(taken: Iterable[str]) -> str:
    """The name of Assay's own sheet, beside the sheets of a template."""
    names = {name.lower() for name in taken}
    title = ABOUT
    while title.lower() in names:
        title += "_"
    return title


def visible(report_rows: list[Row], audience: str) -> list[Row]:
    """Those of the rows of `Report.with_audiences` that this audience may see."""
    return [row for row in report_rows if row["_for"][audience]]
