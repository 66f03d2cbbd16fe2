"""One audience's filled copy of a template, read back: its figures, and all that should have stayed."""

from collections.abc import Iterator
from decimal import Decimal
from functools import cached_property
from typing import Any

from medallion_assets.contracts.template_spec import CellAddress, array_results, filled_cells, open_workbook
from medallion_assets.controls.audience_file import AudienceFile
from medallion_assets.controls.audience_rules import AudienceRules
from medallion_assets.controls.due_totals import DueTotal
from medallion_assets.controls.readback import ReportTable, is_empty
from medallion_assets.controls.stored_results import stale_results
from medallion_assets.semantics.report import Report, Row, about_title
from medallion_assets.semantics.report_totals import figure_of_no_rows
from resources.errors import DataError


class TemplateFile(AudienceFile):
    """It has no table. So all its audience's rows are `unlisted`, and its figures are totals over them."""

    def __init__(
        self, report: Report, audience: str, data: bytes, mart_rows: list[Row], rules: AudienceRules
    ) -> None:
        template = report.product.consumer.template
        assert template is not None
        self._report = report
        self._template = template
        self._cells = {CellAddress.parse(key): (key, cell) for key, cell in template.cells.items()}
        original = open_workbook(template.content)
        self._original = _by_title(original)
        self._about = about_title(original.sheetnames).lower()
        self._own_titles = {title.lower() for title in original.sheetnames}
        super().__init__(report, audience, data, mart_rows, rules)

    @cached_property
    def unlisted(self) -> list[Row]:
        return self.due_rows

    @cached_property
    def _matching(self) -> dict[str | None, list[Row]]:
        return self._rules.by_cell_condition(self.due_rows)

    @property
    def cell_count(self) -> int:
        return len(self._cells)

    def due_cells(self) -> list[DueTotal]:
        """The cells that are to hold a figure over some rows."""
        due = []
        for address, (key, cell) in self._cells.items():
            measure = self._report.measure(cell.measure)
            if measure in self.fields and self._matching[cell.where]:
                due.append(
                    DueTotal(self, key, self._matching[cell.where], {measure.name: self._value(address)})
                )
        return due

    def wrong_columns(self) -> Iterator[str]:
        for name in self._original.keys() - self._formulas.keys():
            yield f"no sheet {self._original[name].title}"
        for title in self._titles:
            if title.lower() not in (*self._own_titles, self._about):
                yield f"the sheet {title} is unknown"

    def wrong_cells(self) -> Iterator[str]:
        """The faults of the named cells that a comparison of figures does not find."""
        for address, (key, cell) in self._cells.items():
            measure = self._report.measure(cell.measure)
            value = self._value(address)
            if measure not in self.fields:
                continue
            if not self._matching[cell.where]:
                expected = figure_of_no_rows(self._report, self.audience, cell)
                if value != expected:
                    yield f"{key} is {value} for {expected}, as it matches no row"
            elif _is_number_as_text(value) and not isinstance(self._examples[measure.name], str):
                yield f"{key} holds its figure as text, which the template's sums would skip"

    def changes(self) -> Iterator[str]:
        """Each other cell that is not the template's, and each stored result that can't be trusted."""
        for name, original in self._original.items():
            if name not in self._formulas:
                continue
            before = {cell.coordinate: cell for cell in filled_cells(original)}
            after = {cell.coordinate: cell for cell in filled_cells(self._formulas[name])}
            for coordinate in sorted((before.keys() | after.keys()) - array_results(original)):
                if CellAddress(name, coordinate) in self._cells:
                    continue
                place = f"{original.title}!{coordinate}"
                if _content(before.get(coordinate)) != _content(after.get(coordinate)):
                    yield f"{place} is not as in the template"
                elif _number_format(before[coordinate]) != _number_format(after[coordinate]):
                    yield f"{place} has another number format than in the template"
        yield from stale_results(self._formulas, self._values)
        if self._about in self._values:
            for cell in filled_cells(self._formulas[self._about]):
                if cell.data_type != "s":
                    yield f"{cell.parent.title}!{cell.coordinate} holds a figure that nothing checks"

    def concealments(self) -> Iterator[str]:
        """What the template itself hides is its own affair, unless a figure goes there."""
        # It brings openpyxl, which a command that reads no workbook does not need.
        from medallion_assets.controls import workbook_display

        measures = {address: self._report.measure(cell.measure) for address, (_, cell) in self._cells.items()}
        try:
            in_template = workbook_display.faults_by_cell(self._template.content, measures)
            in_file = workbook_display.faults_by_cell(self._data, measures)
        except Exception as error:  # Whatever is wrong with the file, it proves nothing.
            cause = f"its layout is not readable ({type(error).__name__})"
            raise DataError(f"The file for {self.audience} cannot be used: {cause}.") from error
        calculated = {name: array_results(sheet) for name, sheet in self._original.items()}
        for address, fault in in_file.items():
            if address.sheet not in self._original or address.coordinate in calculated[address.sheet]:
                continue
            if address in measures or fault != in_template.get(address):
                yield f"{self._original[address.sheet].title}!{address.coordinate} {fault}"

    def leaks(self) -> Iterator[str]:
        yield from super().leaks()
        in_mart = self._rules.by_cell_condition(self._mart_rows)
        for address, (key, cell) in self._cells.items():
            measure = self._report.measure(cell.measure)
            if self._value(address) is None:
                continue
            if measure not in self.fields:
                yield f"it shows {measure.name} in {key}"
            elif in_mart[cell.where] and not self._matching[cell.where]:
                yield f"it shows a figure of others' rows in {key}"

    def _read(self) -> ReportTable:
        try:
            book = open_workbook(self._data)
            self._values = _by_title(open_workbook(self._data, stored_values=True))
        except Exception as error:  # Whatever is wrong with the file, it proves nothing.
            raise DataError(f"it is not a readable .xlsx file ({type(error).__name__})") from error
        self._formulas = _by_title(book)
        self._titles = book.sheetnames
        about = self._values.get(self._about)
        notes = [list(row) for row in about.values] if about else []
        return ReportTable([], 1, [], {}, {}, notes, decimal_comma=False)

    def _value(self, address: CellAddress) -> Any:
        sheet = self._values.get(address.sheet)
        value = sheet[address.coordinate].value if sheet else None
        return None if is_empty(value) else value


def _by_title(book: Any) -> dict[str, Any]:
    return {sheet.title.lower(): sheet for sheet in book.worksheets}


def _content(cell: Any) -> Any:
    """Its value or its formula. An array formula is an object that has no equality of its own."""
    if cell is None:
        return None
    if hasattr(cell.value, "ref"):
        return cell.value.ref, getattr(cell.value, "text", None)
    return cell.data_type, cell.value


def _number_format(cell: Any) -> str | None:
    """Spreadsheets quote a format's text, and spell its dates, each in their own way when they save."""
    if cell.data_type not in ("n", "f") or cell.is_date:
        return None
    return str(cell.number_format).replace("\\", "").replace('"', "").lower()


def _is_number_as_text(value: Any) -> bool:
    try:
        return isinstance(value, str) and Decimal(value).is_finite()
    except ArithmeticError:
        return False
