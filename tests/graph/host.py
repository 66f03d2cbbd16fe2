"""A team's own Dagster project, and small Assay projects to merge into it."""

import dagster as dg

from tests.lake import Lake


class NoValues(dg.ConfigurableIOManager):
    """As a warehouse's IO manager would, it fails on what is not one of the host's tables."""

    def handle_output(self, context, obj):
        raise AssertionError(f"{context.name} reached the host's IO manager")

    def load_input(self, context):
        raise AssertionError("An input was loaded")


class NoSpark(dg.ConfigurableResource):
    @property
    def spark_session(self):
        raise ConnectionError("the cluster is asleep")


def project(root, **contract):
    """One file, through Silver and Gold to a report. Its first row is of 1 March in UTC, and not in Tokyo."""
    lake = Lake(root)
    lake.write("assay.yaml", {"sensors": {"settle_seconds": 0}, "maintenance": {"cron": "0 3 * * 0"}})
    lake.bronze("t", {"n": "int", "at": "timestamp"}, timezone="UTC", **contract)
    lake.silver("t", derived={"day": "to_date(at)"})
    lake.gold(
        "t", "t_silver AS a", {"total": "sum(a.n)"}, dimensions=[{"name": "day", "expression": "a.day"}]
    )
    lake.product("p", "t")
    lake.land("t/a.csv", "n,at / 1,2026-03-01 23:00:00 / 2,2026-03-02 01:00:00")
    return lake


def host(pyspark):
    """It has an executor, resources, and all the names that Assay has without a prefix."""

    @dg.asset(key=["exports", "t"], group_name="bronze")
    def export() -> None: ...

    @dg.asset(deps=[["bank", "main", "default", "t_gold"]])
    def dashboard() -> None: ...

    @dg.op
    def maintain() -> None: ...

    @dg.job
    def maintenance():
        maintain()

    pipeline = dg.define_asset_job("pipeline", dg.AssetSelection.groups("bronze"))
    everything = dg.define_asset_job("certification")
    return dg.Definitions(
        assets=[export, dashboard],
        jobs=[pipeline, everything, maintenance],
        schedules=[dg.ScheduleDefinition("daily", job=pipeline, cron_schedule="0 1 * * *")],
        sensors=[dg.SensorDefinition("landing", job=pipeline, evaluation_fn=lambda: None)],
        resources={"pyspark": pyspark, "audit": "the host's", "io_manager": NoValues()},
        executor=dg.multiprocess_executor,
    )
