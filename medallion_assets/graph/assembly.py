"""Puts a project's assets, jobs, schedules and sensors together."""

from pathlib import Path
from typing import Any

from dagster import (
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
from medallion_assets.graph.asset_keys import CERTIFICATION_JOB, PIPELINE_JOB, project_tags, selected_keys
from medallion_assets.graph.assets import dataset_asset, landing_asset, report_asset
from medallion_assets.graph.certificates import certificate_asset
from medallion_assets.graph.dagster_resources import resources_of
from medallion_assets.graph.loaded_project import LoadedProject
from medallion_assets.graph.maintenance_schedule import maintenance_schedule
from medallion_assets.graph.observer import RunObserver
from medallion_assets.graph.sensors import landing_sensor, recertification_sensor

_DEFAULT_SCHEDULES = (Schedule(name="daily", cron="0 6 * * *"),)


def build_definitions(project: Project | Path | str) -> Definitions:
    """The Dagster definitions of a project, or of the project in a folder."""
    if not isinstance(project, Project):
        project = load_project(project)
    definitions = assemble_definitions(LoadedProject(project, RunObserver()))
    # Dagster would find a conflict, such as a schedule with a sensor's name, only at their first use.
    Definitions.validate_loadable(definitions)
    return definitions


def assemble_definitions(loaded: LoadedProject) -> Definitions:
    """A job that would have no asset is left out."""
    project = loaded.project
    sources = _landing_assets(project)
    datasets = [dataset_asset(loaded, dataset) for dataset in project.datasets.values()]
    reports = [report_asset(loaded, product) for product in project.products.values()]
    certificates = [certificate_asset(loaded, product) for product in project.products.values()]

    jobs = []
    schedules = []
    sensors = []
    if datasets or reports:
        pipeline = define_asset_job(
            PIPELINE_JOB,
            AssetSelection.assets(*datasets, *reports),
            description="From the sources to the reports.",
            run_tags=project_tags(project),
        )
        jobs.append(pipeline)
        schedules = _schedules(project, pipeline)
        sensors.append(landing_sensor(loaded, pipeline))
    if certificates:
        certification = define_asset_job(
            CERTIFICATION_JOB,
            AssetSelection.assets(*certificates),
            description="A decision for each product that needs one.",
            run_tags=project_tags(project),
        )
        jobs.append(certification)
        sensors.append(recertification_sensor(loaded, certification))
    if project.settings.maintenance.cron:
        schedules.append(maintenance_schedule(loaded))

    return Definitions(
        assets=[*sources, *datasets, *reports, *certificates],
        jobs=jobs,
        schedules=schedules,
        sensors=sensors,
        resources=resources_of(project),
        executor=in_process_executor,
    )


def _landing_assets(project: Project) -> list[AssetSpec]:
    """One for each feed, even if several Bronze datasets read it."""
    by_feed = {}
    for bronze in project.of_kind(Bronze):
        if bronze.feed:
            by_feed[bronze.feed] = landing_asset(bronze, project)
    return list(by_feed.values())


def _schedules(project: Project, pipeline: Any) -> list[ScheduleDefinition]:
    """`pipeline` is what `define_asset_job` returns, a type that Dagster does not export."""
    schedules = project.settings.schedules
    if schedules is None:  # An empty list means no schedule at all.
        schedules = _DEFAULT_SCHEDULES
    return [_schedule(project, schedule, pipeline) for schedule in schedules]


def _schedule(project: Project, schedule: Schedule, pipeline: Any) -> ScheduleDefinition:
    job = pipeline
    if schedule.select:
        keys = selected_keys(project, project.select(schedule.select))
        job = define_asset_job(
            f"{schedule.name}_selection", AssetSelection.assets(*keys), run_tags=project_tags(project)
        )
    return ScheduleDefinition(
        name=schedule.name,
        job=job,
        cron_schedule=schedule.cron,
        execution_timezone=schedule.timezone,
        default_status=DefaultScheduleStatus.RUNNING,
    )
