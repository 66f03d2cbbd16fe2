"""Keeps the digits that a decimal shows right.

Spark cuts a quotient, a product or an average to as few as 6 places. That does no harm in a final result. But
the error grows when such a value is multiplied or divided further, and shows when it is given other places.
There, and only there, the calculation is done with 18 places. Its result has the type that Spark gives the
text as it was written, unless places are asked for.
"""

import re
from collections.abc import Callable, Sequence

from sqlglot import exp

from medallion_assets.contracts.sql import expressions, spans

TypesOf = Callable[[Sequence[str]], Sequence[str]]
"""Gives Spark's type for each of some expressions. Either all of them aggregate, or none does."""

PLACES = 18
_WIDE = f"DECIMAL(38,{PLACES})"
# Spark keeps at least 6 places, so a result that is 10^12 times too large keeps the 18.
_SHIFT = 12
# Spark's average has four more places than its input.
_AVERAGED = f"DECIMAL(34,{PLACES - 4})"
_PRODUCTS = (exp.Mul, exp.SafeMultiply)
_QUOTIENTS = (exp.Div, exp.SafeDivide)
_SUMS = (exp.Add, exp.Sub, exp.SafeAdd, exp.SafeSubtract, exp.Mod, exp.Sum, exp.Neg, exp.Abs)


def keep_digits(text: str, types_of: TypesOf, *, will_be_rounded: bool = False) -> str:
    """The expression, as it was written unless Spark would get a digit of its result wrong.

    With `will_be_rounded`, the caller casts the result to places of its own choice.
    """
    tree = expressions.parse(text)
    nodes = _calculating_nodes(tree)
    if not nodes:
        return text
    asked = [spans.source(node) for node in nodes]
    if expressions.aggregates(tree):
        asked = [
            sql if expressions.aggregates(node) else f"first({sql})"
            for node, sql in zip(nodes, asked, strict=True)
        ]
    calculation = _Calculation(dict(zip(map(id, nodes), types_of(asked), strict=True)))
    new = calculation.precise(tree) if will_be_rounded else calculation.as_typed(tree)
    return spans.replaced(text, [(tree, new)])


def _calculating_nodes(tree: exp.Expr) -> list[exp.Expr]:
    """Each operation that Spark may cut, all that holds one, and all that goes into them."""
    pending: list[exp.Expr] = []
    for start in tree.find_all(*_PRODUCTS, *_QUOTIENTS, exp.Add, exp.Sub, exp.Avg):
        # Outside its lambda, a parameter has no type.
        if spans.span_of(start) and not start.find_ancestor(exp.Lambda):
            pending.append(start)
    found: dict[int, exp.Expr] = {}
    while pending:
        node = pending.pop()
        if id(node) not in found:
            found[id(node)] = node
            pending += _inputs(node)
            if consumer := spans.consumer(node):
                pending.append(consumer)
    return list(found.values())


def _inputs(node: exp.Expr) -> list[exp.Expr]:
    """The operands whose digits go into the node's."""
    if isinstance(node, (*_PRODUCTS, *_QUOTIENTS, *_SUMS, exp.Avg)):
        return spans.operands(node)
    if spans.call_name(node) in ("zeroifnull", "nullifzero", "median"):
        return spans.operands(node)
    return expressions.passed_on(node)


class _Calculation:
    """Renders the nodes of one tree. `types` goes by the nodes' ids, as equal nodes may differ in place."""

    def __init__(self, types: dict[int, str]) -> None:
        self._types = types

    def as_typed(self, node: exp.Expr) -> str:
        """The node with right digits, in the type that Spark gives its text."""
        kind = self._types.get(id(node), "")
        places = self._places(node)
        if self._grows_an_error(node):
            return f"CAST({self.precise(node)} AS {kind})"
        if isinstance(node, exp.Cast) and places is not None:
            return spans.rebuilt(node, self.precise)
        if kind in ("double", "float"):
            return spans.rebuilt(node, self.precise)
        if spans.call_name(node) in ("round", "bround"):
            return self._rounded(node)
        return spans.rebuilt(node, self.as_typed)

    def precise(self, node: exp.Expr) -> str:
        """The node with 18 places, if Spark would cut it."""
        if not self._is_cut(node):
            return self.as_typed(node)
        if isinstance(node, (*_PRODUCTS, *_QUOTIENTS)):
            return self._shifted(node)
        if isinstance(node, exp.Filter | exp.Paren):
            return spans.rebuilt(node, self.precise)
        inputs = {id(each) for each in _inputs(node) if self._places(each) is not None}
        kind = _AVERAGED if isinstance(node, exp.Avg) else _WIDE

        # All inputs get one type. Beside an input with more whole digits, Spark would cut the others again.
        def render(operand: exp.Expr) -> str:
            if id(operand) in inputs:
                return f"CAST({self.precise(operand)} AS {kind})"
            return self.as_typed(operand)

        return spans.rebuilt(node, render)

    def _shifted(self, node: exp.Expr) -> str:
        left = spans.operands(node)[0]

        def render(operand: exp.Expr) -> str:
            if operand is left:
                return f"(({self.precise(operand)}) * {10**_SHIFT}BD)"
            return self.precise(operand)

        # By way of text, since Spark would cut a division by 10^12 too.
        return f"CAST(concat(CAST({spans.rebuilt(node, render)} AS STRING), 'E-{_SHIFT}') AS {_WIDE})"

    def _rounded(self, node: exp.Expr) -> str:
        value, *places = spans.operands(node)
        rounded = spans.rebuilt(node, self.precise)
        asks_for_more = places and places[0].is_int and places[0].to_py() > (self._places(value) or 0)
        if self._is_cut(value) and not asks_for_more:
            return f"CAST({rounded} AS {self._types[id(node)]})"
        return rounded

    def _grows_an_error(self, node: exp.Expr) -> bool:
        if not isinstance(node, (*_PRODUCTS, *_QUOTIENTS)) or self._places(node) is None:
            return False
        return any(self._is_cut(each) for each in _inputs(node))

    def _is_cut(self, node: exp.Expr) -> bool:
        """Whether Spark's value may be wrong within the first 18 places."""
        places = self._places(node)
        if places is None:
            return False
        inputs = _inputs(node)
        if any(self._is_cut(each) for each in inputs):
            return True
        if isinstance(node, (*_QUOTIENTS, exp.Avg)):
            return places < PLACES
        given = [self._places(each) or 0 for each in inputs]
        needed = sum(given) if isinstance(node, _PRODUCTS) else max(given, default=0)
        return places < min(needed, PLACES)

    def _places(self, node: exp.Expr) -> int | None:
        """None for anything but a decimal."""
        decimal = re.fullmatch(r"decimal\(\d+,(\d+)\)", self._types.get(id(node), ""))
        return int(decimal[1]) if decimal else None
