"""Finds a CSV file's delimiter from its first records."""

import csv
import io
import re
from dataclasses import dataclass
from itertools import islice

from medallion_assets.sources.files.batches import HEAD_ROWS, HeadRow
from medallion_assets.sources.files.header import best_match, header_by_shape, looks_like_data
from medallion_assets.sources.files.plan import ReadPlan
from medallion_assets.sources.reading import RejectedError

_DELIMITERS = ",;\t|"
_SEP_LINE = re.compile(r'"?sep=([\t -~])"?[,;\t ]*(?:\r|\n|$)', re.IGNORECASE)
# No file holds it (NUL is rejected), so under this delimiter every record is one field.
NO_DELIMITER = "\0"


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quote: str
    escape: str | None

    @property
    def padding(self) -> str:
        """The characters that may stand around a field."""
        return " \t".replace(self.delimiter, "")


def sniff(sample: str, plan: ReadPlan) -> tuple[Dialect, list[HeadRow]]:
    """The dialect and the first records, without a `sep=` line."""
    stated = _SEP_LINE.match(sample)
    known = plan.delimiter or (stated and stated[1])
    candidates = [known] if known else [each for each in _DELIMITERS if each in sample] or [","]
    escape = plan.escape if plan.escape != plan.quote else None
    dialects = [Dialect(each, plan.quote, escape or None) for each in candidates if each != plan.quote]
    heads = {each: head_rows(sample, each, plan)[1 if stated else 0 :] for each in dialects}
    if len(heads) == 1 and (known or _splits_header(heads[dialects[0]], plan)):
        return dialects[0], heads[dialects[0]]
    scores = {each: _score(head, plan) for each, head in heads.items() if _splits_header(head, plan)}
    if not scores:
        # In a file of one column, a comma is most likely a decimal comma.
        whole = Dialect(NO_DELIMITER, plan.quote, escape or None)
        return whole, head_rows(sample, whole, plan)
    best, *tied = (each for each in scores if scores[each] == max(scores.values()))
    if tied:
        raise RejectedError(
            f"The file reads equally well with {best.delimiter!r} and {tied[0].delimiter!r} between its "
            "fields. "
            "Set csv_options.delimiter."
        )
    return best, heads[best]


def head_rows(sample: str, dialect: Dialect, plan: ReadPlan) -> list[HeadRow]:
    reader = csv.reader(
        io.StringIO(sample, newline=""),
        delimiter=dialect.delimiter,
        quotechar=dialect.quote or None,
        quoting=csv.QUOTE_MINIMAL if dialect.quote else csv.QUOTE_NONE,
        escapechar=dialect.escape,
        skipinitialspace=dialect.delimiter != " ",
    )
    csv.field_size_limit(max(csv.field_size_limit(), len(sample)))
    rows: list[HeadRow] = []
    for cells in islice(reader, HEAD_ROWS + (plan.header_row or 0)):
        first = rows[-1].last + 1 if rows else 1
        rows.append(HeadRow(first, reader.line_num, [cell.strip() for cell in cells]))
    return rows


def _likely_header(head: list[HeadRow], plan: ReadPlan) -> tuple[HeadRow | None, int]:
    rows = [row for row in head if row.filled and row.first >= (plan.header_row or 1)]
    if not rows:
        return None, 0
    if not plan.header:
        return rows[0], 0
    row, matches = best_match(rows[:1] if plan.header_row else rows, plan)
    return (row, matches) if matches or plan.header_row else (header_by_shape(rows), 0)


def _splits_header(head: list[HeadRow], plan: ReadPlan) -> bool:
    header, _ = _likely_header(head, plan)
    if header is None or len(header.cells) == 1:
        return False
    # Under a lone name, `12,50` is one value and not a header of two.
    above = any(row.filled and row.first < header.first for row in head)
    return not (above and not plan.header_row and all(map(looks_like_data, header.cells)))


def _score(head: list[HeadRow], plan: ReadPlan) -> tuple[float, ...]:
    """Names that match the contract count most, then records that fit the header, then a clean header."""
    header, matches = _likely_header(head, plan)
    assert header is not None
    width = len(header.cells)
    below = [row for row in head if row.filled and row.first >= header.first]
    regular = sum(row.extent <= width and len(row.cells) >= header.extent for row in below)
    as_declared = not plan.header and width == len(plan.columns)
    leftovers = sum(map("".join(header.cells).count, _DELIMITERS + plan.quote))
    return matches, as_declared, 2 * regular - len(below), -leftovers, width
