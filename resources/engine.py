"""Runs SQL on Spark, through the API that Spark Connect has too, and puts its failures into words."""

import re
import threading
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

from resources.errors import AssayError, DataError, UnavailableError
from resources.jars import s3_jars
from resources.locations import Location
from resources.locations.s3_client import is_store_failure, store_error
from resources.locations.s3_options import not_overruled
from resources.spark import (
    SessionFactory,
    SparkOptions,
    extend_class_path,
    get_or_create,
    has_class,
    session,
    set_for_hadoop,
)
from resources.warm import attachment

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession
    from pyspark.sql.types import StructType

_GLOB_CHARACTER = re.compile(r"[\\\[\]{}*?]")
_S3_FILE_SYSTEM = "org.apache.hadoop.fs.s3a.S3AFileSystem"
# `_internal` is the compiled part of deltalake.
_ENGINE_MODULES = ("pyspark", "py4j", "delta", "_internal", "pyarrow")
_ERROR_CLASS = re.compile(r"\[[A-Z_.]{6,}\] [^\n]*")
_JAVA_EXCEPTION = re.compile(r"\w+(?:Exception|Error): [^\n]*")


class Engine:
    """The session starts when it is first needed. If it can't, it is not tried again."""

    def __init__(self, options: SparkOptions, factory: SessionFactory = get_or_create) -> None:
        self.options = options
        self._factory = factory
        self._failure: UnavailableError | None = None
        self._sharing_blocks: list[ExitStack] = []
        self._kept_views: set[str] = set()
        self._recordings: list[list[str]] = []
        self._connecting = threading.Lock()
        self._connected: list[dict[str, str]] = []

    @cached_property
    def spark(self) -> "SparkSession":
        if self._failure:
            raise self._failure
        try:
            return session(self.options, self._factory)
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
        for recording in self._recordings:
            recording.append(query)
        return self.spark.sql(query)

    @contextmanager
    def recording(self) -> Iterator[list[str]]:
        """Gives a list that gets the text of each query in the block."""
        queries: list[str] = []
        self._recordings.append(queries)
        try:
            yield queries
        finally:
            self._recordings.pop()

    def parquet(self, files: Iterable[Location], schema: "StructType | str") -> "DataFrame":
        # Spark takes a path as a glob.
        paths = [_GLOB_CHARACTER.sub(r"\\\g<0>", self.address(file)) for file in files]
        return self.spark.read.schema(schema).parquet(*paths)

    def address(self, place: Location) -> str:
        """What Spark calls the place. The first one in a bucket also sets the session up for it."""
        if not place.is_local:
            with self._connecting:
                self._connect(place.hadoop_settings)
        return place.hadoop_address

    def _connect(self, bucket_settings: dict[str, str]) -> None:
        if bucket_settings in self._connected:
            return
        settings = not_overruled(bucket_settings, self.options.conf)
        for key, value in settings.items():
            self.spark.conf.set(key, value)
        if not self.options.remote:
            set_for_hadoop(self.spark, settings)
            if not has_class(self.spark, _S3_FILE_SYSTEM):
                for jar in s3_jars(self.options.maven):
                    extend_class_path(self.spark, jar.as_uri())
                    if not self.options.is_local:
                        self.spark.sql(f"ADD JAR {jar.as_uri()}")
        self._connected.append(bucket_settings)

    def add_jar(self, jar: Location) -> None:
        """Loads it into the running session, which all the projects of a process share."""
        if self.options.remote:
            self.spark.addArtifacts(str(jar))
        else:
            extend_class_path(self.spark, jar.url)
            self.spark.sql(f"ADD JAR {jar.url}")

    @contextmanager
    def configured(self, settings: Mapping[str, str]) -> Iterator[None]:
        """The session has these settings during the block, and not afterwards."""
        for key, value in settings.items():
            self.spark.conf.set(key, value)
        try:
            yield
        except BaseException:
            # An interrupted write may still be running, and must not commit without its stamp.
            attachment.halt()
            raise
        finally:
            for key in settings:
                self.spark.conf.unset(key)

    def own_environment(self) -> AbstractContextManager[None]:
        """Users' functions that Spark is given in the block see this process's variables, also when warm."""
        return attachment.own_environment()

    @contextmanager
    def sharing(self) -> Iterator[None]:
        """What `kept` gives stays until the outermost of these blocks ends."""
        with ExitStack() as block:
            self._sharing_blocks.append(block)
            block.callback(self._sharing_blocks.pop)
            yield

    def kept(self, query: str) -> str:
        """A query for the same rows, which are worked out only once. Call it in a block of `sharing`."""
        return f"SELECT * FROM {self.kept_view(query)}"

    def kept_view(self, query: str) -> str:
        """As `kept`, but the name of a view."""
        name = f"kept_{uuid.uuid5(uuid.NAMESPACE_OID, query).hex}"
        if name not in self._kept_views:
            # A cached frame would keep its whole plan, and each query on it would take seconds to plan.
            self.sql(query).localCheckpoint().createOrReplaceTempView(name)
            self._kept_views.add(name)
            outermost = self._sharing_blocks[0]
            outermost.callback(self.spark.catalog.dropTempView, name)
            outermost.callback(self._kept_views.discard, name)
        return name


def rows(frame: "DataFrame") -> list[dict[str, Any]]:
    """A small result, such as totals. Arrow keeps times in UTC, whatever the machine's zone."""
    return list(frame.toArrow().to_pylist())


@contextmanager
def cached(frame: "DataFrame") -> Iterator["DataFrame"]:
    try:
        yield frame.persist()
    finally:
        frame.unpersist()


def explained(error: Exception, subject: str) -> AssayError | None:
    """A failure of Spark or of the disk in a few words; None for anything else."""
    if isinstance(error, AssayError):
        return error
    if attachment.has_ended():
        return attachment.ended()
    if is_store_failure(error):
        return store_error(error, subject)
    text = str(error)
    if "No space left on device" in text or "Disk quota exceeded" in text:
        remedy = "Free some space and run again; nothing is lost."
        return UnavailableError(f"{subject}: the disk is full.", remedy)
    if isinstance(error, OSError):
        return UnavailableError(f"{subject}: {error}.", "Check that the storage is there and can be written.")
    if not type(error).__module__.startswith(_ENGINE_MODULES):
        return None
    remedy = "Correct the data or the definition; --verbose shows Spark's log."
    return DataError(f"{subject}: {_first_cause(text)[:600]}", remedy)


def _first_cause(text: str) -> str:
    """Spark's error class if the text names one, else Java's exception, else the first line."""
    found = _ERROR_CLASS.search(text) or _JAVA_EXCEPTION.search(text)
    line = found[0] if found else text.strip().partition("\n")[0]
    return line.partition(" SQLSTATE")[0]
