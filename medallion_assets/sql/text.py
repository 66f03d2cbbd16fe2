"""Names and values as Spark SQL text. Whatever a user wrote stays text."""

import zlib
from collections.abc import Iterable, Mapping
from datetime import date, datetime

# Left to itself, Spark's JSON stops at milliseconds.
_JSON_TIMES = """map('timestampFormat', "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX",
    'timestampNTZFormat', "yyyy-MM-dd'T'HH:mm:ss.SSSSSS")"""


def quote(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def literal(value: object) -> str:
    return "'" + str(value).replace("\\", "\\\\").replace("'", "\\'") + "'"


def enclose(expression: str) -> str:
    """A user's expression as one operand. The line break ends a comment that it may close with."""
    return f"({expression}\n)"


def names(columns: Iterable[str]) -> str:
    return ", ".join(map(quote, columns))


def among(column: str, values: Iterable[object]) -> str:
    listed = ", ".join(map(literal, sorted(values, key=str)))
    return f"{column} IN ({listed})" if listed else "false"


def any_of(conditions: Iterable[str]) -> str:
    return "(" + (" OR ".join(conditions) or "false") + ")"


def all_of(conditions: Iterable[str]) -> str:
    return "(" + (" AND ".join(conditions) or "true") + ")"


def as_json(columns: Iterable[str]) -> str:
    return f"to_json(struct({names(columns)}), {_JSON_TIMES})"


def from_json(value: str, types: Mapping[str, str]) -> str:
    return f"from_json({value}, {literal(schema(types))}, {_JSON_TIMES})"


def comparable(types: Mapping[str, str], table: str = "") -> dict[str, str]:
    """Each column in a form to hash or compare. Spark does neither to a map, and hashes [NULL, x] as [x]."""
    values = {name: f"{table}.{quote(name)}".removeprefix(".") for name in types}
    return {
        name: f"to_json({sql}, {_JSON_TIMES})" if "<" in types[name] else sql for name, sql in values.items()
    }


def row_hash(types: Mapping[str, str]) -> str:
    return values_hash(comparable(types))


def values_hash(named: Mapping[str, str]) -> str:
    """A 64-bit hash of SQL values, by name.

    xxhash64 skips NULLs, so each value is tagged with its name: (NULL, x) differs from (x, NULL), and a
    column that is added later, and so is NULL, leaves the hash as it was.
    """
    tagged = (
        f"if({value} IS NULL, NULL, {zlib.crc32(name.lower().encode()) >> 1}), {value}"
        for name, value in sorted(named.items(), key=lambda item: item[0].lower())
    )
    return f"xxhash64({', '.join(tagged) or 0})"


def hash_sum(hashed: str, where: str = "true") -> str:
    """The digest of a set of rows, in any order. Sums of the two halves stay in fast 64-bit arithmetic."""
    high, low = (
        f"CAST(coalesce(sum({half}) FILTER (WHERE {where}), 0) AS DECIMAL(20,0))"
        for half in (f"shiftright({hashed}, 32)", f"({hashed} & 4294967295) - 2147483648")
    )
    return f"({high} * 4294967296 + {low})"


def schema(types: Mapping[str, str]) -> str:
    return ", ".join(f"{quote(name)} {kind}" for name, kind in types.items())


def constant(value: object) -> str:
    if isinstance(value, datetime):
        return f"TIMESTAMP {literal(value.isoformat())}"
    return f"DATE {literal(value)}" if isinstance(value, date) else literal(value)


def same(left: str, right: str, columns: Iterable[str]) -> str:
    """Two tables' rows agree in these columns; NULL equals NULL."""
    return all_of(f"{left}.{name} <=> {right}.{name}" for name in map(quote, columns))


def money(types: Mapping[str, str]) -> list[str]:
    return [name for name, kind in types.items() if kind.startswith("decimal")]


def total(value: str, where: str = "true") -> str:
    return f"coalesce(sum({value}) FILTER (WHERE {where}), 0)"
