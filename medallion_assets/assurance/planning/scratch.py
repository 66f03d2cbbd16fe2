"""Builds datasets in a scratch folder, on tables that it borrows from a project and only reads."""

from dataclasses import dataclass, field, replace
from functools import cached_property

from medallion_assets.contracts import bound_definitions
from medallion_assets.contracts.catalog_settings import CatalogSettings
from medallion_assets.contracts.dataset_file import STATIC
from medallion_assets.contracts.datasets import Bronze, Dataset
from medallion_assets.contracts.model_datasets import ExternalModel
from medallion_assets.contracts.project import Project
from medallion_assets.controls.measurement import some
from medallion_assets.lakehouse.deliveries import TrackerState
from medallion_assets.lakehouse.inputs import Inputs
from medallion_assets.lakehouse.storage import Storage
from medallion_assets.lakehouse.workspace import Version, Workspace
from medallion_assets.pipelines.kinds import dataset_pipeline
from medallion_assets.pipelines.pipeline import Upstream
from medallion_assets.pipelines.step import AuditedStep
from medallion_assets.pipelines.writers import bronze_writer
from medallion_assets.sources.scan import SourceScan
from resources.errors import AssayError, DataError, UnavailableError
from resources.evidence import EvidenceStore
from resources.locations import Location


@dataclass(frozen=True, kw_only=True)
class ScratchWorkspace(Workspace):
    """Sources are found from the lender's folder. All that is written goes into `folder`."""

    folder: Location
    lender: Workspace
    borrowed: dict[str, Location] = field(default_factory=dict)

    @cached_property
    def root(self) -> Location:
        return self.lender.root

    @property
    def private_folder(self) -> Location:
        return self.folder / "private"

    @cached_property
    def storage(self) -> Storage:
        return Storage(self.folder / "lakehouse")

    @cached_property
    def evidence(self) -> EvidenceStore:
        return EvidenceStore(self.folder / "evidence")

    def location(self, dataset: Dataset) -> Location:
        return self.borrowed.get(dataset.name) or self.storage.table(dataset.name)


class _BorrowedUpstream:
    """Its own project answers for it, and to measure it again would take as long as to build it."""

    def require_promoted(self, version: Version) -> None:
        pass


class ScratchBuild:
    """`project` on the lender's data. Only what the lender does not have up to date is built."""

    def __init__(self, project: Project, lender: Workspace, folder: Location) -> None:
        # No name in a catalog may come to stand for a scratch table.
        settings = project.settings.model_copy(update={"catalog": CatalogSettings()})
        project = replace(project, settings=settings)
        self.workspace = ScratchWorkspace(project, folder=folder, lender=lender)
        self._lender = lender
        self.built: list[str] = []
        self.failures: dict[str, str] = {}
        self.warnings: list[str] = []

    def provide(self, dataset: Dataset) -> None:
        """Call it in build order. A dataset that can't be built keeps the lender's table, if there is one."""
        if self._can_borrow(dataset):
            self._borrow(dataset)
            return
        try:
            if isinstance(dataset, Bronze) and self._lends(dataset) and dataset.contract.reads_files:
                self._load_again(dataset)
            else:
                dataset_pipeline(self.workspace, dataset.name, self._upstream).run()
            self.built.append(dataset.name)
        except UnavailableError:
            raise
        except AssayError as error:
            self.failures[dataset.name] = self.workspace.project.redact(error.cause)
            if self._lends(dataset) and not isinstance(dataset, Bronze):
                self._borrow(dataset)

    def _lends(self, dataset: Dataset) -> bool:
        return (
            dataset.name in self._lender.project.datasets and self._lender.version(dataset.name) is not None
        )

    def _can_borrow(self, dataset: Dataset) -> bool:
        if isinstance(dataset, ExternalModel):
            if set(dataset.inputs) & set(self.built):
                self.warnings.append(f"Another tool builds {dataset.name}, so changes stop before it.")
            return True
        if not self._lends(dataset):
            return False
        if isinstance(dataset, Bronze):
            return self._can_borrow_bronze(dataset)
        version = self._lender.version(dataset.name)
        stamp = version.stamp if version else None
        pins = Inputs.latest(self.workspace, dataset.needs).pins
        return stamp is not None and stamp.definition == dataset.definition and stamp.inputs == pins

    def _can_borrow_bronze(self, bronze: Bronze) -> bool:
        if bronze.upstream in self.built:
            return False
        if not is_read_otherwise(self._lender.project, self.workspace.project, bronze.name):
            return True
        if bronze.upstream or bronze.contract.format == STATIC:
            return False
        if not bronze.contract.reads_files:
            self.warnings.append(
                f"The contract of {bronze.name} changes. Its source is not read again for this."
            )
            return True

        in_landing = {(each.name, each.sha256) for each in SourceScan(self.workspace, bronze).arrivals}
        if gone := [file for file, sha256 in self._live_files(bronze) if (file, sha256) not in in_landing]:
            self.warnings.append(
                f"The contract of {bronze.name} changes, and what that does is not shown: "
                f"its landing folder no longer holds {some(gone)}."
            )
        return bool(gone)

    def _borrow(self, dataset: Dataset) -> None:
        if isinstance(dataset, ExternalModel):
            place = self._lender.root.locate(str(dataset.path)).canonical()
        else:
            place = self._lender.location(self._lender.project.datasets[dataset.name])
        self.workspace.borrowed[dataset.name] = place
        if isinstance(dataset, Bronze):
            self.workspace.ops.tracker.append(self._lender.ops.tracker.of(dataset.name))

    def _live_files(self, bronze: Bronze) -> list[tuple[str, str]]:
        """With their hashes, in the order in which they came."""
        lent = self._lender.project.datasets[bronze.name]
        live = TrackerState.of(self._lender, lent).live if isinstance(lent, Bronze) else []
        return [(each.file, each.entry.sha256) for each in sorted(live, key=lambda each: each.delivered_at)]

    def _load_again(self, bronze: Bronze) -> None:
        """The very files that the lender has loaded, so that only the contract makes a difference."""
        self.warnings.append(
            f"The contract of {bronze.name} changes, and its files were read again for this. "
            "In the project, a loaded file stays as it was read until `assay files replace`."
        )
        scan = SourceScan(self.workspace, bronze)
        arrivals = {(each.name, each.sha256): each for each in scan.arrivals}
        # A signature is no part of a definition.
        chosen = [replace(arrivals[file], problem=None) for file in self._live_files(bronze)]
        with AuditedStep(self.workspace, bronze.name).locked():
            bronze_writer.load(scan, chosen)
        tracker = TrackerState.of(self.workspace, bronze)
        for entry in tracker.problems.values():
            raise DataError(f"{entry.file} would be {entry.status}. {entry.reason}")
        if tracker.open_rows:
            self.warnings.append(
                f"Under its new contract, {bronze.name} quarantines rows: {tracker.open_rows:,}."
            )

    def _upstream(self, workspace: Workspace, name: str) -> Upstream:
        if name in self.workspace.borrowed:
            return _BorrowedUpstream()
        return dataset_pipeline(workspace, name, self._upstream)


def is_read_otherwise(before: Project, after: Project, name: str) -> bool:
    """Whether a dataset of both could hold other rows. Static rows are not in its `definition`."""
    if before.datasets[name].definition != after.datasets[name].definition:
        return True
    return bound_definitions.reading(before, name).hash != bound_definitions.reading(after, name).hash
