"""One version of a Delta table, as its log describes it. Nothing here starts a JVM."""

import copy
import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, lru_cache
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError

from resources.errors import AssayError
from resources.locations import FileInfo, Location, recent_listings
from resources.locations.s3_client import naming_store_failure
from resources.repository import kept_stamps, parquet_files
from resources.repository.damage import (
    DamagedFile,
    DamagedTableError,
    LogListing,
    damaged_data_files,
    empty_commits,
    latest_in_log,
)
from resources.repository.deletion_vectors import Descriptor, StoredVector
from resources.repository.delta_log import (
    before_maintenance,
    commit_file,
    open_delta,
    transaction_number,
    user_metadata,
)
from resources.repository.kept_stamps import KeptStamp
from resources.repository.stamps import APP_ID, OwnCommit, Pin, Stamp

_HASHED_WHOLE = 4_000_000
_PLAIN_WRITER = 2
_TYPE_NAMES = {"long": "bigint", "integer": "int", "short": "smallint", "byte": "tinyint"}


class Snapshot:
    """One version of a Delta table. Maintenance, such as VACUUM and OPTIMIZE, leaves its `pin` as it was."""

    def __init__(self, location: Location, delta: DeltaTable) -> None:
        self.location = location
        self._delta = delta
        self.number = delta.version()
        """Delta's own number of this version, which counts maintenance too."""
        self.pin = Pin(str(delta.metadata().id), before_maintenance(location, self.number))
        self.properties: Mapping[str, str] = delta.metadata().configuration

    def is_named_by(self, pin: Pin) -> bool:
        """Whether `pin` is this version, or an earlier one that only maintenance sets apart from it."""
        return pin.id == self.pin.id and self.pin.version <= pin.version <= self.number

    def known_as(self, version: int) -> "Snapshot":
        """The same files, pinned at another of the versions that only maintenance sets apart."""
        if version == self.pin.version:
            return self
        renamed = copy.copy(self)
        renamed.pin = Pin(self.pin.id, version)
        return renamed

    @cached_property
    def schema_json(self) -> dict[str, Any]:
        return dict(json.loads(self._delta.schema().to_json()))

    @cached_property
    def columns(self) -> dict[str, str]:
        """Each column's type, as Spark SQL writes it."""
        return {column["name"]: _type_name(column["type"]) for column in self.schema_json["fields"]}

    @cached_property
    def sequence(self) -> int:
        """The number of Assay's last commit. In Bronze, that is the last load."""
        if self._logged_sequence is not None:
            return self._logged_sequence
        # It has expired, or the table has none.
        if self.own_commit is None:
            return 0
        version = self.own_commit.version
        if number := transaction_number(commit_file(self.location, version)):
            return number
        kept = self._kept_stamp(version)
        return kept.sequence if kept else 0

    @cached_property
    def files(self) -> list[Location]:
        return sorted(self.location / unquote(path) for path in self._add_actions["path"].to_pylist())

    @cached_property
    def files_of_late(self) -> list[Location]:
        """`files`, for a look at each. In S3, one recent listing answers for all."""
        return [file.as_of_late() for file in self.files]

    @cached_property
    def listing(self) -> str:
        """A hash of the names of its data files and deletion vectors."""
        paths = sorted(self._add_actions["path"].to_pylist())
        paths += sorted(f"{each['pathOrInlineDv']}@{each['offset']}" for each in self._descriptors)
        return hashlib.sha256(repr(paths).encode()).hexdigest()

    def has_its_files(self) -> bool:
        """Whether each data file is there, in the size that the log states, and each deletion vector."""
        if any(vector.damage() for vector in self._vectors):
            return False
        return all(file.exists() and file.info().size == self._sizes[file] for file in self.files_of_late)

    def damaged_files(self, *, read_whole: bool = False) -> list[DamagedFile]:
        """Unless `read_whole`, each data file is known only by its size and its footer."""
        in_vectors = dict.fromkeys(filter(None, (vector.damage() for vector in self._vectors)))
        return [*damaged_data_files(self._sizes, read_whole=read_whole), *in_vectors]

    def require_sound_files(self, *, read_whole: bool = False) -> None:
        if damaged := self.damaged_files(read_whole=read_whole):
            raise DamagedTableError.of(self.location, damaged)

    @cached_property
    def rows(self) -> int:
        """What the log claims. Controls count the rows themselves."""
        stored = sum(count or 0 for count in self._add_actions["num_records"].to_pylist())
        return int(stored - sum(each["cardinality"] for each in self._descriptors))

    @property
    def is_plain(self) -> bool:
        """Whether the Parquet files alone give the table's rows."""
        protocol = self._delta.protocol()
        if self._delta.metadata().partition_columns or self._descriptors:
            return False
        return protocol.min_reader_version == 1 or protocol.reader_features == ["deletionVectors"]

    @property
    def takes_plain_files(self) -> bool:
        """Whether a writer has no constraints to check and no change feed to keep."""
        return self.is_plain and self._delta.protocol().min_writer_version <= _PLAIN_WRITER

    def has_properties(self, wanted: Mapping[str, str]) -> bool:
        return wanted.items() <= self.properties.items()

    @cached_property
    def own_commit(self) -> OwnCommit | None:
        """Assay's last commit up to this version."""
        # The history of deltalake numbers commits wrongly when it is opened at an earlier version.
        for version in range(self.pin.version, -1, -1):
            metadata = user_metadata(commit_file(self.location, version))
            if metadata is None:
                kept = self._kept_stamp(version)
                stamp = Stamp.loads(kept.stamp) if kept else None
                return OwnCommit(kept.version, stamp) if kept and stamp else None
            if stamp := Stamp.loads(metadata):
                return OwnCommit(version, stamp)
        return None

    def keep_stamp(self) -> None:
        """Lets `own_commit` and `sequence` outlive the clean-up of the log. Hold the table's lock."""
        if self.own_commit:
            version, stamp = self.own_commit
            kept_stamps.keep(self.location, KeptStamp(self.pin.id, version, self.sequence, stamp.dumps()))

    @property
    def stamp(self) -> Stamp | None:
        return self.own_commit.stamp if self.own_commit else None

    def files_signature(self) -> str:
        """Changes when a data file or a deletion vector is lost or written over, which the log hides."""
        vector_files = dict.fromkeys(vector.file for vector in self._vectors)
        signatures = [_file_signature(file) for file in (*self.files_of_late, *vector_files)]
        return hashlib.sha256(repr(signatures).encode()).hexdigest()

    def arrow(self, columns: Sequence[str] | None = None, where: Any = None) -> pa.Table:
        """The rows of a table that fits in memory."""
        try:
            with naming_store_failure(str(self.location)):
                return self._read_arrow(columns, where)
        except (OSError, pa.ArrowException, DeltaError):
            self.require_sound_files(read_whole=True)
            raise

    def _read_arrow(self, columns: Sequence[str] | None, where: Any) -> pa.Table:
        import pyarrow.dataset as ds

        if not self.is_plain:
            return ds.dataset(pa.table(self._delta.scan())).to_table(columns, where)
        schema = pa.schema(self._delta.schema().to_arrow())
        return parquet_files.dataset(self.files, schema).to_table(columns, where)

    @cached_property
    def _descriptors(self) -> list[Descriptor]:
        if "deletionVectors" not in (self._delta.protocol().reader_features or ()):
            return []
        return list(self._add_actions["deletion_vector"].drop_null().to_pylist())

    @cached_property
    def _vectors(self) -> list[StoredVector]:
        return sorted(
            filter(None, (StoredVector.named_by(self.location, each) for each in self._descriptors))
        )

    def _kept_stamp(self, up_to: int) -> KeptStamp | None:
        """Not one of an earlier table in this folder, nor one that a later number shows to be outdated."""
        kept = kept_stamps.last_kept(self.location, up_to)
        if kept and kept.table_id == self.pin.id and self._logged_sequence in (None, kept.sequence):
            return kept
        return None

    @cached_property
    def _logged_sequence(self) -> int | None:
        with _naming_log_damage(self.location, self.number):
            return self._delta.transaction_version(APP_ID)

    @cached_property
    def _sizes(self) -> dict[Location, int]:
        actions = self._add_actions.select(["path", "size_bytes"]).to_pylist()
        return {self.location / unquote(action["path"]): action["size_bytes"] for action in actions}

    @cached_property
    def _add_actions(self) -> pa.Table:
        with _naming_log_damage(self.location, self.number):
            return pa.table(self._delta.get_add_actions())


def open_snapshot(table: Location, version: int | None) -> Snapshot | None:
    """The given or the latest version; None if there is no such table."""
    latest = latest_in_log(table)
    if latest is None:
        return None
    if version is None:
        version = latest
    elif version > latest:
        recent_listings.forget()  # Whoever names it may know of a commit that has only just been made.
    with _naming_log_damage(table, version):
        return _cached_snapshot(table, version, commit_file(table, version).info())


@lru_cache(maxsize=2048)
def _cached_snapshot(table: Location, version: int, commit: FileInfo) -> Snapshot:
    """The commit's stamps are part of the cache's key, because a table can be deleted and made again."""
    # deltalake takes an empty file for a commit that did nothing.
    if empty := empty_commits(table, version):
        raise DamagedTableError.of(table, empty)
    return Snapshot(table, open_delta(table, version))


@contextmanager
def _naming_log_damage(table: Location, version: int) -> Iterator[None]:
    """The errors of deltalake seldom name the file, and it raises some as a plain `Exception`."""
    try:
        with naming_store_failure(str(table)):
            yield
    except AssayError:
        raise
    except Exception as error:
        if damaged := LogListing(table).damage():
            raise DamagedTableError.of(table, damaged) from error
        if not isinstance(error, DeltaError | FileNotFoundError):
            raise
        cause = f"Version {version} of the table at {table} cannot be read: {str(error).splitlines()[0]}"
        raise DamagedTableError(cause, table=table) from error


def _file_signature(file: Location) -> object:
    if not file.exists():
        return None
    info = file.info()
    # Small files go by content, so that a copied project needs no new measurements.
    if info.size < _HASHED_WHOLE:
        return _cached_sha256(file, info)
    return (info.size, info.modified_ns)


@lru_cache(maxsize=65536)
def _cached_sha256(file: Location, info: FileInfo) -> str:
    return file.sha256()


def _type_name(kind: Any) -> str:
    """A type of the Delta log as Spark SQL writes it."""
    match kind:
        case {"type": "array"}:
            return f"array<{_type_name(kind['elementType'])}>"
        case {"type": "map"}:
            return f"map<{_type_name(kind['keyType'])},{_type_name(kind['valueType'])}>"
        case {"type": "struct"}:
            fields = ",".join(f"{field['name']}:{_type_name(field['type'])}" for field in kind["fields"])
            return f"struct<{fields}>"
    return _TYPE_NAMES.get(kind, str(kind))
