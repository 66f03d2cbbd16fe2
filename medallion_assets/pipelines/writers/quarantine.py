"""The quarantine table beside each Bronze and Silver table."""

from collections.abc import Collection, Iterable, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from medallion_assets.contracts.datasets import LINEAGE, Dataset
from medallion_assets.contracts.sql.quoting import as_json, names
from medallion_assets.lakehouse.deliveries import TrackerState
from medallion_assets.lakehouse.workspace import Workspace
from resources.repository.delta import DeltaRepository

_LONGEST_VALUE = 80
_ARROW = {
    "string": pa.string(),
    "bigint": pa.int64(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us", "UTC"),
}
_REASON = pa.struct({"column": pa.string(), "value": pa.string(), "reason": pa.string()})
SCHEMA = pa.schema(
    {name: _ARROW[kind] for name, kind in LINEAGE.items()}
    | {"_raw": pa.string(), "_reasons": pa.list_(_REASON), "_values": pa.string()}
)


def columns(reasons: str, values: Iterable[str]) -> str:
    """The select list of quarantined rows. `_values` keeps what could be typed, such as the row's key."""
    return f"{names(LINEAGE)}, _raw, {reasons} AS _reasons, {as_json(values)} AS _values"


def clear(workspace: Workspace, dataset: Dataset) -> None:
    """Leaves an empty table, which can be queried like any other."""
    table = workspace.quarantine(dataset)
    snapshot = table.snapshot()
    if snapshot is None or snapshot.files:
        table.overwrite_arrow(SCHEMA.empty_table(), workspace.retention)


def open_rows(
    table: DeltaRepository, tracker: TrackerState, file: str | None = None, rows: Collection[int] = ()
) -> pa.Table:
    """The quarantined rows of a Bronze table that nothing has closed. `file` and `rows` narrow them."""
    wanted = pc.scalar(False)
    for delivery in tracker.live:
        if delivery.open_rows and file in (None, delivery.file):
            closed = pa.array(delivery.replayed | delivery.dismissed, pa.int64())
            wanted |= (pc.field("_delivery_id") == delivery.id) & ~pc.field("_source_row").isin(closed)
    if rows:
        wanted &= pc.field("_source_row").isin(list(rows))
    snapshot = table.snapshot()
    return snapshot.arrow(where=wanted) if snapshot else SCHEMA.empty_table()


def in_words(reasons: Iterable[Mapping[str, str | None]]) -> str:
    """A row's `_reasons` for a message, each as its column, its value and what is wrong."""
    sentences = []
    for reason in reasons:
        value = reason.get("value")
        shown = repr(value[:_LONGEST_VALUE]) if value else None
        sentences.append(" ".join(word for word in (reason.get("column"), shown, reason["reason"]) if word))
    return "; ".join(sentences)
