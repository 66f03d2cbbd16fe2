"""Arithmetic on a text column reads it as decimal, or fails. Spark itself would take a float."""

from collections.abc import Iterator
from typing import NamedTuple

from sqlglot import exp

from medallion_assets.contracts.sql import expressions
from medallion_assets.contracts.sql.quoting import literal

_NUMBER = literal(r"^\s*[+-]?(\d+\.?\d*|\.\d+)\s*$")
_MAX_SCALE = 10
_OPERATORS = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod, exp.Neg, exp.Abs, exp.Round)
_PASS_THROUGH = (exp.Paren, exp.Coalesce, exp.Distinct, exp.Nullif, exp.Greatest, exp.Least)
_COMPARISONS = (exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between)


class NumericUse(NamedTuple):
    """A place where an expression may take a column for a number."""

    column: exp.Column
    needs_number: bool
    """False under min and max, which take text too."""


def numeric_uses(tree: exp.Expr) -> Iterator[NumericUse]:
    for column in tree.find_all(exp.Column):
        operation = _operation_on(column)
        if isinstance(operation, (*_OPERATORS, *expressions.ARITHMETIC)) or _compares_to_number(operation):
            yield NumericUse(column, needs_number=True)
        elif isinstance(operation, exp.Min | exp.Max):
            yield NumericUse(column, needs_number=False)


def probe(column: str) -> str:
    """An aggregate: the decimal places that the column needs, and whether all its values are numbers."""
    is_number = f"{column} RLIKE {_NUMBER}"
    places = f"length(regexp_extract({column}, '[.]([0-9]+)', 1))"
    most_places = f"coalesce(max(if({is_number}, {places}, 0)), 0)"
    all_numbers = f"coalesce(bool_and({is_number}), true)"
    return f"struct(least({most_places}, {_MAX_SCALE}) AS scale, {all_numbers} AS numeric)"


def as_decimal(column: str, scale: int) -> str:
    """A cast that fails the query on a value that is no number, or that it would have to round."""
    exact = literal(rf"^\s*[+-]?(?=\.?\d)\d*(\.\d{{0,{scale}}}0*)?\s*$")
    complaint = literal(
        f"{column} is text, and holds a value that is not a plain number. Give it a type in the contract."
    )
    checked = f"if({column} IS NULL OR {column} RLIKE {exact}, {column}, raise_error({complaint}))"
    return f"CAST({checked} AS DECIMAL(28,{scale}))"


def _operation_on(column: exp.Column) -> exp.Expr | None:
    """What takes the column's value, past everything that hands it on unchanged, such as coalesce."""
    node: exp.Expr = column
    while node.parent and (isinstance(node.parent, _PASS_THROUGH) or _is_branch(node)):
        node = node.parent
    return node.parent


def _is_branch(node: exp.Expr) -> bool:
    """Whether it is a result of a CASE or an IF. sqlglot calls their condition `this`."""
    return isinstance(node.parent, exp.If | exp.Case) and node.arg_key != "this"


def _compares_to_number(operation: exp.Expr | None) -> bool:
    if not isinstance(operation, _COMPARISONS):
        return False
    return any(operand.is_number for operand in operation.iter_expressions())
