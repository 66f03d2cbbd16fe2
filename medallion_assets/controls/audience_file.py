"""One audience's report file, read back, and each way in which it can be wrong."""

from collections import Counter
from collections.abc import Iterator, Mapping
from decimal import Decimal
from functools import cached_property
from typing import Any

from medallion_assets.contracts.product import ROW_TYPE
from medallion_assets.contracts.semantic_spec import Dimension, Measure
from medallion_assets.controls import readback, row_order
from medallion_assets.controls.audience_rules import AudienceRules
from medallion_assets.controls.measurement import FLOAT_PRECISION
from medallion_assets.controls.readback import ReportTable, as_in_file, is_empty
from medallion_assets.semantics.report import Report, Row, heading
from medallion_assets.semantics.report_layout import ReportLayout
from medallion_assets.semantics.source_dates import DATES_HEADER
from resources.errors import DataError

# The values of a row's dimensions.
Group = tuple[Any, ...]
_ROW_TYPE = Dimension.model_construct(name=ROW_TYPE, expression="")


class AudienceFile:
    """Each method that yields text yields one phrase for each fault that it finds."""

    def __init__(
        self, report: Report, audience: str, data: bytes, mart_rows: list[Row], rules: AudienceRules
    ) -> None:
        self.audience = audience
        self._data = data
        self._rules = rules
        self._product = report.product
        self._model = report.model
        self._datasets = report.workspace.project.datasets
        self._mart_rows = mart_rows
        self._hidden = rules.hidden(audience)
        all_fields: list[Dimension | Measure] = [*self._model.dimensions, *self._model.measures]
        self.fields = [field for field in all_fields if field not in self._hidden]
        consumer = report.product.consumer
        # Only Assay's own workbook is sure to have a sheet that lists the units and the joins.
        self._has_about_sheet = consumer.managed and consumer.suffix == ".xlsx"
        self.layout = ReportLayout(report)
        self._columns = [_ROW_TYPE, *self.fields] if consumer.has_total_rows else self.fields
        try:
            self.table = self._read()
        except DataError as error:
            raise DataError(f"The file for {audience} cannot be used: {error.cause}.") from error

        # A file has no types of its own, so each cell is read in the type of a value from the mart.
        self._examples = {field.name: _first_value(mart_rows, field.name) for field in all_fields}
        self.all_rows = [self._typed_row(cells) for cells in self.table.rows]
        self.rows = [row for row in self.all_rows if row.get(ROW_TYPE) is None]
        self.total_rows = [row for row in self.all_rows if row.get(ROW_TYPE) is not None]
        # The rows outside the table, by their first two cells.
        self._notes = {(str(row[0]), str(row[1])): row for row in self.table.other_rows if len(row) > 1}

    @cached_property
    def due_rows(self) -> list[Row]:
        """The mart's rows that this audience may see. Ask only once the rules have judged them."""
        return self.due(self._mart_rows)

    @cached_property
    def unlisted(self) -> list[Row]:
        """Those of `due_rows` that the file shows only within totals."""
        return row_order.beyond_limit(self.layout, self.due_rows)

    @property
    def cell_count(self) -> int:
        return len(self.all_rows) * len(self.fields)

    def wrong_columns(self) -> Iterator[str]:
        table = self.table
        for field in self._columns:
            if field.name not in table.columns:
                yield f"no column {heading(field)}"
        filled: set[int] = set()
        for row in (table.header, *table.rows):
            filled.update(position for position, cell in enumerate(row) if not is_empty(cell))
        for position in sorted(filled - set(table.columns.values())):
            yield f"column {position + 1} is unknown"

    def repeated_rows(self) -> Iterator[str]:
        """An unlisted row that is there twice would count twice in a total."""
        for rows in (self.rows, self.unlisted):
            for group, count in Counter(self._groups(rows)).items():
                if count > 1:
                    yield f"{named(group)} stands {count} times"

    def concealments(self) -> Iterator[str]:
        """What a workbook does to hide or to misstate the figures that it holds."""
        if self._product.consumer.suffix != ".xlsx":
            return
        # It brings openpyxl, which a command that reads no workbook does not need.
        from medallion_assets.controls import workbook_display

        columns = self.table.columns
        fields = {columns[field.name] + 1: field for field in self._columns if field.name in columns}
        try:
            yield from workbook_display.concealments(self._data, self.table.header_row, fields)
        except Exception as error:  # Whatever is wrong with the file, it proves nothing.
            cause = f"its layout is not readable ({type(error).__name__})"
            raise DataError(f"The file for {self.audience} cannot be used: {cause}.") from error

    def due(self, calculated: list[Row]) -> list[Row]:
        """Those of the rows of the mart or of the metric contract that this audience may see."""
        return [row for row in calculated if self._rules.may_see(self.audience, row)]

    def differences(self, expected_rows: list[Row], tolerances: Mapping[str, Decimal]) -> Iterator[str]:
        """The rows and figures that differ from those of `expected_rows` which this audience may see.

        The unlisted rows count as the mart has them, since they too decide what is listed.
        """
        expected = {self._group(row): row for row in self.due(expected_rows)}
        rows = [*self.rows, *self.unlisted]
        for group in sorted(expected.keys() - set(self._groups(rows)), key=repr):
            yield f"{named(group)} is missing"
        for group in sorted(set(self._groups(self.rows)) & set(self._groups(self.unlisted)), key=repr):
            yield f"{named(group)} is beyond the limit"
        measures = [field.name for field in self.fields if isinstance(field, Measure)]
        for row in rows:
            group = self._group(row)
            if group not in expected:
                yield f"{named(group)} should not be there"
                continue
            for name in measures:
                tolerance = tolerances.get(name, Decimal(0))
                if name not in row:
                    continue
                if not is_close(as_in_file(row[name]), as_in_file(expected[group][name]), tolerance):
                    yield f"{named(group)}: {name} is {row[name]} for {expected[group][name]}"

    def wrong_labels(self) -> Iterator[str]:
        table = self.table
        for field in self.fields:
            if field.name not in table.columns:
                continue
            shown = table.header[table.columns[field.name]].strip()
            label = _without_unit(shown) if table.units.get(field.name) else shown
            if field.label and label != field.label:
                yield f"{field.name} is headed {shown!r}"
            unit = field.unit if isinstance(field, Measure) else None
            stated_units = self._stated_units(field)
            is_unit_missing = unit and not stated_units and self._has_about_sheet
            if is_unit_missing or any(stated != unit for stated in stated_units):
                yield f"{field.name} is not shown in {unit}"

    def staleness(self, mart_version: int, *, figures_differ: bool) -> Iterator[str]:
        stated = [value for key, value in self._notes if key == "Mart version"]
        if stated:
            if stated != [str(mart_version)]:
                yield f"it does not show version {mart_version}"
        # A file that another tool wrote, and that names no version, is current if its figures are.
        elif not self._product.consumer.managed and figures_differ:
            yield f"its figures are not those of version {mart_version}"

    @property
    def states_dates(self) -> bool:
        return DATES_HEADER in self._notes

    def wrong_dates(self, dates: Mapping[str, str | None]) -> Iterator[str]:
        for source, text in dates.items():
            stated = [value for key, value in self._notes if key == source]
            if text and stated != [text]:
                yield f"it does not show {text} for {source}"

    def wrong_relationships(self) -> Iterator[str]:
        if not self._has_about_sheet:
            return
        for join in self._model.joins:
            if join.cardinality not in self._notes.get((join.alias, join.dataset), ()):
                yield f"it does not state the {join.cardinality} join to {join.dataset}"

    def leaks(self) -> Iterator[str]:
        """The rows, the columns and the text outside the table that this audience must not see."""
        for row in self.rows:
            if not self._rules.may_read(self.audience, row):
                yield f"it shows {named(self._group(row))}"
        for measure in self._hidden:
            if measure.name in self.table.columns:
                yield f"it shows {measure.name}"
        allowed = set(self._groups(self.due_rows))
        forbidden = set(self._groups(self._mart_rows)) - allowed
        outside = {cell for row in self.table.other_rows for cell in row if isinstance(cell, str)}
        for text in sorted(self._secret_texts(allowed, forbidden) & outside):
            yield f"{text} stands outside the table"
        totals = self._groups(self.total_rows)
        for place in range(len(self._model.dimensions)):
            secret = {group[place] for group in forbidden} - {group[place] for group in allowed} - {None}
            for value in sorted(secret & {group[place] for group in totals}, key=repr):
                yield f"it shows a total for {value}"

    def total(self, selection: Mapping[str, Any], measure: str) -> Any:
        """The measure, summed over the rows with these values. None unless the file covers all of it."""
        wanted = {name: self.table.typed(value, self._examples[name]) for name, value in selection.items()}
        figures = [row.get(measure) for row in _matching([*self.rows, *self.unlisted], wanted)]
        if not figures:
            return None
        if not all(self._rules.may_see(self.audience, row) for row in _matching(self._mart_rows, wanted)):
            return None
        if not all(isinstance(figure, int | Decimal | float) for figure in figures):
            return None
        return sum(figures)

    def _read(self) -> ReportTable:
        return readback.read(self._data, self._product.consumer.suffix, [*self._columns, *self._hidden])

    def _typed_row(self, cells: list[Any]) -> Row:
        table = self.table
        return {name: table.value(cells, name, self._examples.get(name)) for name in table.columns}

    def _group(self, row: Row) -> Group:
        return tuple(as_in_file(row.get(dimension.name)) for dimension in self._model.dimensions)

    def _groups(self, rows: list[Row]) -> list[Group]:
        return [self._group(row) for row in rows]

    def _stated_units(self, field: Dimension | Measure) -> list[str | None]:
        """From the heading, as in `Balance (EUR)`, and from a list of fields: name, heading, unit."""
        units: list[str | None] = []
        if self.table.units.get(field.name):
            units.append(self.table.units[field.name])
        note = self._notes.get((field.name, heading(field)))
        if note:
            units.append(note[2] if len(note) > 2 else None)
        return units

    def _secret_texts(self, allowed: set[Group], forbidden: set[Group]) -> set[str]:
        """What would give away a forbidden row or a hidden measure, and has no other reason to be there."""
        secret = {value for group in forbidden for value in group if isinstance(value, str)}
        secret -= {value for group in allowed for value in group}
        secret -= {self.audience, self._product.classification, *DATES_HEADER, "Order", "Limit"}
        secret -= {value for key, value in self._notes if key in ("Period", "Revision")}
        if self.states_dates:
            # A dimension may hold dates as text, and every audience is told what the report stands on.
            secret -= {value for key, value in self._notes if key in self._datasets}
        for measure in self._hidden:
            secret |= {measure.name, heading(measure)}
        for field in self.fields:
            unit = field.unit if isinstance(field, Measure) else ""
            secret -= {field.name, heading(field), unit}
        return secret


def is_close(shown: Any, expected: Any, tolerance: Decimal) -> bool:
    """Numbers may differ by the tolerance, and floats by their noise too. All else must be equal."""
    if not isinstance(shown, int | float | Decimal) or not isinstance(expected, int | float | Decimal):
        return bool(shown == expected)
    shown_number = Decimal(str(shown))
    expected_number = Decimal(str(expected))
    if not shown_number.is_finite() or not expected_number.is_finite():
        return str(shown_number) == str(expected_number)  # As text, since NaN does not equal itself.
    noise = Decimal(0)
    if isinstance(shown, float) or isinstance(expected, float):
        noise = Decimal(FLOAT_PRECISION) * max(abs(expected_number), Decimal(1))
    return abs(shown_number - expected_number) <= tolerance + noise


def _first_value(rows: list[Row], name: str) -> Any:
    return next((row[name] for row in rows if row[name] is not None), None)


def _matching(rows: list[Row], wanted: Mapping[str, Any]) -> list[Row]:
    return [row for row in rows if all(as_in_file(row.get(name)) == value for name, value in wanted.items())]


def _without_unit(text: str) -> str:
    last_bracket = max(text.rfind("("), text.rfind("["))
    return text[:last_bracket].strip()


def named(group: Group) -> str:
    if not group:
        return "the total"
    return f"the row {', '.join(map(str, group))}"
