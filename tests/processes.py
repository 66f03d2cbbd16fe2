"""Whole processes for tests: started on loopback, waited for, and always ended."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil

ASSAY = (sys.executable, "-m", "medallion_assets.cli")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def until(condition, what, seconds=600):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.25)
    return found


def command(*words, **options):
    return subprocess.run([*ASSAY, *map(str, words)], capture_output=True, text=True, timeout=900, **options)


def _with_ctrl_c():
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@contextmanager
def running(arguments, log, **options):
    with log.open("w") as output:
        process = subprocess.Popen(
            list(map(str, arguments)),
            stdout=output,
            stderr=output,
            start_new_session=True,
            preexec_fn=_with_ctrl_c,
            **options,
        )
    try:
        yield process
    finally:
        end(process)


def end(process):
    """It and all that it started."""
    family = []
    with suppress(psutil.NoSuchProcess):
        family = psutil.Process(process.pid).children(recursive=True)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    for member in family:
        with suppress(psutil.NoSuchProcess):
            member.kill()
    process.wait()
