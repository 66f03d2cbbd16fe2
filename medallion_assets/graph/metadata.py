"""What the UI shows about an asset and its checks."""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

from dagster import (
    MetadataValue,
    TableColumn,
    TableColumnDep,
    TableColumnLineage,
    TableMetadataValue,
    TableRecord,
    TableSchema,
)

from certification.records import Balance
from certification.values import plain
from medallion_assets.controls.measurement import Measurement
from medallion_assets.graph.asset_keys import key_of
from medallion_assets.lakehouse.workspace import Version
from medallion_assets.pipelines.dataset_pipeline import BaseIngestionPipeline


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> TableMetadataValue:
    records = [TableRecord(dict(zip(header, map(_cell, row), strict=True))) for row in rows]
    return MetadataValue.table(records, TableSchema([TableColumn(name) for name in header]))


def _cell(value: object) -> str:
    """As text, since the browser would round a long number."""
    return plain(value) if isinstance(value, Decimal) else "" if value is None else str(value)


def balance(measurement: Measurement | None) -> dict[str, TableMetadataValue]:
    if not measurement or not (lines := measurement.balances):
        return {}
    dispositions = list(Balance.model_fields)
    return {
        "balance": table(
            ["of", "in", *dispositions[1:]],
            ([name, *(getattr(b, f) for f in dispositions)] for name, b in lines.items()),
        )
    }


def of_version(pipeline: BaseIngestionPipeline[Any], version: Version) -> dict[str, object]:
    notes = pipeline.dataset.column_descriptions
    columns = [TableColumn(name, kind, notes.get(name) or None) for name, kind in version.columns.items()]
    origins = pipeline.column_origins(version)
    lineage = {
        name: [TableColumnDep(key_of(t), c) for t, c in sorted(found)]
        for name, found in origins.items()
        if found
    }
    return {
        "dagster/table_name": pipeline.name,
        "dagster/row_count": version.rows,
        "dagster/column_schema": TableSchema(columns),
        "dagster/column_lineage": TableColumnLineage(lineage),
        "delta_version": version.pin.version,
        "table_id": version.pin.id,
    }
