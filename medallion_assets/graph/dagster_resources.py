"""The Dagster resources that carry Spark and the ops tables into a run."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from dagster import AssetExecutionContext
from dagster_deltalake import DeltaTableResource, LocalConfig
from dagster_pyspark import LazyPySparkResource

from medallion_assets.contracts.project import Project
from medallion_assets.graph import interrupts
from medallion_assets.graph.asset_keys import ATTEMPT_TAG
from medallion_assets.lakehouse.warm_spark import use_warm_engine
from medallion_assets.lakehouse.workspace import OPS_TABLES, Workspace

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

RESOURCE_KEYS = {"pyspark", *OPS_TABLES}


def resources_of(project: Project) -> dict[str, object]:
    storage = Workspace(project).storage
    # The project's own settings are added when the session starts, so that no secret shows in the UI.
    resources: dict[str, object] = {"pyspark": LazyPySparkResource(spark_config={})}
    for name in OPS_TABLES:
        resources[name] = DeltaTableResource(url=str(storage.ops(name)), storage_options=LocalConfig())
    return resources


def workspace_of_run(project: Project, context: AssetExecutionContext) -> Workspace:
    """A workspace that reaches Spark and the ops tables through the run's resources."""
    use_warm_engine(Workspace(project))
    return Workspace(
        project,
        run_id=context.run.run_id,
        attempt=int(context.run.tags.get(ATTEMPT_TAG, 1)),
        spark_conf=_flatten(context.resources.pyspark.spark_config),
        session_factory=_start_session,
        ops_loaders={name: getattr(context.resources, name).load for name in OPS_TABLES},
    )


def _start_session(settings: dict[str, str]) -> "SparkSession":
    session: SparkSession = LazyPySparkResource(spark_config=settings).spark_session
    # PySpark has just installed a signal handler of its own.
    interrupts.install_handlers()
    return session


def _flatten(config: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    """A run's configuration may nest Spark's settings: `{"spark": {"master": …}}` is `spark.master`."""
    settings: dict[str, str] = {}
    for key, value in config.items():
        if isinstance(value, dict):
            settings |= _flatten(value, f"{prefix}{key}.")
        else:
            settings[f"{prefix}{key}"] = str(value)
    return settings
