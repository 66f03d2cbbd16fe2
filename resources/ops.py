"""The ops tables: `ops.tracker`, `ops.audit` and `ops.reconciliation`. Each is a log of typed rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from datetime import UTC, date, datetime
from functools import lru_cache, partial
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Generic, Literal, TypeVar, get_args, get_origin

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from deltalake import DeltaTable

from resources.errors import DataError
from resources.storage import Storage
from resources.tables import Snapshot, Table

_COMPACT_AT = 64


def now() -> datetime:
    return datetime.now(UTC)


@dataclass(frozen=True, kw_only=True)
class Entry:
    dataset: str
    run_id: str
    recorded_at: datetime = field(default_factory=now)


@dataclass(frozen=True, kw_only=True)
class TrackerEntry(Entry):
    """What happened to a delivery. With a `load`, it counts once Bronze has committed that number."""

    status: Literal["loaded", "rejected", "held", "repeat", "replaced", "withdrawn", "replayed", "dismissed"]
    file: str
    sha256: str
    business_date: date | None = None
    delivery_id: str | None = None
    load: int | None = None
    rows_read: int = 0
    rows_loaded: int = 0
    rows_quarantined: int = 0
    rows_skipped: int = 0
    reason: str = ""
    definition: str = ""
    receipt: str = "{}"


@dataclass(frozen=True, kw_only=True)
class AuditEntry(Entry):
    """A step of a run, or something that a person did.

    Work begins with `started` and ends with `succeeded`, `failed` or `refused`, unless it was killed. A run
    with nothing to do leaves no entry. `committed` stands once for each of Assay's commits to the table.
    """

    event: Literal[
        "started", "succeeded", "failed", "refused", "committed", "replace", "withdraw", "replay", "dismiss"
    ]
    table_id: str | None = None
    version: int | None = None
    rows: int | None = None
    seconds: float | None = None
    attempt: int = 1
    rebuild: bool = False
    actor: str = ""
    detail: str = ""


@dataclass(frozen=True, kw_only=True)
class ReconciliationEntry(Entry):
    """One control's result. `subject` hashes all that it measured; `artifact` names the full evidence."""

    table_id: str | None
    version: int | None
    definition: str
    subject: str
    control: str
    upstream: str | None
    status: Literal["pass", "fail", "warn", "not_run"]
    observed: str | None
    tolerance: str
    examined: int
    detail: str
    samples: str
    artifact: str


E = TypeVar("E", bound=Entry)
_ARROW = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_(), date: pa.date32()}


def _arrow_type(annotation: Any) -> pa.DataType:
    if isinstance(annotation, UnionType):
        annotation = next(each for each in get_args(annotation) if each is not NoneType)
    if get_origin(annotation) is Literal:
        return pa.string()
    return pa.timestamp("us", "UTC") if annotation is datetime else _ARROW[annotation]


@lru_cache(maxsize=4 * _COMPACT_AT)
def _read(file: Path) -> pa.Table:
    try:
        return pq.ParquetFile(file).read(use_threads=False)
    except (OSError, pa.ArrowInvalid) as error:
        raise DataError(
            f"The ops table's file {file} cannot be read.", "Restore it from a backup."
        ) from error


class Log(Generic[E]):
    def __init__(self, storage: Storage, name: str, entry: type[E], load: Callable[[], DeltaTable] | None):
        self.table = Table(storage.ops(name), load)
        self.schema = pa.schema({each.name: _arrow_type(each.type) for each in fields(entry)})
        self._lock = partial(storage.lock, f"ops.{name}")
        self._entry = entry
        self._cached: tuple[Snapshot | None, pa.Table] = (None, self.schema.empty_table())

    def of(self, dataset: str, **equal: object) -> list[E]:
        """A dataset's entries, oldest first; `equal` narrows them by other fields."""
        rows = self._all()
        for name, value in {"dataset": dataset, **equal}.items():
            rows = rows.filter(pc.equal(rows[name], value))
        return sorted((self._entry(**row) for row in rows.to_pylist()), key=lambda entry: entry.recorded_at)

    def append(self, entries: Sequence[E]) -> None:
        if not entries:
            return
        rows = pa.Table.from_pylist([vars(entry) for entry in entries], self.schema)
        with self._lock():
            snapshot = self.table.snapshot()
            if snapshot and len(snapshot.files) >= _COMPACT_AT:
                self.table.write(pa.concat_tables([self._all(), rows]), overwrite=True)
            else:
                self.table.write(rows)

    def remove(self, where: pc.Expression) -> None:
        with self._lock():
            self.table.write(self._all().filter(where.is_null() | ~where), overwrite=True)

    def _all(self) -> pa.Table:
        snapshot = self.table.snapshot()
        if snapshot is not self._cached[0]:
            parts = [_read(file).cast(self.schema) for file in snapshot.files] if snapshot else []
            self._cached = (snapshot, pa.concat_tables([self.schema.empty_table(), *parts]).combine_chunks())
        return self._cached[1]


class Ops:
    """`loaders` opens each table, by name, where a host such as Dagster supplies them as resources."""

    NAMES = ("tracker", "audit", "reconciliation")

    def __init__(self, storage: Storage, loaders: Mapping[str, Callable[[], DeltaTable]] | None = None):
        loader = (loaders or {}).get
        self.tracker = Log(storage, "tracker", TrackerEntry, loader("tracker"))
        self.audit = Log(storage, "audit", AuditEntry, loader("audit"))
        self.reconciliation = Log(storage, "reconciliation", ReconciliationEntry, loader("reconciliation"))
