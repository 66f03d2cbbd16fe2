"""Faults in Gold datasets, metric contracts and products."""

from collections.abc import Iterator, Mapping
from decimal import Decimal, InvalidOperation

from sqlglot import exp

from medallion_assets.contracts.faults import Fault, Keys, Place, nearest
from medallion_assets.contracts.lineage import Dataset, Gold, Silver
from medallion_assets.contracts.product import Product
from medallion_assets.contracts.semantic import Join, MetricContract, Semantics
from medallion_assets.contracts.validation import (
    Found,
    Known,
    check_names,
    check_row_sql,
    check_sql,
    known_columns,
    placed,
    repeated,
)
from medallion_assets.sql import expressions, grain

Scope = Mapping[str, Known]


def check_gold(gold: Gold, datasets: Mapping[str, Dataset]) -> Iterator[Fault]:
    spec, scope = gold.spec, _scope(gold.spec, datasets)
    places: dict[str, Keys] = {name: ("measure_refs", at) for at, name in enumerate(spec.measure_refs)}
    places |= {measure.name: ("shared_measures", at) for at, measure in enumerate(spec.shared_measures)}
    own = [measure for measure in spec.measures if measure.name not in places]
    places |= {measure.name: ("measures", at) for at, measure in enumerate(own)}
    found = list(_semantics(spec, datasets, places))
    for index, control in enumerate(spec.controls):
        keys = ("controls", index)
        found += check_row_sql((*keys, "sql"), control.sql, known_columns(gold))
        found += _scoped((*keys, "source"), control.source, scope, aggregate=True)
        found += _scoped((*keys, "target"), control.target, {spec.name: known_columns(gold)}, aggregate=True)
    found += [(("controls",), f"{name} stands twice.") for name in repeated(c.name for c in spec.controls)]
    yield from placed(gold.place, ("semantic_spec",), found)


def check_metric(contract: MetricContract, place: Place, datasets: Mapping[str, Dataset]) -> Iterator[Fault]:
    tables = [(("source_table",), contract.source)]
    if unknown := [
        (keys, f"there is no dataset {name}. {nearest(name, datasets)}")
        for keys, name in (
            *tables,
            *((("joins", at), join.dataset) for at, join in enumerate(contract.joins)),
        )
        if name not in datasets
    ]:
        yield from placed(place, (), unknown)
        return
    places: dict[str, Keys] = {measure.name: ("measures", at) for at, measure in enumerate(contract.measures)}
    yield from placed(place, (), _semantics(contract, datasets, places))
    yield from placed(place, (), _grain_and_figures(contract))


def check_product(
    product: Product, place: Place, datasets: Mapping[str, Dataset], metrics: Mapping[str, MetricContract]
) -> Iterator[Fault]:
    yield from placed(place, (), _product(product, datasets, metrics))


def _product(
    product: Product, datasets: Mapping[str, Dataset], metrics: Mapping[str, MetricContract]
) -> Found:
    mart, contract = datasets.get(product.mart), metrics.get(product.metric_contract or "")
    if product.metric_contract and not contract:
        wanted = product.metric_contract
        yield ("metric_contract",), f"there is no metric contract {wanted}. {nearest(wanted, metrics)}"
    if not isinstance(mart, Gold):
        marts = [name for name, dataset in datasets.items() if isinstance(dataset, Gold)]
        yield ("mart",), f"there is no Gold dataset {product.mart}. {nearest(product.mart, marts)}"
        return
    shown = contract or mart.spec
    dimensions = [
        name.lower() for name in (contract and contract.grain) or [d.name for d in shown.dimensions]
    ]
    measures = [measure.name.lower() for measure in shown.measures]
    for name in (*dimensions, *measures):
        if name not in (known_columns(mart) or ()):
            yield ("metric_contract",), f"the contract reports {name}, which {mart.name} lacks. Add it there."
    for name, audience in product.consumer.audiences.items():
        keys = ("consumer", "audiences", name)
        yield from check_row_sql((*keys, "rows"), audience.rows, dimensions)
        yield from check_names((*keys, "hide"), audience.hide, measures)


def _scope(spec: Semantics, datasets: Mapping[str, Dataset]) -> Scope:
    return {alias: known_columns(datasets[name]) for alias, name in spec.tables.items()}


def _semantics(spec: Semantics, datasets: Mapping[str, Dataset], places: Mapping[str, Keys]) -> Found:
    scope = _scope(spec, datasets)
    if aliases := repeated((spec.alias, *(join.alias for join in spec.joins))):
        yield ("joins",), f"two tables are called {aliases[0]}. Give one another alias with AS."
        return
    found = []
    if not spec.dimensions and not spec.measures:
        found.append(((), "there is nothing to publish. Add dimensions or measures."))
    for name in repeated(field.name for field in (*spec.dimensions, *spec.measures)):
        found.append(((), f"two columns are called {name}. Rename one."))
    yield from found
    broken: list[tuple[Keys, str]] = []
    for index, join in enumerate(spec.joins):
        broken += _join(
            ("joins", index), join, dict(list(scope.items())[: index + 2]), datasets[join.dataset]
        )
    for index, dimension in enumerate(spec.dimensions):
        broken += _scoped(("dimensions", index), dimension.expression, scope)
    for index, condition in enumerate(spec.filters):
        broken += _scoped(("filters", index), condition, scope)
    plain = [measure.name for measure in spec.measures if measure.expression]
    for measure in spec.measures:
        broken += _scoped(places[measure.name], measure.expression, scope, aggregate=True)
        for name in set(measure.ratio or ()) - set(plain):
            broken.append(
                (places[measure.name], f"there is no measure {name!r} here. {nearest(name, plain)}")
            )
    yield from broken or ((places[name], message) for name, message in grain.multiplied(spec, scope))


def _join(keys: Keys, join: Join, scope: Scope, dataset: Dataset) -> Found:
    yield from _scoped((*keys, "condition"), join.condition, scope)
    yield from _scoped((*keys, "as_of"), join.as_of, scope)
    if join.as_of and not (isinstance(dataset, Silver) and dataset.target.state_model == "scd2"):
        yield (*keys, "as_of"), f"{dataset.name} keeps no history. Remove as_of, or make it scd2."


def _scoped(keys: Keys, text: str | None, scope: Scope, *, aggregate: bool = False) -> Found:
    if faults := list(check_sql(keys, text, aggregate=aggregate)):
        yield from faults
        return
    everything = (
        None if None in scope.values() else [name for known in scope.values() for name in known or ()]
    )
    for column in expressions.columns(text) if text else ():
        alias, name = column.table.lower(), column.name.lower()
        if alias and alias not in scope:
            yield keys, f"there is no table {alias!r} here. {nearest(alias, scope)}"
        elif not alias and sum(name in (known or ()) for known in scope.values()) > 1:
            yield keys, f"more than one table has {name}. Write it as alias.{name}."
        elif aggregate and not column.find_ancestor(exp.AggFunc, exp.Filter):
            yield keys, f"{name} stands outside the aggregate. Move it inside."
        else:
            yield from check_names(keys, [name], scope[alias] if alias else everything)


def _grain_and_figures(contract: MetricContract) -> Found:
    dimensions = [dimension.name for dimension in contract.dimensions]
    measures = [measure.name for measure in contract.measures]
    for name in set(contract.grain) - set(dimensions):
        yield ("grain",), f"there is no dimension {name!r}. {nearest(name, dimensions)}"
    allowed = [*(contract.grain or dimensions), *measures]
    for index, entry in enumerate(contract.expect):
        if not set(entry) & set(measures):
            yield ("expect", index), f"this gives no figure. Add one of: {', '.join(measures)}."
        for name, value in entry.items():
            if name not in allowed:
                yield ("expect", index, name), f"unknown key. {nearest(name, allowed)}"
            elif name in measures and not _is_figure(value):
                yield ("expect", index, name), f'{value!r} is not a number. Write it as "1250.10".'


def _is_figure(value: object) -> bool:
    try:
        return Decimal(str(value)).is_finite()
    except InvalidOperation:
        return False
