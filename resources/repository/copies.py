"""Writes the data files of large commits that only copy rows, with Arrow on this machine.

Arrow copies column by column, several times as fast as Spark, which takes each row apart. Nothing here
works out a value, and the table's gate reads the result with Spark.
"""

from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq

from resources.locations import Location
from resources.repository import parquet_files
from resources.repository.commits import DataFile, new_data_file

_GROUPS_PER_FILE = 10


@dataclass(frozen=True)
class ParquetCopy:
    """Parquet files for a table of this schema, each with the values of the columns that it lacks."""

    sources: Mapping[Location, Mapping[str, object]]
    schema: pa.Schema

    def write_into(self, table: Location) -> list[DataFile]:
        groups = [
            (file, group)
            for file in self.sources
            for group in range(parquet_files.footer(file).num_row_groups)
        ]
        starts = range(0, len(groups), _GROUPS_PER_FILE)
        contents = [self._read_groups(groups[start : start + _GROUPS_PER_FILE]) for start in starts]
        return _write_files(table, contents, self.schema)

    def _read_groups(self, groups: Iterable[tuple[Location, int]]) -> Iterator[pa.Table]:
        for file, group in groups:
            yield self._rows(file, group)

    def _rows(self, file: Location, group: int) -> pa.Table:
        constants = self.sources[file]
        stored = [name for name in self.schema.names if name not in constants]
        rows = parquet_files.open_parquet(file).read_row_group(group, stored, use_threads=False)
        for name, value in constants.items():
            constant = pa.scalar(value, self.schema.field(name).type)
            rows = rows.append_column(name, pa.repeat(constant, len(rows)))
        return rows


def _write_files(
    table: Location, contents: Iterable[Iterable[pa.Table]], schema: pa.Schema
) -> list[DataFile]:
    """A data file for each of `contents`, written on all cores."""
    # A dictionary that outgrows this is given up, before it costs more than it saves.
    options = {"dictionary_pagesize_limit": 65_536, "store_decimal_as_integer": True, "store_schema": False}

    def write(content: Iterable[pa.Table]) -> DataFile:
        file = new_data_file(table)
        with file.replacing() as draft, pq.ParquetWriter(str(draft), schema, **options) as writer:
            for rows in content:
                writer.write_table(rows.select(schema.names).cast(schema))
        return DataFile(file, parquet_files.footer(file).num_rows)

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        return list(pool.map(write, contents))
