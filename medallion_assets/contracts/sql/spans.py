"""Where each part of a parsed expression stands in its text, so that parts can be quoted and replaced.

sqlglot does not give back what it parsed: it drops a doubled quote, and changes intervals and functions. So
no text that it generates may run. Take a node's text from `source`, and change text with `rebuilt`,
`replaced` or `splice`.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from sqlglot import Token, TokenType, exp
from sqlglot.dialects.spark import Spark
from sqlglot.parsers.spark import SparkParser

_SPAN = "assay_span"
_CALL = "assay_call"


class Span(NamedTuple):
    """The part `text[start:end]`."""

    text: str
    start: int
    end: int


def _locating(parse: Callable[..., Any]) -> Callable[..., Any]:
    """Makes a method of the parser note which tokens its node was made from."""

    def located(parser: "_SpanParser", *args: Any, **options: Any) -> Any:
        parser.first_tokens.append(parser._curr)
        try:
            node = parse(parser, *args, **options)
            parser.locate(node)
            return node
        finally:
            parser.first_tokens.pop()

    return located


class _SpanParser(SparkParser):
    """sqlglot itself notes only where names and literals stand."""

    first_tokens: list[Token]

    _parse_disjunction = _locating(SparkParser._parse_disjunction)
    _parse_unary = _locating(SparkParser._parse_unary)
    _parse_atom = _locating(SparkParser._parse_atom)
    _parse_primary = _locating(SparkParser._parse_primary)
    _parse_function_call = _locating(SparkParser._parse_function_call)

    def locate(self, node: exp.Expr | None) -> None:
        if node is not None:
            node.meta[_SPAN] = Span(self.sql, self.first_tokens[-1].start, self._prev.end + 1)

    def _parse_window(self, this: exp.Expr | None, alias: bool = False) -> exp.Expr | None:
        """sqlglot comes here at the end of each call, before it reads a FILTER."""
        if this is not None and self._prev.token_type is TokenType.R_PAREN:
            self.locate(this)
            if not isinstance(this, exp.Paren):
                this.meta[_CALL] = self.first_tokens[-1].text.lower()
        return super()._parse_window(this, alias)


def located_tree(text: str, tokens: list[Token]) -> exp.Expr:
    tree = _parser().parse_into(exp.Condition, tokens, text)[0]
    if tree is None:
        raise ValueError("there is no expression")
    return _located_throughout(tree, text)


def located_statements(text: str, tokens: list[Token]) -> list[exp.Expr]:
    statements = _parser().parse(tokens, text)
    # A comment after the last semicolon comes as a statement of its own.
    return [
        _located_throughout(each, text) for each in statements if each and not isinstance(each, exp.Semicolon)
    ]


def _parser() -> _SpanParser:
    parser = _SpanParser(dialect=Spark())
    parser.first_tokens = []
    return parser


def _located_throughout(tree: exp.Expr, text: str) -> exp.Expr:
    # The parser makes these in loops, so only the last of a chain such as `a * b * c` has been located.
    for node in reversed(list(tree.walk())):
        if isinstance(node, exp.Column):
            locate_column(node, text)
        elif isinstance(node, exp.Binary) and not span_of(node):
            left = span_of(node.left)
            right = span_of(node.right)
            if left and right and left.end < right.start and _is_infix(node):
                node.meta[_SPAN] = Span(text, left.start, right.end)
    return tree


def _is_infix(node: exp.Expr) -> bool:
    return isinstance(node, exp.Add | exp.Sub | exp.Mul | exp.Div | exp.Mod | exp.IntDiv)


def locate_column(column: exp.Column, text: str) -> None:
    """A column stands where its names do."""
    first = column.parts[0].meta
    last = column.parts[-1].meta
    if "start" in first and "end" in last:
        column.meta[_SPAN] = Span(text, first["start"], last["end"] + 1)


def span_of(node: exp.Expr | None) -> Span | None:
    """None for a node that is no expression of its own, such as DISTINCT, or that sqlglot made up."""
    return node.meta.get(_SPAN) if node else None


def call_name(node: exp.Expr | None) -> str:
    """The function's name as it was written, in lower case. Empty for a node that is no call."""
    return str(node.meta.get(_CALL, "")) if node else ""


def source(node: exp.Expr) -> str:
    """The node's text, as it was written."""
    span = required_span(node)
    return span.text[span.start : span.end]


def operands(node: exp.Expr) -> list[exp.Expr]:
    """The expressions that were written directly inside this one, from left to right."""
    # Where sqlglot has copied an operand, both have one span.
    by_span = {required_span(each): each for each in _nearest_located(node)}
    return [by_span[span] for span in sorted(by_span)]


def consumer(node: exp.Expr) -> exp.Expr | None:
    """The expression of which this is one of the `operands`."""
    parent = node.parent
    while parent and not span_of(parent):
        parent = parent.parent
    return parent


def rebuilt(node: exp.Expr, render: Callable[[exp.Expr], str]) -> str:
    """The node's text, with each of its operands as `render` gives it."""
    whole = required_span(node)
    edits = []
    for operand in operands(node):
        span = required_span(operand)
        edits.append((Span(whole.text, span.start - whole.start, span.end - whole.start), render(operand)))
    return splice(source(node), edits)


def replaced(text: str, replacements: Iterable[tuple[exp.Expr, str]]) -> str:
    """The text, with new text in place of some nodes of its tree. None of them may hold another."""
    return splice(text, [(required_span(node), new) for node, new in replacements])


def splice(text: str, edits: Iterable[tuple[Span, str]]) -> str:
    # The last goes first, which leaves the others where they were.
    for span, new in sorted(dict(edits).items(), reverse=True):
        if new != text[span.start : span.end]:
            # The spaces keep it apart from a keyword, as in `THEN-a`.
            text = f"{text[: span.start]} {new} {text[span.end :]}"
    return text


def required_span(node: exp.Expr) -> Span:
    span = span_of(node)
    assert span, f"{node.key} was not located"
    return span


def _nearest_located(node: exp.Expr) -> Iterator[exp.Expr]:
    for child in node.iter_expressions():
        if span_of(child):
            yield child
        else:
            yield from _nearest_located(child)
