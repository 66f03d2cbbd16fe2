"""Writes a report as a workbook or as CSV. Text stays text, and no figure loses a digit."""

import io
import math
import re
from collections.abc import Collection, Sequence
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

from openpyxl import Workbook
from openpyxl.cell import Cell
from openpyxl.styles import Alignment, Border, Font, PatternFill, Side
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.worksheet import Worksheet

from medallion_assets.semantics.report import ABOUT
from medallion_assets.semantics.report_totals import Undefined

Rows = Sequence[Sequence[Any]]
_DIGITS_IN_A_CELL = 15
# The format of a float would show less than this as zero.
_SMALLEST_SHOWN = 1e-6
_LEFT = Alignment(horizontal="left")
_RIGHT = Alignment(horizontal="right")
_LOOKS_LIKE_A_FORMULA = re.compile(r"'*[=+\-@\t\r]")
# A spreadsheet that splits at semicolons or tabs does not see the quotes around a later field, so a cell
# may begin inside it.
_FORMULA_INSIDE = re.compile(r"""(?<=[;\t\r\n])(?=['"]*[=+\-@])""")
_NEEDS_QUOTES = re.compile(r'[,;"\t\r\n]')
# XML can't hold these characters, so a workbook writes them as _x001B_. Text of that form is escaped too.
_UNSTORABLE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def as_csv(figures: Rows) -> bytes:
    """An apostrophe keeps a spreadsheet from running text that looks like a formula."""
    lines = []
    for row in figures:
        fields = [_csv_field(value, is_first=place == 0) for place, value in enumerate(row)]
        # A row of one empty field must not look like an empty line.
        lines.append(",".join(fields) or '""')
    return "".join(f"{line}\r\n" for line in lines).encode("utf-8-sig")


def as_workbook(figures: Rows, measures: int, about: Sequence[Rows], totals: Collection[int] = ()) -> bytes:
    """The figures on the first sheet, under one header row; the tables of `about` on the second.

    The last `measures` columns hold numbers. `totals` are the indexes in `figures` of the bold rows.
    """
    book = Workbook()
    book.properties.creator = "Assay"
    sheet = book.worksheets[0]
    sheet.title = "Figures"
    sheet.freeze_panes = "A2"
    sheet.print_title_rows = "1:1"
    first_measure = len(figures[0]) - measures + 1
    text_columns = _columns_as_text(figures[1:], first_measure)
    _write_table(sheet, figures, top=1, text_columns=text_columns)
    for cells in sheet.iter_rows():
        for place, cell in enumerate(cells, 1):
            if place >= first_measure:
                _style_figure(cell)
            elif cell.value is not None and not isinstance(cell.value, str):
                # A date or a number that names a row stands under its heading, as text does.
                cell.alignment = _LEFT
    for index in totals:
        for place in range(1, len(figures[0]) + 1):
            _style_total(sheet.cell(index + 1, place))
    notes = book.create_sheet(ABOUT)
    top = 1
    for table in about:
        _write_table(notes, table, top)
        top += len(table) + 1
    _fit_columns(sheet)
    _fit_columns(notes)
    saved = io.BytesIO()
    book.save(saved)
    return saved.getvalue()


def _columns_as_text(rows: Rows, first_measure: int) -> set[int]:
    """Those, from 1, with a value that only text can hold. Excel's SUM would skip text beside numbers."""
    columns = set()
    for row in rows:
        for place, value in enumerate(row, 1):
            if value is None or isinstance(value, Undefined):
                continue
            # A float among the dimensions names its row, and so must come back to the last bit.
            is_name = place < first_measure and isinstance(value, float)
            if not fits_a_cell(value) or (is_name and float(f"{value:.15g}") != value):
                columns.add(place)
    return columns


def _style_figure(cell: Any) -> None:
    """A decimal has its format already. Whole numbers get one only here, as a year or an id takes none."""
    value = cell.value
    if value is None or isinstance(value, str):
        cell.alignment = _RIGHT
    elif isinstance(value, int) and not isinstance(value, bool):
        cell.number_format = "#,##0"
    elif isinstance(value, float) and not 0 < abs(value) < _SMALLEST_SHOWN:
        cell.number_format = "#,##0.00####"


def _style_total(cell: Any) -> None:
    cell.font = Font("Calibri", sz=11, bold=True)
    cell.fill = PatternFill("solid", fgColor="E9EDF4")
    cell.border = Border(top=Side("thin", color="8497B0"))


def _write_table(sheet: Worksheet, rows: Rows, top: int, text_columns: Collection[int] = ()) -> None:
    for number, row in enumerate(rows, top):
        for place, value in enumerate(row, 1):
            cell = sheet.cell(number, place)
            assert isinstance(cell, Cell)
            _fill(cell, value, as_text=place in text_columns)
            if number == top:
                cell.font = Font("Calibri", sz=11, bold=True, color="FFFFFF")
                cell.fill = PatternFill("solid", fgColor="1F3864")


def _fill(cell: Cell, value: Any, *, as_text: bool) -> None:
    if value is None:
        return
    if as_text or not fits_a_cell(value):
        cell.value = as_cell_text(value)
        cell.data_type = "s"
    elif isinstance(value, datetime):
        cell.value = value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value
        cell.number_format = "yyyy-mm-dd hh:mm:ss"
    else:
        cell.value = value
        if isinstance(value, Decimal):
            places = -int(value.as_tuple().exponent)
            cell.number_format = "#,##0." + "0" * places if places > 0 else "#,##0"


def fits_a_cell(value: Any) -> bool:
    """Whether a cell holds it exactly as a number or a date. All else is written as text."""
    if isinstance(value, date):
        return 1900 < value.year < 9999 and not getattr(value, "microsecond", 0)
    if isinstance(value, int | Decimal):
        digits = "".join(map(str, Decimal(value).as_tuple().digits))
        return len(digits.rstrip("0")) <= _DIGITS_IN_A_CELL
    return isinstance(value, float) and math.isfinite(value)


def _fit_columns(sheet: Worksheet) -> None:
    """A number that is wider than its column shows as ####, and the widest may stand in any row."""
    for place, values in enumerate(sheet.iter_cols(values_only=True), 1):
        longest = max(map(_length, values))
        sheet.column_dimensions[get_column_letter(place)].width = min(longest * 1.15 + 4, 90)
    sheet.sheet_properties.pageSetUpPr.fitToPage = True  # type: ignore[union-attr]
    sheet.page_setup.fitToHeight = 0


def _length(value: Any) -> int:
    if isinstance(value, float):
        return len(f"{value:,.6f}")
    if isinstance(value, int | Decimal) and not isinstance(value, bool):
        return len(f"{Decimal(value):,f}")
    return len(str(value or ""))


def as_cell_text(value: Any) -> str:
    return _UNSTORABLE.sub(lambda found: f"_x{ord(found[0]):04X}_", _text(value))


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return format(value, "f") if isinstance(value, Decimal) else str(value)


def _csv_field(value: Any, *, is_first: bool) -> str:
    text = "" if value is None else _text(value)
    if isinstance(value, str) and _LOOKS_LIKE_A_FORMULA.match(text):
        text = f"'{text}"
    if not is_first:
        text = _FORMULA_INSIDE.sub("'", text)
    if _NEEDS_QUOTES.search(text):
        return '"' + text.replace('"', '""') + '"'
    return text
