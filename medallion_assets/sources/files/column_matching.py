"""Finds each of the contract's columns in a file's header, and names the columns that are left.

An index counts from 0. A position, which contracts and messages use, counts from 1.
"""

from collections.abc import Callable, Sequence

from medallion_assets.sources.files.header import name_key, storable_name
from medallion_assets.sources.files.plan import ColumnPlan
from medallion_assets.sources.reading import RejectedError, quoted

NameKey = Callable[[str], str]


def match_columns(columns: Sequence[ColumnPlan], titles: list[str]) -> dict[str, int]:
    """The index of each column that the file has: by its stated position, or else by a name or an alias."""
    matched = {}
    for column in columns:
        if column.keys.position and column.keys.position <= len(titles):
            _check_position(column, column.keys.position, titles)
            matched[column.name] = column.keys.position - 1

    # The looser spelling comes second, so that `rate` and `rate %` each find their own column.
    for key in (name_key, storable_name):
        free = _indices_by_key(titles, set(matched.values()), key)
        for column in columns:
            if column.name in matched or column.keys.position:
                continue
            index = _take_match(column, free, key)
            if index is not None:
                matched[column.name] = index
    return matched


def name_extra_columns(
    indices: list[int], titles: list[str], columns: Sequence[ColumnPlan]
) -> dict[str, int]:
    """A storable name for each of these indices, unlike the others and unlike the contract's columns."""
    taken = {column.name.lower() for column in columns}
    extra = {}
    for index in indices:
        base = storable_name(titles[index]) or f"column_{index + 1}"
        name = base
        suffix = 2
        while name in taken:
            name = f"{base}_{suffix}"
            suffix += 1
        taken.add(name)
        extra[name] = index
    return extra


def _indices_by_key(titles: list[str], taken: set[int], key: NameKey) -> dict[str, list[int]]:
    indices: dict[str, list[int]] = {}
    for index, title in enumerate(titles):
        if index not in taken and key(title):
            indices.setdefault(key(title), []).append(index)
    return indices


def _take_match(column: ColumnPlan, free: dict[str, list[int]], key: NameKey) -> int | None:
    """Removes the column's header from `free`, and gives its index. Two such headers reject the file."""
    indices = []
    for name in column.headers:
        indices += free.pop(key(name), [])
    if not indices:
        return None
    indices.sort()
    if len(indices) > 1:
        raise RejectedError(
            f"The headers at positions {indices[0] + 1} and {indices[1] + 1} both match the column "
            f"{column.name}. Give it a position in the contract."
        )
    return indices[0]


def _check_position(column: ColumnPlan, position: int, titles: list[str]) -> None:
    """A position may pick a header that is empty, repeated or the column's own, but no other."""
    headers = [storable_name(title) for title in titles]
    header = headers[position - 1]
    own_names = {storable_name(name) for name in column.headers}
    if not header or header in own_names or headers.count(header) > 1:
        return
    raise RejectedError(
        f"The column {column.name} has position {position}, but the header there is "
        f"{quoted(titles[position - 1])}. Correct the position, or add that header to the column's aliases."
    )
