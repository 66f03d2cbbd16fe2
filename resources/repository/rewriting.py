"""Compaction: writes a table's rows again in fewer files, in a commit that says that no row has changed.

Arrow does it for a plain table, and holds each new file against the old ones before the commit. Any other
table needs Spark. Whoever calls this holds the table's lock.
"""

import json
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import CommitProperties, PostCommitHookProperties
from deltalake.exceptions import DeltaError
from deltalake.transaction import AddAction, RemoveAction

from resources.engine import Engine
from resources.errors import DataError
from resources.locations import Location
from resources.repository import parquet_files
from resources.repository.commits import new_data_file
from resources.repository.delta import DeltaRepository
from resources.repository.delta_log import open_delta
from resources.repository.file_history import FileHistory, LiveFile
from resources.repository.log_writes import commit_by_deltalake
from resources.repository.snapshots import Snapshot
from resources.repository.spark_writer import identifier, next_commit

# Earlier versions keep the files that are replaced, so only those are worth it that cost more to open than
# to read.
_SMALL_BYTES = 4_000_000
_FEWEST_FILES = 8
_LARGE_SHARE_DELETED = 0.2
_BYTES_PER_FILE = 128_000_000
_ROWS_PER_GROUP = 250_000
_SPARK_NOTE = b"org.apache.spark.version"


@dataclass(frozen=True)
class Rewrite:
    """What a compaction of this version would do."""

    snapshot: Snapshot
    groups: Sequence[Sequence[LiveFile]]
    """The files of each group are joined."""
    drops_deleted_rows: bool = False

    @classmethod
    def plan(cls, history: FileHistory) -> "Rewrite":
        snapshot = history.snapshot
        deleted = sum(file.deleted_rows for file in history.live)
        if deleted and deleted >= _LARGE_SHARE_DELETED * sum(file.rows for file in history.live):
            with_vectors = [file for file in history.live if file.deleted_rows]
            return cls(snapshot, [with_vectors], drops_deleted_rows=True)

        small = [file for file in history.live if file.size < _SMALL_BYTES]
        if len(small) < _FEWEST_FILES:
            return cls(snapshot, [])
        kinds = _of_one_kind(small) if snapshot.takes_plain_files else [small]
        groups = [_of_like_size(files) for files in kinds]
        return cls(snapshot, [group for group in groups if len(group) >= _FEWEST_FILES])

    @property
    def files(self) -> list[LiveFile]:
        return [file for group in self.groups for file in group]

    @property
    def needs_spark(self) -> bool:
        return bool(self.groups) and not self.snapshot.takes_plain_files

    def carry_out(self, engine: Engine) -> None:
        if self.needs_spark:
            self._with_spark(engine)
        elif self.groups:
            self._with_arrow()

    def _with_spark(self, engine: Engine) -> None:
        repository = DeltaRepository(self.snapshot.location, engine)
        if repository.takes_plain_files(self.snapshot):
            count = sum(file.size for file in self.files) // _BYTES_PER_FILE + 1
            repository.rearrange(self.snapshot, [file.location for file in self.files], count)
            return
        table = identifier(engine, self.snapshot.location)
        statement = f"REORG TABLE {table} APPLY (PURGE)" if self.drops_deleted_rows else f"OPTIMIZE {table}"
        settings = {
            "spark.databricks.delta.optimize.minFileSize": str(max(file.size for file in self.files) + 1),
            "spark.databricks.delta.optimize.maxFileSize": str(_BYTES_PER_FILE),
            # Else OPTIMIZE also takes each large file that has lost a twentieth of its rows.
            "spark.databricks.delta.optimize.maxDeletedRowsRatio": "1",
        }
        with engine.configured(settings), next_commit(engine, self.snapshot.location):
            engine.sql(statement).collect()

    def _with_arrow(self) -> None:
        table = self.snapshot.location
        now = time.time_ns() // 10**6
        actions: list[AddAction | RemoveAction] = []
        for group in self.groups:
            for files in _split(group, [file.size for file in group], _BYTES_PER_FILE):
                joined = _join(table, files)
                statistics = json.dumps({"numRecords": parquet_files.footer(joined).num_rows})
                actions.append(AddAction(joined.name, joined.info().size, {}, now, False, statistics))
        actions += [RemoveAction(file.location.relative_to(table), False, now) for file in self.files]

        delta = open_delta(table, self.snapshot.number)
        # These would delete old commits, among which may be the last with Assay's stamp.
        hooks = PostCommitHookProperties(create_checkpoint=False, cleanup_expired_logs=False)

        def commit(marks: CommitProperties) -> None:
            delta.create_write_transaction(
                actions, "append", delta.schema(), commit_properties=marks, post_commithook_properties=hooks
            )

        try:
            commit_by_deltalake(table, self.snapshot.number + 1, commit, max_commit_retries=0)
        except DeltaError as error:
            cause = f"The compaction of {table} could not be committed: {str(error).splitlines()[0]}"
            raise DataError(cause, "Try again when no other tool writes to it.") from error


def _of_like_size(files: Sequence[LiveFile]) -> list[LiveFile]:
    """Leaves out a file that is larger than all smaller ones together. So no row is written again often."""
    chosen = sorted(files, key=lambda file: file.size)
    while chosen and 2 * chosen[-1].size > sum(file.size for file in chosen):
        chosen.pop()
    return chosen


def _of_one_kind(files: Sequence[LiveFile]) -> list[list[LiveFile]]:
    """Files that Spark reads in the same way. Those with times in an old form are left as they are."""
    kinds = defaultdict(list)
    for file in files:
        footer = _open(file.location).metadata
        notes = footer.metadata or {}
        has_old_times = any(b".legacy" in key for key in notes) or any(
            column.physical_type == "INT96" for column in footer.schema
        )
        if not has_old_times:
            kinds[_schema_of(footer), notes.get(_SPARK_NOTE)].append(file)
    return list(kinds.values())


def _schema_of(footer: pq.FileMetaData) -> pa.Schema:
    return pa.schema([(field.name, field.type) for field in footer.schema.to_arrow_schema()])


def _split(files: Sequence[LiveFile], sizes: Sequence[int], most: int) -> Iterator[list[LiveFile]]:
    """Runs of files whose sizes add up to at most this, unless one alone is larger."""
    run: list[LiveFile] = []
    total = 0
    for file, size in zip(files, sizes, strict=True):
        if run and total + size > most:
            yield run
            run = []
            total = 0
        run.append(file)
        total += size
    if run:
        yield run


def _join(table: Location, files: Sequence[LiveFile]) -> Location:
    """A new data file, which appears only once it is known to hold exactly the rows of these."""
    footers = [_open(file.location).metadata for file in files]
    schema = _schema_of(footers[0])
    notes = {key: value for key, value in (footers[0].metadata or {}).items() if key == _SPARK_NOTE}
    row_groups = list(_split(files, [footer.num_rows for footer in footers], _ROWS_PER_GROUP))
    options = {"store_decimal_as_integer": True, "store_schema": False, "write_page_checksum": True}

    joined = new_data_file(table)
    with joined.replacing() as draft:
        with pq.ParquetWriter(str(draft), schema, **options) as writer:
            writer.add_key_value_metadata(notes)
            for sources in row_groups:
                rows = pa.concat_tables(_rows_of(file.location, schema) for file in sources)
                writer.write_table(rows, row_group_size=max(len(rows), 1))
        if not _holds_exactly(draft, row_groups, schema):
            raise DataError(
                f"A compacted file of {table} did not hold the rows of the files that it was made from.",
                "It was dropped, and the table is as it was. Check the disk, and try again.",
            )
    return joined


def _holds_exactly(joined: Location, row_groups: Sequence[Sequence[LiveFile]], schema: pa.Schema) -> bool:
    """The old files are read a second time, by Arrow's other reader."""
    written = _open(joined)
    if written.num_row_groups != len(row_groups):
        return False
    for number, sources in enumerate(row_groups):
        expected = parquet_files.dataset([file.location for file in sources], schema).to_table()
        found = written.read_row_group(number).cast(schema)
        if not all(_are_same(found[name], expected[name]) for name in schema.names):
            return False
    return True


def _are_same(found: pa.ChunkedArray, expected: pa.ChunkedArray) -> bool:
    # To Arrow, NaN differs from itself.
    return bool(found.equals(expected)) or repr(found.to_pylist()) == repr(expected.to_pylist())


def _open(file: Location) -> pq.ParquetFile:
    try:
        return parquet_files.open_parquet(file, page_checksum_verification=True)
    except (OSError, pa.ArrowException) as error:
        raise _unreadable(file) from error


def _rows_of(file: Location, schema: pa.Schema) -> pa.Table:
    try:
        return _open(file).read().cast(schema)
    except (OSError, pa.ArrowException) as error:
        raise _unreadable(file) from error


def _unreadable(file: Location) -> DataError:
    return DataError(f"The data file {file} cannot be read.", "Restore it from a backup.")
