"""Counts a file's records a second time, with none of the parsers' code.

It does take the parser's encoding, delimiter and quotes, and so can't see a mistake in those.
"""

import re
from collections.abc import Iterable
from typing import IO

_BLOCK_SIZE = 1024 * 1024
_NOT_MARKUP = re.compile(rb"<!--.*?-->|<!\[CDATA\[.*?]]>", re.DOTALL)
_UNFINISHED = re.compile(rb"<!--|<!\[CDATA\[|<[^<>]*\Z|\Z")


def count_records(text: IO[str], delimiter: str = "", quote: str = "", escape: str | None = None) -> int:
    """The number of lines, less the line breaks inside quotes."""
    quoted_breaks = _QuotedBreakCounter(delimiter, quote, escape) if quote else None
    records = 0
    block = text.read(_BLOCK_SIZE).lstrip("\ufeff")
    # Reading on to the next line end makes each block a run of whole lines.
    while lines := block + text.readline():
        if not lines.endswith("\n"):
            lines += "\n"
        records += lines.count("\n")
        if quoted_breaks:
            records -= quoted_breaks.count(lines)
        block = text.read(_BLOCK_SIZE)
    return records


def count_elements(blocks: Iterable[bytes], name: str, container: str) -> int:
    """The number of XML elements of this name that stand in a `container`."""
    tags = re.compile(
        rf"<(?:[\w.-]+:)?{name}[\s>/]|<(/?)(?:[\w.-]+:)?{container}(?:\s[^>]*)?(?<!/)(>)".encode()
    )
    count = 0
    is_inside = False
    unfinished = b""
    for block in blocks:
        markup = _NOT_MARKUP.sub(b"", unfinished + block)
        end = next(_UNFINISHED.finditer(markup)).start()
        unfinished = markup[end:]
        for closes, is_container in tags.findall(markup, 0, end):
            if is_container:
                is_inside = not closes
            elif is_inside:
                count += 1
    return count


class _QuotedBreakCounter:
    """Counts the line breaks inside quoted fields, and remembers a quote that a block leaves open."""

    def __init__(self, delimiter: str, quote: str, escape: str | None) -> None:
        self._quote = quote
        self._in_quotes = False

        blanks = " \t".replace(delimiter, "")
        padding = f"[{blanks}]*+"
        delimiter = re.escape(delimiter)
        quote = re.escape(quote)
        escape = re.escape(escape or "")
        piece = f"[^{quote}{escape}]++|{quote}{quote}"
        piece_on_one_line = f"[^{quote}{escape}\n]++|{quote}{quote}"
        if escape:
            piece += f"|{escape}."
            piece_on_one_line += f"|{escape}[^\n]"
        rest_of_field = f"[^{delimiter}\n]*+"
        quoted_on_one_line = f"{quote}(?:{piece_on_one_line})*+{quote}"
        field_on_one_line = f"{padding}(?:{quoted_on_one_line}|(?!{quote})){rest_of_field}[{delimiter}\n]"

        # Passes, in one call, all the fields up to the first quoted one that holds a line break.
        self._one_line_fields = re.compile(f"(?:{field_on_one_line})*+{padding}")
        self._quoted_field = re.compile(
            f"{quote}(?:{piece})*+(?P<closing>{quote}{rest_of_field})?", re.DOTALL
        )

    def count(self, lines: str) -> int:
        if self._in_quotes:
            lines = self._quote + lines
        breaks = 0
        position = 0
        while (next_quote := lines.find(self._quote, position)) >= 0:
            # Skip the lines that hold no quote.
            line_start = lines.rfind("\n", position, next_quote) + 1
            skipped = self._one_line_fields.match(lines, max(position, line_start))
            assert skipped is not None  # It matches the empty text too.
            field = self._quoted_field.match(lines, skipped.end())
            if not field:
                break
            breaks += field.group().count("\n")
            self._in_quotes = field["closing"] is None
            position = field.end()
        return breaks
