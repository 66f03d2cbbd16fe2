"""The keys of `assay.yaml` that become Dagster's schedules."""

from pydantic import Field

from medallion_assets.contracts.base import Model, Period, Texts, Zone
from medallion_assets.contracts.cron import Cron
from medallion_assets.contracts.dagster_names import ScheduleName


class Schedule(Model):
    name: ScheduleName = Field(description="The schedule's name in Dagster.")
    cron: Cron = Field(description="When it runs: five fields, such as `0 6 * * *`.")
    timezone: Zone = Field("UTC", description="The zone of `cron`.")
    select: Texts = Field((), description="What it runs, as for `assay run`. Default: everything.")


class MaintenanceSettings(Model):
    cron: Cron | None = Field(None, description="When Dagster runs `assay maintain`. Default: never.")
    timezone: Zone = Field("UTC", description="The zone of `cron`.")
    keep_runs: Period = Field("30d", description="How long Dagster's runs, ticks and logs are kept.")
