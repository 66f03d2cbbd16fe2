"""`SparkTableSourceAdapter`: tables and views as a source. Each new state of one is a delivery."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from medallion_assets.contracts.base import digest
from medallion_assets.contracts.dataset_file import table_address
from medallion_assets.lakehouse.deliveries import TrackerState
from medallion_assets.lakehouse.inputs import Inputs
from medallion_assets.lakehouse.workspace import Version
from medallion_assets.sources.arrival import Arrival
from medallion_assets.sources.frame_rows import FrameRows, content_hash
from medallion_assets.sources.ingestion_dataset import staged
from medallion_assets.sources.reading import Reading
from medallion_assets.sources.source_adapter import SourceAdapter
from medallion_assets.sources.table_versions import delivered_version
from resources.locations import Location
from resources.repository.delta import DeltaRepository
from resources.repository.delta_log import commit_file
from resources.repository.snapshots import Snapshot
from resources.repository.stamps import Pin

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def table_folder(root: Location, source_table: str) -> Location | None:
    """None where the contract gives a name rather than a path."""
    table = table_address(source_table)
    # `file:` with no slash after it is no URL, but names a folder all the same.
    address = table if table.startswith("file:/") else table.removeprefix("file:")
    folder = root.locate(address)
    if "/" in table or (folder / "_delta_log").is_folder():
        return folder.canonical()
    return None


class SparkTableSourceAdapter(SourceAdapter):
    """Reads one of the project's datasets, a Delta table at a path, or a name in the engine's catalog."""

    format = "table"
    icon = "table"
    # Only Spark can see whether a table in the engine's catalog has changed.
    may_need_spark_to_discover = True

    def discover(self, *, with_spark: bool = False) -> list[Arrival]:
        if self._version:
            return [Arrival(self._name, digest(self._delivered_pin), commit=self._commit())]
        is_in_catalog = not self._path and not self.bronze.upstream
        if is_in_catalog and with_spark:
            # A catalog gives no version, so the content itself is the identity.
            return [Arrival(self._name, content_hash(self._frame()))]
        return []

    def require_source(self) -> None:
        if self._path:
            raise self._missing_source("table_options", f"A Delta table at {self._source_table}")

    @cached_property
    def _delivered_pin(self) -> Pin:
        """A dataset of the project's is copied at each of its versions, since the gates must agree on one."""
        assert self._version
        if self.bronze.upstream or not isinstance(self._version, Snapshot):
            return self._version.pin
        return delivered_version(self._version, TrackerState.of(self.workspace, self.bronze))

    def _commit(self) -> Location | None:
        if not isinstance(self._version, Snapshot):
            return None
        return commit_file(self._version.location, self._delivered_pin.version)

    def _dialect(self) -> dict[str, object]:
        """Which state of the table was read."""
        if not self._version:
            return {}
        state: dict[str, object] = self._delivered_pin._asdict()
        if isinstance(self._version, Snapshot):
            state["files"] = self._version.listing
        return state

    def _stage(self, arrivals: Mapping[str, Arrival], folder: Location) -> dict[str, Reading]:
        source = FrameRows(self.workspace.engine, self.bronze.contract, self._name, self._frame())
        return {
            delivery: source.stage(delivery, staged(folder, delivery), self._dialect())
            for delivery in arrivals
        }

    def _frame(self) -> "DataFrame":
        workspace = self.workspace
        upstream = self.bronze.upstream
        if self._version and upstream:
            return workspace.engine.sql(Inputs(workspace, {upstream: self._version}).rows(upstream))
        if self._version:
            return workspace.frame(self._version)
        return workspace.engine.spark.table(self._source_table)

    @property
    def _source_table(self) -> str:
        return str(self.bronze.contract.source_table)

    @property
    def _name(self) -> str:
        """What its deliveries are called in the tracker."""
        if self._path:
            return self._path.name
        return self.workspace.project.redact(self._source_table)

    @cached_property
    def _path(self) -> Location | None:
        return table_folder(self.workspace.root, self._source_table)

    @cached_property
    def _version(self) -> Version | None:
        """None for a name in the catalog, and for a table that does not exist yet."""
        if self.bronze.upstream:
            return self.workspace.version(self.bronze.upstream)
        if self._path:
            return DeltaRepository(self._path, self.workspace.engine).snapshot()
        return None
