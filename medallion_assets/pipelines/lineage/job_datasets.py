"""The inputs and the outputs of the job that builds a dataset or a report. None of this needs Spark."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from medallion_assets.contracts.datasets import Bronze
from medallion_assets.contracts.model_datasets import ExternalModel
from medallion_assets.controls.measurement import GateEvidence
from medallion_assets.lakehouse.workspace import Version, Workspace
from medallion_assets.pipelines.dataset_pipeline import BaseIngestionPipeline
from medallion_assets.pipelines.lineage import column_lineage as lineage
from medallion_assets.pipelines.lineage.column_lineage import KnownInput
from medallion_assets.pipelines.lineage.dataset_names import (
    DatasetName,
    name_in_catalog,
    name_of_place,
    name_of_source,
    name_of_table,
)
from medallion_assets.pipelines.lineage.facets import Document, facet
from medallion_assets.semantics.report import Report
from resources.repository.delta_log import commit_actions, commit_file, user_metadata
from resources.repository.snapshots import Snapshot
from resources.repository.stamps import Pin, Stamp


class JobDatasets(ABC):
    def __init__(self, workspace: Workspace, upstream: tuple[str, ...]) -> None:
        self._workspace = workspace
        self._upstream = tuple(dict.fromkeys(upstream))

    def inputs(self, evidence: GateEvidence | None = None) -> list[Document]:
        """With evidence, each has the version that the output was built from."""
        inputs = []
        for name in self._upstream:
            subject = evidence.inputs.get(name) if evidence else None
            inputs.append(self._table(name, subject.version if subject else None))
        return inputs

    @abstractmethod
    def outputs(self) -> list[Document]:
        """By their names alone."""

    @abstractmethod
    def described_outputs(self, evidence: GateEvidence) -> list[Document]:
        """As they are stored now, with their columns and the lineage of each."""

    def _table(self, name: str, version: int | None = None) -> Document:
        symlink = name_in_catalog(self._workspace, name)._asdict() | {"type": "TABLE"}
        facets = facet("symlinks", identifiers=[symlink])
        if version is not None:
            facets |= facet("version", datasetVersion=str(version))
        return _dataset(name_of_table(self._workspace, name), facets)

    def _known_inputs(self, evidence: GateEvidence) -> dict[str, KnownInput]:
        """With the columns of the versions that were read."""
        known = {}
        for name in self._upstream:
            subject = evidence.inputs.get(name)
            if subject and subject.table_id and subject.version is not None:
                version = self._workspace.pinned(name, Pin(subject.table_id, subject.version))
            elif latest := self._workspace.version(name):
                version = latest
            else:
                continue
            columns = {column.lower(): column for column in version.columns}
            known[name] = KnownInput(name_of_table(self._workspace, name), columns)
        return known

    def _about(self, description: str | None, owner: str | None) -> Document:
        facets: Document = {}
        if description:
            facets |= facet("documentation", description=self._workspace.project.redact(description))
        # As in alerts, no person's address leaves the project.
        if owner and owner.startswith("team:"):
            facets |= facet("ownership", owners=[{"name": owner}])
        return facets

    def _schema(self, types: Mapping[str, str | None], descriptions: Mapping[str, str | None]) -> Document:
        by_name = {name.lower(): text for name, text in descriptions.items()}
        fields = []
        for name, column_type in types.items():
            field = {"name": name}
            if column_type:
                field["type"] = column_type
            if description := by_name.get(name.lower()):
                field["description"] = self._workspace.project.redact(description)
            fields.append(field)
        return facet("schema", fields=fields)


class TableDatasets(JobDatasets):
    def __init__(self, pipeline: BaseIngestionPipeline[Any]) -> None:
        super().__init__(pipeline.workspace, pipeline.dataset.needs)
        self._pipeline = pipeline
        self._dataset = pipeline.dataset
        self._source: DatasetName | None = None
        if isinstance(self._dataset, Bronze) and self._dataset.feed:
            self._source = name_of_source(self._workspace, self._dataset)

    def inputs(self, evidence: GateEvidence | None = None) -> list[Document]:
        inputs = super().inputs(evidence)
        if self._source is None:
            return inputs
        facets: Document = {}
        # Files have no schema but the contract's. That of a table is for its own tool to tell.
        version = self._pipeline.latest_version() if evidence else None
        if version and self._dataset.contract.reads_files:
            types = {name.lower(): column_type for name, column_type in version.columns.items()}
            fields = lineage.source_columns(self._dataset, version)
            facets = self._schema({field: types[name] for name, field in fields.items()}, {})
        return [_dataset(self._source, facets), *inputs]

    def outputs(self) -> list[Document]:
        return [self._table(self._dataset.name)]

    def described_outputs(self, evidence: GateEvidence) -> list[Document]:
        dataset = self._dataset
        version = self._pipeline.latest_version()
        if version is None:
            return []
        output = self._table(dataset.name, version.pin.version)
        output["facets"] |= (
            self._schema(version.columns, dataset.column_descriptions)
            | self._about(dataset.description or dataset.grain, dataset.owner)
            | self._column_lineage(version, evidence)
            | facet("datasetType", datasetType="VIEW" if dataset.is_view else "TABLE")
            | facet("dataQualityMetrics", rowCount=version.rows, columnMetrics={})
        )
        if isinstance(version, Snapshot):
            output["facets"] |= facet("storage", storageLayer="delta", fileFormat="parquet")
            if not isinstance(dataset, ExternalModel):
                output["outputFacets"] = _written_by(self._workspace.run_id, version)
        return [output]

    def _column_lineage(self, version: Version, evidence: GateEvidence) -> Document:
        dataset = self._dataset
        inputs = self._known_inputs(evidence)
        if self._source:
            inputs[dataset.landing] = KnownInput(self._source, lineage.source_columns(dataset, version))
        origins = self._pipeline.column_origins(version)
        influences = lineage.influences(self._workspace.project, dataset, origins, inputs)
        return lineage.column_lineage(origins, influences, inputs)


class ReportDatasets(JobDatasets):
    """Each audience's file is an output."""

    def __init__(self, report: Report) -> None:
        super().__init__(report.workspace, (report.product.mart,))
        self._report = report

    def outputs(self) -> list[Document]:
        return [_dataset(name_of_place(file.canonical()), {}) for file in self._report.files.values()]

    def described_outputs(self, evidence: GateEvidence) -> list[Document]:
        report = self._report
        inputs = self._known_inputs(evidence)
        publication = report.publication
        outputs = []
        for audience, file in report.files.items():
            if not file.is_file():
                continue
            origins = lineage.report_origins(report, audience)
            facets = (
                self._schema(dict.fromkeys(origins), {})
                | self._about(report.product.purpose, report.product.owner)
                | lineage.column_lineage(origins, lineage.audience_influences(report, audience), inputs)
                | facet("datasetType", datasetType="FILE")
                | facet("version", datasetVersion=file.sha256())
            )
            output = _dataset(name_of_place(file.canonical()), facets)
            if publication and publication.run_id == self._workspace.run_id:
                output["outputFacets"] = facet("outputStatistics", size=file.info().size, fileCount=1)
            outputs.append(output)
        return outputs


def _dataset(name: DatasetName, facets: Document) -> Document:
    return {"namespace": name.namespace, "name": name.name, "facets": facets}


def _written_by(run_id: str, table: Snapshot) -> Document:
    """The data files that this run's commits added, with their rows and bytes."""
    added = []
    for number in range(table.pin.version, -1, -1):
        commit = commit_file(table.location, number)
        metadata = user_metadata(commit)
        stamp = Stamp.loads(metadata or "")
        if metadata is None or (stamp and stamp.run_id != run_id):
            break
        if stamp:
            added += [action["add"] for action in commit_actions(commit) if "add" in action]
    # An entry with a deletion vector names a file that was there before.
    files = [file for file in added if not file.get("deletionVector")]
    statistics = {"size": sum(file["size"] for file in files), "fileCount": len(files)}
    counts = [json.loads(file.get("stats") or "{}").get("numRecords") for file in files]
    if None not in counts:
        statistics["rowCount"] = sum(counts)
    return facet("outputStatistics", **statistics)
