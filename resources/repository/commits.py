"""Commits Parquet files that are written already, through deltalake and with no JVM.

The files are not left to the writer of deltalake, because that fails on paths that hold brackets.
"""

import json
import uuid
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from deltalake import CommitProperties, DeltaTable, Schema, Transaction
from deltalake.transaction import AddAction, create_table_with_add_actions

from resources.errors import DataError
from resources.locations import Location
from resources.repository.stamps import APP_ID, Stamp

Mode = Literal["append", "overwrite"]


class DataFile(NamedTuple):
    """A file in the table's folder that waits for its commit."""

    location: Location
    rows: int


def new_data_file(table: Location) -> Location:
    return table / f"part-{uuid.uuid4()}.parquet"


def overtaken(table: Location) -> DataError:
    return DataError(f"Another writer committed to {table} at the same time.", "Run again.")


def stamped(stamp: Stamp, sequence: int) -> CommitProperties:
    """What marks a commit as Assay's, with this number."""
    return CommitProperties(
        custom_metadata={"userMetadata": stamp.dumps()}, app_transactions=[Transaction(APP_ID, sequence)]
    )


def commit_files(
    delta: DeltaTable, files: Sequence[DataFile], mode: Mode, marks: CommitProperties | None = None
) -> None:
    delta.create_write_transaction([*_add_actions(files)], mode, delta.schema(), commit_properties=marks)


def create_table(
    table: Location, files: Sequence[DataFile], schema: Schema, stamp: Stamp, properties: Mapping[str, str]
) -> None:
    """Makes the table and gives it these files, in one commit."""
    create_table_with_add_actions(
        str(table),
        schema,
        _add_actions(files),
        configuration=properties,
        commit_properties=stamped(stamp, 1),
    )


def _add_actions(files: Sequence[DataFile]) -> list[AddAction]:
    actions = []
    for location, rows in files:
        info = location.info()
        statistics = json.dumps({"numRecords": rows})
        actions.append(AddAction(location.name, info.size, {}, info.modified_ns // 10**6, True, statistics))
    return actions
