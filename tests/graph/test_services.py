"""Dagster's history on a real PostgreSQL, by the recipe in docs/services.md."""

import os
import re
import sys
from datetime import timedelta
from pathlib import Path
from urllib.parse import quote

import pytest
import requests
from dagster import DagsterInstance

from medallion_assets.graph.home import dagster_home
from resources.clock import now
from tests.postgres import PASSWORD, USER, running_postgres
from tests.processes import free_port, listens, running, until

pytestmark = pytest.mark.process
VARIABLE = "DAGSTER_POSTGRES_URL"
DEPOSITS = "deposits_report"


@pytest.fixture(scope="module")
def postgres():
    with running_postgres() as server:
        yield server


def address(port, database="postgres", password=PASSWORD):
    return f"postgresql+psycopg2://{USER}:{quote(password)}@127.0.0.1:{port}/{database}"


def follow_the_recipe(lake):
    page = (Path(__file__).parents[2] / "docs/services.md").read_text()
    settings = dagster_home(lake.root) / "dagster.yaml"
    settings.write_text(settings.read_text() + re.search(r"```yaml\n(storage:.*?)```", page, re.DOTALL)[1])


@pytest.fixture
def waiting(lake, monkeypatch):
    """A project whose run needs no Spark."""
    monkeypatch.setattr("dagster_postgres.utils.calculate_delay", lambda **_: 0)
    lake.bronze("t", {"n": "int"})
    (lake.root / "landing/t").mkdir(parents=True)
    follow_the_recipe(lake)
    return lake


def test_the_commands_keep_their_runs_in_postgres(waiting, postgres, monkeypatch):
    monkeypatch.setenv(VARIABLE, address(postgres.port))
    assert [waiting.assay(command).code for command in ("run", "maintain")] == [0, 0]
    with DagsterInstance.from_config(str(waiting.root / ".assay")) as instance:
        assert [run.is_success for run in instance.get_runs()] == [True]
    assert not list(waiting.root.glob(".assay/**/*.db"))


def test_each_mistake_is_named_without_the_password(waiting, postgres, monkeypatch, caplog):
    right = address(postgres.port)
    mistakes = [
        (None, 2, f"reads the variable {VARIABLE}, which is not set"),
        ("", 2, "dagster.yaml"),
        (right.replace("+psycopg2", ""), 2, "Write it as postgresql+psycopg2://"),
        (PASSWORD, 2, "Write it as postgresql+psycopg2://"),
        (address("port"), 2, "dagster.yaml gives or reads is wrong"),
        (address(free_port()), 3, "Connection refused"),
        (address(postgres.port, password=f"{PASSWORD}2"), 3, "password authentication failed"),
        (address(postgres.port, "absent"), 3, 'database "absent" does not exist'),
    ]
    for value, code, words in mistakes:
        monkeypatch.delenv(VARIABLE, raising=False)
        if value is not None:
            monkeypatch.setenv(VARIABLE, value)
        said = waiting.assay("run")
        assert (said.code, words in said.err, "s3cret" in said.err) == (code, True, False), said.err
    assert caplog.records == []


def test_a_missing_package_is_named_before_the_ui_starts(waiting, postgres, monkeypatch):
    monkeypatch.setenv(VARIABLE, address(postgres.port))
    monkeypatch.setitem(sys.modules, "dagster_postgres", None)
    said = waiting.assay("ui", "--port", free_port())
    assert (said.code, "'.[postgres]'" in said.err) == (3, True)


@pytest.mark.soak
@pytest.mark.spark
def test_a_daemon_and_a_web_server_load_a_dropped_file_and_recertify(demo, postgres, monkeypatch, tmp_path):
    postgres.sql("CREATE DATABASE services")
    monkeypatch.setenv(VARIABLE, address(postgres.port, "services"))
    follow_the_recipe(demo)
    sensors = {"interval_seconds": 2, "settle_seconds": 1}
    demo.write("assay.yaml", {"synthetic": True, "schedules": [], "sensors": sensors})
    assert demo.assay("run").code == 0
    evidence = demo.workspace.evidence
    decided = evidence.latest(DEPOSITS).sequence
    balances = demo.rows("deposits_gold", "balance")

    home, port, programs = demo.root / ".assay", free_port(), Path(sys.executable).parent
    service = {"cwd": home, "env": os.environ | {"ASSAY_PROJECT": str(demo.root), "DAGSTER_HOME": str(home)}}
    web_server = [programs / "dagster-webserver", "-m", "definitions", "--host", "127.0.0.1", "--port", port]

    def runs_in_the_ui():
        query = "{runsOrError {... on Runs {results {jobName status tags {key}}}}}"
        answer = requests.post(f"http://127.0.0.1:{port}/graphql", json={"query": query}, timeout=60).json()
        found = answer["data"]["runsOrError"]["results"]
        by_sensors = [run for run in found if {"key": "dagster/sensor_name"} in run["tags"]]
        return {(run["jobName"], run["status"]) for run in by_sensors}

    newest = max((demo.root / "landing/accounts").iterdir())
    header, first = newest.read_text().splitlines()[:2]
    changed = [*first.split(",")[:6], "777.77", f"{now() + timedelta(hours=1):%Y-%m-%dT%H:%M:%SZ}", "U"]
    demo.land(f"accounts/more_{newest.name}", f"{header} / {','.join(changed)}")
    with (
        running(
            [programs / "dagster-daemon", "run", "-m", "definitions"], tmp_path / "daemon.log", **service
        ),
        running(web_server, tmp_path / "web.log", **service),
    ):
        until(lambda: listens(port), "the web server")
        until(
            lambda: runs_in_the_ui() == {("pipeline", "SUCCESS"), ("certification", "SUCCESS")}, "both runs"
        )
        assert demo.assay("maintain").code == 0

    latest = evidence.latest(DEPOSITS)
    assert (latest.sequence > decided, latest.decision.verdict) == (True, "PASS")
    assert "data_version" in {trigger.kind.value for trigger in latest.decision.triggers}
    assert demo.rows("deposits_gold", "balance") != balances
    assert "Traceback" not in (tmp_path / "daemon.log").read_text() + (tmp_path / "web.log").read_text()


def test_a_database_that_goes_away_in_mid_run_is_named(waiting, postgres, monkeypatch):
    postgres.sql("CREATE DATABASE leaving")
    monkeypatch.setenv(VARIABLE, address(postgres.port, "leaving"))
    leave = "DROP DATABASE leaving WITH (FORCE)"
    monkeypatch.setattr("medallion_assets.cli.progress.Progress.started", lambda *_: postgres.sql(leave))
    said = waiting.assay("run")
    assert (said.code, "Postgres database can't be used" in said.err) == (3, True), said.err
    assert "Traceback" not in said.err
