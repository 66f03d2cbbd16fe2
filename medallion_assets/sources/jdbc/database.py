"""`Database`: runs a SELECT through Spark's JDBC reader, and puts its failures into words."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from medallion_assets.contracts.jdbc_options import POSTGRESQL_DRIVER, JdbcOptions
from resources.engine import Engine, explained
from resources.errors import AssayError, DataError, UnavailableError
from resources.jars import postgresql_jar
from resources.locations import Location

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_READER = {
    # Without it, PostgreSQL's driver holds the whole result in memory.
    "fetchsize": "10000",
    # A time with no zone is then local to the contract's `timezone`, and not to the JVM.
    "preferTimestampNTZ": "true",
}
_POSTGRESQL_READER = {
    "readOnly": "true",
    "readOnlyMode": "always",
    "loginTimeout": "30",
    "tcpKeepAlive": "true",
    "sessionInitStatement": "SET TIME ZONE 'UTC'",
}
# Spark's own message for a failed connection leaves out why it failed.
_WITH_CAUSES = {"spark.sql.pyspark.jvmStacktrace.enabled": "true"}
_DRIVER_MESSAGE = re.compile(r"\w*SQL\w*Exception: (?:ERROR: |FATAL: )?([^\n]*)")
_FAILED_TASK = re.compile(r"SparkException: Job aborted.*\): (?:\w+\.)*")
_LOST_CONNECTION = re.compile("FAILED_JDBC|SocketException|EOFException|terminating connection")


@dataclass(frozen=True)
class Database:
    engine: Engine
    options: JdbcOptions
    root: Location
    """The folder from which the path of the driver's jar starts."""
    place: Callable[[str], str]
    """For a key of the options, the words with which a message about it starts."""

    @property
    def source(self) -> str:
        """The table or the query, as it stands after FROM."""
        if self.options.query:
            # The line break ends a comment that the query may close with.
            return f"({self.options.query.rstrip().rstrip(';')}\n)"
        return str(self.options.table)

    @cached_property
    def columns(self) -> dict[str, str]:
        """The source's, with the types that Spark gives them. No row is read."""
        with self._explaining():
            return dict(self._frame(f"SELECT * FROM {self.source} s").dtypes)

    def read(self, select: str) -> "DataFrame":
        """The result is kept by Spark, so that no later use of it asks the database again."""
        with self._explaining():
            return self._frame(select).localCheckpoint()

    def quote(self, column: str) -> str:
        mark = "`" if self._is_mysql else '"'
        return mark + column.replace(mark, mark * 2) + mark

    def as_text(self, value: str) -> str:
        kind = "CHAR" if self._is_mysql else "VARCHAR(4000)"
        return f"CAST({value} AS {kind})"

    @property
    def _is_mysql(self) -> bool:
        return self.options.url.startswith(("jdbc:mysql:", "jdbc:mariadb:"))

    def _frame(self, select: str) -> "DataFrame":
        options = self.options
        settings = _READER | {
            "url": options.url,
            "driver": options.driver or POSTGRESQL_DRIVER,
            "dbtable": f"({select}) assay",
        }
        if options.is_postgresql:
            settings |= _POSTGRESQL_READER
        if options.user:
            settings["user"] = options.user
        if password := options.password():
            settings["password"] = password
        return self.engine.spark.read.format("jdbc").options(**settings).load()

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        """Makes ready to connect. What Spark raises in the block leaves it as an `AssayError`."""
        self._require_password()
        if jar := self._jar():
            self.engine.add_jar(jar)
        with self.engine.configured(_WITH_CAUSES):
            try:
                yield
            except Exception as error:
                known = explained(error, "the rows could not be read")
                if known is None:
                    raise
                # With no cause attached, as a driver's own message may hold the password.
                raise self._failure(str(error), known.cause) from None

    def _require_password(self) -> None:
        name = self.options.password_env
        if name and not self.options.password():
            raise UnavailableError(
                f"{self.place('password_env')}the environment variable {name} is not set.",
                "Set it to the database's password, where the command or Dagster runs.",
            )

    def _jar(self) -> Location | None:
        """None where the driver is expected among the engine's own jars."""
        if not self.options.jar:
            if self.options.is_postgresql:
                return Location.of(postgresql_jar(self.engine.options.jars, self.engine.options.maven))
            return None
        jar = self.root.locate(self.options.jar).canonical()
        if not jar.is_file():
            raise UnavailableError(
                f"{self.place('jar')}the driver's jar does not exist.",
                "Put it there, or correct the path; it starts at the project's root.",
            )
        return jar

    def _failure(self, text: str, spark_cause: str) -> AssayError:
        said = _DRIVER_MESSAGE.search(text)
        spark_cause = _FAILED_TASK.sub("", spark_cause)
        cause = self._without_password(said[1] if said else spark_cause).rstrip(". ")
        if "ClassNotFoundException" in text:
            return UnavailableError(
                f"{self.place('driver')}the driver {self.options.driver} was not found.",
                "Name its jar under jdbc_options.jar, or correct the class under jdbc_options.driver.",
            )
        if _LOST_CONNECTION.search(text):
            return UnavailableError(
                f"{self.place('url')}no connection to the database: {cause}.",
                "Check that it is up, and check url, user and the variable that password_env names.",
            )
        key = "query" if self.options.query else "table"
        if said and "Bad value for type" not in text:
            remedy = f"Correct jdbc_options.{key}, or have the user granted SELECT."
            return DataError(f"{self.place(key)}the database answers: {cause}.", remedy)
        return DataError(
            f"{self.place(key)}{cause}.",
            "Spark can't hold every value, such as infinity, NaN or a number of more than 38 digits. "
            "In a query, cast such a column to text or to a narrower type.",
        )

    def _without_password(self, text: str) -> str:
        password = self.options.password()
        return text.replace(password, "…") if password else text
