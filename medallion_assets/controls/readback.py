"""Reads a report file as its reader sees it, whichever tool wrote it."""

import csv
import io
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from decimal import Decimal, InvalidOperation
from typing import Any, NamedTuple

from medallion_assets.contracts.semantic_spec import Dimension, Measure
from medallion_assets.semantics.report import heading
from resources.errors import DataError
from resources.text import decode

Grid = list[list[Any]]
# A heading such as `Balance (EUR)` or `Balance [EUR]`.
_HEADING_WITH_UNIT = re.compile(r"(?P<label>.*?)\s*[(\[](?P<unit>[^()\[\]]*)[)\]]")
# The apostrophe that keeps a spreadsheet from taking text for a formula.
_FORMULA_GUARD = re.compile(r"^'(?='*[=+\-@\t\r])")
# The same, where a spreadsheet that splits at semicolons or tabs would begin a cell inside a later field.
_GUARD_INSIDE = re.compile(r"""(?<=[;\t\r\n])'(?=['"]*[=+\-@])""")
_DELIMITERS = ",;\t|"
_HEADER_SEARCH_ROWS = 100
_MAX_UNPACKED_BYTES = 2**30


@dataclass(frozen=True)
class ReportTable:
    """The table of figures in a report file."""

    header: list[str]
    header_row: int
    """Its number, from 1."""
    rows: Grid
    columns: dict[str, int]
    """The position of each field that was recognised, by its name."""
    units: dict[str, str]
    """The unit of each field whose heading states one."""
    other_rows: Grid
    """The rows above the header, and those of the other sheets."""
    decimal_comma: bool

    def value(self, row: Sequence[Any], name: str, example: Any) -> Any:
        """This field of the row, as `typed` reads it."""
        position = self.columns[name]
        if position >= len(row):
            return None
        return self.typed(row[position], example)

    def typed(self, cell: Any, example: Any) -> Any:
        """The cell in the type of the value `example`, or as text if it can't be read as that."""
        if is_empty(cell):
            return None
        with suppress(ValueError, InvalidOperation, KeyError):
            return as_in_file(_convert(cell, example, self.decimal_comma))
        return str(cell)


class _RecognisedHeadings(NamedTuple):
    columns: dict[str, int]
    units: dict[str, str]


def is_empty(cell: Any) -> bool:
    return cell is None or cell == ""


def as_in_file(value: Any) -> Any:
    """A file cannot tell empty text from NULL, and holds times in UTC."""
    if isinstance(value, datetime) and value.tzinfo:
        return value.astimezone(UTC).replace(tzinfo=None)
    return None if value == "" else value


def read(data: bytes, suffix: str, fields: Collection[Dimension | Measure]) -> ReportTable:
    """The table is on the first sheet, below the row that names the most `fields`."""
    try:
        if suffix == ".xlsx":
            first_sheet, *other_sheets = _read_workbook(data)
            decimal_comma = False
        else:
            first_sheet, delimiter = _read_csv(data)
            other_sheets = []
            decimal_comma = delimiter == ";"
    except Exception as error:  # Whatever is wrong with the file, it proves nothing.
        raise DataError(f"it is not a readable {suffix} file ({type(error).__name__})") from error

    header_index, headings = _find_header(first_sheet, fields)
    header = [str(cell or "") for cell in first_sheet[header_index]] if first_sheet else []
    body = [row for row in first_sheet[header_index + 1 :] if not all(map(is_empty, row))]
    other_rows = first_sheet[:header_index]
    for sheet in other_sheets:
        other_rows.extend(sheet)
    return ReportTable(
        header, header_index + 1, body, headings.columns, headings.units, other_rows, decimal_comma
    )


def _find_header(sheet: Grid, fields: Collection[Dimension | Measure]) -> tuple[int, _RecognisedHeadings]:
    """The index of the first row that names the most fields, and what it names."""
    field_names = {}
    for field in fields:
        field_names[_normalised(field.name)] = field.name
        field_names[_normalised(heading(field))] = field.name
    best_index = 0
    best = _RecognisedHeadings({}, {})
    for index, row in enumerate(sheet[:_HEADER_SEARCH_ROWS]):
        headings = _recognise(row, field_names)
        if len(headings.columns) > len(best.columns):
            best_index = index
            best = headings
    return best_index, best


def _recognise(row: Sequence[Any], field_names: Mapping[str, str]) -> _RecognisedHeadings:
    """If a field is named twice, its first column counts."""
    headings = _RecognisedHeadings({}, {})
    for position, cell in enumerate(row):
        name = field_names.get(_normalised(cell))
        unit = None
        # A label may itself end in brackets, so the whole text is tried first.
        if name is None and (parts := _HEADING_WITH_UNIT.fullmatch(str(cell).strip())):
            name = field_names.get(_normalised(parts["label"]))
            unit = parts["unit"]
        if not name or name in headings.columns:
            continue
        headings.columns[name] = position
        if unit is not None:
            headings.units[name] = unit
    return headings


def _normalised(cell: Any) -> str:
    return str(cell).strip().lower().replace("_", " ")


def _read_workbook(data: bytes) -> list[Grid]:
    from zipfile import ZipFile

    from openpyxl import load_workbook
    from openpyxl.utils.escape import unescape

    if sum(part.file_size for part in ZipFile(io.BytesIO(data)).infolist()) > _MAX_UNPACKED_BYTES:
        raise OverflowError
    book = load_workbook(io.BytesIO(data), read_only=True, data_only=True)
    sheets = []
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # The size that a sheet states may leave cells out.
        grid = []
        for row in sheet.iter_rows(values_only=True):
            grid.append([unescape(cell) if isinstance(cell, str) else cell for cell in row])
        sheets.append(grid)
    return sheets


def _read_csv(data: bytes) -> tuple[Grid, str]:
    """Its rows, and its delimiter."""
    text = decode(data)
    readings = {mark: list(csv.reader(io.StringIO(text, newline=""), delimiter=mark)) for mark in _DELIMITERS}
    # The right delimiter gives most rows the full width. A decimal comma does not split the header.
    delimiter = max(readings, key=lambda mark: _full_width_rows(readings[mark]))
    return [_without_guards(row) for row in readings[delimiter]], delimiter


def _without_guards(row: list[str]) -> list[str]:
    cells = [*row[:1], *(_GUARD_INSIDE.sub("", cell) for cell in row[1:])]
    return [_FORMULA_GUARD.sub("", cell) for cell in cells]


def _full_width_rows(grid: Grid) -> int:
    """How many rows are as wide as the widest; 0 if no row was split at all."""
    widths = [len(row) for row in grid]
    widest = max(widths, default=0)
    return widths.count(widest) if widest > 1 else 0


def _convert(cell: Any, example: Any, decimal_comma: bool) -> Any:
    if isinstance(example, bool):
        return {"true": True, "false": False}[str(cell).lower()]
    if isinstance(example, float):
        return float(cell if isinstance(cell, float) else _to_decimal(cell, decimal_comma))
    if isinstance(example, int | Decimal):
        return _to_decimal(cell, decimal_comma)
    if isinstance(example, date):
        moment = cell if isinstance(cell, datetime) else datetime.fromisoformat(str(cell))
        # A workbook holds a date as a time at midnight. Any other time stays, and so differs from the date.
        if not isinstance(example, datetime) and moment.time() == time():
            return moment.date()
        return moment
    return str(cell)


def _to_decimal(cell: Any, decimal_comma: bool) -> Decimal:
    # A workbook holds a float, of which 15 digits are the figure and the rest is noise.
    text = f"{cell:.15g}" if isinstance(cell, float) else str(cell)
    if decimal_comma and "." not in text:
        text = text.replace(",", ".")
    return Decimal(text)
