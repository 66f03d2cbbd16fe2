"""A sheet's rows, from openpyxl's parser.

That parser is handed one row at a time, since its worksheets hide what matters here: whether a value
comes from a formula, whether a row is hidden or out of order, and the serial of 1900-02-29.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any
from xml.etree.ElementTree import Element

from openpyxl.styles.numbers import is_date_format, is_timedelta_format
from openpyxl.utils import get_column_letter
from openpyxl.worksheet._reader import FORMULA_TAG, INLINE_STRING, ROW_TAG, VALUE_TAG, WorkSheetParser

from medallion_assets.sources.files.batches import CellKind
from medallion_assets.sources.files.parsed_rows import Cell, ParsedRow
from medallion_assets.sources.files.plan import ReadPlan
from medallion_assets.sources.files.spreadsheet_values import date_text, number_text, unescape
from medallion_assets.sources.files.xml_stream import elements
from medallion_assets.sources.reading import RejectedError, past_limit
from medallion_assets.sources.xlsx.workbook import XML_TRUE, SheetEntry, Workbook, refusing_damage, text_of

_XML_FALSE = ("0", "false")
_DEBIT = re.compile(r"D\\?r", re.IGNORECASE)
_CURRENCY = re.compile(r"\[\$[^]-]+|[€£¥]|(?<!\[)\$")
_ZEROS = re.compile(r"0[-0 \\]*0")


class SheetReader:
    """One pass over a sheet. Its attributes say what it has met so far."""

    def __init__(self, workbook: Workbook, sheet: SheetEntry, plan: ReadPlan) -> None:
        self._workbook = workbook
        self._sheet = sheet
        self._plan = plan
        formats = dict(enumerate(workbook.number_formats))
        self._is_duration = {
            at: is_timedelta_format(code) for at, code in formats.items() if is_date_format(code)
        }
        self._widths = {at: code.count("0") for at, code in formats.items() if _ZEROS.fullmatch(code)}
        self.is_hidden = False
        """Whether the last row is."""
        self.merged_ranges = 0
        self.has_formulas = False
        self.padded_columns: set[int] = set()
        """Those with a number that its format shows with leading zeros."""
        self.number_styles: defaultdict[int, set[int]] = defaultdict(set)
        """By column."""

    def rows(self) -> Iterator[ParsedRow]:
        parser = WorkSheetParser(self._sheet.part, self._workbook.texts, data_only=True)
        limits = self._plan.limits
        size = 0
        with refusing_damage():
            for parent, element in elements(self._workbook.blocks(self._sheet.part), limits, "sheetData"):
                if parent == "mergeCells":
                    self.merged_ranges += 1
                if parent != "sheetData" or element.tag != ROW_TAG:
                    continue
                row = self._row(parser, element)
                # One long shared text, used in many cells, unpacks to far more than the archive states.
                size += sum(len(text) for _, text, _, _ in row.cells)
                if size > limits.max_workbook_bytes:
                    raise past_limit(
                        "The text in the sheet's cells", "max_workbook_bytes", limits.max_workbook_bytes
                    )
                yield row

    def shows_marks(self, column: int) -> bool:
        """Whether the column's formats show `Dr` on a positive number, or several currencies."""
        formats = self._workbook.number_formats
        codes = [
            formats[style].partition(";")[0] for style in self.number_styles[column] if style < len(formats)
        ]
        currencies = {found.group().removeprefix("[$") for code in codes if (found := _CURRENCY.search(code))}
        return len(currencies) > 1 or any(_DEBIT.search(code) for code in codes)

    def _row(self, parser: Any, element: Element) -> ParsedRow:
        row_above = parser.row_counter
        inline_texts = {cell: _take_inline_text(cell) for cell in element if cell.get("t") == "inlineStr"}
        number, parsed_cells = parser.parse_row(element)
        parser.row_dimensions.clear()
        self.is_hidden = element.get("hidden") in XML_TRUE
        columns = [parsed["column"] for parsed in parsed_cells]
        if number <= row_above or columns != sorted(set(columns)):
            raise RejectedError(
                f"Row {number} of the sheet {self._sheet.name!r}, or a cell in it, is repeated or out of "
                "order. Open and save the workbook."
            )
        cells: list[Cell] = []
        for parsed, cell in zip(parsed_cells, element, strict=True):
            parsed["value"] = inline_texts.get(cell, parsed["value"])
            text, kind, fault = self._value(parsed, cell)
            if self._plan.options.trim:
                text = text.strip(" \t")
            if fault:
                fault = f"the cell {get_column_letter(parsed['column'])}{number} {fault}"
            if text:
                cells.append((parsed["column"], text, kind, fault))
        return ParsedRow(number, cells)

    def _value(self, parsed: dict[str, Any], cell: Element) -> tuple[str, int, str | None]:
        """The cell's text, its `CellKind`, and what is wrong with it."""
        value = parsed["value"]
        if cell.find(FORMULA_TAG) is not None and (fault := self._formula_fault(value, cell)):
            return "=", CellKind.TEXT, fault
        if value is None:
            return "", CellKind.TEXT, None
        match parsed["data_type"]:
            case "n":
                return *self._number(value, parsed["style_id"] or 0, parsed["column"]), None
            case "b":
                return str(value).upper(), CellKind.BOOLEAN, None
            case "d":
                return str(value).removesuffix(" 00:00:00"), CellKind.DATE, None
            case "e":
                return value, CellKind.TEXT, f"holds the error {value[:20]}"
        return unescape(value), CellKind.TEXT, None

    def _number(self, value: float, style: int, column: int) -> tuple[str, int]:
        if style in self._is_duration:  # Only its style marks a number as a date.
            return date_text(value, self._workbook.date_system, self._is_duration[style])
        self.number_styles[column].add(style)
        text, kind = number_text(value)
        if text.isdigit() and len(text) < self._widths.get(style, 0):
            self.padded_columns.add(column)
            if self._plan.options.leading_zeros:
                return text.zfill(self._widths[style]), kind
        return text, kind

    def _formula_fault(self, value: object, cell: Element) -> str | None:
        self.has_formulas = True
        settings = self._workbook.settings
        # Only a formula that gives text can give an empty result.
        is_empty_text = cell.get("t") == "str" and cell.find(VALUE_TAG) is not None
        # Libraries that write workbooks store 0 for every formula, and ask Excel to calculate on opening.
        is_placeholder = (
            value == 0 and cell.get("t", "n") == "n" and settings.get("fullCalcOnLoad") in XML_TRUE
        )
        if (value is None and not is_empty_text) or is_placeholder:
            return "is a formula with no stored value; open and save the workbook"
        if settings.get("calcCompleted") in _XML_FALSE:
            return "is a formula in a workbook that was saved uncalculated; calculate it, and save it again"
        return None


def _take_inline_text(cell: Element) -> str | None:
    """Removes it from the cell, so that the parser does not build and check its fonts."""
    inline = cell.find(INLINE_STRING)
    if inline is None:
        return None
    cell.remove(inline)
    return text_of(inline)
