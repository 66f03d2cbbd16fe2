"""The component in a team's project, through `dg`, on Sparks that the team starts."""

import json
import os
import subprocess
import sys
from pathlib import Path

import dagster as dg
import pytest

from resources.jars import delta_jars
from tests.graph.host import project
from tests.lake import Lake, table
from tests.resources.test_engines import connect_server

pytestmark = [pytest.mark.process, pytest.mark.spark, pytest.mark.soak]

LOCAL = {
    "spark.master": "local[1]",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.sql.shuffle.partitions": "1",
    "spark.sql.session.timeZone": "Asia/Tokyo",
}
EXTENSION = {"spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension"}
PYPROJECT = """
[project]
name = "team"
version = "1"
[tool.dg]
directory_type = "project"
[tool.dg.project]
root_module = "team"
[tool.dg.cli.telemetry]
enabled = false
"""
DEFINITIONS = """
from pathlib import Path
import dagster as dg
import dagster_pyspark

@dg.asset(key=["exports", "t"])
def export() -> None: ...

@dg.asset(deps=[["bank", "main", "default", "t_silver"]], required_resource_keys=set({resources}))
def dashboard(context) -> None:
    if hasattr(context.resources, "pyspark"):
        spark = context.resources.pyspark.spark_session
        assert spark.conf.get("spark.sql.session.timeZone") == "Asia/Tokyo"
        assert type(spark).active() is spark and spark.catalog.listTables() == []

defs = dg.Definitions.merge(
    dg.load_from_defs_folder(path_within_project=Path(__file__).parent),
    dg.Definitions(assets=[export, dashboard], resources={resources}, executor=dg.multiprocess_executor),
)
"""


class Team:
    """A project as `create-dagster` lays it out, with an Assay project in its folder."""

    def __init__(self, root):
        self.files = Lake(root)
        self.bank = project(root / "assay", upstream_assets="exports/t")
        self.home = self.files.write("home/dagster.yaml", {"telemetry": {"enabled": False}}).parent
        self.files.write("pyproject.toml", PYPROJECT)
        self.files.write("src/team/__init__.py", "")
        self.files.write("src/team/defs/__init__.py", "")
        self.use_spark(None)
        scaffolded = self.dg(
            "scaffold", "defs", "medallion_assets.graph.AssayProject", "bank", "--project", "assay"
        )
        assert scaffolded.returncode == 0, scaffolded.stdout

    def use_spark(self, kind, settings=None):
        resources = f"{{'pyspark': dagster_pyspark.{kind}(spark_config={settings!r})}}" if kind else "{}"
        self.files.write("src/team/definitions.py", DEFINITIONS.format(resources=resources))

    def dg(self, *words):
        paths = [str(self.files.root / "src"), *filter(None, [os.environ.get("PYTHONPATH")])]
        environment = os.environ | {
            "DAGSTER_HOME": str(self.home),
            "DAGSTER_DG_UPDATE_CHECK_ENABLED": "0",
            "PYTHONPATH": os.pathsep.join(paths),
            "PYSPARK_PYTHON": sys.executable,
            "SPARK_LOCAL_IP": "127.0.0.1",
        }
        program = Path(sys.executable).with_name("dg")
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.run([program, *words], cwd=self.files.root, env=environment, timeout=600, **output)

    def require_right_figures(self, launched):
        assert launched.returncode == 0, launched.stdout[-6000:]
        assert self.bank.rows("t_silver", "day n") == table("2026-03-01,1 / 2026-03-02,2")


@pytest.fixture
def team(tmp_path):
    return Team(tmp_path / "team")


def with_delta():
    return LOCAL | EXTENSION | {"spark.driver.extraClassPath": os.pathsep.join(map(str, delta_jars()))}


def test_the_hosts_own_job_gives_each_step_a_process_and_a_spark(team):
    assert team.dg("check", "defs").returncode == 0
    launched = team.dg("launch", "--assets", "*")
    team.require_right_figures(launched)
    assert team.bank.rows("t_gold", "total") == table("1 / 2")
    with dg.DagsterInstance.from_config(str(team.home)) as instance:
        (run,) = instance.get_runs()
        assert run.is_success and not [tag for tag in run.tags if tag.startswith("assay/")]
        assert instance.get_latest_materialization_event(dg.AssetKey(["bank", "certificate", "p"]))


def test_the_hosts_eager_spark_runs_the_job_and_one_without_delta_is_refused(team):
    # With the extension's name and none of its jars, Spark starts all the same.
    for settings in (LOCAL, LOCAL | EXTENSION):
        team.use_spark("LazyPySparkResource", settings)
        refused = team.dg("launch", "--job", "bank_pipeline")
        assert refused.returncode != 0
        assert "The Spark that Assay was given has no Delta Lake." in refused.stdout
    team.use_spark("PySparkResource", with_delta())
    team.require_right_figures(team.dg("launch", "--job", "bank_pipeline"))


def test_a_hosts_connect_session_runs_the_assets_and_is_left_as_it_was(team, tmp_path):
    elsewhere = Lake(tmp_path / "server")
    elsewhere.write("assay.yaml", "")
    with connect_server(elsewhere, sys.executable, tmp_path):
        remote = json.loads((elsewhere.root / "assay.yaml").read_text().removeprefix("engine: "))["remote"]
        team.use_spark(
            "PySparkResource", {"spark.remote": remote, "spark.sql.session.timeZone": "Asia/Tokyo"}
        )
        team.files.edit("src/team/definitions.py", "multiprocess_executor", "in_process_executor")
        team.require_right_figures(team.dg("launch", "--assets", "*"))
