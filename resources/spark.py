"""Starts the one Spark session of a process, with the settings that Assay's results depend on."""

import logging
import os
import sys
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psutil

from resources.errors import UnavailableError
from resources.jars import delta_jars
from resources.jvm import Jvm, verbose
from resources.maven import Maven
from resources.warm import attachment
from resources.warm.control import WarmEngine
from resources.warm.recipe import Recipe

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

SessionFactory = Callable[[dict[str, str]], "SparkSession"]

# These hold on every engine, also on a Connect server that someone else started.
SEMANTICS = {
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.ansi.enabled": "true",
    # Each derived column that reads the one before it nests Silver's query deeper.
    "spark.sql.analyzer.maxIterations": "1000",
    "spark.sql.caseSensitive": "false",
    "spark.sql.variable.substitute": "false",
    "spark.sql.legacy.timeParserPolicy": "CORRECTED",
    # In the default INT96, 9999-12-31 overflows in Arrow.
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.sql.sources.parallelPartitionDiscovery.threshold": "100000",
    # With this on, Spark 4.2 sends a Python UDF that reads straight from Parquet a header that its worker
    # misreads, and the task waits for ever.
    "spark.sql.execution.arrow.pythonUDF.columnarInput.enabled": "false",
}
# A database's driver reads times through the JVM's zone, and would move those that a clock change skips.
_JVM_IN_UTC = "-Duser.timezone=UTC"
DELTA = {
    "spark.app.name": "assay",
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    # In a heap that starts small and shrinks again, the collector can take a sixth of a short run.
    "spark.driver.defaultJavaOptions": f"-XX:InitialRAMPercentage=10 -XX:MaxHeapFreeRatio=100 {_JVM_IN_UTC}",
    "spark.executor.defaultJavaOptions": _JVM_IN_UTC,
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    # Spark describes each plan for its UI, even where there is none, and again after each stage.
    "spark.sql.ui.explainMode": "simple",
    "spark.python.sql.dataFrameDebugging.enabled": "false",
    # A run has more stages than the default of 100, and each that is compiled anew runs slowly for a while.
    "spark.sql.codegen.cache.maxEntries": "1000",
    "spark.databricks.delta.snapshotPartitions": "1",
    "spark.databricks.delta.writeChecksumFile.enabled": "false",
}
_LOOPBACK = {"spark.driver.host": "127.0.0.1", "spark.driver.bindAddress": "127.0.0.1"}


@dataclass(frozen=True)
class SparkOptions:
    """The `engine` settings of a project."""

    master: str | None = None
    remote: str | None = None
    jars: Path | None = None
    conf: Mapping[str, str] = field(default_factory=dict)
    maven: Maven = field(default_factory=Maven)

    @property
    def is_local(self) -> bool:
        return not self.remote and (self.master or "local").startswith("local")

    @property
    def why_not_warm(self) -> str | None:
        if not self.is_local:
            return "`engine` names a cluster or a Connect server"
        if self.conf.get("spark.sql.catalogImplementation") == "hive":
            # Each session would open the metastore anew, and an embedded one admits only the first.
            return "`engine.conf` asks for a Hive metastore"
        return None


# By the address of the Connect server; the session on this process's own JVM stands under None.
_sessions: dict[str | None, "SparkSession"] = {}
_jvm: Jvm | None = None
_preferred: tuple[WarmEngine, SparkOptions] | None = None


def get_or_create(settings: dict[str, str]) -> "SparkSession":
    from pyspark.sql import SparkSession

    return SparkSession.builder.config(map=dict(settings)).getOrCreate()


def session(options: SparkOptions, factory: SessionFactory = get_or_create) -> "SparkSession":
    """The process's session for this engine. Only the first call starts one."""
    if options.remote not in _sessions:
        if not verbose():
            _quieten_logs()
        start = _connect if options.remote else _start_session
        _sessions[options.remote] = start(options, factory)
    return _sessions[options.remote]


def warm_engine(project: Path, options: SparkOptions, drivers: tuple[Path, ...]) -> WarmEngine:
    return WarmEngine(project, lambda: Recipe(_settings(options), _python_for_tasks(options), drivers))


def prefer(engine: WarmEngine, options: SparkOptions) -> None:
    """A session with just these options will be on that engine, if it is running."""
    global _preferred
    _preferred = (engine, options)


def start_early(options: SparkOptions) -> None:
    """Lets the JVM start while Python is still busy. `session` waits for it, and reports what went wrong."""
    if not options.remote and not _expected_engine(options) and not _has_session():
        _started_jvm(options)


def extend_class_path(spark: "SparkSession", url: str) -> None:
    """Lets Spark's scheduler read an exception from this jar. It would call the failure `UnknownReason`."""
    from py4j.protocol import Py4JError

    # Only spark-submit's class loader can be extended. Under another, the reason is in Spark's log.
    with suppress(Py4JError):
        jvm: Any = spark._jvm
        spark._jsparkSession.sharedState().jarClassLoader().getParent().addURL(jvm.java.net.URL(url))


def has_class(spark: "SparkSession", name: str) -> bool:
    jvm: Any = spark._jvm
    return bool(jvm.org.apache.spark.util.Utils.classIsLoadable(name))


def set_for_hadoop(spark: "SparkSession", settings: Mapping[str, str]) -> None:
    """A metastore's client reads these, and not the session's settings."""
    context: Any = spark._jsc
    for key, value in settings.items():
        context.hadoopConfiguration().set(key, value)


def _quieten_logs() -> None:
    from pyspark.logger import PySparkLogger

    for name in ("SQLQueryContextLogger", "DataFrameQueryContextLogger", "pyspark.sql.connect.logging"):
        PySparkLogger.getLogger(name).disabled = True
    # On Ctrl-C, Py4J logs tracebacks through its own loggers and through the root.
    logging.getLogger("py4j").propagate = False
    logging.getLogger().addFilter(lambda record: record.module != "java_gateway")


def _connect(options: SparkOptions, factory: SessionFactory) -> "SparkSession":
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
    return factory({"spark.remote": str(options.remote), **SEMANTICS, **options.conf})


def _start_session(options: SparkOptions, factory: SessionFactory) -> "SparkSession":
    global _jvm
    from pyspark import SparkConf, SparkContext

    if _has_session():
        # The program that imported Assay has started Spark itself, and a process can have only one.
        return factory(_settings(options))
    if _jvm is None and _attach(options):
        return factory(_settings(options))
    jvm = _started_jvm(options)
    try:
        gateway = jvm.gateway()
    except Exception as error:
        _jvm = None  # So that a later run tries again.
        raise _start_failure(error, jvm) from error
    try:
        settings = _settings(options)
        SparkContext(conf=SparkConf().setAll(list(settings.items())), gateway=gateway)
        return factory(settings)
    except Exception as error:
        raise _start_failure(error, jvm) from error


def _expected_engine(options: SparkOptions) -> WarmEngine | None:
    if _preferred is None or options.why_not_warm:
        return None
    engine, its_options = _preferred
    return engine if options == its_options and engine.is_expected() else None


def _attach(options: SparkOptions) -> bool:
    engine = _expected_engine(options)
    if engine is None:
        return False
    try:
        keeper = engine.find()
    except (UnavailableError, OSError):
        keeper = None  # A JVM of our own will work, or will say what is wrong.
    if keeper is None or not attachment.attach(keeper, _settings(options), _python_for_tasks(options)):
        print("The warm engine does not answer, so this command starts its own Spark.", file=sys.stderr)
        return False
    if verbose():
        print(f"Spark's log is that of the warm engine: {engine.files.log}", file=sys.stderr)
    return True


def running_session() -> "SparkSession | None":
    """The session that this process has already."""
    from pyspark.errors import PySparkRuntimeError
    from pyspark.sql import SparkSession

    try:
        return SparkSession.active()
    except PySparkRuntimeError:
        return None


def _has_session() -> bool:
    """Whether this process runs a Spark of its own. A client of a Connect server does not count."""
    from pyspark.sql import SparkSession

    return isinstance(running_session(), SparkSession)


def _started_jvm(options: SparkOptions) -> Jvm:
    global _jvm
    if _jvm is None:
        _jvm = Jvm(partial(_settings, options), _python_for_tasks(options))
    return _jvm


def _start_failure(error: Exception, jvm: Jvm) -> UnavailableError:
    if isinstance(error, UnavailableError):
        return UnavailableError(error.cause, error.remedy)
    cause = jvm.last_words() or str(error).splitlines()[0]
    remedy = "Check `engine` in assay.yaml; --verbose shows Spark's log."
    return UnavailableError(f"Spark did not start: {cause}", remedy)


def _python_for_tasks(options: SparkOptions) -> str:
    inherited = None if options.is_local else os.environ.get("PYSPARK_PYTHON")
    return options.conf.get("spark.pyspark.python") or inherited or sys.executable


def _settings(options: SparkOptions) -> dict[str, str]:
    """Assay's own, under the project's `engine.conf`."""
    jars = [str(jar) for jar in delta_jars(options.jars, options.maven)]
    cores = _cores()
    settings = SEMANTICS | DELTA
    settings["spark.master"] = options.master or f"local[{cores}]"
    settings["spark.driver.memory"] = f"{_heap_megabytes()}m"
    settings["spark.sql.warehouse.dir"] = Path(tempfile.gettempdir(), "assay-warehouse").as_uri()
    if options.is_local:
        settings["spark.sql.shuffle.partitions"] = str(cores)
        # Compiled code is kept by class loader, and isolation gives each session and its tasks their own.
        settings["spark.sql.artifact.isolation.enabled"] = "false"
    else:
        settings["spark.jars"] = ",".join(jars)
    if options.is_local or any(host in str(options.master) for host in ("//127.", "//localhost")):
        settings |= _LOOPBACK
    settings |= options.conf
    # The project's class path adds to Delta's, and does not take its place.
    class_path = list(jars)
    if extra := options.conf.get("spark.driver.extraClassPath"):
        class_path.append(extra)
    settings["spark.driver.extraClassPath"] = os.pathsep.join(class_path)
    return settings


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _heap_megabytes() -> int:
    """A third of the machine's memory, from 1 to 6 GB."""
    third = psutil.virtual_memory().total // 3 // 2**20
    return min(6144, max(1024, third))
