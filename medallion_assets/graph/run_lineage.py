"""Has the steps of a run send OpenLineage events, and waits for the last of them when the run ends."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext

from dagster import AssetExecutionContext, InitResourceContext, resource

from medallion_assets.contracts.product import ProductSpec
from medallion_assets.graph.observer import RunObserver
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.pipelines.lineage.event_sender import EventSender
from medallion_assets.pipelines.lineage.step_events import StepEvents, StepResult
from medallion_assets.pipelines.pipeline import Pipeline

_RESOURCE = "assay_lineage"


@resource(description="Waits a few seconds, at the end of a run, for its last OpenLineage events.")
def _lineage_of_run(context: InitResourceContext) -> Iterator[dict[EventSender, RunObserver]]:
    """Only the end of a resource tells that no further step will run."""
    senders: dict[EventSender, RunObserver] = {}
    try:
        yield senders
    finally:
        for sender, observer in senders.items():
            if warning := sender.finish():
                observer.warned(warning)
                if context.log:
                    context.log.warning(warning)


# It holds nothing of any project, so several projects in one code location can share it.
LINEAGE_RESOURCES = {_RESOURCE: _lineage_of_run}


class RunLineage:
    """A command's runs share one sender, so that a receiver that is down costs it only once."""

    def __init__(self, observer: RunObserver, *, is_command: bool) -> None:
        self._observer = observer
        self._is_command = is_command
        self._sender: EventSender | None = None

    def building(
        self, context: AssetExecutionContext, pipeline: Pipeline, *, should_build: bool, rebuild: bool
    ) -> AbstractContextManager[StepResult]:
        events = self._events(context, pipeline.workspace)
        if events is None:
            return nullcontext(StepResult())
        if should_build:
            return events.building(pipeline, rebuild=rebuild)
        return events.checking(pipeline)

    def certifying(
        self, context: AssetExecutionContext, workspace: Workspace, product: ProductSpec
    ) -> AbstractContextManager[StepResult]:
        events = self._events(context, workspace)
        return events.certifying(product) if events else nullcontext(StepResult())

    def _events(self, context: AssetExecutionContext, workspace: Workspace) -> StepEvents | None:
        settings = workspace.project.settings.openlineage
        if not settings.url:
            return None
        senders_of_run = getattr(context.resources, _RESOURCE)
        if self._sender is None or not (self._is_command or self._sender in senders_of_run):
            self._sender = EventSender(settings)
        senders_of_run[self._sender] = self._observer
        return StepEvents(workspace, self._sender, context.job_name)
