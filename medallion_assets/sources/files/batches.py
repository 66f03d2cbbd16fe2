"""What a CSV file and a sheet have in common: records of text, each with the number of its row."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Integers = NDArray[np.int64]

# The header and the dialect are looked for within this many records.
HEAD_ROWS = 200
# Bounds the memory of one batch, however wide the table is.
BATCH_CELLS = 1_000_000


class Kind:
    """How a workbook stores a cell. Numbers and dates come as text in one fixed spelling.

    These are plain integers because an enum, at millions of cells, slows the reading markedly.
    """

    TEXT = 0
    NUMBER = 1
    LONG_NUMBER = 2
    DATE = 3
    BOOLEAN = 4


class HeadRow(NamedTuple):
    """One of a file's first records. A record with line breaks in it ends on a later line than it starts."""

    first: int
    last: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def extent(self) -> int:
        """The place of the last cell that holds something."""
        return next((place for place in range(len(self.cells), 0, -1) if self.cells[place - 1]), 0)


@dataclass(frozen=True)
class Cells:
    """One column of a batch. The text is NULL where a field is empty."""

    text: pa.Array
    kinds: NDArray[np.int8] | None = None
    faults: pa.Array | None = None

    def filter(self, keep: Mask) -> "Cells":
        return Cells(
            self.text.filter(keep),
            None if self.kinds is None else self.kinds[keep],
            None if self.faults is None else self.faults.filter(keep),
        )


@dataclass(frozen=True)
class Records:
    rows: Integers
    raw: pa.Array
    columns: list[Cells]
    overflows: Mask
    """The record holds something to the right of the columns."""
    field_counts: Integers | None = None
    """Only a CSV record has a length of its own."""

    def __len__(self) -> int:
        return len(self.rows)

    def filter(self, keep: Mask) -> "Records":
        if keep.all():
            return self
        return Records(
            self.rows[keep],
            self.raw.filter(keep),
            [cells.filter(keep) for cells in self.columns],
            self.overflows[keep],
            None if self.field_counts is None else self.field_counts[keep],
        )

    def filled(self) -> Mask:
        if any(cells.text.null_count == 0 for cells in self.columns):
            return np.ones(len(self), dtype=bool)
        filled = self.overflows.copy()
        for cells in self.columns:
            filled |= present(cells.text)
        return filled


class Source(Protocol):
    """A file, opened as rows."""

    head: list[HeadRow]
    dialect: dict[str, Any]
    warnings: list[str]
    passed: int
    """Records that the last call of `batches` went past without yielding, the header included."""

    def batches(self, after_row: int, width: int) -> Iterator[Records]:
        """The records below `after_row`, cut or padded to `width` columns."""

    def recount(self) -> int:
        """All records, header included, counted without the parser."""


def present(values: pa.Array) -> Mask:
    return as_mask(values.is_valid())


def as_mask(condition: pa.Array) -> Mask:
    """Arrow booleans as NumPy's, with NULL as false."""
    filled = condition.fill_null(False) if condition.null_count else condition
    return np.asarray(filled.to_numpy(zero_copy_only=False), dtype=bool)


def only(values: pa.Array, keep: Mask) -> pa.Array:
    """The values, with NULL wherever `keep` is false."""
    return values if keep.all() else values.take(pa.array(np.arange(len(values)), mask=~keep))
