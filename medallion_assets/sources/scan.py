"""Compares what lies in a source with the tracker: what is new, loaded, held or rejected."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from medallion_assets.contracts.base import digest
from medallion_assets.contracts.datasets import Bronze
from medallion_assets.lakehouse.deliveries import Delivery, TrackerState
from medallion_assets.lakehouse.inputs import Inputs
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.sources.arrival import Arrival
from medallion_assets.sources.formats import ADAPTERS
from resources.ops.tracker import TrackerEntry


@dataclass
class SourceScan:
    """One look at a Bronze dataset's source."""

    workspace: Workspace
    bronze: Bronze
    with_spark: bool = False

    def __post_init__(self) -> None:
        self.tracker = TrackerState.of(self.workspace, self.bronze)
        adapter_class = ADAPTERS[self.bronze.contract.format]
        self.adapter = adapter_class(self.workspace, self.bronze)
        self.arrivals = self.adapter.discover(with_spark=self.with_spark)
        self._live_by_name: dict[str, list[Delivery]] = defaultdict(list)
        for delivery in self.tracker.live:
            self._live_by_name[delivery.file].append(delivery)

    @cached_property
    def pending(self) -> list[Arrival]:
        """What the next run has to decide on."""
        return [
            arrival
            for arrival in self.arrivals
            if arrival.ready and not self._is_loaded(arrival) and not self._is_decided(arrival)
        ]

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
        deliveries = self._live_by_name[name]
        return deliveries[-1] if deliveries else None

    def attempt(self, arrival: Arrival) -> str:
        """A hash of all that a refusal depended on. When any of it changes, the file is tried again."""
        return digest(self._rules_hash, arrival.sidecar, arrival.problem)

    @cached_property
    def _rules_hash(self) -> str:
        """What decides on any file: the contract, the limits, and the tables that its rules look up."""
        lookups = Inputs.latest(self.workspace, self.bronze.looks_up).pins
        limits = self.workspace.project.settings.limits.meaning()
        return digest(self.bronze.definition, self.bronze.contract.on_change, limits, lookups)

    def _is_loaded(self, arrival: Arrival) -> bool:
        deliveries = self._live_by_name[arrival.name]
        # A snapshot that returns to earlier content is a new delivery; a batch of changes is not.
        if self.bronze.contract.delivery == "snapshot":
            deliveries = deliveries[-1:]
        return any(
            delivery.entry.sha256 == arrival.sha256 and delivery.business_date == arrival.business_date
            for delivery in deliveries
        )

    def _is_decided(self, arrival: Arrival) -> bool:
        """Whether this content was refused under the present rules, or set aside."""
        problem = self.tracker.problems.get(arrival.name)
        if problem and problem.sha256 == arrival.sha256 and problem.definition == self.attempt(arrival):
            # A held file is free to load once the delivery that it clashed with has been withdrawn.
            return problem.status != "held" or self.live(arrival.name) is not None
        return (arrival.name, arrival.sha256) in self.tracker.set_aside
