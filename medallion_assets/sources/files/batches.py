"""What every file format gives: records of text, each with the number of its row."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from medallion_assets.sources.files.arrays import Integers, Mask, present
from medallion_assets.sources.files.stored_values import spelled

# The header and the dialect are looked for within this many records.
HEAD_ROWS = 200
# Bounds the memory of one batch, however wide the table is.
BATCH_CELLS = 1_000_000


class CellKind:
    """How a file stores a cell. Numbers and dates come as text in one fixed spelling.

    These are plain integers because an enum, at millions of cells, slows the reading markedly.
    """

    TEXT = 0
    NUMBER = 1
    LONG_NUMBER = 2  # More than 15 digits, of which a spreadsheet has lost the last.
    DATE = 3
    BOOLEAN = 4
    CALCULATED = 5  # A number with so many digits that its last may be the noise of binary arithmetic.

    NUMBERS = (NUMBER, LONG_NUMBER, CALCULATED)


class HeadRow(NamedTuple):
    """One of a file's first records. A record with line breaks in it ends on a later line than it starts."""

    first: int
    last: int
    cells: list[str]

    @property
    def filled(self) -> int:
        """How many cells hold something."""
        return len(self.cells) - self.cells.count("")

    @property
    def extent(self) -> int:
        """The position, from 1, of the last cell that holds something. 0 if none does."""
        for position in range(len(self.cells), 0, -1):
            if self.cells[position - 1]:
                return position
        return 0


@dataclass(frozen=True)
class Cells:
    """One column of a batch. A value is NULL where a field is empty."""

    values: pa.Array
    """Text, unless the file stores the whole column with a type."""
    kinds: NDArray[np.int8] | None = None
    """Each cell's `CellKind`. None where the format stores only text."""
    faults: pa.Array | None = None
    """Why a cell can't be read in any type, and NULL where it can. None if all can."""

    @cached_property
    def text(self) -> pa.Array:
        return spelled(self.values)

    def filter(self, keep: Mask) -> "Cells":
        kinds = None if self.kinds is None else self.kinds[keep]
        faults = None if self.faults is None else self.faults.filter(keep)
        return Cells(self.values.filter(keep), kinds, faults)

    def stored_as(self, *kinds: int) -> Mask:
        """True where the file stores a cell as one of these kinds."""
        if self.kinds is None:
            return np.zeros(len(self.values), dtype=bool)
        return np.isin(self.kinds, kinds)


@dataclass(frozen=True)
class Records:
    """A batch of records, by column."""

    rows: Integers
    """The line or row on which each record starts."""
    raw: pa.Array
    """Each record's whole text. NULL in a format that has none, where its values stand for it."""
    columns: list[Cells]
    overflows: Mask
    """The record holds something to the right of the columns."""
    field_counts: Integers | None = None
    """Only a delimited record has a length of its own."""
    faults: pa.Array | None = None
    """Why a record can't be read at all, and NULL where it can."""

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
            None if self.faults is None else self.faults.filter(keep),
        )

    def filled(self) -> Mask:
        """True for each record that holds any value."""
        if any(cells.values.null_count == 0 for cells in self.columns):
            return np.ones(len(self), dtype=bool)
        filled = self.overflows.copy()
        for cells in self.columns:
            filled |= present(cells.values)
        if self.faults is not None:
            filled |= present(self.faults)
        return filled


class Source(ABC):
    """A file, opened as rows."""

    head: list[HeadRow]
    """The first records, among which the header is looked for. Or else one row 0, of the fields' names."""
    dialect: dict[str, Any]
    """How the file was read, in JSON values."""
    warnings: list[str]
    passed = 0
    """Records that the last call of `batches` went past without yielding, the header included."""
    must_be_read_again = False
    """Whether that call yielded records which it then found that it should have gone past."""

    @abstractmethod
    def batches(self, after_row: int, width: int) -> Iterator[Records]:
        """The records below `after_row`, cut or padded to `width` columns."""

    @abstractmethod
    def recount(self) -> int:
        """All records, header included, counted without the parser."""
