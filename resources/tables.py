"""Delta tables as their logs describe them, and small commits. Nothing here starts a JVM."""

import hashlib
import json
import os
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import CommitProperties, DeltaTable, Schema, Transaction
from deltalake.exceptions import DeltaError
from deltalake.transaction import AddAction, create_table_with_add_actions

from resources.errors import DataError, UsageError
from resources.storage import replacing

APP_ID = "assay"
FORMAT = 1
_HASHED_WHOLE = 4_000_000
_PLAIN_WRITER = 2
_TYPE_NAMES = {"long": "bigint", "integer": "int", "short": "smallint", "byte": "tinyint"}


class Pin(NamedTuple):
    """One version of one table. A table that is dropped and made again has another id."""

    id: str
    version: int


class Added(NamedTuple):
    """A data file that waits for its commit."""

    file: Path
    rows: int


@dataclass(frozen=True)
class Stamp:
    """What Assay commits together with a table's data: who made it, by which definition, and from what."""

    run_id: str
    definition: str
    inputs: Mapping[str, Pin] = field(default_factory=dict)
    note: str = ""

    def dumps(self) -> str:
        return json.dumps({"assay": FORMAT} | asdict(self))

    @classmethod
    def loads(cls, text: str) -> "Stamp | None":
        if not text.startswith('{"assay": '):
            return None
        stored = json.loads(text)
        require_known_format(stored["assay"])
        inputs = {name: Pin(*pin) for name, pin in stored["inputs"].items()}
        return cls(stored["run_id"], stored["definition"], inputs, stored["note"])


def require_known_format(version: int) -> None:
    if version > FORMAT:
        raise UsageError(
            f"This lakehouse is in format {version}, from a later Assay.", "Upgrade Assay to read it."
        )


class Snapshot:
    """One version of a Delta table."""

    def __init__(self, path: Path, delta: DeltaTable) -> None:
        self.path = path
        self._delta = delta
        self.pin = Pin(str(delta.metadata().id), delta.version())
        self.properties: Mapping[str, str] = delta.metadata().configuration

    @cached_property
    def schema_json(self) -> dict[str, Any]:
        return dict(json.loads(self._delta.schema().to_json()))

    @cached_property
    def columns(self) -> dict[str, str]:
        return {column["name"]: _type_name(column["type"]) for column in self.schema_json["fields"]}

    @cached_property
    def sequence(self) -> int:
        """The number of Assay's last commit. In Bronze, that is the last load."""
        return self._delta.transaction_version(APP_ID) or 0

    @cached_property
    def _adds(self) -> pa.Table:
        return pa.table(self._delta.get_add_actions())

    @cached_property
    def files(self) -> list[Path]:
        return sorted(self.path / unquote(path) for path in self._adds["path"].to_pylist())

    @cached_property
    def rows(self) -> int:
        """What the log claims. Controls count the rows themselves."""
        return sum(count or 0 for count in self._adds["num_records"].to_pylist())

    @property
    def is_plain(self) -> bool:
        """Whether the Parquet files alone give the table's rows."""
        return self._delta.protocol().min_reader_version == 1 and not self._delta.metadata().partition_columns

    @property
    def takes_plain_files(self) -> bool:
        """Whether a writer has no constraints to check and no change feed to keep."""
        return self.is_plain and self._delta.protocol().min_writer_version <= _PLAIN_WRITER

    @cached_property
    def stamped(self) -> tuple[int, Stamp] | None:
        """Assay's last commit up to this version, and its stamp."""
        # The history of deltalake numbers commits wrongly when it is opened at an earlier version.
        for version in range(self.pin.version, -1, -1):
            if not (commit := _commit_file(self.path, version)).exists():
                break
            with commit.open(encoding="utf-8") as actions:
                infos = (
                    json.loads(line)["commitInfo"] for line in actions if line.startswith('{"commitInfo"')
                )
                if stamp := Stamp.loads(next((info.get("userMetadata") or "" for info in infos), "")):
                    return version, stamp
        return None

    @property
    def stamp(self) -> Stamp | None:
        return self.stamped[1] if self.stamped else None

    def files_signature(self) -> str:
        """Changes when a data file is lost or written over, which the log does not notice."""
        return hashlib.sha256(repr([_file_signature(file) for file in self.files]).encode()).hexdigest()

    def arrow(self, columns: Sequence[str] | None = None, where: Any = None) -> pa.Table:
        """The rows of a table that fits in memory."""
        import pyarrow.dataset as ds

        if not self.is_plain:
            return ds.dataset(pa.table(self._delta.scan())).to_table(columns, where)
        schema = pa.schema(self._delta.schema().to_arrow())
        return ds.dataset(list(map(str, self.files)), schema).to_table(columns, where)


@dataclass(frozen=True)
class Table:
    path: Path
    load: Callable[[], DeltaTable] | None = None

    def snapshot(self, version: int | None = None) -> Snapshot | None:
        """The given or the latest version; None if there is no such table."""
        log = self.path / "_delta_log"
        commits = [name for name in os.listdir(log) if name[20:] == ".json"] if log.is_dir() else []  # noqa: PTH208
        if not commits:
            return None
        latest = int(max(commits)[:20])
        wanted = latest if version is None else version
        try:
            return _snapshot(self.path, wanted, _commit_file(self.path, wanted).stat().st_ctime_ns)
        except (DeltaError, FileNotFoundError) as error:
            raise DataError(
                f"Version {wanted} of the table at {self.path} cannot be read: {str(error).splitlines()[0]}",
                "Restore its _delta_log folder from a backup.",
            ) from error

    def open(self) -> DeltaTable:
        return self.load() if self.load else DeltaTable(self.path)

    def write(
        self,
        rows: pa.Table,
        *,
        overwrite: bool = False,
        stamp: Stamp | None = None,
        sequence: int | None = None,
        properties: Mapping[str, str] | None = None,
    ) -> None:
        """Commits a few rows, or none. The caller holds the table's lock.

        pyarrow writes the file, because the writer of deltalake fails on paths that hold brackets.
        """
        if self.snapshot() is None:
            self.path.mkdir(parents=True, exist_ok=True)
            DeltaTable.create(self.path, rows.schema, configuration=properties)
        added = [self._add(rows)] if rows.num_rows else []
        _commit(self.open(), added, overwrite, stamp, sequence)

    def create(
        self, files: Sequence[Added], schema: pa.Schema, stamp: Stamp, properties: Mapping[str, str]
    ) -> None:
        create_table_with_add_actions(
            str(self.path),
            Schema.from_arrow(schema),
            _actions(files),
            configuration=properties,
            commit_properties=_signed(stamp, 1),
        )

    def commit(
        self, files: Sequence[Added], *, after: Snapshot, stamp: Stamp, overwrite: bool = False
    ) -> None:
        """`after` must still be the latest version."""
        delta = self.open()
        if Snapshot(self.path, delta).pin != after.pin:
            raise overtaken(self)
        _commit(delta, files, overwrite, stamp, after.sequence + 1)

    @contextmanager
    def new_file(self) -> Iterator[tuple[Path, Path]]:
        """The path of a new data file, and the draft to write it in."""
        file = self.path / f"part-{uuid.uuid4()}.parquet"
        with replacing(file) as draft:
            yield file, draft

    def set_properties(self, wanted: Mapping[str, str]) -> None:
        """Makes a commit only if the table exists and one of them differs."""
        snapshot = self.snapshot()
        if snapshot and not wanted.items() <= snapshot.properties.items():
            self.open().alter.set_table_properties(dict(wanted), raise_if_not_exists=False)

    def _add(self, rows: pa.Table) -> Added:
        with self.new_file() as (file, draft):
            pq.write_table(rows, draft)
        return Added(file, rows.num_rows)


def overtaken(table: Table) -> DataError:
    return DataError(f"Another writer committed to {table.path} at the same time.", "Run again.")


def _commit(
    delta: DeltaTable, files: Sequence[Added], overwrite: bool, stamp: Stamp | None, sequence: int | None
) -> None:
    mode, signed = "overwrite" if overwrite else "append", _signed(stamp, sequence)
    delta.create_write_transaction([*_actions(files)], mode, delta.schema(), commit_properties=signed)


def _signed(stamp: Stamp | None, sequence: int | None) -> CommitProperties:
    return CommitProperties(
        custom_metadata={"userMetadata": stamp.dumps()} if stamp else None,
        app_transactions=[Transaction(APP_ID, sequence)] if sequence else None,
    )


def _actions(files: Sequence[Added]) -> list[AddAction]:
    moment = int(time.time() * 1000)
    return [
        AddAction(file.name, file.stat().st_size, {}, moment, True, json.dumps({"numRecords": rows}))
        for file, rows in files
    ]


@lru_cache(maxsize=2048)
def _snapshot(path: Path, version: int, _committed: int) -> Snapshot:
    return Snapshot(path, DeltaTable(path, version=version))


def _commit_file(table: Path, version: int) -> Path:
    return table / "_delta_log" / f"{version:020}.json"


def _file_signature(file: Path) -> object:
    if not file.exists():
        return None
    stat = file.stat()
    # Small files go by content, so that a copied project needs no new measurements.
    return (
        _content(file, stat.st_ctime_ns) if stat.st_size < _HASHED_WHOLE else (stat.st_size, stat.st_mtime_ns)
    )


@lru_cache(maxsize=65536)
def _content(file: Path, _changed: int) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


def _type_name(kind: Any) -> str:
    """A type of the Delta log as Spark SQL writes it."""
    match kind:
        case {"type": "array"}:
            return f"array<{_type_name(kind['elementType'])}>"
        case {"type": "map"}:
            return f"map<{_type_name(kind['keyType'])},{_type_name(kind['valueType'])}>"
        case {"type": "struct"}:
            return "struct<" + ",".join(f"{f['name']}:{_type_name(f['type'])}" for f in kind["fields"]) + ">"
    return _TYPE_NAMES.get(kind, str(kind))
