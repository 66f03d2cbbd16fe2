"""Tells counts and ratios from amounts. A tolerance that is meant for money would hide any error in them."""

from sqlglot import exp

from medallion_assets.contracts.semantic_spec import Measure
from medallion_assets.contracts.sql import expressions

COUNTING = (exp.Count, exp.CountIf, exp.ApproxDistinct)
_RATIO_UNITS = ("%", "percent", "ratio", "share", "bp", "bps")


def is_count(measure: Measure) -> bool:
    """Whether its unit or its expression says that it counts rows."""
    if (measure.unit or "").lower() == "count":
        return True
    if not measure.expression or is_ratio(measure):
        return False
    aggregates = expressions.aggregates(expressions.parse(measure.expression))
    return all(_counts(aggregate) for aggregate in aggregates)


def is_ratio(measure: Measure) -> bool:
    """Whether it divides by another figure, as an average does too."""
    if not measure.expression or (measure.unit or "").lower() in _RATIO_UNITS:
        return True
    tree = expressions.parse(measure.expression)
    divisors = [division.expression for division in tree.find_all(exp.Div, exp.SafeDivide)]
    return bool(tree.find(exp.Avg)) or any(divisor.find(exp.AggFunc) for divisor in divisors)


def _counts(aggregate: exp.AggFunc) -> bool:
    if isinstance(aggregate, COUNTING):
        return True
    # As in sum(CASE WHEN … THEN 1 ELSE 0 END), where no column's value is added.
    return isinstance(aggregate, exp.Sum) and not any(expressions.value_columns(aggregate.this))
