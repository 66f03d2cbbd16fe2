"""Splits a block of CSV text into records and fields, a whole column at a time.

Arrow's CSV reader gives neither line numbers nor a record's text, and drops the values of a ragged record.
So NumPy finds the separators that lie outside quotes, and Arrow cuts the text at them.
"""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from medallion_assets.sources.csv.dialect import Dialect
from medallion_assets.sources.csv.quotes import (
    CARRIAGE_RETURN,
    LINE_FEED,
    Bytes,
    find_quotes,
    refuse_open_quotes,
)
from medallion_assets.sources.files.arrays import (
    Integers,
    Mask,
    as_mask,
    null_unless,
    text_where,
    value_bytes,
)
from medallion_assets.sources.files.batches import Cells, Records
from medallion_assets.sources.files.plan import ReadPlan

_SPACE = ord(" ")
_MISQUOTED = "text follows the closing quote; set csv_options.inner_quotes, or csv_options.escape"
_FORMULA_TEXT = '^="([^"]*)"$'
_IS_FORMULA = "is text in the form of a formula; set csv_options.formula_text"


@dataclass(frozen=True)
class Block:
    """The whole records at the start of some text. All offsets count bytes."""

    text: bytes
    dialect: Dialect
    separators: Integers
    """Where each field ends: at a delimiter, or at the last byte of a line end."""
    first_fields: Integers
    """For each record, the index in `separators` of its first field."""
    field_counts: Integers
    starts: Integers
    ends: Integers
    """Where each record ends, before its line end."""
    lines: Integers
    """The line on which each record starts."""
    next_line: int
    consumed: int
    """How much of the text the records take. The rest belongs to a record that is not yet complete."""
    misquoted: Integers
    """Where a quoted field goes on after its closing quote."""

    def longest_field(self) -> tuple[int, int]:
        """Its size, and the line on which its record starts."""
        sizes = np.diff(self.separators, prepend=-1) - 1
        field = int(sizes.argmax())
        record = np.searchsorted(self.first_fields, field, "right") - 1
        return int(sizes[field]), int(self.lines[record])

    def records(self, chosen: Integers, width: int, plan: ReadPlan) -> Records:
        """The records at the `chosen` indices, cut or padded to `width` columns."""
        starts = self.starts[chosen]
        ends = self.ends[chosen]
        first_fields = self.first_fields[chosen]
        may_hold_formulas = plan.options.formula_text is not False and b"=" in self.text
        columns = []
        field_starts = starts
        for index in range(width):
            # No field goes past the end of its record, so those that a short record lacks come out empty.
            field_ends = np.minimum(self.separators.take(first_fields + index, mode="clip"), ends)
            cells = self._cells(field_starts, field_ends, plan.options.trim)
            columns.append(_without_formulas(cells, plan) if may_hold_formulas else cells)
            field_starts = np.minimum(field_ends + 1, ends)
        return Records(
            rows=self.lines[chosen],
            raw=self._cut(starts, ends),
            columns=columns,
            overflows=self._has_content(field_starts, ends),
            field_counts=self.field_counts[chosen],
        )

    def _cut(self, starts: Integers, ends: Integers, nulls: Mask | None = None) -> pa.Array:
        """The text from each start to its end."""
        # Arrow's strings must adjoin. So view the text as wanted pieces and gaps, and take every other one.
        offsets = np.empty(2 * len(starts), dtype=np.int32)
        offsets[0::2] = starts
        offsets[1::2] = ends
        pieces = pa.StringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(self.text))
        if nulls is not None and not nulls.any():
            nulls = None
        wanted = np.arange(0, len(offsets), 2, dtype=np.int32)
        return pieces.take(pa.array(wanted, mask=nulls))

    def _has_content(self, starts: Integers, ends: Integers) -> Mask:
        """Whether each stretch holds more than empty fields."""
        if (starts == ends).all():
            return np.zeros(len(starts), dtype=bool)
        content = pc.ascii_trim(self._cut(starts, ends), " \t" + self.dialect.delimiter + self.dialect.quote)
        return as_mask(pc.not_equal(content, ""))

    def _cells(self, starts: Integers, ends: Integers, trim: bool) -> Cells:
        """One column's fields, with their quotes taken off."""
        data = np.frombuffer(self.text, dtype=np.uint8)
        inner_starts, inner_ends = self._without_padding(data, starts, ends)
        if trim:
            starts = inner_starts
            ends = inner_ends
        quoted = self._starts_with_quote(data, inner_starts, inner_ends)
        if not quoted.any():
            return Cells(self._cut(starts, ends, nulls=starts == ends))

        # A field with a misplaced closing quote keeps its text as it was written.
        faulty = np.searchsorted(self.misquoted, inner_starts) < np.searchsorted(self.misquoted, inner_ends)
        quoted &= ~faulty
        starts = np.where(quoted, inner_starts + 1, starts)
        ends = np.where(quoted, inner_ends - 1, ends)
        text = self._unescaped(self._cut(starts, ends, nulls=starts == ends), quoted)
        if not faulty.any():
            return Cells(text)
        return Cells(text, faults=text_where(_MISQUOTED, faulty))

    def _starts_with_quote(self, data: Bytes, starts: Integers, ends: Integers) -> Mask:
        if not self.dialect.quote:
            return np.zeros(len(starts), dtype=bool)
        is_quote: Mask = data[starts] == ord(self.dialect.quote)
        return is_quote & (ends > starts)

    def _without_padding(self, data: Bytes, starts: Integers, ends: Integers) -> tuple[Integers, Integers]:
        """The starts and ends of the fields, moved inwards past spaces and tabs."""
        has_blank_edge = (data[starts] <= _SPACE) | (data[ends - 1] <= _SPACE)
        if not (has_blank_edge & (starts < ends)).any():
            return starts, ends
        left_trimmed = pc.ascii_ltrim(self._cut(starts, ends), self.dialect.padding)
        trimmed = pc.ascii_rtrim(left_trimmed, self.dialect.padding)
        inner_starts = ends - pc.binary_length(left_trimmed).to_numpy()
        inner_ends = inner_starts + pc.binary_length(trimmed).to_numpy()
        return inner_starts, inner_ends

    def _unescaped(self, text: pa.Array, quoted: Mask) -> pa.Array:
        """Turns doubled and escaped quotes into plain ones, in the fields that were quoted."""
        quote = self.dialect.quote
        if self.dialect.escape:
            plain = pc.replace_substring_regex(text, _escape_regex(quote, self.dialect.escape), r"\1\2")
        elif quote.encode() in value_bytes(text):
            plain = pc.replace_substring(text, quote * 2, quote)
        else:
            return text
        return pc.if_else(quoted, plain, text)


def split(text: bytes, first_line: int, dialect: Dialect, is_last: bool) -> Block:
    """Finds the records and fields of text that starts at a record's start and ends with a line end."""
    data = np.frombuffer(text, dtype=np.uint8)
    is_line_break = _line_break_mask(text, data)
    line_breaks = np.flatnonzero(is_line_break)
    separators = np.flatnonzero(is_line_break | (data == ord(dialect.delimiter)))

    quotes = find_quotes(text, data, dialect)
    has_quotes = len(quotes.toggles) > 0
    if has_quotes:
        separators = _outside_quotes(separators, quotes.toggles, len(data))
        refuse_open_quotes(quotes, line_breaks, first_line, is_last)

    last_fields = np.flatnonzero(is_line_break[separators])
    field_counts = np.diff(last_fields, prepend=-1)
    ends = separators[last_fields]
    # `starts` and `lines` have one entry more than there are records: the last is for the next block.
    starts = np.concatenate(([0], ends + 1))
    if has_quotes:
        lines = first_line + np.searchsorted(line_breaks, starts)
    else:
        lines = first_line + np.arange(len(starts))
    ends_in_crlf = (data[ends] == LINE_FEED) & (data[ends - 1] == CARRIAGE_RETURN) & (ends > starts[:-1])
    return Block(
        text=text,
        dialect=dialect,
        separators=separators[: field_counts.sum()],
        first_fields=last_fields - field_counts + 1,
        field_counts=field_counts,
        starts=starts[:-1],
        ends=np.where(ends_in_crlf, ends - 1, ends),
        lines=lines[:-1],
        next_line=int(lines[-1]),
        consumed=int(starts[-1]),
        misquoted=quotes.misquoted,
    )


def _without_formulas(cells: Cells, plan: ReadPlan) -> Cells:
    """Exports write `="000124"` so that a spreadsheet keeps the zeros."""
    is_formula = as_mask(pc.starts_with(cells.text, '="')) & as_mask(pc.ends_with(cells.text, '"'))
    if not is_formula.any():
        return cells
    if plan.options.formula_text:
        text = pc.replace_substring_regex(cells.text, _FORMULA_TEXT, r"\1")
        return Cells(null_unless(text, as_mask(pc.not_equal(text, ""))), faults=cells.faults)
    faults = text_where(_IS_FORMULA, is_formula)
    return Cells(cells.text, faults=faults if cells.faults is None else pc.coalesce(cells.faults, faults))


def _line_break_mask(text: bytes, data: Bytes) -> Mask:
    """True at the last byte of each line end: LF, CRLF or a lone CR."""
    is_line_break: Mask = data == LINE_FEED
    if b"\r" in text:
        is_lone_return = data == CARRIAGE_RETURN
        is_lone_return[:-1] &= ~is_line_break[1:]
        is_line_break |= is_lone_return
    return is_line_break


def _outside_quotes(offsets: Integers, toggles: Integers, size: int) -> Integers:
    """The offsets that have an even number of quotes before them."""
    is_toggle = np.zeros(size, dtype=bool)
    is_toggle[toggles] = True
    is_inside = np.logical_xor.accumulate(is_toggle)
    return offsets[~is_inside[offsets]]


def _escape_regex(quote: str, escape: str) -> str:
    """Matches an escaped character or a doubled quote. One of its two groups holds what that stands for."""
    quote = re.escape(quote)
    escape = re.escape(escape)
    return f"{escape}([{quote}{escape}])|{quote}({quote})"
