"""Which runs are alive. Dagster itself leaves a killed run as started for ever."""

import socket
from contextlib import suppress

import psutil
from dagster import DagsterInstance, DagsterRun, DagsterRunStatus, RunsFilter

PROCESS_TAG, FOLLOWED_TAG = "assay/process", "assay/certifies_next"
_UNFINISHED = [
    DagsterRunStatus[name] for name in ("QUEUED", "NOT_STARTED", "STARTING", "STARTED", "CANCELING")
]


def this_process() -> str:
    return _name(psutil.Process())


def claim(instance: DagsterInstance, run: DagsterRun) -> None:
    if run.tags.get(PROCESS_TAG) != this_process() and instance.has_run(run.run_id):
        instance.add_run_tags(run.run_id, {PROCESS_TAG: this_process()})


def reap(instance: DagsterInstance) -> list[DagsterRun]:
    """Marks the runs whose process is gone as failed, and returns those that go on."""
    alive = []
    for run in instance.get_runs(RunsFilter(statuses=_UNFINISHED)):
        # A queued run may carry the tag of the run that it repeats.
        if run.status is DagsterRunStatus.QUEUED or not _is_dead(run):
            alive.append(run)
        else:
            instance.report_run_failed(
                run, "The process of this run was killed. The next run takes up its work."
            )
    return alive


def busy(instance: DagsterInstance) -> bool:
    """Whether a run is under way, or a command is between its pipeline run and its certification."""
    return bool(reap(instance)) or any(
        FOLLOWED_TAG in run.tags and not _is_dead(run) for run in instance.get_runs(limit=1)
    )


def _name(process: psutil.Process) -> str:
    # The start time tells a process from a later one with its number.
    return f"{process.pid}:{process.create_time() - psutil.boot_time():.0f}:{socket.gethostname()[:40]}"


def _is_dead(run: DagsterRun) -> bool:
    pid, _, rest = run.tags.get(PROCESS_TAG, "").partition(":")
    if not pid or rest.partition(":")[2] != socket.gethostname()[:40]:
        return False
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(int(pid))
        return process.status() == psutil.STATUS_ZOMBIE or _name(process) != run.tags[PROCESS_TAG]
    return True
