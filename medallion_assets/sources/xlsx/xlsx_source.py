"""One sheet of a workbook, as a source of records."""

import re
from collections.abc import Iterator

from openpyxl.utils import column_index_from_string

from medallion_assets.sources.files.batches import HEAD_ROWS, HeadRow, Records, Source
from medallion_assets.sources.files.layout import layout_of
from medallion_assets.sources.files.parsed_rows import BATCH_CHARACTERS, ParsedRow, check_size, in_batches
from medallion_assets.sources.files.plan import ReadPlan
from medallion_assets.sources.files.recount import count_elements
from medallion_assets.sources.reading import RejectedError, past_limit
from medallion_assets.sources.xlsx.sheet import SheetReader
from medallion_assets.sources.xlsx.workbook import SheetEntry, Workbook, refusing_damage
from resources.locations import Location


class XlsxSource(Source):
    """The sheet that the contract names, or else the first visible one."""

    def __init__(self, file: Location, plan: ReadPlan) -> None:
        self._plan = plan
        with refusing_damage():
            self._workbook = Workbook(file, plan)
        self._sheet = _choose_sheet(self._workbook.sheets, plan.options.sheet)
        # A corner of the range may leave out its row, as in `B2:F` or `B:F`.
        (left, top), (right, bottom) = re.findall(r"([A-Z]+)(\d*)", plan.options.range or "A:ZZZ")
        self._columns = range(column_index_from_string(left), column_index_from_string(right) + 1)
        self._row_numbers = range(int(top or 1), int(bottom or 2**62) + 1)
        self._hidden_rows = 0
        self.dialect = {"sheet": self._sheet.name, "date_system": self._workbook.date_system}
        self.head = self._read_head()
        if not self.head:
            raise RejectedError(
                f"The sheet {self._sheet.name!r} holds nothing to read. Check xlsx_options.sheet, range and "
                f"header_row; the sheets are {_listed_names(self._workbook.sheets)}."
            )

    def batches(self, after_row: int, width: int) -> Iterator[Records]:
        reader = SheetReader(self._workbook, self._sheet, self._plan)
        yield from in_batches(self._rows(reader, after_row), width, self._plan)
        self.warnings = list(self._warnings(reader))
        if reader.merged_ranges:
            self.dialect["merged_ranges"] = reader.merged_ranges

    def recount(self) -> int:
        with refusing_damage():
            return count_elements(self._workbook.blocks(self._sheet.part), "row", "sheetData")

    def _read_head(self) -> list[HeadRow]:
        """The first rows, or fewer if they are very long."""
        reader = SheetReader(self._workbook, self._sheet, self._plan)
        head = []
        characters = 0
        for row in self._rows(reader, after_row=(self._plan.options.header_row or 1) - 1):
            size = sum(map(len, row.texts))
            check_size(row, size, self._plan)
            head.append(HeadRow(row.number, row.number, [text.strip() for text in row.texts]))
            characters += size
            if len(head) == HEAD_ROWS or characters > BATCH_CHARACTERS:
                break
        return head

    def _rows(self, reader: SheetReader, after_row: int) -> Iterator[ParsedRow]:
        """The rows with something in the range, with columns counted from the range's left edge."""
        self.passed = 0
        self._hidden_rows = 0
        limit = self._plan.limits.max_columns
        shift = self._columns.start - 1
        for row in reader.rows():
            cells = [
                (at - shift, text, kind, fault) for at, text, kind, fault in row.cells if at in self._columns
            ]
            if not cells or row.number <= after_row or row.number not in self._row_numbers:
                self.passed += 1
            elif cells[-1][0] > limit:
                raise past_limit(f"The number of columns in row {row.number}", "max_columns", limit)
            else:
                self._hidden_rows += reader.is_hidden
                yield ParsedRow(row.number, cells)

    def _warnings(self, reader: SheetReader) -> Iterator[str]:
        options = self._plan.options
        unread = [sheet for sheet in self._workbook.sheets if sheet.visible and sheet != self._sheet]
        if unread and options.sheet is None:
            yield (
                f"Only the sheet {self._sheet.name!r} was read, and not {_listed_names(unread)}. "
                "Set xlsx_options.sheet to confirm or change that."
            )
        if self._hidden_rows:
            yield f"Hidden or filtered rows ({self._hidden_rows:,}) were read like any other."
        if reader.has_formulas and self._workbook.settings.get("calcMode") == "manual":
            yield "The workbook calculates only on request, so its formulas' values may be stale."
        for column, index in layout_of(self.head, self._plan).columns:
            if index is None:
                continue
            is_padded = column.keys.type == "string" and self._columns[index] in reader.padded_columns
            if is_padded and options.leading_zeros is None:
                yield (
                    f"The column {column.name} shows numbers with leading zeros, which were not read. "
                    "Set xlsx_options.leading_zeros to confirm or change that."
                )
            if not column.keys.currency and reader.shows_marks(self._columns[index]):
                yield (
                    f"The formats of the column {column.name} show Dr or several currencies, which were not "
                    "read. Have the sign and the currency sent as values."
                )


def _choose_sheet(sheets: list[SheetEntry], chosen: str | int | None) -> SheetEntry:
    if chosen is None:
        wanted = "visible sheet"
        matches = [sheet for sheet in sheets if sheet.visible]
    else:
        wanted = f"sheet {chosen!r}"
        # A number is a name first, as in `sheet: 2026`, and only then a position.
        matches = [sheet for sheet in sheets if sheet.name.strip().lower() == str(chosen).strip().lower()]
        matches += [sheet for position, sheet in enumerate(sheets, start=1) if position == chosen]
    if not matches:
        raise RejectedError(
            f"The workbook has no {wanted}. Set xlsx_options.sheet to one of: {_listed_names(sheets)}."
        )
    return matches[0]


def _listed_names(sheets: list[SheetEntry]) -> str:
    return ", ".join(repr(sheet.name) for sheet in sheets)
