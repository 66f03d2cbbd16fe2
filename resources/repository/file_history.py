"""Which files each version of a Delta table has, as far as its log goes back.

deltalake does not tell when a file was removed, so the log is read here.
The result is held against deltalake's own list of the latest files.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from resources.errors import DataError
from resources.locations import Location
from resources.repository import parquet_files
from resources.repository.deletion_vectors import StoredVector
from resources.repository.delta_log import commit_file
from resources.repository.snapshots import Snapshot

_CHECKPOINT = re.compile(r"([0-9]{20})\.checkpoint(\.[0-9]{10}\.[0-9]{10})?\.parquet")

Action = dict[str, Any]


@dataclass(frozen=True)
class LiveFile:
    """A data file of the latest version."""

    location: Location
    size: int
    rows: int
    """Those that it stores, deleted ones included. 0 if the log does not say."""
    deleted_rows: int


@dataclass
class FileHistory:
    """The files of the versions from `first` on."""

    snapshot: Snapshot
    first: int
    live: list[LiveFile] = field(default_factory=list)
    versions_of: dict[Location, list[range]] = field(default_factory=dict)
    """The versions that need each data file, file of deletion vectors or file of a change feed."""

    @classmethod
    def of(cls, snapshot: Snapshot) -> "FileHistory":
        try:
            history = _replay(snapshot)
        except (OSError, ValueError, KeyError, pa.ArrowException) as error:
            raise _unclear_log(snapshot) from error
        if sorted(file.location for file in history.live) != snapshot.files:
            raise _unclear_log(snapshot)
        return history

    def committed_at(self, version: int) -> datetime:
        """By the time of the commit's file, as Delta's time travel goes."""
        return modified_at(commit_file(self.snapshot.location, version))


def modified_at(file: Location) -> datetime:
    return datetime.fromtimestamp(file.info().modified_ns / 1e9, UTC)


def _replay(snapshot: Snapshot) -> FileHistory:
    table = snapshot.location
    first, checkpoint = _start_of_log(snapshot)
    history = FileHistory(snapshot, first)
    # A data file is added again with each new deletion vector, so its path alone is no key.
    added: dict[tuple[str, str], tuple[Action, int]] = {}

    def note(action: Action, versions: range) -> None:
        for file in _files_named(table, action):
            history.versions_of.setdefault(file, []).append(versions)

    for part in checkpoint:
        for action in parquet_files.open_parquet(part).read(["add"])["add"].drop_null().to_pylist():
            added[_key(action)] = (action, first)
    for version in range(first, snapshot.number + 1):
        for line in commit_file(table, version).read_bytes().splitlines():
            entry = json.loads(line) if line.strip() else {}
            if action := entry.get("add"):
                added.setdefault(_key(action), (action, version))
            elif action := entry.get("remove"):
                _, since = added.pop(_key(action), (action, first))
                note(action, range(since, version))
            elif action := entry.get("cdc"):
                note(action, range(version, version + 1))

    for action, since in added.values():
        note(action, range(since, snapshot.number + 1))
        rows = json.loads(action.get("stats") or "{}").get("numRecords", 0)
        deleted = (action.get("deletionVector") or {}).get("cardinality", 0)
        history.live.append(LiveFile(table / unquote(action["path"]), action["size"], rows, deleted))
    return history


def _start_of_log(snapshot: Snapshot) -> tuple[int, list[Location]]:
    """The earliest version that can be read, with the parts of its checkpoint."""
    table = snapshot.location
    if commit_file(table, 0).exists():
        return 0, []
    parts: dict[int, list[Location]] = {}
    for name in (table / "_delta_log").names():
        if (match := _CHECKPOINT.fullmatch(name)) and commit_file(table, int(match[1])).exists():
            parts.setdefault(int(match[1]), []).append(table / "_delta_log" / name)
    first = min(parts)
    return first, parts[first]


def _key(action: Action) -> tuple[str, str]:
    vector = action.get("deletionVector")
    place = f"{vector['pathOrInlineDv']}@{vector.get('offset')}" if vector else ""
    return unquote(action["path"]), place


def _files_named(table: Location, action: Action) -> Iterator[Location]:
    yield table / unquote(action["path"])
    if vector := StoredVector.named_by(table, action.get("deletionVector")):
        yield vector.file


def _unclear_log(snapshot: Snapshot) -> DataError:
    return DataError(
        f"The log of the table at {snapshot.location} does not tell which files each version has.",
        "Restore its _delta_log folder from a backup.",
    )
