"""The keys of `assay.yaml` that become Dagster's schedules."""

from pydantic import Field, field_validator

from medallion_assets.contracts.base import Model, Name, Period, Texts, Zone
from resources import clock


class Schedule(Model):
    name: Name = Field(description="The schedule's name in Dagster.")
    cron: str = Field(description="When it runs: five fields, such as `0 6 * * *`.")
    timezone: Zone = Field("UTC", description="The zone of `cron`.")
    select: Texts = Field((), description="What it runs, as for `assay run`. Default: everything.")

    @field_validator("cron")
    @classmethod
    def _is_cron(cls, text: str) -> str:
        from cronsim import CronSim, CronSimError

        try:
            if len(text.split()) != 5:
                raise CronSimError("it needs five fields")
            CronSim(text, clock.now())
        except (CronSimError, ValueError) as error:
            raise ValueError(f"{text!r} is not a schedule such as '0 6 * * *': {error}") from None
        return text


class MaintenanceSettings(Model):
    cron: str | None = Field(None, description="When Dagster runs `assay maintain`. Default: never.")
    timezone: Zone = Field("UTC", description="The zone of `cron`.")
    keep_runs: Period = Field("30d", description="How long Dagster's runs, ticks and logs are kept.")

    @field_validator("cron")
    @classmethod
    def _is_cron(cls, text: str | None) -> str | None:
        return None if text is None else Schedule._is_cron(text)
