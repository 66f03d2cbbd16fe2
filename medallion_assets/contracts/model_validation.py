"""Faults in models: in their SQL, in their balances, and between the two."""

from collections.abc import Iterator

from medallion_assets.contracts import known_types, validation
from medallion_assets.contracts.balance_suggestions import suggested_balance
from medallion_assets.contracts.faults import Fault, Found, Keys, nearest
from medallion_assets.contracts.known_types import Datasets
from medallion_assets.contracts.model_datasets import ModelDataset, SqlModel
from medallion_assets.contracts.model_spec import InputBalance
from medallion_assets.contracts.sql import query_checks
from medallion_assets.contracts.sql.queries import table_name
from medallion_assets.contracts.validation import check_names, check_row_sql, repeated

_UNDER = ("model",)
_NO_BALANCE = "a model needs a balance, which says what must come through it."
_BRONZE = "is in Bronze, which also holds replaced and withdrawn rows. Read its Silver dataset."


def check_model(model: ModelDataset, datasets: Datasets) -> Iterator[Fault]:
    if not model.spec.balances:
        example = "{input: main.risk.loans_silver, by: {day: day}, amounts: {principal: principal}}"
        yield from model.place.faults(
            [(("balances",), f"{_NO_BALANCE} Write one such as {example}.")], _UNDER
        )
        return
    yield from model.place.faults(_keys(model, datasets), _UNDER)


def check_sql_model(model: SqlModel, datasets: Datasets) -> Iterator[Fault]:
    types = {name: known_types.column_types(datasets[name], datasets) for name in model.columns.tables}
    yield from model.code.faults(query_checks.faults(model.query, known_types.in_query(types.values())))
    yield from model.code.faults(model.columns.faults())
    for name in repeated(model.known_columns or ()):
        message = f"the result has two columns called {name}. Rename one, or leave it out."
        yield from model.code.faults(iter([(model.query.line_of(model.query.tree.selects[0]), message)]))
    if model.spec.balances:
        yield from model.place.faults(_keys(model, datasets), _UNDER)
    else:
        yield from model.place.faults([(("balances",), _NO_BALANCE)], _UNDER)


def check_tables(model: SqlModel, datasets: Datasets) -> Iterator[Fault]:
    """Each table that the SQL names is one of the project's, and has a balance or is a lookup."""
    first_mentions = {table_name(table): table for table in reversed(model.query.mentions)}
    for name, table in first_mentions.items():
        if name not in datasets:
            message = _unknown_table(name, datasets)
        elif name == model.name:
            message = "a model can't read itself. Its rows follow from its inputs alone."
        elif datasets[name].stage == "bronze":
            message = f"{name} {_BRONZE}"
        elif name not in model.inputs:
            message = (
                f"{name} has no balance and is no lookup. If it only adds columns, list it under `lookups`. "
                f"Else the column lineage suggests this balance: {suggested_balance(model, name, datasets)}"
            )
        elif name in model.spec.lookups and not model.spec.balances:
            balance = suggested_balance(model, name, datasets)
            message = f"if the rows of {name} must come through, give it this balance: {balance}"
        else:
            continue
        yield from model.code.faults(iter([(model.query.line_of(table), message)]))


def _unknown_table(name: str, datasets: Datasets) -> str:
    if full_name := next((each for each in datasets if each.endswith(f".{name}")), None):
        return f"name a table by its three parts, as in {full_name}."
    return f"there is no dataset {name!r}. {nearest(name, datasets)}"


def warnings(model: SqlModel) -> Iterator[Fault]:
    """The project must have no faults."""
    found: list[tuple[Keys, str]] = []
    # No fault, so that the run can show which groups and how much money the SQL has lost.
    for keys, name in _inputs(model):
        if name not in model.query.tables:
            found.append((keys, f"the SQL does not read {name}."))
    if model.spec.incremental_by and model.known_columns and (mixing := model.mixing(model.columns)):
        found.append((("incremental_by",), mixing_advice(mixing)))
    yield from model.place.faults(found, _UNDER)


def mixing_advice(mixing: str) -> str:
    return f"rows of different groups may meet in {mixing}, so each run computes all groups again."


def _inputs(model: ModelDataset) -> Iterator[tuple[Keys, str]]:
    for index, balance in enumerate(model.spec.balances):
        yield ("balances", index, "input"), balance.input
    for index, name in enumerate(model.spec.lookups):
        yield ("lookups", index), name


def _keys(model: ModelDataset, datasets: Datasets) -> Found:
    spec = model.spec
    for keys, name in _inputs(model):
        if datasets[name].stage == "bronze":
            yield keys, f"{name} {_BRONZE}"
    for name in spec.history:
        if name not in model.inputs:
            yield ("history",), f"{name} is no input of this model. {nearest(name, model.inputs)}"
        elif not datasets[name].keeps_history:
            yield ("history",), f"{name} keeps no history. Take it out, or make it scd2."
    for keys, name in spec.named_columns():
        yield from check_names(keys, [name], model.known_columns)
    for index, balance in enumerate(spec.balances):
        yield from _balance(("balances", index), balance, model, datasets)
    yield from validation.check_rules(spec.quality, validation.RuleScope(model.known_columns, datasets))


def _balance(keys: Keys, balance: InputBalance, model: ModelDataset, datasets: Datasets) -> Found:
    in_model = known_types.in_table(known_types.column_types(model, datasets))
    yield from check_row_sql((*keys, "where"), balance.where, model.known_columns, in_model)
    source = datasets[balance.input]
    in_input = known_types.in_table(known_types.column_types(source, datasets))
    for key in ("less", "by", "amounts"):
        for name, sql in getattr(balance, key).items():
            yield from check_row_sql((*keys, key, name), sql, source.known_columns, in_input)
    for name in repeated([*balance.by, *balance.amounts]):
        yield keys, f"{name} stands twice under `by` and `amounts`. Keep one."
    by = {name.lower() for name in balance.by}
    for name in model.spec.incremental_by:
        if name.lower() not in by:
            yield (*keys, "by"), f"incremental_by names {name}, so each balance needs it here. Add it."
