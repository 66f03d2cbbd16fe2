"""Large Delta commits that only copy rows from Parquet files, made with Arrow on this machine.

Arrow copies column by column, several times as fast as Spark, which takes each row apart. Nothing here
works out a value, and the table's gate reads the result with Spark.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import starmap
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from resources.engine import FEW_STATISTICS
from resources.tables import Added, Snapshot, Stamp, Table

_BATCH_ROWS = 250_000
_GROUPS_PER_FILE = 10
_SMALL_FILE = 16_000_000
# Arrow and Spark agree on which values of these types are equal.
_KEY_TYPES = ("string", "tinyint", "smallint", "int", "bigint", "decimal", "date", "timestamp", "boolean")


class Copy(NamedTuple):
    """Parquet files for a table of this schema, each with the values of the columns that it lacks."""

    sources: Mapping[Path, Mapping[str, object]]
    schema: pa.Schema

    def append_to(self, table: Table, stamp: Stamp, properties: Mapping[str, str]) -> None:
        """A new table gets `properties`."""
        before = table.snapshot()
        groups = [(file, n) for file in self.sources for n in range(pq.read_metadata(file).num_row_groups)]
        shares = [
            groups[start : start + _GROUPS_PER_FILE] for start in range(0, len(groups), _GROUPS_PER_FILE)
        ]
        added = _write_each(table, (starmap(self._rows, share) for share in shares), self.schema, {})
        if before:
            table.commit(added, after=before, stamp=stamp)
        else:
            table.create(added, self.schema, stamp, properties)

    def _rows(self, file: Path, group: int) -> pa.Table:
        constants = self.sources[file]
        own = [name for name in self.schema.names if name not in constants]
        rows = pq.ParquetFile(file).read_row_group(group, own, use_threads=False)
        for name, value in constants.items():
            rows = rows.append_column(
                name, pa.repeat(pa.scalar(value, self.schema.field(name).type), len(rows))
            )
        return rows


def can_append(snapshot: Snapshot | None) -> bool:
    """False where the table asks more of a writer than plain files."""
    return not snapshot or (
        snapshot.takes_plain_files and FEW_STATISTICS.items() <= snapshot.properties.items()
    )


def can_splice(snapshot: Snapshot, keys: Sequence[str]) -> bool:
    types = {name.lower(): kind.partition("(")[0] for name, kind in snapshot.columns.items()}
    return (
        can_append(snapshot)
        and all(types[key.lower()] in _KEY_TYPES for key in keys)
        and all(_is_as_spark_writes(pq.read_metadata(file), snapshot) for file in snapshot.files)
    )


def splice(snapshot: Snapshot, keys: pa.Table, new: Sequence[Path], stamp: Stamp) -> None:
    """One commit, in which the rows of the `new` files take the place of all rows of these keys.

    Small files go into one with the new rows, so that they don't pile up.
    """
    table, model = Table(snapshot.path), pq.read_metadata(snapshot.files[0])
    schema = pa.schema(field.with_nullable(True) for field in model.schema.to_arrow_schema())
    small = [file for file in snapshot.files if file.stat().st_size < _SMALL_FILE]
    shares = [*([file] for file in snapshot.files if file not in small), [*small, *new]]
    copied = (
        (rows if file in new else _without(rows, keys) for file in share for rows in _batches(file))
        for share in shares
    )
    table.commit(
        _write_each(table, copied, schema, model.metadata), after=snapshot, stamp=stamp, overwrite=True
    )


def _is_as_spark_writes(file: pq.FileMetaData, snapshot: Snapshot) -> bool:
    """Other tools, and Spark's older settings, may store times in ways that a copy would change."""
    notes = file.metadata or {}
    return (
        b"org.apache.spark.version" in notes
        and not any(b".legacy" in key for key in notes)
        and file.schema.to_arrow_schema().names == list(snapshot.columns)
        and all(column.physical_type != "INT96" for column in file.schema)
    )


def _batches(file: Path) -> Iterator[pa.Table]:
    return map(pa.table, pq.ParquetFile(file).iter_batches(_BATCH_ROWS, use_threads=False))


def _without(rows: pa.Table, keys: pa.Table) -> pa.Table:
    """Only the keys go into the join, which would refuse nested columns and lose the order."""
    spelt = {name.lower(): name for name in rows.column_names}
    own = pa.table({name: rows[spelt[name.lower()]] for name in keys.column_names}).cast(keys.schema)
    numbered, kept = own.append_column("_place", [np.arange(len(rows))]), np.ones(len(rows), bool)
    kept[numbered.join(keys, keys.column_names, join_type="left semi", use_threads=False)["_place"]] = False
    return rows.filter(kept)


def _write_each(
    table: Table, shares: Iterable[Iterable[pa.Table]], schema: pa.Schema, notes: Mapping[bytes, bytes]
) -> list[Added]:
    """A data file of each share, on all cores."""
    # A dictionary that outgrows this is given up, before it costs more than it saves.
    options = {"dictionary_pagesize_limit": 65_536, "store_decimal_as_integer": True, "store_schema": False}

    def write(share: Iterable[pa.Table]) -> Added:
        with table.new_file() as (file, draft), pq.ParquetWriter(draft, schema, **options) as writer:
            writer.add_key_value_metadata(notes)
            for rows in share:
                writer.write_table(rows.select(schema.names).cast(schema))
        return Added(file, pq.read_metadata(file).num_rows)

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        return list(pool.map(write, shares))
