"""A project's assets, jobs, schedules and sensors."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dagster import (
    AssetSelection,
    DefaultScheduleStatus,
    Definitions,
    ScheduleDefinition,
    define_asset_job,
    in_process_executor,
)

from medallion_assets.contracts.datasets import Bronze
from medallion_assets.contracts.project import Project, load_project
from medallion_assets.contracts.settings import Schedule
from medallion_assets.graph.asset_keys import CERTIFICATION, PIPELINE, selected_keys
from medallion_assets.graph.assets import dataset_asset, landing_asset, report_asset
from medallion_assets.graph.certificates import certificate_asset
from medallion_assets.graph.host import Host, resources_of
from medallion_assets.graph.sensors import landing_sensor, recertification_sensor

_DAILY = Schedule(name="daily", cron="0 6 * * *")


def build_definitions(project: Project | Path | str) -> Definitions:
    """The Dagster definitions of a project, or of the project in a folder."""
    return hosted(Host(project if isinstance(project, Project) else load_project(project)))


def hosted(host: Host) -> Definitions:
    project = host.loaded
    datasets, products = project.datasets.values(), project.products.values()
    sources = {d.feed: landing_asset(d, project) for d in project.of_kind(Bronze) if d.feed}
    built = [
        *(dataset_asset(host, dataset) for dataset in datasets),
        *(report_asset(host, p) for p in products),
    ]
    certificates = [certificate_asset(host, product) for product in products]
    pipeline = define_asset_job(
        PIPELINE, AssetSelection.assets(*built), description="From the sources to the reports."
    )
    certification = define_asset_job(
        CERTIFICATION, AssetSelection.assets(*certificates), description="A decision for each product."
    )
    return Definitions(
        assets=[*sources.values(), *built, *certificates],
        jobs=[*[pipeline] * bool(built), *[certification] * bool(certificates)],
        schedules=list(_schedules(project, pipeline)) if built else [],
        sensors=[
            *([landing_sensor(host, pipeline)] if built else []),
            *([recertification_sensor(host, certification)] if certificates else []),
        ],
        resources=resources_of(project),
        executor=in_process_executor,
    )


def _schedules(project: Project, pipeline: Any) -> Iterator[ScheduleDefinition]:
    schedules = project.settings.schedules
    for schedule in (_DAILY,) if schedules is None else schedules:
        keys = selected_keys(project, project.select(schedule.select))
        yield ScheduleDefinition(
            name=schedule.name,
            job=define_asset_job(f"{schedule.name}_selection", AssetSelection.assets(*keys))
            if schedule.select
            else pipeline,
            cron_schedule=schedule.cron,
            execution_timezone=schedule.timezone,
            default_status=DefaultScheduleStatus.RUNNING,
        )
