"""`DeltaRepository`: every read and write of a Delta table, whichever engine carries it out."""

import json
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import CommitProperties, DeltaTable, Schema

from resources.engine import Engine
from resources.locations import Location
from resources.repository import commits
from resources.repository.commits import DataFile, Mode
from resources.repository.copies import ParquetCopy
from resources.repository.damage import DamagedTableError
from resources.repository.delta_log import after_maintenance, open_delta
from resources.repository.file_changes import FEW_STATISTICS as FEW_STATISTICS
from resources.repository.file_changes import FileChanges, TableFiles, create_plain_table, takes_types
from resources.repository.kept_stamps import last_kept
from resources.repository.log_writes import commit_by_deltalake, overtaken, stamped
from resources.repository.row_changes import RowChanges, with_places
from resources.repository.snapshots import Snapshot, open_snapshot
from resources.repository.spark_writer import SparkWriter
from resources.repository.staged import StagedRows
from resources.repository.stamps import Pin, Stamp

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

Properties = Mapping[str, str]
TableLoader = Callable[[], DeltaTable]


@dataclass(frozen=True)
class DeltaRepository:
    """The Delta table at a location, which need not exist yet. Whoever writes holds the table's lock.

    Spark is used through the API that Spark Connect has too, and starts only when a DataFrame is needed.
    """

    location: Location
    engine: Engine
    loader: TableLoader | None = None
    """Opens the table, where a host such as Dagster supplies it as a resource."""

    def snapshot(self, version: int | None = None) -> Snapshot | None:
        """The given or the latest version; None if there is no such table."""
        return open_snapshot(self.location, version)

    def pinned(self, pin: Pin) -> Snapshot | None:
        """That version, with the files that maintenance has given it since. VACUUM may have taken its own."""
        snapshot = self.snapshot(after_maintenance(self.location, pin.version))
        if snapshot is None or not snapshot.is_named_by(pin):
            return None
        return snapshot.known_as(pin.version)

    def sequence_at(self, pin: Pin) -> int | None:
        """That version's number, also once its commit has left the log. None if nothing tells it."""
        with suppress(DamagedTableError):
            if snapshot := self.pinned(pin):
                return snapshot.sequence
        kept = last_kept(self.location, pin.version)
        return kept.sequence if kept and Pin(kept.table_id, kept.version) == pin else None

    def read(self, snapshot: Snapshot, only: Iterable[Location] | None = None) -> "DataFrame":
        """The rows of one version. `only` picks data files of a plain table."""
        from pyspark.sql.types import StructType

        if snapshot.is_plain:
            # Four times as fast as Delta's reader on a version that it has not seen yet.
            files = snapshot.files if only is None else only
            return self.engine.parquet(files, StructType.fromJson(snapshot.schema_json))
        reader = self.engine.spark.read.format("delta").option("versionAsOf", snapshot.number)
        return reader.load(self.engine.address(self.location))

    def read_located(self, snapshot: Snapshot) -> "DataFrame":
        """The rows of one version, with the name of their `_file` and their `_position` in it."""
        return with_places(self.read(snapshot))

    # Writes of many rows. They are written as Parquet files first, and then committed with no JVM.

    def append(
        self, rows: "DataFrame | ParquetCopy", stamp: Stamp, properties: Properties | None = None
    ) -> None:
        """Adds the rows, and any new columns of a DataFrame. Only a new table gets `properties`."""
        before = self.snapshot()
        if isinstance(rows, ParquetCopy):
            schema = Schema.from_arrow(rows.schema)
            files = rows.write_into(self.location)
        elif before and not (_can_take(before, rows.dtypes) and self.takes_plain_files(before)):
            self._by_spark(stamp).append(rows)
            return
        else:
            with self._staged(rows) as staged:
                schema = Schema.from_json(staged.schema.json())
                files = staged.move_into(self.location)
        if before is None:
            commits.create_table(self.location, files, schema, properties or {}, **stamped(stamp, 1))
        elif added := [field for field in schema.fields if field.name not in before.columns]:
            fields = [*before.schema_json["fields"], *(json.loads(field.to_json()) for field in added)]
            wider = json.dumps(before.schema_json | {"fields": fields})
            self._files_of(before).commit(FileChanges(files, (), schema=wider), stamp)
        else:
            marks = stamped(stamp, before.sequence + 1)
            commits.commit_files(self.location, self._open_at(before), files, "append", **marks)

    def overwrite(self, rows: "DataFrame", stamp: Stamp, properties: Properties | None = None) -> None:
        """As `publish`, for rows that are not written yet."""
        with self._staged(rows) as staged:
            self.publish(staged, stamp, properties or {})

    def publish(self, staged: StagedRows, stamp: Stamp, properties: Properties) -> None:
        """Puts these rows and columns in place of the table's. Only a new table gets `properties`."""
        before = self.snapshot()
        if before is None:
            schema = Schema.from_json(staged.schema.json())
            added = staged.move_into(self.location)
            commits.create_table(self.location, added, schema, properties, **stamped(stamp, 1))
        elif files := self._files_for(before, staged.columns):
            removed = set(before.files) - set(staged.kept)
            added = staged.move_into(self.location)
            files.commit(FileChanges(added, removed, schema=_new_schema(before, staged)), stamp)
        else:
            self._by_spark(stamp).overwrite(staged.read(self.engine))

    def replace(self, rows: "DataFrame", stamp: Stamp, properties: Properties) -> None:
        """Commits rows and properties together, also those that are not Delta's. The table keeps its id."""
        before = self.snapshot()
        if before is None and takes_types(rows.schema.simpleString()):
            with self._staged(rows) as staged:
                added = staged.move_into(self.location)
            create_plain_table(self.location, added, staged.schema.json(), properties, stamp)
        elif before and (files := self._files_for(before, rows.dtypes)):
            with self._staged(rows) as staged:
                added = staged.move_into(self.location)
            schema = _new_schema(before, staged)
            files.commit(FileChanges(added, before.files, properties=properties, schema=schema), stamp)
        else:
            self._replace_by_spark(rows, stamp, properties)

    def rearrange(self, before: Snapshot, files: Collection[Location], count: int) -> None:
        """Writes the rows of these data files as `count` new ones, in a commit that changes no row."""
        stored = self.read_located(before)
        rows = stored.where(stored["_file"].isin([file.name for file in files])).drop("_file", "_position")
        with self._staged(rows.coalesce(count)) as staged:
            added = staged.move_into(self.location)
        self._files_of(before).commit(FileChanges(added, files, only_rearranges=True), None)

    def merge(self, before: Snapshot, changes: "DataFrame", identity: Sequence[str], stamp: Stamp) -> int:
        """Applies the changes to `before`, which must still be the latest version, and counts them.

        Each has the table's columns, the place that `read_located` gave the row which it replaces, or NULLs,
        and `_drop`: whether nothing takes that row's place. The columns `identity` tell the same row.
        """
        files = self._files_of(before)
        changes = changes.localCheckpoint()
        if not files.can_be_changed:
            self._by_spark(stamp).merge(changes, identity)
            return changes.count()
        found = RowChanges(files, changes)
        with self._staged(found.new_rows(self.read_located(before) if found.rewritten else None)) as staged:
            added = staged.move_into(self.location)
        files.commit(FileChanges(added, found.rewritten, found.hidden, merged_rows=found.count), stamp)
        return found.count

    def takes_copies(self, snapshot: Snapshot | None) -> bool:
        """Whether Arrow may write its files: the engine is local, and the table asks for plain files only."""
        return self.engine.options.is_local and (snapshot is None or self.takes_plain_files(snapshot))

    def takes_plain_files(self, snapshot: Snapshot) -> bool:
        """Whether the table asks nothing of a writer but Parquet files and deletion vectors."""
        return self._files_of(snapshot).take_plain_files

    # Small writes, which need no Spark.

    def append_arrow(self, rows: pa.Table, properties: Properties | None = None) -> None:
        """Adds a few rows, with no stamp. Only a new table gets `properties`."""
        self._write_arrow(rows, "append", properties)

    def overwrite_arrow(self, rows: pa.Table, properties: Properties | None = None) -> None:
        """Puts a few rows in place of all, with no stamp. Only a new table gets `properties`."""
        self._write_arrow(rows, "overwrite", properties)

    def commit_stamp(self, snapshot: Snapshot, stamp: Stamp) -> None:
        """A commit that changes no row, and only takes the next number after `snapshot`."""
        commits.commit_files(
            self.location, self._open(), [], "append", **stamped(stamp, snapshot.sequence + 1)
        )

    def set_properties(self, wanted: Properties) -> None:
        """Makes a commit only if the table exists and one of them differs."""
        snapshot = self.snapshot()
        if snapshot and not snapshot.has_properties(wanted):
            delta = self._open()

            def commit(marks: CommitProperties) -> None:
                delta.alter.set_table_properties(
                    dict(wanted), raise_if_not_exists=False, commit_properties=marks
                )

            commit_by_deltalake(self.location, delta.version() + 1, commit)

    def _replace_by_spark(self, rows: "DataFrame", stamp: Stamp, properties: Properties) -> None:
        """In two commits, since Spark's way to make one gives the table a new id.

        The first bears no definition, so that a run which ends between them leaves the table out of date.
        """
        self._by_spark(replace(stamp, definition="")).overwrite(rows)
        written = self.snapshot()
        assert written
        of_features = {key: value for key, value in written.properties.items() if key.startswith("delta.")}
        self._files_of(written).commit(FileChanges((), (), properties=of_features | dict(properties)), stamp)

    def _open(self) -> DeltaTable:
        return self.loader() if self.loader else open_delta(self.location)

    def _write_arrow(self, rows: pa.Table, mode: Mode, properties: Properties | None) -> None:
        if self.snapshot() is None:
            commits.create_table(self.location, [], Schema.from_arrow(rows.schema), properties or {})
        files = []
        if rows.num_rows:
            file = commits.new_data_file(self.location)
            with file.replacing() as draft:
                pq.write_table(rows, str(draft))
            files.append(DataFile(file, rows.num_rows))
        commits.commit_files(self.location, self._open(), files, mode)

    def _open_at(self, snapshot: Snapshot) -> DeltaTable:
        """`snapshot` must still be the latest version."""
        delta = self._open()
        if not Snapshot(self.location, delta).is_named_by(snapshot.pin):
            raise overtaken(self.location)
        return delta

    def _files_of(self, snapshot: Snapshot) -> TableFiles:
        return TableFiles(self.location, self._open_at(snapshot), snapshot.sequence)

    def _files_for(self, snapshot: Snapshot, columns: Sequence[tuple[str, str]]) -> TableFiles | None:
        """None unless files with these columns can take the place of the table's."""
        files = self._files_of(snapshot)
        return files if files.can_be_changed and takes_types(str([kind for _, kind in columns])) else None

    def _by_spark(self, stamp: Stamp) -> SparkWriter:
        return SparkWriter(self.location, self.engine, stamp)

    @contextmanager
    def _staged(self, rows: "DataFrame") -> Iterator[StagedRows]:
        """In a folder that Delta's readers pass over."""
        staging = self.location / "_staging"
        staging.remove_folder()  # What a killed run left.
        try:
            yield StagedRows.write(self.engine, rows, staging / uuid.uuid4().hex)
        finally:
            staging.remove_folder()


def _can_take(table: Snapshot, columns: Sequence[tuple[str, str]]) -> bool:
    """Whether files with these columns fit the table as they are, once it has those that it lacks."""
    known = {name.lower(): (name, kind) for name, kind in table.columns.items()}
    return all(
        known.get(name.lower(), (name, kind)) == (name, kind) and takes_types(kind) for name, kind in columns
    )


def _new_schema(before: Snapshot, staged: StagedRows) -> str | None:
    """None if the columns stay, which then keep their comments."""
    return None if list(before.columns.items()) == staged.columns else str(staged.schema.json())
