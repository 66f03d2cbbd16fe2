"""Parses users' SQL. Only an expression that gives the same value every time is accepted."""

import logging
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise

import sqlglot
from sqlglot import exp
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.tokens import TokenType

logging.getLogger("sqlglot").setLevel(logging.CRITICAL)

_REFUSED = {
    "runs code or reads outside the row": "reflect try_reflect java_method identifier input_file_name "
    "current_user session_user user current_database current_schema current_catalog",
    "gives another result each time": "rand randn random randstr uniform uuid shuffle first last first_value "
    "last_value any_value collect_list collect_set array_agg monotonically_increasing_id spark_partition_id",
    "makes several rows of one": "explode explode_outer posexplode posexplode_outer inline inline_outer stack",
}
_CLOCK = {"current_date", "current_timestamp", "current_time", "localtimestamp"}
_CLOCK_CALLS = {"now", "curdate", "unix_timestamp"}
# Repeating a row does not change these.
_IDEMPOTENT = (exp.Min, exp.Max, exp.LogicalAnd, exp.LogicalOr, exp.ApproxDistinct, exp.ArgMax, exp.ArgMin)
ARITHMETIC = (exp.Sum, exp.Avg, exp.Median, exp.Stddev, exp.StddevPop, exp.StddevSamp, exp.Variance)


@lru_cache(maxsize=8192)
def parse(text: str) -> exp.Expr:
    """Raises ValueError with the reason. The tree is shared: copy it before changing it."""
    try:
        tokens = sqlglot.tokenize(text, read="spark")
        if not tokens or any(token.token_type is TokenType.SEMICOLON for token in tokens):
            raise ValueError("write one SQL expression, with no semicolon")
        tree = sqlglot.parse_one(text, read="spark", into=exp.Condition)
    except (SqlglotError, RecursionError) as error:
        raise ValueError(f"{text[:200]!r} is not a SQL expression{_near(error)}") from None
    if tree.find(exp.Query, exp.Table, exp.Window, exp.Placeholder, exp.Parameter, exp.Command):
        raise ValueError("write an expression, with no query, window or parameter in it")
    if any(not isinstance(star.parent, exp.Count) for star in tree.find_all(exp.Star)):
        raise ValueError("* stands only in count(*); name a column")
    for token, after in pairwise(tokens):
        for why, functions in _REFUSED.items():
            if after.token_type is TokenType.L_PAREN and token.text.lower() in functions.split():
                raise ValueError(f"{token.text}() is not allowed, because it {why}")
    return tree


def _near(error: BaseException) -> str:
    found = error.errors if isinstance(error, ParseError) else []
    return f" (near {found[0]['highlight']!r})" if found and found[0].get("highlight") else ""


def reads_clock(text: str) -> bool:
    tokens = [
        t.text.lower() for t in sqlglot.tokenize(text, read="spark") if t.token_type is not TokenType.STRING
    ]
    calls = (word for at, word in enumerate(tokens) if tokens[at + 1 : at + 3] == ["(", ")"])
    return bool(_CLOCK.intersection(tokens) or _CLOCK_CALLS.intersection(calls))


def columns(text: str) -> list[exp.Column]:
    return list(parse(text).find_all(exp.Column))


def column_names(text: str) -> set[str]:
    return {column.name.lower() for column in columns(text)}


def aggregates(tree: exp.Expr) -> list[exp.AggFunc]:
    return list(tree.find_all(exp.AggFunc))


def counts_repeats(aggregate: exp.AggFunc) -> bool:
    return not isinstance(aggregate, _IDEMPOTENT) and not isinstance(aggregate.this, exp.Distinct)


def is_additive(text: str) -> bool:
    """Whether the measure of a whole is the sum of the measures of its parts."""
    tree = parse(text).unnest()
    tree = tree.this if isinstance(tree, exp.Filter) else tree
    return isinstance(tree, exp.Sum | exp.Count | exp.CountIf) and counts_repeats(tree)


def value_columns(node: exp.Expr) -> Iterator[exp.Column]:
    """The columns whose values flow into the result, as against those that only choose a branch."""
    if isinstance(node, exp.Column):
        yield node
    elif not isinstance(node, exp.Predicate):
        for child in node.iter_expressions():
            if not (isinstance(node, exp.If | exp.Case) and child.arg_key == "this"):
                yield from value_columns(child)
