"""What the ops tables share: entries that are dataclasses, appended under a lock and read by dataset."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from datetime import date, datetime, timedelta
from functools import lru_cache
from types import NoneType, UnionType
from typing import Any, Generic, Literal, TypeVar, get_args, get_origin

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from resources import clock
from resources.errors import DataError
from resources.locations import FileInfo, Location
from resources.repository.delta import DeltaRepository
from resources.repository.file_history import FileHistory
from resources.repository.rewriting import Rewrite
from resources.repository.snapshots import Snapshot

# Each append adds a file. The one that finds this many joins the small ones.
_COMPACT_AT = 64
_RESTORE = "Restore it from a backup."
_ARROW_TYPES = {
    str: pa.string(),
    int: pa.int64(),
    float: pa.float64(),
    bool: pa.bool_(),
    date: pa.date32(),
    datetime: pa.timestamp("us", "UTC"),
}


@dataclass(frozen=True, kw_only=True)
class Entry:
    """The columns that every ops table has."""

    dataset: str
    run_id: str
    recorded_at: datetime = field(default_factory=lambda: clock.now())


E = TypeVar("E", bound=Entry)


class OpsTable(Generic[E]):
    """A subclass names its `entry_type`, and adds the questions that are asked of its table."""

    entry_type: type[E]

    def __init__(self, table: DeltaRepository, lock: Location) -> None:
        self.table = table
        self.schema = pa.schema({each.name: _arrow_type(each.type) for each in fields(self.entry_type)})
        self._lock = lock
        self._cached_files: dict[Location, FileInfo] = {}
        self._cached_rows = self.schema.empty_table()

    def of(self, dataset: str, **equal: object) -> list[E]:
        """A dataset's entries, oldest first; `equal` narrows them by other fields."""
        rows = self._all_rows()
        for name, value in {"dataset": dataset, **equal}.items():
            rows = rows.filter(pc.equal(rows[name], value))
        entries = [self.entry_type(**row) for row in rows.to_pylist()]
        return sorted(entries, key=lambda entry: entry.recorded_at)

    def _append_in_order(self, entries: Sequence[E]) -> None:
        """For entries of one dataset. Their times keep increasing, even if the clock does not."""
        rows = self._all_rows()
        stored_times = rows["recorded_at"].filter(pc.equal(rows["dataset"], entries[0].dataset))
        times = [pc.max(stored_times).as_py(), *(entry.recorded_at for entry in entries)]
        start = max(time for time in times if time)
        ordered = [
            replace(entry, recorded_at=start + timedelta(microseconds=number))
            for number, entry in enumerate(entries, 1)
        ]
        self.append(ordered)

    def append(self, entries: Sequence[E]) -> None:
        """One commit for all of them."""
        if not entries:
            return
        rows = pa.Table.from_pylist([vars(entry) for entry in entries], self.schema)
        with self._lock.lock():
            snapshot = self.table.snapshot()
            if snapshot and len(snapshot.files) >= _COMPACT_AT:
                self._compact(snapshot)
            self.table.append_arrow(rows)

    def require_readable(self) -> None:
        """Raises a `DataError` that names a data file which is missing or damaged."""
        self._all_rows()

    def _compact(self, snapshot: Snapshot) -> None:
        """Only the recent, small files are joined, so that the cost does not grow with the table."""
        self.require_readable()
        # An append must neither start Spark, nor fail for what only makes the table slower.
        with suppress(DataError):
            rewrite = Rewrite.plan(FileHistory.of(snapshot))
            if not rewrite.needs_spark:
                rewrite.carry_out(self.table.engine)

    def _remove(self, where: pc.Expression) -> None:
        with self._lock.lock():
            # A filter drops the rows for which its condition is NULL, and those must stay.
            self.table.overwrite_arrow(self._all_rows().filter(where.is_null() | ~where))

    def _all_rows(self) -> pa.Table:
        """The files are looked at each time, so that rows in memory never hide damage on disk."""
        snapshot = self.table.snapshot()
        files = {file: _info(file) for file in snapshot.files} if snapshot else {}
        if files != self._cached_files:
            parts = [_read(file, info, self.schema) for file, info in files.items()]
            self._cached_rows = pa.concat_tables([self.schema.empty_table(), *parts]).combine_chunks()
            self._cached_files = files
        return self._cached_rows


def _arrow_type(annotation: Any) -> pa.DataType:
    if isinstance(annotation, UnionType):
        annotation = next(each for each in get_args(annotation) if each is not NoneType)
    if get_origin(annotation) is Literal:
        return pa.string()
    return _ARROW_TYPES[annotation]


def _info(file: Location) -> FileInfo:
    try:
        return file.info()
    except FileNotFoundError:
        raise DataError(f"The ops table's file {file} is missing.", _RESTORE) from None


@lru_cache(maxsize=4 * _COMPACT_AT)
def _read(file: Location, info: FileInfo, schema: pa.Schema) -> pa.Table:
    """`info` is only there to be part of the cache's key."""
    try:
        rows = pq.ParquetFile(str(file), page_checksum_verification=True).read(use_threads=False)
        rows.validate(full=True)
        return rows.cast(schema)
    except (OSError, ValueError, pa.ArrowException) as error:
        raise DataError(f"The ops table's file {file} cannot be read.", _RESTORE) from error
