"""Turns records that a parser gives one at a time into batches by column."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from medallion_assets.sources.files.batches import BATCH_CELLS, Cells, Records
from medallion_assets.sources.files.plan import ReadPlan
from medallion_assets.sources.reading import past_limit

# A cell's column from 1, its text, its `CellKind`, and what is wrong with it. It is a plain tuple because a
# named one takes much longer to make, and a file has millions.
Cell = tuple[int, str, int, str | None]

BATCH_CHARACTERS = 16_000_000
# Cells that are still Python objects take many times the room that they do in Arrow.
_BATCH_CELLS = BATCH_CELLS // 20
_MAX_BYTES_PER_CHARACTER = 4
_NEEDS_QUOTES = re.compile('[",\r\n]')


class ParsedRow(NamedTuple):
    number: int
    cells: list[Cell]
    """Only those that hold something."""
    raw: str | None = None
    """None for a record with no text of its own. Its cells then stand in `_raw` as a line of CSV."""
    fault: str | None = None

    @property
    def texts(self) -> list[str]:
        """The text of every column up to the row's last, the empty ones included."""
        texts = [""] * (self.cells[-1][0] if self.cells else 0)
        for column, text, _, _ in self.cells:
            texts[column - 1] = text
        return texts


def in_batches(rows: Iterable[ParsedRow], width: int, plan: ReadPlan) -> Iterator[Records]:
    batch = []
    raw_lines = []
    cell_count = 0
    characters = 0
    for row in rows:
        raw = _as_csv_line(row.texts) if row.raw is None else row.raw
        check_size(row, len(raw), plan)
        batch.append(row)
        raw_lines.append(raw)
        cell_count += max(width, len(row.cells))
        characters += len(raw)
        if cell_count >= _BATCH_CELLS or characters >= BATCH_CHARACTERS:
            yield _records(batch, raw_lines, width)
            batch = []
            raw_lines = []
            cell_count = 0
            characters = 0
    if batch:
        yield _records(batch, raw_lines, width)


def check_size(row: ParsedRow, characters: int, plan: ReadPlan) -> None:
    limits = plan.limits
    if characters > limits.max_record_bytes:
        raise past_limit(
            f"The record in {plan.place(row.number)}", "max_record_bytes", limits.max_record_bytes
        )
    # Encoding takes time, so cells are measured only where one could be past the limit.
    if characters * _MAX_BYTES_PER_CHARACTER <= limits.max_field_bytes:
        return
    if any(len(text.encode()) > limits.max_field_bytes for _, text, _, _ in row.cells):
        raise past_limit(f"A field in {plan.place(row.number)}", "max_field_bytes", limits.max_field_bytes)


def _records(rows: list[ParsedRow], raw_lines: list[str], width: int) -> Records:
    size = len(rows)
    texts: list[list[str | None]] = [[None] * size for _ in range(width)]
    kinds = [bytearray(size) for _ in range(width)]
    faults: list[dict[int, str]] = [{} for _ in range(width)]
    overflows = np.zeros(size, dtype=bool)
    for index, row in enumerate(rows):
        for column, text, kind, fault in row.cells:
            if column > width:
                overflows[index] = True
                continue
            texts[column - 1][index] = text
            kinds[column - 1][index] = kind
            if fault:
                faults[column - 1][index] = fault
    columns = [
        Cells(pa.array(texts[at], pa.string()), np.frombuffer(kinds[at], np.int8), _spread(faults[at], size))
        for at in range(width)
    ]
    row_faults = {index: row.fault for index, row in enumerate(rows) if row.fault}
    numbers = np.array([row.number for row in rows])
    return Records(numbers, pa.array(raw_lines), columns, overflows, faults=_spread(row_faults, size))


def _spread(faults: dict[int, str], size: int) -> pa.Array | None:
    if not faults:
        return None
    return pa.array([faults.get(index) for index in range(size)], pa.string())


def _as_csv_line(texts: list[str]) -> str:
    # One search of the whole row spares most rows a search of each cell.
    if _NEEDS_QUOTES.search("".join(texts)):
        texts = [
            '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text for text in texts
        ]
    return ",".join(texts)
