"""Starts the one Spark session of a process, with the settings that Assay's results depend on."""

import atexit
import io
import logging
import os
import sys
import tempfile
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from subprocess import Popen, TimeoutExpired
from typing import IO, TYPE_CHECKING, Any

import psutil

from resources.errors import UnavailableError
from resources.jars import delta_jars, java

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

Launcher = Callable[[dict[str, str]], "SparkSession"]

# These hold on every engine, also on a Connect server that someone else started.
_SEMANTICS = {
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.ansi.enabled": "true",
    "spark.sql.caseSensitive": "false",
    "spark.sql.variable.substitute": "false",
    "spark.sql.legacy.timeParserPolicy": "CORRECTED",
    # In the default INT96, 9999-12-31 overflows in Arrow.
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.sql.sources.parallelPartitionDiscovery.threshold": "100000",
}
_DELTA = {
    "spark.app.name": "assay",
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    # In a heap that starts small and shrinks again, the collector can take a sixth of a short run.
    "spark.driver.defaultJavaOptions": "-XX:InitialRAMPercentage=10 -XX:MaxHeapFreeRatio=100",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.python.sql.dataFrameDebugging.enabled": "false",
    # A run has more stages than the default of 100, and each that is compiled anew runs slowly for a while.
    "spark.sql.codegen.cache.maxEntries": "1000",
    "spark.databricks.delta.snapshotPartitions": "1",
    "spark.databricks.delta.writeChecksumFile.enabled": "false",
}
_LOOPBACK = {"spark.driver.host": "127.0.0.1", "spark.driver.bindAddress": "127.0.0.1"}


@dataclass(frozen=True)
class SparkOptions:
    master: str | None = None
    remote: str | None = None
    jars: Path | None = None
    conf: Mapping[str, str] = field(default_factory=dict)

    @property
    def is_local(self) -> bool:
        return not self.remote and (self.master or "local").startswith("local")


def verbose() -> bool:
    return bool(os.environ.get("ASSAY_VERBOSE"))


def launch(settings: dict[str, str]) -> "SparkSession":
    from pyspark.sql import SparkSession

    return SparkSession.builder.config(map=dict(settings)).getOrCreate()


_sessions: dict[str | None, "SparkSession"] = {}
_starting: "list[Future[Any]]" = []


def session(options: SparkOptions, launcher: Launcher = launch) -> "SparkSession":
    if options.remote not in _sessions:
        from pyspark.logger import PySparkLogger

        if not verbose():
            for name in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):
                PySparkLogger.getLogger(name).disabled = True
            # On Ctrl-C, Py4J logs tracebacks through its own loggers and through the root.
            logging.getLogger("py4j").propagate = False
            logging.getLogger().addFilter(lambda record: record.module != "java_gateway")
        start = _connect if options.remote else _start_session
        _sessions[options.remote] = start(options, launcher)
    return _sessions[options.remote]


def _connect(options: SparkOptions, launcher: Launcher) -> "SparkSession":
    import grpc
    from pyspark.sql.connect.client import DefaultChannelBuilder

    # The client itself would retry for ten minutes.
    with DefaultChannelBuilder(str(options.remote)).toChannel() as channel:
        try:
            grpc.channel_ready_future(channel).result(timeout=10)
        except grpc.FutureTimeoutError:
            raise UnavailableError(
                "The Spark Connect server does not answer.",
                "Start it, or correct engine.remote in assay.yaml.",
            ) from None
    return launcher({"spark.remote": str(options.remote), **_SEMANTICS, **options.conf})


def start_early(options: SparkOptions) -> None:
    """Lets the JVM start while Python is still busy. `session` waits for it, and reports what went wrong."""
    if not options.remote and None not in _sessions:
        _jvm(options)


def _start_session(options: SparkOptions, launcher: Launcher) -> "SparkSession":
    from pyspark import SparkContext

    try:
        SparkContext._ensure_initialized(gateway=_jvm(options).result())
        return launcher(_settings(options))
    except UnavailableError:
        raise
    except Exception as error:
        _log().seek(0)
        said = [line for line in _log().read().decode(errors="replace").splitlines() if line[:1].strip()]
        raise UnavailableError(
            f"Spark did not start: {said[-1] if said else str(error).splitlines()[0]}",
            "Check `engine` in assay.yaml; --verbose shows Spark's log.",
        ) from error
    finally:
        _starting.clear()


def _jvm(options: SparkOptions) -> "Future[Any]":
    from pyspark import SparkConf, SparkContext
    from pyspark.java_gateway import launch_gateway

    def start() -> Any:
        java()
        settings = _settings(options)
        # Without this, tasks take the system's Python whenever the venv is not activated.
        inherited = None if options.is_local else os.environ.get("PYSPARK_PYTHON")
        os.environ["PYSPARK_PYTHON"] = settings.get("spark.pyspark.python") or inherited or sys.executable
        if settings.get("spark.driver.bindAddress") == "127.0.0.1":
            os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
        if SparkContext._gateway:
            return SparkContext._gateway
        log = 2 if verbose() else _log()
        gateway = launch_gateway(
            SparkConf(loadDefaults=False).setAll(list(settings.items())), {"stdout": log, "stderr": log}
        )
        atexit.register(_end, gateway.proc)
        return gateway

    if not _starting:
        _starting.append(ThreadPoolExecutor(1).submit(start))
    return _starting[0]


@cache
def _log() -> IO[bytes]:
    return tempfile.TemporaryFile()


def _settings(options: SparkOptions) -> dict[str, str]:
    jars = [str(jar) for jar in delta_jars(options.jars)]
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    settings = _SEMANTICS | _DELTA | {"spark.master": options.master or f"local[{cores}]"}
    settings["spark.driver.memory"] = f"{min(6144, max(1024, psutil.virtual_memory().total // 3 >> 20))}m"
    settings["spark.sql.warehouse.dir"] = str(Path(tempfile.gettempdir(), "assay-warehouse"))
    if options.is_local:
        settings |= _LOOPBACK | {"spark.sql.shuffle.partitions": str(cores)}
        # Compiled code is kept by class loader, and isolation gives each session and its tasks their own.
        settings["spark.sql.artifact.isolation.enabled"] = "false"
    else:
        settings["spark.jars"] = ",".join(jars)
        settings |= _LOOPBACK if any(h in str(options.master) for h in ("//127.", "//localhost")) else {}
    settings |= options.conf
    own = options.conf.get("spark.driver.extraClassPath")
    return settings | {"spark.driver.extraClassPath": os.pathsep.join([*jars, *filter(None, [own])])}


def _end(process: "Popen[bytes] | None") -> None:
    """The JVM ignores Ctrl-C, and would outlive us by a moment otherwise."""
    if process:
        # PySpark's threads would complain that it has gone.
        sys.stderr = io.StringIO()
        process.terminate()
        try:
            process.wait(10)
        except TimeoutExpired:
            process.kill()
