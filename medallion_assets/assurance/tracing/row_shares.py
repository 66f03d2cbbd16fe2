"""What one row gives to a measure, as SQL. The user's own text is spliced, and never generated anew."""

from typing import NamedTuple

from sqlglot import exp

from medallion_assets.contracts.sql import expressions, spans
from medallion_assets.contracts.sql.quoting import all_of, any_of, enclose
from medallion_assets.semantics.resolved_spec import ResolvedSpec

_ADDITIVE = (exp.Sum, exp.Count, exp.CountIf)
_EXTREMES = {exp.Min: "min", exp.Max: "max", exp.ArgMin: "min", exp.ArgMax: "max"}


class RowShare(NamedTuple):
    sql: str
    """NULL for a row that plays no part."""
    adds_up: bool
    """If not, it is the row's own value, as for a maximum."""


def parts_of(measure: str) -> list[str]:
    """The aggregates that are traced one by one in its place. Empty if it can be traced as it is."""
    core = _without_rounding(expressions.parse(measure))
    if _is_linear(core):
        return []
    aggregates = sorted(expressions.aggregates(core), key=spans.required_span)
    is_one_aggregate = len(aggregates) == 1 and expressions.with_clauses(aggregates[0]) is core
    if is_one_aggregate and not isinstance(aggregates[0], exp.Avg):
        return []

    parts = []
    for aggregate in aggregates:
        text = spans.source(expressions.with_clauses(aggregate))
        if isinstance(aggregate, exp.Avg):
            arguments = text[text.index("(") :]
            parts += [f"sum{arguments}", f"count{arguments}"]
        else:
            parts.append(text)
    return list(dict.fromkeys(parts))


def row_share(resolved: ResolvedSpec, measure: str, rows_from: str, order: str) -> RowShare:
    """For a measure with no parts. Of the rows that share a distinct value, the first by `order` counts."""
    core = _without_rounding(expressions.parse(measure))
    text = resolved.sql(spans.source(core), will_be_rounded=True)
    aggregates = expressions.aggregates(expressions.parse(text))
    if _is_linear(core):
        terms = [(expressions.with_clauses(each), _term(each)) for each in aggregates]
        whole = spans.replaced(text, [(node, f"coalesce({term}, 0)") for node, term in terms])
        takes_part = any_of(f"{term} IS NOT NULL" for _, term in terms)
        return RowShare(f"if({takes_part}, {whole}, NULL)", adds_up=True)

    aggregate = aggregates[0]
    arguments = _arguments(aggregate)
    takes_part = _takes_part(aggregate)
    if isinstance(aggregate, _ADDITIVE):  # Of distinct values.
        share = arguments[0] if isinstance(aggregate, exp.Sum) else "1"
        place = f"row_number() OVER (PARTITION BY {', '.join([takes_part, *arguments])} ORDER BY {order})"
        return RowShare(f"if({takes_part}, if({place} = 1, {share}, 0), NULL)", adds_up=True)
    if extreme := _EXTREMES.get(type(aggregate)):
        decides = arguments[-1]
        found = f"(SELECT {extreme}(if({takes_part}, {decides}, NULL)) FROM {rows_from})"
        takes_part = all_of([takes_part, f"{decides} = {found}"])
    return RowShare(f"if({takes_part}, {arguments[0]}, NULL)", adds_up=False)


def _without_rounding(node: exp.Expr) -> exp.Expr:
    """What the whole is rounded to shows as a line of its own, and no row is rounded."""
    node = node.unnest()
    places = node.args.get("decimals")
    is_rounded = isinstance(node, exp.Round) and (places is None or isinstance(places, exp.Literal))
    if is_rounded or (isinstance(node, exp.Cast) and node.to.is_type(*exp.DataType.NUMERIC_TYPES)):
        return _without_rounding(node.this)
    return node


def _is_linear(node: exp.Expr) -> bool:
    """Whether the figure of all rows is the sum of the figures of each."""
    node = node.unnest()
    if isinstance(node, exp.Filter | exp.Neg):
        return _is_linear(node.this)
    if isinstance(node, _ADDITIVE):
        return expressions.counts_repeats(node)
    if isinstance(node, exp.Add | exp.Sub):
        return _is_linear(node.left) and _is_linear(node.right)
    if isinstance(node, exp.Mul | exp.Div) and _is_constant(node.right):
        return _is_linear(node.left)
    if isinstance(node, exp.Mul) and _is_constant(node.left):
        return _is_linear(node.right)
    if isinstance(node, exp.Coalesce):
        return _is_linear(node.this) and all(each.is_number and not each.to_py() for each in node.expressions)
    return False


def _is_constant(node: exp.Expr) -> bool:
    return node.find(exp.AggFunc, exp.Column) is None


def _term(aggregate: exp.AggFunc) -> str:
    """One row's part of a sum or a count."""
    share = _arguments(aggregate)[0] if isinstance(aggregate, exp.Sum) else "1"
    return f"if({_takes_part(aggregate)}, {share}, NULL)"


def _takes_part(aggregate: exp.AggFunc) -> str:
    arguments = _arguments(aggregate)
    if isinstance(aggregate, exp.CountIf):
        tests = arguments
    else:
        tests = [f"{argument} IS NOT NULL" for argument in arguments]
    if condition := expressions.filter_of(aggregate):
        tests.append(enclose(spans.source(condition)))
    return all_of(tests)


def _arguments(aggregate: exp.AggFunc) -> list[str]:
    written = [each for each in spans.operands(aggregate) if not isinstance(each, exp.Star)]
    # As in percentile_cont(0.5) WITHIN GROUP (ORDER BY amount), where the values stand in the clause.
    if isinstance(aggregate.parent, exp.WithinGroup):
        written = [each.this for each in aggregate.parent.expression.expressions]
    return [enclose(spans.source(each)) for each in written]
