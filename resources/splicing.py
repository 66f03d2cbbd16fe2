"""Exchanges the rows of some keys in a large Delta table, by copying its Parquet files with Arrow.

Arrow copies column by column, several times as fast as Spark, which takes each row apart. Nothing here
works out a value: the new rows come from Spark, and the table's gate reads the result with Spark.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from resources.engine import FEW_STATISTICS
from resources.tables import Added, Snapshot, Stamp, Table

_BATCH_ROWS = 250_000
_SMALL_FILE = 16_000_000
# Arrow and Spark agree on which values of these types are equal.
_KEY_TYPES = ("string", "tinyint", "smallint", "int", "bigint", "decimal", "date", "timestamp", "boolean")


def suits(snapshot: Snapshot, keys: Sequence[str]) -> bool:
    """False where the table asks more of a writer than plain files, or another tool has written some."""
    types = {name.lower(): kind.partition("(")[0] for name, kind in snapshot.columns.items()}
    return (
        snapshot.takes_plain_files
        and FEW_STATISTICS.items() <= snapshot.properties.items()
        and all(types[key.lower()] in _KEY_TYPES for key in keys)
        and all(_is_as_spark_writes(pq.read_metadata(file), snapshot) for file in snapshot.files)
    )


def splice(snapshot: Snapshot, keys: pa.Table, rows: Sequence[Path], stamp: Stamp) -> None:
    """One commit, in which the Parquet files `rows` take the place of all rows of these keys.

    Small files go into one with the new rows, so that they don't pile up.
    """
    table = Table(snapshot.path)
    small = [file for file in snapshot.files if file.stat().st_size < _SMALL_FILE]
    shares = [([file], ()) for file in snapshot.files if file not in small]
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        added = list(pool.map(partial(_copy, table, keys), [*shares, (small, rows)]))
    table.commit(added, after=snapshot, stamp=stamp)


def _is_as_spark_writes(file: pq.FileMetaData, snapshot: Snapshot) -> bool:
    """Older Sparks, and older settings, store times in ways that Arrow would change."""
    notes = file.metadata or {}
    return (
        b"org.apache.spark.version" in notes
        and not any(b".legacy" in key for key in notes)
        and file.schema.to_arrow_schema().names == list(snapshot.columns)
        and all(column.physical_type != "INT96" for column in file.schema)
    )


def _copy(table: Table, keys: pa.Table, share: tuple[Sequence[Path], Sequence[Path]]) -> Added:
    held, new = share
    files = [pq.ParquetFile(file) for file in (*held, *new)]
    first, count = files[0], 0
    schema = pa.schema([field.with_nullable(True) for field in first.schema_arrow])
    options = {"use_dictionary": _repetitive(first), "store_decimal_as_integer": True, "store_schema": False}
    with table.new_file() as (file, draft), pq.ParquetWriter(draft, schema, **options) as writer:
        writer.add_key_value_metadata(first.metadata.metadata)
        for number, source in enumerate(files):
            for batch in _batches(source, keys if number < len(held) else None):
                writer.write_batch(batch.select(schema.names).cast(schema))
                count += batch.num_rows
    return Added(file, count)


def _batches(file: pq.ParquetFile, without: pa.Table | None) -> Iterator[pa.RecordBatch]:
    for batch in file.iter_batches(_BATCH_ROWS, use_threads=False):
        yield batch if without is None else batch.filter(_is_absent(batch, without))


def _is_absent(batch: pa.RecordBatch, keys: pa.Table) -> pa.Array:
    spelt = {name.lower(): name for name in batch.schema.names}
    own = pa.table({name: batch[spelt[name.lower()]] for name in keys.column_names}).cast(keys.schema)
    numbered = own.append_column("_place", pa.array(np.arange(batch.num_rows)))
    absent = np.ones(batch.num_rows, bool)
    absent[numbered.join(keys, keys.column_names, join_type="left semi", use_threads=False)["_place"]] = False
    return pa.array(absent)


def _repetitive(file: pq.ParquetFile) -> list[str]:
    """The columns for which a dictionary paid before. Trying one on the others costs a third more time."""
    if not file.num_row_groups:
        return []
    group = file.metadata.row_group(0)
    columns = map(group.column, range(group.num_columns))
    return [column.path_in_schema for column in columns if column.has_dictionary_page]
