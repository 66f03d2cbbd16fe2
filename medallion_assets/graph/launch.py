"""Runs the jobs that the UI runs, in this process and on the project's own Dagster instance."""

import logging
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from dagster import AssetKey, DagsterEvent, DagsterEventType, DagsterInstance

from medallion_assets.contracts.project import Project
from medallion_assets.graph import runs
from medallion_assets.graph.assembly import assemble_definitions
from medallion_assets.graph.asset_keys import (
    CERTIFICATION_JOB,
    CERTIFIES_NEXT_TAG,
    PIPELINE_JOB,
    REBUILD_TAG,
    certificate_key,
    lineage_name,
    selected_keys,
)
from medallion_assets.graph.history_writes import cheap_history_writes
from medallion_assets.graph.home import dagster_home, opened_instance
from medallion_assets.graph.loaded_project import LoadedProject
from medallion_assets.graph.observer import RunObserver
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.pipelines.backlog import is_idle
from medallion_assets.pipelines.outcome import Outcome
from resources.errors import DataError
from resources.jvm import verbose

# A step that ends with one of these has told the observer why.
_EXPECTED_ERRORS = ("Failure", "DagsterAssetCheckFailedError")
# It warns of each check that a dataset with no table yet leaves out. The command says that in one line.
_SKIPPED_CHECKS_LOGGER = "dagster._core.execution.plan.active"


class JobRunner:
    """Runs a project's two jobs, and reports to the observer. Get one from `job_runner`."""

    def __init__(self, project: Project, observer: RunObserver, instance: DagsterInstance) -> None:
        self._project = project
        self._observer = observer
        self._instance = instance
        self._definitions = assemble_definitions(LoadedProject(project, observer, always_decides=True))

    def materialize(self, names: set[str], *, rebuild: bool = False, certifies_next: bool = False) -> None:
        """Brings these datasets, and the reports of these products, up to date."""
        if not names:
            return
        project = self._project
        all_names = [*project.datasets, *project.products]
        keys = selected_keys(project, names)
        # Recording that each of a hundred checks is as it was takes Dagster longer than all the rest.
        if not rebuild and self._were_materialized(keys) and is_idle(Workspace(project), names):
            for name in all_names:
                if name in names:
                    self._observer.built(lineage_name(project, name), Outcome())
            return

        tags = {}
        if rebuild:
            tags[REBUILD_TAG] = "true"
        if certifies_next:
            tags[CERTIFIES_NEXT_TAG] = "true"
        self._execute(PIPELINE_JOB, keys, tags, whole_job=names == set(all_names))

    def certify(self, products: Collection[str]) -> None:
        if not products:
            return
        keys = [certificate_key(name) for name in products]
        self._execute(CERTIFICATION_JOB, keys, {}, whole_job=set(products) == set(self._project.products))

    def _were_materialized(self, keys: list[AssetKey]) -> bool:
        """Whether Dagster's history shows a materialization of each."""
        records = self._instance.get_asset_records(keys)
        materialized = [record for record in records if record.asset_entry.last_materialization_record]
        return len(materialized) == len(keys)

    def _execute(
        self, job_name: str, keys: list[AssetKey], tags: Mapping[str, str], *, whole_job: bool
    ) -> None:
        log_level = "DEBUG" if verbose() else "CRITICAL"
        # Not marked public, but the public `get_job_def` warns that asset jobs must use this.
        job = self._definitions.resolve_job_def(job_name)
        with runs.new_run_id() as run_id:
            result = job.execute_in_process(
                run_config={"loggers": {"console": {"config": {"log_level": log_level}}}},
                instance=self._instance,
                raise_on_error=False,
                # Given a selection, Dagster builds the job a second time.
                asset_selection=None if whole_job else keys,
                tags={**tags, **runs.run_tags(self._project, run_id)},
                run_id=run_id,
            )
        if any(_is_interrupted_run(event) for event in result.all_events):
            raise KeyboardInterrupt
        for event in result.all_events:
            if event.is_step_failure:
                self._report_if_unexpected(event)

    def _report_if_unexpected(self, failure: DagsterEvent) -> None:
        error = _error_of(failure)
        if not error or error.cls_name in _EXPECTED_ERRORS:
            return
        cause = error.cause or error  # Dagster wraps what a step raises.
        message = cause.to_string() if verbose() else cause.message.strip()
        asset_name = str(failure.node_handle).replace("__", ".")
        bug = DataError(f"Assay itself failed: {message}", "--verbose shows where.")
        self._observer.failed(asset_name, bug)


@contextmanager
def job_runner(project: Project, observer: RunObserver) -> Iterator[JobRunner]:
    """Opens the project's Dagster instance for the length of the block."""
    if not verbose():
        logging.getLogger(_SKIPPED_CHECKS_LOGGER).setLevel(logging.ERROR)
    with cheap_history_writes(), opened_instance(dagster_home(project.root)) as instance:
        runs.fail_killed_runs(instance)
        yield JobRunner(project, observer, instance)


def _is_interrupted_run(event: DagsterEvent) -> bool:
    if event.event_type != DagsterEventType.RUN_FAILURE:
        return False
    error = _error_of(event)
    # Dagster keeps only the class's name: KeyboardInterrupt, or its own DagsterExecutionInterruptedError.
    return error is not None and "Interrupt" in str(error.cls_name)


def _error_of(failure: DagsterEvent) -> Any:
    """The serialized error of a failed step or run, if it has one. Dagster does not export its type."""
    details: Any = failure.event_specific_data
    return details.error
