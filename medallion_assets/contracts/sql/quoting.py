"""Names and values as Spark SQL text. Whatever a user wrote stays text."""

from collections.abc import Iterable, Mapping
from datetime import date, datetime

# Left to itself, Spark's JSON stops at milliseconds.
JSON_TIMES = """map('timestampFormat', "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX",
    'timestampNTZFormat', "yyyy-MM-dd'T'HH:mm:ss.SSSSSS")"""


def quote(name: str) -> str:
    """A column's or a table's name."""
    return "`" + name.replace("`", "``") + "`"


def literal(value: object) -> str:
    """Any value, as a string literal."""
    return "'" + str(value).replace("\\", "\\\\").replace("'", "\\'") + "'"


def enclose(expression: str) -> str:
    """A user's expression as one operand. The line break ends a comment that it may close with."""
    return f"({expression}\n)"


def names(columns: Iterable[str]) -> str:
    return ", ".join(map(quote, columns))


def among(column: str, values: Iterable[object]) -> str:
    """An IN list, which may be empty."""
    listed = ", ".join(map(literal, sorted(values, key=str)))
    return f"{column} IN ({listed})" if listed else "false"


def any_of(conditions: Iterable[str]) -> str:
    return "(" + (" OR ".join(conditions) or "false") + ")"


def all_of(conditions: Iterable[str]) -> str:
    return "(" + (" AND ".join(conditions) or "true") + ")"


def rows_where(query: str, condition: str | None) -> str:
    """With an alias, since Spark would take `WHERE (is_open)` for one, with a list of columns."""
    return f"SELECT * FROM ({query}) _rows WHERE {enclose(condition or 'true')}"


def as_json(columns: Iterable[str]) -> str:
    return f"to_json(struct({names(columns)}), {JSON_TIMES})"


def from_json(value: str, types: Mapping[str, str]) -> str:
    return f"from_json({value}, {literal(schema(types))}, {JSON_TIMES})"


def schema(types: Mapping[str, str]) -> str:
    """Columns with their types, in Spark's DDL."""
    return ", ".join(f"{quote(name)} {kind}" for name, kind in types.items())


def constant(value: object) -> str:
    """A date or a time as a literal of its type, and anything else as text."""
    if isinstance(value, datetime):
        return f"TIMESTAMP {literal(value.isoformat())}"
    return f"DATE {literal(value)}" if isinstance(value, date) else literal(value)


def same(left: str, right: str, columns: Iterable[str]) -> str:
    """Two tables' rows agree in these columns; NULL equals NULL."""
    return all_of(f"{left}.{name} <=> {right}.{name}" for name in map(quote, columns))


def unless_it_raises(expression: str, kind: str = "BOOLEAN", *, never_null: str | None = None) -> str:
    """The expression's value, of the type `kind`, or NULL for a row on which it raises an error.

    Given a column that is `never_null`, the query stays in compiled code, which is three times as fast.
    """
    # Spark has no general try(), but try_to_binary catches every error of its argument.
    caught = f"try_to_binary(CAST({enclose(expression)} AS STRING), 'utf-8')"
    # Spark works out a repeated part ahead of time, outside the catch, unless it stands in a branch. The
    # condition is always true, in a way that the optimiser does not see through.
    always = f"{quote(never_null)} IS NOT NULL" if never_null else "exists(array(true), _is -> _is)"
    in_a_branch = f"if({always}, {caught}, NULL)"
    return f"CAST(CAST({in_a_branch} AS STRING) AS {kind})"
