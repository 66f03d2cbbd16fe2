"""The workspace of a run that Dagster launched, in a process that may have another team's Spark too."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from medallion_assets.contracts.datasets import Bronze
from medallion_assets.graph import borrowed_spark
from medallion_assets.lakehouse.workspace import Workspace
from resources.engine import Engine
from resources.errors import UnavailableError
from resources.spark import SparkOptions, running_session

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

SessionSupplier = Callable[[], "SparkSession"]


class RunEngine(Engine):
    """Borrows the supplied Spark, else the one that the process has. With neither, it starts Assay's own."""

    def __init__(self, own: Engine, supplier: SessionSupplier | None, *, reads_databases: bool) -> None:
        super().__init__(own.options)
        del self.options  # Uncovers the property below.
        self._own = own
        self._supplier = supplier
        self._reads_databases = reads_databases
        self._lender: SparkSession | None = None

    @cached_property
    def options(self) -> SparkOptions:  # type: ignore[override]
        """A supplied Spark runs where its resource says, whatever the project's `engine` names."""
        if self._supplier is None:
            return self._own.options
        if borrowed_spark.is_connect(self.spark):
            return replace(self._own.options, master=None, remote="sc://supplied")
        return replace(self._own.options, master=self.spark.conf.get("spark.master"), remote=None)

    @cached_property
    def spark(self) -> "SparkSession":
        if self._failure:
            raise self._failure
        try:
            lender = self._supplier() if self._supplier else running_session()
            return self._borrow(lender) if lender else self._own.spark
        except UnavailableError as error:
            self._failure = error
            raise

    @contextmanager
    def active(self) -> Iterator[None]:
        """A borrowed session is Spark's active one during the block, and the lender's is afterwards."""
        if self._lender:
            borrowed_spark.activate(self.spark)
        try:
            yield
        finally:
            if self._lender:
                borrowed_spark.activate(self._lender)

    def _connect(self, bucket_settings: dict[str, str]) -> None:
        """On a borrowed Spark, only Assay's session keeps the project's keys for S3."""
        if bucket_settings in self._connected:
            return
        session = self.spark
        if self._lender is None or borrowed_spark.is_connect(session):
            super()._connect(bucket_settings)
            return
        with borrowed_spark.hadoop_settings_kept(session, bucket_settings):
            super()._connect(bucket_settings)

    def _borrow(self, lender: "SparkSession") -> "SparkSession":
        session = borrowed_spark.borrow(lender, self._own.options.conf)
        if self._reads_databases:
            borrowed_spark.require_utc(session)
        self._lender = lender
        borrowed_spark.activate(session)
        return session


@dataclass(frozen=True)
class RunWorkspace(Workspace):
    supplier: SessionSupplier | None = None
    """Gives the session of the user's `pyspark` resource, if there is one."""

    @cached_property
    def engine(self) -> RunEngine:
        own = super().engine
        master = self.spark_conf.get("spark.master")
        remote = self.spark_conf.get("spark.remote")
        if master or remote:
            # The resource says where Spark runs, and that decides what Assay must send there.
            own.options = replace(own.options, master=master, remote=remote)
        reads_databases = any(bronze.contract.jdbc_options for bronze in self.project.of_kind(Bronze))
        return RunEngine(own, self.supplier, reads_databases=reads_databases)
