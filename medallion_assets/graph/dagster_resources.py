"""The Dagster resources that carry Spark and the ops tables into a run.

Each has a role: `pyspark`, or the name of an ops table. The assets ask for it under the project's prefix and
the role, so that its key is no other project's.
"""

from collections.abc import Mapping, Set
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from dagster import (
    AssetExecutionContext,
    Field,
    InitResourceContext,
    OpExecutionContext,
    ResourceDefinition,
)
from dagster_pyspark import LazyPySparkResource

from medallion_assets.contracts.faults import nearest
from medallion_assets.contracts.project import Project
from medallion_assets.graph import interrupts
from medallion_assets.graph.asset_keys import ATTEMPT_TAG, prefixed
from medallion_assets.graph.ops_resources import ops_loader, ops_resource
from medallion_assets.graph.run_workspace import RunWorkspace, SessionSupplier
from medallion_assets.lakehouse.warm_spark import use_warm_engine
from medallion_assets.lakehouse.workspace import OPS_TABLES, Workspace
from resources.errors import UnavailableError, UsageError

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

StepContext = AssetExecutionContext | OpExecutionContext

_SPARK = "pyspark"
_ROLES = (_SPARK, *OPS_TABLES)


@dataclass(frozen=True)
class _HostsSpark:
    """Marks a resource that the host's assets use too, and that must therefore start as they expect."""

    resource: Any


class _SparkOfHostOrOwn(ResourceDefinition):
    """Stands for the host's `pyspark` resource if there is one, and otherwise for Assay's own Spark."""

    def __init__(self) -> None:
        super().__init__(
            resource_fn=self._choose,
            config_schema={
                "spark_config": Field(dict, default_value={}, description="For Assay's own Spark only.")
            },
            description="The `pyspark` resource if there is one, else the Spark that assay.yaml describes.",
        )

    # Not public: the public way to depend on a resource fails where that resource is missing.
    def get_required_resource_keys(self, resource_defs: Mapping[str, ResourceDefinition]) -> Set[str]:
        return {_SPARK} & resource_defs.keys()

    @staticmethod
    def _choose(context: InitResourceContext) -> object:
        if hasattr(context.resources, _SPARK):
            return _HostsSpark(getattr(context.resources, _SPARK))
        return LazyPySparkResource(spark_config=context.resource_config["spark_config"])


class ProjectResources:
    """`supplied` gives a role a resource, the key of one that the host defines, or None for Assay's own."""

    def __init__(self, prefix: str | None = None, supplied: Mapping[str, object] | None = None) -> None:
        self._prefix = prefix
        self._supplied = dict(supplied or {})
        for role in self._supplied:
            if role not in _ROLES:
                raise UsageError(f"Assay has no resource {role!r}.", nearest(role, _ROLES))

    @property
    def keys(self) -> set[str]:
        """What each step requires."""
        return {self._key(role) for role in _ROLES}

    def definitions(self, project: Project) -> dict[str, object]:
        """All but those that the host defines."""
        resources = {}
        for role in _ROLES:
            supplied = self._supplied.get(role)
            if supplied is None:
                resources[self._key(role)] = self._default(role, project)
            elif not isinstance(supplied, str):
                resources[self._key(role)] = supplied
        return resources

    def workspace(self, project: Project, context: StepContext, *, is_command: bool) -> Workspace:
        """A workspace that reaches Spark and the ops tables through the run's resources."""
        plain = Workspace(project)
        use_warm_engine(plain)
        loaders = {}
        for name in OPS_TABLES:
            key = self._key(name)
            loaders[name] = ops_loader(key, getattr(context.resources, key), plain.storage.ops(name))
        of_run: dict[str, Any] = {
            "run_id": context.run.run_id,
            "attempt": int(context.run.tags.get(ATTEMPT_TAG, 1)),
            "session_factory": _start_session,
            "ops_loaders": loaders,
        }

        spark = getattr(context.resources, self._key(_SPARK))
        if supplier := self._supplier(spark):
            return RunWorkspace(project, **of_run, supplier=supplier)
        # A command has its process to itself, so any Spark in it has the project's settings.
        kind = Workspace if is_command else RunWorkspace
        return kind(project, **of_run, spark_conf=_flatten(spark.spark_config))

    def _key(self, role: str) -> str:
        supplied = self._supplied.get(role)
        return supplied if isinstance(supplied, str) else prefixed(role, self._prefix)

    def _default(self, role: str, project: Project) -> object:
        if role != _SPARK:
            return ops_resource(Workspace(project).storage.ops(role))
        if self._prefix and role not in self._supplied:
            return _SparkOfHostOrOwn()
        # The project's own settings are added when the session starts, so that no secret shows in the UI.
        return LazyPySparkResource(spark_config={})

    def _supplier(self, resource: Any) -> SessionSupplier | None:
        """None for a plain lazy resource that is Assay's alone: that only adds settings to Assay's Spark."""
        if isinstance(resource, _HostsSpark):
            return partial(_session_of, _SPARK, resource.resource)
        if type(resource) is LazyPySparkResource and not isinstance(self._supplied.get(_SPARK), str):
            return None
        return partial(_session_of, self._key(_SPARK), resource)


def _session_of(key: str, resource: Any) -> "SparkSession":
    from pyspark.sql import SparkSession
    from pyspark.sql.connect.session import SparkSession as ConnectSession

    try:
        is_session = isinstance(resource, SparkSession | ConnectSession)
        session: SparkSession = resource if is_session else resource.spark_session
        if not isinstance(session, SparkSession | ConnectSession):
            raise TypeError(f"its spark_session is a {type(session).__name__}")
    except Exception as error:
        first_line = str(error).strip().partition("\n")[0]
        raise UnavailableError(
            f"The resource {key} gave no Spark session: {first_line}",
            "Correct it, or name another under `resources`. Assay reads its `spark_session`.",
        ) from None
    # PySpark has just installed a signal handler of its own, if this started Spark.
    interrupts.install_handlers()
    return session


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
