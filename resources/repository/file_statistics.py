"""Finds the data files that may hold certain values, by the statistics in their Parquet footers."""

from collections.abc import Collection, Iterable
from functools import lru_cache

from resources.locations import FileInfo, Location
from resources.repository import parquet_files


def files_holding(files: Iterable[Location], column: str, values: Collection[str]) -> list[Location]:
    """All files but those whose footer shows that `column` has none of these values."""
    chosen = []
    for file in files:
        ranges = _ranges(file, file.info(), column)
        if ranges is None or any(low <= value <= high for low, high in ranges for value in values):
            chosen.append(file)
    return chosen


@lru_cache(maxsize=65536)
def _ranges(file: Location, info: FileInfo, column: str) -> list[tuple[str, str]] | None:
    """The lowest and the highest value of each row group. None unless all of them say."""
    footer = parquet_files.footer(file)
    paths = [each.path for each in footer.schema]
    if column not in paths:
        return None
    groups = map(footer.row_group, range(footer.num_row_groups))
    statistics = [group.column(paths.index(column)).statistics for group in groups]
    if not all(each is not None and each.has_min_max for each in statistics):
        return None
    return [(each.min, each.max) for each in statistics]
