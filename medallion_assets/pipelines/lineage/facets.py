"""The forms of OpenLineage's specification: an event, and the facets that Assay fills in."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal
from urllib.parse import quote

from resources import clock
from resources.revision import installed_version

Document = dict[str, Any]
EventType = Literal["START", "COMPLETE", "FAIL", "ABORT"]
JobType = Literal["DATASET", "REPORT", "TEST", "CERTIFICATION"]

_SPEC = "https://openlineage.io/spec"
_CORE = f"{_SPEC}/2-0-2/OpenLineage.json#/$defs"
# The version and the name of each facet's schema, by the facet's key.
_SCHEMAS = {
    "parent": ("1-2-0", "ParentRunFacet"),
    "processing_engine": ("1-1-1", "ProcessingEngineRunFacet"),
    "errorMessage": ("1-0-1", "ErrorMessageRunFacet"),
    "jobType": ("2-0-4", "JobTypeJobFacet"),
    "schema": ("1-2-0", "SchemaDatasetFacet"),
    "symlinks": ("1-0-1", "SymlinksDatasetFacet"),
    "version": ("1-0-1", "DatasetVersionDatasetFacet"),
    "storage": ("1-0-1", "StorageDatasetFacet"),
    "datasetType": ("1-0-1", "DatasetTypeDatasetFacet"),
    "documentation": ("1-1-0", "DocumentationDatasetFacet"),
    "ownership": ("1-0-1", "OwnershipDatasetFacet"),
    "columnLineage": ("1-2-0", "ColumnLineageDatasetFacet"),
    "dataQualityMetrics": ("1-0-1", "DataQualityMetricsDatasetFacet"),
    "dataQualityAssertions": ("1-2-0", "DataQualityAssertionsDatasetFacet"),
    "outputStatistics": ("1-0-2", "OutputStatisticsOutputDatasetFacet"),
}
CERTIFICATE_FACET = "assay_certificate"


def facet(key: str, **fields: object) -> Document:
    """One entry for a mapping of facets. Join several with `|`."""
    if key == CERTIFICATE_FACET:
        schema = f"{_CORE}/RunFacet"
    else:
        version, name = _SCHEMAS[key]
        schema = f"{_SPEC}/facets/{version}/{name}.json#/$defs/{name}"
    return {key: {"_producer": _producer(), "_schemaURL": schema, **fields}}


@dataclass(frozen=True)
class JobRun:
    """One run of one job, as a part of a run of Dagster's."""

    namespace: str
    job: str
    job_type: JobType
    parent_job: str
    parent_run_id: str
    run_id: str = field(default_factory=lambda: str(uuid.uuid4()))

    def event(
        self,
        event_type: EventType,
        inputs: Sequence[Document] = (),
        outputs: Sequence[Document] = (),
        run_facets: Document | None = None,
    ) -> Document:
        parent_job = {"namespace": self.namespace, "name": self.parent_job}
        parent = facet("parent", run={"runId": self.parent_run_id}, job=parent_job)
        engine = facet("processing_engine", name="assay", version=_version())
        job_type = facet("jobType", processingType="BATCH", integration="ASSAY", jobType=self.job_type)
        return {
            "eventType": event_type,
            "eventTime": clock.now().isoformat(),
            "producer": _producer(),
            "schemaURL": f"{_CORE}/RunEvent",
            "run": {"runId": self.run_id, "facets": parent | engine | (run_facets or {})},
            "job": {"namespace": self.namespace, "name": self.job, "facets": job_type},
            "inputs": list(inputs),
            "outputs": list(outputs),
        }


@cache
def _version() -> str:
    return installed_version("medallion-assay")


def _producer() -> str:
    return f"urn:medallion-assay:{quote(_version())}"
