"""Arithmetic on a text column reads it as decimal, or fails. Spark itself would take a float."""

from collections.abc import Iterator

from sqlglot import exp

from medallion_assets.contracts.sql import expressions
from medallion_assets.contracts.sql.quoting import literal

_NUMBER = literal(r"^\s*[+-]?(\d+\.?\d*|\.\d+)\s*$")
_MAX_SCALE = 10
_OPERATORS = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod, exp.Neg, exp.Abs, exp.Round)
_PASS_THROUGH = (exp.Paren, exp.Coalesce, exp.Distinct, exp.Nullif, exp.Greatest, exp.Least)
_COMPARISONS = (exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between)


def uses(tree: exp.Expr) -> Iterator[tuple[exp.Column, bool]]:
    """The columns that may stand for numbers, and whether they must: min and max take text too."""
    for column in tree.find_all(exp.Column):
        node: exp.Expr = column
        while node.parent and (isinstance(node.parent, _PASS_THROUGH) or _is_branch(node)):
            node = node.parent
        user = node.parent
        compared = (
            user
            and isinstance(user, _COMPARISONS)
            and any(each.is_number for each in user.iter_expressions())
        )
        if compared or isinstance(user, (*_OPERATORS, *expressions.ARITHMETIC)):
            yield column, True
        elif isinstance(user, exp.Min | exp.Max):
            yield column, False


def _is_branch(node: exp.Expr) -> bool:
    return isinstance(node.parent, exp.If | exp.Case) and node.arg_key != "this"


def probe(column: str) -> str:
    """An aggregate: the decimal places that the column needs, and whether all its values are numbers."""
    places = f"length(regexp_extract({column}, '[.]([0-9]+)', 1))"
    most = f"coalesce(max(if({column} RLIKE {_NUMBER}, {places}, 0)), 0)"
    return f"""struct(least({most}, {_MAX_SCALE}) AS scale,
        coalesce(bool_and({column} RLIKE {_NUMBER}), true) AS numeric)"""


def as_decimal(column: str, scale: int) -> str:
    exact = literal(rf"^\s*[+-]?(?=\.?\d)\d*(\.\d{{0,{scale}}}0*)?\s*$")
    complaint = literal(
        f"{column} is text, and holds a value that is not a plain number. Give it a type in the contract."
    )
    checked = f"if({column} IS NULL OR {column} RLIKE {exact}, {column}, raise_error({complaint}))"
    return f"CAST({checked} AS DECIMAL(28,{scale}))"
