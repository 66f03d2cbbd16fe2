"""The events of one step of a run: a build with its gate, or a certification."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from medallion_assets.contracts.product import ProductSpec
from medallion_assets.controls.measurement import GateEvidence
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.pipelines.dataset_pipeline import BaseIngestionPipeline
from medallion_assets.pipelines.lineage import assertions
from medallion_assets.pipelines.lineage.event_sender import EventSender
from medallion_assets.pipelines.lineage.facets import Document, JobRun, JobType, facet
from medallion_assets.pipelines.lineage.job_datasets import JobDatasets, ReportDatasets, TableDatasets
from medallion_assets.pipelines.lineage.receiver_marks import ReceiverMark
from medallion_assets.pipelines.pipeline import Pipeline
from medallion_assets.pipelines.report_pipeline import ReportPipeline
from medallion_assets.semantics.report import Report
from resources import clock
from resources.errors import AssayError, DataError, RefusedError, UnavailableError, UsageError
from resources.evidence import StoredDecision
from resources.ops.reconciliation import CANDIDATE

# An error's own text may quote a row, so only its kind is told. The first that fits is taken.
_CAUSES = {
    RefusedError: "A gate refused the data.",
    DataError: "The data is not in order.",
    UsageError: "The project's files are not in order.",
    UnavailableError: "Assay could not run.",
    Exception: "The step failed.",
}


@dataclass
class StepResult:
    """The step fills in what it has come to."""

    evidence: GateEvidence | None = None
    decision: StoredDecision | None = None


class StepEvents:
    """`parent_job` is the job of the Dagster run that the workspace belongs to."""

    def __init__(self, workspace: Workspace, sender: EventSender, parent_job: str) -> None:
        self._workspace = workspace
        self._sender = sender
        self._parent_job = parent_job
        self._namespace = workspace.project.settings.openlineage.namespace

    @contextmanager
    def building(self, pipeline: Pipeline, *, rebuild: bool = False) -> Iterator[StepResult]:
        """Around a build and the measuring of its gate."""
        result = StepResult()
        mark = ReceiverMark(pipeline)
        if not rebuild and _has_no_news(pipeline, mark):
            yield result
            return

        with suppress(OSError):
            mark.clear()
        run = self._run(pipeline.name, "REPORT" if isinstance(pipeline, ReportPipeline) else "DATASET")
        inputs: list[Document] = []
        outputs: list[Document] = []
        with self._guarded(pipeline.name):
            datasets = _datasets_of(pipeline)
            inputs = datasets.inputs()
            outputs = datasets.outputs()
        self._sender.send(run.event("START", inputs, outputs))
        try:
            yield result
        except BaseException as error:
            self._sender.send(_failure(run, error, inputs, outputs))
            if isinstance(error, DataError):
                # For a refused candidate, this is its audit. A damaged table has no evidence.
                with self._guarded(pipeline.name), suppress(AssayError):
                    self._sender.send(
                        *self._gate_events(pipeline, pipeline.evidence(clock.now(), strict=True))
                    )
            raise

        # Even if it can't be described, the catalog must not show it as running for ever.
        events = [run.event("COMPLETE", inputs, outputs)]
        on_arrival = None
        with self._guarded(pipeline.name):
            if evidence := result.evidence:
                datasets = _datasets_of(pipeline)
                described = run.event(
                    "COMPLETE", datasets.inputs(evidence), datasets.described_outputs(evidence)
                )
                events = [described, *self._gate_events(pipeline, evidence)]
                on_arrival = mark.setter()
        self._sender.send(*events, on_arrival=on_arrival)

    @contextmanager
    def checking(self, pipeline: Pipeline) -> Iterator[StepResult]:
        """Around the measuring of a gate, in a run that builds nothing."""
        result = StepResult()
        yield result
        with self._guarded(pipeline.name):
            if result.evidence:
                self._sender.send(*self._gate_events(pipeline, result.evidence))

    @contextmanager
    def certifying(self, product: ProductSpec) -> Iterator[StepResult]:
        """The job completes whenever it comes to a decision, whatever the verdict."""
        result = StepResult()
        run = self._run(f"certificate.{product.product}", "CERTIFICATION")
        files: list[Document] = []
        with self._guarded(run.job):
            files = ReportDatasets(Report(self._workspace, product)).outputs()
        self._sender.send(run.event("START", files))
        try:
            yield result
        except BaseException as error:
            self._sender.send(_failure(run, error, files))
            raise

        certificate: Document = {}
        with self._guarded(run.job):
            if stored := result.decision:
                verdicts = assertions.decision_assertions(stored.decision)
                files = [file | {"inputFacets": verdicts} for file in files]
                certificate = assertions.certificate_facet(stored)
        self._sender.send(run.event("COMPLETE", files, [], certificate))

    def _gate_events(self, pipeline: Pipeline, evidence: GateEvidence) -> list[Document]:
        """OpenLineage has assertions only on a job's inputs, so a gate is a job that reads what was built."""
        if not evidence.controls:
            return []
        run = self._run(f"{pipeline.name}.gate", "TEST")
        measured = _datasets_of(pipeline).outputs()
        started = run.event("START", measured)

        subject = evidence.subject
        version: Document = {}
        is_candidate = subject is not None and (subject.table_id or "").startswith(CANDIDATE)
        if subject and subject.version is not None and not is_candidate:
            version = facet("version", datasetVersion=str(subject.version))
        results = assertions.gate_assertions(self._workspace.project.policy, evidence)
        judged = [each | {"facets": each["facets"] | version, "inputFacets": results} for each in measured]
        if not evidence.blockers:
            return [started, run.event("COMPLETE", judged)]

        cause = (
            "The candidate fails its gate, and was not published." if is_candidate else "It fails its gate."
        )
        return [started, run.event("FAIL", judged, [], _error_message(cause))]

    def _run(self, job: str, job_type: JobType) -> JobRun:
        return JobRun(self._namespace, job, job_type, self._parent_job, self._workspace.run_id)

    @contextmanager
    def _guarded(self, name: str) -> Iterator[None]:
        """What can't be described, such as a damaged table, is for the step itself to report."""
        try:
            yield
        except Exception as error:
            self._sender.note_fault(f"{name} could not be described ({type(error).__name__}).")


def _failure(
    run: JobRun, error: BaseException, inputs: Sequence[Document], outputs: Sequence[Document] = ()
) -> Document:
    for kind, cause in _CAUSES.items():
        if isinstance(error, kind):
            return run.event("FAIL", inputs, outputs, _error_message(cause))
    return run.event("ABORT", inputs, outputs)  # Ctrl-C, or a run that was cancelled.


def _has_no_news(pipeline: Pipeline, mark: ReceiverMark) -> bool:
    try:
        return not mark.is_due() and pipeline.is_idle()
    except Exception:
        return False  # The build meets the same fault, and reports it.


def _datasets_of(pipeline: Pipeline) -> JobDatasets:
    if isinstance(pipeline, ReportPipeline):
        return ReportDatasets(pipeline.report)
    assert isinstance(pipeline, BaseIngestionPipeline)
    return TableDatasets(pipeline)


def _error_message(cause: str) -> Document:
    return facet(
        "errorMessage", message=f"{cause} The run's own log says more.", programmingLanguage="PYTHON"
    )
