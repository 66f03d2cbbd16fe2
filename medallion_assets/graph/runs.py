"""Which runs are alive, and how they are stopped. Dagster itself leaves a killed run as started for ever."""

import signal
import socket
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

import psutil
from dagster import DagsterEvent, DagsterInstance, DagsterRun, DagsterRunStatus, RunsFilter

PROCESS_TAG, FOLLOWED_TAG = "assay/process", "assay/certifies_next"
_UNFINISHED = [
    DagsterRunStatus[name] for name in ("QUEUED", "NOT_STARTED", "STARTING", "STARTED", "CANCELING")
]
_stopping = threading.Event()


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


def interrupt_plainly() -> None:
    """Py4J gives up a call only on KeyboardInterrupt. Dagster's and PySpark's handlers raise other errors,
    and the next call would get this one's answer. Dagster puts its own handler back after the step."""
    if threading.current_thread() is threading.main_thread():
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, _interrupt)


@contextmanager
def interruptible() -> Iterator[None]:
    """An interrupt ends this block as one, even if a finalizer swallows it or another error hides it."""
    try:
        yield
    finally:
        if _stopping.is_set():
            _stopping.clear()
            raise KeyboardInterrupt


def was_interrupted(events: Iterable[DagsterEvent]) -> bool:
    errors = (event.job_failure_data.error for event in events if event.is_job_failure)
    return any(error and "Interrupt" in str(error.cls_name) for error in errors)


def _interrupt(*signalled: object) -> None:
    _stopping.set()
    raise KeyboardInterrupt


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
