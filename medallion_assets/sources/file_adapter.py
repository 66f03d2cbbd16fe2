"""`FileSourceAdapter`: what all formats share that arrive as files in a landing folder.

Sensors and `assay status` only list the folder, so the readers are imported where a file is read.
"""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar

from medallion_assets.contracts.file_options import Limits, ReadingRules
from medallion_assets.sources import executors, landing
from medallion_assets.sources.arrival import Arrival
from medallion_assets.sources.files.plan import FormatReader, ReadPlan, build_plan
from medallion_assets.sources.ingestion_dataset import staged
from medallion_assets.sources.reading import Reading
from medallion_assets.sources.source_adapter import SourceAdapter
from resources.locations import Location, local_path

# Fewer bytes than this are read in less time than it takes Spark to start a Python worker.
_WORTH_A_TASK = 8_000_000


class FileSourceAdapter(SourceAdapter):
    """A subclass says how its files are named, recognised and opened."""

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
    def recognises(cls, first_bytes: bytes) -> bool:
        """Whether `assay init` should take a sample that starts like this for this format."""
        return False

    @classmethod
    def has_usual_suffix(cls, name: str) -> bool:
        return landing.suffix_of(name.lower()) in cls.suffixes

    @classmethod
    def suffix_problem(cls, name: str) -> str | None:
        """Why a file of this name does not belong in the landing folder, if it does not."""
        if cls.has_usual_suffix(name):
            return None
        return (
            f"Its name does not end in .{cls.format}, the contract's format. Move it out of the landing "
            f"folder, or end landing_path in a glob that picks the deliveries, such as *.{cls.format}."
        )

    @classmethod
    def plan(cls, rules: ReadingRules, limits: Limits) -> ReadPlan:
        return build_plan(rules, cls.format, cls.reader(), limits)

    def discover(self, *, with_spark: bool = False) -> list[Arrival]:
        listed = landing.discover(
            self.workspace.root, self._landing_path, self.bronze.contract, self.suffix_problem
        )
        arrivals = []
        for arrival in listed:
            try:
                arrivals.append(self._hashed(arrival) if arrival.ready else arrival)
            except PermissionError:
                arrivals.append(replace(arrival, problem="Assay may not read it. Change its permissions."))
            except FileNotFoundError:  # Moved away since it was listed.
                continue
        return arrivals

    def require_source(self) -> None:
        if not landing.fixed_part(self.workspace.root, self._landing_path).exists():
            raise self._missing_source("landing_path", str(local_path(self._landing_path)))

    def _stage(self, arrivals: Mapping[str, Arrival], folder: Location) -> dict[str, Reading]:
        plan = self.plan(self.bronze.contract, self.workspace.project.settings.limits)
        total_size = sum(arrival.size for arrival in arrivals.values())
        if self.reads_on_executors and total_size >= _WORTH_A_TASK:
            return executors.read_files(self.workspace.engine, plan, arrivals, folder)

        from medallion_assets.sources.files.file_reader import read_file

        readings = {}
        for delivery, arrival in arrivals.items():
            assert arrival.file
            out = staged(folder, delivery)
            readings[delivery] = read_file(plan, arrival.file, arrival.sha256, delivery, out)
        return readings

    @property
    def _landing_path(self) -> str:
        return str(self.bronze.contract.landing_path)

    def _hashed(self, arrival: Arrival) -> Arrival:
        """The arrival with the hashes of its file and of its sidecar."""
        assert arrival.file
        totals = self.bronze.contract.control_totals
        sidecar = None
        if totals and totals.sidecar:
            sidecar = landing.companion(arrival.file, totals.sidecar)
        file_hash = landing.sha256(arrival.file)
        sidecar_hash = landing.sha256(sidecar) if sidecar else ""
        return replace(arrival, sha256=file_hash, sidecar=sidecar_hash)
