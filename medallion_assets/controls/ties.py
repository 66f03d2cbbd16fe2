"""Finds the groups in which `min_by`, `max_by` or `mode` would have to choose between different values.

Spark takes whichever it meets first, so the figure would depend on the order of the rows.
"""

from sqlglot import exp

from medallion_assets.contracts.sql import expressions, spans
from medallion_assets.contracts.sql.quoting import any_of

# How the sentence about such measures goes on.
FAULT = (
    "depend on the order of rows, since rows that tie have different values. "
    "Break the tie, as in max_by(x, struct(day, id)) or mode(x, true)."
)


def is_tied(text: str | None) -> str | None:
    """An aggregate over the rows of this one: whether a tie decides it. None if none ever could."""
    tests = []
    for aggregate in expressions.aggregates(expressions.parse(text or "NULL")):
        # A call with too few arguments is left for Spark to refuse.
        arguments = len(spans.operands(aggregate))
        if isinstance(aggregate, exp.ArgMin | exp.ArgMax) and arguments == 2:
            tests.append(_tie_at_the_extreme(aggregate))
        elif isinstance(aggregate, exp.Mode) and arguments and not _breaks_its_ties(aggregate):
            tests.append(_tie_for_most_frequent(aggregate))
    return f"coalesce({any_of(tests)}, false)" if tests else None


def _tie_at_the_extreme(aggregate: exp.AggFunc) -> str:
    """Settles the tie once for the highest hash of the value, and once for the lowest."""
    value, order = map(spans.source, spans.operands(aggregate))
    extreme = "min_by" if isinstance(aggregate, exp.ArgMin) else "max_by"
    # As JSON, since a hash skips NULLs, also inside a struct.
    hashed = f"xxhash64({value}, to_json(named_struct('value', {value})))"
    takes_part = f"({order}) IS NOT NULL"
    if condition := expressions.filter_of(aggregate):
        takes_part += f" AND ({spans.source(condition)})"
    winners = []
    for tie_break in (hashed, f"~{hashed}"):
        rank = f"named_struct('first', {order}, 'second', {tie_break})"
        winners.append(f"{extreme}({hashed}, {rank}) FILTER (WHERE {takes_part})")
    return " <> ".join(winners)


def _tie_for_most_frequent(aggregate: exp.AggFunc) -> str:
    value = spans.source(spans.operands(aggregate)[0])
    condition = expressions.filter_of(aggregate)
    clause = f" FILTER (WHERE {spans.source(condition)})" if condition else ""
    winners = [f"mode() WITHIN GROUP (ORDER BY {value} {direction}){clause}" for direction in ("ASC", "DESC")]
    return " <> ".join(winners)


def _breaks_its_ties(mode: exp.Mode) -> bool:
    return isinstance(mode.parent, exp.WithinGroup) or exp.true() in spans.operands(mode)[1:]
