"""The SQL that `assay catalog` prints. DuckDB runs its own; that of Databricks and Trino is only parsed."""

import os

import duckdb
import pyarrow as pa
import pytest
import sqlglot
from deltalake import write_deltalake
from sqlglot.tokens import TokenType

from medallion_assets.lakehouse.catalog.catalog_entry import CatalogEntry, TableAtVersion, ViewQuery
from medallion_assets.lakehouse.catalog.catalog_names import CatalogName
from medallion_assets.lakehouse.catalog.dialects import DIALECTS
from resources.locations import Location
from resources.repository.stamps import Stamp
from resources.repository.table_comments import Comments
from resources.repository.views import View
from tests.lake import Lake

pytestmark = pytest.mark.project
ODD = "d'Ivoire \"x\" `y` \\ \\n \\u0041\n'; DROP TABLE t; -- /* 日本 \\"


@pytest.fixture
def lake(tmp_path):
    """One table with odd text all round, and one dataset that is not built."""
    lake = Lake(tmp_path / "it's a; bank")
    lake.bronze("t", {"n": {"type": "int", "description": ODD}})
    lake.edit("datasets/t_bronze.yaml", "contract:", "description: Rows of ${SYSTEM:-a test}\ncontract:")
    lake.silver("t")
    write_deltalake(lake.folder("t_bronze"), pa.table({"n": [1, 2]}))
    return lake


def duckdb_with_delta():
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    if extension := os.environ.get("ASSAY_DUCKDB_DELTA"):
        database.load_extension(extension)
    else:
        # DuckDB would download its extension. A table of one commit is just its Parquet files.
        database.execute("CREATE MACRO delta_scan(path) AS TABLE FROM read_parquet(path || '/*.parquet')")
    return database


def test_duckdb_runs_it_twice_and_has_the_rows_and_the_comments(lake, monkeypatch):
    monkeypatch.setenv("SYSTEM", "s3cret")
    said = lake.assay("catalog", "--dialect", "duckdb")
    assert (said.code, said.err.count("\n")) == (0, 1)
    assert "t_silver is left out. It has not been built yet." in said.err
    database = duckdb_with_delta()
    database.execute(said.out)
    database.execute(said.out)
    assert database.sql('SELECT sum(n) FROM "default".t_bronze').fetchall() == [(3,)]
    comments = "SELECT comment FROM duckdb_columns() WHERE table_name = 't_bronze'"
    assert database.sql(comments).fetchall() == [(ODD,)]
    comments = "SELECT comment FROM duckdb_views() WHERE view_name = 't_bronze'"
    assert database.sql(comments).fetchall() == [("Rows of ${SYSTEM}",)]


@pytest.mark.parametrize(
    ("dialect", "scheme"), [("spark", "s3a"), ("databricks", "s3"), ("trino", "s3"), ("duckdb", "s3")]
)
def test_an_address_in_s3_and_an_odd_name_stay_text(dialect, scheme):
    path = 'bucket/a b/50%/it\'s \\ "x"; --'
    entry = CatalogEntry(Location.of(f"s3://{path}"), ("n",), Comments(None, {}))
    [statement] = DIALECTS[dialect].register(CatalogName('a`"b', "s", "t"), entry)
    # sqlglot does not look into a CALL.
    tokens = sqlglot.tokenize(statement.replace("CALL", "SELECT", 1), read=dialect)
    assert [each.text for each in tokens if each.token_type is TokenType.STRING][-1] == f"{scheme}://{path}"
    assert next(each.text for each in tokens if each.token_type is TokenType.IDENTIFIER) == 'a`"b'
    assert TokenType.SEMICOLON not in {each.token_type for each in tokens}


def test_a_view_for_databricks_parses_and_holds_its_sql_as_it_was_stored():
    sql = "SELECT 'd''Ivoire' AS n FROM t_1 -- as written\nWHERE true"
    view = ViewQuery(sql, {"t_1": TableAtVersion(Location.of("s3://bucket/t"), 7)})
    entry = CatalogEntry(Location.of("s3://bucket/v"), ("n",), Comments(ODD, {"n": ODD}), view)
    [statement] = DIALECTS["databricks"].register(CatalogName("main", "s", "v"), entry)
    [parsed] = sqlglot.parse(statement, read="databricks")
    assert (parsed.kind, statement.endswith(f"\n{sql}")) == ("VIEW", True)
    assert "delta.`s3://bucket/t` VERSION AS OF 7" in statement


def test_each_engine_gets_the_names_that_it_can_hold(lake):
    def name(*options):
        return lake.assay("catalog", "t_bronze", "--json", *options).json["names"]["main.default.t_bronze"]

    assert name() == name("--dialect", "duckdb") == "default.t_bronze"
    assert name("--dialect", "databricks") == name("--dialect", "trino") == "main.default.t_bronze"
    assert name("--dialect", "trino", "--catalog", "delta") == "delta.default.t_bronze"
    lake.write("assay.yaml", {"engine": {"conf": {"spark.sql.catalog.main": "a.Catalog"}}})
    assert name() == "main.default.t_bronze"
    assert lake.assay("catalog", "--dialect", "oracle").code == 2


def test_two_catalogs_that_would_share_a_name_are_refused_until_schemas_are_prefixed(lake):
    text = (lake.root / "datasets/t_bronze.yaml").read_text()
    lake.write("datasets/risk.yaml", text.replace("stage: bronze", "stage: bronze\n  catalog: risk"))
    said = lake.assay("catalog", "main.default.t_bronze")
    assert (said.code, said.out, "both be registered as default.t_bronze" in said.err) == (2, "", True)
    assert lake.assay("catalog", "--dialect", "databricks").code == 0
    lake.write("assay.yaml", {"catalog": {"prefix_schemas": True}})
    assert list(lake.assay("catalog", "--json").json["names"].values()) == ["main_default.t_bronze"]


def test_it_says_which_views_and_comments_it_cannot_give(lake, monkeypatch):
    monkeypatch.setenv("SYSTEM", "s3cret")
    lake.gold("v", "t_silver", {"total": "sum(n)"}, materialization="view")
    view = View(lake.workspace.storage.table("main.default.v_gold"))
    view.publish("SELECT 1 AS total", {"total": "int"}, {}, 1, Stamp("run", "definition", {}))
    said = lake.assay("catalog", "--dialect", "trino")
    assert "v_gold is left out. It is a view in Spark's SQL" in said.err
    assert "descriptions are not yet in main.default.t_bronze." in said.err
    assert "v_gold" not in said.out

    view.publish("SELECT 's3cret' AS total", {"total": "string"}, {}, 1, Stamp("run", "definition", {}))
    said = lake.assay("catalog")
    assert ("environment variable" in said.err, "s3cret" in said.out + said.err) == (True, False)
