"""Rows that Spark has written as Parquet, and that can be read before they are committed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from resources.engine import Engine
from resources.locations import Location
from resources.repository import parquet_files
from resources.repository.commits import DataFile
from resources.repository.snapshots import Snapshot

if TYPE_CHECKING:
    from pyspark.sql import DataFrame
    from pyspark.sql.types import StructType


@dataclass(frozen=True)
class StagedRows:
    """A table's next version: the `new` files, and those of its present ones that are `kept`."""

    schema: "StructType"
    new: Sequence[Location]
    kept: Sequence[Location] = ()

    @classmethod
    def write(
        cls, engine: Engine, rows: "DataFrame", folder: Location, kept: Sequence[Location] = ()
    ) -> "StagedRows":
        from pyspark.sql.types import StructField, StructType

        rows.write.parquet(engine.address(folder))
        # Without the notes on each column, in which Delta keeps what was true of the table that it came from.
        schema = StructType([StructField(field.name, field.dataType) for field in rows.schema.toNullable()])
        return cls(schema, [file for file in folder.glob("*.parquet") if _row_count(file)], kept)

    @property
    def columns(self) -> list[tuple[str, str]]:
        """With their types, as Spark SQL writes them."""
        return [(field.name, field.dataType.simpleString()) for field in self.schema]

    @property
    def new_rows(self) -> int:
        return sum(map(_row_count, self.new))

    def read(self, engine: Engine) -> "DataFrame":
        return engine.parquet([*self.kept, *self.new], self.schema)

    def are_files_of(self, snapshot: Snapshot) -> bool:
        """Whether the version has these very files."""
        return {file.name for file in snapshot.files} == {file.name for file in (*self.kept, *self.new)}

    def move_into(self, table: Location) -> list[DataFile]:
        """Spark has given each file a name that no other has."""
        moved = [_move_with_checksum(file, table) for file in self.new]
        return [DataFile(file, _row_count(file)) for file in moved]


def _move_with_checksum(file: Location, folder: Location) -> Location:
    """Spark holds a file to the hidden checksum beside it, whenever it reads it."""
    moved = file.move_into(folder)
    checksum = file.parent / f".{file.name}.crc"
    if checksum.exists():
        checksum.move_into(folder)
    return moved


def _row_count(file: Location) -> int:
    return int(parquet_files.footer(file).num_rows)
