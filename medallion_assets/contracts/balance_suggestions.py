"""Drafts a model's balance from its column lineage, for `assay validate` to print."""

from sqlglot import exp

from medallion_assets.contracts import known_types
from medallion_assets.contracts.datasets import CURRENCY_NAMES
from medallion_assets.contracts.known_types import Datasets
from medallion_assets.contracts.model_datasets import SqlModel


def suggested_balance(model: SqlModel, table: str, datasets: Datasets) -> str:
    """As YAML on one line: the table's money that reaches the model, by its dates and currencies."""
    types = known_types.column_types(datasets[table], datasets)
    currencies = {*CURRENCY_NAMES, *(name.lower() for name in datasets[table].currencies.values())}
    by = {}
    amounts = {}
    for name, origins in model.columns.origins.items():
        own = [column for origin, column in origins if origin == table]
        if len(own) != 1 or name.startswith("_"):
            continue
        kind = types.get(own[0], "")
        if kind == "date" or own[0] in currencies:
            by[name] = own[0]
        elif kind.startswith("decimal"):
            amounts[name] = own[0]
    parts = [f"input: {table}"]
    if by:
        parts.append(f"by: {_mapping(by)}")
    if amounts:
        parts.append(f"amounts: {_mapping(_least_mixed(amounts, model))}")
    if model.query.tree.find(exp.Group) and amounts:
        parts.append("rows: false")
    return "{" + ", ".join(parts) + "}"


def _least_mixed(amounts: dict[str, str], model: SqlModel) -> dict[str, str]:
    """Of the columns that are made from one amount, keeps the one into which the least else goes."""
    from_most_mixed = sorted(amounts, key=lambda name: -len(model.columns.origins[name]))
    kept = {amounts[name]: name for name in from_most_mixed}
    return {name: column for name, column in amounts.items() if kept[column] == name}


def _mapping(columns: dict[str, str]) -> str:
    return "{" + ", ".join(f"{name}: {column}" for name, column in columns.items()) + "}"
