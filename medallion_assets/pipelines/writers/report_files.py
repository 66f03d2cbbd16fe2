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
from openpyxl.styles import Alignment, Font, PatternFill
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.worksheet import Worksheet

from medallion_assets.semantics.report import ABOUT

Rows = Sequence[Sequence[Any]]
_DIGITS_IN_A_CELL = 15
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


def as_workbook(figures: Rows, measures: int, about: Sequence[Rows]) -> bytes:
    """The figures on the first sheet, under one header row; the tables of `about` on the second.

    The last `measures` columns hold numbers.
    """
    book = Workbook()
    book.properties.creator = "Assay"
    sheet = book.worksheets[0]
    sheet.title = "Figures"
    sheet.freeze_panes = "A2"
    sheet.print_title_rows = "1:1"
    text_columns = _columns_as_text(figures[1:])
    _write_table(sheet, figures, top=1, text_columns=text_columns)
    for place in range(len(figures[0]) - measures + 1, len(figures[0]) + 1):
        last_row = len(figures) if place in text_columns else 1
        for number in range(1, last_row + 1):
            sheet.cell(number, place).alignment = Alignment(horizontal="right")
    notes = book.create_sheet(ABOUT)
    top = 1
    for table in about:
        _write_table(notes, table, top)
        top += len(table) + 1
    for each in (sheet, notes):
        _fit_columns(each)
    saved = io.BytesIO()
    book.save(saved)
    return saved.getvalue()


def _columns_as_text(rows: Rows) -> set[int]:
    """Those, from 1, with a value that only text can hold. Excel's SUM would skip text beside numbers."""
    return {
        place
        for row in rows
        for place, value in enumerate(row, 1)
        if value is not None and not _fits_a_cell(value)
    }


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
    if as_text or not _fits_a_cell(value):
        cell.value = _UNSTORABLE.sub(lambda found: f"_x{ord(found[0]):04X}_", _text(value))
        cell.data_type = "s"
    elif isinstance(value, datetime):
        cell.value = value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value
        cell.number_format = "yyyy-mm-dd hh:mm:ss"
    else:
        cell.value = value
        if isinstance(value, Decimal):
            places = -int(value.as_tuple().exponent)
            cell.number_format = "#,##0." + "0" * places if places > 0 else "#,##0"


def _fits_a_cell(value: Any) -> bool:
    """Whether a cell holds it exactly as a number or a date. All else is written as text."""
    if isinstance(value, date):
        return 1900 < value.year < 9999 and not getattr(value, "microsecond", 0)
    if isinstance(value, int | Decimal):
        digits = "".join(map(str, Decimal(value).as_tuple().digits))
        return len(digits.rstrip("0")) <= _DIGITS_IN_A_CELL
    return isinstance(value, float) and math.isfinite(value)


def _fit_columns(sheet: Worksheet) -> None:
    for place, cells in enumerate(sheet.iter_cols(max_row=min(sheet.max_row, 1000)), 1):
        longest = max(len(str(cell.value or "")) for cell in cells)
        sheet.column_dimensions[get_column_letter(place)].width = min(longest * 1.15 + 5, 90)
    sheet.sheet_properties.pageSetUpPr.fitToPage = True  # type: ignore[union-attr]
    sheet.page_setup.fitToHeight = 0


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
