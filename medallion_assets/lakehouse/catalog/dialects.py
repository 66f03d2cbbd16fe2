"""The statements that register an entry, for each engine. Names, addresses and comments stay text."""

import re
from abc import ABC, abstractmethod
from typing import ClassVar

from medallion_assets.contracts.base import digest
from medallion_assets.contracts.sql import quoting
from medallion_assets.lakehouse.catalog.catalog_entry import CatalogEntry, TableAtVersion, ViewQuery
from medallion_assets.lakehouse.catalog.catalog_names import CatalogName, catalogs_of
from medallion_assets.lakehouse.workspace import Workspace
from resources.errors import UsageError
from resources.locations import Location

# Control characters, and the `$` of a `${…}` that Spark would fill in with a setting or a variable.
_UNSAFE_IN_SPARK = re.compile(r"[\x00-\x1f\x7f]|\$(?=\{)")


class CatalogDialect(ABC):
    """The defaults are those of standard SQL. No statement ends in a semicolon."""

    before_views: ClassVar[tuple[str, ...]] = ()
    """A view keeps the settings of the session that made it. These give it those of its audit."""
    reads_comments_from_delta: ClassVar[bool] = True

    def catalogs(self, workspace: Workspace) -> dict[str, str]:
        """The engine's catalog for each of the project's that does not go into the session's own."""
        return {name: name for name in catalogs_of(workspace.project)}

    def create_schema(self, name: CatalogName) -> str:
        return f"CREATE SCHEMA IF NOT EXISTS {self.identifier(name.catalog, name.schema)}"

    def register(self, name: CatalogName, entry: CatalogEntry) -> list[str]:
        if entry.view:
            return [self._view(name, entry, entry.view)]
        return self._table(name, entry)

    def identifier(self, *parts: str | None) -> str:
        return ".".join(self._quote(part) for part in parts if part)

    def address(self, place: Location) -> str:
        """With a scheme, so that no default file system is meant. No engine here decodes `%20`."""
        return place.hadoop_address if place.is_local else str(place)

    @abstractmethod
    def _table(self, name: CatalogName, entry: CatalogEntry) -> list[str]: ...

    def _view(self, name: CatalogName, entry: CatalogEntry, view: ViewQuery) -> str:
        raise UsageError(
            "It is a view in Spark's SQL, and a translation could give other figures than were audited.",
            "Use `materialization: table` for it.",
        )

    def _quote(self, name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def _literal(self, text: str) -> str:
        return "'" + text.replace("'", "''") + "'"


class _SparkFamily(CatalogDialect):
    def _table(self, name: CatalogName, entry: CatalogEntry) -> list[str]:
        location = self._literal(self.address(entry.location))
        return [f"CREATE TABLE IF NOT EXISTS {self.identifier(*name)} USING delta LOCATION {location}"]

    def _view(self, name: CatalogName, entry: CatalogEntry, view: ViewQuery) -> str:
        columns = [
            self._quote(each) + self._comment(entry.comments.columns.get(each)) for each in entry.columns
        ]
        inputs = [f"{relation} AS ({self._query(source)})" for relation, source in view.inputs.items()]
        comment = self._comment(entry.comments.table)
        lines = [
            f"CREATE OR REPLACE VIEW {self.identifier(*name)} ({', '.join(columns)}){comment}",
            f"TBLPROPERTIES ('assay.view' = '{view_mark(entry.location)}')",
            f"AS WITH {', '.join(inputs)}",
            view.sql,
        ]
        return "\n".join(lines)

    def _query(self, source: TableAtVersion | str) -> str:
        if isinstance(source, str):
            return source
        # By its address, since a table of its name may be someone else's.
        return (
            f"SELECT * FROM delta.{self._quote(self.address(source.location))} VERSION AS OF {source.version}"
        )

    def _comment(self, text: str | None) -> str:
        return f" COMMENT {self._literal(text)}" if text else ""

    def _quote(self, name: str) -> str:
        return quoting.quote(name)

    def _literal(self, text: str) -> str:
        return _UNSAFE_IN_SPARK.sub(lambda found: f"\\u{ord(found[0]):04x}", quoting.literal(text))


class SparkDialect(_SparkFamily):
    before_views = (
        "SET TIME ZONE 'UTC'",
        "SET spark.sql.ansi.enabled = true",
        "SET spark.sql.variable.substitute = false",
    )

    def catalogs(self, workspace: Workspace) -> dict[str, str]:
        """Spark's own metastore has no catalogs. Others are there only if the engine's settings name them."""
        conf = workspace.engine.options.conf
        return {name: name for name in catalogs_of(workspace.project) if f"spark.sql.catalog.{name}" in conf}

    def address(self, place: Location) -> str:
        """Apache Spark knows S3 only as s3a."""
        return place.hadoop_address

    def _table(self, name: CatalogName, entry: CatalogEntry) -> list[str]:
        """For a table that exists, Delta gives this comment to the metastore alone, and commits nothing."""
        return [create + self._comment(entry.comments.table) for create in super()._table(name, entry)]


class DatabricksDialect(_SparkFamily):
    before_views = ("SET TIME ZONE 'UTC'", "SET ANSI_MODE = true")


class TrinoDialect(CatalogDialect):
    def _table(self, name: CatalogName, entry: CatalogEntry) -> list[str]:
        procedure = f"{self.identifier(name.catalog)}.system.register_table"
        arguments = {
            "schema_name": name.schema,
            "table_name": name.table,
            "table_location": self.address(entry.location),
        }
        listed = ", ".join(f"{key} => {self._literal(value)}" for key, value in arguments.items())
        return [f"CALL {procedure}({listed})"]


class DuckDbDialect(CatalogDialect):
    """It has no external tables, so each is a view. That holds its comments itself."""

    reads_comments_from_delta = False

    def catalogs(self, workspace: Workspace) -> dict[str, str]:
        """A catalog is a database file there, and none can be called `main`."""
        return {}

    def address(self, place: Location) -> str:
        return str(place)

    def _table(self, name: CatalogName, entry: CatalogEntry) -> list[str]:
        view = self.identifier(*name)
        scan = f"delta_scan({self._literal(self.address(entry.location))})"
        statements = [f"CREATE OR REPLACE VIEW {view} AS SELECT * FROM {scan}"]
        if entry.comments.table:
            statements.append(f"COMMENT ON VIEW {view} IS {self._literal(entry.comments.table)}")
        for column, text in entry.comments.columns.items():
            statements.append(f"COMMENT ON COLUMN {view}.{self._quote(column)} IS {self._literal(text)}")
        return statements


DIALECTS = {
    "spark": SparkDialect(),
    "databricks": DatabricksDialect(),
    "trino": TrinoDialect(),
    "duckdb": DuckDbDialect(),
}


def view_mark(place: Location) -> str:
    """Tells the view that is stored at this place from any other of its name."""
    return digest(str(place))[:32]
