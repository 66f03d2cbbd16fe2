"""Ties a project to its warm engine."""

from medallion_assets.contracts.datasets import Bronze
from medallion_assets.lakehouse.workspace import Workspace
from resources import spark
from resources.locations import local_path
from resources.warm.control import EngineStatus, WarmEngine


def warm_engine(workspace: Workspace) -> WarmEngine:
    project = workspace.project
    drivers = []
    for bronze in project.of_kind(Bronze):
        database = bronze.contract.jdbc_options
        if database and database.jar:
            drivers.append(project.root / local_path(database.jar))
    return spark.warm_engine(project.root, workspace.engine.options, tuple(drivers))


def use_warm_engine(workspace: Workspace) -> None:
    """If this process comes to need Spark with the project's settings, it looks for that engine first."""
    spark.prefer(warm_engine(workspace), workspace.engine.options)


def engine_status(workspace: Workspace) -> EngineStatus:
    """It starts nothing, and changes nothing."""
    return warm_engine(workspace).status()
