"""Which runs are alive. Dagster leaves a killed run as started for ever, so each run gives signs of life.

A run names its process, which settles the question for whoever sees the same processes. For all others, such
as another container or another host, it touches its record in Dagster's storage every few seconds.
"""

import os
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

import psutil
from dagster import DagsterEventType, DagsterInstance, DagsterRun, DagsterRunStatus, RunRecord, RunsFilter

from medallion_assets.contracts.base import digest
from medallion_assets.contracts.project import Project
from medallion_assets.graph.asset_keys import CERTIFIES_NEXT_TAG, PROCESS_TAG, project_tags
from resources import clock

# Its value is the run's own id, since a run that repeats another starts with that one's tags.
HEARTBEAT_TAG = "assay/heartbeat"

_UNFINISHED = [
    DagsterRunStatus.QUEUED,
    DagsterRunStatus.NOT_STARTED,
    DagsterRunStatus.STARTING,
    DagsterRunStatus.STARTED,
    DagsterRunStatus.CANCELING,
]
_KILLED = "The process of this run was killed. The next run takes up its work."
_SILENT = "The process of this run has long given no sign of life. The next run takes up its work."

_BEAT = timedelta(seconds=15)
# The sensors go on early, which the tables' locks make safe. A run is failed only much later, since its
# machine may be paused, or its clock slow.
_WAITED_FOR = timedelta(minutes=2)
_FAILED_AFTER = timedelta(hours=1)
# A run has no heartbeat before its first step, nor if an earlier release started it.
_WAITED_FOR_WITHOUT_HEARTBEAT = timedelta(minutes=10)
_FAILED_AFTER_WITHOUT_HEARTBEAT = timedelta(days=1)

_PROCESS_SPACE_UNKNOWN = uuid.uuid4().hex
_heartbeats: dict[str, threading.Event] = {}


# Giving signs of life.


def run_tags(project: Project, run_id: str) -> dict[str, str]:
    """The tags of this project's run in this process."""
    return project_tags(project) | _own_tags(run_id)


@contextmanager
def new_run_id() -> Iterator[str]:
    """For a run that is over when the block ends, however it ends. Its heartbeat stops there."""
    run_id = str(uuid.uuid4())
    try:
        yield run_id
    finally:
        if stop := _heartbeats.get(run_id):
            stop.set()


def claim(instance: DagsterInstance, run: DagsterRun, project: Project) -> None:
    """Makes the project's sensors wait for the run. Call it from the run's first step in this process."""
    _show_life(instance, run, project_tags(project))


def name_process(instance: DagsterInstance, run: DagsterRun) -> None:
    """For a run that no sensor waits for, but that must not stay started once it is killed."""
    _show_life(instance, run, {})


def _show_life(instance: DagsterInstance, run: DagsterRun, tags: dict[str, str]) -> None:
    if run.run_id in _heartbeats or not instance.get_run_by_id(run.run_id):
        return
    tags = tags | _own_tags(run.run_id)
    if _has_step_workers(instance, run):
        tags |= {PROCESS_TAG: "", HEARTBEAT_TAG: ""}
    # Not public: no public call adds a tag to a run that exists.
    instance.add_run_tags(run.run_id, tags)
    if not instance.is_ephemeral:
        stop = _heartbeats[run.run_id] = threading.Event()
        threading.Thread(target=_beat, args=(instance, run.run_id, tags, stop), daemon=True).start()


def _has_step_workers(instance: DagsterInstance, run: DagsterRun) -> bool:
    """An executor may give each step a process of its own, whose end says nothing about the run."""
    started = DagsterEventType.STEP_WORKER_STARTED
    return bool(instance.get_records_for_run(run.run_id, of_type=started, limit=1).records)


def _beat(instance: DagsterInstance, run_id: str, tags: dict[str, str], stop: threading.Event) -> None:
    """Writing the same tags again renews the time of the run's record."""
    missed = 0
    while missed * _BEAT < _FAILED_AFTER and not stop.wait(_BEAT.total_seconds()):
        try:
            run = instance.get_run_by_id(run_id)
            if run is None or run.is_finished:
                break
            instance.add_run_tags(run_id, tags)
            missed = 0
        except Exception:  # Each kind of storage has errors of its own, and may be back for the next beat.
            missed += 1
    del _heartbeats[run_id]


def _own_tags(run_id: str) -> dict[str, str]:
    return {PROCESS_TAG: f"{_identity(psutil.Process())}:{_process_space()}", HEARTBEAT_TAG: run_id}


def _identity(process: psutil.Process) -> str:
    # The start time tells a process from a later one with the same id.
    seconds_after_boot = process.create_time() - psutil.boot_time()
    return f"{process.pid}:{seconds_after_boot:.0f}"


def _process_space() -> str:
    """The same for processes that can see each other: of one boot, one container and one user."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()
        return digest(boot, str(Path("/proc/self/ns/pid").readlink()), os.getuid())[:16]
    except OSError:
        return _PROCESS_SPACE_UNKNOWN


# Reading them.


def fail_killed_runs(instance: DagsterInstance) -> list[RunRecord]:
    """Marks the unfinished runs whose process is gone as failed, and returns the others."""
    others = []
    for record in instance.get_run_records(RunsFilter(statuses=_UNFINISHED)):
        if cause := _cause_of_death(record):
            # It may have finished, and its process ended, since it was listed.
            run = instance.get_run_by_id(record.dagster_run.run_id)
            if run and not run.is_finished:
                # Not public: no public call changes a run's status.
                instance.report_run_failed(run, cause)
        else:
            others.append(record)
    return others


def is_busy(instance: DagsterInstance, project: Project) -> bool:
    """Whether a run of this project is under way, or a command is between its two runs."""
    own_tags = project_tags(project)
    for record in fail_killed_runs(instance):
        if own_tags.items() <= record.dagster_run.tags.items() and _is_worth_waiting_for(record):
            return True
    for newest in instance.get_run_records(RunsFilter(tags=own_tags), limit=1):
        run = newest.dagster_run
        return CERTIFIES_NEXT_TAG in run.tags and _has_heartbeat(run) and _is_worth_waiting_for(newest)
    return False


def _cause_of_death(record: RunRecord) -> str | None:
    run = record.dagster_run
    if _has_heartbeat(run):
        if _is_in_sight(run):
            return None if _process_runs_here(run) else _KILLED
        return _SILENT if _silence(record) > _FAILED_AFTER else None
    if _is_of_earlier_release(run) and not _process_runs_here(run):
        return _SILENT if _silence(record) > _FAILED_AFTER_WITHOUT_HEARTBEAT else None
    return None


def _is_worth_waiting_for(record: RunRecord) -> bool:
    run = record.dagster_run
    # A time that a fast clock wrote must not hold the sensors up until it comes.
    silence = abs(_silence(record))
    if _has_heartbeat(run):
        return _process_runs_here(run) if _is_in_sight(run) else silence < _WAITED_FOR
    if _is_of_earlier_release(run) and _process_runs_here(run):
        return True
    return silence < _WAITED_FOR_WITHOUT_HEARTBEAT


def _silence(record: RunRecord) -> timedelta:
    return clock.now() - record.update_timestamp


def _has_heartbeat(run: DagsterRun) -> bool:
    return run.tags.get(HEARTBEAT_TAG) == run.run_id


def _is_of_earlier_release(run: DagsterRun) -> bool:
    """Its tag ends in a host's name, which does not tell whether its process could be seen from here."""
    is_tagged = PROCESS_TAG in run.tags and HEARTBEAT_TAG not in run.tags
    return is_tagged and run.status is not DagsterRunStatus.QUEUED


def _is_in_sight(run: DagsterRun) -> bool:
    return run.tags.get(PROCESS_TAG, "").endswith(f":{_process_space()}")


def _process_runs_here(run: DagsterRun) -> bool:
    tag = run.tags[PROCESS_TAG]
    try:
        process = psutil.Process(int(tag.partition(":")[0]))
        return process.status() != psutil.STATUS_ZOMBIE and tag.startswith(f"{_identity(process)}:")
    except (psutil.Error, ValueError):
        return False
