"""Writes the data files of large commits that only copy rows, with Arrow on this machine.

Arrow copies column by column, several times as fast as Spark, which takes each row apart. Nothing here
works out a value, and the table's gate reads the result with Spark.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from resources.locations import Location
from resources.repository.commits import DataFile, new_data_file
from resources.repository.snapshots import Snapshot

_BATCH_ROWS = 250_000
_GROUPS_PER_FILE = 10
_SMALL_FILE = 16_000_000
# Arrow and Spark agree on which values of these types are equal.
_KEY_TYPES = ("string", "tinyint", "smallint", "int", "bigint", "decimal", "date", "timestamp", "boolean")


@dataclass(frozen=True)
class ParquetCopy:
    """Parquet files for a table of this schema, each with the values of the columns that it lacks."""

    sources: Mapping[Location, Mapping[str, object]]
    schema: pa.Schema

    def write_into(self, table: Location) -> list[DataFile]:
        groups = [(file, group) for file in self.sources for group in range(_metadata(file).num_row_groups)]
        starts = range(0, len(groups), _GROUPS_PER_FILE)
        contents = [self._read_groups(groups[start : start + _GROUPS_PER_FILE]) for start in starts]
        return _write_files(table, contents, self.schema, {})

    def _read_groups(self, groups: Iterable[tuple[Location, int]]) -> Iterator[pa.Table]:
        for file, group in groups:
            yield self._rows(file, group)

    def _rows(self, file: Location, group: int) -> pa.Table:
        constants = self.sources[file]
        stored = [name for name in self.schema.names if name not in constants]
        rows = pq.ParquetFile(str(file)).read_row_group(group, stored, use_threads=False)
        for name, value in constants.items():
            constant = pa.scalar(value, self.schema.field(name).type)
            rows = rows.append_column(name, pa.repeat(constant, len(rows)))
        return rows


def copies_exactly(snapshot: Snapshot, keys: Sequence[str]) -> bool:
    """Whether Arrow matches these keys as Spark does, and copies the table's files with no change."""
    types = {name.lower(): kind.partition("(")[0] for name, kind in snapshot.columns.items()}
    if not all(types[key.lower()] in _KEY_TYPES for key in keys):
        return False
    return all(_is_as_spark_writes(_metadata(file), snapshot) for file in snapshot.files)


def write_spliced(snapshot: Snapshot, keys: pa.Table, new: Sequence[Location]) -> list[DataFile]:
    """The table's files once more, with the rows of the `new` files in place of all rows of these keys."""

    def content(files: Sequence[Location]) -> Iterator[pa.Table]:
        for file in files:
            for rows in _batches(file):
                yield rows if file in new else _without(rows, keys)

    small = [file for file in snapshot.files if file.info().size < _SMALL_FILE]
    contents = [content([file]) for file in snapshot.files if file not in small]
    # Small files go into one with the new rows, so that they don't pile up.
    contents.append(content([*small, *new]))
    model = _metadata(snapshot.files[0])
    schema = pa.schema(field.with_nullable(True) for field in model.schema.to_arrow_schema())
    return _write_files(snapshot.location, contents, schema, model.metadata)


def _is_as_spark_writes(file: pq.FileMetaData, snapshot: Snapshot) -> bool:
    """Other tools, and Spark's older settings, may store times in ways that a copy would change."""
    notes = file.metadata or {}
    return (
        b"org.apache.spark.version" in notes
        and not any(b".legacy" in key for key in notes)
        and file.schema.to_arrow_schema().names == list(snapshot.columns)
        and all(column.physical_type != "INT96" for column in file.schema)
    )


def _metadata(file: Location) -> pq.FileMetaData:
    return pq.read_metadata(str(file))


def _batches(file: Location) -> Iterator[pa.Table]:
    return map(pa.table, pq.ParquetFile(str(file)).iter_batches(_BATCH_ROWS, use_threads=False))


def _without(rows: pa.Table, keys: pa.Table) -> pa.Table:
    """Only the keys go into the join, which would refuse nested columns and lose the order."""
    stored_names = {name.lower(): name for name in rows.column_names}
    own_keys = pa.table({name: rows[stored_names[name.lower()]] for name in keys.column_names})
    numbered = own_keys.cast(keys.schema).append_column("_place", [np.arange(len(rows))])
    matched = numbered.join(keys, keys.column_names, join_type="left semi", use_threads=False)
    kept = np.ones(len(rows), bool)
    kept[matched["_place"]] = False
    return rows.filter(kept)


def _write_files(
    table: Location, contents: Iterable[Iterable[pa.Table]], schema: pa.Schema, notes: Mapping[bytes, bytes]
) -> list[DataFile]:
    """A data file for each of `contents`, written on all cores."""
    # A dictionary that outgrows this is given up, before it costs more than it saves.
    options = {"dictionary_pagesize_limit": 65_536, "store_decimal_as_integer": True, "store_schema": False}

    def write(content: Iterable[pa.Table]) -> DataFile:
        file = new_data_file(table)
        with file.replacing() as draft, pq.ParquetWriter(str(draft), schema, **options) as writer:
            writer.add_key_value_metadata(notes)
            for rows in content:
                writer.write_table(rows.select(schema.names).cast(schema))
        return DataFile(file, _metadata(file).num_rows)

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        return list(pool.map(write, contents))
