"""Commits Parquet files that are written already, through deltalake and with no JVM.

The files are not left to the writer of deltalake, because that fails on paths that hold brackets.
"""

import json
import uuid
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from deltalake import CommitProperties, DeltaTable, Schema
from deltalake.transaction import AddAction, create_table_with_add_actions

from resources.locations import Location
from resources.repository.delta_log import commit_file
from resources.repository.log_writes import checkpoint_if_due, commit_by_deltalake, write_commit

Mode = Literal["append", "overwrite"]


class DataFile(NamedTuple):
    """A file in the table's folder that waits for its commit."""

    location: Location
    rows: int


def new_data_file(table: Location) -> Location:
    return table / f"part-{uuid.uuid4()}.parquet"


def commit_files(
    table: Location, delta: DeltaTable, files: Sequence[DataFile], mode: Mode, **marks: Any
) -> None:
    """As the version after that of `delta`."""
    actions = _add_actions(files)

    def commit(properties: CommitProperties) -> None:
        delta.create_write_transaction([*actions], mode, delta.schema(), commit_properties=properties)

    version = delta.version() + 1
    commit_by_deltalake(table, version, commit, **marks)
    # deltalake makes one for every hundred commits, and in S3 each commit after it costs a reader a request.
    if not table.is_local:
        checkpoint_if_due(table, version)


def create_table(
    table: Location, files: Sequence[DataFile], schema: Schema, properties: Mapping[str, str], **marks: Any
) -> None:
    """Makes the table and gives it these files, in one commit.

    deltalake drafts it elsewhere, because a first commit must be known before it is made.
    """
    with Location.temporary() as draft:
        create_table_with_add_actions(
            str(draft),
            schema,
            _add_actions(files),
            configuration=properties,
            commit_properties=CommitProperties(**marks),
        )
        write_commit(table, 0, commit_file(draft, 0).read_bytes())


def _add_actions(files: Sequence[DataFile]) -> list[AddAction]:
    actions = []
    for location, rows in files:
        info = location.info()
        statistics = json.dumps({"numRecords": rows})
        actions.append(AddAction(location.name, info.size, {}, info.modified_ns // 10**6, True, statistics))
    return actions
