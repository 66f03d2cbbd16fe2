"""Streams a sheet's rows from its XML.

openpyxl's own reader hides what matters here: it gives a blank for a formula with no stored value, trusts the
dimension record, and turns 1900-02-29 into the 28th.
"""

from collections.abc import Iterator
from typing import NamedTuple

from openpyxl.utils import column_index_from_string, get_column_letter

from medallion_assets.sources.files.batches import Kind
from medallion_assets.sources.files.plan import ReadPlan
from medallion_assets.sources.reading import RejectedError, past_limit
from medallion_assets.sources.xlsx.cells import date_text, number_text
from medallion_assets.sources.xlsx.workbook import (
    Attributes,
    Sheet,
    Workbook,
    local_name,
    refusing_damage,
    unescape,
)

# A cell's column from 1, its text, its kind, and what is wrong with it.
Cell = tuple[int, str, int, str | None]


class SheetRow(NamedTuple):
    number: int
    cells: list[Cell]
    hidden: bool


class SheetReader:
    """Its handlers run several times for each cell, so they test for the commonest tags first."""

    def __init__(self, workbook: Workbook, sheet: Sheet, plan: ReadPlan) -> None:
        self._workbook, self._sheet, self._plan = workbook, sheet, plan
        self._rows: list[SheetRow] = []
        self._row = SheetRow(0, [], False)
        self._column = self._kept = self._row_size = self._sheet_size = 0
        self._cell: Attributes = {}
        self._pieces: list[str] = []
        self._formula = self._has_value = self._phonetic = self._in_data = False
        self.merged = 0

    def rows(self) -> Iterator[SheetRow]:
        with refusing_damage():
            for _ in self._workbook.parse(self._sheet.part, self._start, self._end, self._pieces.append):
                self._check_size(sum(map(len, self._pieces)))
                rows, self._rows = self._rows, []
                yield from rows

    def _start(self, tag: str, attributes: Attributes) -> None:
        del self._pieces[self._kept :]
        if tag == "c":
            self._cell = attributes
            self._formula = self._has_value = False
        elif tag == "v" or tag == "t":
            self._has_value = True
        elif tag == "row":
            self._start_row(attributes)
        elif tag == "f":
            self._formula = True
        elif tag == "is":  # Some writers put a stale <v> before the text.
            self._kept = 0
        elif tag == "rPh":
            self._phonetic = True
        elif tag == "sheetData":
            self._in_data = True
        elif tag == "mergeCell":
            self.merged += 1
        elif ":" in tag:
            self._start(local_name(tag), attributes)

    def _end(self, tag: str) -> None:
        if not self._in_data:
            return
        if tag == "v" or tag == "t":
            if not self._phonetic:
                self._kept = len(self._pieces)
        elif tag == "c":
            self._end_cell()
        elif tag == "row":
            self._rows.append(self._row)
        elif tag == "rPh":
            self._phonetic = False
        elif tag == "sheetData":
            self._in_data = False
        elif ":" in tag:
            self._end(local_name(tag))

    def _start_row(self, attributes: Attributes) -> None:
        if not self._in_data:
            return
        number = int(attributes.get("r", self._row.number + 1))
        if not self._row.number < number < 2**31:
            raise self._disorder(f"Row {number}")
        self._row = SheetRow(number, [], attributes.get("hidden") in ("1", "true"))
        # One long shared text, used in many cells, unpacks to far more than the archive states.
        self._sheet_size += self._row_size
        if self._sheet_size > (limit := self._plan.limits.max_workbook_bytes):
            raise past_limit("The text in the sheet's cells", "max_workbook_bytes", limit)
        self._column = self._row_size = 0

    def _end_cell(self) -> None:
        reference = self._cell.get("r")
        column = column_index_from_string(reference.rstrip("0123456789")) if reference else self._column + 1
        if not self._column < column <= 16_384:
            raise self._disorder(f"Cell {reference or column}")
        stored = "".join(self._pieces[: self._kept])
        self._column, self._kept = column, 0
        if not stored and not self._formula:
            return
        text, kind, fault = self._value(stored)
        if self._plan.trim:
            text = text.strip(" \t")
        if text:
            self._row.cells.append((column, text, kind, fault))
            self._row_size += len(text)
            if self._row_size * 4 > self._plan.limits.max_field_bytes:
                self._check_size(len(text.encode()))

    def _value(self, stored: str) -> tuple[str, int, str | None]:
        workbook, kind = self._workbook, self._cell.get("t", "n")
        if self._formula and self._lacks_result(stored, kind):
            return (
                "=",
                Kind.TEXT,
                self._fault("is a formula with no stored value; open and save the workbook"),
            )
        if kind == "n":
            style = self._cell.get("s", "0")
            if style in workbook.date_styles:
                return *date_text(stored, workbook.date_system, style in workbook.duration_styles), None
            return *number_text(stored), None
        if kind == "s":
            return workbook.texts[int(stored)], Kind.TEXT, None
        if kind == "b":
            return "TRUE" if stored.strip() in ("1", "true") else "FALSE", Kind.BOOLEAN, None
        if kind == "e":
            return stored, Kind.TEXT, self._fault(f"holds the error {stored[:20]}")
        if kind == "d":
            return (
                stored.removesuffix("Z").replace("T", " ").strip().removesuffix(" 00:00:00"),
                Kind.DATE,
                None,
            )
        return unescape(stored), Kind.TEXT, None

    def _lacks_result(self, stored: str, kind: str) -> bool:
        if not stored:  # Only a formula that gives text can give an empty result.
            return not (self._has_value and kind in ("str", "inlineStr"))
        # Libraries that write workbooks store 0 for every formula, and ask Excel to calculate on opening.
        return stored == "0" and kind == "n" and self._workbook.never_calculated

    def _fault(self, what: str) -> str:
        return f"the cell {get_column_letter(self._column)}{self._row.number} {what}"

    def _check_size(self, cell_size: int) -> None:
        limits, row = self._plan.limits, self._row.number
        if cell_size > limits.max_field_bytes:
            raise past_limit(f"A cell in row {row}", "max_field_bytes", limits.max_field_bytes)
        if self._row_size > limits.max_record_bytes:
            raise past_limit(f"Row {row}", "max_record_bytes", limits.max_record_bytes)

    def _disorder(self, what: str) -> RejectedError:
        return RejectedError(
            f"{what} of the sheet {self._sheet.name!r} is repeated or out of order. "
            "Open and save the workbook."
        )
