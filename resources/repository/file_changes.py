"""One commit that adds data files, removes others, and hides rows of some, with no JVM.

It is written here because deltalake's actions carry no deletion vector, and no property but Delta's own.
"""

import json
import re
import time
import uuid
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote, urlsplit

import numpy as np
import pyarrow as pa
from deltalake import DeltaTable
from pyroaring import BitMap64

from resources.locations import Location
from resources.repository import deletion_vectors
from resources.repository.commits import DataFile
from resources.repository.log_writes import checkpoint_if_due, commit_lines, write_commit
from resources.repository.stamps import APP_ID, Stamp

# Delta's statistics on eight columns double the time of a write. Parquet keeps its own on all of them.
FEW_STATISTICS = {"delta.dataSkippingNumIndexedCols": "1"}

# A table with any other feature, such as a constraint or a change feed, needs Spark's writer.
_KNOWN_FEATURES = {"appendOnly", "invariants", "deletionVectors", "timestampNtz"}
_PLAIN_WRITER = 2
_READER_WITH_FEATURES = 3
_WRITER_WITH_FEATURES = 7
# To write so few rows again is cheaper than a vector, which every later read has to apply.
_WORTH_A_VECTOR = 10_000
_Action = dict[str, Any]


@dataclass(frozen=True)
class FileChanges:
    added: Sequence[DataFile]
    removed: Collection[Location]
    hidden: Mapping[Location, BitMap64] = field(default_factory=dict)
    """The numbers of the rows that each of these files loses."""
    properties: Mapping[str, str] | None = None
    """If given, they take the place of all that the table has."""
    schema: str | None = None
    """If given, as JSON, it takes the place of the table's."""
    merged_rows: int | None = None
    """For a merge, the number of its changes."""
    only_rearranges: bool = False
    """Whether the added files hold just the rows of those that are removed."""

    def history_entry(self) -> _Action:
        """What the table's history says of the commit, in the words of Delta's own writer."""
        metrics = {"numOutputRows": str(sum(rows for _, rows in self.added))}
        if self.only_rearranges:
            return {"operation": "OPTIMIZE", "operationParameters": {}, "operationMetrics": metrics}
        if self.merged_rows is not None:
            metrics["numSourceRows"] = str(self.merged_rows)
            return {"operation": "MERGE", "operationParameters": {}, "operationMetrics": metrics}
        mode = {"mode": "Overwrite" if self.removed else "Append"}
        return {"operation": "WRITE", "operationParameters": mode, "operationMetrics": metrics}


class TableFiles:
    """The data files of a table's latest version, and the commit that follows it."""

    def __init__(self, table: Location, delta: DeltaTable, sequence: int) -> None:
        self._sequence = sequence
        self._table = table
        self._delta = delta
        listed = pa.table(delta.get_add_actions()).to_pylist()
        self._files = {table / unquote(action["path"]): action for action in listed}
        self._by_name = {file.name: file for file in self._files}

    @property
    def take_plain_files(self) -> bool:
        """Whether the table asks nothing of a writer but Parquet files and deletion vectors."""
        metadata = self._delta.metadata()
        statistics = {key: metadata.configuration.get(key, few) for key, few in FEW_STATISTICS.items()}
        if metadata.partition_columns or statistics != FEW_STATISTICS:
            return False
        protocol = self._delta.protocol()
        if protocol.min_writer_version == _WRITER_WITH_FEATURES:
            return set(protocol.writer_features or ()) <= _KNOWN_FEATURES
        return protocol.min_writer_version <= _PLAIN_WRITER

    @property
    def can_be_changed(self) -> bool:
        """Whether `commit` may be used. A table that only takes appends must have no file to lose."""
        is_append_only = self._delta.metadata().configuration.get("delta.appendOnly") == "true"
        return self.take_plain_files and not (is_append_only and self._files)

    def named(self, name: str) -> Location:
        return self._by_name[name]

    def rows_of(self, file: Location) -> int:
        """Those that are hidden count too. It is 0 if the log does not say."""
        return int(self._files[file]["num_records"] or 0)

    def may_hide(self, file: Location, count: int) -> bool:
        """Whether a vector is the way to take so many more rows out of this file."""
        if self._delta.metadata().configuration.get(deletion_vectors.PROPERTY) != "true":
            return False
        rows = self.rows_of(file)
        already = (self._files[file].get("deletion_vector") or {}).get("cardinality", 0)
        return bool(rows - already - count >= max(rows // 2, _WORTH_A_VECTOR))

    def commit(self, changes: FileChanges, stamp: Stamp | None) -> None:
        """It fails if another writer has committed since the table was opened. Maintenance has no stamp."""
        now = _milliseconds()
        actions = list(self._new_metadata(changes))
        files = [{"remove": self._removal(file, now)} for file in (*changes.removed, *changes.hidden)]
        files += _new_files(changes.added, now)
        files += [{"add": action} for action in self._with_vectors(changes.hidden)]
        for action in files:
            (file,) = action.values()
            file["dataChange"] = not changes.only_rearranges
        version = self._delta.version() + 1
        entry = changes.history_entry()
        _write_commit(self._table, version, entry, [*actions, *files], stamp, self._sequence + 1)
        checkpoint_if_due(self._table, version)

    def _new_metadata(self, changes: FileChanges) -> Iterator[_Action]:
        """The table keeps its id, by which catalogs and streaming readers know it."""
        if changes.properties is None and changes.schema is None:
            return
        known = self._delta.metadata()
        schema = changes.schema or self._delta.schema().to_json()
        features = set(self._delta.protocol().reader_features or ())
        if changes.schema and not _features_of(schema) <= features:
            yield {"protocol": _protocol(features | _features_of(schema))}
        properties = known.configuration if changes.properties is None else changes.properties
        kept = {
            "name": known.name,
            "description": known.description,
            "partitionColumns": known.partition_columns,
        }
        yield {"metaData": _metadata(str(known.id), schema, properties, known.created_time) | kept}

    def _removal(self, file: Location, now: int) -> _Action:
        action = self._files[file]
        removal = {
            "path": action["path"],
            "deletionTimestamp": now,
            "extendedFileMetadata": True,
            "partitionValues": {},
            "size": action["size_bytes"],
        }
        # Delta knows a file by its path together with its vector.
        if vector := action.get("deletion_vector"):
            removal["deletionVector"] = {key: value for key, value in vector.items() if value is not None}
        return removal

    def _with_vectors(self, leaving: Mapping[Location, BitMap64]) -> Iterator[_Action]:
        before = self._hidden_before() if leaving else {}
        hidden = {file: more | before.get(file, BitMap64()) for file, more in leaving.items()}
        for file, vector in deletion_vectors.write_vectors(self._table, hidden).items():
            old = self._files[file]
            again = _addition(old["path"], old["size_bytes"], old["num_records"], old["modification_time"])
            yield again | {"deletionVector": vector}

    def _hidden_before(self) -> dict[Location, BitMap64]:
        vectors = pa.table(self._delta.deletion_vectors())
        hidden = {}
        for address, is_kept in zip(vectors["filepath"], vectors["selection_vector"], strict=True):
            name = unquote(urlsplit(address.as_py()).path).rpartition("/")[2]
            hidden[self.named(name)] = BitMap64(np.flatnonzero(~is_kept.values.to_numpy(False)).tolist())
        return hidden


def takes_types(types: str) -> bool:
    """Whether a commit from here can bring in columns of these types, as Spark SQL writes them."""
    return not any(kind in types for kind in ("variant", " collate "))


def create_plain_table(
    table: Location, files: Sequence[DataFile], schema: str, properties: Mapping[str, str], stamp: Stamp
) -> None:
    """Makes the table and gives it these files, in one commit."""
    now = _milliseconds()
    actions: list[_Action] = [
        {"protocol": _protocol(_features_of(schema))},
        {"metaData": _metadata(str(uuid.uuid4()), schema, properties, now)},
        *_new_files(files, now),
    ]
    _write_commit(table, 0, FileChanges(files, ()).history_entry(), actions, stamp, 1)


def _write_commit(
    table: Location,
    version: int,
    entry: _Action,
    actions: Sequence[_Action],
    stamp: Stamp | None,
    sequence: int,
) -> None:
    now = _milliseconds()
    about = {"timestamp": now, **entry, "engineInfo": APP_ID}
    marks: list[_Action] = [{"commitInfo": about}]
    if stamp:
        about["userMetadata"] = stamp.dumps()
        marks.append({"txn": {"appId": APP_ID, "version": sequence, "lastUpdated": now}})
    write_commit(table, version, commit_lines(*marks, *actions))


def _features_of(schema: str) -> set[str]:
    return {"timestampNtz"} if re.search(r'[tT]ype": ?"timestamp_ntz"', schema) else set()


def _protocol(reader_features: set[str]) -> _Action:
    """For a table that takes plain files."""
    if not reader_features:
        return {"minReaderVersion": 1, "minWriterVersion": _PLAIN_WRITER}
    return {
        "minReaderVersion": _READER_WITH_FEATURES,
        "minWriterVersion": _WRITER_WITH_FEATURES,
        "readerFeatures": sorted(reader_features),
        "writerFeatures": sorted(reader_features | {"appendOnly", "invariants"}),
    }


def _metadata(table_id: str, schema: str, properties: Mapping[str, str], created: int) -> _Action:
    return {
        "id": table_id,
        "format": {"provider": "parquet", "options": {}},
        "schemaString": schema,
        "partitionColumns": [],
        "configuration": dict(properties),
        "createdTime": created,
    }


def _milliseconds() -> int:
    return time.time_ns() // 10**6


def _new_files(files: Sequence[DataFile], now: int) -> list[_Action]:
    return [{"add": _addition(file.name, file.info().size, rows, now)} for file, rows in files]


def _addition(path: str, size: int, rows: int, modified: int) -> _Action:
    return {
        "path": path,
        "partitionValues": {},
        "size": size,
        "modificationTime": modified,
        "dataChange": True,
        "stats": json.dumps({"numRecords": rows}),
    }
