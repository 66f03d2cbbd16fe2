"""Turns changes of rows into changes of files: which are written again, and which only get rows hidden."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from pyroaring import BitMap64

from resources.locations import Location
from resources.repository.file_changes import TableFiles

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_PLACE = ["_file", "_position"]
_ROWS_PER_FILE = 1_000_000


def with_places(rows: "DataFrame") -> "DataFrame":
    """Adds the name of each row's `_file`, which Spark gives as in a URL, and its `_position` there."""
    name = "url_decode(replace(_metadata.file_name, '+', '%2B'))"
    return rows.selectExpr("*", f"{name} AS _file", "_metadata.row_index AS _position")


class RowChanges:
    """`changes` is as `DeltaRepository.merge` takes it."""

    def __init__(self, files: TableFiles, changes: "DataFrame") -> None:
        from pyspark.sql.functions import collect_list, count

        self._files = files
        self._changes = changes
        by_file = changes.groupBy("_file").agg(count("*"), collect_list("_position")).toArrow()
        names, counts, positions = by_file.columns
        self.count: int = sum(counts.to_pylist())
        leaving = {
            files.named(name): BitMap64(found.values.to_pylist())
            for name, found in zip(names.to_pylist(), positions, strict=True)
            if name
        }
        self.hidden: Mapping[Location, BitMap64] = {
            file: rows for file, rows in leaving.items() if files.may_hide(file, len(rows))
        }
        self.rewritten = leaving.keys() - self.hidden.keys()

    def new_rows(self, stored: "DataFrame | None") -> "DataFrame":
        """What the new files hold. `stored` is the table `with_places`, if any file is `rewritten`."""
        new_rows = self._changes.where("NOT _drop").drop("_drop", *_PLACE)
        if stored is not None:
            old_rows = stored.where(stored["_file"].isin([file.name for file in self.rewritten]))
            staying = old_rows.join(self._changes.select(*_PLACE), _PLACE, "left_anti")
            new_rows = new_rows.unionByName(staying.drop(*_PLACE))
        most_rows = self.count + sum(map(self._files.rows_of, self.rewritten))
        return new_rows.coalesce(most_rows // _ROWS_PER_FILE + 1)
