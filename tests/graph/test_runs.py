"""Which runs count as alive: here, in another container, on another host, and from the earlier release."""

import shutil
import socket
import subprocess
import sys
import uuid
from datetime import timedelta

import dagster as dg
import psutil
import pytest
from dagster._core.events import EngineEventData

from medallion_assets.graph import runs
from medallion_assets.graph.asset_keys import CERTIFIES_NEXT_TAG, PROCESS_TAG, project_tags
from medallion_assets.graph.home import dagster_home, opened_instance
from tests.processes import running, until

STARTED = dg.DagsterRunStatus.STARTED
FAILURE = dg.DagsterRunStatus.FAILURE
# A run of the project that never ends, and beats fast.
ENDLESS_RUN = """
import sys, time, datetime, dagster
from medallion_assets.contracts import load_project
from medallion_assets.graph import home, runs

project = load_project(sys.argv[1])
runs._BEAT = datetime.timedelta(seconds=0.1)

@dagster.asset
def endless(context):
    runs.claim(context.instance, context.run, project)
    time.sleep(600)

with home.opened_instance(home.dagster_home(project.root)) as instance:
    dagster.materialize([endless], instance=instance)
"""


@pytest.fixture
def project(lake):
    lake.bronze("t", {"n": "int"})
    return lake.workspace.project


@pytest.fixture
def instance(project):
    with opened_instance(dagster_home(project.root)) as opened:
        yield opened


def add_run(instance, project, tags=None, status=STARTED):
    """A run of this process, but for `tags`. One whose value is None is left out."""
    run_id = str(uuid.uuid4())
    tags = {key: value for key, value in (runs.run_tags(project, run_id) | (tags or {})).items() if value}
    instance.add_run(dg.DagsterRun(job_name="a_job", run_id=run_id, status=status, tags=tags))


def seen(instance, project):
    """Whether the sensors wait, and the newest run's status after they have looked."""
    return runs.is_busy(instance, project), instance.get_runs(limit=1)[0].status


def tag_of_a_dead_process(project):
    _pid, rest = runs.run_tags(project, "")[PROCESS_TAG].split(":", 1)
    ended = subprocess.Popen(["true"])
    ended.wait()
    return f"{ended.pid}:{rest}"


def test_a_process_in_sight_settles_it_whatever_the_host_is_called(instance, project, clock, monkeypatch):
    add_run(instance, project, {PROCESS_TAG: tag_of_a_dead_process(project)})
    monkeypatch.setattr(socket, "gethostname", lambda: "another-name")
    assert seen(instance, project) == (False, FAILURE)
    add_run(instance, project)
    clock.advance(days=9)
    assert seen(instance, project) == (True, STARTED)


@pytest.mark.process
def test_a_run_in_another_container_of_the_same_name_lives_by_its_heartbeat(
    instance, project, clock, tmp_path
):
    container = ["unshare", "--pid", "--kill-child", "--mount-proc"]
    if not shutil.which("unshare") or subprocess.run([*container, "true"], capture_output=True).returncode:
        # Where no namespace can be made, the run only calls its own another.
        elsewhere = ENDLESS_RUN.replace("runs._BEAT", "runs._process_space = lambda: 'other'\nruns._BEAT")
        words = [sys.executable, "-c", elsewhere]
    else:
        words = [*container, sys.executable, "-c", ENDLESS_RUN]

    def last_beat():
        records = instance.get_run_records(dg.RunsFilter(tags=project_tags(project)))
        return records and records[0].update_timestamp

    with running([*words, project.root], tmp_path / "log"):
        first = until(last_beat, "the run", 120)
        until(lambda: last_beat() > first + timedelta(seconds=1), "its heartbeat", 30)
        clock.move_to(first + timedelta(minutes=2))
        assert seen(instance, project) == (True, STARTED)
    clock.advance(minutes=1)
    assert seen(instance, project) == (False, STARTED)
    clock.advance(hours=1)
    assert seen(instance, project) == (False, FAILURE)


def test_a_dead_run_whose_clock_was_fast_holds_nothing_up(instance, project, clock):
    add_run(instance, project, {PROCESS_TAG: "1:1:elsewhere"})
    clock.advance(days=-1)
    assert seen(instance, project) == (False, STARTED)


@pytest.mark.parametrize("status", [dg.DagsterRunStatus.STARTING, STARTED])
def test_a_run_that_repeats_a_dead_one_is_not_failed_for_its_tags(instance, project, clock, status):
    inherited = {PROCESS_TAG: tag_of_a_dead_process(project), runs.HEARTBEAT_TAG: str(uuid.uuid4())}
    add_run(instance, project, inherited, status)
    assert seen(instance, project) == (True, status)
    clock.advance(days=9)
    assert seen(instance, project) == (False, status)


def test_a_run_is_not_failed_when_the_process_of_one_step_ends(instance, project, clock):
    run = instance.add_run(dg.DagsterRun(job_name="a_job", status=STARTED))
    in_a_worker = dg.DagsterEventType.STEP_WORKER_STARTED.value
    instance.report_dagster_event(
        dg.DagsterEvent(in_a_worker, "a_job", event_specific_data=EngineEventData()), run.run_id
    )
    runs.claim(instance, run, project)
    assert seen(instance, project) == (True, STARTED)
    clock.advance(days=9)
    assert seen(instance, project) == (False, STARTED)


def test_a_run_of_the_earlier_release_is_failed_only_after_a_day(instance, project, clock):
    dead = tag_of_a_dead_process(project).rpartition(":")[0]
    add_run(instance, project, {PROCESS_TAG: f"{dead}:{socket.gethostname()}", runs.HEARTBEAT_TAG: None})
    assert seen(instance, project) == (True, STARTED)
    clock.advance(minutes=11)
    assert seen(instance, project) == (False, STARTED)
    clock.advance(days=1)
    assert seen(instance, project) == (False, FAILURE)

    own = psutil.Process()
    alive = f"{own.pid}:{own.create_time() - psutil.boot_time():.0f}:an-earlier-name"
    add_run(instance, project, {PROCESS_TAG: alive, runs.HEARTBEAT_TAG: None})
    assert seen(instance, project) == (True, STARTED)


def test_the_sensors_wait_briefly_for_a_command_elsewhere_between_its_two_runs(instance, project, clock):
    tags = {PROCESS_TAG: "1:1:elsewhere", CERTIFIES_NEXT_TAG: "true"}
    add_run(instance, project, tags, dg.DagsterRunStatus.SUCCESS)
    assert runs.is_busy(instance, project)
    clock.advance(minutes=3)
    assert not runs.is_busy(instance, project)
