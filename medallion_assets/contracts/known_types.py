"""The types of a dataset's columns, as far as its YAML tells them, and the zone of its timestamps."""

from collections.abc import Iterable, Mapping

from sqlglot import exp

from medallion_assets.contracts import grain
from medallion_assets.contracts.datasets import LINEAGE, ContractedDataset, Dataset, Gold, Silver
from medallion_assets.contracts.model_datasets import ModelDataset, SqlModel
from medallion_assets.contracts.semantic_spec import Dimension, Measure, Semantics
from medallion_assets.contracts.sql import clock_reads, expressions, local_times
from medallion_assets.contracts.sql.expressions import TypeOf

Datasets = Mapping[str, Dataset]


def column_types(dataset: Dataset, datasets: Datasets) -> dict[str, str]:
    """By name in lower case. Of a calculated column, only whether it holds times is known."""
    if isinstance(dataset, Gold):
        type_of = in_spec(dataset.spec, datasets)
        fields: list[Dimension | Measure] = [*dataset.spec.dimensions, *dataset.spec.measures]
        return {field.name.lower(): _calculated_type(field.expression, type_of) for field in fields}
    if isinstance(dataset, SqlModel):
        return _passed_through(dataset, datasets)
    if not isinstance(dataset, ContractedDataset):
        return {}
    types = LINEAGE | {name.lower(): column.type for name, column in dataset.declared.items()}
    if isinstance(dataset, Silver):
        types |= {dataset.renamed(name).lower(): kind for name, kind in types.items()}
        for name, text in dataset.target.derived.items():
            types[name.lower()] = _calculated_type(text, in_table(types))
        if dataset.keeps_history:
            types["_valid_from"] = types["_valid_to"] = _validity_type(dataset, types)
    return types


def in_table(types: Mapping[str, str]) -> TypeOf:
    """For an expression over one table. `types` has names in lower case."""
    return lambda column: types.get(column.parts[0].name.lower())


def in_tables(types: Mapping[str, Mapping[str, str]]) -> TypeOf:
    """For an expression over several, by their aliases."""
    return lambda column: types.get(grain.alias_of(column, types), {}).get(column.name.lower())


def in_query(tables: Iterable[Mapping[str, str]]) -> TypeOf:
    """For a model's SQL, by the column's name alone. One that the query works out itself may hold dates."""
    types = {name.lower(): kind for table in tables for name, kind in table.items()}
    return lambda column: types.get(column.name.lower(), "date")


def in_spec(spec: Semantics, datasets: Datasets) -> TypeOf:
    return in_tables({alias: column_types(datasets[name], datasets) for alias, name in spec.tables.items()})


def zone_of(spec: Semantics, datasets: Datasets) -> str | None:
    """The zone in which a spec reads timestamps: its own, or else that of the first Gold input with one."""
    zones = [spec.timezone, *(stored_zone(datasets[name], datasets) for name in spec.inputs)]
    return next(filter(None, zones), None)


def stored_zone(dataset: Dataset, datasets: Datasets) -> str | None:
    """The zone whose local times its timestamps are. None where they are instants."""
    if isinstance(dataset, ModelDataset):
        return next(filter(None, (stored_zone(datasets[name], datasets) for name in dataset.inputs)), None)
    return zone_of(dataset.spec, datasets) if isinstance(dataset, Gold) else None


def _passed_through(model: SqlModel, datasets: Datasets) -> dict[str, str]:
    """A column that has the name of one that it is made from is taken to have its type too."""
    in_inputs = {name: column_types(datasets[name], datasets) for name in model.inputs if name in datasets}
    types = {}
    for name, origins in model.columns.origins.items():
        for table, column in origins:
            if column == name and name in in_inputs.get(table, {}):
                types[name] = in_inputs[table][name]
    return types


def _validity_type(silver: Silver, types: Mapping[str, str]) -> str:
    if silver.target.sequence_by:
        return types.get(silver.target.sequence_by[0].lower(), "")
    return "date" if silver.source.contract.as_of else "timestamp"


def _calculated_type(text: str | None, type_of: TypeOf) -> str:
    try:
        tree = expressions.parse(text or "NULL")
    except ValueError:  # It has a fault of its own.
        return ""
    if isinstance(tree, exp.Column):
        return type_of(tree) or ""
    if local_times.is_instant(tree, type_of):
        return "timestamp"
    return "date" if clock_reads.may_be_a_time(tree, type_of) else ""
