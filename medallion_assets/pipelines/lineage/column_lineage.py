"""Which input columns each column is made from, and which decide what rows there are.

A column is named only if its table is known to have it. What can't be known is left out.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from medallion_assets.contracts.datasets import Bronze, ContractedDataset, Dataset, Gold, Silver, data_columns
from medallion_assets.contracts.grain import alias_of
from medallion_assets.contracts.project import Project
from medallion_assets.contracts.quality import References
from medallion_assets.contracts.reconciled import Reconciled
from medallion_assets.contracts.semantic_spec import Dimension, Measure
from medallion_assets.contracts.sql import expressions
from medallion_assets.contracts.sql.query_columns import ColumnOrigins
from medallion_assets.lakehouse.workspace import Version
from medallion_assets.pipelines.lineage.dataset_names import DatasetName
from medallion_assets.pipelines.lineage.facets import Document, facet
from medallion_assets.semantics.report import Report, heading

Origins = set[tuple[str, str]]
Influence = tuple[Literal["FILTER", "JOIN", "GROUP_BY"], Origins]
"""Columns that decide which rows a dataset has, and how they do."""


@dataclass(frozen=True)
class KnownInput:
    name: DatasetName
    columns: Mapping[str, str]
    """As it spells them, by their names in lower case."""


def column_lineage(
    origins: ColumnOrigins, influences: Iterable[Influence], inputs: Mapping[str, KnownInput]
) -> Document:
    """The facet, or none if nothing is known."""
    fields = {}
    for column, read in origins.items():
        if input_fields := _input_fields(read, inputs):
            fields[column] = {"inputFields": input_fields}

    indirect: list[Document] = []
    for subtype, read in influences:
        for input_field in _input_fields(read, inputs):
            entry = input_field | {"transformations": [{"type": "INDIRECT", "subtype": subtype}]}
            if entry not in indirect:
                indirect.append(entry)
    if not fields and not indirect:
        return {}
    return facet("columnLineage", fields=fields, dataset=indirect)


def _input_fields(read: Origins, inputs: Mapping[str, KnownInput]) -> list[Document]:
    found = []
    for table, column in sorted({(table, column.lower()) for table, column in read}):
        known = inputs.get(table)
        if known and column in known.columns:
            found.append(known.name._asdict() | {"field": known.columns[column]})
    return found


def source_columns(bronze: Bronze, version: Version) -> dict[str, str]:
    """The field of the source behind each of Bronze's columns, by the column's name in lower case."""
    declared = {name.lower(): column for name, column in bronze.declared.items()}
    fields = {}
    for name in data_columns(version.columns):
        column = declared.get(name.lower())
        if name == "_rescued":
            continue
        # A table has names of its own, which other tools use too. It may have had any of these.
        if column and (column.aliases or column.position) and not bronze.contract.reads_files:
            continue
        fields[name.lower()] = column.path if column and column.path else name
    return fields


def influences(
    project: Project, dataset: Dataset, origins: ColumnOrigins, inputs: Mapping[str, KnownInput]
) -> Iterator[Influence]:
    """Those that the YAML states. The conditions within a model's code are not followed."""
    if isinstance(dataset, ContractedDataset):
        yield from _contract_influences(project, dataset, origins)
    elif isinstance(dataset, Gold):
        yield from _gold_influences(dataset, inputs)
    elif isinstance(dataset, Reconciled):
        for side in dataset.sides.values():
            for sql in side.filters:
                yield "FILTER", {(side.table, name) for name in expressions.column_names(sql)}
    if isinstance(dataset, Gold | Reconciled):
        for key in dataset.keys:
            yield "GROUP_BY", origins[key]


def _contract_influences(
    project: Project, dataset: ContractedDataset, origins: ColumnOrigins
) -> Iterator[Influence]:
    by_name = {name.lower(): read for name, read in origins.items()}

    def behind(names: Iterable[str]) -> Origins:
        """Silver's rules and SQL may use a column's name here, or its name in Bronze."""
        found: Origins = set()
        for name in names:
            found |= by_name.get(name.lower(), {(source, name) for source in dataset.inputs})
        return found

    if isinstance(dataset, Silver):
        for sql in filter(None, (dataset.target.filter, dataset.target.delete_when)):
            yield "FILTER", behind(expressions.column_names(sql))
    for rule in dataset.contract.quality:
        if isinstance(rule, References) and rule.on_failure != "warn":
            table = project.datasets[rule.table.lower()]
            yield "JOIN", behind(rule.subject) | {(table.name, name) for name in rule.referenced(table.keys)}


def _gold_influences(gold: Gold, inputs: Mapping[str, KnownInput]) -> Iterator[Influence]:
    spec = gold.spec
    scope = {alias: list(inputs[table].columns) for alias, table in spec.tables.items() if table in inputs}

    def read_by(sql: str) -> Origins:
        return {(spec.tables[alias_of(column, scope)], column.name) for column in expressions.columns(sql)}

    for join in spec.joins:
        yield "JOIN", read_by(join.matching)
    for sql in spec.filters:
        yield "FILTER", read_by(sql)


def report_origins(report: Report, audience: str) -> ColumnOrigins:
    """For each heading of the audience's file, or for each cell that its template has filled."""
    shown = report.fields(audience)
    template = report.product.consumer.template
    if template is None:
        is_summed = report.is_coarser_than_mart()
        return {heading(field): _in_mart(report, field, is_summed=is_summed) for field in shown}

    origins = {}
    for address, cell in template.cells.items():
        measure = report.measure(cell.measure)
        if measure in shown:
            origins[address] = _in_mart(report, measure, is_summed=True)
    return origins


def _in_mart(report: Report, field: Dimension | Measure, *, is_summed: bool) -> Origins:
    """Over several rows, a measure that does not add up is worked out from the tables behind the mart."""
    if isinstance(field, Dimension) or not is_summed:
        return {(report.mart.name, field.name)}
    parts = [report.measure(name) for name in field.ratio or [field.name]]
    if all(part.expression and expressions.is_additive(part.expression) for part in parts):
        return {(report.mart.name, part.name) for part in parts}
    return set()


def audience_influences(report: Report, audience: str) -> Iterator[Influence]:
    if sql := report.product.consumer.audiences[audience].rows:
        yield "FILTER", {(report.mart.name, name) for name in expressions.column_names(sql)}
