"""Reads a report file as its reader sees it, whichever tool wrote it."""

import csv
import io
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from decimal import Decimal, InvalidOperation
from typing import Any

from medallion_assets.contracts.semantic_spec import Dimension, Measure
from medallion_assets.semantics.report import heading
from resources.errors import DataError

Cells = list[list[Any]]
_WITH_UNIT = re.compile(r"(.*?)\s*[(\[]([^()\[\]]*)[)\]]")
_MAX_UNPACKED = 2**30


@dataclass(frozen=True)
class Sheet:
    """The table of figures. `columns` gives the place of each field that was recognised."""

    header: list[str]
    rows: Cells
    columns: dict[str, int]
    units: dict[str, str]
    elsewhere: Cells
    """The rows above the header, and those of the other sheets."""
    decimal_comma: bool

    def value(self, row: Sequence[Any], name: str, like: Any) -> Any:
        return self.typed(row[self.columns[name]] if self.columns[name] < len(row) else None, like)

    def typed(self, cell: Any, like: Any) -> Any:
        """The cell, in the type of the value `like` if it can be read as that."""
        if cell is None or cell == "":
            return None
        with suppress(ValueError, InvalidOperation, KeyError):
            return comparable(_typed(cell, like, self.decimal_comma))
        return str(cell)


def comparable(value: Any) -> Any:
    """A file cannot tell empty text from NULL, and holds times in UTC."""
    if isinstance(value, datetime) and value.tzinfo:
        return value.astimezone(UTC).replace(tzinfo=None)
    return None if value == "" else value


def read(data: bytes, suffix: str, fields: Collection[Dimension | Measure]) -> Sheet:
    try:
        (first, *others), decimal_comma = (_sheets(data), False) if suffix == ".xlsx" else _csv(data)
    except Exception as error:  # Whatever is wrong with the file, it proves nothing.
        raise DataError(f"it is not a readable {suffix} file ({type(error).__name__})") from error
    known = {_plain(text): field.name for field in fields for text in (field.name, heading(field))}
    matches = [_match(row, known) for row in first[:100]]
    top = max(range(len(matches)), key=lambda index: len(matches[index][0]), default=0)
    header = [str(cell or "") for cell in first[top]] if first else []
    columns, units = matches[top] if matches else ({}, {})
    filled = [row for row in first[top + 1 :] if any(cell not in (None, "") for cell in row)]
    return Sheet(
        header,
        filled,
        columns,
        units,
        [*first[:top], *(row for sheet in others for row in sheet)],
        decimal_comma,
    )


def _match(row: Sequence[Any], known: dict[str, str]) -> tuple[dict[str, int], dict[str, str]]:
    columns, units = dict[str, int](), dict[str, str]()
    for place, cell in enumerate(row):
        stated = None if _plain(cell) in known else _WITH_UNIT.fullmatch(str(cell).strip())
        if (name := known.get(_plain(stated[1] if stated else cell))) and name not in columns:
            columns[name] = place
            units |= {name: stated[2]} if stated else {}
    return columns, units


def _plain(cell: Any) -> str:
    return str(cell).strip().lower().replace("_", " ")


def _sheets(data: bytes) -> list[Cells]:
    from zipfile import ZipFile

    from openpyxl import load_workbook
    from openpyxl.utils.escape import unescape

    if sum(part.file_size for part in ZipFile(io.BytesIO(data)).infolist()) > _MAX_UNPACKED:
        raise OverflowError
    book = load_workbook(io.BytesIO(data), read_only=True, data_only=True)
    sheets = []
    for sheet in book.worksheets:
        sheet.reset_dimensions()
        sheets.append(
            [
                [unescape(c) if isinstance(c, str) else c for c in row]
                for row in sheet.iter_rows(values_only=True)
            ]
        )
    return sheets


def _csv(data: bytes) -> tuple[list[Cells], bool]:
    try:
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError:
        text = data.decode("cp1252")
    readings = {mark: list(csv.reader(io.StringIO(text, newline=""), delimiter=mark)) for mark in ",;\t|"}
    # The right delimiter gives most rows the full width. A decimal comma does not split the header.
    delimiter = max(
        readings,
        key=lambda mark: [len(row) for row in readings[mark] if len(row) > 1].count(
            max(map(len, readings[mark]), default=0)
        ),
    )
    rows = [[re.sub(r"^'(?='*[=+\-@\t\r])", "", cell) for cell in row] for row in readings[delimiter]]
    return [rows], delimiter == ";"


def _typed(cell: Any, like: Any, decimal_comma: bool) -> Any:
    if isinstance(like, bool):
        return {"true": True, "false": False}[str(cell).lower()]
    if isinstance(like, int | float | Decimal):
        # A workbook holds a float, of which 15 digits are the figure and the rest is noise.
        text = f"{cell:.15g}" if isinstance(cell, float) else str(cell)
        number = Decimal(text.replace(",", ".") if decimal_comma and "." not in text else text)
        return (
            (float(cell) if isinstance(cell, float) else float(number)) if isinstance(like, float) else number
        )
    if isinstance(like, date):
        moment = cell if isinstance(cell, datetime) else datetime.fromisoformat(str(cell))
        return moment.date() if not isinstance(like, datetime) and moment.time() == time() else moment
    return str(cell)
