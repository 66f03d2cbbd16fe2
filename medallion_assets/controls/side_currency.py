"""The currency of the amount that one side of a reconciliation gives for a group."""

from sqlglot import exp

from medallion_assets.contracts.datasets import CURRENCY_NAMES
from medallion_assets.contracts.sql import expressions, spans
from medallion_assets.contracts.sql.quoting import all_of, literal, quote
from medallion_assets.controls import currency_columns
from medallion_assets.semantics.resolved_sides import ResolvedSides

_UNKNOWN = "CAST(NULL AS STRING)"
_PRODUCTS = (exp.Mul, exp.Div, exp.SafeMultiply, exp.SafeDivide)


def group_currency(sides: ResolvedSides, side: str) -> str:
    """An aggregate over the group's rows. It is NULL for a count, for zero, and after a rate was applied."""
    resolved = sides.specs[side]
    tree = expressions.parse(sides.dataset.sides[side].amount)
    columns = {column.name.lower() for column in expressions.value_columns(tree)}
    if not columns or tree.find(exp.Count, exp.CountIf) or _may_convert(tree):
        return _UNKNOWN
    currencies = {_currency_of(sides, side, column) for column in columns}
    if len(currencies) > 1:
        return _UNKNOWN
    currency = f"nullif(upper(trim(CAST({currencies.pop()} AS STRING))), '')"

    found = []
    for aggregate in expressions.aggregates(tree):
        value = aggregate.this
        if isinstance(value, exp.Distinct):
            value = value.expressions[0]
        is_money = f"try_cast({resolved.sql(spans.source(value))} AS DOUBLE) <> 0"
        conditions = []
        if condition := expressions.filter_of(aggregate):
            conditions.append(resolved.sql(spans.source(condition)))
        found.append(f"min(if({all_of(conditions)}, if({is_money}, {currency}, NULL), NULL))")
    return f"coalesce({', '.join(found)}, {_UNKNOWN})"


def _may_convert(tree: exp.Expr) -> bool:
    """Whether it has a factor other than 1 or -1, which may be an exchange rate."""
    for product in tree.find_all(*_PRODUCTS):
        if not any(factor.unnest().sql() in ("1", "-1") for factor in (product.this, product.expression)):
            return True
    return False


def _currency_of(sides: ResolvedSides, side: str, column: str) -> str:
    """SQL for the currency of one row's value in this column."""
    resolved = sides.specs[side]
    project = sides.inputs.workspace.project
    table = resolved.spec.source
    types = resolved.types[resolved.spec.alias]
    holder = currency_columns.declared(project, table).get(column)
    if holder is None and currency_columns.names_a_currency(column):
        return literal(column.rpartition("_")[2])
    holder = holder or currency_columns.evident(project, table, types)
    if holder in types:
        return quote(holder)
    for name, text in sides.dataset.sides[side].by.items():
        if name.lower() in CURRENCY_NAMES:
            return resolved.sql(text)
    return _UNKNOWN
