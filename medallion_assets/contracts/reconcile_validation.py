"""Faults in reconciliations, and in the products that name them."""

from collections.abc import Iterator, Mapping

from medallion_assets.contracts import known_types
from medallion_assets.contracts.datasets import Dataset
from medallion_assets.contracts.faults import Fault, Found, YamlPlace, nearest
from medallion_assets.contracts.product import ProductSpec
from medallion_assets.contracts.reconcile_spec import Side
from medallion_assets.contracts.reconciled import RESULT_COLUMNS, Reconciled
from medallion_assets.contracts.selection import Inventory
from medallion_assets.contracts.sql import expressions
from medallion_assets.contracts.validation import check_names, check_row_sql, check_sql, repeated


def check_reconciled(dataset: Reconciled, datasets: Mapping[str, Dataset]) -> Iterator[Fault]:
    spec = dataset.spec
    found = list(_group_names(spec.left, spec.right))
    for name, side in dataset.sides.items():
        found += _side(name, side, datasets[side.table])
        found += _expressions(name, side, datasets)
    # This parses the expressions, and so needs them sound.
    if not found and _meaning(spec.left) == _meaning(spec.right):
        message = "both sides are the same, so they can never differ. Compare with another table or amount."
        found.append((("right",), message))
    yield from dataset.place.faults(found, ("reconcile",))


def check_listed(product: ProductSpec, place: YamlPlace, datasets: Mapping[str, Dataset]) -> Iterator[Fault]:
    yield from place.faults(_listed(product, Inventory(datasets, {})))


def listing_warnings(
    product: ProductSpec, place: YamlPlace, datasets: Mapping[str, Dataset]
) -> Iterator[Fault]:
    if product.mart in datasets:
        messages = unrelated(Inventory(datasets, {}), product)
        yield from place.faults((("reconciliations",), message) for message in messages)


def unrelated(inventory: Inventory, product: ProductSpec) -> Iterator[str]:
    """A sentence about each of the product's reconciliations that says nothing about its figures."""
    behind_mart = set(inventory.upstream(product.mart))
    for reconciled in inventory.reconciliations_of(product):
        if behind_mart.isdisjoint(inventory.upstream(reconciled.name)):
            yield (
                f"{reconciled.name} reads no table that {product.mart} is made from, "
                "so it says nothing about the report's figures."
            )


def _listed(product: ProductSpec, inventory: Inventory) -> Found:
    seen = set()
    for index, word in enumerate(product.reconciliations):
        keys = ("reconciliations", index)
        names = [each.name for each in inventory.reconciliations_called(word)]
        if not names:
            known = [each.spec.name for each in inventory.of_kind(Reconciled)]
            yield keys, f"there is no reconciliation {word!r}. {nearest(word, known)}"
        elif len(names) > 1:
            yield keys, f"more than one reconciliation is called {word!r}. Write {' or '.join(names)}."
        elif names[0] in seen:
            yield keys, f"{names[0]} is listed twice. Remove one."
        else:
            seen.add(names[0])


def _group_names(left: Side, right: Side) -> Found:
    on_left = {name.lower() for name in left.by}
    on_right = {name.lower() for name in right.by}
    for name in sorted(on_left - on_right):
        yield ("right", "by"), f"the left side has {name}, and this one does not. Give both the same names."
    for name in sorted(on_right - on_left):
        yield ("left", "by"), f"the right side has {name}, and this one does not. Give both the same names."


def _side(name: str, side: Side, table: Dataset) -> Found:
    if table.stage == "bronze":
        yield (name, "table"), f"{table.name} is Bronze, which holds every delivery. Name Silver or Gold."
    for column in repeated(side.by):
        yield (name, "by"), f"two columns are called {column}. Rename one."
    for column in side.by:
        if column.lower() in RESULT_COLUMNS:
            yield (name, "by", column), f"the result has a column {column.lower()} of its own. Rename this."


def _expressions(name: str, side: Side, datasets: Mapping[str, Dataset]) -> Found:
    table = datasets[side.table]
    known = table.known_columns
    type_of = known_types.in_table(known_types.column_types(table, datasets))
    for column, text in side.by.items():
        yield from check_row_sql((name, "by", column), text, known, type_of)
    for index, text in enumerate(side.filters):
        yield from check_row_sql((name, "filters", index), text, known, type_of)

    keys = (name, "amount")
    if faults := list(check_sql(keys, side.amount, type_of, aggregate=True)):
        yield from faults
        return
    yield from check_names(keys, sorted(expressions.column_names(side.amount)), known)
    for read in expressions.columns(side.amount):
        if not expressions.is_aggregated(read):
            yield keys, f"{read.name!r} stands outside the aggregate. Move it inside."


def _meaning(side: Side) -> object:
    """The same for two sides that differ only in order, spacing and letter case."""
    by = {name.lower(): _normalised(text) for name, text in side.by.items()}
    return side.table, _normalised(side.amount), by, set(map(_normalised, side.filters))


def _normalised(text: str) -> str:
    return expressions.parse(text).unnest().sql(normalize=True, identify=True, comments=False)
