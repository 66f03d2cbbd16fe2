"""The project that the definitions were built from, while its YAML files go on changing."""

from dagster import AssetExecutionContext, Failure

from medallion_assets.assurance.gate_chain import gates_of
from medallion_assets.contracts.base import digest
from medallion_assets.contracts.project import Project, load_project
from medallion_assets.graph import interrupts, runs
from medallion_assets.graph.dagster_resources import workspace_of_run
from medallion_assets.graph.observer import RunObserver
from medallion_assets.lakehouse.workspace import Workspace
from resources.errors import AssayError, UsageError


class LoadedProject:
    """Shared by all assets and sensors of one `Definitions`.

    `project` is as it was when they were built. Runs and ticks use the YAML that is on disk now, as long
    as it describes the same graph.

    A command `always_decides`, since someone asked for a decision. Any other run makes one only if it is due.
    """

    def __init__(self, project: Project, observer: RunObserver, *, always_decides: bool = False) -> None:
        self.project = project
        self.observer = observer
        self.always_decides = always_decides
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

    def begin_step(self, context: AssetExecutionContext) -> Workspace:
        """Gives the step its workspace. The steps of a run share one, and so one Spark session."""
        interrupts.install_handlers()
        if self._workspace and self._workspace.run_id == context.run.run_id:
            return self._workspace
        runs.claim(context.instance, context.run, self.project)
        try:
            latest = self.latest()
            self.require_same_graph(latest)
        except AssayError as error:
            self.observer.failed("", error)
            raise Failure(str(error)) from None
        self._workspace = workspace_of_run(latest, context)
        return self._workspace


def _graph_hash(project: Project) -> str:
    """Changes with the assets, their edges and their checks. All else is read again by each run."""
    edges = {name: (dataset.inputs, dataset.looks_up) for name, dataset in project.datasets.items()}
    gates = {}
    for name, product in project.products.items():
        gates[name] = [gate.id for gate in gates_of(project, product)]
    return digest(edges, gates)
