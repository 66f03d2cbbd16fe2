"""Names each dataset by OpenLineage's rules, so that other tools' events meet Assay's."""

import re
from typing import NamedTuple

from medallion_assets.contracts.datasets import Bronze
from medallion_assets.contracts.jdbc_options import JdbcOptions
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.sources.table_adapter import table_folder
from resources.locations import Location

# Only these parts of a JDBC URL are taken, so that no user or parameter gets into a name.
_JDBC_URL = re.compile(
    r"jdbc:(?P<driver>\w+):(?://|\w+:@(?://)?)(?P<host>[\w.-]+|\[[0-9a-fA-F:]+\])(?::(?P<port>\d+))?"
    r"(?:[/:](?P<database>[\w.$-]*))?(?=$|[?;:])"
)
_DATABASE_PARAMETER = re.compile(r";database(?:Name)?=([\w.$-]+)", re.IGNORECASE)
_SCHEMA_PARAMETER = re.compile(r"[?&;:]currentSchema=(\w+)(?=$|[&;])")
_NAME_PART = re.compile(r'"((?:[^"]|"")+)"|`(\w+)`|([^."`]+)')


class DatasetName(NamedTuple):
    namespace: str
    name: str


class _DatabaseKind(NamedTuple):
    scheme: str
    port: int | None = None
    name_parts: int = 3
    """Two where the database has no schemas."""
    folds_to: str = ""
    """The letter case in which it stores a name that has no quotes."""


_DATABASE_KINDS = {
    "postgresql": _DatabaseKind("postgres", 5432, folds_to="lower"),
    "mysql": _DatabaseKind("mysql", 3306, name_parts=2),
    "mariadb": _DatabaseKind("mysql", 3306, name_parts=2),
    "sqlserver": _DatabaseKind("mssql", 1433),
    "oracle": _DatabaseKind("oracle", 1521, folds_to="upper"),
    "db2": _DatabaseKind("db2", 50000, folds_to="upper"),
}


def name_of_place(place: Location) -> DatasetName:
    scheme, is_url, rest = str(place).partition("://")
    if not is_url:
        return DatasetName("file", str(place))
    bucket, _, key = rest.partition("/")
    return DatasetName(f"{scheme}://{bucket}", key or "/")


def name_of_table(workspace: Workspace, dataset: str) -> DatasetName:
    return name_of_place(workspace.location(workspace.project.datasets[dataset]))


def name_in_catalog(workspace: Workspace, table: str) -> DatasetName:
    settings = workspace.project.settings.openlineage
    return DatasetName(settings.catalog_namespace or settings.namespace, table)


def name_of_source(workspace: Workspace, bronze: Bronze) -> DatasetName | None:
    """Of what delivers to it from outside. None for static rows, and where the contract does not tell."""
    contract = bronze.contract
    if contract.jdbc_options:
        return name_in_database(contract.jdbc_options)
    if contract.reads_files:
        return name_of_place(workspace.root.locate(str(contract.landing_path)).canonical())
    if contract.source_table is None:
        return None
    if folder := table_folder(workspace.root, contract.source_table):
        return name_of_place(folder)
    return name_in_catalog(workspace, contract.source_table)


def name_in_database(options: JdbcOptions) -> DatasetName | None:
    """None for a query, and for a URL that does not name one host."""
    url = _JDBC_URL.match(options.url)
    if url is None or options.table is None:
        return None
    kind = _DATABASE_KINDS.get(url["driver"], _DatabaseKind(url["driver"]))

    parts = [_as_stored(part, kind) for part in _NAME_PART.finditer(options.table)]
    if len(parts) == 1 and (schema := _SCHEMA_PARAMETER.search(options.url)):
        parts.insert(0, schema[1])
    database = url["database"]
    if parameter := _DATABASE_PARAMETER.search(options.url):
        database = parameter[1]
    if database and len(parts) < kind.name_parts:
        parts.insert(0, database)

    namespace = f"{kind.scheme}://{url['host'].lower()}"
    if port := url["port"] or kind.port:
        namespace += f":{port}"
    return DatasetName(namespace, ".".join(parts))


def _as_stored(part: re.Match[str], kind: _DatabaseKind) -> str:
    in_quotes, in_backticks, bare = part.groups("")
    if not bare:
        return in_quotes.replace('""', '"') or in_backticks
    if kind.folds_to == "lower":
        return bare.lower()
    if kind.folds_to == "upper":
        return bare.upper()
    return bare
