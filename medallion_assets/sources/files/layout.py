"""Where a file's data starts and which field feeds which column, checked against the schema mode."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import count

from medallion_assets.sources.files.batches import HeadRow
from medallion_assets.sources.files.column_matching import match_columns, name_extra_columns
from medallion_assets.sources.files.header import find_header, most_frequent, storable_name
from medallion_assets.sources.files.plan import ColumnPlan, ReadPlan
from medallion_assets.sources.reading import RejectedError, past_limit, quoted

_MOST_NAMES_LISTED = 10


@dataclass(frozen=True)
class Layout:
    """How a file's fields map to the output's columns. Indices count from 0."""

    header: HeadRow | None
    after_row: int
    """Data starts below this row."""
    titles: list[str]
    """The header's text at each index."""
    columns: list[tuple[ColumnPlan, int | None]]
    """The output's columns, each with its index, or None if the file lacks it."""
    rescued: dict[str, int]
    """The index of each field that goes into `_rescued`."""
    unused: list[int]
    """Indices with no header and, in the first rows, no values."""
    field_counts: list[int]
    """Lengths that a record may have beyond the columns in use, as when every line ends in a delimiter."""

    @property
    def header_records(self) -> int:
        """1 if one of the file's records is its header, and else 0."""
        return int(self.header is not None and self.header.first > 0)

    @property
    def width(self) -> int:
        return len(self.titles)

    @property
    def needed(self) -> int:
        """How many fields a record must have."""
        used = set(range(self.width)) - set(self.unused)
        return max(used, default=0) + 1


@dataclass(frozen=True)
class _HeaderMatch:
    """A file's header beside the columns that the contract wants."""

    header: HeadRow | None
    titles: list[str]
    wanted: Sequence[ColumnPlan]
    matched: dict[str, int]
    """The index of each wanted column that the file has."""
    extra: dict[str, int]
    """The index of each column that the contract does not name."""


def layout_of(head: list[HeadRow], plan: ReadPlan) -> Layout:
    """Works the layout out from the first records. A file that breaks the schema mode is rejected."""
    if not any(row.filled for row in head):
        raise RejectedError("The file holds no header and no rows. Have it sent again, or withdraw it.")
    if max(len(row.cells) for row in head) > plan.limits.max_columns:
        raise past_limit("The number of columns", "max_columns", plan.limits.max_columns)

    wanted = plan.columns or tuple(
        ColumnPlan(key, plan.text_column, required=True) for key in plan.rules.primary_keys
    )
    header = None
    after_row = (plan.options.header_row or 1) - 1
    if not plan.reader.layout_option:
        header = head[0]
        after_row = 0
    elif plan.options.header:
        header = find_header(head, plan)
        after_row = header.last
    body = [row for row in head if row.first > after_row and row.filled]
    titles = _padded_titles(header, wanted, body) if header else _titles_by_order(body, plan)

    matched = match_columns(wanted, titles)
    unmatched = sorted(set(range(len(titles))) - set(matched.values()))
    unused = [index for index in unmatched if not titles[index] and not _has_values(body, index)]
    extra = name_extra_columns([index for index in unmatched if index not in unused], titles, wanted)
    _check_schema(_HeaderMatch(header, titles, wanted, matched, extra), plan)

    columns = [(column, matched.get(column.name)) for column in wanted]
    rescued = {}
    if rescues_extra_columns(plan):
        rescued = extra
    else:
        columns += [(ColumnPlan(name, plan.text_column), index) for name, index in extra.items()]
    if not plan.columns:
        # With no columns in the contract, the keys keep their place in the file and do not come first.
        columns.sort(key=_index_in_file)
    return Layout(header, after_row, titles, columns, rescued, unused, _field_counts(body, len(titles)))


def rescues_extra_columns(plan: ReadPlan) -> bool:
    """Whether columns that the contract does not name go into `_rescued`. It must name some for that."""
    return bool(plan.columns) and plan.rules.schema_mode == "rescue"


def _index_in_file(entry: tuple[ColumnPlan, int | None]) -> int:
    _, index = entry
    return index or 0


def _has_values(body: list[HeadRow], index: int) -> bool:
    return any(row.cells[index] for row in body if index < len(row.cells))


def _field_counts(body: list[HeadRow], width: int) -> list[int]:
    """The header's width, and the usual length of a record if that only adds empty fields."""
    usual_length = most_frequent([len(row.cells) for row in body] or [width])
    usual_rows = [row for row in body if len(row.cells) == usual_length]
    if all(row.extent <= width for row in usual_rows):
        return [width, usual_length]
    return [width]


def _padded_titles(header: HeadRow, wanted: Sequence[ColumnPlan], body: list[HeadRow]) -> list[str]:
    """The header, made long enough for a `position` that picks an unnamed last column."""
    last_position = max((column.keys.position or 0 for column in wanted), default=0)
    longest_row = max((len(row.cells) for row in body), default=0)
    width = min(last_position, longest_row)
    return header.cells + [""] * max(0, width - len(header.cells))


def _titles_by_order(body: list[HeadRow], plan: ReadPlan) -> list[str]:
    """The header that a file without one would have."""
    names = _names_by_position(plan.columns)
    last_position = max(names, default=1)
    lengths = [len(row.cells) for row in body] or [last_position]
    if plan.reader.rows_end_at_last_value:
        # As in a sheet, where a short row says nothing about the table's width.
        width = max(last_position, *lengths)
    elif names and last_position in lengths:
        width = last_position
    else:
        width = most_frequent(lengths)

    positions = range(1, width + 1)
    if not names:
        return [f"column_{position}" for position in positions]
    return [names.get(position, "") for position in positions]


def _names_by_position(columns: Sequence[ColumnPlan]) -> dict[int, str]:
    """Columns with no stated position fill the free ones in order."""
    stated = {column.keys.position for column in columns}
    free_positions = (position for position in count(1) if position not in stated)
    names = {}
    for column in columns:
        position = column.keys.position or next(free_positions)
        names[position] = column.name
    return names


def _check_schema(match: _HeaderMatch, plan: ReadPlan) -> None:
    strict = bool(plan.columns) and plan.rules.schema_mode == "strict"
    missing = [column for column in match.wanted if column.name not in match.matched]
    # The other modes let optional columns be absent, unless the file has none of the contract's at all.
    if match.matched and not strict:
        missing = [column for column in missing if column.required]
    if not missing and not (strict and match.extra):
        return

    faults = []
    remedies = []
    if missing:
        missing_names = [_with_hint(column.name, list(match.extra)) for column in missing]
        faults.append(f"lacks {_listed(missing_names)}")
        remedies.append("If a column arrives under another name, add that to its aliases.")
    if match.extra:
        extra_titles = [_described_title(match.titles, index) for index in match.extra.values()]
        faults.append(f"has columns that the contract does not name: {_listed(extra_titles)}")
    if not match.matched and plan.reader.layout_option:
        keys = ("header", "header_row", plan.reader.layout_option)
        options = ", ".join(plan.option(key) for key in keys)
        remedies.append(f"If that is not the header, set one of {options}.")
    elif not match.header:
        remedies = [
            f"If it starts with a title, set {plan.option('header_row')}. Else correct the contract's "
            "columns."
        ]
    elif strict and not any(column.required for column in missing):
        remedies.append("Correct the contract's columns, or set schema_mode to additive or rescue.")

    if not plan.reader.layout_option:
        subject = "The file"
    elif match.header:
        subject = f"The header on {plan.place(match.header.first)}"
    else:
        subject = f"The file, with {len(match.titles)} fields,"
    raise RejectedError(f"{subject} {', and '.join(faults)}. {' '.join(remedies)}")


def _described_title(titles: list[str], index: int) -> str:
    if titles[index]:
        return quoted(titles[index])
    return f"an unnamed one at position {index + 1}"


def _with_hint(name: str, extra_names: list[str]) -> str:
    """The name of a missing column, with the extra one that looks like a misspelling of it."""
    nearest = get_close_matches(storable_name(name), extra_names, n=1, cutoff=0.75)
    if nearest:
        return f"{name} (is it {nearest[0]}?)"
    return name


def _listed(names: list[str]) -> str:
    text = ", ".join(names[:_MOST_NAMES_LISTED])
    if len(names) > _MOST_NAMES_LISTED:
        text += f" and {len(names) - _MOST_NAMES_LISTED} more"
    return text
