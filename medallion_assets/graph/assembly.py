"""Puts a project's assets, jobs, schedules and sensors together."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dagster import (
    AssetKey,
    AssetsDefinition,
    AssetSelection,
    AssetSpec,
    DefaultScheduleStatus,
    Definitions,
    ScheduleDefinition,
    define_asset_job,
    in_process_executor,
)

from medallion_assets.contracts.datasets import Bronze
from medallion_assets.contracts.project import Project, load_project
from medallion_assets.contracts.schedule_settings import Schedule
from medallion_assets.graph.asset_keys import (
    CERTIFICATION_JOB,
    PIPELINE_JOB,
    prefixed,
    project_tags,
    selected_keys,
)
from medallion_assets.graph.assets import dataset_asset, landing_asset, report_asset
from medallion_assets.graph.certificates import certificate_asset
from medallion_assets.graph.dagster_resources import ProjectResources
from medallion_assets.graph.loaded_project import LoadedProject
from medallion_assets.graph.maintenance_schedule import maintenance_schedule
from medallion_assets.graph.observer import RunObserver
from medallion_assets.graph.run_lineage import LINEAGE_RESOURCES
from medallion_assets.graph.sensors import landing_sensor, recertification_sensor
from resources.errors import UsageError

_DEFAULT_SCHEDULES = (Schedule(name="daily", cron="0 6 * * *"),)


def build_definitions(
    project: Project | Path | str, *, prefix: str | None = None, resources: Mapping[str, object] | None = None
) -> Definitions:
    """The Dagster definitions of a project, or of the project in a folder, to merge with others.

    `prefix` starts each asset key, and the name of each group, job, schedule, sensor and resource.

    `resources` replaces `pyspark`, `tracker`, `audit` or `reconciliation` by a resource, or by the key of one
    in the other definitions. With a prefix, their `pyspark` is taken unless this says `{"pyspark": None}`.
    """
    if prefix is not None and not re.fullmatch(r"[A-Za-z]\w*", prefix, re.ASCII):
        raise UsageError(
            f"{prefix!r} is not a prefix.", "Use letters, digits and _, and start with a letter."
        )
    if not isinstance(project, Project):
        project = load_project(project)
    loaded = LoadedProject(
        project, RunObserver(), prefix=prefix, resources=ProjectResources(prefix, resources)
    )
    return assemble_definitions(loaded)


def standalone_definitions(folder: Path) -> Definitions:
    """For a code location that holds nothing else. There the UI's own job runs in one process too."""
    definitions = assemble_definitions(LoadedProject(load_project(folder), RunObserver(), is_alone=True))
    return Definitions.merge(definitions, Definitions(executor=in_process_executor))


def assemble_definitions(loaded: LoadedProject) -> Definitions:
    """A job that would have no asset is left out."""
    project = loaded.project
    sources = _landing_assets(loaded)
    datasets = [dataset_asset(loaded, dataset) for dataset in project.datasets.values()]
    reports = [report_asset(loaded, product) for product in project.products.values()]
    certificates = [certificate_asset(loaded, product) for product in project.products.values()]

    jobs = []
    schedules = []
    sensors = []
    if datasets or reports:
        pipeline = _job(loaded, PIPELINE_JOB, [*datasets, *reports], "From the sources to the reports.")
        jobs.append(pipeline)
        schedules = _schedules(loaded, pipeline)
        sensors.append(landing_sensor(loaded, pipeline))
    if certificates:
        description = "A decision for each product that needs one."
        certification = _job(loaded, CERTIFICATION_JOB, certificates, description)
        jobs.append(certification)
        sensors.append(recertification_sensor(loaded, certification))
    if project.settings.maintenance.cron:
        schedules.append(maintenance_schedule(loaded))

    return Definitions(
        assets=[*sources, *datasets, *reports, *certificates],
        jobs=jobs,
        schedules=schedules,
        sensors=sensors,
        resources=loaded.resources.definitions(project) | LINEAGE_RESOURCES,
    )


def _job(
    loaded: LoadedProject,
    name: str,
    assets: Sequence[AssetsDefinition | AssetKey],
    description: str | None = None,
) -> Any:
    """It runs in one process, whatever the host's executor. Dagster does not export its type."""
    return define_asset_job(
        prefixed(name, loaded.prefix),
        AssetSelection.assets(*assets),
        description=description,
        run_tags=project_tags(loaded.project),
        executor_def=in_process_executor,
    )


def _landing_assets(loaded: LoadedProject) -> list[AssetSpec]:
    """One for each feed, even if several Bronze datasets read it."""
    by_feed = {}
    for bronze in loaded.project.of_kind(Bronze):
        if bronze.feed:
            by_feed[bronze.feed] = landing_asset(loaded, bronze)
    return list(by_feed.values())


def _schedules(loaded: LoadedProject, pipeline: Any) -> list[ScheduleDefinition]:
    schedules = loaded.project.settings.schedules
    if schedules is None:  # An empty list means no schedule at all.
        schedules = _DEFAULT_SCHEDULES
    return [_schedule(loaded, schedule, pipeline) for schedule in schedules]


def _schedule(loaded: LoadedProject, schedule: Schedule, pipeline: Any) -> ScheduleDefinition:
    job = pipeline
    if schedule.select:
        keys = selected_keys(loaded.project, loaded.project.select(schedule.select), loaded.prefix)
        job = _job(loaded, f"{schedule.name}_selection", keys)
    return ScheduleDefinition(
        name=prefixed(schedule.name, loaded.prefix),
        job=job,
        cron_schedule=schedule.cron,
        execution_timezone=schedule.timezone,
        default_status=DefaultScheduleStatus.RUNNING,
    )
