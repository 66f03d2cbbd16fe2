"""Faults in Gold datasets and metric contracts."""

from collections.abc import Iterator, Mapping
from decimal import Decimal, InvalidOperation

from medallion_assets.contracts import grain, known_types
from medallion_assets.contracts.datasets import Dataset, Gold
from medallion_assets.contracts.faults import Fault, Found, Keys, YamlPlace, nearest
from medallion_assets.contracts.grain import Scope
from medallion_assets.contracts.measure_kinds import is_count
from medallion_assets.contracts.semantic_spec import Join, MetricContractSpec, Semantics
from medallion_assets.contracts.sql import expressions
from medallion_assets.contracts.sql.expressions import TypeOf
from medallion_assets.contracts.validation import (
    check_names,
    check_row_sql,
    check_sql,
    repeated,
)


def check_gold(gold: Gold, datasets: Mapping[str, Dataset]) -> Iterator[Fault]:
    spec = gold.spec
    scope = _scope(spec, datasets)
    # The keys under which each measure stands in the file: as a reference, a shared one or its own.
    places: dict[str, Keys] = {name: ("measure_refs", at) for at, name in enumerate(spec.measure_refs)}
    places |= {measure.name: ("shared_measures", at) for at, measure in enumerate(spec.shared_measures)}
    own = [measure for measure in spec.measures if measure.name not in places]
    places |= {measure.name: ("measures", at) for at, measure in enumerate(own)}
    found = list(_semantics(spec, datasets, places))
    in_source = known_types.in_spec(spec, datasets)
    gold_types = known_types.column_types(gold, datasets)
    gold_scope = {spec.name: gold.known_columns}
    in_gold = known_types.in_tables({spec.name.lower(): gold_types})
    for index, control in enumerate(spec.controls):
        keys = ("controls", index)
        found += check_row_sql((*keys, "sql"), control.sql, gold.known_columns, in_gold)
        found += _scoped((*keys, "source"), control.source, scope, in_source, aggregate=True)
        found += _scoped((*keys, "target"), control.target, gold_scope, in_gold, aggregate=True)
    for name in repeated(control.name for control in spec.controls):
        found.append((("controls",), f"two controls are called {name}. Rename one."))
    yield from gold.place.faults(found, ("semantic_spec",))


def check_metric(
    contract: MetricContractSpec, place: YamlPlace, datasets: Mapping[str, Dataset]
) -> Iterator[Fault]:
    tables: dict[Keys, str] = {("source_table",): contract.source}
    tables |= {("joins", at, "table"): join.dataset for at, join in enumerate(contract.joins)}
    unknown = [
        (keys, f"there is no dataset {name!r}. {nearest(name, datasets)}")
        for keys, name in tables.items()
        if name not in datasets
    ]
    places: dict[str, Keys] = {measure.name: ("measures", at) for at, measure in enumerate(contract.measures)}
    found = unknown or list(_semantics(contract, datasets, places))
    # This parses the measures, and so needs them sound.
    yield from place.faults(found or _tolerances(contract))
    yield from place.faults(_grain_and_figures(contract))


def _scope(spec: Semantics, datasets: Mapping[str, Dataset]) -> Scope:
    return {alias: datasets[name].known_columns for alias, name in spec.tables.items()}


def _semantics(spec: Semantics, datasets: Mapping[str, Dataset], places: Mapping[str, Keys]) -> Found:
    """`places` holds the keys under which each measure stands."""
    if aliases := repeated((spec.alias, *(join.alias for join in spec.joins))):
        yield ("joins",), f"two tables are called {aliases[0]}. Give one another alias with AS."
        return
    if not spec.dimensions and not spec.measures:
        yield (), "there is nothing to publish. Add dimensions or measures."
    for name in repeated(field.name for field in (*spec.dimensions, *spec.measures)):
        yield (), f"two columns are called {name}. Rename one."
    scope = _scope(spec, datasets)
    type_of = known_types.in_spec(spec, datasets)
    for index, dimension in enumerate(spec.dimensions):
        yield from _scoped(("dimensions", index), dimension.expression, scope, type_of)
    for index, condition in enumerate(spec.filters):
        yield from _scoped(("filters", index), condition, scope, type_of)
    if faults := [*_joins(spec, scope, type_of, datasets), *_measures(spec, scope, type_of, places)]:
        yield from faults
        return
    # This parses the joins and the measures, and so needs them sound.
    for name, message in grain.multiplied(spec, scope):
        yield places[name], message


def _measures(spec: Semantics, scope: Scope, type_of: TypeOf, places: Mapping[str, Keys]) -> Found:
    plain = [measure.name for measure in spec.measures if measure.expression is not None]
    for measure in spec.measures:
        keys = places[measure.name]
        yield from _scoped(keys, measure.expression, scope, type_of, aggregate=True)
        for name in set(measure.ratio or ()).difference(plain):
            yield keys, f"there is no measure {name!r} with an expression here. {nearest(name, plain)}"


def _joins(spec: Semantics, scope: Scope, type_of: TypeOf, datasets: Mapping[str, Dataset]) -> Found:
    joined = {spec.alias: scope[spec.alias]}
    for index, join in enumerate(spec.joins):
        joined[join.alias] = scope[join.alias]
        yield from _join(("joins", index), join, joined, type_of, datasets[join.dataset])


def _join(keys: Keys, join: Join, scope: Scope, type_of: TypeOf, dataset: Dataset) -> Found:
    yield from _scoped((*keys, "condition"), join.condition, scope, type_of)
    yield from _scoped((*keys, "as_of"), join.as_of, scope, type_of)
    if join.as_of_time and not join.as_of:
        yield (*keys, "as_of_time"), "this says which moment `as_of` stands for. Add as_of, or remove this."
    if join.as_of and not dataset.keeps_history:
        yield (*keys, "as_of"), f"{dataset.name} keeps no history. Remove as_of, or make it scd2."


def _scoped(keys: Keys, text: str | None, scope: Scope, type_of: TypeOf, *, aggregate: bool = False) -> Found:
    """The faults of an expression over these tables."""
    if text is None:
        return
    if faults := list(check_sql(keys, text, type_of, aggregate=aggregate)):
        yield from faults
        return
    for column in expressions.columns(text):
        alias = column.table.lower()
        name = column.name.lower()
        holders = [scope[alias]] if alias in scope else list(scope.values())
        if alias and alias not in scope:
            is_struct = any(alias in (known or ()) for known in holders)
            hint = "To read a field of a struct, put the table's alias first."
            yield keys, f"there is no table {alias!r} here. {hint if is_struct else nearest(alias, scope)}"
        elif sum(name in (known or ()) for known in holders) > 1:
            yield keys, f"more than one table has {name!r}. Put the alias of one before it."
        elif aggregate and not expressions.is_aggregated(column):
            yield keys, f"{name!r} stands outside the aggregate. Move it inside."
        elif None not in holders:
            yield from check_names(keys, [name], [each for known in holders for each in known or ()])


def _tolerances(contract: MetricContractSpec) -> Found:
    for index, measure in enumerate(contract.measures):
        if measure.tolerance and is_count(measure):
            message = f"{measure.name} is a count, and counts compare exactly. Remove its tolerance."
            yield ("measures", index, "tolerance"), message


def _grain_and_figures(contract: MetricContractSpec) -> Found:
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
