"""The job and the schedule that `maintenance.cron` asks for."""

from dataclasses import asdict

from dagster import DefaultScheduleStatus, Failure, OpExecutionContext, ScheduleDefinition, job, op

from medallion_assets.graph import runs
from medallion_assets.graph.loaded_project import LoadedProject
from medallion_assets.graph.upkeep import maintain
from medallion_assets.lakehouse.workspace import Workspace
from resources.errors import AssayError


def maintenance_schedule(loaded: LoadedProject) -> ScheduleDefinition:
    @op(name="maintain")
    def step(context: OpExecutionContext) -> None:
        runs.name_process(context.instance, context.run)
        try:
            done = maintain(Workspace(loaded.latest(), context.run.run_id))
        except AssayError as error:
            raise Failure(str(error)) from None
        if done.problems:
            raise Failure("\n".join(done.problems), metadata=asdict(done))
        context.add_output_metadata(asdict(done))

    # It lacks the project's tag, so that the sensors don't wait for it.
    @job(name="maintenance", description="Compacts tables, and removes what is past its retention.")
    def maintenance() -> None:
        step()

    settings = loaded.project.settings.maintenance
    return ScheduleDefinition(
        name="maintenance_schedule",
        job=maintenance,
        cron_schedule=settings.cron,
        execution_timezone=settings.timezone,
        default_status=DefaultScheduleStatus.RUNNING,
    )
