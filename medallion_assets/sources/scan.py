"""Holds what lies in a source against the tracker: what is new, known, repeated, held or rejected. Private."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property

from medallion_assets.contracts.base import digest
from medallion_assets.contracts.datasets import Bronze
from medallion_assets.lakehouse.deliveries import Delivery, TrackerState
from medallion_assets.lakehouse.inputs import Inputs
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.sources.adapters import (
    CsvSourceAdapter,
    SourceAdapter,
    StaticSourceAdapter,
    XlsxSourceAdapter,
)
from medallion_assets.sources.ingestion_dataset import Arrival
from medallion_assets.sources.table_source import SparkTableSourceAdapter
from resources.ops.tracker import TrackerEntry

_ADAPTERS: dict[str, type[SourceAdapter]] = {
    "csv": CsvSourceAdapter,
    "xlsx": XlsxSourceAdapter,
    "table": SparkTableSourceAdapter,
    "static": StaticSourceAdapter,
}


@dataclass
class SourceScan:
    """One look at a Bronze dataset's source."""

    workspace: Workspace
    bronze: Bronze
    with_spark: bool = False
    _by_name: dict[str, list[Delivery]] = field(default_factory=lambda: defaultdict(list))

    def __post_init__(self) -> None:
        self.tracker = TrackerState.of(self.workspace, self.bronze)
        self.adapter = _ADAPTERS[self.bronze.contract.format](self.workspace, self.bronze)
        self.arrivals = self.adapter.discover(with_spark=self.with_spark)
        for delivery in self.tracker.live:
            self._by_name[delivery.file].append(delivery)

    @cached_property
    def pending(self) -> list[Arrival]:
        """What the next run has to decide on."""
        return [a for a in self.arrivals if a.ready and not (self._is_loaded(a) or self._is_decided(a))]

    @property
    def waiting(self) -> list[Arrival]:
        """Files whose ready marker or sidecar has not come."""
        return [arrival for arrival in self.arrivals if not arrival.ready]

    @property
    def problems(self) -> list[TrackerEntry]:
        """Rejected and held files that are still open. Putting the loaded content back closes one too."""
        restored = {arrival.name for arrival in self.arrivals if self._is_loaded(arrival)}
        return [entry for name, entry in self.tracker.problems.items() if name not in restored]

    def live(self, name: str) -> Delivery | None:
        """The delivery that other content under this name would follow or replace."""
        return self._by_name[name][-1] if self._by_name[name] else None

    def attempt(self, arrival: Arrival) -> str:
        """All that a refusal depended on. When any of it changes, the file is tried again."""
        return digest(self._circumstances, arrival.sidecar, arrival.problem)

    @cached_property
    def _circumstances(self) -> str:
        lookups = Inputs.latest(self.workspace, self.bronze.looks_up).pins
        limits = self.workspace.project.settings.limits.meaning()
        return digest(self.bronze.definition, self.bronze.contract.on_change, limits, lookups)

    def _is_loaded(self, arrival: Arrival) -> bool:
        live = self._by_name[arrival.name]
        # A snapshot that returns to earlier content is news; a batch of changes is not.
        compared = live[-1:] if self.bronze.contract.delivery == "snapshot" else live
        return any(
            (d.entry.sha256, d.business_date) == (arrival.sha256, arrival.business_date) for d in compared
        )

    def _is_decided(self, arrival: Arrival) -> bool:
        problem = self.tracker.problems.get(arrival.name)
        if problem and (problem.sha256, problem.definition) == (arrival.sha256, self.attempt(arrival)):
            return problem.status != "held" or self.live(arrival.name) is not None
        return (arrival.name, arrival.sha256) in self.tracker.set_aside
