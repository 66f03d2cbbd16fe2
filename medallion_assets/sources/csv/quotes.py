"""Finds the quotes that open and close fields in a block of CSV text."""

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from medallion_assets.sources.csv.dialect import Dialect
from medallion_assets.sources.files.arrays import Integers
from medallion_assets.sources.reading import RejectedError

Bytes = NDArray[np.uint8]

LINE_FEED = ord("\n")
CARRIAGE_RETURN = ord("\r")

_REMEDY = "Have the file sent again; if its quotes are plain text, set csv_options.quote to ''."


class QuoteOffsets(NamedTuple):
    """Where a block's quotes are, in bytes."""

    toggles: Integers
    """The quotes that open and close by turns."""
    misquoted: Integers
    """The closing quotes among them after which the field goes on."""


def find_quotes(text: bytes, data: Bytes, dialect: Dialect) -> QuoteOffsets:
    """`data` is the same text as an array. It ends with a line end."""
    no_offsets = np.zeros(0, dtype=np.int64)
    if not dialect.quote or dialect.quote.encode() not in text:
        return QuoteOffsets(no_offsets, no_offsets)
    quotes = np.flatnonzero(data == ord(dialect.quote))
    has_escapes = dialect.escape and dialect.escape.encode() in text
    if not has_escapes and _follow_rfc_4180(quotes, data, dialect):
        return QuoteOffsets(quotes, no_offsets)
    return _irregular_quotes(text, dialect)


def refuse_open_quotes(quotes: QuoteOffsets, line_breaks: Integers, first_line: int, is_last: bool) -> None:
    """A quote left open swallows the records after it, so no part of such a file can be trusted."""
    # A field that spans lines and then goes on after its closing quote was closed by another field's quote.
    opening_quotes = quotes.toggles[np.searchsorted(quotes.toggles, quotes.misquoted) - 1]
    opening_lines = first_line + np.searchsorted(line_breaks, opening_quotes)
    closing_lines = first_line + np.searchsorted(line_breaks, quotes.misquoted)
    unclosed_lines = opening_lines[opening_lines != closing_lines]
    if len(unclosed_lines):
        raise RejectedError(f"The quote that opens on line {unclosed_lines[0]} is not closed. {_REMEDY}")

    if is_last and len(quotes.toggles) % 2 == 1:
        line = first_line + np.searchsorted(line_breaks, quotes.toggles[-1])
        raise RejectedError(f"The file ends inside the quote that opens on line {line}. {_REMEDY}")


def _follow_rfc_4180(quotes: Integers, data: Bytes, dialect: Dialect) -> bool:
    """Whether each quote stands at the edge of a field, or is one of a doubled pair."""
    is_border = np.zeros(256, dtype=bool)
    is_border[[LINE_FEED, CARRIAGE_RETURN, ord(dialect.delimiter), ord(dialect.quote)]] = True
    # For a quote at offset 0, the index -1 gives the last byte, which is a line end and so a border.
    before_opening = data[quotes[0::2] - 1]
    after_closing = data[quotes[1::2] + 1]
    return bool(is_border[before_opening].all() and is_border[after_closing].all())


def _irregular_quotes(text: bytes, dialect: Dialect) -> QuoteOffsets:
    """The slow way: for padding around quotes, escapes, and quotes inside bare fields, as in `5" disk`."""
    toggles = []
    misquoted = []
    for field in _quoted_field_regex(dialect).finditer(text):
        toggles.append(field.start("opening"))
        if field["closing"]:
            toggles.append(field.start("closing"))
        if field["excess"]:
            misquoted.append(field.start("closing"))
    return QuoteOffsets(np.array(toggles, dtype=np.int64), np.array(misquoted, dtype=np.int64))


def _quoted_field_regex(dialect: Dialect) -> re.Pattern[bytes]:
    """Matches a field that starts with a quote, whether or not the block holds its end."""
    quote = re.escape(dialect.quote)
    escape = re.escape(dialect.escape or "")
    padding = f"[{dialect.padding}]*+"
    field_character = f"[^{re.escape(dialect.delimiter)}\r\n]"

    piece = f"[^{quote}{escape}]++|{quote}{quote}"
    if escape:
        piece += f"|{escape}."
    opening = f"(?<!{field_character}){padding}(?P<opening>{quote})"
    closing = f"(?P<closing>{quote}){padding}(?P<excess>{field_character})?"
    content = f"(?:{piece})*+"
    if dialect.has_inner_quotes:
        at_the_end = f"(?={quote}{padding}(?!{field_character}))"
        # An inner quotation starts after a space or a bracket, and may hold the delimiter.
        quotation = f"(?<=[ (]){quote}(?={field_character})[^{quote}\r\n]*+{quote}"
        lenient = f"(?>{quotation}|(?!{at_the_end})[^\r\n])*+"
        content = f"(?:{content}{at_the_end}|{lenient}{at_the_end}|{content})"
    return re.compile(f"{opening}{content}(?:{closing})?".encode(), re.DOTALL)
