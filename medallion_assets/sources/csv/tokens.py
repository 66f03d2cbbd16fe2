"""Splits a block of CSV text into records and fields, a whole column at a time.

Arrow's CSV reader gives neither line numbers nor a record's text, and drops the values of a ragged record.
So NumPy finds the separators that lie outside quotes, and Arrow cuts the text at them.
"""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from medallion_assets.sources.csv.dialect import Dialect
from medallion_assets.sources.files.batches import Cells, Integers, Mask, Records, as_mask, only
from medallion_assets.sources.reading import RejectedError

Bytes = NDArray[np.uint8]

_LF, _CR = 10, 13


@dataclass(frozen=True)
class Block:
    """The whole records at the start of some text. All positions count bytes."""

    text: bytes
    dialect: Dialect
    marks: Integers
    """Where each field ends: at a delimiter, or at the last byte of a line end."""
    first_marks: Integers
    field_counts: Integers
    starts: Integers
    ends: Integers
    lines: Integers
    next_line: int
    consumed: int
    misquoted: Integers
    """Where a quoted field goes on after its closing quote."""

    def longest_field(self) -> tuple[int, int]:
        """Its size, and the line on which its record starts."""
        sizes = np.diff(self.marks, prepend=-1) - 1
        index = int(sizes.argmax())
        return int(sizes[index]), int(self.lines[np.searchsorted(self.first_marks, index, "right") - 1])

    def records(self, chosen: Integers, width: int, trim: bool) -> Records:
        starts, ends = self.starts[chosen], self.ends[chosen]
        first_marks, counts = self.first_marks[chosen], self.field_counts[chosen]
        columns, left = [], starts
        for place in range(width):
            right = np.minimum(self.marks.take(first_marks + place, mode="clip"), ends)
            columns.append(self._cells(left, right, trim))
            left = np.minimum(right + 1, ends)
        return Records(self.lines[chosen], self._cut(starts, ends), columns, self._hold(left, ends), counts)

    def _cut(self, starts: Integers, ends: Integers, empty: Mask | None = None) -> pa.Array:
        """Views the text as wanted pieces and the gaps between them, and takes every other one."""
        offsets = np.empty(2 * len(starts), dtype=np.int32)
        offsets[0::2], offsets[1::2] = starts, ends
        pieces = pa.StringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(self.text))
        mask = empty if empty is not None and empty.any() else None
        return pieces.take(pa.array(np.arange(0, len(offsets), 2, dtype=np.int32), mask=mask))

    def _hold(self, starts: Integers, ends: Integers) -> Mask:
        """Whether each stretch holds more than empty fields."""
        if (starts == ends).all():
            return np.zeros(len(starts), dtype=bool)
        rest = pc.ascii_trim(self._cut(starts, ends), " \t" + self.dialect.delimiter + self.dialect.quote)
        return as_mask(pc.not_equal(rest, ""))

    def _cells(self, starts: Integers, ends: Integers, trim: bool) -> Cells:
        data = np.frombuffer(self.text, dtype=np.uint8)
        inner_starts, inner_ends = self._unpadded(data, starts, ends)
        if trim:
            starts, ends = inner_starts, inner_ends
        quote = self.dialect.quote
        quoted = (data[inner_starts] == ord(quote)) & (inner_ends > inner_starts) if quote else None
        if quoted is None or not quoted.any():
            return Cells(self._cut(starts, ends, starts == ends))
        faulty = np.searchsorted(self.misquoted, inner_starts) < np.searchsorted(self.misquoted, inner_ends)
        quoted &= ~faulty
        starts, ends = np.where(quoted, inner_starts + 1, starts), np.where(quoted, inner_ends - 1, ends)
        text = self._unescaped(self._cut(starts, ends, starts == ends), quoted)
        if not faulty.any():
            return Cells(text)
        reason = "text follows the closing quote; double each inner quote, or set csv_options.escape"
        return Cells(text, faults=only(pa.repeat(reason, len(text)), faulty))

    def _unpadded(self, data: Bytes, starts: Integers, ends: Integers) -> tuple[Integers, Integers]:
        if not (((data[starts] <= 32) | (data[ends - 1] <= 32)) & (starts < ends)).any():
            return starts, ends
        rest = pc.ascii_ltrim(self._cut(starts, ends), self.dialect.padding)
        starts = ends - pc.binary_length(rest).to_numpy()
        return starts, starts + pc.binary_length(pc.ascii_rtrim(rest, self.dialect.padding)).to_numpy()

    def _unescaped(self, text: pa.Array, quoted: Mask) -> pa.Array:
        quote, escape = self.dialect.quote, self.dialect.escape
        if escape:
            q, e = re.escape(quote), re.escape(escape)
            plain = pc.replace_substring_regex(text, f"{e}([{q}{e}])|{q}({q})", r"\1\2")
        elif quote.encode() in text.buffers()[2].to_pybytes():
            plain = pc.replace_substring(text, quote * 2, quote)
        else:
            return text
        return pc.if_else(quoted, plain, text)


def split(text: bytes, first_line: int, dialect: Dialect, last: bool) -> Block:
    """The text starts at a record's start, and ends with a line end."""
    data = np.frombuffer(text, dtype=np.uint8)
    line_ends = data == _LF
    if b"\r" in text:
        lone_returns = data == _CR
        lone_returns[:-1] &= ~line_ends[1:]
        line_ends |= lone_returns
    marks = np.flatnonzero(line_ends | (data == ord(dialect.delimiter)))
    breaks = np.flatnonzero(line_ends)
    quotes, misquoted = _quotes(text, data, dialect)
    if len(quotes):
        toggles = np.zeros(len(data), dtype=bool)
        toggles[quotes] = True
        marks = marks[~np.logical_xor.accumulate(toggles)[marks]]
        _check_quotes(quotes, misquoted, breaks, first_line, last)
    last_marks = np.flatnonzero(line_ends[marks])
    ends = marks[last_marks]
    starts = np.concatenate(([0], ends + 1))
    lines = first_line + (np.searchsorted(breaks, starts) if len(quotes) else np.arange(len(starts)))
    counts = np.diff(last_marks, prepend=-1)
    ends = ends - ((data[ends] == _LF) & (data[ends - 1] == _CR) & (ends > starts[:-1]))
    return Block(
        text=text,
        dialect=dialect,
        marks=marks[: counts.sum()],
        first_marks=last_marks - counts + 1,
        field_counts=counts,
        starts=starts[:-1],
        ends=ends,
        lines=lines[:-1],
        next_line=int(lines[-1]),
        consumed=int(starts[-1]),
        misquoted=misquoted,
    )


def _quotes(text: bytes, data: Bytes, dialect: Dialect) -> tuple[Integers, Integers]:
    """The quotes that open and close by turns, and those among them that close a field too early."""
    none = np.zeros(0, dtype=np.int64)
    if not dialect.quote or dialect.quote.encode() not in text:
        return none, none
    quotes = np.flatnonzero(data == ord(dialect.quote))
    borders = np.zeros(256, dtype=bool)
    borders[[_LF, _CR, ord(dialect.delimiter), ord(dialect.quote)]] = True
    # The byte "before" the first is the last, a line end. In RFC 4180 text, every quote is a border.
    regular = borders[data[quotes[0::2] - 1]].all() and borders[data[quotes[1::2] + 1]].all()
    if regular and not (dialect.escape and dialect.escape.encode() in text):
        return quotes, none
    return _irregular_quotes(text, dialect)


def _irregular_quotes(text: bytes, dialect: Dialect) -> tuple[Integers, Integers]:
    """For padding around quotes, for escapes, and for quotes inside bare fields, as in `5" disk`."""
    d, q, pad = re.escape(dialect.delimiter), re.escape(dialect.quote), f"[{dialect.padding}]*+"
    e = re.escape(dialect.escape or "")
    inside = f"(?:[^{q}{e}]++|{q}{q}" + (f"|{e}.)*+" if e else ")*+")
    field = re.compile(f"(?<![^{d}\r\n]){pad}({q}){inside}(?:({q}){pad}([^{d}\r\n])?)?".encode(), re.DOTALL)
    quotes, misquoted = [], []
    for match in field.finditer(text):
        quotes += [match.start(1), match.start(2)] if match[2] else [match.start(1)]
        if match[3]:
            misquoted.append(match.start(2))
    return np.array(quotes, dtype=np.int64), np.array(misquoted, dtype=np.int64)


def _check_quotes(
    quotes: Integers, misquoted: Integers, breaks: Integers, first_line: int, last: bool
) -> None:
    """A quote left open swallows the records after it, so no part of such a file can be trusted."""
    remedy = "Have the file sent again; if its quotes are plain text, set csv_options.quote to ''."
    opened = np.searchsorted(breaks, quotes[np.searchsorted(quotes, misquoted) - 1])
    runaways = opened[opened != np.searchsorted(breaks, misquoted)]
    if len(runaways):
        raise RejectedError(
            f"The quote that opens on line {first_line + runaways[0]} is not closed. {remedy}"
        )
    if last and len(quotes) % 2:
        line = first_line + np.searchsorted(breaks, quotes[-1])
        raise RejectedError(f"The file ends inside the quote that opens on line {line}. {remedy}")
