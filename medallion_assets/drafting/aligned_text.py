"""Finds the columns of a sample of fixed width, by the spaces that all its lines have in the same places."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from medallion_assets.sources.files.header import looks_like_data

# A comma between digits belongs to a number.
_DELIMITER = re.compile(r"[;\t|]|(?<![0-9]),|,(?![0-9])")
_AMOUNT = re.compile(r"-?[0-9]+([.,][0-9]{3})*[.,][0-9]+-?")
_SHORTEST_PACKED_LINE = 20
# With fewer lines, one space in the same place of each may be chance.
_LINES_TO_TRUST_ONE_SPACE = 5


class ColumnSpan(NamedTuple):
    start: int
    """From 1."""
    length: int

    def of(self, line: str) -> str:
        return line[self.start - 1 : self.start - 1 + self.length].strip()


def is_fixed_width(lines: Sequence[str]) -> bool:
    delimited = sum(_DELIMITER.search(line) is not None for line in lines)
    if len(lines) < 2 or delimited * 2 > len(lines) or all(line.count(",") > 1 for line in lines):
        return False
    is_aligned = len(spans_of(lines)) > 1 and any("  " in line.strip() for line in lines)
    # A header and a trailer may have lengths of their own.
    records = lines[1:-1] if len(lines) > 3 and re.search("[0-9]", lines[0]) else lines
    has_one_length = len({len(line) for line in records}) == 1 and len(records[0]) >= _SHORTEST_PACKED_LINE
    return is_aligned or (has_one_length and all(re.search("[0-9]{6}", line) for line in records))


def is_rule(line: str) -> bool:
    """Whether it is a line of dashes, as under a header."""
    return re.fullmatch(r"[-=_+ ]+", line) is not None


def spans_of(lines: Sequence[str]) -> list[ColumnSpan]:
    """They leave no gap, so that a longer value in a later file is never cut."""
    width = max(map(len, lines))
    padded = [line.ljust(width) for line in lines if not is_rule(line)] or [""]
    has_titles = len(padded) > 1 and not any(map(looks_like_data, padded[0].split()))
    records = padded[1:] if has_titles else padded
    used = "".join(" " if set(characters) == {" "} else "x" for characters in zip(*padded, strict=True))
    starts = [0]
    for gutter in re.finditer("(?<=x) +(?=x)", used):
        field = slice(gutter.end(), (used + " ").index(" ", gutter.end()))
        cells = [line[field] for line in records]
        are_figures = all(looks_like_data(cell.strip()) for cell in cells)
        follows_figures = all(looks_like_data(line[starts[-1] : gutter.start()].strip()) for line in records)
        is_sure = len(gutter.group()) > 1 or are_figures or follows_figures
        # One space between words may be a part of the text, as in a first and a last name.
        if not is_sure and (
            len(lines) < _LINES_TO_TRUST_ONE_SPACE or not has_titles or padded[0][field].isspace()
        ):
            continue
        # Amounts grow to the left, and text to the right. Dates and codes have one length.
        grows_leftwards = are_figures and any(
            cell.startswith(" ") or _AMOUNT.fullmatch(cell) for cell in cells
        )
        starts.append(gutter.start() if grows_leftwards else gutter.end())
    return [
        ColumnSpan(start + 1, end - start) for start, end in zip(starts, [*starts[1:], width], strict=True)
    ]
