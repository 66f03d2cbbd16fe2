"""Which runs are alive. Dagster leaves a killed run as started for ever, so each run names its process."""

import socket
from datetime import timedelta

import psutil
from dagster import DagsterInstance, DagsterRun, DagsterRunStatus, RunRecord, RunsFilter

from medallion_assets.contracts.project import Project
from medallion_assets.graph.asset_keys import CERTIFIES_NEXT_TAG, PROCESS_TAG, project_tags
from resources import clock

_UNFINISHED = [
    DagsterRunStatus.QUEUED,
    DagsterRunStatus.NOT_STARTED,
    DagsterRunStatus.STARTING,
    DagsterRunStatus.STARTED,
    DagsterRunStatus.CANCELING,
]
_KILLED = "The process of this run was killed. The next run takes up its work."
_LONGEST_HOSTNAME = 40
# How long the sensors wait for a run whose process they can't see: one that is queued, that was killed
# before its first step, or that ran under another host name. The tables' locks make it safe to go on.
_BENEFIT_OF_DOUBT = timedelta(minutes=10)


def run_tags(project: Project) -> dict[str, str]:
    """The tags of this project's run in this process."""
    return project_tags(project) | {PROCESS_TAG: _process_tag(psutil.Process())}


def claim(instance: DagsterInstance, run: DagsterRun, project: Project) -> None:
    """Tags a run that Dagster launched. A command tags its runs when it creates them."""
    _add_tags(instance, run, run_tags(project))


def name_process(instance: DagsterInstance, run: DagsterRun) -> None:
    """For a run that no sensor waits for, but that must not stay started once it is killed."""
    _add_tags(instance, run, {PROCESS_TAG: _process_tag(psutil.Process())})


def _add_tags(instance: DagsterInstance, run: DagsterRun, tags: dict[str, str]) -> None:
    if not tags.items() <= run.tags.items() and instance.get_run_by_id(run.run_id):
        # Not public: no public call adds a tag to a run that exists.
        instance.add_run_tags(run.run_id, tags)


def fail_killed_runs(instance: DagsterInstance) -> list[RunRecord]:
    """Marks the unfinished runs whose process is gone as failed, and returns the others."""
    others = []
    for record in instance.get_run_records(RunsFilter(statuses=_UNFINISHED)):
        run = record.dagster_run
        if _has_process_here(run) and _process_is_gone(run):
            # Not public: no public call changes a run's status.
            instance.report_run_failed(run, _KILLED)
        else:
            others.append(record)
    return others


def is_busy(instance: DagsterInstance, project: Project) -> bool:
    """Whether a run of this project is under way, or a command is between its two runs."""
    own_tags = project_tags(project)
    for record in fail_killed_runs(instance):
        run = record.dagster_run
        if not own_tags.items() <= run.tags.items():
            continue
        if _has_process_here(run) or clock.now() - record.update_timestamp < _BENEFIT_OF_DOUBT:
            return True
    newest = instance.get_run_records(RunsFilter(tags=own_tags), limit=1)
    if not newest:
        return False
    run = newest[0].dagster_run
    return CERTIFIES_NEXT_TAG in run.tags and _has_process_here(run) and not _process_is_gone(run)


def _process_tag(process: psutil.Process) -> str:
    # The start time tells a process from a later one with the same id.
    seconds_after_boot = process.create_time() - psutil.boot_time()
    return f"{process.pid}:{seconds_after_boot:.0f}:{_hostname()}"


def _hostname() -> str:
    return socket.gethostname()[:_LONGEST_HOSTNAME]


def _has_process_here(run: DagsterRun) -> bool:
    """Whether it names a process of this machine. A queued run's tag is that of the run that it repeats."""
    hostname = run.tags.get(PROCESS_TAG, "").split(":", 2)[-1]
    return run.status is not DagsterRunStatus.QUEUED and hostname == _hostname()


def _process_is_gone(run: DagsterRun) -> bool:
    tag = run.tags[PROCESS_TAG]
    pid = tag.partition(":")[0]
    try:
        process = psutil.Process(int(pid))
        return process.status() == psutil.STATUS_ZOMBIE or _process_tag(process) != tag
    except psutil.NoSuchProcess:
        return True
