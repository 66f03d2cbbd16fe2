"""The hashes and sums by which rows are accounted for, as Spark SQL.

Receipts store these hashes, and later releases hold Bronze's rows to them. So they must never change.
"""

import zlib
from collections.abc import Mapping

from medallion_assets.contracts.sql.quoting import JSON_TIMES, quote


def comparable(types: Mapping[str, str], table: str = "") -> dict[str, str]:
    """Each column in a form to hash or compare. Spark does neither to a map, and hashes [NULL, x] as [x]."""
    values = {}
    for name, kind in types.items():
        column = f"{table}.{quote(name)}" if table else quote(name)
        is_nested = "<" in kind
        values[name] = f"to_json({column}, {JSON_TIMES})" if is_nested else column
    return values


def row_hash(types: Mapping[str, str]) -> str:
    return values_hash(comparable(types))


def values_hash(named: Mapping[str, str]) -> str:
    """A 64-bit hash of SQL values, by name.

    xxhash64 skips NULLs, so each value is tagged with its name: (NULL, x) differs from (x, NULL), and a
    column that is added later, and so is NULL, leaves the hash as it was.
    """
    tagged = []
    for name in sorted(named, key=str.lower):
        tag = zlib.crc32(name.lower().encode()) >> 1  # Halved, so that Spark takes it for an INT.
        tagged.append(f"if({named[name]} IS NULL, NULL, {tag}), {named[name]}")
    return f"xxhash64({', '.join(tagged) or 0})"


def hash_sum(hashed: str, where: str = "true") -> str:
    """The digest of a set of rows, in any order. Sums of the two halves stay in fast 64-bit arithmetic."""
    high, low = (
        f"CAST(coalesce(sum({half}) FILTER (WHERE {where}), 0) AS DECIMAL(20,0))"
        for half in (f"shiftright({hashed}, 32)", f"({hashed} & 4294967295) - 2147483648")
    )
    return f"({high} * 4294967296 + {low})"


def money(types: Mapping[str, str]) -> list[str]:
    """The columns whose sums are balanced."""
    return [name for name, kind in types.items() if kind.startswith("decimal")]


def total(value: str, where: str = "true") -> str:
    return f"coalesce(sum({value}) FILTER (WHERE {where}), 0)"
