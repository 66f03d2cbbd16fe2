"""The job and the schedule that `maintenance.cron` asks for."""

from dataclasses import asdict

from dagster import (
    DefaultScheduleStatus,
    Failure,
    Nothing,
    OpExecutionContext,
    Out,
    ScheduleDefinition,
    in_process_executor,
    job,
    op,
)

from medallion_assets.graph import runs
from medallion_assets.graph.asset_keys import prefixed
from medallion_assets.graph.loaded_project import LoadedProject, taking_over
from medallion_assets.graph.upkeep import maintain
from resources.errors import AssayError


def maintenance_schedule(loaded: LoadedProject) -> ScheduleDefinition:
    @op(
        name=prefixed("maintain", loaded.prefix),
        required_resource_keys=loaded.resources.keys,
        out=Out(Nothing),
    )
    def step(context: OpExecutionContext) -> None:
        runs.name_process(context.instance, context.run)
        try:
            workspace = loaded.resources.workspace(loaded.latest(), context, is_command=False)
            with taking_over(workspace):
                done = maintain(workspace)
        except AssayError as error:
            raise Failure(str(error)) from None
        if done.problems:
            raise Failure("\n".join(done.problems), metadata=asdict(done))
        context.add_output_metadata(asdict(done))

    # It lacks the project's tag, so that the sensors don't wait for it.
    @job(
        name=prefixed("maintenance", loaded.prefix),
        executor_def=in_process_executor,
        description="Compacts tables, and removes what is past its retention.",
    )
    def maintenance() -> None:
        step()

    settings = loaded.project.settings.maintenance
    return ScheduleDefinition(
        name=prefixed("maintenance_schedule", loaded.prefix),
        job=maintenance,
        cron_schedule=settings.cron,
        execution_timezone=settings.timezone,
        default_status=DefaultScheduleStatus.RUNNING,
    )
