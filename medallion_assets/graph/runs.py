"""Which runs are alive. Dagster leaves a killed run as started for ever, so each run names its process."""

import socket

import psutil
from dagster import DagsterInstance, DagsterRun, DagsterRunStatus, RunsFilter

from medallion_assets.graph.asset_keys import CERTIFIES_NEXT_TAG, PROCESS_TAG

_UNFINISHED = [
    DagsterRunStatus.QUEUED,
    DagsterRunStatus.NOT_STARTED,
    DagsterRunStatus.STARTING,
    DagsterRunStatus.STARTED,
    DagsterRunStatus.CANCELING,
]
_KILLED = "The process of this run was killed. The next run takes up its work."
_LONGEST_HOSTNAME = 40


def this_process() -> str:
    """The value of `PROCESS_TAG` for a run in this process."""
    return _process_tag(psutil.Process())


def tag_with_this_process(instance: DagsterInstance, run: DagsterRun) -> None:
    """For a run that Dagster launched. A command tags its runs when it creates them."""
    process = this_process()
    if run.tags.get(PROCESS_TAG) != process and instance.get_run_by_id(run.run_id):
        # Not public: no public call adds a tag to a run that exists.
        instance.add_run_tags(run.run_id, {PROCESS_TAG: process})


def fail_killed_runs(instance: DagsterInstance) -> list[DagsterRun]:
    """Marks the unfinished runs whose process is gone as failed, and returns the others."""
    alive = []
    for record in instance.get_run_records(RunsFilter(statuses=_UNFINISHED)):
        run = record.dagster_run
        # A queued run has no process yet, but may carry the tag of the run that it repeats.
        if run.status is not DagsterRunStatus.QUEUED and _process_is_gone(run):
            # Not public: no public call changes a run's status.
            instance.report_run_failed(run, _KILLED)
        else:
            alive.append(run)
    return alive


def is_busy(instance: DagsterInstance) -> bool:
    """Whether a run is under way, or a command is between its pipeline run and its certification."""
    alive = fail_killed_runs(instance)
    if alive:
        return True
    newest = instance.get_run_records(limit=1)
    if not newest:
        return False
    run = newest[0].dagster_run
    return CERTIFIES_NEXT_TAG in run.tags and not _process_is_gone(run)


def _process_tag(process: psutil.Process) -> str:
    # The start time tells a process from a later one with the same id.
    seconds_after_boot = process.create_time() - psutil.boot_time()
    return f"{process.pid}:{seconds_after_boot:.0f}:{_hostname()}"


def _hostname() -> str:
    return socket.gethostname()[:_LONGEST_HOSTNAME]


def _process_is_gone(run: DagsterRun) -> bool:
    """False where that cannot be known: for a run with no tag, or on another machine."""
    tag = run.tags.get(PROCESS_TAG, "")
    pid, _, start_and_hostname = tag.partition(":")
    _, _, hostname = start_and_hostname.partition(":")
    if not pid or hostname != _hostname():
        return False
    try:
        process = psutil.Process(int(pid))
        return process.status() == psutil.STATUS_ZOMBIE or _process_tag(process) != tag
    except psutil.NoSuchProcess:
        return True
