"""The quarantine table beside each Bronze and Silver table."""

from collections.abc import Iterable

import pyarrow as pa

from medallion_assets.contracts.datasets import LINEAGE, Dataset
from medallion_assets.contracts.sql.quoting import as_json, names
from medallion_assets.lakehouse.workspace import Workspace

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
