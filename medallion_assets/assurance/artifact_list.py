"""The artifacts of one decision. Each is stored as it is added, unless the workspace is read-only."""

from contextlib import suppress
from datetime import datetime

from certification.records import Artifact
from certification.values import sha256
from medallion_assets.assurance.disclosures.source_files import source_files
from medallion_assets.contracts.definition_texts import DefinitionTexts
from medallion_assets.contracts.product import ProductSpec
from medallion_assets.lakehouse.deliveries import TrackerState
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.semantics.figures import FigureSummary
from resources.errors import DataError

AGENT = "assay"


class ArtifactList:
    def __init__(self, workspace: Workspace, product: ProductSpec, now: datetime) -> None:
        self._workspace = workspace
        self._product = product
        self._now = now
        self._by_hash: dict[str, Artifact] = {}

    @property
    def listed(self) -> tuple[Artifact, ...]:
        return tuple(self._by_hash.values())

    def add(self, content: bytes, kind: str, observed_at: datetime) -> str:
        """Returns the hash by which results and gates refer to it."""
        content_hash = sha256(content)
        if content_hash in self._by_hash:
            return content_hash
        if self._workspace.read_only:
            artifact = Artifact(
                sha256=content_hash, kind=kind, uri="unstored", producer=AGENT, observed_at=observed_at
            )
        else:
            store = self._workspace.evidence
            artifact = store.put_artifact(content, kind=kind, producer=AGENT, observed_at=observed_at)
        self._by_hash[content_hash] = artifact
        return content_hash

    def add_source_files(self) -> dict[str, TrackerState]:
        """The list of each Bronze dataset's files. Gives the trackers that it read, by name."""
        project = self._workspace.project
        trackers = {}
        for dataset in project.lineage_of(self._product):
            if dataset.loader is dataset:
                with suppress(DataError):  # Its gate says that it can't be read.
                    trackers[dataset.name] = TrackerState.of(self._workspace, dataset.loader)
        for name, tracker in trackers.items():
            self.add(
                source_files(project, name, tracker).model_dump_json().encode(), "source_files", self._now
            )
        return trackers

    def add_report(self, figures: FigureSummary | None) -> None:
        """Its files, also those that another tool wrote, and the figures that its gate has kept."""
        for address in self._product.consumer.files.values():
            try:
                content = self._workspace.root.locate(address).read_bytes()
            except OSError:
                continue  # The report's gate finds that the file is missing.
            self.add(content, "report", self._now)
        if figures and not self._workspace.read_only:
            self.add(self._workspace.evidence.artifact(figures.artifact), "figures", self._now)

    def add_definitions(self) -> None:
        texts = DefinitionTexts.of(self._workspace.project, self._product)
        self.add(texts.model_dump_json().encode(), "definitions", self._now)
        if template := self._product.consumer.template:
            self.add(template.content, "template", self._now)
