"""The project that the definitions were built from, while its YAML files go on changing."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from dagster import AssetCheckSpec, AssetExecutionContext, AssetsDefinition, AssetSpec, Failure, multi_asset

from medallion_assets.assurance.escapes import printable
from medallion_assets.assurance.gate_chain import gates_of
from medallion_assets.contracts.base import digest
from medallion_assets.contracts.project import Project, load_project
from medallion_assets.graph import interrupts, runs
from medallion_assets.graph.asset_keys import PROJECT_TAG, STEP_TAG
from medallion_assets.graph.dagster_resources import ProjectResources
from medallion_assets.graph.observer import RunObserver
from medallion_assets.graph.run_lineage import LINEAGE_RESOURCES, RunLineage
from medallion_assets.graph.run_workspace import RunWorkspace
from medallion_assets.lakehouse.workspace import Workspace
from resources.engine import explained
from resources.errors import AssayError, UsageError

Work = Callable[[AssetExecutionContext, Workspace], Iterator[Any]]


class LoadedProject:
    """Shared by all assets and sensors of one `Definitions`.

    `project` is as it was when they were built. Runs and ticks use the YAML that is on disk now, as long
    as it describes the same graph.

    A command `always_decides`, since someone asked for a decision. Any other run makes one only if it is due.

    It `is_alone` where the code location holds nothing else, so that Assay may reload it.
    """

    def __init__(
        self,
        project: Project,
        observer: RunObserver,
        *,
        always_decides: bool = False,
        is_alone: bool = False,
        prefix: str | None = None,
        resources: ProjectResources | None = None,
    ) -> None:
        self.project = project
        self.observer = observer
        self.always_decides = always_decides
        self.is_alone = is_alone
        self.prefix = prefix
        self.resources = resources or ProjectResources(prefix)
        self.lineage = RunLineage(observer, is_command=always_decides)
        self._latest = project
        self._workspace: Workspace | None = None

    def latest(self) -> Project:
        """The project as it is on disk now."""
        if not self._latest.is_as_on_disk:
            self._latest = load_project(self.project.root)
        return self._latest

    def require_same_graph(self, latest: Project) -> None:
        if latest is self.project:
            return
        storage_moved = latest.settings.storage.root != self.project.settings.storage.root
        if storage_moved or _graph_hash(latest) != _graph_hash(self.project):
            raise UsageError(
                "The YAML files describe another graph than the one that is loaded.",
                "Reload the definitions.",
            )

    def asset(self, spec: AssetSpec, checks: Sequence[AssetCheckSpec], work: Work) -> AssetsDefinition:
        """An asset whose step yields the events of `work`."""

        # A docstring on `compute` would become the op's description in the UI.
        @multi_asset(
            name="__".join(spec.key.path),
            specs=[spec],
            check_specs=checks,
            can_subset=True,
            required_resource_keys={*self.resources.keys, *LINEAGE_RESOURCES},
            op_tags={STEP_TAG: "true"},
        )
        def compute(context: AssetExecutionContext) -> Iterator[Any]:
            yield from self._run_step(context, work)

        return compute

    @contextmanager
    def failing_in_words(self, workspace: Workspace, name: str, subject: str) -> Iterator[None]:
        """A failure of Spark, the store or the disk ends the step with its cause and its remedy."""
        try:
            yield
        except Failure:
            raise
        except Exception as error:
            known = explained(error, subject)
            if known is None:
                raise
            self.observer.failed(name, known)
            raise Failure(printable(workspace.project.redact(str(known)))) from None

    def _run_step(self, context: AssetExecutionContext, work: Work) -> Iterator[Any]:
        """Between two events Dagster may run the host's code, which must find the process as it left it."""
        workspace = self._workspace_of(context)
        events = work(context, workspace)
        while True:
            with taking_over(workspace):
                event = next(events, None)
            if event is None:
                return
            yield event

    def _workspace_of(self, context: AssetExecutionContext) -> Workspace:
        """The steps of a run share one, and so one Spark session, if they share a process."""
        if self._workspace and self._workspace.run_id == context.run.run_id:
            return self._workspace
        if self._runs_in_this_process(context):
            runs.claim(context.instance, context.run, self.project)
        try:
            latest = self.latest()
            self.require_same_graph(latest)
            self._workspace = self.resources.workspace(latest, context, is_command=self.always_decides)
        except AssayError as error:
            self.observer.failed("", error)
            raise Failure(str(error)) from None
        return self._workspace

    def _runs_in_this_process(self, context: AssetExecutionContext) -> bool:
        """Assay's own jobs do. A host's run may outlive this process, and must not be taken for killed."""
        return self.is_alone or PROJECT_TAG in context.job_def.run_tags


@contextmanager
def taking_over(workspace: Workspace) -> Iterator[None]:
    """The signal handlers and Spark's active session are Assay's during the block only."""
    with interrupts.own_handlers():
        if isinstance(workspace, RunWorkspace):
            with workspace.engine.active():
                yield
        else:
            yield


def _graph_hash(project: Project) -> str:
    """Changes with the assets, their edges and their checks. All else is read again by each run."""
    edges = {}
    for name, dataset in project.datasets.items():
        edges[name] = (dataset.inputs, dataset.looks_up, dataset.upstream_assets)
    gates = {}
    for name, product in project.products.items():
        gates[name] = [gate.id for gate in gates_of(project, product)]
    return digest(edges, gates)
