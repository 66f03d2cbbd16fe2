"""What the UI shows about a dataset or a report."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

from dagster import (
    MarkdownMetadataValue,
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
from medallion_assets.assurance.escapes import printable
from medallion_assets.contracts.project import Project
from medallion_assets.controls.measurement import GateEvidence, Measurement
from medallion_assets.graph.asset_keys import key_of
from medallion_assets.lakehouse.workspace import Version, Workspace
from medallion_assets.pipelines.dataset_pipeline import BaseIngestionPipeline
from medallion_assets.pipelines.kinds import dataset_pipeline

_ENTRIES_SHOWN = 8
_VISIBLE_CHARACTERS = 38  # Of a value in the Overview, on a screen of 1280 pixels.
# What could make a link, a picture, a heading or an emphasis. Backticks only set a command as code.
_MARKDOWN = re.compile(r"[\[<*~@\n]|(?<!\w)_.*_(?!\w)|://|www\.")


def description(text: str) -> str:
    """For the UI, which takes it for Markdown. If any of it could be, it is set as a block of code."""
    text = printable(text)
    if _MARKDOWN.search(text):
        return textwrap.indent(text, "    ")
    return text


def paragraph(text: str) -> MarkdownMetadataValue:
    """Text in short lines, since the UI makes every value as wide as the widest, which a hash is.

    It is indented as a block of code, in which Markdown interprets nothing.
    """
    lines = textwrap.fill(printable(text), _VISIBLE_CHARACTERS, break_on_hyphens=False)
    return MetadataValue.md(textwrap.indent(lines, "    "))


def numbered(name: str, texts: Iterable[str]) -> dict[str, str]:
    """An entry for each of the first few texts, as `finding 1`."""
    texts = list(texts)
    entries = {f"{name} {number}": text for number, text in enumerate(texts[:_ENTRIES_SHOWN], start=1)}
    if hidden := len(texts) - len(entries):
        entries[f"more {name}s"] = f"The certificate's page has {hidden} more."
    return entries


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> TableMetadataValue:
    records = []
    for row in rows:
        cells = {name: _cell(value) for name, value in zip(header, row, strict=True)}
        records.append(TableRecord(cells))
    return MetadataValue.table(records, TableSchema([TableColumn(name) for name in header]))


def of_materialization(workspace: Workspace, evidence: GateEvidence, prefix: str | None) -> dict[str, Any]:
    """The metadata of the dataset or report that the evidence is about. Empty if it was never built."""
    if evidence.name not in workspace.project.datasets:
        return _of_report(workspace.project, evidence.name)
    version = workspace.version(evidence.name)
    if not version:
        return {}
    return _of_version(dataset_pipeline(workspace, evidence.name), version, prefix) | _balance(
        evidence.balanced
    )


def _cell(value: object) -> str:
    """As text, since the browser would round a long number."""
    if value is None:
        return ""
    if isinstance(value, Decimal):
        return plain(value)
    return printable(str(value))


def _of_report(project: Project, name: str) -> dict[str, Any]:
    files = project.products[name.removeprefix("report.")].consumer.files
    rows = [(audience, project.redact(file)) for audience, file in files.items()]
    return {"files": table(["Audience", "File"], rows)}


def _of_version(pipeline: BaseIngestionPipeline[Any], version: Version, prefix: str | None) -> dict[str, Any]:
    descriptions = pipeline.dataset.column_descriptions
    columns = [
        TableColumn(name, column_type, descriptions.get(name) or None)
        for name, column_type in version.columns.items()
    ]
    lineage = {}
    for name, origins in pipeline.column_origins(version).items():
        if origins:
            lineage[name] = [
                TableColumnDep(key_of(dataset, prefix), column) for dataset, column in sorted(origins)
            ]
    return {
        "dagster/table_name": pipeline.name,
        "dagster/row_count": version.rows,
        "dagster/column_schema": TableSchema(columns),
        "dagster/column_lineage": TableColumnLineage(lineage),
        "delta_version": version.pin.version,
        "table_id": version.pin.id,
    }


def _balance(measurement: Measurement | None) -> dict[str, Any]:
    """Where the rows and each amount went."""
    if not measurement or not measurement.balances:
        return {}
    dispositions = [name for name in Balance.model_fields if name != "incoming"]
    rows = []
    for name, balance in measurement.balances.items():
        outgoing = [getattr(balance, disposition) for disposition in dispositions]
        rows.append([name, balance.incoming, *outgoing])
    return {"balance": table(["of", "in", *dispositions], rows)}
