"""One read of the source, held against the count and the sums that the database computes in that statement.

One statement sees one snapshot, so rows that others write meanwhile make no difference.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import TYPE_CHECKING

from certification.values import plain
from medallion_assets.contracts.sql.quoting import quote
from medallion_assets.lakehouse.checksums import money, total
from medallion_assets.sources.jdbc.database import Database
from medallion_assets.sources.reading import quoted
from resources.engine import rows

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

Figures = dict[str, Decimal]
"""The count of some rows and the sum of each exact number in them, by `count(*)` and `sum(name)`."""
COUNT = "count(*)"
INTEGERS = ("tinyint", "smallint", "int", "bigint")
TEMPORAL = ("date", "timestamp", "timestamp_ntz")
_IS_ROW = "assay_is_row"


@dataclass(frozen=True)
class Extract:
    frame: "DataFrame"
    stated: Figures
    """The database's, of the rows that were asked for."""
    of_source: Figures
    """The database's, of all its rows."""
    problem: str | None
    """Why the rows can't be trusted. Where they miss a figure, it gives both."""


def extract(database: Database, condition: str = "1 = 1") -> Extract:
    """The rows that meet this condition, in the database's SQL."""
    asked_for = _sums_in_database(database, condition)
    aggregates = [*asked_for.values(), *_sums_in_database(database, "1 = 1").values()]
    if database.options.is_postgresql:
        aggregates.append(_infinite_column(database, condition))
    aliases = [f"assay_total_{index}" for index in range(len(aggregates))]
    totals = [f"{sql} AS {database.quote(alias)}" for sql, alias in zip(aggregates, aliases, strict=True)]
    # The join gives one row of totals even where there are no rows.
    result = database.read(
        f"SELECT t.*, r.* FROM (SELECT {', '.join(totals)} FROM {database.source} s) t LEFT JOIN "
        f"(SELECT 1 AS {database.quote(_IS_ROW)}, s.* FROM {database.source} s WHERE {condition}) r ON 1 = 1"
    )
    values = (Decimal(text or 0) for text in rows(result.select(*aliases).limit(1))[0].values())
    stated = {label: next(values) for label in asked_for}
    of_source = {label: next(values) for label in asked_for}
    frame = result.where(f"{_IS_ROW} IS NOT NULL").drop(_IS_ROW, *aliases)
    problem = _mismatch(stated, figures(frame, database.columns))
    if position := int(next(values, 0)):
        problem = (
            f"The column {list(database.columns)[position - 1]} holds infinity, for which Spark would put "
            "some date. In a query, give NULL or 9999-12-31 in its place."
        )
    return Extract(frame, stated, of_source, problem)


def summed_columns(types: Mapping[str, str]) -> list[str]:
    """Whole numbers count too: they may be cents, and a sum of ids tells one set of rows from another."""
    return [name for name, kind in types.items() if kind in INTEGERS] + money(types)


def figures(frame: "DataFrame", types: Mapping[str, str]) -> Figures:
    """As Spark computes them, for a frame that has the summed ones of these columns."""
    aggregates = {COUNT: "count(*)"}
    for name in summed_columns(types):
        value = quote(name)
        if types[name] in INTEGERS:
            value = f"CAST({value} AS DECIMAL(28,0))"
        aggregates[f"sum({name})"] = total(value)
    selected = [f"{sql} AS {quote(label)}" for label, sql in aggregates.items()]
    return {label: Decimal(value) for label, value in rows(frame.selectExpr(*selected))[0].items()}


def as_stored(found: Figures) -> dict[str, str]:
    return {label: plain(value) for label, value in found.items()}


def _sums_in_database(database: Database, condition: str) -> dict[str, str]:
    """They come as text, since Spark would round a sum just as it rounds the rows."""
    values = {COUNT: "1"}
    for name in summed_columns(database.columns):
        value = f"s.{database.quote(name)}"
        if database.columns[name] in INTEGERS:  # Some databases would overflow in the column's own type.
            value = f"CAST({value} AS DECIMAL(28,0))"
        values[f"sum({name})"] = value
    return {
        label: database.as_text(f"sum(CASE WHEN {condition} THEN {value} END)")
        for label, value in values.items()
    }


def _infinite_column(database: Database, condition: str) -> str:
    """SQL for the position, from 1, of a column in which a date or a time is infinite. Else it gives 0."""
    cases = [f"WHEN ({condition}) IS NOT TRUE THEN 0"]
    for position, (name, kind) in enumerate(database.columns.items(), start=1):
        if kind in TEMPORAL:
            cases.append(f"WHEN CAST(s.{database.quote(name)} AS text) LIKE '%infinity' THEN {position}")
    return f"max(CASE {' '.join(cases)} ELSE 0 END)"


def _mismatch(stated: Figures, found: Figures) -> str | None:
    for label, value in stated.items():
        if value == found[label]:
            continue
        remedy = "Make the query give the same rows each time that it runs."
        if label != COUNT:
            remedy = "If the column has more decimal places than Spark keeps, round it in a query. " + remedy
        return (
            f"The database gives {label} as {quoted(plain(value))}, but the rows that came give "
            f"{quoted(plain(found[label]))}. {remedy}"
        )
    return None
