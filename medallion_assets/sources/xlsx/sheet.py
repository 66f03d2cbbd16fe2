"""Streams a sheet's rows from its XML.

openpyxl's own reader hides what matters here: it gives a blank for a formula with no stored value, trusts the
dimension record, and turns 1900-02-29 into the 28th.
"""

from collections.abc import Iterator
from typing import NamedTuple

from openpyxl.utils import column_index_from_string, get_column_letter

from medallion_assets.sources.files.batches import CellKind
from medallion_assets.sources.files.plan import ReadPlan
from medallion_assets.sources.reading import RejectedError, past_limit
from medallion_assets.sources.xlsx.cells import date_text, iso_date_text, number_text, unescape
from medallion_assets.sources.xlsx.package import Attributes, local_name, refusing_damage
from medallion_assets.sources.xlsx.workbook import XML_TRUE, SheetEntry, Workbook

# A cell's column from 1, its text, its `CellKind`, and what is wrong with it. It is a plain tuple because a
# named one takes much longer to make, and a sheet has millions.
Cell = tuple[int, str, int, str | None]

ROW_NUMBER_LIMIT = 2**31
_LAST_COLUMN = 16_384
_MAX_BYTES_PER_CHARACTER = 4


class SheetRow(NamedTuple):
    """One row, with only the cells that hold something, from left to right."""

    number: int
    cells: list[Cell]
    hidden: bool

    @property
    def last_column(self) -> int:
        column, _, _, _ = self.cells[-1]
        return column


class SheetReader:
    """Handles the XML parser's events for one pass over a sheet.

    A cell is `<c>`. It holds a value `<v>`, perhaps after a formula `<f>`, or an inline string `<is>` with
    runs of text `<t>` and a phonetic guide `<rPh>`. The parser appends all character data to `_pieces`.
    Those that end a value or a run are kept, and the next start tag drops the rest.

    The handlers run several times for each cell, so they test for the commonest tags first.
    """

    def __init__(self, workbook: Workbook, sheet: SheetEntry, plan: ReadPlan) -> None:
        self._workbook = workbook
        self._sheet = sheet
        self._plan = plan
        self.merged_ranges = 0

        self._in_data = False
        self._finished_rows: list[SheetRow] = []
        self._sheet_size = 0

        self._row = SheetRow(0, [], hidden=False)
        self._row_size = 0
        self._column = 0

        self._cell: Attributes = {}
        self._pieces: list[str] = []
        self._kept_pieces = 0
        self._has_formula = False
        self._has_value = False
        self._in_phonetic_guide = False

    def rows(self) -> Iterator[SheetRow]:
        package = self._workbook.package
        with refusing_damage():
            for _ in package.parse(self._sheet.part, self._start, self._end, self._pieces.append):
                self._check_size(sum(map(len, self._pieces)))
                yield from self._finished_rows
                self._finished_rows.clear()

    def _start(self, tag: str, attributes: Attributes) -> None:
        del self._pieces[self._kept_pieces :]
        if tag == "c":
            self._cell = attributes
            self._has_formula = False
            self._has_value = False
        elif tag == "v" or tag == "t":
            self._has_value = True
        elif tag == "row":
            self._start_row(attributes)
        elif tag == "f":
            self._has_formula = True
        elif tag == "is":  # Some writers put a stale <v> before the text.
            self._kept_pieces = 0
        elif tag == "rPh":
            self._in_phonetic_guide = True
        elif tag == "sheetData":
            self._in_data = True
        elif tag == "mergeCell":
            self.merged_ranges += 1
        elif ":" in tag:
            self._start(local_name(tag), attributes)

    def _end(self, tag: str) -> None:
        if not self._in_data:
            return
        if tag == "v" or tag == "t":
            if not self._in_phonetic_guide:
                self._kept_pieces = len(self._pieces)
        elif tag == "c":
            self._end_cell()
        elif tag == "row":
            self._finished_rows.append(self._row)
        elif tag == "rPh":
            self._in_phonetic_guide = False
        elif tag == "sheetData":
            self._in_data = False
        elif ":" in tag:
            self._end(local_name(tag))

    def _start_row(self, attributes: Attributes) -> None:
        if not self._in_data:
            return
        number = int(attributes.get("r", self._row.number + 1))
        if not self._row.number < number < ROW_NUMBER_LIMIT:
            raise self._out_of_order(f"Row {number}")
        self._row = SheetRow(number, [], hidden=attributes.get("hidden") in XML_TRUE)
        # One long shared text, used in many cells, unpacks to far more than the archive states.
        self._sheet_size += self._row_size
        limit = self._plan.limits.max_workbook_bytes
        if self._sheet_size > limit:
            raise past_limit("The text in the sheet's cells", "max_workbook_bytes", limit)
        self._column = 0
        self._row_size = 0

    def _end_cell(self) -> None:
        reference = self._cell.get("r")
        column = self._column + 1
        if reference:
            column = column_index_from_string(reference.rstrip("0123456789"))
        if not self._column < column <= _LAST_COLUMN:
            raise self._out_of_order(f"Cell {reference or column}")
        stored = "".join(self._pieces[: self._kept_pieces])
        self._column = column
        self._kept_pieces = 0
        if not stored and not self._has_formula:
            return
        text, kind, fault = self._value(stored)
        if self._plan.trim:
            text = text.strip(" \t")
        if text:
            self._row.cells.append((column, text, kind, fault))
            self._row_size += len(text)
            # Encoding takes time, so a cell is measured only once its row could be past the limit.
            if self._row_size * _MAX_BYTES_PER_CHARACTER > self._plan.limits.max_field_bytes:
                self._check_size(len(text.encode()))

    def _value(self, stored: str) -> tuple[str, int, str | None]:
        """The current cell's text, its `CellKind`, and what is wrong with it."""
        workbook = self._workbook
        cell_type = self._cell.get("t", "n")
        if self._has_formula and self._lacks_result(stored, cell_type):
            fault = self._fault("is a formula with no stored value; open and save the workbook")
            return "=", CellKind.TEXT, fault
        if cell_type == "n":  # A number, which only its style can mark as a date.
            style = self._cell.get("s", "0")
            if style in workbook.date_styles:
                text, kind = date_text(stored, workbook.date_system, style in workbook.duration_styles)
            else:
                text, kind = number_text(stored)
            return text, kind, None
        if cell_type == "s":  # The index of a shared text.
            return workbook.texts[int(stored)], CellKind.TEXT, None
        if cell_type == "b":
            text = "TRUE" if stored.strip() in XML_TRUE else "FALSE"
            return text, CellKind.BOOLEAN, None
        if cell_type == "e":
            return stored, CellKind.TEXT, self._fault(f"holds the error {stored[:20]}")
        if cell_type == "d":
            return iso_date_text(stored), CellKind.DATE, None
        return unescape(stored), CellKind.TEXT, None

    def _lacks_result(self, stored: str, cell_type: str) -> bool:
        """Whether the current cell's formula was never calculated."""
        if not stored:
            # Only a formula that gives text can give an empty result.
            is_empty_text = self._has_value and cell_type in ("str", "inlineStr")
            return not is_empty_text
        # Libraries that write workbooks store 0 for every formula, and ask Excel to calculate on opening.
        return stored == "0" and cell_type == "n" and self._workbook.never_calculated

    def _fault(self, what: str) -> str:
        return f"the cell {get_column_letter(self._column)}{self._row.number} {what}"

    def _check_size(self, cell_size: int) -> None:
        limits = self._plan.limits
        row = self._row.number
        if cell_size > limits.max_field_bytes:
            raise past_limit(f"A cell in row {row}", "max_field_bytes", limits.max_field_bytes)
        if self._row_size > limits.max_record_bytes:
            raise past_limit(f"Row {row}", "max_record_bytes", limits.max_record_bytes)

    def _out_of_order(self, what: str) -> RejectedError:
        return RejectedError(
            f"{what} of the sheet {self._sheet.name!r} is repeated or out of order. "
            "Open and save the workbook."
        )
