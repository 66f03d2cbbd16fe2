"""Makes an expression read timestamps as the clocks of one zone show them.

The session stays in UTC, since a stored view must give the same rows in any session. So each instant is
shifted where its date or time of day counts. Where only its order or its distance from another instant
counts, it is left alone: local time repeats an hour in autumn, and skips one in spring.
"""

import re
from collections.abc import Callable

from sqlglot import exp

from medallion_assets.contracts.sql import expressions, spans
from medallion_assets.contracts.sql.expressions import TypeOf
from medallion_assets.contracts.sql.quoting import literal

_WITH_OFFSET = re.compile(r"\s*\d{4}-\d\d?-\d\d?[ T][\d:.]+\s*(Z|UTC|GMT|[+-]\d[\d:]*|[A-Za-z]+/\S+)\s*")
_FIXED_UNITS = ("HOUR", "MINUTE", "SECOND", "MILLISECOND", "MICROSECOND")
_GIVE_AN_INSTANT = {"to_utc_timestamp", "timestamp_seconds", "timestamp_millis", "timestamp_micros"}
_TAKE_AN_INSTANT = {
    *("from_utc_timestamp", "to_utc_timestamp", "convert_timezone", "count", "approx_count_distinct"),
    *("unix_timestamp", "to_unix_timestamp", "unix_seconds", "unix_millis", "unix_micros"),
}


def as_instants(text: str, zone_of: Callable[[exp.Column], str | None]) -> str:
    """Turns back each column that holds local times of a zone, as a Gold table's do."""
    replacements: list[tuple[exp.Expr, str]] = []
    for column in expressions.columns(text):
        if zone := zone_of(column):
            replacements.append((column, f"to_utc_timestamp({spans.source(column)}, {literal(zone)})"))
    return spans.replaced(text, replacements)


def in_zone(text: str, zone: str, type_of: TypeOf) -> str:
    """The expression in local time. A timestamp that it gives is a local time too."""

    def render(node: exp.Expr) -> str:
        written = spans.rebuilt(node, render)
        if is_instant(node, type_of) and not _stays_an_instant(node, type_of):
            return f"from_utc_timestamp({written}, {literal(zone)})"
        return written

    tree = expressions.parse(text)
    return spans.replaced(text, [(tree, render(tree))])


def is_instant(node: exp.Expr, type_of: TypeOf) -> bool:
    """Whether it gives a point in time, as against a date or a time on a local clock."""
    if isinstance(node, exp.Column):
        return type_of(node) == "timestamp"
    if spans.call_name(node) in _GIVE_AN_INSTANT:
        return True
    if isinstance(node, exp.Cast):
        is_timestamp = node.to.is_type("timestamp", "timestamptz", "timestampltz")
        return is_timestamp and (is_instant(node.this, type_of) or _states_its_offset(node.this))
    if isinstance(node, exp.Add | exp.Sub):
        return _is_duration(node.right) and is_instant(node.left, type_of)
    if isinstance(node, exp.Nullif) and not is_instant(node.expression, type_of):
        return False
    if values := [each for each in expressions.passed_on(node) if not isinstance(each, exp.Null)]:
        return all(is_instant(each, type_of) for each in values)
    return _is_compared_instant(node, type_of)


def _is_compared_instant(node: exp.Expr, type_of: TypeOf) -> bool:
    """Text with an offset is an instant only where Spark compares it with one."""
    if not _states_its_offset(node) or not isinstance(node.parent, exp.Predicate):
        return False
    others = [each for each in node.parent.iter_expressions() if not each.is_string]
    return any(is_instant(each, type_of) for each in others)


def _states_its_offset(node: exp.Expr) -> bool:
    return node.is_string and bool(_WITH_OFFSET.fullmatch(node.name))


def _is_duration(node: exp.Expr) -> bool:
    """An interval of a fixed length. A day is none, since it has 23 hours once a year."""
    if isinstance(node, exp.Add):
        return _is_duration(node.left) and _is_duration(node.right)
    return isinstance(node, exp.Interval) and _has_fixed_unit(node)


def _has_fixed_unit(node: exp.Expr) -> bool:
    return node.text("unit").upper().startswith(_FIXED_UNITS)


def _stays_an_instant(node: exp.Expr, type_of: TypeOf) -> bool:
    """Whether what takes its value needs no local time, or is shifted as a whole."""
    parent = node.parent
    consumer = spans.consumer(node)
    if parent is None or consumer is None:
        return False
    if isinstance(parent, exp.Predicate | exp.Sub) or (
        isinstance(parent, exp.Func) and _has_fixed_unit(parent)
    ):
        operands = [each for each in parent.iter_expressions() if not isinstance(each, exp.Null | exp.Var)]
        if all(is_instant(each, type_of) for each in operands):
            return True
    if isinstance(parent, exp.Cast) and parent.to.is_type(*exp.DataType.NUMERIC_TYPES):
        return True
    return (
        _only_orders(node) or spans.call_name(consumer) in _TAKE_AN_INSTANT or is_instant(consumer, type_of)
    )


def _only_orders(node: exp.Expr) -> bool:
    """As `booked_at` does in `max_by(balance, struct(booked_at, id))`."""
    while isinstance(node.parent, exp.Struct | exp.PropertyEQ):
        node = node.parent
    return isinstance(node.parent, exp.ArgMin | exp.ArgMax) and node.arg_key == "expression"
