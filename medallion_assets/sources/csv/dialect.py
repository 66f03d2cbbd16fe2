"""Finds a CSV file's delimiter from its first records."""

import csv
import io
import re
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from medallion_assets.sources.files.batches import HEAD_ROWS, HeadRow
from medallion_assets.sources.files.header import best_match, header_by_shape, looks_like_data
from medallion_assets.sources.files.plan import ReadPlan
from medallion_assets.sources.reading import RejectedError

_DELIMITERS = ",;\t|"
# Excel takes a first line such as `sep=;` as naming the delimiter.
_SEP_LINE = re.compile(r'"?sep=(?P<delimiter>[\t -~])"?[,;\t ]*(?:\r|\n|$)', re.IGNORECASE)
# No file holds it (NUL is rejected), so under this delimiter every record is one field.
NO_DELIMITER = "\0"


@dataclass(frozen=True)
class Dialect:
    """The characters that separate and enclose fields. An empty `quote` turns quoting off."""

    delimiter: str
    quote: str
    escape: str | None
    has_inner_quotes: bool = False

    @property
    def padding(self) -> str:
        """The characters that may stand around a field."""
        return " \t".replace(self.delimiter, "")


class _DialectScore(NamedTuple):
    """How well a dialect reads the first records. Higher is better, and an earlier field counts for more."""

    matching_names: int
    has_whole_header: bool
    """False if the header is only a record that the dialect has cut in the wrong places."""
    has_declared_width: bool
    regularity: int
    """The records that fit the header, less those that do not."""
    header_cleanness: int
    """Zero, less one for each delimiter or quote that is left in the header's cells."""
    width: int


def sniff(sample: str, plan: ReadPlan) -> tuple[Dialect, list[HeadRow]]:
    """The dialect and the first records, without a `sep=` line."""
    sep_line = _SEP_LINE.match(sample)
    stated_delimiter = plan.options.delimiter
    if sep_line and not stated_delimiter:
        stated_delimiter = sep_line["delimiter"]

    heads: dict[Dialect, list[HeadRow]] = {}
    for delimiter in _candidates(sample, stated_delimiter):
        if delimiter == plan.options.quote:
            continue
        dialect = _dialect_with(delimiter, plan)
        head = _head_rows(sample, dialect, plan)
        if sep_line:
            head = head[1:]
        if stated_delimiter or _splits_header(head, plan):
            heads[dialect] = head

    if not heads:
        # In a file of one column, a comma is most likely a decimal comma.
        one_column = _dialect_with(NO_DELIMITER, plan)
        return one_column, _head_rows(sample, one_column, plan)
    best = _best_dialect(heads, plan)
    return best, heads[best]


def _candidates(sample: str, stated_delimiter: str | None) -> list[str]:
    if stated_delimiter:
        return [stated_delimiter]
    in_sample = [delimiter for delimiter in _DELIMITERS if delimiter in sample]
    return in_sample or [","]


def _dialect_with(delimiter: str, plan: ReadPlan) -> Dialect:
    # A doubled quote is always understood, so the quote needs no handling as an escape character.
    options = plan.options
    escape = None if options.escape == options.quote else options.escape or None
    return Dialect(delimiter, options.quote, escape, options.inner_quotes)


def _best_dialect(heads: dict[Dialect, list[HeadRow]], plan: ReadPlan) -> Dialect:
    """The dialect with the highest score. A tie rejects the file."""
    if len(heads) == 1:
        return next(iter(heads))
    scores = {dialect: _score(head, plan) for dialect, head in heads.items()}
    top_score = max(scores.values())
    best, *tied = [dialect for dialect, score in scores.items() if score == top_score]
    if tied:
        raise RejectedError(
            f"The file reads equally well with {best.delimiter!r} and {tied[0].delimiter!r} between its "
            "fields. Set csv_options.delimiter."
        )
    return best


def _head_rows(sample: str, dialect: Dialect, plan: ReadPlan) -> list[HeadRow]:
    reader = csv.reader(
        io.StringIO(sample, newline=""),
        delimiter=dialect.delimiter,
        quotechar=dialect.quote or None,
        quoting=csv.QUOTE_MINIMAL if dialect.quote else csv.QUOTE_NONE,
        escapechar=dialect.escape,
        skipinitialspace=dialect.delimiter != " ",
    )
    # The project's own limits judge a long field, with a better message than the csv module's.
    limit_before = csv.field_size_limit(max(csv.field_size_limit(), len(sample)))
    rows = []
    first_line = 1
    try:
        for cells in islice(reader, HEAD_ROWS + (plan.options.header_row or 0)):
            rows.append(HeadRow(first_line, reader.line_num, [cell.strip() for cell in cells]))
            first_line = reader.line_num + 1
    finally:
        csv.field_size_limit(limit_before)  # It holds for the whole process, which may be another team's.
    return rows


def _likely_header(head: list[HeadRow], plan: ReadPlan) -> tuple[HeadRow | None, int]:
    """The header, or the first record of a file without one, and how many of the contract's names it has."""
    rows = [row for row in head if row.filled and row.first >= (plan.options.header_row or 1)]
    if not rows:
        return None, 0
    if not plan.options.header:
        return rows[0], 0
    if plan.options.header_row:
        return best_match(rows[:1], plan)
    row, matching_names = best_match(rows, plan)
    if matching_names:
        return row, matching_names
    return header_by_shape(rows), 0


def _splits_header(head: list[HeadRow], plan: ReadPlan) -> bool:
    """Whether the delimiter that gave these rows cuts the header into several names."""
    header, _ = _likely_header(head, plan)
    if header is None or len(header.cells) == 1:
        return False
    if plan.options.header_row:
        return True
    # Under a lone name, `12,50` is one value and not a header of two.
    has_row_above = any(row.filled and row.first < header.first for row in head)
    is_one_value = has_row_above and all(looks_like_data(cell) for cell in header.cells)
    return not is_one_value


def _score(head: list[HeadRow], plan: ReadPlan) -> _DialectScore:
    header, matching_names = _likely_header(head, plan)
    assert header is not None
    width = len(header.cells)
    table = [row for row in head if row.filled and row.first >= header.first]
    regular = sum(row.extent <= width and len(row.cells) >= header.extent for row in table)
    irregular = len(table) - regular
    header_text = "".join(header.cells)
    leftovers = sum(header_text.count(character) for character in _DELIMITERS + plan.options.quote)
    is_below_a_row = any(row.filled and row.first < header.first for row in head)
    pieces = [piece for cell in header.cells for piece in re.split(f"[{_DELIMITERS}]", cell)]
    has_a_figure = any(looks_like_data(piece.strip(plan.options.quote)) for piece in pieces)
    has_a_quote = bool(plan.options.quote) and plan.options.quote in header_text
    is_a_cut_record = (is_below_a_row or has_a_quote) and leftovers > 0 and has_a_figure
    return _DialectScore(
        matching_names=matching_names,
        has_whole_header=not is_a_cut_record,
        has_declared_width=not plan.options.header and width == len(plan.columns),
        regularity=regular - irregular,
        header_cleanness=-leftovers,
        width=width,
    )
