"""One sheet of a workbook, as a source of records."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from openpyxl.utils import column_index_from_string

from medallion_assets.sources.files.batches import BATCH_CELLS, HEAD_ROWS, Cells, HeadRow, Records
from medallion_assets.sources.files.plan import ReadPlan
from medallion_assets.sources.files.recount import count_sheet_rows
from medallion_assets.sources.reading import RejectedError, past_limit
from medallion_assets.sources.xlsx.package import refusing_damage
from medallion_assets.sources.xlsx.sheet import ROW_NUMBER_LIMIT, SheetReader, SheetRow
from medallion_assets.sources.xlsx.workbook import SheetEntry, Workbook
from resources.locations import Location

# Cells that are still Python objects take many times the room that they do in Arrow.
_BATCH_CELLS = BATCH_CELLS // 20
_BATCH_CHARACTERS = 16_000_000
_ALL_CELLS = "A:XFD"
_NEEDS_QUOTES = re.compile('[",\r\n]')


class _CellRange(NamedTuple):
    """Column and row numbers, from 1. The edges belong to the range."""

    left: int
    top: int
    right: int
    bottom: int


class XlsxSource:
    """A `Source` over the sheet that the contract names, or else the first visible one."""

    def __init__(self, file: Location, plan: ReadPlan) -> None:
        self._plan = plan
        self._workbook = Workbook(file, plan.limits)
        self._sheet = _choose_sheet(self._workbook.sheets, plan)
        self.passed = 0
        self.warnings: list[str] = []
        self.dialect: dict[str, Any] = {"sheet": self._sheet.name, "date_system": self._workbook.date_system}
        self.head = self._read_head()
        if not self.head:
            raise RejectedError(
                f"The sheet {self._sheet.name!r} holds nothing to read. Check xlsx_options.sheet, range and "
                f"header_row; the sheets are {_listed_names(self._workbook.sheets)}."
            )

    def batches(self, after_row: int, width: int) -> Iterator[Records]:
        self.passed = 0
        reader = SheetReader(self._workbook, self._sheet, self._plan)
        hidden_rows = 0
        batch = _RowBuffer(width)
        for row in self._rows(reader, after_row):
            if row.hidden:
                hidden_rows += 1
            batch.add(row)
            if batch.is_full():
                yield batch.records()
                batch = _RowBuffer(width)
        if batch.rows:
            yield batch.records()
        self.warnings = self._warnings(hidden_rows)
        if reader.merged_ranges:
            self.dialect["merged_ranges"] = reader.merged_ranges

    def recount(self) -> int:
        with refusing_damage(), self._workbook.package.open(self._sheet.part) as stream:
            return count_sheet_rows(stream)

    def _read_head(self) -> list[HeadRow]:
        """The first rows, or fewer if they are very long."""
        reader = SheetReader(self._workbook, self._sheet, self._plan)
        after_row = (self._plan.header_row or 1) - 1
        head = []
        characters = 0
        for row in islice(self._rows(reader, after_row), HEAD_ROWS):
            texts = _texts(row)
            head.append(HeadRow(row.number, row.number, [text.strip() for text in texts]))
            characters += sum(map(len, texts))
            if characters > _BATCH_CHARACTERS:
                break
        return head

    def _rows(self, reader: SheetReader, after_row: int) -> Iterator[SheetRow]:
        """The rows with something in the range, with columns counted from the range's left edge."""
        cell_range = _parse_range(self._plan.range or _ALL_CELLS)
        first_row = max(cell_range.top, after_row + 1)
        limit = self._plan.limits.max_columns
        for row in reader.rows():
            if self._plan.range:
                row = _cut_to_range(row, cell_range)
            if not row.cells or not first_row <= row.number <= cell_range.bottom:
                self.passed += 1
            elif row.last_column > limit:
                raise past_limit(f"The number of columns in row {row.number}", "max_columns", limit)
            else:
                yield row

    def _warnings(self, hidden_rows: int) -> list[str]:
        warnings = []
        unread = [sheet for sheet in self._workbook.sheets if sheet.visible and sheet != self._sheet]
        if unread and self._plan.sheet is None:
            warnings.append(
                f"Only the sheet {self._sheet.name!r} was read, and not {_listed_names(unread)}. "
                "Set xlsx_options.sheet to confirm or change that."
            )
        if hidden_rows:
            warnings.append(f"Hidden or filtered rows ({hidden_rows:,}) were read like any other.")
        return warnings


class _RowBuffer:
    """Collects a sheet's rows until they make a batch, and turns them into columns."""

    def __init__(self, width: int) -> None:
        self.rows: list[SheetRow] = []
        self._width = width
        self._raw_lines: list[str] = []
        self._cell_count = 0
        self._characters = 0

    def add(self, row: SheetRow) -> None:
        raw_line = _as_csv_line(row)
        self.rows.append(row)
        self._raw_lines.append(raw_line)
        self._cell_count += max(self._width, len(row.cells))
        self._characters += len(raw_line)

    def is_full(self) -> bool:
        return self._cell_count >= _BATCH_CELLS or self._characters >= _BATCH_CHARACTERS

    def records(self) -> Records:
        return Records(
            rows=np.array([row.number for row in self.rows]),
            raw=pa.array(self._raw_lines),
            columns=self._columns(),
            overflows=np.array([row.last_column > self._width for row in self.rows]),
        )

    def _columns(self) -> list[Cells]:
        width = self._width
        size = len(self.rows)
        texts: list[list[str | None]] = [[None] * size for _ in range(width)]
        kinds = [bytearray(size) for _ in range(width)]
        faults: list[dict[int, str]] = [{} for _ in range(width)]
        for row_index, row in enumerate(self.rows):
            for column, text, kind, fault in row.cells:
                if column <= width:
                    texts[column - 1][row_index] = text
                    kinds[column - 1][row_index] = kind
                    if fault:
                        faults[column - 1][row_index] = fault
        return [_as_cells(texts[index], kinds[index], faults[index]) for index in range(width)]


def _as_cells(texts: list[str | None], kinds: bytearray, faults_by_row: dict[int, str]) -> Cells:
    faults = None
    if faults_by_row:
        faults = pa.array([faults_by_row.get(index) for index in range(len(texts))], pa.string())
    return Cells(pa.array(texts, pa.string()), np.frombuffer(kinds, dtype=np.int8), faults)


def _choose_sheet(sheets: list[SheetEntry], plan: ReadPlan) -> SheetEntry:
    if plan.sheet is None:
        wanted = "visible sheet"
        matches = [sheet for sheet in sheets if sheet.visible]
    else:
        wanted = f"sheet {plan.sheet!r}"
        # A number is a name first, as in `sheet: 2026`, and only then a position.
        name = str(plan.sheet).strip().lower()
        matches = [sheet for sheet in sheets if sheet.name.strip().lower() == name]
        matches += [sheet for position, sheet in enumerate(sheets, start=1) if position == plan.sheet]
    if not matches:
        raise RejectedError(
            f"The workbook has no {wanted}. Set xlsx_options.sheet to one of: {_listed_names(sheets)}."
        )
    return matches[0]


def _listed_names(sheets: list[SheetEntry]) -> str:
    return ", ".join(repr(sheet.name) for sheet in sheets)


def _parse_range(text: str) -> _CellRange:
    """Reads `B2:F9`. A corner may leave out its row, as in `B2:F` or `B:F`."""
    (left, top), (right, bottom) = re.findall(r"([A-Z]+)(\d*)", text)
    return _CellRange(
        left=column_index_from_string(left),
        top=int(top or 1),
        right=column_index_from_string(right),
        bottom=int(bottom or ROW_NUMBER_LIMIT),
    )


def _cut_to_range(row: SheetRow, cell_range: _CellRange) -> SheetRow:
    cells = []
    for column, text, kind, fault in row.cells:
        if cell_range.left <= column <= cell_range.right:
            cells.append((column - cell_range.left + 1, text, kind, fault))
    return row._replace(cells=cells)


def _texts(row: SheetRow) -> list[str]:
    """The text of every column up to the row's last, the empty ones included."""
    texts = [""] * row.last_column
    for column, text, _, _ in row.cells:
        texts[column - 1] = text
    return texts


def _as_csv_line(row: SheetRow) -> str:
    """A sheet's row has no text of its own, so this stands for it in `_raw`."""
    texts = _texts(row)
    # One search of the whole row spares most rows a search of each cell.
    if _NEEDS_QUOTES.search("".join(texts)):
        texts = [_as_csv_field(text) for text in texts]
    return ",".join(texts)


def _as_csv_field(text: str) -> str:
    if not _NEEDS_QUOTES.search(text):
        return text
    return '"' + text.replace('"', '""') + '"'
