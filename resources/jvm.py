"""Starts Spark's JVM in the background, keeps its output off the terminal, and ends it with this process."""

import atexit
import io
import os
import sys
import tempfile
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from subprocess import Popen, TimeoutExpired
from typing import Any

from resources.jars import java


def verbose() -> bool:
    return bool(os.environ.get("ASSAY_VERBOSE"))


class Jvm:
    """It starts as soon as this is made. `settings` is called in the background too, as it may fetch jars."""

    def __init__(self, settings: Callable[[], Mapping[str, str]], python: str) -> None:
        # It hooks into every fork, and prints a traceback if it is first imported during the JVM's.
        import_module("filelock")
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - the JVM writes to it for as long as it lives
        self._gateway = ThreadPoolExecutor(1).submit(self._start, settings, python)

    def gateway(self) -> Any:
        """Waits until the JVM answers, and raises what kept it from starting."""
        return self._gateway.result()

    def last_words(self) -> str | None:
        """The last line of its log that is not part of a stack trace."""
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").splitlines()
        return next((line for line in reversed(lines) if line[:1].strip()), None)

    def _start(self, settings: Callable[[], Mapping[str, str]], python: str) -> Any:
        from pyspark import SparkConf
        from pyspark.java_gateway import launch_gateway

        java()
        chosen = settings()
        # Without this, tasks take the system's Python whenever the venv is not activated.
        os.environ["PYSPARK_PYTHON"] = python
        if chosen.get("spark.driver.bindAddress") == "127.0.0.1":
            os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
        # A session's builder would start the JVM too, but with no way to redirect its output.
        output = sys.__stderr__ if verbose() else self._log
        conf = SparkConf(loadDefaults=False).setAll(list(chosen.items()))
        gateway = launch_gateway(conf, {"stdout": output, "stderr": output})
        if gateway.proc:
            atexit.register(_end, gateway.proc)
        return gateway


def _end(process: "Popen[bytes]") -> None:
    """The JVM ignores Ctrl-C, and would outlive us by a moment otherwise."""
    # PySpark's threads would complain that it has gone.
    sys.stderr = io.StringIO()
    process.terminate()
    try:
        process.wait(10)
    except TimeoutExpired:
        process.kill()
