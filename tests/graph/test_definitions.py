"""The Dagster graph of the synthetic bank, with no Spark."""

import json
import shutil
from datetime import date

import pytest
from dagster import AssetKey, DagsterInstance, build_sensor_context

import fixtures
from medallion_assets.graph import build_definitions
from tests.assurance.bank import DEPOSITS, PAYMENTS, Bank
from tests.lake import Lake

pytestmark = pytest.mark.project


@pytest.fixture
def bank(tmp_path):
    fixtures.create(tmp_path, date(2026, 3, 2))
    return Lake(tmp_path)


def tick(definitions, name, cursor=None):
    context = build_sensor_context(
        instance=DagsterInstance.ephemeral(), definitions=definitions, cursor=cursor
    )
    return definitions.resolve_sensor_def(name).evaluate_tick(context)


def test_the_graph_has_its_keys_edges_owners_and_checks(bank):
    graph = build_definitions(bank.root).resolve_asset_graph()

    def short(key):
        return key.to_user_string().replace("main/banking/", "")

    edges = {short(node.key): sorted(map(short, node.parent_keys)) for node in graph.asset_nodes}
    sources = ("accounts", "branches", "customers", "transactions")
    assert edges == {
        **{f"landing/{name}": [] for name in sources},
        **{f"{name}_bronze": [f"landing/{name}"] for name in sources},
        **{f"{name}_silver": [f"{name}_bronze"] for name in sources},
        "deposits_gold": ["accounts_silver", "branches_silver"],
        "payments_gold": ["accounts_silver", "customers_silver", "transactions_silver"],
        **{f"report/{name}_report": [f"{name}_gold"] for name in ("deposits", "payments")},
        **{f"certificate/{name}_report": [f"report/{name}_report"] for name in ("deposits", "payments")},
    }
    silver = graph.get(AssetKey(["main", "banking", "customers_silver"]))
    assert (silver.owners, silver.group_name) == (["team:customer_data"], "silver")
    assert {key.name for key in silver.check_keys} == {
        "registration",
        "structure",
        "movement",
        "fidelity",
        "operations",
    }
    freshness = graph.get(AssetKey(["landing", "main", "banking", "customers"])).freshness_policy
    assert (freshness.deadline_cron, freshness.timezone) == ("0 7 * * *", "Europe/Berlin")
    assert silver.freshness_policy is None
    certificate = {key.name for key in graph.get(AssetKey(["certificate", "deposits_report"])).check_keys}
    assert len(certificate) == 8
    assert {"verdict", "landing_to_accounts_bronze", "deposits_gold_to_report"} < certificate


def test_schedules_come_from_the_settings_and_there_is_a_daily_one_without(bank):
    def schedules():
        found = build_definitions(bank.root).get_repository_def().schedule_defs
        return {each.name: (each.cron_schedule, each.execution_timezone) for each in found}

    bank.write(
        "assay.yaml",
        {
            "schedules": [
                {
                    "name": "noon",
                    "cron": "0 12 * * 1-5",
                    "timezone": "Asia/Tokyo",
                    "select": "deposits_report",
                }
            ]
        },
    )
    assert schedules() == {"noon": ("0 12 * * 1-5", "Asia/Tokyo")}
    (bank.root / "assay.yaml").unlink()
    assert schedules() == {"daily": ("0 6 * * *", "UTC")}


def test_the_landing_sensor_lets_files_settle_and_retries_a_bounded_number_of_times(bank):
    assert tick(build_definitions(bank.root), "landing").skip_message == "Files are still being written."
    bank.write("assay.yaml", {"sensors": {"settle_seconds": 0}})
    definitions, cursor, attempts = build_definitions(bank.root), None, []
    for _ in range(5):
        result = tick(definitions, "landing", cursor)
        cursor = result.cursor
        attempts += [request.tags["assay/attempt"] for request in result.run_requests]
    assert attempts == ["1", "2", "3"]
    bank.land("accounts/accounts_20260303.csv", "account_id")
    assert json.loads(tick(definitions, "landing", cursor).cursor)[1] == 1


def test_the_recertification_sensor_asks_for_a_decision_when_an_exception_runs_out(
    tmp_path, monkeypatch, clock
):
    bank = Bank.demo(tmp_path, monkeypatch)
    # These tables were not loaded from the files, which would count as waiting.
    shutil.rmtree(tmp_path / "landing")
    next((tmp_path / "governance/records").glob("exception-*")).unlink()
    scope = ("--check", "structure.quarantine", "--gate", "landing_to_transactions_bronze", "--bound", 4)
    bank.assay("exception", PAYMENTS, *scope, "--reason", "r", "--remediation", "m", "--for", "10m", "--yes")
    bank.tick()
    bank.certify(DEPOSITS)
    bank.certify(PAYMENTS)
    definitions = build_definitions(tmp_path)
    assert tick(definitions, "recertification").skip_message == "Nothing has changed."

    clock.advance(minutes=10)

    (request,) = tick(definitions, "recertification").run_requests
    assert request.asset_selection == [AssetKey(["certificate", PAYMENTS])]
    assert request.tags["assay/trigger.deadline"] == "true"


def test_a_graph_that_is_older_than_the_yaml_refuses_to_run(bank):
    definitions = build_definitions(bank.root)
    bank.bronze("new", {"n": "int"})
    result = definitions.resolve_job_def("pipeline").execute_in_process(raise_on_error=False)
    assert not result.success
    assert "Reload the definitions" in result.get_step_failure_events()[0].step_failure_data.error.message
    assert "Reload the definitions" in tick(definitions, "landing").skip_message
    assert not (bank.root / "lakehouse/main").exists()


@pytest.mark.spark
def test_a_sensors_run_that_fails_for_a_passing_reason_loads_the_file_once(lake):
    lake.write("assay.yaml", {"sensors": {"settle_seconds": 0}})
    lake.bronze("t", {"n": "int"})
    lake.silver("t")
    lake.gold("t", "t_silver AS a", {"total": "sum(a.n)"})
    lake.land("t/a.csv", "n / 1")
    obstacle = lake.write("lakehouse/_scratch", b"a file, where a folder should be")
    definitions, cursor, runs = build_definitions(lake.root), None, []
    for _ in range(4):
        result = tick(definitions, "landing", cursor)
        cursor = result.cursor
        for request in result.run_requests:
            job = definitions.resolve_job_def("pipeline")
            runs.append(
                job.execute_in_process(
                    asset_selection=request.asset_selection, tags=request.tags, raise_on_error=False
                )
            )
            obstacle.unlink() if obstacle.is_file() else None
    assert [run.success for run in runs] == [False, True]
    assert lake.rows("t_bronze", "n") == [("1",)]
    facts = runs[1].get_asset_materialization_events()[-1].materialization.metadata
    (origin,) = facts["dagster/column_lineage"].value.deps_by_column["total"]
    assert (origin.asset_key.path[-1], origin.column_name, facts["dagster/row_count"].value) == (
        "t_silver",
        "n",
        1,
    )
    assert list(facts["balance"].records[0].data.values()) == ["rows", "1", "1", "0", "0", "0", "0"]
