"""Lets a plain `dagster dev` in the checkout share the run history of the project that it opens."""

from typing import Any, Self

# Not public: Dagster exports no SQLite storage, and `dagster.yaml` can name only a storage class.
from dagster._core.storage.sqlite_storage import DagsterSqliteStorage

from medallion_assets.graph.home import dagster_home, served_project


class ProjectStorage(DagsterSqliteStorage):
    """Named in the checkout's `dagster.yaml`, which cannot work out a path by itself."""

    @classmethod
    def config_type(cls) -> Any:
        return {}

    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> Self:
        return cls(str(dagster_home(served_project())), inst_data)
