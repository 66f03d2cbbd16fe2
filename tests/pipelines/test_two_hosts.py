"""Two hosts, each a process with its own Spark and its own project folder, write one lakehouse in S3."""

import json
import os
import random
import shutil
import signal
import subprocess
import threading
from contextlib import ExitStack

import pytest

from tests.lake import Lake, assay
from tests.minio import AFTER, BEFORE, MIDWAY, gateway_to, move_into_s3
from tests.pipelines.test_in_s3 import land
from tests.processes import ASSAY, end

pytestmark = [pytest.mark.spark, pytest.mark.process, pytest.mark.soak]
ROWS = 10


class Bank:
    def __init__(self, folder, minio, bucket, stack):
        self.bucket = bucket
        self.delivered = 0
        self.gateways = [stack.enter_context(gateway_to(minio)) for _ in range(2)]
        self._stack = stack
        lake = Lake(folder / "one")
        lake.bronze("t", {"id": "int", "amt": "decimal(9,2)"}, primary_keys=["id"])
        lake.silver("t", state_model="latest")
        lake.gold("t", "t_silver AS a", {"total": "sum(a.amt)", "n": "count(*)"})
        lake.product("p", "t")
        move_into_s3(lake.root, bucket, lease_seconds=10)
        lake.assay("register")
        self.deliver()
        assert lake.assay("run").code == 0
        shutil.copytree(lake.root, folder / "two", ignore=shutil.ignore_patterns(".assay"))
        self.hosts = [lake, Lake(folder / "two")]

    def deliver(self):
        rows = [f"{self.delivered * ROWS + number},1" for number in range(ROWS)]
        land(self.bucket, f"t/{self.delivered:02}.csv", " / ".join(["id,amt", *rows]))
        self.delivered += 1

    def start(self, host):
        run = subprocess.Popen(
            [*ASSAY, "run", "--json", "-C", self.hosts[host].root],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            env=os.environ | {"AWS_ENDPOINT_URL": self.gateways[host].url},
        )
        self._stack.callback(end, run)
        return run

    def stop_at(self, place, how):
        """Runs the first host, and signals all its processes while its write to this place is on its way.

        The store gets that write once the event that is returned has been set.
        """
        has_stopped, goes_on = threading.Event(), threading.Event()
        self._stack.callback(goes_on.set)

        def rule(request):
            if request.method == "PUT" and place in request.key and not has_stopped.is_set():
                os.killpg(run.pid, how)
                has_stopped.set()
                goes_on.wait(600)

        self.gateways[0].rule = rule
        run = self.start(0)
        assert has_stopped.wait(600)
        return run, goes_on

    def assert_each_row_counts_once(self):
        lake = self.hosts[1]
        said = lake.assay("run", "--json")
        ids = [(str(number),) for number in range(self.delivered * ROWS)]
        assert lake.rows("t_bronze", "id") == lake.rows("t_silver", "id") == sorted(ids, key=repr)
        assert lake.rows("t_gold", "total n") == [(f"{len(ids)}.00", str(len(ids)))]
        receipts = [each.file for each in lake.workspace.ops.tracker.of("main.default.t_bronze")]
        assert receipts == [f"{number:02}.csv" for number in range(self.delivered)]
        decision = said.decisions["p"]
        assert [each for each in decision["findings"] if not each["check"].startswith("operations")] == []
        verified = assay("verify", decision["bundle"], "--evidence", f"{self.bucket}/evidence")
        assert (verified.code, "unbroken" in verified.out) == (0, True), verified.out


@pytest.fixture
def bank(tmp_path, minio, bucket):
    with ExitStack() as stack:
        yield Bank(tmp_path, minio, bucket, stack)


def test_both_at_once_on_a_store_that_drops_connections(bank):
    chance = random.Random(3)
    for gateway in bank.gateways:
        gateway.rule = lambda request: chance.choices([None, BEFORE, AFTER, MIDWAY], [97, 1, 1, 1])[0]
    bank.deliver()
    bank.deliver()

    for run in [bank.start(0), bank.start(1)]:
        out, err = run.communicate(timeout=900)
        assert "Traceback" not in err and "Assay itself failed" not in err, err
        print(run.returncode, err, json.loads(out).get("error"))

    bank.assert_each_row_counts_once()


def test_a_host_is_killed_with_a_write_on_its_way_which_arrives_after_the_other_has_finished(bank):
    for place in ("_ops/tracker/_delta_log", "t_silver/_delta_log", "t_gold/_delta_log", "evidence/bundles"):
        bank.deliver()
        _, goes_on = bank.stop_at(place, signal.SIGKILL)
        bank.deliver()
        bank.hosts[1].assay("run")
        goes_on.set()

    bank.assert_each_row_counts_once()


def test_a_host_is_paused_past_its_lease_at_its_commit_to_bronze(bank):
    bank.deliver()
    paused, goes_on = bank.stop_at("t_bronze/_delta_log", signal.SIGSTOP)
    bank.deliver()
    bank.assert_each_row_counts_once()

    goes_on.set()
    os.killpg(paused.pid, signal.SIGCONT)
    out, err = paused.communicate(timeout=900)

    assert "Traceback" not in err and "Another " in out + err, err
    bank.assert_each_row_counts_once()
