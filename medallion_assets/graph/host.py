"""Dagster's resources, and the workspace that a run makes of them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from dagster import AssetExecutionContext, Failure
from dagster_deltalake import DeltaTableResource, LocalConfig
from dagster_pyspark import LazyPySparkResource
from dagster_spark.utils import flatten_dict

from medallion_assets.contracts.project import Project, load_project, revision
from medallion_assets.graph import runs
from medallion_assets.graph.asset_keys import ATTEMPT_TAG, shape
from medallion_assets.lakehouse.workspace import OPS_TABLES, Workspace
from medallion_assets.pipelines.outcome import Outcome
from resources.errors import AssayError, UsageError
from resources.evidence import StoredDecision

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

RESOURCE_KEYS = {"pyspark", *OPS_TABLES}
# Told when work on an asset begins (None), and what came of it.
Observer = Callable[[str, Outcome | StoredDecision | AssayError | None], None]


def resources_of(project: Project) -> dict[str, object]:
    storage = Workspace(project).storage
    tables = {
        name: DeltaTableResource(url=str(storage.ops(name)), storage_options=LocalConfig())
        for name in OPS_TABLES
    }
    # The project's own settings join these when the session starts, so that no secret shows in the UI.
    return {"pyspark": LazyPySparkResource(spark_config={}), **tables}


@dataclass
class Host:
    """Keeps the graph and the YAML on disk in step."""

    loaded: Project
    observer: Observer = lambda name, result: None
    _latest: Project | None = None
    _workspace: Workspace | None = field(default=None, repr=False)

    def project(self) -> Project:
        """As it is on disk now."""
        self._latest = self._latest or self.loaded
        if revision(self.loaded.root) != self._latest.revision:
            self._latest = load_project(self.loaded.root)
        return self._latest

    def require_same_graph(self, project: Project) -> None:
        moved = project.settings.storage.root != self.loaded.settings.storage.root
        if project is not self.loaded and (moved or shape(project) != shape(self.loaded)):
            raise UsageError(
                "The YAML files describe another graph than the one that is loaded.",
                "Reload the definitions.",
            )

    def workspace(self, context: AssetExecutionContext) -> Workspace:
        """One for the whole run, and so one Spark session."""
        runs.interrupt_plainly()
        if self._workspace and self._workspace.run_id == context.run.run_id:
            return self._workspace
        runs.claim(context.instance, context.run)
        try:
            self.require_same_graph(project := self.project())
        except AssayError as error:
            self.observer("", error)
            raise Failure(str(error)) from None

        def launch(settings: dict[str, str]) -> "SparkSession":
            session: SparkSession = LazyPySparkResource(spark_config=settings).spark_session
            runs.interrupt_plainly()
            return session

        self._workspace = Workspace(
            project,
            run_id=context.run.run_id,
            attempt=int(context.run.tags.get(ATTEMPT_TAG, 1)),
            spark_conf=_spark_conf(context.resources.pyspark),
            session_factory=launch,
            ops_loaders={name: getattr(context.resources, name).load for name in OPS_TABLES},
        )
        return self._workspace


def _spark_conf(resource: LazyPySparkResource) -> dict[str, str]:
    """What a run's configuration adds to the project's settings."""
    return {key: str(value) for key, value in flatten_dict(resource.spark_config)}
