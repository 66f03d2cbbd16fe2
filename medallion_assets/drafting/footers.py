"""Counts the rows at the end of a sample that are plainly no records. A row that may be one is left alone."""

import re
from collections.abc import Sequence

from medallion_assets.sources.files.body import TOTAL
from medallion_assets.sources.files.header import looks_like_data

Row = Sequence[str]

_MOST_FOOTER_ROWS = 20
_SENTENCE = re.compile(r"[^\W\d]{2,}\W+[^\W\d]+\W+[^\W\d]")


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
    if not words:
        return False
    if total := TOTAL.match(words[0]):
        # `Total Wine` is a shop, as long as its row has all that a record has.
        is_only_that_word = not words[0][total.end() :].strip(" :") and words[0] == next(filter(None, row))
        return lacks_a_typed_value or is_only_that_word
    if not lacks_a_typed_value:
        return False
    if len(words) == sum(map(bool, row)):
        return _SENTENCE.search(" ".join(words)) is not None
    # A label with its figure, where the records have a date or a number.
    return len(words) == 1 and row.index(words[0]) in typed and not all(row)
