"""What a model's SQL may not do: read the clock or other tables, or leave its result to chance."""

from itertools import pairwise

from sqlglot import TokenType, exp

from medallion_assets.contracts.sql import clock_reads, expressions, spans, tie_breaks
from medallion_assets.contracts.sql.expressions import TypeOf
from medallion_assets.contracts.sql.queries import CodeFaults, Query

_WHY_REFUSED = {name: why for why, names in expressions.REFUSED_IN_QUERIES.items() for name in names.split()}
_ROW_MAKERS = "range explode explode_outer posexplode posexplode_outer inline inline_outer stack json_tuple"
_INSTEAD = {
    **dict.fromkeys(("first", "first_value"), "Use min_by(value, order)."),
    **dict.fromkeys(("last", "last_value"), "Use max_by(value, order)."),
    **dict.fromkeys(tie_breaks.COLLECTING, "Put sort_array() around it."),
    **dict.fromkeys(("listagg", "string_agg"), "Use array_join(sort_array(collect_list(value)), ', ')."),
    **dict.fromkeys(("approx_percentile", "percentile_approx"), "Use percentile()."),
    "any_value": "Use min() or max().",
}


def faults(query: Query, type_of: TypeOf) -> CodeFaults:
    yield from clock_faults(query, type_of)
    yield from _functions(query)
    yield from _sources(query)
    for token, following in pairwise(query.tokens):
        # sqlglot passes over it, and Spark does not.
        if token.token_type is TokenType.COMMA and following.token_type is TokenType.FROM:
            yield token.line, "this comma stands before FROM. Remove it."
    yield from tie_breaks.unordered(query)


def clock_faults(query: Query, type_of: TypeOf) -> CodeFaults:
    for token in expressions.clock_functions(query.tokens):
        yield (
            token.line,
            f"{token.text} reads the clock, so no one could replay it. Use a column with the date.",
        )
    for node, reason in clock_reads.clock_texts(query.tree, type_of):
        yield query.line_of(node), reason


def _functions(query: Query) -> CodeFaults:
    for node in query.tree.walk():
        name = spans.call_name(node)
        if name in _WHY_REFUSED and not _has_a_settled_order(node):
            remedy = _INSTEAD.get(name, "Take it out.")
            yield query.line_of(node), f"{name}() is not allowed, because it {_WHY_REFUSED[name]}. {remedy}"
        elif isinstance(node, exp.CurrentUser | exp.SessionUser):
            yield query.line_of(node), "the current user is not allowed, because it is not part of the row."
        elif isinstance(node, exp.Placeholder | exp.Parameter):
            yield query.line_of(node), "a model takes no parameters. Write the value here."
        elif isinstance(node, exp.ArgMin | exp.ArgMax) and node.args.get("count"):
            yield query.line_of(node), f"{name}() may not give several values, since ties have no order."


def _has_a_settled_order(call: exp.Expr) -> bool:
    """In a window, the control of ties sees to that. An array that is sorted or counted needs none."""
    name = spans.call_name(call)
    if name in tie_breaks.COLLECTING and tie_breaks.is_order_ignored(call):
        return True
    if isinstance(call, exp.GroupConcat) and isinstance(order := call.this, exp.Order):
        return any(each.this == order.this for each in order.expressions)
    if isinstance(call, exp.GroupConcat) and isinstance(call.parent, exp.WithinGroup):
        return any(each.this == call.this for each in call.parent.expression.expressions)
    return name in tie_breaks.GO_BY_POSITION and tie_breaks.window_of(call) is not None


def _sources(query: Query) -> CodeFaults:
    for table in query.tree.find_all(exp.Table):
        is_function = not isinstance(table.this, exp.Identifier)
        if is_function and (spans.call_name(table.this) or table.name) not in _ROW_MAKERS.split():
            yield (
                query.line_of(table),
                "a model reads only the project's tables. Name one by its three parts.",
            )
        if table.args.get("version"):
            yield query.line_of(table), "a model reads the latest version of each table. Take AS OF out."
    for sample in query.tree.find_all(exp.TableSample):
        yield query.line_of(sample), "TABLESAMPLE gives another result each time. Use a WHERE."
