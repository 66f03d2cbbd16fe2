"""Names in Spark's catalog: from the printed SQL, and from runs with `catalog.register`."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from deltalake import DeltaTable

from medallion_assets.pipelines.backlog import is_idle
from resources.jars import delta_jars, s3_jars
from tests.lake import Lake
from tests.lakehouse.test_catalog_script import ODD
from tests.processes import command

pytestmark = pytest.mark.spark
SCHEMA = "main_default"
REGISTERING = {"catalog": {"register": True, "prefix_schemas": True}}
DESCRIPTION = f"{ODD} ${{env:HOME}} {'long ' * 60}"
READER = """
import json, sys
from pathlib import Path
from pyspark.sql import SparkSession

spark = SparkSession.builder.config(map=json.loads(sys.argv[1]) | {
    "spark.master": "local[1]",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    "spark.databricks.delta.snapshotPartitions": "1",
    "spark.sql.session.timeZone": "Asia/Tokyo",
}).getOrCreate()
answers = [spark.sql(query).collect() for query in sys.argv[3:]]
Path(sys.argv[2]).write_text(json.dumps(answers, default=str))
"""


def add_view(lake, source, **spec):
    total = {"expression": "sum(n)", "description": DESCRIPTION.replace("${", "$${")}
    lake.gold("v", source, {"total": total}, **{"materialization": "view"} | spec)


@pytest.fixture
def lake(tmp_path):
    lake = Lake(tmp_path / "it's [1] `é` 50%")
    lake.bronze("t", {"n": {"type": "int", "description": ODD}}, schema_mode="additive")
    lake.silver("t")
    lake.land("t/a.csv", "n / 1 / 2")
    yield lake
    sql(lake, f"DROP SCHEMA IF EXISTS {SCHEMA} CASCADE")


def sql(lake, statement):
    return [tuple(row) for row in lake.workspace.engine.sql(statement).collect()]


def comment_on(lake, table, column):
    return next(row[2] for row in sql(lake, f"DESCRIBE {SCHEMA}.{table}") if row[0] == column)


def nothing_to_do(lake):
    return is_idle(lake.workspace, lake.workspace.project.datasets)


def test_the_printed_sql_commits_nothing_and_runs_keep_it_in_step(lake, monkeypatch):
    lake.write("assay.yaml", {"catalog": {"prefix_schemas": True}})
    add_view(lake, "t_silver", description="A view's \\ text")
    lake.build()
    commits = sorted(lake.root.rglob("_delta_log/*.json"))
    for statement in lake.assay("catalog", "--json").json["statements"] * 2:
        sql(lake, statement)
    assert sorted(lake.root.rglob("_delta_log/*.json")) == commits
    assert comment_on(lake, "v_gold", "total") == DESCRIPTION

    # Turning it on registers what is built already, and a description changes no gate.
    sql(lake, f"DROP TABLE {SCHEMA}.t_silver")
    assert nothing_to_do(lake)
    lake.write("assay.yaml", REGISTERING)
    assert not nothing_to_do(lake)
    assert "only in memory" in lake.build()["t_bronze"].warnings[0]
    assert comment_on(lake, "t_silver", "n") == ODD
    assert lake.assay("catalog", "--json").json["comments_behind"] == []
    with monkeypatch.context() as patch:
        patch.setattr("resources.engine.Engine.spark", property(lambda _: pytest.fail("Spark was started")))
        assert nothing_to_do(lake)
        assert {outcome.summary for outcome in lake.build().values()} == {"up to date"}

    # A new column shows, and the view keeps its audited version until its own next audit.
    lake.land("t/b.csv", "n,more / 4,x")
    lake.build("+t_silver")
    assert sql(lake, f"SELECT sum(n), max(more) FROM {SCHEMA}.t_silver") == [(7, "x")]
    assert sql(lake, f"SELECT total FROM {SCHEMA}.v_gold") == [(3,)]
    lake.build()
    assert sql(lake, f"SELECT total FROM {SCHEMA}.v_gold") == [(7,)]


@pytest.mark.soak
def test_an_entry_follows_its_dataset_and_another_of_its_name_is_left_alone(lake, tmp_path):
    def total():
        return sql(lake, f"SELECT total FROM {SCHEMA}.v_gold")

    def place(table):
        return sql(lake, f"DESCRIBE DETAIL {SCHEMA}.{table}")[0][4]

    lake.write("assay.yaml", REGISTERING)
    add_view(lake, "t_silver")
    lake.gold("w", "v_gold", {"twice": "sum(total) * 2"}, materialization="view")
    sql(lake, f"CREATE SCHEMA {SCHEMA}")
    for theirs, kind in (("VIEW {} AS", "VIEW"), ("TABLE {} USING parquet AS", "TABLE")):
        sql(lake, f"CREATE {theirs.format(f'{SCHEMA}.v_gold')} SELECT 99 AS total")
        assert "another table or view called" in lake.build()["v_gold"].problems[0]
        assert (total(), nothing_to_do(lake)) == ([(99,)], False)
        sql(lake, f"DROP {kind} {SCHEMA}.v_gold")
    assert not lake.build()["v_gold"].problems
    assert (total(), sql(lake, f"SELECT * FROM {SCHEMA}.w_gold")) == ([(3,)], [(6,)])

    # From a view to a table, and then to another path.
    (lake.root / "datasets/w_gold.yaml").unlink()
    add_view(lake, "t_silver", materialization="table")
    lake.build()
    first = lake.folder("v_gold")
    add_view(lake, "t_silver", materialization="table", path=str(tmp_path / "elsewhere"))
    assert not lake.build()["v_gold"].problems
    assert (total(), place("v_gold").endswith("/elsewhere")) == ([(3,)], True)
    assert DeltaTable(str(first)).version() >= 0

    # A copy of the project takes nothing from the original, but one that was moved takes its names along.
    copy = Lake(shutil.copytree(lake.root, tmp_path / "copy"))
    assert "another table or view called" in copy.build("t_bronze")["t_bronze"].problems[0]
    lake.root = lake.root.rename(tmp_path / "moved")
    assert not lake.build("t_bronze")["t_bronze"].problems
    assert "/moved/" in place("t_bronze")
    assert sql(lake, f"SELECT sum(n) FROM {SCHEMA}.t_bronze") == [(3,)]


@pytest.mark.soak
def test_a_plan_registers_nothing(lake, tmp_path):
    lake.gold("g", "t_silver", {"total": "sum(n)"})
    lake.product("p", "g")
    lake.build()
    checkout = Lake(shutil.copytree(lake.root, tmp_path / "checkout"))
    checkout.write("assay.yaml", REGISTERING)
    checkout.edit("datasets/g_gold.yaml", "sum(n)", "sum(n + 1)")
    assert checkout.assay("plan", "--against", lake.root, "--json").json["built"]
    assert sql(lake, f"SHOW SCHEMAS LIKE '{SCHEMA}'") == []


@pytest.mark.soak
def test_the_demo_keeps_its_verdicts_when_its_comments_are_committed(demo, first_demo):
    demo.write("assay.yaml", {"synthetic": True, "catalog": {"comments": True}})
    assert demo.assay("catalog", "--json").json["comments_behind"]
    assert demo.assay("run", "--json").verdicts == first_demo[1].verdicts
    assert demo.assay("catalog", "--json").json["comments_behind"] == []
    assert nothing_to_do(demo)


@pytest.fixture(params=["on disk", "in S3"])
def root(request, tmp_path):
    if request.param == "on disk":
        return str(tmp_path / "lakehouse")
    return f"{request.getfixturevalue('bucket')}/lake house"


@pytest.mark.soak
@pytest.mark.process
def test_a_second_spark_reads_gold_by_name_from_a_hive_metastore(root, tmp_path):
    hive = {
        "spark.sql.catalogImplementation": "hive",
        "spark.hadoop.javax.jdo.option.ConnectionURL": f"jdbc:derby:{tmp_path}/metastore;create=true",
        "spark.sql.warehouse.dir": str(tmp_path / "warehouse"),
    }
    lake = Lake(tmp_path / "project")
    lake.write("assay.yaml", {"storage": {"root": root}, "engine": {"conf": hive}} | REGISTERING)
    lake.bronze("t", {"n": "int"})
    lake.silver("t")
    lake.gold("g", "t_silver", {"most": {"expression": "max(n)", "description": ODD}})
    add_view(lake, "t_silver")
    lake.land("t/a.csv", "n / 1 / 2")
    done = command("run", "-C", lake.root, cwd=tmp_path)
    assert (done.returncode, "only in memory" in done.stderr) == (0, False), done.stderr
    assert nothing_to_do(lake)

    storage = lake.workspace.storage.root
    jars = [*delta_jars(None), *([] if storage.is_local else s3_jars(lake.workspace.engine.options.maven))]
    settings = hive | {f"spark.hadoop.{key}": value for key, value in storage.hadoop_settings.items()}
    settings["spark.driver.extraClassPath"] = os.pathsep.join(map(str, jars))
    queries = [f"{verb} {SCHEMA}.{name}" for verb in ("TABLE", "DESCRIBE") for name in ("g_gold", "v_gold")]
    answers = tmp_path / "answers.json"
    reader = [sys.executable, "-c", READER, json.dumps(settings), answers, *queries]
    read = subprocess.run(reader, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert read.returncode == 0, read.stderr
    table, view, table_columns, view_columns = json.loads(answers.read_text())
    assert (table, view) == ([[2]], [[3]])
    assert (table_columns[0][2], view_columns[0][2]) == (ODD, DESCRIPTION)
