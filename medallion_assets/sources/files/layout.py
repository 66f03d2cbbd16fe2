"""Matches a file's columns with the contract's, under the schema mode."""

from collections.abc import Callable
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import count

from medallion_assets.sources.files.batches import HeadRow
from medallion_assets.sources.files.header import find_header, name_key, storable_name, usual
from medallion_assets.sources.files.plan import ColumnPlan, ReadPlan
from medallion_assets.sources.reading import RejectedError, past_limit, quoted


@dataclass(frozen=True)
class Layout:
    """Places count from 0."""

    header: HeadRow | None
    after_row: int
    """Data starts below this row."""
    titles: list[str]
    """The header's text at each place."""
    columns: list[tuple[ColumnPlan, int | None]]
    """The output's columns, each with its place, or None if the file lacks it."""
    rescued: dict[str, int]
    unused: list[int]
    """Places with no header and, in the first rows, no values."""
    field_counts: list[int]
    """Lengths that a record may have beyond the columns in use, as when every line ends in a delimiter."""

    @property
    def width(self) -> int:
        return len(self.titles)

    @property
    def needed(self) -> int:
        """How many fields a record must have."""
        return max(set(range(self.width)) - set(self.unused), default=0) + 1


def layout_of(head: list[HeadRow], plan: ReadPlan) -> Layout:
    if not any(row.filled for row in head):
        raise RejectedError("The file holds no header and no rows. Have it sent again, or withdraw it.")
    if max(len(row.cells) for row in head) > plan.limits.max_columns:
        raise past_limit("The number of columns", "max_columns", plan.limits.max_columns)
    header = find_header(head, plan) if plan.header else None
    after_row = header.last if header else (plan.header_row or 1) - 1
    body = [row for row in head if row.first > after_row and row.filled]
    wanted = plan.columns or tuple(ColumnPlan(key, required=True) for key in plan.primary_keys)
    titles = _padded(header.cells, wanted, body) if header else _titles_by_order(body, plan)
    places = _match(wanted, titles, plan)
    free = sorted(set(range(len(titles))) - set(places.values()))
    unused = [place for place in free if not titles[place] and not _has_values(body, place)]
    others = _name_others([place for place in free if place not in unused], titles, wanted)
    _check_schema(wanted, places, others, titles, header, plan)
    columns = [(column, places.get(column.name)) for column in wanted]
    rescuing = bool(plan.columns) and plan.schema_mode == "rescue"
    if not rescuing:
        columns += [(ColumnPlan(name), place) for name, place in others.items()]
    if not plan.columns:
        columns.sort(key=lambda column: column[1] or 0)
    counts = [len(titles), *_length_with_trailing_delimiters(body, len(titles))]
    return Layout(header, after_row, titles, columns, others if rescuing else {}, unused, counts)


def _has_values(body: list[HeadRow], place: int) -> bool:
    return any(row.cells[place] for row in body if place < len(row.cells))


def _length_with_trailing_delimiters(body: list[HeadRow], width: int) -> list[int]:
    length = usual([len(row.cells) for row in body] or [width])
    return [length] if all(row.extent <= width for row in body if len(row.cells) == length) else []


def _padded(cells: list[str], wanted: tuple[ColumnPlan, ...], body: list[HeadRow]) -> list[str]:
    """The header, made long enough for a `position` that picks an unnamed last column."""
    last = max((column.position or 0 for column in wanted), default=0)
    return cells + [""] * (min(last, max((len(row.cells) for row in body), default=0)) - len(cells))


def _titles_by_order(body: list[HeadRow], plan: ReadPlan) -> list[str]:
    """The header that a file without one would have."""
    taken = {column.position for column in plan.columns}
    free = (place for place in count(1) if place not in taken)
    names = {column.position or next(free): column.name for column in plan.columns}
    lengths = [len(row.cells) for row in body] or [max(names, default=1)]
    if plan.format == "xlsx":  # A sheet's row ends at its last value.
        width = max(*lengths, *names, 1)
    else:
        width = max(names) if names and max(names) in lengths else usual(lengths)
    return [names.get(place, "" if names else f"column_{place}") for place in range(1, width + 1)]


def _match(wanted: tuple[ColumnPlan, ...], titles: list[str], plan: ReadPlan) -> dict[str, int]:
    places = {
        column.name: _check_position(column, column.position - 1, titles)
        for column in wanted
        if column.position and column.position <= len(titles)
    }
    # The looser spelling comes second, so that `rate` and `rate %` each find their own column.
    for key in (name_key, storable_name):
        free = _places_by_key(titles, set(places.values()), key)
        for column in wanted:
            if column.name in places or column.position:
                continue
            spellings = dict.fromkeys(map(key, (column.name, *column.aliases)))
            found = sorted(place for spelling in spellings for place in free.pop(spelling, []))
            if len(found) > 1:
                raise RejectedError(
                    f"The headers at positions {found[0] + 1} and {found[1] + 1} both match the column "
                    f"{column.name}. Give it a position in the contract."
                )
            if found:
                places[column.name] = found[0]
    return places


def _places_by_key(titles: list[str], taken: set[int], key: Callable[[str], str]) -> dict[str, list[int]]:
    places: dict[str, list[int]] = {}
    for place, title in enumerate(titles):
        if place not in taken and key(title):
            places.setdefault(key(title), []).append(place)
    return places


def _check_position(column: ColumnPlan, place: int, titles: list[str]) -> int:
    keys = [storable_name(title) for title in titles]
    own = set(map(storable_name, (column.name, *column.aliases)))
    if not keys[place] or keys[place] in own or keys.count(keys[place]) > 1:
        return place
    raise RejectedError(
        f"The column {column.name} has position {place + 1}, "
        f"but the header there is {quoted(titles[place])}. "
        "Correct the position, or add that header to the column's aliases."
    )


def _name_others(places: list[int], titles: list[str], wanted: tuple[ColumnPlan, ...]) -> dict[str, int]:
    taken = {column.name.lower() for column in wanted}
    names = {}
    for place in places:
        name = base = storable_name(titles[place]) or f"column_{place + 1}"
        suffixes = count(2)
        while name in taken:
            name = f"{base}_{next(suffixes)}"
        taken.add(name)
        names[name] = place
    return names


def _check_schema(
    wanted: tuple[ColumnPlan, ...],
    places: dict[str, int],
    others: dict[str, int],
    titles: list[str],
    header: HeadRow | None,
    plan: ReadPlan,
) -> None:
    strict = bool(plan.columns) and plan.schema_mode == "strict"
    missing = [each for each in wanted if each.name not in places and (strict or each.required or not places)]
    unexpected = [
        quoted(titles[place]) if titles[place] else f"an unnamed one at position {place + 1}"
        for place in others.values()
    ]
    if not missing and not (strict and unexpected):
        return
    where = f"The header on {plan.place(header.first)}" if header else f"The file, with {len(titles)} fields,"
    faults, remedies = [], []
    if missing:
        faults.append(f"lacks {_listed([_with_hint(column.name, list(others)) for column in missing])}")
        remedies.append("If a column arrives under another name, add that to its aliases.")
    if unexpected:
        faults.append(f"has columns that the contract does not name: {_listed(unexpected)}")
    if not places:
        options = ["header", "header_row", "delimiter" if plan.format == "csv" else "sheet"]
        remedies.append(f"If that is not the header, set one of {', '.join(map(plan.option, options))}.")
    elif strict and not any(column.required for column in missing):
        remedies.append("Correct the contract's columns, or set schema_mode to additive or rescue.")
    raise RejectedError(f"{where} {', and '.join(faults)}. {' '.join(remedies)}")


def _with_hint(name: str, others: list[str]) -> str:
    nearest = get_close_matches(storable_name(name), others, n=1, cutoff=0.75)
    return f"{name} (is it {nearest[0]}?)" if nearest else name


def _listed(names: list[str], most: int = 10) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
