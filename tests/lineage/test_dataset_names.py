import pytest
from openlineage.client.naming import dataset as rules

from medallion_assets.contracts.jdbc_options import JdbcOptions
from medallion_assets.pipelines.lineage.dataset_names import name_in_database, name_of_place, name_of_source
from resources.locations import Location


def by_the_rules(naming):
    return naming.get_namespace(), naming.get_name()


def in_database(url, table):
    return name_in_database(JdbcOptions(url=url, table=table, driver="some.Driver"))


def test_a_local_place_is_its_path_as_it_is():
    path = "/data/Bank [1] é 50%/accounts"

    assert name_of_place(Location.of(path)) == by_the_rules(rules.LocalFileSystem(path))


def test_a_place_in_s3_is_its_bucket_and_its_key(monkeypatch, receiver):
    monkeypatch.setenv("AWS_ENDPOINT_URL", receiver.url)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "made-up")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up")

    assert name_of_place(Location.of("s3://bank/lake é/t")) == by_the_rules(rules.S3("bank", "lake é/t"))


@pytest.mark.parametrize(
    ("url", "table", "naming"),
    [
        (
            "jdbc:postgresql://DB/core?user=x",
            "Ledger.Entries",
            rules.Postgres("db", "5432", "core", "ledger", "entries"),
        ),
        (
            "jdbc:postgresql://db:6/core",
            'gl."Open Items"',
            rules.Postgres("db", "6", "core", "gl", "Open Items"),
        ),
        ("jdbc:postgresql://db/core?currentSchema=gl", "t", rules.Postgres("db", "5432", "core", "gl", "t")),
        ("jdbc:mysql://db/core", "t", rules.MySQL("db", "3306", "core", "t")),
        ("jdbc:mysql://db/core", "other.`t`", rules.MySQL("db", "3306", "other", "t")),
        ("jdbc:oracle:thin:@//db:1522/core", "gl.t", rules.Oracle("db", "1522", "core", "GL", "T")),
        ("jdbc:oracle:thin:@db:1521:core", "gl.t", rules.Oracle("db", "1521", "core", "GL", "T")),
        ("jdbc:db2://db:50001/core:user=x;", "gl.t", rules.DB2("db", "50001", "core", "GL", "T")),
    ],
)
def test_a_table_in_a_database_is_named_as_openlineages_client_names_it(url, table, naming):
    assert in_database(url, table) == by_the_rules(naming)


def test_sql_server_names_its_database_in_a_parameter():
    url = "jdbc:sqlserver://db;user=x;databaseName=core"

    assert in_database(url, "dbo.t") == ("mssql://db:1433", "core.dbo.t")


def test_a_schema_that_is_not_stated_is_not_guessed():
    assert in_database("jdbc:postgresql://db/core", "t") == ("postgres://db:5432", "core.t")


@pytest.mark.parametrize(
    "url", ["jdbc:postgresql://a,b/core", "jdbc:postgresql://me@db/core", "jdbc:h2:mem:x"]
)
def test_a_url_that_does_not_name_one_host_gives_no_name(url):
    assert in_database(url, "gl.t") is None


def test_each_kind_of_source_has_its_name_or_none(lake):
    lake.write("assay.yaml", {"openlineage": {"catalog_namespace": "hive://meta:9083"}})
    table = {"format": "table", "landing_path": None}
    query = {"url": "jdbc:postgresql://db/core", "query": "SELECT id FROM t"}
    sources = {
        "pattern": {"landing_path": "landing/a_*.csv"},
        "path": table | {"table_options": {"source_table": "delta.`other/t`"}},
        "prefixed": table | {"table_options": {"source_table": "file:other/t"}},
        "named": table | {"table_options": {"source_table": "core.gl.entries"}},
        "query": {"format": "jdbc", "landing_path": None, "jdbc_options": query},
        "rows": {"format": "static", "landing_path": None, "static_options": {"rows": [{"id": "1"}]}},
    }
    for name, contract in sources.items():
        lake.bronze(name, {"id": "string"}, **contract)
    workspace = lake.workspace

    assert {
        name: name_of_source(workspace, workspace.project.dataset(f"{name}_bronze")) for name in sources
    } == {
        "pattern": ("file", f"{lake.root}/landing/a_*.csv"),
        "path": ("file", f"{lake.root}/other/t"),
        "prefixed": ("file", f"{lake.root}/other/t"),
        "named": ("hive://meta:9083", "core.gl.entries"),
        "query": None,
        "rows": None,
    }
