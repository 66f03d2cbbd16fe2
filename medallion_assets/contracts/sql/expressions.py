"""Parses users' SQL. Only an expression that gives the same value every time is accepted."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import pairwise

import sqlglot
from sqlglot import Token, TokenType, exp
from sqlglot.errors import ParseError

from medallion_assets.contracts.sql import spans

MAX_DEPTH = 200

TypeOf = Callable[[exp.Column], str | None]
"""Gives a column's type, if that is known."""

REFUSED_IN_QUERIES = {
    "runs code or reads outside the row": "reflect try_reflect java_method identifier input_file_name "
    "input_file_block_start input_file_block_length "
    "current_user session_user user current_database current_schema current_catalog",
    "gives another result each time": "rand randn random randstr uniform uuid shuffle first last first_value "
    "last_value any_value collect_list collect_set array_agg listagg string_agg "
    "monotonically_increasing_id spark_partition_id",
    "estimates by the order of the rows": "approx_percentile percentile_approx histogram_numeric "
    "approx_top_k approx_top_k_accumulate hll_sketch_agg "
    "kll_sketch_agg_bigint kll_sketch_agg_double kll_sketch_agg_float",
}
REFUSED = REFUSED_IN_QUERIES | {
    "makes several rows of one": "explode explode_outer posexplode posexplode_outer inline inline_outer "
    "stack json_tuple",
    "needs a window": "row_number rank dense_rank percent_rank cume_dist ntile lag lead nth_value",
}
_WHY_REFUSED = {name: why for why, names in REFUSED.items() for name in names.split()}
_CLOCK = {"current_date", "current_timestamp", "current_time", "localtimestamp"}
_CLOCK_CALLS = {"now", "curdate", "unix_timestamp"}
_CLOCK_LITERALS = {"now", "today", "yesterday", "tomorrow"}
# Aggregates of Spark that sqlglot knows only under another name.
_SYNONYMS: dict[str, type[exp.Func]] = {
    "mean": exp.Avg,
    "try_avg": exp.Avg,
    "try_sum": exp.Sum,
    "std": exp.Stddev,
    "every": exp.LogicalAnd,
    "some": exp.LogicalOr,
}
# Repeating a row does not change these.
_IDEMPOTENT = (
    *(exp.Min, exp.Max, exp.ArgMin, exp.ArgMax, exp.ApproxDistinct),
    *(exp.LogicalAnd, exp.LogicalOr, exp.BitwiseAndAgg, exp.BitwiseOrAgg),
)
_CLAUSES = (exp.Filter, exp.WithinGroup)
ARITHMETIC = (exp.Sum, exp.Avg, exp.Median, exp.Stddev, exp.StddevPop, exp.StddevSamp, exp.Variance)


@lru_cache(maxsize=8192)
def parse(text: str) -> exp.Expr:
    """Raises ValueError with the reason. The tree is shared: copy it before changing it."""
    try:
        tokens = sqlglot.tokenize(text, read="spark")
        tree = spans.located_tree(text, tokens)
    # Given the wrong arguments, some of sqlglot's functions fail with errors that are not its own.
    except Exception as error:
        raise ValueError(f"this is not a SQL expression{_near(error)}. Write one, as in Spark SQL") from None
    _check_tokens(tokens)
    _check_tree(tree)
    return _normalised(tree, text)


def _check_tokens(tokens: list[Token]) -> None:
    if any(token.token_type is TokenType.SEMICOLON for token in tokens):
        raise ValueError("write one SQL expression, with no semicolon")
    for token, after in pairwise(tokens):
        if after.token_type is TokenType.L_PAREN and (why := _WHY_REFUSED.get(token.text.lower())):
            raise ValueError(f"{token.text}() is not allowed, because it {why}")


def _check_tree(tree: exp.Expr) -> None:
    if tree.find(exp.Query, exp.Table, exp.Window, exp.Placeholder, exp.Parameter, exp.Command):
        raise ValueError("write an expression, with no query, window or parameter in it")
    if any(not isinstance(star.parent, exp.Count) for star in tree.find_all(exp.Star)):
        raise ValueError("* stands only in count(*). Name a column")
    if tree.find(exp.CurrentUser, exp.SessionUser):
        raise ValueError("the current user is not allowed, because it is not part of the row")
    if any(each.args.get("count") for each in tree.find_all(exp.ArgMin, exp.ArgMax)):
        raise ValueError("min_by and max_by are not allowed to give several values, since ties have no order")
    level = [tree]
    for _ in range(MAX_DEPTH):
        level = [child for node in level for child in node.iter_expressions()]
        if not level:
            return
    raise ValueError(f"this is nested past the limit of {MAX_DEPTH} levels. Use IN in place of many ORs")


def _normalised(tree: exp.Expr, text: str) -> exp.Expr:
    """Gives aggregates their usual names, and reads `alias.column.field` as a field of `alias.column`."""
    root = exp.Paren(this=tree)  # A node needs a parent to be replaced, and so does the top one.
    for node in reversed(list(tree.find_all(exp.Anonymous, exp.Column))):
        if isinstance(node, exp.Column) and len(node.parts) > 2:
            table, name, *fields = (part.copy() for part in node.parts)
            column = exp.Column(this=name, table=table)
            spans.locate_column(column, text)
            _replace(node, exp.Dot.build([column, *fields]))
        elif len(node.expressions) == 1 and (usual := _SYNONYMS.get(node.name.lower())):
            _replace(node, usual(this=node.expressions[0]))
    normalised: exp.Expr = root.this.pop()
    return normalised


def _replace(old: exp.Expr, new: exp.Expr) -> None:
    """The new node stands for the same text."""
    new.meta.update(old.meta)
    old.replace(new)


def _near(error: BaseException) -> str:
    if isinstance(error, ParseError) and error.errors and error.errors[0].get("highlight"):
        return f" (near {error.errors[0]['highlight']!r})"
    return ""


def reads_clock(text: str) -> bool:
    """By a keyword such as `current_date`, a call such as `now()`, or a cast of a word such as 'today'."""
    functions = list(clock_functions(sqlglot.tokenize(text, read="spark")))
    cast_texts = {cast.this.name.lower() for cast in parse(text).find_all(exp.Cast) if cast.this.is_string}
    return bool(functions or _CLOCK_LITERALS & cast_texts)


def clock_functions(tokens: list[Token]) -> Iterator[Token]:
    for index, token in enumerate(tokens):
        word = token.text.lower()
        following = [each.token_type for each in tokens[index + 1 : index + 3]]
        is_bare_call = following == [TokenType.L_PAREN, TokenType.R_PAREN]
        if token.token_type is not TokenType.STRING and (
            word in _CLOCK or (word in _CLOCK_CALLS and is_bare_call)
        ):
            yield token


def columns(text: str) -> list[exp.Column]:
    return [column for column in parse(text).find_all(exp.Column) if not is_lambda_parameter(column)]


def is_lambda_parameter(column: exp.Column) -> bool:
    """sqlglot sets these apart itself, unless their letter case differs."""
    function = column.find_ancestor(exp.Lambda)
    while function:
        if column.parts[0].name.lower() in {parameter.name.lower() for parameter in function.expressions}:
            return True
        function = function.find_ancestor(exp.Lambda)
    return False


def column_names(text: str) -> set[str]:
    """The columns that an expression over one table reads. Of `address.city`, that is `address`."""
    return {column.parts[0].name.lower() for column in columns(text)}


def aggregates(tree: exp.Expr) -> list[exp.AggFunc]:
    return list(tree.find_all(exp.AggFunc))


def with_clauses(aggregate: exp.Expr) -> exp.Expr:
    """The aggregate with its FILTER and WITHIN GROUP."""
    while isinstance(aggregate.parent, _CLAUSES) and aggregate.arg_key == "this":
        aggregate = aggregate.parent
    return aggregate


def filter_of(aggregate: exp.Expr) -> exp.Expr | None:
    """The condition of its FILTER."""
    whole = with_clauses(aggregate)
    return whole.expression.this if isinstance(whole, exp.Filter) else None


def passed_on(node: exp.Expr) -> list[exp.Expr]:
    """The operands of which it gives one unchanged, as a CASE gives one of its results."""
    if isinstance(node, exp.Paren | exp.Filter | exp.Nullif | exp.ArgMin | exp.ArgMax | exp.Mode):
        found = [node.this]
    elif isinstance(node, exp.Coalesce | exp.Greatest | exp.Least | exp.Min | exp.Max):
        found = [node.this, *node.expressions]
    elif isinstance(node, exp.If | exp.Nvl2):
        found = [node.args.get("true"), node.args.get("false")]
    elif isinstance(node, exp.Case):
        found = [*(branch.args["true"] for branch in node.args["ifs"]), node.args.get("default")]
    else:
        found = []
    return [each for each in found if spans.span_of(each)]


def is_aggregated(node: exp.Expr) -> bool:
    """Whether it stands inside an aggregate."""
    return with_clauses(node).find_ancestor(exp.AggFunc, *_CLAUSES) is not None


def counts_repeats(aggregate: exp.AggFunc) -> bool:
    """Whether its result changes when a row is repeated."""
    return not isinstance(aggregate, _IDEMPOTENT) and not isinstance(aggregate.this, exp.Distinct)


def is_additive(text: str) -> bool:
    """Whether the measure of a whole is the sum of the measures of its parts."""
    tree = parse(text).unnest()
    if isinstance(tree, exp.Filter):
        tree = tree.this
    return isinstance(tree, exp.Sum | exp.Count | exp.CountIf) and counts_repeats(tree)


def value_columns(node: exp.Expr) -> Iterator[exp.Column]:
    """The columns whose values flow into the result, as against those that only choose a branch."""
    if isinstance(node, exp.Column):
        yield node
    elif not isinstance(node, exp.Predicate | exp.Where):
        for child in node.iter_expressions():
            if not (isinstance(node, exp.If | exp.Case) and child.arg_key == "this"):
                yield from value_columns(child)
