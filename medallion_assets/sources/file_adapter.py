"""`FileSourceAdapter`: what all formats share that arrive as files in a landing folder.

Sensors and `assay status` only list the folder, so the readers are imported where a file is read.
"""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import ClassVar

from medallion_assets.contracts.file_options import Limits, ReadingRules
from medallion_assets.lakehouse.deliveries import Delivery, TrackerState
from medallion_assets.sources import executors, landing
from medallion_assets.sources.arrival import Arrival
from medallion_assets.sources.feed import Feed
from medallion_assets.sources.files.plan import FormatReader, ReadPlan, build_plan
from medallion_assets.sources.ingestion_dataset import staged
from medallion_assets.sources.reading import Reading
from medallion_assets.sources.source_adapter import SourceAdapter
from medallion_assets.sources.stored_hashes import StoredHashes
from resources.errors import DataError
from resources.locations import Location, local_path

# Fewer bytes than this are read in less time than it takes Spark to start a Python worker.
_WORTH_A_TASK = 8_000_000


def feed_of(deliveries: Iterable[Delivery]) -> Feed:
    return Feed.of((delivery.file, delivery.receipts[0].dialect) for delivery in deliveries)


@dataclass(frozen=True)
class FileSourceAdapter(SourceAdapter):
    """A subclass says how its files are named and opened."""

    replaces: bool = False
    """Whether a person has asked for the files, which are then not held against the feed."""

    suffixes: ClassVar[tuple[str, ...]]
    """The usual endings of its files' names, in lower case. An empty one stands for a name with none."""
    reads_on_executors: ClassVar[bool] = False
    """Whether its reader needs only pyarrow and numpy, so that Spark's workers can share a large load."""
    has_typed_numbers: ClassVar[bool] = False
    """Whether it stores numbers as numbers, which its reader then spells with a decimal point."""

    @classmethod
    @abstractmethod
    def reader(cls) -> FormatReader:
        """How a file is opened as rows. Import the parser in here, so that listing a folder does not."""

    @classmethod
    def has_usual_suffix(cls, name: str) -> bool:
        """A text file may also have `.gz` after it, or digits for a suffix, as in `export.20260131`."""
        if "" not in cls.suffixes:
            return landing.suffix_of(name.lower()) in cls.suffixes
        suffix = landing.suffix_of(name.lower().removesuffix(".gz"))
        return suffix in cls.suffixes or suffix.removeprefix(".").isdigit()

    @classmethod
    def suffix_problem(cls, name: str) -> str | None:
        """Why a file of this name does not belong in the landing folder, if it does not."""
        if cls.has_usual_suffix(name):
            return None
        suffix = cls.suffixes[0]
        return (
            f"Its name does not end in {suffix}, as the contract's format does. Move it out of the landing "
            f"folder, or end landing_path in a glob that picks the deliveries, such as *{suffix}."
        )

    @classmethod
    def plan(cls, rules: ReadingRules, limits: Limits) -> ReadPlan:
        return build_plan(rules, cls.format, cls.reader(), limits)

    def discover(self, *, with_spark: bool = False) -> list[Arrival]:
        listed = landing.discover(
            self.workspace.root, self._landing_path, self.bronze.contract, self.suffix_problem
        )
        hashes = StoredHashes(self.workspace, self.bronze)
        arrivals = []
        for arrival in listed:
            try:
                arrivals.append(self._hashed(arrival, hashes) if arrival.ready else arrival)
            except PermissionError:
                arrivals.append(replace(arrival, problem="Assay may not read it. Change its permissions."))
            except FileNotFoundError:  # Moved away since it was listed.
                continue
        hashes.save()
        return arrivals

    def require_source(self) -> None:
        place = landing.fixed_part(self.workspace.root, self._landing_path)
        if place.exists():
            return
        if place.is_local:
            raise self._missing_source("landing_path", str(local_path(self._landing_path)))
        raise DataError(
            f"{self.bronze.place.fault(('contract', 'landing_path'), '')}nothing lies under {place}.",
            "Correct the address. If it is right, put a delivery there, or an empty file named .keep.",
        )

    def _stage(self, arrivals: Mapping[str, Arrival], folder: Location) -> dict[str, Reading]:
        """Each file is read as if those before it had loaded, so the result is that of a run for each."""
        from medallion_assets.sources.files.file_reader import read_file

        plan = self.plan(self.bronze.contract, self.workspace.project.settings.limits)
        tracker = TrackerState.of(self.workspace, self.bronze)
        plan = replace(plan, feed=self._feed(tracker.live, arrivals))
        readings = {}
        # A replay is read under its own receipt, below, so a reading by the executors would go unused.
        new = {key: arrival for key, arrival in arrivals.items() if key not in tracker.deliveries}
        if self.reads_on_executors and sum(arrival.size for arrival in new.values()) >= _WORTH_A_TASK:
            readings = executors.read_files(self.workspace.engine, plan, new, folder)
        settled_before = plan.feed.conventions

        def read(delivery: str) -> Reading:
            arrival = arrivals[delivery]
            assert arrival.file
            own_plan = plan
            if loaded := tracker.deliveries.get(delivery):  # A replay must find what its load did.
                own_plan = replace(plan, feed=Feed.as_it_was_for(loaded.receipts[0].dialect))
            return read_file(own_plan, arrival.file, arrival.sha256, delivery, staged(folder, delivery))

        for delivery, arrival in arrivals.items():
            if delivery not in readings or plan.feed.may_overturn(readings[delivery], settled_before):
                readings[delivery] = read(delivery)
            plan.feed.add(arrival.name, readings[delivery].dialect)
        # A later file may have settled what an earlier one left open.
        for delivery, reading in readings.items():
            is_open = reading.has_two_readings and not reading.held
            if is_open and plan.feed.conventions != settled_before:
                readings[delivery] = read(delivery)
        return {delivery: readings[delivery] for delivery in arrivals}

    def _feed(self, live: list[Delivery], arrivals: Mapping[str, Arrival]) -> Feed:
        """What the live deliveries have settled, without those that the arrivals take the place of."""
        if self.replaces or self.bronze.contract.on_change == "replace":
            names = {arrival.name for arrival in arrivals.values()}
            live = [delivery for delivery in live if delivery.file not in names]
        feed = feed_of(live)
        feed.is_overruled = self.replaces
        return feed

    @property
    def _landing_path(self) -> str:
        return str(self.bronze.contract.landing_path)

    def _hashed(self, arrival: Arrival, hashes: StoredHashes) -> Arrival:
        """The arrival with the hashes of its file and of its sidecar."""
        assert arrival.file
        totals = self.bronze.contract.control_totals
        sidecar = None
        if totals and totals.sidecar:
            sidecar = landing.companion(arrival.file, totals.sidecar)
        file_hash = hashes.sha256(arrival.file)
        sidecar_hash = hashes.sha256(sidecar) if sidecar else ""
        return replace(arrival, sha256=file_hash, sidecar=sidecar_hash)
