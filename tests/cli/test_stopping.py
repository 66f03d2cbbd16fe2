"""Ctrl-C and SIGKILL, sent to a real run."""

import os
import re
import signal

import psutil
import pytest
from dagster import DagsterInstance

from tests.processes import ASSAY, running, until

pytestmark = [pytest.mark.spark, pytest.mark.process]


@pytest.mark.parametrize(
    ("stop", "after"),
    [
        pytest.param(signal.SIGINT, "_ops/tracker/_delta_log", marks=pytest.mark.soak),
        (signal.SIGINT, "main/default/t_silver/_delta_log"),
        (signal.SIGKILL, "_ops/tracker/_delta_log"),
    ],
)
def test_a_stopped_run_leaves_no_jvm_and_does_not_stay_started(lake, tmp_path, stop, after):
    lake.bronze("t", {"n": "int"})
    lake.silver("t")
    lake.land("t/a.csv", "n / 1")
    with running([*ASSAY, "run", "-C", lake.root], tmp_path / "log") as run:
        until(lambda: (lake.root / "lakehouse" / after).exists(), after)
        (jvm,) = (child for child in psutil.Process(run.pid).children() if child.name() == "java")
        (os.killpg if stop == signal.SIGINT else os.kill)(run.pid, stop)
        code = run.wait(180)
        until(lambda: not jvm.is_running() or jvm.status() == psutil.STATUS_ZOMBIE, "the JVM to end", 90)
    assert code == (130 if stop == signal.SIGINT else -stop)
    assert not re.search("Traceback|failed", (tmp_path / "log").read_text())
    assert lake.assay("run").code == 0
    assert lake.rows("t_bronze", "n") == lake.rows("t_silver", "n") == [("1",)]
    assert all(each.is_finished for each in DagsterInstance.from_config(str(lake.root / ".assay")).get_runs())
