"""One commit that adds data files, removes others, and hides rows of some, with no JVM.

It is written here because deltalake's actions carry no deletion vector.
"""

import json
import time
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
from resources.repository.delta_log import commit_file
from resources.repository.stamps import APP_ID, Stamp

# A table with any other feature, such as a constraint or a change feed, needs Spark's writer.
_KNOWN_FEATURES = {"appendOnly", "invariants", "deletionVectors", "timestampNtz"}
_PLAIN_WRITER = 2
_WRITER_WITH_FEATURES = 7
_COMMITS_PER_CHECKPOINT = 10
# To write so few rows again is cheaper than a vector, which every later read has to apply.
_WORTH_A_VECTOR = 10_000


@dataclass(frozen=True)
class FileChanges:
    added: Sequence[DataFile]
    removed: Collection[Location]
    hidden: Mapping[Location, BitMap64] = field(default_factory=dict)
    """The numbers of the rows that each of these files loses."""


class TableFiles:
    """The data files of a table's latest version, and the commit that follows it."""

    def __init__(self, table: Location, delta: DeltaTable) -> None:
        self._table = table
        self._delta = delta
        listed = pa.table(delta.get_add_actions()).to_pylist()
        self._files = {table / unquote(action["path"]): action for action in listed}

    @property
    def can_be_changed(self) -> bool:
        """Whether the table asks nothing of a writer but Parquet files and deletion vectors."""
        metadata = self._delta.metadata()
        if metadata.partition_columns or metadata.configuration.get("delta.appendOnly") == "true":
            return False
        protocol = self._delta.protocol()
        if protocol.min_writer_version == _WRITER_WITH_FEATURES:
            return set(protocol.writer_features or ()) <= _KNOWN_FEATURES
        return protocol.min_writer_version <= _PLAIN_WRITER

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

    def commit(self, changes: FileChanges, stamp: Stamp, sequence: int) -> None:
        """Raises `FileExistsError` if another writer has committed since the table was opened."""
        now = time.time_ns() // 10**6
        about = {"timestamp": now, "operation": "MERGE", "operationParameters": {}, "engineInfo": APP_ID}
        actions = [
            {"commitInfo": about | {"userMetadata": stamp.dumps()}},
            {"txn": {"appId": APP_ID, "version": sequence, "lastUpdated": now}},
            *({"remove": self._removal(file, now)} for file in (*changes.removed, *changes.hidden)),
            *({"add": action} for action in self._additions(changes, now)),
        ]
        version = self._delta.version() + 1
        lines = "".join(json.dumps(action, separators=(",", ":")) + "\n" for action in actions)
        commit_file(self._table, version).create(lines.encode())
        if version % _COMMITS_PER_CHECKPOINT == 0:
            DeltaTable(str(self._table), version=version).create_checkpoint()

    def _removal(self, file: Location, now: int) -> dict[str, Any]:
        action = self._files[file]
        removal = {
            "path": action["path"],
            "deletionTimestamp": now,
            "dataChange": True,
            "extendedFileMetadata": True,
            "partitionValues": {},
            "size": action["size_bytes"],
        }
        # Delta knows a file by its path together with its vector.
        if vector := action.get("deletion_vector"):
            removal["deletionVector"] = {key: value for key, value in vector.items() if value is not None}
        return removal

    def _additions(self, changes: FileChanges, now: int) -> Iterator[dict[str, Any]]:
        for file, rows in changes.added:
            yield _addition(file.name, file.info().size, rows, now)
        before = self._hidden_before() if changes.hidden else {}
        hidden = {file: more | before.get(file, BitMap64()) for file, more in changes.hidden.items()}
        for file, vector in deletion_vectors.write_vectors(self._table, hidden).items():
            old = self._files[file]
            again = _addition(old["path"], old["size_bytes"], old["num_records"], old["modification_time"])
            yield again | {"deletionVector": vector}

    def _hidden_before(self) -> dict[Location, BitMap64]:
        by_name = {file.name: file for file in self._files}
        vectors = pa.table(self._delta.deletion_vectors())
        hidden = {}
        for address, is_kept in zip(vectors["filepath"], vectors["selection_vector"], strict=True):
            name = unquote(urlsplit(address.as_py()).path).rpartition("/")[2]
            hidden[by_name[name]] = BitMap64(np.flatnonzero(~is_kept.values.to_numpy(False)).tolist())
        return hidden


def _addition(path: str, size: int, rows: int, modified: int) -> dict[str, Any]:
    return {
        "path": path,
        "partitionValues": {},
        "size": size,
        "modificationTime": modified,
        "dataChange": True,
        "stats": json.dumps({"numRecords": rows}),
    }
