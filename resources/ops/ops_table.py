"""What the ops tables share: entries that are dataclasses, appended under a lock and read by dataset."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from datetime import date, datetime, timedelta
from functools import lru_cache, reduce
from types import NoneType, UnionType
from typing import Any, Generic, Literal, TypeVar, get_args, get_origin

import pyarrow as pa
import pyarrow.compute as pc

from resources import clock
from resources.errors import DataError
from resources.locations import FileInfo, Location
from resources.ops.row_hashes import rows_hash
from resources.repository import parquet_files
from resources.repository.delta import DeltaRepository
from resources.repository.file_history import FileHistory
from resources.repository.rewriting import Rewrite
from resources.repository.snapshots import Snapshot

# Each append adds a file. The one that finds this many joins the small ones.
_COMPACT_AT = 64
_LARGE_BYTES = 100_000
_DICTIONARY = pa.dictionary(pa.int32(), pa.string())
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

    def of(self, dataset: str, **equal: object) -> list[E]:
        """A dataset's entries, oldest first; `equal` narrows them by other fields."""
        contents = self._contents()
        key = (dataset, *equal.items())
        if key not in contents.entries:
            contents.entries[key] = self._as_entries(contents.select({"dataset": dataset, **equal}))
        return list(contents.entries[key])

    def last(self, dataset: str, **equal: object) -> E | None:
        """The last of `of`, at a cost that hardly grows with the table."""
        return self._last_of(self._rows_of(dataset, **equal))

    def count(self, dataset: str, **equal: object) -> int:
        return len(self._rows_of(dataset, **equal))

    def hash_until(self, dataset: str, until: datetime) -> str:
        """Changes when one of the dataset's entries up to this time is changed, removed or added."""
        rows = self._rows_of(dataset)
        return rows_hash(rows.filter(pc.less_equal(rows["recorded_at"], until)))

    def _rows_of(self, dataset: str, **equal: object) -> pa.Table:
        """Oldest first."""
        return self._contents().select({"dataset": dataset, **equal})

    def _as_entries(self, rows: pa.Table) -> list[E]:
        return [self.entry_type(**row) for row in rows.to_pylist()]

    def _last_of(self, rows: pa.Table) -> E | None:
        return self._as_entries(rows[-1:])[0] if len(rows) else None

    def _append_in_order(self, entries: Sequence[E]) -> None:
        """For entries of one dataset. Their times keep increasing, even if the clock does not."""
        last = self.last(entries[0].dataset)
        start = max(entry.recorded_at for entry in (last, *entries) if entry)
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
        self._contents()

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
            self.table.overwrite_arrow(self._contents().all_rows().filter(where.is_null() | ~where))

    def _contents(self) -> "_Contents":
        """The files are looked at each time, so that rows in memory never hide damage on disk."""
        snapshot = self.table.snapshot()
        files = tuple((file, _info(file)) for file in snapshot.files_of_late) if snapshot else ()
        return _contents_of(files, self.schema)


class _Contents:
    """The rows of some data files, and what has been picked from them so far."""

    def __init__(self, files: Sequence[tuple[Location, FileInfo]], schema: pa.Schema) -> None:
        self._schema = schema
        small = [_read(file, info, schema) for file, info in files if info.size < _LARGE_BYTES]
        self._parts = [_read(file, info, schema) for file, info in files if info.size >= _LARGE_BYTES]
        self._parts.append(pa.concat_tables([schema.empty_table(), *small]).combine_chunks())
        self._selections: dict[object, pa.Table] = {}
        self.entries: dict[object, list[Any]] = {}

    def all_rows(self) -> pa.Table:
        return pa.concat_tables(part.cast(self._schema) for part in self._parts)

    def select(self, equal: Mapping[str, object]) -> pa.Table:
        """The rows that have these values, oldest first."""
        key = tuple(equal.items())
        if key not in self._selections:
            chosen = []
            for part in self._parts:
                matches = reduce(pc.and_, (pc.equal(part[name], value) for name, value in equal.items()))
                chosen.append(part.filter(matches).cast(self._schema))
            self._selections[key] = pa.concat_tables(chosen).sort_by("recorded_at")
        return self._selections[key]


@lru_cache(maxsize=6)
def _contents_of(files: tuple[tuple[Location, FileInfo], ...], schema: pa.Schema) -> _Contents:
    return _Contents(files, schema)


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
    """A large file's texts stay dictionaries, which is several times as fast. Few of them are asked for."""
    is_large = info.size >= _LARGE_BYTES
    texts = [each.name for each in schema if is_large and each.type == pa.string()]
    try:
        parquet = parquet_files.open_parquet(file, read_dictionary=texts, page_checksum_verification=True)
        rows = parquet.read(use_threads=False)
        rows.validate(full=True)
        if not is_large:
            return rows.cast(schema)
        schema_as_read = [each.with_type(_DICTIONARY) if each.name in texts else each for each in schema]
        return rows.cast(pa.schema(schema_as_read))
    except (OSError, KeyError, ValueError, pa.ArrowException) as error:
        raise DataError(f"The ops table's file {file} cannot be read.", _RESTORE) from error
