"""Reads and writes Delta tables with Spark, through the API that Spark Connect has too."""

import re
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from resources.errors import AssayError, DataError, UnavailableError
from resources.spark import Launcher, SparkOptions, launch, session
from resources.tables import APP_ID, Snapshot, Stamp, Table, overtaken

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession
    from pyspark.sql.types import StructType

# Delta's statistics on eight columns double the time of a write. Parquet keeps its own on all of them.
FEW_STATISTICS = {"delta.dataSkippingNumIndexedCols": "1"}


class Engine:
    """The session starts when it is first needed."""

    def __init__(self, options: SparkOptions, launcher: Launcher = launch) -> None:
        self.options = options
        self._launcher = launcher
        self._failure: UnavailableError | None = None
        self._sharing: list[ExitStack] = []
        self._shared: dict[str, str] = {}

    @cached_property
    def spark(self) -> "SparkSession":
        if self._failure:
            raise self._failure
        try:
            return session(self.options, self._launcher)
        except UnavailableError as error:
            self._failure = error
            raise

    @property
    def parallelism(self) -> int:
        return int(self.spark.conf.get("spark.sql.shuffle.partitions") or 1)

    def sql(self, query: str, **frames: "DataFrame") -> "DataFrame":
        """`frames` are the tables that the query names."""
        for name, frame in frames.items():
            frame.createOrReplaceTempView(name)
        return self.spark.sql(query)

    @contextmanager
    def sharing(self) -> Iterator[None]:
        """What `shared` gives stays in memory until the outermost of these blocks ends."""
        with ExitStack() as stack:
            self._sharing.append(stack)
            stack.callback(self._sharing.pop)
            yield

    @contextmanager
    def shared(self, query: str) -> Iterator[str]:
        """The name of a view on the query's rows, which are worked out only once."""
        with self.sharing():
            if query not in self._shared:
                stack, name = self._sharing[0], f"shared_{uuid.uuid4().hex}"
                stack.enter_context(cached(self.sql(query))).createOrReplaceTempView(name)
                stack.callback(self.spark.catalog.dropTempView, name)
                self._shared[query] = name
                stack.callback(self._shared.pop, query)
            yield self._shared[query]

    def read(self, snapshot: Snapshot, only: Iterable[Path] | None = None) -> "DataFrame":
        """`only` picks data files of a plain table."""
        from pyspark.sql.types import StructType

        if snapshot.is_plain:
            # Four times as fast as Delta's reader on a version that it has not seen yet.
            return self.parquet(
                snapshot.files if only is None else only, StructType.fromJson(snapshot.schema_json)
            )
        reader = self.spark.read.format("delta").option("versionAsOf", snapshot.pin.version)
        return reader.load(str(snapshot.path))

    def parquet(self, files: Iterable[Path], schema: "StructType | str") -> "DataFrame":
        # Spark takes a path as a glob.
        paths = [re.sub(r"[\\\[\]{}*?]", r"\\\g<0>", file.as_posix()) for file in files]
        return self.spark.read.schema(schema).parquet(*paths)

    def write(
        self,
        frame: "DataFrame",
        table: Table,
        mode: Literal["append", "overwrite"],
        stamp: Stamp,
        properties: Mapping[str, str],
    ) -> None:
        schema = "mergeSchema" if mode == "append" else "overwriteSchema"
        with self._committing(table, stamp):
            writer = frame.write.format("delta").mode(mode).option(schema, "true")
            writer.options(**properties).save(str(table.path))

    def replace(self, frame: "DataFrame", table: Table, stamp: Stamp, properties: Mapping[str, str]) -> None:
        """Commits rows and any properties together. The table gets a new id."""
        with self._committing(table, stamp):
            writer = frame.writeTo(_identifier(table)).using("delta")
            for key, value in properties.items():
                writer = writer.tableProperty(key, value)
            writer.createOrReplace()

    def merge(self, changes: "DataFrame", table: Table, clauses: str, stamp: Stamp) -> None:
        """`clauses` starts at ON, and calls the table `target` and the changes `source`."""
        with self._committing(table, stamp):
            self.sql(
                f"MERGE INTO {_identifier(table)} target USING changes source {clauses}", changes=changes
            )

    @contextmanager
    def _committing(self, table: Table, stamp: Stamp) -> Iterator[None]:
        """The transaction pair makes a commit even where no row changes, so the stamp is never dropped."""
        before = table.snapshot()
        settings = {
            "spark.databricks.delta.commitInfo.userMetadata": stamp.dumps(),
            "spark.databricks.delta.write.txnAppId": APP_ID,
            "spark.databricks.delta.write.txnVersion": str(before.sequence + 1 if before else 1),
        }
        for key, value in settings.items():
            self.spark.conf.set(key, value)
        try:
            yield
        finally:
            for key in settings:
                self.spark.conf.unset(key)
        after = table.snapshot()
        if not after or after.stamp != stamp or (before and after.pin == before.pin):
            raise overtaken(table)


def rows(frame: "DataFrame") -> list[dict[str, Any]]:
    """A small result, such as totals. Arrow keeps times in UTC, whatever the machine's zone."""
    return list(frame.toArrow().to_pylist())


@contextmanager
def cached(frame: "DataFrame") -> Iterator["DataFrame"]:
    try:
        yield frame.persist()
    finally:
        frame.unpersist()


def _identifier(table: Table) -> str:
    return "delta.`" + str(table.path).replace("`", "``") + "`"


def explained(error: Exception, subject: str) -> AssayError | None:
    """A failure of Spark or of the disk in a few words; None for anything else."""
    if isinstance(error, AssayError):
        return error
    text = str(error)
    if "No space left on device" in text or "Disk quota exceeded" in text:
        return UnavailableError(
            f"{subject}: the disk is full.", "Free some space and run again; nothing is lost."
        )
    if isinstance(error, OSError):
        return UnavailableError(f"{subject}: {error}.", "Check that the storage is there and can be written.")
    if not type(error).__module__.startswith(("pyspark", "py4j", "delta", "_internal", "pyarrow")):
        return None
    causes = re.findall(r"\[[A-Z_.]{6,}\] [^\n]*", text) or re.findall(
        r"\w+(?:Exception|Error): [^\n]*", text
    )
    cause = (causes[0] if causes else text.strip().partition("\n")[0]).partition(" SQLSTATE")[0]
    return DataError(
        f"{subject}: {cause[:600]}", "Correct the data or the definition; --verbose shows Spark's log."
    )
