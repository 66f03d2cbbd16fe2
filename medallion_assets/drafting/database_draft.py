"""Drafts a dataset from the columns and the primary key that a database states. It reads no rows."""

import re
from collections.abc import Iterator, Mapping

from pydantic import ValidationError

from medallion_assets.contracts.column_types import spark_type
from medallion_assets.contracts.jdbc_options import JdbcOptions
from medallion_assets.contracts.messages import explain
from medallion_assets.drafting import naming
from medallion_assets.drafting.rendering import SCHEMA_LINE, comment, flow, silver_lines, target_lines
from medallion_assets.sources.jdbc.database import Database
from medallion_assets.sources.jdbc.increments import cursor_column
from resources.engine import Engine, rows
from resources.errors import UsageError
from resources.locations import Location
from resources.spark import SparkOptions

# What Spark makes of a number for which the database states no precision.
_ANY_NUMBER = "decimal(38,18)"
_PRIMARY_KEY = """SELECT CAST(a.attname AS text) AS name FROM pg_index i
    JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = ANY (i.indkey[0:i.indnkeyatts - 1])
    WHERE i.indisprimary AND i.indrelid = to_regclass('{table}')"""


def draft_database(
    url: str, table: str, user: str | None = None, password_env: str | None = None, cursor: str | None = None
) -> tuple[str, str]:
    """The dataset's name, and the YAML of its Bronze and its Silver. It starts Spark."""
    options = _options(
        {"url": url, "table": table, "user": user, "password_env": password_env, "cursor": cursor}
    )
    database = Database(Engine(SparkOptions()), options, Location.of("."), _flag)
    if cursor:
        cursor_column(database)
    spellings = ["_".join(re.findall(r"[^\W_]+", column)) or "column" for column in database.columns]
    names = dict(zip(database.columns, naming.column_names(spellings), strict=True))
    in_key = _primary_key(database)
    keys = [names[column] for column in database.columns if column in in_key]
    name = "_".join(re.findall("[a-z][a-z0-9]*", table.rpartition(".")[2].lower())) or "data"
    lines = [*_bronze(name, database, names, keys), "---", *silver_lines(name, has_keys=bool(keys)), ""]
    return name, "\n".join(lines)


def _options(given: Mapping[str, str | None]) -> JdbcOptions:
    if not str(given["url"]).startswith("jdbc:postgresql:"):
        raise UsageError(
            "--jdbc: only a PostgreSQL database can be drafted.",
            "Write the URL as jdbc:postgresql://host:5432/database. For another, write the contract by hand.",
        )
    try:
        return JdbcOptions.model_validate(given)
    except ValidationError as error:
        keys, message = next(iter(explain(error, JdbcOptions, dict(given))))
        # With no cause attached, as pydantic's own message repeats the URL.
        raise UsageError(_flag(str(keys[0]) if keys else "table") + message) from None


def _flag(key: str) -> str:
    """The option of `assay init` that gives this key."""
    name = "jdbc" if key == "url" else key.replace("_", "-")
    return f"--{name}: "


def _primary_key(database: Database) -> set[str]:
    table = str(database.options.table).replace("'", "''")
    return {row["name"] for row in rows(database.read(_PRIMARY_KEY.format(table=table)))}


def _bronze(name: str, database: Database, names: Mapping[str, str], keys: list[str]) -> Iterator[str]:
    options = database.options
    yield SCHEMA_LINE
    yield comment(f"Drafted from the table {options.table}.")
    yield "contract:"
    yield f"  source_id: {flow(name)}"
    yield "  format: jdbc"
    yield "  jdbc_options:"
    for key, value in options.meaning().items():
        yield f"    {key}: {flow(value)}"
    if keys:
        yield f"  primary_keys: {flow(keys)}"
    else:
        yield "  # primary_keys: []  # The table has no primary key. Name the columns that identify a row."
    yield "  columns:"
    undeclared = []
    for column, kind in database.columns.items():
        if declared_type := _declarable(kind):
            yield _column_line(names[column], column, declared_type)
        else:
            undeclared.append(column)
    if undeclared:
        reason = comment(f"No type can be declared for {', '.join(undeclared)}; they pass as they are.")
        yield f"  schema_mode: additive  {reason}"
    if "timestamp_ntz" in database.columns.values():
        yield "  timezone: UTC  # Check: the zone of timestamps that have none, such as Europe/Prague."
    yield from target_lines(name)


def _declarable(kind: str) -> str | None:
    try:
        return spark_type(kind.removesuffix("_ntz"))
    except ValueError:
        return None


def _column_line(name: str, column: str, kind: str) -> str:
    declaration: object = kind
    if name != column.lower():
        declaration = {"type": kind, "aliases": [column]}
    line = f"    {flow(name)}: {flow(declaration)}"
    if kind == _ANY_NUMBER:
        line += "  # Check: the database may state no precision. Give that of its values."
    return line
