"""The demo gives the same tables and verdicts on a cluster and through Spark Connect."""

import json
import os
import shutil
import site
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import psutil
import pytest

from benchmarks import data
from medallion_assets.sources import file_adapter
from resources.jars import delta_jars, s3_jars, spark_home
from tests.lake import Lake, delta_table
from tests.loan_book import write_model
from tests.minio import move_into_s3
from tests.processes import ASSAY, command, end, free_port, listens, running, until

pytestmark = [pytest.mark.spark, pytest.mark.process]
ROWS = 130_000
LOOPBACK = {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_HOME": str(spark_home()), "SPARK_SCALA_VERSION": "2.13"}


@pytest.fixture
def bank(first_demo, tmp_path):
    """The demo before its first run, and a source that is large enough to be read in Spark's tasks."""
    made = shutil.ignore_patterns("lakehouse", "evidence", "reports", ".assay")
    lake = Lake(shutil.copytree(first_demo[0], tmp_path / "bank", ignore=made))
    add_a_large_source(lake)
    add_a_model(lake)
    return lake


def add_a_large_source(lake):
    landing = data.project(lake.root, "large", product=False)
    for half in (0, 1):
        data.write(landing / f"{half}.csv", range(half * ROWS // 2, (half + 1) * ROWS // 2), ROWS)
    assert sum(file.stat().st_size for file in landing.iterdir()) > file_adapter._WORTH_A_TASK
    # Silver's casts run in Spark's tasks too.
    lake.bronze("texts", {"amt": "string"})
    lake.silver("texts", contract={"columns": {"amt": "decimal(9,2)"}})
    lake.land("texts/a.csv", "amt / (1.50)")


def add_a_model(lake):
    """It is incremental, and has ties to look for beside a GROUP BY that goes by position."""
    large = "main.default.large_silver"
    place = "row_number() OVER (PARTITION BY region ORDER BY sum(balance), currency)"
    sql = f"SELECT region, currency, sum(balance) AS balance, {place} AS place FROM {large} GROUP BY 1, 2"
    balance = {"input": large, "by": ["region", "currency"], "amounts": ["balance"], "rows": False}
    write_model(
        lake, {"name": "regions", "stage": "gold", "sql": sql, "balances": [balance]}, incremental_by="region"
    )


@pytest.fixture
def bare_python(tmp_path):
    """A Python with the libraries, but no Assay: it skips the .pth file that names the checkout."""
    script = tmp_path / "python"
    script.write_text(
        f'#!/bin/sh\nPYTHONPATH="$PYTHONPATH:{site.getsitepackages()[0]}" exec "{sys.executable}" -S "$@"\n'
    )
    script.chmod(0o755)
    assert subprocess.run([script, "-c", "import pyarrow"], cwd=tmp_path).returncode == 0
    assert subprocess.run(
        [script, "-c", "import medallion_assets"], cwd=tmp_path, capture_output=True
    ).returncode
    return str(script)


def use(lake, engine):
    lake.write("assay.yaml", (lake.root / "assay.yaml").read_text() + f"engine: {json.dumps(engine)}\n")


def assert_same_as_the_local_run(lake, said, first_demo):
    def content(folder):
        rows = delta_table(folder).snapshot().arrow()
        return sorted(
            map(repr, rows.select(sorted(set(rows.column_names) - {"_run_id", "_ingested_at"})).to_pylist())
        )

    root, local = first_demo
    assert {d["product"]: f"{d['tier']} {d['verdict']}" for d in said["decisions"]} == local.verdicts
    for folder in (root / "lakehouse/main/banking").iterdir():
        assert content(lake.root / folder.relative_to(root)) == content(folder), folder.name
    assert_the_large_source_is_loaded_once(lake, said)


def assert_the_large_source_is_loaded_once(lake, said):
    assert {each["status"] for each in said["datasets"]} == {"ok"}
    places = lake.rows("large_bronze", "_source_file _source_row")
    assert len(places) == len(set(places)) == ROWS
    assert lake.rows("texts_silver", "amt") == [("-1.50",)]


def run_on_a_cluster_that_loses_a_worker(lake, bare_python, tmp_path):
    """Starts a master and two workers, and kills one while it reads. Gives the JSON of `assay run`."""
    port, launcher = free_port(), spark_home() / "bin" / "spark-class"
    master = f"spark://127.0.0.1:{port}"
    environment = os.environ | LOOPBACK | {"SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false"}
    conf = {
        "spark.executor.memory": "1g",
        "spark.sql.shuffle.partitions": "2",
        "spark.pyspark.python": bare_python,
        # As on a cluster with HDFS. A path with no scheme would be looked for there.
        "spark.hadoop.fs.defaultFS": f"hdfs://127.0.0.1:{free_port()}",
    }
    use(lake, {"master": master, "conf": conf})

    with ExitStack() as stack:

        def start(name, kind, *options):
            arguments = [
                launcher,
                f"org.apache.spark.deploy.{kind}",
                "--host",
                "127.0.0.1",
                "--webui-port",
                free_port(),
                *options,
            ]
            return stack.enter_context(
                running(arguments, tmp_path / f"{name}.log", env=environment, cwd=tmp_path)
            )

        start("master", "master.Master", "--port", port)
        until(lambda: listens(port), "the master")
        workers = [
            start(name, "worker.Worker", "-c", 1, "-m", "1g", "-d", tmp_path / name, master)
            for name in ("one", "two")
        ]
        run = subprocess.Popen(
            [*ASSAY, "run", "-C", lake.root, "--json"], stdout=subprocess.PIPE, start_new_session=True
        )
        stack.callback(end, run)

        def reading():
            """A worker whose executor has started Python, which only reading the large source does."""
            assert run.poll() is None
            busy = (
                w
                for w in workers
                if any("python" in child.name() for child in psutil.Process(w.pid).children(recursive=True))
            )
            return next(busy, None)

        end(until(reading, "a task that reads a file", 600))
        return json.loads(run.communicate(timeout=900)[0])


@pytest.fixture(params=["on a disk", pytest.param("in S3", marks=pytest.mark.soak)])
def large(request, lake):
    lake.write("assay.yaml", {"synthetic": True})
    add_a_large_source(lake)
    lake.product("p", "large")
    if request.param == "in S3":
        move_into_s3(lake.root, request.getfixturevalue("bucket"))
    lake.assay("register")
    return lake


def test_a_standalone_cluster_that_loses_a_worker_in_mid_load(large, bare_python, tmp_path):
    lake = large
    said = run_on_a_cluster_that_loses_a_worker(lake, bare_python, tmp_path)
    assert_the_large_source_is_loaded_once(lake, said)
    assert [(each["tier"], each["verdict"]) for each in said["decisions"]] == [("T2", "PASS")]


@pytest.mark.soak
def test_the_whole_demo_on_such_a_cluster(bank, first_demo, bare_python, tmp_path):
    said = run_on_a_cluster_that_loses_a_worker(bank, bare_python, tmp_path)
    assert_same_as_the_local_run(bank, said, first_demo)


@contextmanager
def connect_server(lake, bare_python, tmp_path, more_jars=()):
    """Gives the variables for a client."""
    port = free_port()
    use(lake, {"remote": f"sc://127.0.0.1:{port}"})
    settings = {
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": port,
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": "2g",
        "spark.driver.extraClassPath": os.pathsep.join(map(str, [*delta_jars(), *more_jars])),
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.databricks.delta.snapshotPartitions": 1,
        "spark.sql.shuffle.partitions": 2,
        "spark.ui.enabled": "false",
    }
    server = [
        spark_home() / "bin" / "spark-submit",
        "--class",
        "org.apache.spark.sql.connect.service.SparkConnectServer",
    ]
    server += [word for key, value in settings.items() for word in ("--conf", f"{key}={value}")]
    # Another zone on the server and no Java on the client: neither may matter.
    environment = os.environ | LOOPBACK | {"PYSPARK_PYTHON": bare_python, "TZ": "Asia/Tokyo"}
    with running(server, tmp_path / "server.log", env=environment, cwd=tmp_path):
        until(lambda: listens(port), "the Connect server")
        yield os.environ | {"JAVA_HOME": str(tmp_path), "TZ": "America/Lima"}


def test_a_spark_connect_server(large, bare_python, tmp_path):
    lake = large
    more_jars = [] if lake.workspace.storage.root.is_local else s3_jars()
    with connect_server(lake, bare_python, tmp_path, more_jars) as client:
        done = command("run", "-C", lake.root, "--json", env=client)
    assert done.returncode == 0, done.stderr
    said = json.loads(done.stdout)
    assert_the_large_source_is_loaded_once(lake, said)
    assert [(each["tier"], each["verdict"]) for each in said["decisions"]] == [("T2", "PASS")]


@pytest.mark.soak
def test_the_whole_demo_and_an_increment_on_such_a_server(bank, first_demo, bare_python, tmp_path):
    with connect_server(bank, bare_python, tmp_path) as client:
        done = command("run", "-C", bank.root, "--json", env=client)
        assert done.returncode == 0, done.stderr
        assert_same_as_the_local_run(bank, json.loads(done.stdout), first_demo)

        data.write(bank.root / "landing/large/2.csv", range(ROWS, ROWS + 100), ROWS)
        done = command("run", "large+", "-C", bank.root, env=client)
        assert (done.returncode, "rows merged" in done.stderr) == (0, True), done.stderr
        assert "groups computed, audited and published" in done.stderr
