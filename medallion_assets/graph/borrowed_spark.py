"""Assay's work on a Spark that someone else started.

It runs in a session of its own on that Spark. So the lender's settings can't change a figure, and Assay's
settings, views and functions don't reach the lender.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from medallion_assets.contracts.bound_keys import can_change_a_result
from resources.errors import UnavailableError
from resources.spark import DELTA, SEMANTICS

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_EXTENSIONS = "spark.sql.extensions"
_CATALOG = "spark.sql.catalog.spark_catalog"
# Among these are the ones that make Delta skip a write, or change a table's schema.
_DELTA_SETTINGS = "spark.databricks.delta."
# These say how the lender's platform is reached.
_PLATFORM_SETTINGS = ("spark.sql.artifact.", "spark.sql.hive.")
_NAMES_OF_UTC = ("UTC", "Etc/UTC", "GMT", "Etc/GMT", "Z")
_OR_OWN_SPARK = "Or let Assay start its own Spark, with `resources: {pyspark: null}` and a job of its own."


def is_connect(session: "SparkSession") -> bool:
    return type(session).__module__.startswith("pyspark.sql.connect")


def borrow(lender: "SparkSession", project_conf: Mapping[str, str]) -> "SparkSession":
    """A new session that has the settings on which results depend, under the project's `engine.conf`."""
    from pyspark.errors import AnalysisException

    lent = lender.conf.getAll
    either: Any = lender  # Each kind of session has only one of these methods.
    session: SparkSession = either.cloneSession() if is_connect(lender) else either.newSession()
    inherited = session.conf.getAll
    for key in lent.keys() | inherited.keys():
        # Spark refuses to change a setting that was fixed at its start.
        with suppress(AnalysisException):
            if _must_not_be_inherited(key):
                session.conf.unset(key)
            elif key in lent and lent[key] != inherited.get(key):
                session.conf.set(key, lent[key])
    _apply(session, {_CATALOG: lent.get(_CATALOG, DELTA[_CATALOG]), **SEMANTICS, **project_conf})
    _require_delta(session)
    return session


def require_utc(session: "SparkSession") -> None:
    """A database's driver reads times through the zone of an executor's JVM, which no session can set."""
    zone = session.sql("SELECT reflect('java.time.ZoneId', 'systemDefault') FROM range(1)").collect()[0][0]
    if zone not in _NAMES_OF_UTC:
        raise UnavailableError(
            f"The Spark that Assay was given has the time zone {zone}, which can move a database's times.",
            "Add -Duser.timezone=UTC to its spark.driver.extraJavaOptions and "
            f"spark.executor.extraJavaOptions. {_OR_OWN_SPARK}",
        )


def activate(session: "SparkSession") -> None:
    """Makes it the session that this thread gets when it asks Spark for the active one."""
    # Not public: PySpark sets the active session only as a side effect of other calls.
    private: Any = session
    if is_connect(session):
        type(private)._active_session.session = session
    else:
        type(private)._activeSession = session
        private._get_j_spark_session_class(private._jvm).setActiveSession(private._jsparkSession)


@contextmanager
def hadoop_settings_kept(session: "SparkSession", keys: Iterable[str]) -> Iterator[None]:
    """All sessions of a Spark share these, so they get back the values that they had before the block."""
    # Not public: PySpark has no other way to them.
    context: Any = session._jsc
    hadoop = context.hadoopConfiguration()
    before = {key: hadoop.get(key) for key in keys}
    try:
        yield
    finally:
        for key, value in before.items():
            if value is None:
                hadoop.unset(key)
            else:
                hadoop.set(key, value)


def _must_not_be_inherited(key: str) -> bool:
    if key.startswith(_PLATFORM_SETTINGS):
        return False
    return can_change_a_result(key) or key.startswith(_DELTA_SETTINGS)


def _apply(session: "SparkSession", settings: Mapping[str, str]) -> None:
    """A fixed setting that can't change a result, such as the size of the heap, is left to the lender."""
    from pyspark.errors import AnalysisException

    for key, value in settings.items():
        try:
            session.conf.set(key, value)
        except AnalysisException:
            if can_change_a_result(key) and session.conf.get(key, None) != value:
                raise UnavailableError(
                    f"The Spark that Assay was given has another {key} than `engine.conf`.",
                    f"Give both the same value. {_OR_OWN_SPARK}",
                ) from None


def _require_delta(session: "SparkSession") -> None:
    from py4j.protocol import Py4JError
    from pyspark.errors import PySparkException

    if DELTA[_EXTENSIONS] in (session.conf.get(_EXTENSIONS, None) or ""):
        # Spark only warns of an extension whose jar is missing, but it fails to load such a catalog.
        with suppress(Py4JError, PySparkException):
            session.sql("SHOW CURRENT NAMESPACE").collect()
            return
    raise UnavailableError(
        "The Spark that Assay was given has no Delta Lake.",
        f"Start it with Delta's jars, and with {_EXTENSIONS}={DELTA[_EXTENSIONS]}. {_OR_OWN_SPARK}",
    )
