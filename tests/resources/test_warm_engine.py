"""A real warm engine, used by whole processes. The tests are the steps of one story, to share its start."""

import json
import os
import signal
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from multiprocessing import AuthenticationError
from pathlib import Path

import psutil
import pytest
from py4j.java_gateway import GatewayParameters, JavaGateway
from py4j.protocol import Py4JError

from resources.warm.engine_files import EngineFiles
from resources.warm.keeper_calls import call
from tests import postgres
from tests.lake import Lake, table
from tests.loan_book import write_model
from tests.processes import ASSAY, command, until

pytestmark = [pytest.mark.spark, pytest.mark.process]
SILVER = "main.default.t_silver"
SLOW = "main.default.slow_bronze"
PASSWORD = "made-up-password"
SPARK = "workspace.engine.spark"
MODEL = f"""
    import os
    from pyspark.sql import functions

    def build(spark, inputs):
        desk = functions.udf(lambda n: os.environ.get("DESK"))
        return inputs["{SILVER}"].select("n", desk("n").alias("desk"))
"""


class Served(Lake):
    @property
    def files(self):
        return EngineFiles(self.root.resolve())

    def engine(self, *words, **options):
        done = command("engine", *words, "-C", self.root, "--json", **options)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def processes(self):
        """The keeper and the JVM."""
        keeper = psutil.Process(self.files.address().process.pid)
        return keeper, *keeper.children()

    def start_run(self, *selection, **variables):
        words = [*ASSAY, "run", *selection, "-C", self.root, "--json"]
        return subprocess.Popen(words, stdout=subprocess.PIPE, text=True, env=os.environ | variables)

    @contextmanager
    def client(self):
        script = Path(__file__).with_name("engine_client.py")
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        path = {"PYTHONPATH": os.pathsep.join([str(script.parents[2]), os.environ.get("PYTHONPATH", "")])}
        with Client([sys.executable, script, self.root], text=True, env=os.environ | path, **pipes) as client:
            try:
                yield client
            finally:
                client.kill()


class Client(subprocess.Popen):
    def tell(self, expression):
        print(expression, file=self.stdin, flush=True)

    def ask(self, expression):
        self.tell(expression)
        return json.loads(self.stdout.readline())

    def jobs_running(self):
        return self.ask(f"{SPARK}.sparkContext.statusTracker().getActiveJobsIds()")


def are_gone(processes):
    return not any(each.is_running() and each.status() != psutil.STATUS_ZOMBIE for each in processes)


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    lake = Served(tmp_path_factory.mktemp("warm") / "project")
    lake.write(
        "assay.yaml", {"engine": {"conf": {"spark.hadoop.a.password": PASSWORD, "spark.ui.enabled": True}}}
    )
    lake.bronze("t", {"n": "int", "amt": "string"}, primary_keys=["n"])
    # The cast runs Assay's own code in the engine's Python workers.
    lake.silver("t", contract={"columns": {"n": "int", "amt": "decimal(9,2)"}}, state_model="latest")
    lake.bronze("slow", {"n": "int"})
    lake.write("m.py", MODEL)
    write_model(
        lake, {"name": "m", "stage": "silver", "python": "m.py:build", "balances": [{"input": SILVER}]}
    )
    try:
        started = lake.engine("start", env=os.environ | {"DESK": "old", "DB_PASSWORD": PASSWORD})
        assert started["state"] == "ready"
        yield lake
    finally:
        lake.engine("stop")


def test_two_runs_at_once_load_each_row_once_and_a_udf_sees_the_variables_of_its_run(served):
    served.land("t/a.csv", "n,amt / 1,(1.50) / 2,2.00")
    runs = [served.start_run("t+", DESK="new") for _ in range(2)]
    said = [run.communicate(timeout=300)[0] for run in runs]

    assert [run.returncode for run in runs] == [0, 0], said
    assert served.rows("t_bronze", "n") == table("1 / 2")
    assert served.rows("t_silver", "n amt") == table("1,-1.50 / 2,2.00")
    done = command("query", "SELECT n, desk FROM m_silver ORDER BY n", "-C", served.root, "--json")
    assert json.loads(done.stdout) == [{"n": 1, "desk": "new"}, {"n": 2, "desk": "new"}]
    assert served.engine("status")["runs"] >= 2


def test_it_listens_on_loopback_and_lets_no_one_in_without_a_secret(served):
    address = served.files.address()
    keeper, jvm = served.processes()
    with served.client() as client:
        assert client.ask(f"{SPARK}._jsc.sc().env().securityManager().isAuthenticationEnabled()")
        seat_port = client.ask(f"{SPARK}.sparkContext._gateway.gateway_parameters.port")
        family = [keeper, *keeper.children(recursive=True)]
        listening = [c.laddr for each in family for c in each.net_connections() if c.status == "LISTEN"]
        assert {each.ip.removeprefix("::ffff:") for each in listening} == {"127.0.0.1"}
        assert client.ask(f"{SPARK}.sparkContext.uiWebUrl") is None

        with pytest.raises(AuthenticationError):
            call(replace(address, secret="another"), "status")
        for token in (None, "another"):
            with pytest.raises(Py4JError):
                stranger = JavaGateway(gateway_parameters=GatewayParameters(port=seat_port, auth_token=token))
                stranger.jvm.java.lang.System.currentTimeMillis()

    shown = repr([keeper.cmdline(), jvm.cmdline(), keeper.environ(), jvm.environ()])
    shown += served.files.log.read_text() + json.dumps(served.engine("status"))
    assert address.secret not in shown and PASSWORD not in shown
    for private in (served.files.folder, served.files.log, served.files.log.with_suffix(".json")):
        assert stat.S_IMODE(private.stat().st_mode) & 0o077 == 0


def test_processes_share_no_view_setting_or_cache_and_a_killed_one_leaves_none(served):
    stamp = "spark.databricks.delta.commitInfo.userMetadata"
    cached = f"{SPARK}._jsc.getPersistentRDDs().size()"
    with served.client() as one, served.client() as other:
        for client in (one, other):
            client.ask("sql('CREATE TEMP VIEW same AS SELECT * FROM range(5)')")
        one.ask("sql('CACHE TABLE same')")
        one.ask(f"{SPARK}.conf.set('{stamp}', 'mine')")
        assert other.ask(f"{SPARK}.conf.get('{stamp}', 'none')") == "none"
        assert other.ask(f"{SPARK}.catalog.isCached('same')") is False
        other.ask(f"{SPARK}.catalog.clearCache()")
        assert one.ask(f"{SPARK}.catalog.isCached('same')") is True

        assert other.ask(cached) == 1
        one.kill()
        until(lambda: other.ask(cached) == 0, "the cache to go", 30)


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_the_next_writer_waits_until_the_write_of_a_stopped_command_can_no_longer_commit(served, stop):
    keeper, _ = served.processes()

    def take_the_lock():
        with served.workspace.storage.lock(SLOW):
            return served.table("slow_bronze").snapshot()

    with served.client() as writer, served.client() as other, ThreadPoolExecutor(1) as pool:
        other.ask("sql('SELECT 1')")
        writer.tell(f"write_slowly('{SLOW}', 5)")
        until(other.jobs_running, "the write", 60)
        # As on a busy machine, the keeper is slow to notice.
        keeper.suspend()
        try:
            writer.send_signal(stop)
            taken = pool.submit(take_the_lock)
            with pytest.raises(TimeoutError):
                taken.result(1)
        finally:
            keeper.resume()
        seen = taken.result(60)

        assert other.ask("sql('SELECT count(*) FROM range(3)')") == [[3]]
        until(lambda: not other.jobs_running(), "the job to end", 30)
        assert seen is None and served.table("slow_bronze").snapshot() is None


@pytest.mark.soak
def test_each_run_brings_its_own_password_to_a_database(served):
    with postgres.running_postgres() as database:
        database.sql("CREATE TABLE one AS SELECT 1 AS n")
        options = {"url": database.url, "user": postgres.USER, "password_env": "DB_PASSWORD", "table": "one"}
        source = {"source_id": "db", "format": "jdbc", "jdbc_options": options, "columns": {"n": "int"}}
        served.write("datasets/db.yaml", {"contract": source, "target": {"stage": "bronze"}})
        for password, code in (("wrong", 3), (postgres.PASSWORD, 0)):
            run = served.start_run("db", DB_PASSWORD=password)
            said = run.communicate(timeout=300)[0]
            assert run.returncode == code, said
    assert served.rows("db_bronze", "n") == table("1")
    assert postgres.PASSWORD not in served.files.log.read_text()


def test_it_ends_when_idle_but_not_under_a_command(served):
    processes = served.processes()
    with served.client() as client:
        client.ask("sql('SELECT 1')")
        assert served.engine("start", "--idle-minutes", "0.01")["pid"] == processes[0].pid
        assert served.engine("status")["in_use"] == 1
        assert client.ask("sql('SELECT 2')") == [[2]]
    until(lambda: are_gone(processes), "the engine to end", 30)
    assert served.engine("status")["state"] == "stopped"
    assert not served.files.log.exists()


def test_new_settings_replace_it_but_not_under_a_command_and_a_killed_one_loses_nothing(served):
    setting = f"{SPARK}.conf.get('spark.hadoop.a.password')"
    with served.client() as holder:
        holder.ask("warm_engine(workspace).hold()")  # As `assay ui` does.
        with served.client() as earlier:
            assert earlier.ask(setting) == PASSWORD
            old = served.processes()
            served.edit("assay.yaml", PASSWORD, "another")
            assert served.engine("status")["state"] == "outdated"
            with served.client() as later:
                assert later.ask(setting) == "another"
                assert earlier.ask("sql('SELECT 1')") == [[1]]
                earlier.kill()
                until(lambda: are_gone(old), "the old engine to end", 30)

                new = served.processes()
                served.land("t/b.csv", "n,amt / 3,3.00")
                run = served.start_run("t")
                until(later.jobs_running, "the run's first job", 120)
                new[1].kill()
                said = run.communicate(timeout=30)[0]
    assert (run.returncode, "The warm engine ended" in said) == (3, True), said
    until(lambda: are_gone(new), "the keeper to follow its JVM", 30)

    assert served.assay("run", "t").code == 0
    assert served.rows("t_bronze", "n") == served.rows("t_silver", "n") == table("1 / 2 / 3")
    assert served.engine("status")["state"] == "stopped"
