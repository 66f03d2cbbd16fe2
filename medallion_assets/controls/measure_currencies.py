"""Finds the groups in which a measure adds up different currencies, or another one than its unit.

It follows each money column through the measure's expression. A column that is multiplied by a rate, or
that stands in a branch which a row does not take, brings no currency into the figure.
"""

from collections.abc import Iterator, Mapping
from decimal import Decimal

from sqlglot import exp

from medallion_assets.contracts import grain
from medallion_assets.contracts.measure_kinds import COUNTING
from medallion_assets.contracts.semantic_spec import Measure
from medallion_assets.contracts.sql import expressions, spans
from medallion_assets.contracts.sql.quoting import all_of, any_of, literal, quote
from medallion_assets.controls import currency_columns
from medallion_assets.controls.currency_columns import ANY_CURRENCY, currency_in, names_a_currency
from medallion_assets.semantics.resolved_spec import ResolvedSpec

# How the sentence about such measures goes on.
FAULT = (
    "mix currencies, or hold another currency than their unit. "
    "Group by the currency, pick one, or multiply by a rate."
)
_AMOUNT_TYPES = ("decimal", "double", "float", "string")
_PRODUCTS = (exp.Mul, exp.Div, exp.SafeDivide, exp.SafeMultiply)
_NO_MONEY = (exp.Predicate, exp.Sign, exp.LogicalAnd, exp.LogicalOr, *COUNTING)


def currency_faults(resolved: ResolvedSpec, assumed: Mapping[str, str] | None = None) -> dict[str, str]:
    """For each measure over money of a known currency: an aggregate that is true for a faulty group.

    `assumed` gives, by measure, SQL for the currency of those of its amounts that nothing else gives one.
    """
    faults = {}
    for measure in resolved.spec.measures:
        currencies = _MeasureCurrencies(resolved, measure, (assumed or {}).get(measure.name))
        if tests := list(currencies.tests()):
            faults[measure.name] = f"coalesce({any_of(tests)}, false)"
    return faults


def as_parameters(resolved: ResolvedSpec) -> dict[str, str]:
    """What each measure of `currency_faults` is held to."""
    faults = currency_faults(resolved)
    return {
        f"currency.{measure.name}": currency_in(measure.unit) or "one in each group"
        for measure in resolved.spec.measures
        if measure.name in faults
    }


class _MeasureCurrencies:
    def __init__(self, resolved: ResolvedSpec, measure: Measure, assumed: str | None) -> None:
        self._resolved = resolved
        self._assumed = assumed
        self._unit = currency_in(measure.unit)
        self._says_it_is_money = bool(self._unit) or (measure.unit or "").lower() == ANY_CURRENCY
        self._expression = measure.expression
        if measure.ratio and self._says_it_is_money:
            by_name = {each.name: each for each in resolved.spec.measures}
            self._expression = by_name[measure.ratio[0]].expression

    def tests(self) -> Iterator[str]:
        if not self._expression:
            return
        unconverted = []
        for aggregate in expressions.aggregates(expressions.parse(self._expression)):
            currencies = self._currencies_in(aggregate)
            if currencies and _is_converted_afterwards(aggregate):
                yield _differ(currencies)
            else:
                unconverted += currencies
        if self._unit:
            for currency in unconverted:
                yield f"bool_or({currency} <> {literal(self._unit)})"
        elif unconverted:
            yield _differ(unconverted)

    def _currencies_in(self, aggregate: exp.AggFunc) -> list[str]:
        """SQL for each currency that a row brings into the aggregate. It is NULL where it brings none."""
        if isinstance(aggregate, _NO_MONEY) or aggregate.this is None:
            return []
        value = aggregate.this
        if isinstance(value, exp.Distinct):
            value = value.expressions[0]
        conditions = []
        if condition := expressions.filter_of(aggregate):
            conditions.append(self._holds(condition))
        currencies = list(self._follow(value, []))
        if not currencies:
            return []
        # Zero is the same in every currency, and is how `amount * if(…, 1, 0)` leaves a row out.
        is_money = f"try_cast({self._sql(value)} AS DOUBLE) <> 0"
        return [f"if({all_of(conditions)}, if({is_money}, {each}, NULL), NULL)" for each in currencies]

    def _follow(self, node: exp.Expr, conditions: list[str]) -> Iterator[str]:
        """`conditions` are those under which a row's value comes from this node."""
        if isinstance(node, exp.Column):
            if currency := self._currency_of(node):
                has_value = f"{self._sql(node)} IS NOT NULL"
                yield f"if({all_of([*conditions, has_value])}, {currency}, NULL)"
        elif isinstance(node, exp.Case | exp.If | exp.Coalesce):
            not_before: list[str] = []
            for is_taken, result in self._branches(node):
                yield from self._follow(result, [*conditions, *not_before, is_taken])
                not_before.append(f"NOT {is_taken}")
        elif isinstance(node, _PRODUCTS):
            if _only_scales(node.expression):
                yield from self._follow(node.this, conditions)
            elif _only_scales(node.this) and isinstance(node, exp.Mul | exp.SafeMultiply):
                yield from self._follow(node.expression, conditions)
        elif not isinstance(node, _NO_MONEY):
            for child in node.iter_expressions():
                yield from self._follow(child, conditions)

    def _branches(self, node: exp.Case | exp.If | exp.Coalesce) -> Iterator[tuple[str, exp.Expr]]:
        """Each result, with the condition under which it is taken if no earlier one is."""
        if isinstance(node, exp.Coalesce):
            for value in (node.this, *node.expressions):
                yield f"({self._sql(value)} IS NOT NULL)", value
            return
        if isinstance(node, exp.If):
            yield self._holds(node.this), node.args["true"]
            otherwise = node.args.get("false")
        else:
            for branch in node.args["ifs"]:
                yield self._holds(branch.this, node.this), branch.args["true"]
            otherwise = node.args.get("default")
        if otherwise:
            yield "true", otherwise

    def _currency_of(self, column: exp.Column) -> str | None:
        resolved = self._resolved
        alias = grain.alias_of(column, resolved.types)
        if alias not in resolved.types:
            return None
        project = resolved.inputs.workspace.project
        table = resolved.spec.tables[alias]
        name = column.name.lower()
        holder = currency_columns.declared(project, table).get(name)
        if holder is None and self._says_it_is_money and not names_a_currency(name):
            holder = currency_columns.evident(project, table, resolved.types[alias])
        if holder in resolved.types[alias]:
            return _as_code(f"{quote(alias)}.{quote(str(holder))}")
        is_amount = resolved.types[alias].get(name, "").startswith(_AMOUNT_TYPES)
        if self._assumed and is_amount and not names_a_currency(name):
            return _as_code(self._assumed)
        return None

    def _holds(self, condition: exp.Expr, subject: exp.Expr | None = None) -> str:
        """With a `subject`, as in `CASE subject WHEN condition`, whether the two are equal."""
        text = spans.source(condition)
        if subject:
            text = f"({spans.source(subject)}) = ({text})"
        return f"coalesce({self._resolved.sql(text)}, false)"

    def _sql(self, node: exp.Expr) -> str:
        return self._resolved.sql(spans.source(node))


def _as_code(currency: str) -> str:
    return f"coalesce(upper(trim(CAST({currency} AS STRING))), '')"


def _differ(currencies: list[str]) -> str:
    """An aggregate. It compares hashes, since the minimum of a text makes Spark sort the rows."""
    hashes = [f"if({currency} IS NULL, NULL, xxhash64({currency}))" for currency in currencies]
    lowest = ", ".join(f"min({hashed})" for hashed in hashes)
    highest = ", ".join(f"max({hashed})" for hashed in hashes)
    return f"array_min(array({lowest})) <> array_max(array({highest}))"


def _only_scales(factor: exp.Expr) -> bool:
    """Whether it can only be a sign, zero or a power of ten. Any other factor may be an exchange rate."""
    factor = factor.unnest()
    if isinstance(factor, exp.Neg):
        return _only_scales(factor.this)
    if isinstance(factor, exp.If | exp.Case):
        results = [child for child in factor.iter_expressions() if child.arg_key != "this"]
        return all(_only_scales(result) for result in results)
    if isinstance(factor, exp.Literal) and factor.is_number:
        return Decimal(factor.name).normalize().as_tuple().digits in ((0,), (1,))
    return isinstance(factor, exp.Sign | exp.Null)


def _is_converted_afterwards(aggregate: exp.Expr) -> bool:
    """As in `sum(amount) * max(rate)`. To divide by a count converts nothing."""
    node = aggregate
    while node.parent:
        if isinstance(node.parent, _PRODUCTS):
            other = node.parent.expression if node.arg_key == "this" else node.parent.this
            if not _only_scales(other) and not other.find(*COUNTING):
                return True
        node = node.parent
    return False
