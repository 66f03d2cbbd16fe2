"""`assay maintain` and Dagster's history: what goes, what the UI still shows, and the schedule."""

import sqlite3
from contextlib import closing

import dagster as dg
import pytest
from dagster._core.definitions.run_request import InstigatorType
from dagster._core.scheduler.instigation import TickData, TickStatus

from medallion_assets.graph import build_definitions
from medallion_assets.graph.asset_keys import PROCESS_TAG, PROJECT_TAG
from medallion_assets.graph.home import dagster_home


@dg.asset(check_specs=[dg.AssetCheckSpec("sound", asset="daily")])
def daily():
    return dg.MaterializeResult(check_results=[dg.AssetCheckResult(passed=True)])


@dg.asset
def once():
    return dg.MaterializeResult()


@pytest.fixture
def instance(lake):
    lake.bronze("t", {"n": "int"})
    with dg.DagsterInstance.local_temp(str(dagster_home(lake.root))) as opened:
        yield opened


def removed(lake, *options):
    said = lake.assay("maintain", "--json", *options)
    assert said.code == 0, said.err
    return said.json["history"]


def test_old_runs_go_but_for_those_on_show_and_those_under_way(lake, instance, clock):
    only = dg.materialize([once], instance=instance).run_id
    old = dg.materialize([daily], instance=instance).run_id
    latest = dg.materialize([daily], instance=instance).run_id
    under_way = instance.add_run(dg.DagsterRun(job_name="j", status=dg.DagsterRunStatus.STARTED)).run_id
    for _ in range(3):
        instance.report_runless_asset_event(dg.AssetMaterialization("certificate"))
        tick = TickData(
            "o", "s", InstigatorType.SENSOR, TickStatus.SKIPPED, clock.now().timestamp(), selector_id="s"
        )
        instance.create_tick(tick)
    clock.advance(days=29)
    assert not any(removed(lake).values())

    clock.advance(days=2)
    planned = removed(lake, "--dry-run")
    assert len(instance.get_runs()) == 4
    assert removed(lake) == planned
    assert (planned["runs"], planned["ticks"]) == (1, 2)
    assert {run.run_id for run in instance.get_runs()} == {only, latest, under_way}
    assert not list(lake.root.glob(f".assay/**/{old}*"))
    for name in ("once", "daily", "certificate"):
        assert len(instance.fetch_materializations(dg.AssetKey(name), limit=9).records) == 1
    check = dg.AssetCheckKey(dg.AssetKey("daily"), "sound")
    assert instance.get_latest_asset_check_evaluation_record(check).evaluation.passed
    assert instance.get_job_snapshot(instance.get_run_by_id(latest).job_snapshot_id)
    assert dg.materialize([daily], instance=instance).success


def test_what_a_killed_pass_left_of_a_run_goes_with_the_next(lake, instance, clock):
    old = dg.materialize([once], instance=instance).run_id
    dg.materialize([once], instance=instance)
    with closing(sqlite3.connect(lake.root / ".assay/history/runs.db")) as database, database:
        database.execute("DELETE FROM runs WHERE run_id = ?", [old])
    clock.advance(days=31)
    assert removed(lake)["events"]
    assert not list(lake.root.glob(f".assay/**/{old}*"))


def test_a_damaged_database_is_named_and_moving_it_away_mends_it(lake):
    lake.bronze("t", {"n": "int"})
    damaged = lake.write(".assay/history/runs.db", b"no database" * 1000)
    said = lake.assay("maintain")
    assert (said.code, str(damaged) in said.err, "move that file away" in said.err) == (3, True, True)
    damaged.rename(lake.root / "aside")
    assert lake.assay("maintain").code == 0


def test_a_dry_run_makes_nothing_in_a_project_that_never_ran(lake):
    lake.bronze("t", {"n": "int"})
    assert "nothing has changed" in lake.assay("maintain", "--dry-run").out
    assert [path.name for path in lake.root.iterdir()] == ["datasets"]


def test_the_schedule_is_there_only_if_it_is_asked_for_and_no_sensor_waits_for_its_run(lake, instance):
    assert [each.name for each in build_definitions(lake.root).schedules] == ["daily"]
    lake.write("assay.yaml", {"maintenance": {"cron": "0 3 * * 0", "timezone": "Europe/Prague"}})
    definitions = build_definitions(lake.root)
    schedule = definitions.schedules[-1]
    assert (schedule.cron_schedule, schedule.execution_timezone) == ("0 3 * * 0", "Europe/Prague")

    staged = lake.write("lakehouse/_scratch/main.default.t_bronze/0/part-0.parquet", b"staged")
    result = definitions.resolve_job_def(schedule.job_name).execute_in_process(instance=instance)
    tags = instance.get_run_by_id(result.run_id).tags
    assert (staged.exists(), PROCESS_TAG in tags, PROJECT_TAG in tags) == (False, True, False)


def test_a_schedule_that_is_none_is_a_fault(lake):
    lake.bronze("t", {"n": "int"})
    lake.write("assay.yaml", {"maintenance": {"cron": "nightly"}})
    said = lake.assay("maintain")
    assert (said.code, "assay.yaml" in said.err, "five fields" in said.err) == (2, True, True)
