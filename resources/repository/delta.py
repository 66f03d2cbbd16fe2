"""`DeltaRepository`: every read and write of a Delta table, whichever engine carries it out."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable, Schema
from pyroaring import BitMap64

from resources.engine import Engine, cached
from resources.errors import DataError
from resources.locations import Location
from resources.repository import commits
from resources.repository.commits import DataFile, Mode
from resources.repository.copies import ParquetCopy
from resources.repository.delta_log import after_maintenance
from resources.repository.file_changes import FileChanges, TableFiles
from resources.repository.snapshots import Snapshot, open_snapshot
from resources.repository.staged import StagedRows
from resources.repository.stamps import APP_ID, Pin, Stamp

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

Properties = Mapping[str, str]
TableLoader = Callable[[], DeltaTable]

# Delta's statistics on eight columns double the time of a write. Parquet keeps its own on all of them.
FEW_STATISTICS = {"delta.dataSkippingNumIndexedCols": "1"}
_ROWS_PER_FILE = 1_000_000
_PLACE = ("_file", "_position")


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

    def read(self, snapshot: Snapshot, only: Iterable[Location] | None = None) -> "DataFrame":
        """The rows of one version. `only` picks data files of a plain table."""
        from pyspark.sql.types import StructType

        if snapshot.is_plain:
            # Four times as fast as Delta's reader on a version that it has not seen yet.
            files = snapshot.files if only is None else only
            return self.engine.parquet(files, StructType.fromJson(snapshot.schema_json))
        reader = self.engine.spark.read.format("delta").option("versionAsOf", snapshot.number)
        return reader.load(str(self.location))

    def read_located(self, snapshot: Snapshot) -> "DataFrame":
        """The rows of one version, with the name of their `_file` and their `_position` in it."""
        name = "url_decode(replace(_metadata.file_name, '+', '%2B'))"
        return self.read(snapshot).selectExpr("*", f"{name} AS _file", "_metadata.row_index AS _position")

    # Writes of rows that Spark holds, or that are copied from files.

    def append(
        self, rows: "DataFrame | ParquetCopy", stamp: Stamp, properties: Properties | None = None
    ) -> None:
        """Adds the rows, and any new columns of a DataFrame. Only a new table gets `properties`."""
        before = self.snapshot()
        properties = {} if before else properties or {}
        if not isinstance(rows, ParquetCopy):
            self._save(rows, "append", stamp, {"mergeSchema": "true", **properties})
        elif before:
            self._commit_after(before, rows.write_into(self.location), "append", stamp)
        else:
            schema = Schema.from_arrow(rows.schema)
            commits.create_table(self.location, rows.write_into(self.location), schema, stamp, properties)

    def overwrite(self, rows: "DataFrame", stamp: Stamp, properties: Properties | None = None) -> None:
        """Puts these rows and columns in place of the table's. The table keeps its id."""
        self._save(rows, "overwrite", stamp, {"overwriteSchema": "true", **(properties or {})})

    def replace(self, rows: "DataFrame", stamp: Stamp, properties: Properties) -> None:
        """Commits rows and properties together, also those that are not Delta's. The table gets a new id."""
        with self._committing(stamp):
            writer = rows.writeTo(self._identifier).using("delta")
            for key, value in properties.items():
                writer = writer.tableProperty(key, value)
            writer.createOrReplace()

    def publish(self, staged: StagedRows, stamp: Stamp, properties: Properties) -> None:
        """Makes these rows the table's. Only a new table gets `properties`.

        Their files are committed as they are, unless the table's columns change or it has features that
        only Spark's writer keeps up.
        """
        before = self.snapshot()
        if before is None:
            schema = Schema.from_json(staged.schema.json())
            self.location.make_folder()
            commits.create_table(self.location, staged.move_into(self.location), schema, stamp, properties)
        elif list(before.columns.items()) == staged.columns and (files := self._own_files(before)):
            removed = set(before.files) - set(staged.kept)
            self._commit_changes(files, FileChanges(staged.move_into(self.location), removed), before, stamp)
        else:
            if "timestamp_ntz" in staged.schema.simpleString():
                # Delta gives a new table this feature by itself, and one that exists only when asked.
                feature = "'delta.feature.timestampNtz' = 'supported'"
                self.engine.sql(f"ALTER TABLE {self._identifier} SET TBLPROPERTIES ({feature})")
            self.overwrite(staged.read(self.engine), stamp)

    def merge(
        self, before: Snapshot, changes: "DataFrame", identity: Sequence[str], stamp: Stamp, scratch: Location
    ) -> int:
        """Applies the changes to `before`, which must still be the latest version, and counts them.

        Each has the table's columns, the place that `read_located` gave the row which it replaces, or NULLs,
        and `_drop`: whether nothing takes that row's place. The columns `identity` tell the same row.
        """
        with cached(changes):
            count, leaving = _summary(before, changes)
            files = self._own_files(before)
            if files is None:
                self._merge_by_spark(changes, identity, stamp)
                return count
            hidden = {file: rows for file, rows in leaving.items() if files.may_hide(file, len(rows))}
            rewritten = leaving.keys() - hidden.keys()
            new_rows = changes.where("NOT _drop").drop("_drop", *_PLACE)
            if rewritten:
                old_rows = self.read_located(before)
                old_rows = old_rows.where(old_rows["_file"].isin([file.name for file in rewritten]))
                staying = old_rows.join(changes.select(*_PLACE), list(_PLACE), "left_anti")
                new_rows = new_rows.unionByName(staying.drop(*_PLACE))
            most_rows = count + sum(map(files.rows_of, rewritten))
            staged = StagedRows.write(new_rows.coalesce(most_rows // _ROWS_PER_FILE + 1), scratch / "merged")
        self._commit_changes(
            files, FileChanges(staged.move_into(self.location), rewritten, hidden), before, stamp
        )
        return count

    def takes_copies(self, snapshot: Snapshot | None) -> bool:
        """Whether Arrow may write its files: the engine is local, and the table asks for plain files only."""
        if not self.engine.options.is_local:
            return False
        return snapshot is None or (snapshot.takes_plain_files and snapshot.has_properties(FEW_STATISTICS))

    # Small writes, which need no Spark.

    def append_arrow(self, rows: pa.Table, properties: Properties | None = None) -> None:
        """Adds a few rows, with no stamp. Only a new table gets `properties`."""
        self._write_arrow(rows, "append", properties)

    def overwrite_arrow(self, rows: pa.Table, properties: Properties | None = None) -> None:
        """Puts a few rows in place of all, with no stamp. Only a new table gets `properties`."""
        self._write_arrow(rows, "overwrite", properties)

    def commit_stamp(self, snapshot: Snapshot, stamp: Stamp) -> None:
        """A commit that changes no row, and only takes the next number after `snapshot`."""
        commits.commit_files(self._open(), [], "append", commits.stamped(stamp, snapshot.sequence + 1))

    def set_properties(self, wanted: Properties) -> None:
        """Makes a commit only if the table exists and one of them differs."""
        snapshot = self.snapshot()
        if snapshot and not snapshot.has_properties(wanted):
            self._open().alter.set_table_properties(dict(wanted), raise_if_not_exists=False)

    @property
    def _identifier(self) -> str:
        return "delta.`" + str(self.location).replace("`", "``") + "`"

    def _open(self) -> DeltaTable:
        return self.loader() if self.loader else DeltaTable(str(self.location))

    def _write_arrow(self, rows: pa.Table, mode: Mode, properties: Properties | None) -> None:
        if self.snapshot() is None:
            self.location.make_folder()
            DeltaTable.create(str(self.location), rows.schema, configuration=properties)
        files = []
        if rows.num_rows:
            file = commits.new_data_file(self.location)
            with file.replacing() as draft:
                pq.write_table(rows, str(draft))
            files.append(DataFile(file, rows.num_rows))
        commits.commit_files(self._open(), files, mode)

    def _own_files(self, snapshot: Snapshot) -> TableFiles | None:
        """None if only Spark's writer can keep up the table's features, or its statistics."""
        statistics = {key: snapshot.properties.get(key, few) for key, few in FEW_STATISTICS.items()}
        files = TableFiles(self.location, self._open_at(snapshot))
        return files if files.can_be_changed and statistics == FEW_STATISTICS else None

    def _commit_changes(
        self, files: TableFiles, changes: FileChanges, before: Snapshot, stamp: Stamp
    ) -> None:
        try:
            files.commit(changes, stamp, before.sequence + 1)
        except FileExistsError:
            raise self._overtaken() from None

    def _merge_by_spark(self, changes: "DataFrame", identity: Sequence[str], stamp: Stamp) -> None:
        quoted = ["`" + name.replace("`", "``") + "`" for name in identity]
        matches = " AND ".join(f"target.{name} <=> source.{name}" for name in quoted)
        statement = f"""MERGE INTO {self._identifier} target USING changes source ON {matches}
            WHEN MATCHED AND source._drop THEN DELETE
            WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"""
        with self._committing(stamp):
            self.engine.sql(statement, changes=changes)

    def _commit_after(self, snapshot: Snapshot, files: Sequence[DataFile], mode: Mode, stamp: Stamp) -> None:
        commits.commit_files(
            self._open_at(snapshot), files, mode, commits.stamped(stamp, snapshot.sequence + 1)
        )

    def _open_at(self, snapshot: Snapshot) -> DeltaTable:
        """`snapshot` must still be the latest version."""
        delta = self._open()
        if not Snapshot(self.location, delta).is_named_by(snapshot.pin):
            raise self._overtaken()
        return delta

    def _save(self, rows: "DataFrame", mode: Mode, stamp: Stamp, options: Mapping[str, str]) -> None:
        with self._committing(stamp):
            rows.write.format("delta").mode(mode).options(**options).save(str(self.location))

    @contextmanager
    def _committing(self, stamp: Stamp) -> Iterator[None]:
        """Stamps the commit that Spark makes in this block, and checks that it is the table's latest."""
        before = self.snapshot()
        # With a transaction number, Delta commits even where no row changes, so the stamp is never dropped.
        settings = {
            "spark.databricks.delta.commitInfo.userMetadata": stamp.dumps(),
            "spark.databricks.delta.write.txnAppId": APP_ID,
            "spark.databricks.delta.write.txnVersion": str(before.sequence + 1 if before else 1),
        }
        with self.engine.configured(settings):
            yield
        # Delta skips a number that another writer has taken, and raises nothing.
        after = self.snapshot()
        if not after or after.stamp != stamp or (before and after.pin == before.pin):
            raise self._overtaken()

    def _overtaken(self) -> DataError:
        return DataError(f"Another writer committed to {self.location} at the same time.", "Run again.")


def _summary(snapshot: Snapshot, changes: "DataFrame") -> tuple[int, dict[Location, BitMap64]]:
    """The number of changes, and the positions of the rows that they replace or drop, by their file."""
    from pyspark.sql.functions import collect_list, count

    by_name = {file.name: file for file in snapshot.files}
    groups = changes.groupBy("_file").agg(count("*"), collect_list("_position")).toArrow()
    names, counts, positions = groups.columns
    leaving = {
        by_name[name]: BitMap64(found.values.to_pylist())
        for name, found in zip(names.to_pylist(), positions, strict=True)
        if name
    }
    return sum(counts.to_pylist()), leaving
