"""What the UI shows about an asset and its checks."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal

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
from medallion_assets.contracts.lineage import Bronze, Dataset, Gold, Silver, data_columns
from medallion_assets.controls.measurement import Measurement
from medallion_assets.graph.keys import key_of
from medallion_assets.sql import expressions, grain
from medallion_assets.workspace import Version, Workspace

Origins = dict[str, set[tuple[str, str]]]


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> TableMetadataValue:
    records = [TableRecord(dict(zip(header, map(_cell, row), strict=True))) for row in rows]
    return MetadataValue.table(records, TableSchema([TableColumn(name) for name in header]))


def _cell(value: object) -> str:
    """As text, since the browser would round a long number."""
    return plain(value) if isinstance(value, Decimal) else "" if value is None else str(value)


def balance(measurement: Measurement | None) -> dict[str, TableMetadataValue]:
    if not measurement or not (lines := measurement.balances):
        return {}
    fates = list(Balance.model_fields)
    return {
        "balance": table(
            ["of", "in", *fates[1:]], ([name, *(getattr(b, f) for f in fates)] for name, b in lines.items())
        )
    }


def of_version(workspace: Workspace, dataset: Dataset, version: Version) -> dict[str, object]:
    notes = _descriptions(dataset)
    columns = [TableColumn(name, kind, notes.get(name) or None) for name, kind in version.columns.items()]
    origins = _origins(workspace, dataset, version)
    lineage = {
        name: [TableColumnDep(key_of(t), c) for t, c in sorted(found)]
        for name, found in origins.items()
        if found
    }
    return {
        "dagster/table_name": dataset.name,
        "dagster/row_count": version.rows,
        "dagster/column_schema": TableSchema(columns),
        "dagster/column_lineage": TableColumnLineage(lineage),
        "delta_version": version.pin.version,
        "table_id": version.pin.id,
    }


def _descriptions(dataset: Dataset) -> Mapping[str, str | None]:
    if isinstance(dataset, Gold):
        return {
            field.name: field.description or field.label
            for field in (*dataset.spec.dimensions, *dataset.spec.measures)
        }
    if isinstance(dataset, Silver):
        return {dataset.renamed(name): column.description for name, column in dataset.declared.items()}
    return {name: column.description for name, column in dataset.contract.columns.items()}


def _origins(workspace: Workspace, dataset: Dataset, version: Version) -> Origins:
    """The upstream columns that each column is made from."""
    if isinstance(dataset, Bronze):
        return {name: {(dataset.upstream or dataset.landing, name)} for name in data_columns(version.columns)}
    if isinstance(dataset, Gold):
        return dict(_gold_origins(workspace, dataset))
    old = {new: name for name, new in dataset.target.rename.items()}
    origins = {name: {(dataset.source.name, old.get(name, name))} for name in data_columns(version.columns)}
    for name, sql in dataset.target.derived.items():
        read = expressions.column_names(sql)
        origins[name] = {
            origin for each in read for origin in origins.get(each, {(dataset.source.name, each)})
        }
    return origins


def _gold_origins(workspace: Workspace, gold: Gold) -> Iterator[tuple[str, set[tuple[str, str]]]]:
    tables = gold.spec.tables
    scope = {
        alias: found.columns if (found := workspace.version(name)) else None for alias, name in tables.items()
    }
    texts = {each.name: each.expression for each in gold.spec.dimensions}
    texts |= {each.name: each.expression or "" for each in gold.spec.measures}
    parts = {measure.name: measure.ratio for measure in gold.spec.measures}
    for name in texts:
        read = (column for part in parts.get(name) or [name] for column in expressions.columns(texts[part]))
        yield name, {(tables[grain.alias_of(column, scope)], column.name) for column in read}
