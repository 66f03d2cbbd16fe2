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
# A spreadsheet's error value, such as #REF! or #N/A.
_ERROR = re.compile(r"#([A-Z/0]+[!?]|N/A)")
_YEAR = re.compile(r"(19|20)\d\d")
# The size of a block such as `Account,123` and `Period,from,to`.
_MOST_DETAILS = 15
_WIDEST_DETAIL = 3


@lru_cache(maxsize=10_000)
def name_key(name: str) -> str:
    """Equal for names that differ in letter case, outer spaces, or space versus underscore."""
    text = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"[\s_\ufeff\u200b]+", "_", text).strip("_")


@lru_cache(maxsize=10_000)
def storable_name(name: str) -> str:
    """A name that Delta stores and SQL reads. With no leading underscore, it never meets one of Assay's."""
    text = unicodedata.normalize("NFKC", name).lower()
    kept = "".join(character if _is_word_character(character) else " " for character in text)
    return "_".join(kept.split())


def _is_word_character(character: str) -> bool:
    """A letter, a combining mark or a number, in any script."""
    return unicodedata.category(character).startswith(("L", "M", "N"))


def looks_like_data(cell: str) -> bool:
    """Whether a cell reads as a number or a date, and so is unlikely to be a column's name."""
    return bool(_NUMBER.fullmatch(cell) or _DATE.fullmatch(cell))


def find_header(head: list[HeadRow], plan: ReadPlan) -> HeadRow:
    """The row that the contract states, or else the one with its names, or else one shaped like a header."""
    rows = [row for row in head if row.filled]
    if plan.options.header_row:
        for row in rows:
            if row.first == plan.options.header_row:
                return row
        raise RejectedError(
            f"There is no header on {plan.place(plan.options.header_row)}. Correct "
            f"{plan.option('header_row')}."
        )
    header, matching_names = best_match(rows, plan)
    if not matching_names:
        header = header_by_shape(rows)
        _refuse_data_as_header(header, rows, plan)
    _refuse_data_as_titles(header, rows, plan)
    return header


def best_match(rows: list[HeadRow], plan: ReadPlan) -> tuple[HeadRow, int]:
    """The first of the rows that hold the most of the contract's names, and how many that is."""
    best_row = rows[0]
    best_count = 0
    wanted = _contract_names(plan)
    if not wanted:
        return best_row, best_count
    column_count = len(plan.columns or plan.rules.primary_keys)
    for row in rows:
        count = len(wanted.intersection(map(storable_name, row.cells)))
        if count > best_count:
            best_row = row
            best_count = count
        if best_count >= column_count:
            break
    return best_row, best_count


def header_by_shape(rows: list[HeadRow]) -> HeadRow:
    """With no names to look for: the first row of words that spans the table, if only titles lie above it."""
    extents = [row.extent for row in rows if row.filled > 1]
    width = most_frequent(extents) if extents else 1
    if below_details := _header_below_details(rows, width):
        return below_details
    # A lone cell that stops short of the table's width is a title for certain.
    candidates = [row for row in rows if row.filled > 1 or row.extent >= width]
    for index, row in enumerate(candidates):
        if not _is_shaped_like_header(row, width):
            continue
        if _are_titles(candidates[:index], row):
            return row
        break
    return candidates[0]


def most_frequent(counts: list[int]) -> int:
    """Of several that are equally frequent, the first."""
    return Counter(counts).most_common(1)[0][0]


def _header_below_details(rows: list[HeadRow], width: int) -> HeadRow | None:
    """In a quiet month, the labelled details above the table outnumber its records, and give the `width`."""
    for above, row, below in zip(rows[:_MOST_DETAILS], rows[1:], rows[2:], strict=False):
        if above.filled > _WIDEST_DETAIL or looks_like_data(above.cells[0]):
            return None
        is_set_apart = above.last + 1 < row.first
        starts_a_wider_table = below.extent > width and _holds_data(below)
        if is_set_apart and starts_a_wider_table and _is_shaped_like_header(row, width + 1):
            return row
    return None


def _contract_names(plan: ReadPlan) -> set[str]:
    """The names and aliases of the contract's columns, or its keys if it has no columns."""
    names: list[str] = []
    for column in plan.columns:
        names += column.headers
    return {storable_name(name) for name in names or plan.rules.primary_keys} - {""}


def _holds_data(row: HeadRow) -> bool:
    return any(looks_like_data(cell) for cell in row.cells)


def _is_shaped_like_header(row: HeadRow, width: int) -> bool:
    is_mostly_filled = row.filled * 2 > row.extent
    return row.extent >= width and is_mostly_filled and not _holds_data(row)


def _are_titles(rows_above: list[HeadRow], header: HeadRow) -> bool:
    if not rows_above:
        return True
    set_apart = rows_above[-1].last + 1 < header.first
    return all(_is_title(row, header, set_apart) for row in rows_above)


def _is_title(row: HeadRow, header: HeadRow, set_apart: bool) -> bool:
    """`set_apart` says that there is a gap above the header, which makes a title more likely."""
    if row.filled < header.filled and (row.extent < header.extent or set_apart):
        return True
    return set_apart and row.extent != header.extent and _holds_data(row)


def _refuse_data_as_titles(header: HeadRow, rows: list[HeadRow], plan: ReadPlan) -> None:
    """Rows above the header are skipped, so none may look like a record."""
    above = [row for row in rows if row.first < header.first]
    record = next((row for row in rows if row.first > header.first), None)
    is_under_a_header = False
    for row in above:
        set_apart = above[-1].last + 1 < header.first
        # An account's details often stand as a small table of their own, with a gap below it.
        is_summary = set_apart and row is above[-1]
        is_earlier_table = is_under_a_header and _holds_data(row) and not is_summary
        if is_earlier_table or (record and _resembles(row, record, header, set_apart)):
            raise RejectedError(
                f"The header is on {plan.place(header.first)}, but {plan.place(row.first)} above it looks "
                "like data, as when two exports are joined. Have the file sent again; if that is a title, "
                f"set {plan.option('header_row')}."
            )
        is_under_a_header |= is_another_header(row, header)


def record_above(head: list[HeadRow], after_row: int) -> HeadRow | None:
    """In a file with no header, the last row that is skipped, if it resembles the first that is not."""
    skipped = [row for row in head if row.filled and row.first <= after_row]
    record = next((row for row in head if row.filled and row.first > after_row), None)
    if (
        skipped
        and record
        and skipped[-1].extent == record.extent
        and _resembles(skipped[-1], record, record, False)
    ):
        return skipped[-1]
    return None


def is_another_header(row: HeadRow, header: HeadRow) -> bool:
    """Whether most of its cells are names from the header."""
    names = set(map(storable_name, header.cells))
    known = sum(storable_name(cell) in names for cell in row.cells if cell)
    return known >= 2 and known * 2 > row.filled and not _holds_data(row)


def _resembles(row: HeadRow, record: HeadRow, header: HeadRow, set_apart: bool) -> bool:
    """Whether it has dates, numbers and words where the record has them."""
    pairs = [(own, other) for own, other in zip(row.cells, record.cells, strict=False) if own and other]
    if len(pairs) < 2 or row.extent > len(header.cells) or not _holds_data(row):
        return False
    for regex in (_DATE, _NUMBER):
        if any(bool(regex.fullmatch(own)) != bool(regex.fullmatch(other)) for own, other in pairs):
            return False
    if looks_like_data(row.cells[0]) and sum(map(looks_like_data, row.cells)) > 1:
        return True
    # A label with its value, such as `Account,123`, is a title unless it fills the table and adjoins it.
    fills_the_table = row.extent >= record.extent and not row.cells[0].endswith(":")
    return fills_the_table and (not set_apart or row.filled > 2)


def _refuse_data_as_header(header: HeadRow, rows: list[HeadRow], plan: ReadPlan) -> None:
    """A record taken for the header would be lost, so a header that resembles data must be confirmed."""
    # The row just below may be the true header, so the one after it counts too.
    rows_below = [row for row in rows if row.first > header.first][:2] or [header]
    for name, value in (pair for row in rows_below for pair in zip(header.cells, row.cells, strict=False)):
        if _YEAR.fullmatch(name):
            continue  # A year is a common name for a column of figures.
        if any(regex.fullmatch(name) and regex.fullmatch(value) for regex in (_DATE, _NUMBER, _ERROR)):
            raise RejectedError(
                f"No header was found: {plan.place(header.first)} holds {quoted(name)}, which looks like "
                f"data. Set {plan.option('header')} to false, or {plan.option('header_row')} to the "
                "header's row."
            )
