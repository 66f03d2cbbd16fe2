"""`SourceAdapter`: what the rest of Assay may ask of a source, whatever its format."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from medallion_assets.contracts.datasets import Bronze
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.sources.arrival import Arrival
from medallion_assets.sources.ingestion_dataset import IngestionDataset
from medallion_assets.sources.reading import Reading
from resources.errors import DataError
from resources.locations import Location


@dataclass(frozen=True)
class SourceAdapter(ABC):
    """Finds what has arrived for one Bronze dataset, and stages it as typed Parquet."""

    workspace: Workspace
    bronze: Bronze

    format: ClassVar[str]
    """The format's name in a contract."""
    icon: ClassVar[str]
    """The `kind` that gives the source its icon in Dagster."""
    may_need_spark_to_discover: ClassVar[bool] = False

    @abstractmethod
    def discover(self, *, with_spark: bool = False) -> list[Arrival]:
        """All that lies in the source. Without Spark, a source that only Spark can see gives nothing."""

    def read(self, arrivals: Mapping[str, Arrival], folder: Location) -> IngestionDataset:
        """Reads the arrivals, by their delivery ids, into this empty folder."""
        readings = self._stage(arrivals, folder) if arrivals else {}
        return IngestionDataset(arrivals, readings, folder)

    @abstractmethod
    def require_source(self) -> None:
        """For a source that has never delivered: raises if it does not exist, as when it is misspelt."""

    @abstractmethod
    def _stage(self, arrivals: Mapping[str, Arrival], folder: Location) -> dict[str, Reading]:
        """Writes each arrival, by its delivery id, to `staged(folder, id)`."""

    def _missing_source(self, key: str, source: str) -> DataError:
        """The error for a source that does not exist, at the contract's key that names it."""
        where = self.bronze.place.fault(("contract", key), "")
        return DataError(
            f"{where}{source} does not exist.",
            "Create it, or correct the path; it starts at the project's root.",
        )
