"""Counts a file's records a second time. Sharing code with the parsers would make that prove nothing."""

import io
import re
from typing import IO

_BLOCK = 1024 * 1024
_ROW_TAG = re.compile(rb"<(?:\w+:)?row[\s>/]")


def count_csv_records(file: IO[bytes], encoding: str, delimiter: str, quote: str, escape: str | None) -> int:
    """The number of lines, less the line breaks inside quotes."""
    text = io.TextIOWrapper(file, encoding=encoding, newline=None)
    lines = _Quoting(delimiter, quote, escape)
    records, block = 0, text.read(_BLOCK).lstrip("\ufeff")
    while block := block + text.readline():
        whole = block if block.endswith("\n") else block + "\n"
        records += whole.count("\n") - lines.quoted_breaks(whole)
        block = text.read(_BLOCK)
    return records


def count_sheet_rows(file: IO[bytes]) -> int:
    """The number of `<row>` elements."""
    rows, rest = 0, b""
    while block := file.read(_BLOCK):
        whole, bracket, tail = (rest + block).rpartition(b">")
        rows += len(_ROW_TAG.findall(whole + bracket))
        rest = tail[-_BLOCK:]
    return rows


class _Quoting:
    def __init__(self, delimiter: str, quote: str, escape: str | None) -> None:
        self._quote = quote
        self._open = False
        if not quote:
            return
        d, q, e = re.escape(delimiter), re.escape(quote), re.escape(escape or "")
        pad = "".join(each for each in " \t" if each != delimiter)
        on_one_line = f"{q}(?:[^{q}{e}\n]++|{q}{q}" + (f"|{e}[^\n]" if e else "") + f")*+{q}"
        # Passes, in one call, all the fields up to the first quoted one that holds a line break.
        self._plain = re.compile(f"(?:[{pad}]*+(?:{on_one_line}|(?!{q}))[^{d}\n]*+[{d}\n])*+[{pad}]*+")
        self._quoted = re.compile(
            f"{q}(?:[^{q}{e}]++|{q}{q}" + (f"|{e}." if e else "") + f")*+({q}[^{d}\n]*+)?", re.DOTALL
        )

    def quoted_breaks(self, lines: str) -> int:
        if self._open:
            lines = self._quote + lines
        breaks = position = 0
        while self._quote and (next_quote := lines.find(self._quote, position)) >= 0:
            position = max(position, lines.rfind("\n", position, next_quote) + 1)
            plain = self._plain.match(lines, position)
            if not plain or not (quoted := self._quoted.match(lines, plain.end())):
                break
            breaks += quoted.group().count("\n")
            self._open, position = quoted[1] is None, quoted.end()
        return breaks
