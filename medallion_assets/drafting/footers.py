"""Counts the rows at the end of a sample that are plainly no records. A row that may be one is left alone."""

import re
from collections.abc import Sequence
from decimal import Decimal

import pyarrow as pa

from medallion_assets.sources.files.body import TOTAL, is_total_label
from medallion_assets.sources.files.header import looks_like_data
from medallion_assets.sources.files.numbers import MARKS, number_readings

Row = Sequence[str]

_MOST_FOOTER_ROWS = 20
_SENTENCE = re.compile(r"[^\W\d]{2,}\W+[^\W\d]{2,}\W+\w")
_TRAILER_CODES = ("T", "TRL", "TRAILER", "F", "FOOTER", "EOF")


def footer_rows(last_rows: Sequence[Row]) -> int:
    """The longest run at the end, if the rows above it agree on what a record looks like."""
    for count in range(min(_MOST_FOOTER_ROWS, len(last_rows) - 1), 0, -1):
        records = last_rows[:-count]
        if all(_is_footer(row, records) for row in last_rows[-count:]):
            return count
    return 0


def _is_footer(row: Row, records: Sequence[Row]) -> bool:
    columns = list(zip(*records, strict=True))
    typed = [at for at, cells in enumerate(columns) if all(map(looks_like_data, cells))]
    lacks_a_typed_value = any(not looks_like_data(row[at]) for at in typed)
    words = [cell for cell in row if cell and not looks_like_data(cell)]
    if len(set(columns[0])) == 1 and row[0] != columns[0][0] and row[0].upper() in _TRAILER_CODES:
        return True
    if not words:
        return lacks_a_typed_value and any(_is_their_sum(row[at], columns[at]) for at in typed)
    # A label that the records have too, such as a line `Total` for each day, marks no footer.
    if any(is_total_label(cell) and cell not in column for cell, column in zip(row, columns, strict=True)):
        return True
    if not lacks_a_typed_value:
        return False  # `Total Wine` is a shop, as long as its row has all that a record has.
    if TOTAL.match(words[0]):
        return True
    if len(words) == sum(map(bool, row)):
        return _SENTENCE.search(" ".join(words)) is not None
    # A label with its figure, where the records have a date or a number.
    return len(words) == 1 and row.index(words[0]) in typed and not all(row)


def _is_their_sum(cell: str, cells: Sequence[str]) -> bool:
    for reading in number_readings(pa.array([cell, *cells]), MARKS).values():
        if len(cells) > 1 and not reading.null_count:
            total, *amounts = map(Decimal, reading.to_pylist())
            if total == sum(amounts):
                return True
    return False
