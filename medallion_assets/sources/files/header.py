"""Tells the header from the title rows above it."""

import re
import unicodedata
from collections import Counter
from functools import lru_cache

from medallion_assets.sources.files.batches import HeadRow
from medallion_assets.sources.files.plan import ReadPlan
from medallion_assets.sources.reading import RejectedError, quoted

_DATE = re.compile(r"\d{1,4}([-./ ])(\d{1,2}|[A-Za-z]{3})\1\d{1,4}([ T]\d.*)?")
_NUMBER = re.compile(r"[-−+(]?[$€£]?[.,]?\d[\d.,' ]*[-)]?")
_ERROR = re.compile(r"#([A-Z/0]+[!?]|N/A)")
_YEAR = re.compile(r"(19|20)\d\d")


@lru_cache(maxsize=10_000)
def name_key(name: str) -> str:
    """Equal for names that differ in letter case, outer spaces, or space versus underscore."""
    text = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"[\s_\ufeff\u200b]+", "_", text).strip("_")


@lru_cache(maxsize=10_000)
def storable_name(name: str) -> str:
    """A name that Delta stores and SQL reads. With no leading underscore, it never meets one of Assay's."""
    text = unicodedata.normalize("NFKC", name).lower()
    kept = "".join(each if unicodedata.category(each)[0] in "LMN" else " " for each in text)
    return "_".join(kept.split())


def looks_like_data(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell) or _DATE.fullmatch(cell))


def find_header(head: list[HeadRow], plan: ReadPlan) -> HeadRow:
    rows = [row for row in head if row.filled]
    if plan.header_row:
        if stated := next((row for row in rows if row.first == plan.header_row), None):
            return stated
        raise RejectedError(
            f"There is no header on {plan.place(plan.header_row)}. Correct {plan.option('header_row')}."
        )
    row, matches = best_match(rows, plan)
    if not matches:
        row = header_by_shape(rows)
        _refuse_data_as_header(row, rows, plan)
    return row


def best_match(rows: list[HeadRow], plan: ReadPlan) -> tuple[HeadRow, int]:
    """The first of the rows that hold the most of the contract's names, and how many that is."""
    names = [name for column in plan.columns for name in (column.name, *column.aliases)] or plan.primary_keys
    wanted = set(map(storable_name, names)) - {""}
    best, most = rows[0], 0
    for row in rows if wanted else ():
        if (matches := len(wanted.intersection(map(storable_name, row.cells)))) > most:
            best, most = row, matches
        if most >= len(plan.columns or plan.primary_keys):
            break
    return best, most


def header_by_shape(rows: list[HeadRow]) -> HeadRow:
    """With no names to look for: the first row of words that spans the table, if only titles lie above it."""
    width = usual([row.extent for row in rows if row.filled > 1] or [1])
    titled = [row for row in rows if row.filled > 1 or row.extent >= width]
    for index, row in enumerate(titled):
        if row.extent < width or row.filled * 2 <= row.extent or any(map(looks_like_data, row.cells)):
            continue
        above = titled[:index]
        set_apart = bool(above) and above[-1].last + 1 < row.first
        if all(_is_title(each, row, set_apart) for each in above):
            return row
        break
    return titled[0]


def usual(counts: list[int]) -> int:
    """The most frequent count; of several, the first."""
    return Counter(counts).most_common(1)[0][0]


def _is_title(row: HeadRow, header: HeadRow, set_apart: bool) -> bool:
    if row.filled < header.filled and (row.extent < header.extent or set_apart):
        return True
    return set_apart and row.extent != header.extent and any(map(looks_like_data, row.cells))


def _refuse_data_as_header(header: HeadRow, rows: list[HeadRow], plan: ReadPlan) -> None:
    """A record taken for the header would be lost, so a header that resembles data must be confirmed."""
    below = next((row for row in rows if row.first > header.first), header)
    for name, value in zip(header.cells, below.cells, strict=False):
        if any(kind.fullmatch(name) and kind.fullmatch(value) for kind in (_DATE, _NUMBER, _ERROR)):
            if _YEAR.fullmatch(name):
                continue
            raise RejectedError(
                f"No header was found: {plan.place(header.first)} holds {quoted(name)}, "
                "which looks like data. "
                f"Set {plan.option('header')} to false, or {plan.option('header_row')} to the header's row."
            )
