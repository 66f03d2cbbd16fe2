"""Users' SQL that raises an error on one row, as by dividing by zero. That row is set aside, and no other.

The SQL here is for rows that have `_delivery_id`.
"""

from collections.abc import Mapping, Sequence

from medallion_assets.contracts.sql.expressions import column_names
from medallion_assets.contracts.sql.quoting import enclose, names, quote, unless_it_raises
from medallion_assets.sources.casts import reason


def holds(condition: str) -> str:
    """SQL that is false where the condition is false or NULL, and NULL only where it raises."""
    return unless_it_raises(f"coalesce({enclose(condition)}, false)", never_null="_delivery_id")


def raises(expression: str) -> str:
    """SQL for whether an expression of any type raises on the row."""
    # IS NULL would not do: Spark drops an expression that it knows is never NULL.
    as_text = f"coalesce(CAST({enclose(expression)} AS STRING), '')"
    return f"({unless_it_raises(as_text, 'STRING', never_null='_delivery_id')} IS NULL)"


def with_outcomes(rows: str, outcomes: Mapping[str, str]) -> str:
    """A FROM clause: the rows with these columns, which Spark works out only once for each.

    It would copy a plain column's expression into each filter that reads it, and along a chain of derived
    columns the copies would double at every step.
    """
    return f"({rows}) LATERAL VIEW inline(array(struct({', '.join(outcomes.values())}))) AS {names(outcomes)}"


def error_reason(place: str, expression: str) -> str:
    """SQL for the reason of such a row, with the values that the expression at this `place` reads."""
    columns = sorted(column_names(expression))
    why = f"makes {place} raise an error, such as a division by zero or a failed cast"
    return reason(", ".join(columns), values_as_text(columns), why)


def values_as_text(columns: Sequence[str]) -> str:
    texts = [f"CAST({quote(name)} AS STRING)" for name in columns]
    if len(texts) == 1:
        return texts[0]
    return f"concat_ws(', ', {', '.join(texts) or 'NULL'})"
