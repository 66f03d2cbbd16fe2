"""One sheet of a workbook, as a source of records."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
from openpyxl.utils import column_index_from_string

from medallion_assets.sources.files.batches import BATCH_CELLS, HEAD_ROWS, Cells, HeadRow, Records
from medallion_assets.sources.files.plan import ReadPlan
from medallion_assets.sources.files.recount import count_sheet_rows
from medallion_assets.sources.reading import RejectedError, past_limit
from medallion_assets.sources.xlsx.sheet import SheetReader, SheetRow
from medallion_assets.sources.xlsx.workbook import Sheet, Workbook, refusing_damage
from resources.locations import Location

_BATCH_CHARACTERS = 16_000_000
_NEEDS_QUOTES = re.compile('[",\r\n]')


class XlsxSource:
    def __init__(self, path: Location, plan: ReadPlan) -> None:
        self._plan, self._workbook = plan, Workbook(path, plan.limits)
        self._sheet = _choose_sheet(self._workbook.sheets, plan)
        self.passed = 0
        self.warnings: list[str] = []
        self.dialect: dict[str, Any] = {"sheet": self._sheet.name, "date_system": self._workbook.date_system}
        rows = self._rows(SheetReader(self._workbook, self._sheet, plan), (plan.header_row or 1) - 1)
        self.head = [HeadRow(row.number, row.number, _texts(row, strip=True)) for row in _head(rows)]
        if not self.head:
            names = ", ".join(repr(sheet.name) for sheet in self._workbook.sheets)
            raise RejectedError(
                f"The sheet {self._sheet.name!r} holds nothing to read. Check xlsx_options.sheet, range and "
                f"header_row; the sheets are {names}."
            )

    def batches(self, after_row: int, width: int) -> Iterator[Records]:
        self.passed = 0
        reader = SheetReader(self._workbook, self._sheet, self._plan)
        rows, raws, cells, size, hidden = [], [], 0, 0, 0
        for row in self._rows(reader, after_row):
            rows.append(row)
            raws.append(_raw(row))
            cells, size, hidden = (
                cells + max(width, len(row.cells)),
                size + len(raws[-1]),
                hidden + row.hidden,
            )
            # Cells that are still Python objects take many times the room.
            if cells >= BATCH_CELLS // 20 or size >= _BATCH_CHARACTERS:
                yield _records(rows, raws, width)
                rows, raws, cells, size = [], [], 0, 0
        if rows:
            yield _records(rows, raws, width)
        self.warnings = self._warnings(hidden, reader.merged)

    def recount(self) -> int:
        with refusing_damage(), self._workbook.open(self._sheet.part) as file:
            return count_sheet_rows(file)

    def _rows(self, reader: SheetReader, after_row: int) -> Iterator[SheetRow]:
        """The rows with something in the range, with columns counted from the range's left edge."""
        left, top, right, bottom = _bounds(self._plan.range or "A:XFD")
        limit = self._plan.limits.max_columns
        for row in reader.rows():
            if self._plan.range:
                inside = [(cell[0] - left + 1, *cell[1:]) for cell in row.cells if left <= cell[0] <= right]
                row = row._replace(cells=inside)
            if not row.cells or row.number <= after_row or not top <= row.number <= bottom:
                self.passed += 1
            elif row.cells[-1][0] > limit:
                raise past_limit(f"The number of columns in row {row.number}", "max_columns", limit)
            else:
                yield row

    def _warnings(self, hidden: int, merged: int) -> list[str]:
        warnings = []
        others = [repr(each.name) for each in self._workbook.sheets if each.visible and each != self._sheet]
        if others and self._plan.sheet is None:
            warnings.append(
                f"Only the sheet {self._sheet.name!r} was read, and not {', '.join(others)}. "
                "Set xlsx_options.sheet to confirm or change that."
            )
        if hidden:
            warnings.append(f"Hidden or filtered rows ({hidden:,}) were read like any other.")
        if merged:
            self.dialect["merged_ranges"] = merged
        return warnings


def _choose_sheet(sheets: list[Sheet], plan: ReadPlan) -> Sheet:
    if plan.sheet is None:
        found = [sheet for sheet in sheets if sheet.visible]
    else:
        # A number is a name first, as in `sheet: 2026`.
        found = [sheet for sheet in sheets if sheet.name.strip().lower() == str(plan.sheet).strip().lower()]
        found += [sheet for place, sheet in enumerate(sheets, start=1) if place == plan.sheet]
    if found:
        return found[0]
    wanted = "visible sheet" if plan.sheet is None else f"sheet {plan.sheet!r}"
    names = ", ".join(repr(sheet.name) for sheet in sheets)
    raise RejectedError(f"The workbook has no {wanted}. Set xlsx_options.sheet to one of: {names}.")


def _bounds(cells: str) -> tuple[int, int, int, int]:
    (left, top), (right, bottom) = re.findall(r"([A-Z]+)(\d*)", cells)
    return (
        column_index_from_string(left),
        int(top or 1),
        column_index_from_string(right),
        int(bottom or 2**31),
    )


def _head(rows: Iterator[SheetRow]) -> Iterator[SheetRow]:
    size = 0
    for row in islice(rows, HEAD_ROWS):
        yield row
        if (size := size + sum(len(text) for _, text, _, _ in row.cells)) > _BATCH_CHARACTERS:
            return


def _texts(row: SheetRow, strip: bool = False) -> list[str]:
    texts = [""] * row.cells[-1][0]
    for column, text, _, _ in row.cells:
        texts[column - 1] = text.strip() if strip else text
    return texts


def _raw(row: SheetRow) -> str:
    """The row as a line of CSV."""
    texts = _texts(row)
    if _NEEDS_QUOTES.search("".join(texts)):
        texts = [
            '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text for text in texts
        ]
    return ",".join(texts)


def _records(rows: list[SheetRow], raws: list[str], width: int) -> Records:
    texts: list[list[str | None]] = [[None] * len(rows) for _ in range(width)]
    kinds = [bytearray(len(rows)) for _ in range(width)]
    faults: dict[int, dict[int, str]] = {}
    for index, row in enumerate(rows):
        for column, text, kind, fault in row.cells:
            if column <= width:
                texts[column - 1][index], kinds[column - 1][index] = text, kind
                if fault:
                    faults.setdefault(column - 1, {})[index] = fault
    columns = [
        Cells(
            pa.array(texts[place], pa.string()),
            np.frombuffer(kinds[place], dtype=np.int8),
            pa.array(map(faults[place].get, range(len(rows))), pa.string()) if place in faults else None,
        )
        for place in range(width)
    ]
    overflows = np.array([row.cells[-1][0] > width for row in rows])
    return Records(np.array([row.number for row in rows]), pa.array(raws), columns, overflows)
