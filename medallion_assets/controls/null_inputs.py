"""Counts the NULLs that a measure's sums and averages would pass over in silence."""

from sqlglot import exp

from medallion_assets.contracts.semantic_spec import Measure
from medallion_assets.contracts.sql import expressions, spans
from medallion_assets.semantics.resolved_spec import ResolvedSpec


def null_input_count(resolved: ResolvedSpec, measure: Measure) -> str:
    """An aggregate over the rows of the measure. It is 0 for a ratio, and where NULLs are allowed."""
    counts = ["0"]
    if measure.expression and measure.nulls == "fail":
        tree = expressions.parse(measure.expression)
        counts += [resolved.sql(_count_missing(each)) for each in tree.find_all(*expressions.ARITHMETIC)]
    return " + ".join(counts)


def _count_missing(aggregate: exp.Expr) -> str:
    value = aggregate.this
    if isinstance(value, exp.Distinct):
        value = value.expressions[0]
    count = f"count_if({_is_missing(value)})"
    if condition := expressions.filter_of(aggregate):
        return f"{count} FILTER (WHERE {spans.source(condition)})"
    return count


def _is_missing(value: exp.Expr) -> str:
    """A NULL that the expression itself chooses, as a CASE with no ELSE does, is no missing value."""
    value = value.unnest()
    if isinstance(value, exp.Null):
        return "false"
    if isinstance(value, exp.If):
        return _is_missing_by_branch(None, [value], value.args.get("false"))
    if isinstance(value, exp.Case):
        return _is_missing_by_branch(value.this, value.args["ifs"], value.args.get("default"))
    return f"({spans.source(value)}) IS NULL"


def _is_missing_by_branch(subject: exp.Expr | None, branches: list[exp.If], default: exp.Expr | None) -> str:
    """A CASE with the same conditions, which asks whether the result of the chosen branch is missing."""
    parts = ["CASE"]
    if subject:
        parts.append(spans.source(subject))
    for branch in branches:
        parts.append(f"WHEN {spans.source(branch.this)} THEN {_is_missing(branch.args['true'])}")
    otherwise = _is_missing(default) if default else "false"
    return f"{' '.join(parts)} ELSE {otherwise} END"
