"""Assay as a guest in a team's own Dagster project."""

import json
import logging
import os
import signal
import subprocess
import sys

import dagster as dg
import pytest
from dagster._core.test_utils import create_run_for_test
from dagster.components.testing import create_defs_folder_sandbox
from dagster_deltalake import DeltaTableResource, LocalConfig
from dagster_pyspark import LazyPySparkResource

from medallion_assets.assurance.gate_chain import gates_of, product_record
from medallion_assets.contracts import bound_definitions
from medallion_assets.graph import AssayProject, borrowed_spark, build_definitions
from medallion_assets.graph.assembly import standalone_definitions
from resources.errors import UnavailableError, UsageError
from tests.graph.host import NoSpark, host, project
from tests.lake import table
from tests.minio import SECRET, move_into_s3

pytestmark = pytest.mark.project

BRONZE, SILVER, GOLD = (
    dg.AssetKey(["bank", "main", "default", f"t_{each}"]) for each in ("bronze", "silver", "gold")
)
BY_DAY_IN_UTC = table("2026-03-01,1 / 2026-03-02,2")


@pytest.fixture
def bank(tmp_path):
    return project(tmp_path / "bank", upstream_assets="exports/t")


def names(definitions):
    repository = definitions.get_repository_def()
    named = [*repository.get_all_jobs(), *repository.schedule_defs, *repository.sensor_defs]
    return {each.name for each in named} - {"__ASSET_JOB"}


def tick(definitions, name, instance):
    context = dg.build_sensor_context(instance=instance, definitions=definitions)
    return definitions.resolve_sensor_def(name).evaluate_tick(context)


def failures(result):
    return " ".join(event.step_failure_data.error.message for event in result.get_step_failure_events())


def test_two_projects_load_beside_a_host_with_the_same_names_and_leave_its_jobs_alone(bank, tmp_path):
    theirs = host(NoSpark())
    cards = build_definitions(project(tmp_path / "cards").root, prefix="cards")
    merged = dg.Definitions.merge_unbound_defs(theirs, build_definitions(bank.root, prefix="bank"), cards)
    dg.Definitions.validate_loadable(merged)

    ours = names(build_definitions(bank.root))
    assert names(merged) == names(theirs) | {f"{each}_{name}" for each in ("bank", "cards") for name in ours}
    for name in ("pipeline", "certification", "maintenance", "__ASSET_JOB"):
        assert merged.resolve_job_def(name).executor_def is dg.multiprocess_executor
    for name in ("bank_pipeline", "cards_certification", "bank_maintenance"):
        assert merged.resolve_job_def(name).executor_def is dg.in_process_executor
    assert all(merged.resources[key] is resource for key, resource in theirs.resources.items())
    assert merged.resolve_job_def("pipeline").asset_layer.executable_asset_keys == {
        dg.AssetKey(["exports", "t"])
    }

    graph = merged.resolve_asset_graph()
    assert {key.path[0] for key in graph.get_all_asset_keys()} == {"bank", "cards", "exports", "dashboard"}
    assert graph.get(GOLD).child_keys == {dg.AssetKey("dashboard"), dg.AssetKey(["bank", "report", "p"])}
    landing = dg.AssetKey(["bank", "landing", "main", "default", "t"])
    assert graph.get(dg.AssetKey(["exports", "t"])).child_keys == {landing, BRONZE}
    (request,) = tick(merged, "bank_landing", dg.DagsterInstance.ephemeral()).run_requests
    assert set(request.asset_selection) == {BRONZE, SILVER, GOLD, dg.AssetKey(["bank", "report", "p"])}


def test_without_a_prefix_the_names_are_the_released_ones_and_only_alone_is_there_an_executor(bank):
    plain = build_definitions(bank.root)
    jobs = {"pipeline", "certification", "maintenance"}
    assert names(plain) == jobs | {"daily", "maintenance_schedule", "landing", "recertification"}
    assert set(plain.resources) == {"pyspark", "tracker", "audit", "reconciliation", "assay_lineage"}
    assert plain.executor is None
    assert (
        standalone_definitions(bank.root).resolve_job_def("__ASSET_JOB").executor_def
        is dg.in_process_executor
    )

    theirs = dg.Definitions(resources={"pyspark": NoSpark()}, executor=dg.multiprocess_executor)
    merged = dg.Definitions.merge(theirs, build_definitions(bank.root, resources={"pyspark": "pyspark"}))
    dg.Definitions.validate_loadable(merged)


@pytest.mark.parametrize(
    ("arguments", "fault"),
    [({"prefix": "a/b"}, "is not a prefix"), ({"resources": {"spark": "x"}}, "Did you mean 'pyspark'")],
)
def test_a_wrong_argument_is_named(bank, arguments, fault):
    with pytest.raises(UsageError, match=fault):
        build_definitions(bank.root, **arguments)


def test_an_upstream_asset_changes_no_hash_but_is_another_graph(tmp_path):
    def hashes(loaded):
        product = loaded.products["p"]
        record = product_record(loaded, product, gates_of(loaded, product))
        datasets = [(each.definition, each.delivery_settings) for each in loaded.datasets.values()]
        return record, datasets, bound_definitions.reading(loaded, "main.default.t_bronze")

    before = project(tmp_path).workspace.project
    definitions = build_definitions(before, prefix="bank")
    assert hashes(project(tmp_path, upstream_assets="exports/t").workspace.project) == hashes(before)
    assert "Reload" in tick(definitions, "bank_landing", dg.DagsterInstance.ephemeral()).skip_message


def test_the_component_is_scaffolded_and_loaded_from_its_yaml(bank):
    with create_defs_folder_sandbox() as sandbox:
        folder = sandbox.scaffold_component(AssayProject, "bank", scaffold_params={"project": str(bank.root)})
        with sandbox.load_component_and_build_defs(defs_path=folder) as (_, definitions):
            assert GOLD in definitions.resolve_asset_graph().get_all_asset_keys()

        attributes = {"project": os.path.relpath(bank.root, folder), "resources": {"pyspark": "spark"}}
        document = {"type": "medallion_assets.graph.AssayProject", "attributes": attributes}
        (folder / "defs.yaml").write_text(json.dumps(document))
        with sandbox.load_component_and_build_defs(defs_path=folder) as (_, definitions):
            assert set(definitions.resources) == {"tracker", "audit", "reconciliation", "assay_lineage"}


def test_importing_and_building_change_nothing_in_the_process(bank):
    program = """
import csv, logging, os, signal, sys, warnings
import dagster, dagster_deltalake, dagster_pyspark
def state():
    loggers = [logging.getLogger(name) for name in ("", "sqlglot", "py4j", "dagster")]
    return (
        dict(os.environ), list(sys.path), os.getcwd(), csv.field_size_limit(), sys.getrecursionlimit(),
        [signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM)],
        [(each.level, each.propagate, each.handlers[:], each.filters[:]) for each in loggers],
    )
before = state()
from medallion_assets.graph import build_definitions
dagster.Definitions.validate_loadable(build_definitions(sys.argv[1], prefix="bank"))
assert state() == before
"""
    subprocess.run([sys.executable, "-c", program, bank.root], check=True)


def test_the_sensors_wait_for_a_hosts_run_of_their_assets_but_not_for_ever(bank, clock):
    merged = dg.Definitions.merge(host(NoSpark()), build_definitions(bank.root, prefix="bank"))
    with dg.instance_for_test() as instance:
        other = create_run_for_test(instance, job_name="pipeline", status=dg.DagsterRunStatus.STARTED)
        assert tick(merged, "bank_landing", instance).run_requests

        run = instance.create_run_for_job(merged.resolve_job_def("certification"))
        instance.report_dagster_event(dg.DagsterEvent("PIPELINE_START", run.job_name), run.run_id)
        assert tick(merged, "bank_landing", instance).skip_message == "A run is under way."
        clock.advance(minutes=11)
        assert tick(merged, "bank_landing", instance).run_requests
        assert not any(instance.get_run_by_id(each.run_id).is_finished for each in (other, run))


def test_a_delta_resource_for_another_table_is_refused_before_any_write(bank, tmp_path):
    elsewhere = DeltaTableResource(url=str(tmp_path / "tracker"), storage_options=LocalConfig())
    definitions = build_definitions(bank.root, prefix="bank", resources={"tracker": elsewhere})
    result = definitions.resolve_job_def("bank_pipeline").execute_in_process(raise_on_error=False)
    assert "The resource bank_tracker is no DeltaTableResource for" in failures(result)
    assert not (bank.root / "lakehouse").exists()


@pytest.mark.parametrize(
    ("resources", "key"),
    [({}, "pyspark"), ({"pyspark": "pyspark"}, "pyspark"), ({"pyspark": NoSpark()}, "bank_pyspark")],
)
def test_a_supplied_spark_that_does_not_start_is_not_replaced_by_another(bank, resources, key):
    merged = dg.Definitions.merge(
        host(NoSpark()), build_definitions(bank.root, prefix="bank", resources=resources)
    )
    result = merged.resolve_job_def("bank_pipeline").execute_in_process(raise_on_error=False)
    assert f"The resource {key} gave no Spark session: the cluster is asleep" in failures(result)


@pytest.mark.spark
def test_a_hosts_job_runs_on_its_resources_whose_settings_change_no_figure_and_stay(bank):
    from pyspark.sql import SparkSession

    shared = bank.workspace.engine.spark
    theirs = shared.newSession()
    theirs.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")
    theirs.conf.set("spark.sql.ansi.enabled", "false")
    theirs.conf.set("spark.sql.timestampType", "TIMESTAMP_NTZ")
    theirs.createDataFrame([(7,)], "n int").createOrReplaceTempView("candidate")
    used = set()

    class Theirs(LazyPySparkResource):
        @property
        def spark_session(self):
            used.add("pyspark")
            return theirs

    class Audit(DeltaTableResource):
        def load(self):
            used.add("audit")
            return super().load()

    def state():
        views = [each.name for each in theirs.catalog.listTables()], theirs.table("candidate").collect()
        process = dict(os.environ), list(sys.path), list(logging.getLogger().filters)
        return theirs.conf.getAll, views, SparkSession.active(), signal.getsignal(signal.SIGINT), process

    audit = Audit(url=str(bank.workspace.storage.ops("audit")), storage_options=LocalConfig())
    ours = build_definitions(bank.root, prefix="bank", resources={"audit": audit})
    merged = dg.Definitions.merge(host(Theirs(spark_config={})), ours)
    before = state()
    instance = dg.DagsterInstance.ephemeral()
    try:
        result = merged.resolve_job_def("certification").execute_in_process(instance=instance)
        assert state() == before
    finally:
        shared.createDataFrame([], "n int")  # Makes it the active session again.

    assert used == {"pyspark", "audit"}
    assert bank.rows("t_gold", "day total") == BY_DAY_IN_UTC
    order = [event.asset_key for event in result.get_asset_materialization_events()]
    assert order[0] == dg.AssetKey(["exports", "t"])
    assert order.index(GOLD) < order.index(dg.AssetKey("dashboard"))
    assert {key.path[0] for key in instance.get_asset_keys()} == {"bank", "exports", "dashboard"}
    facts = instance.get_latest_materialization_event(GOLD).asset_materialization.metadata
    assert facts["dagster/column_lineage"].value.deps_by_column["total"][0].asset_key == SILVER
    assert not [tag for tag in instance.get_run_by_id(result.run_id).tags if tag.startswith("assay/")]
    assert merged.resolve_job_def("bank_maintenance").execute_in_process().success


@pytest.mark.spark
def test_each_project_in_a_process_has_its_own_settings(tmp_path):
    lake = project(tmp_path)
    shared = lake.workspace.engine.spark
    lake.write("assay.yaml", {"engine": {"conf": {"spark.sql.session.timeZone": "Asia/Tokyo"}}})
    ours = build_definitions(lake.root, prefix="bank", resources={"pyspark": None})
    job = dg.Definitions.merge(host(NoSpark()), ours).resolve_job_def("bank_pipeline")
    instance = dg.DagsterInstance.ephemeral()
    result = job.execute_in_process(instance=instance, asset_selection=[BRONZE, SILVER])
    assert lake.rows("t_silver", "day") == table("2026-03-02 / 2026-03-02")
    assert shared.conf.get("spark.sql.session.timeZone") == "UTC"
    assert "assay/process" in instance.get_run_by_id(result.run_id).tags


@pytest.mark.spark
def test_in_s3_no_key_reaches_the_ui_or_the_hosts_spark(bank, bucket, monkeypatch):
    # Only the project knows the key, so the resources can't find it in the environment.
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    monkeypatch.setenv("BANK_SECRET", SECRET)
    with monkeypatch.context() as patch:
        patch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
        move_into_s3(bank.root, f"{bucket}/a b", options={"secret_access_key": "${BANK_SECRET}"})
    theirs = bank.workspace.engine.spark
    definitions = build_definitions(bank.root, prefix="bank", resources={"pyspark": theirs})
    job = definitions.resolve_job_def("bank_pipeline")
    result = job.execute_in_process(asset_selection=[BRONZE, SILVER])

    assert bank.workspace.version("main.default.t_silver").rows == 2
    assert bank.workspace.ops.tracker.count("main.default.t_bronze") > 0
    shown = [definitions.resources, job.get_job_snapshot(), result.all_events]
    of_spark = [theirs.conf.getAll, theirs._jsc.hadoopConfiguration().getPropsWithPrefix("fs.s3a.bucket.")]
    assert SECRET not in str(shown)
    assert bucket.removeprefix("s3://") not in str(of_spark)


@pytest.mark.spark
def test_a_borrowed_spark_is_refused_where_it_would_give_other_results(lake):
    shared = lake.workspace.engine.spark
    with pytest.raises(UnavailableError, match=r"another spark\.sql\.catalogImplementation"):
        borrowed_spark.borrow(shared, {"spark.sql.catalogImplementation": "hive"})
    session = borrowed_spark.borrow(shared, {"spark.driver.memory": "1g"})

    borrowed_spark.require_utc(session)
    zones = shared._jvm.java.util.TimeZone
    zones.setDefault(zones.getTimeZone("Asia/Tokyo"))
    try:
        with pytest.raises(UnavailableError, match="has the time zone Asia/Tokyo"):
            borrowed_spark.require_utc(session)
    finally:
        zones.setDefault(zones.getTimeZone("UTC"))
