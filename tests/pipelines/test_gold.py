"""Gold is audited before it is published, and nothing gets past a failed gate."""

import csv
import json
import shutil
import sqlite3
from decimal import Decimal

import pytest
from deltalake import DeltaTable

from medallion_assets.pipelines.writers import gold_writer
from resources.errors import DataError, RefusedError
from tests.lake import Lake, samples, table, texts

pytestmark = pytest.mark.spark
BRANCHES = {"table": "main.default.branches_silver AS b", "condition": "a.branch = b.branch"}
TOTAL = {"total": "sum(a.amt)"}


@pytest.fixture(scope="module")
def silver(tmp_path_factory):
    lake = Lake(tmp_path_factory.mktemp("silver"))
    columns = {
        "id": "int",
        "seq": "int",
        "branch": "string",
        "ccy": "string",
        "amt": "decimal(18,2)",
        "fee": "int",
    }
    lake.bronze("accounts", columns, primary_keys=["id"])
    lake.silver("accounts", state_model="scd2", sequence_by="seq")
    lake.land(
        "accounts/a.csv",
        "id,seq,branch,ccy,amt,fee / 1,1,N,EUR,500,1 / 1,2,N,EUR,900,1 / 1,3,N,EUR,10,1"
        " / 2,1,S,EUR,20, / 3,1,X,CHF,5,2",
    )
    lake.bronze("branches", {"id": "int", "branch": "string", "region": "string"})
    lake.silver("branches")
    lake.land("branches/a.csv", "id,branch,region / 1,N,north / 2,S,south / 3,S,old")
    lake.build()
    return lake


@pytest.fixture
def bank(silver, tmp_path):
    return Lake(shutil.copytree(silver.root, tmp_path / "bank"))


def test_gold_takes_current_rows_counts_what_it_leaves_out_and_describes_itself(bank):
    bank.write(
        "assay.yaml", {"shared_measures": [{"name": "accounts", "expression": "count(*)", "unit": "count"}]}
    )
    join = BRANCHES | {"condition": "a.branch = b.branch AND b.id < 3", "type": "inner", "unmatched": "allow"}
    measures = TOTAL | {
        "mean": {"ratio": ["total", "accounts"], "scale": 1},
        "big": "sum(CASE WHEN a.amt > 15 THEN a.amt END)",
    }
    bank.gold(
        "g",
        "accounts_silver AS a",
        measures,
        joins=[join],
        dimensions=["a.ccy"],
        filters=["a.id <> 2"],
        measure_refs=["accounts"],
    )
    bank.gold("all", "accounts_silver AS a", TOTAL | {"ids": "count(DISTINCT a.id)"}, history="all")
    then = {"table": "main.default.accounts_silver AS a", "condition": "a.id = 1", "as_of": "b.id"}
    bank.gold("then", "branches_silver AS b", {"amt": "max(a.amt)"}, joins=[then], dimensions=["b.id"])
    bank.build()

    assert bank.rows("g_gold", "ccy total accounts mean big") == table("EUR,10.00,1,10.0,")
    assert bank.rows("all_gold", "total ids") == table("1435.00,3")
    assert bank.rows("then_gold", "id amt") == table("1,500.00 / 2,900.00 / 3,10.00")
    assert bank.balance("g_gold", "amt") == {"incoming": 35, "published": 10, "filtered": 25}
    losses = [
        (each.observed, each.samples)
        for each in bank.evidence("g_gold").balanced.details
        if "loss" in each.check
    ]
    assert losses == [(1, ("amt: 5.00",)), (1, ("amt: 20.00",))]
    properties = DeltaTable(bank.folder("g_gold")).metadata().configuration
    assert json.loads(properties["assay.measures"])[0]["unit"] == "count"
    assert json.loads(properties["assay.upstream_versions"])["main.default.accounts_silver"]["version"] == 0


def test_a_join_that_drops_one_row_and_doubles_another_is_blocked_and_gold_stays(bank):
    bank.gold("g", "accounts_silver AS a", TOTAL)
    bank.product("p", "g")
    bank.assay("register")
    bank.build()
    before = bank.version("g_gold")
    bank.gold("g", "accounts_silver AS a", TOTAL, joins=[BRANCHES | {"type": "inner"}])
    bank.assay("register")

    said = bank.assay("run", "--json")

    assert (said.code, said.verdicts, bank.version("g_gold")) == (1, {"p": "T1 BLOCKED"}, before)
    assert "The join to main.default.branches_silver is declared many_to_one" in said.err
    failed = {
        finding["check"] for finding in said.decisions["p"]["findings"] if finding["verdict"] == "BLOCKED"
    }
    assert failed == {"fidelity.cardinality", "fidelity.coverage", "movement.balance"}
    stored = "SELECT DISTINCT control FROM ops.reconciliation WHERE status = 'fail'"
    assert {row["control"] for row in bank.assay("query", stored, "--json").json} == failed


def test_declared_fan_out_balances_and_a_false_declaration_is_caught(bank):
    many = BRANCHES | {"cardinality": "one_to_many", "unmatched": "allow"}
    bank.gold(
        "many", "accounts_silver AS a", {"n": "count(b.id)", "ids": "count(DISTINCT a.id)"}, joins=[many]
    )
    back = {
        "table": "main.default.accounts_silver AS a",
        "condition": "a.branch = b.branch",
        "cardinality": "one_to_one",
    }
    bank.gold("one", "branches_silver AS b", TOTAL, joins=[back])
    outcomes = bank.run()
    assert bank.rows("many_gold", "n ids") == table("3,3")
    assert bank.balance("many_gold", "amt") == {"incoming": 35, "published": 35}
    assert isinstance(outcomes["one_gold"], RefusedError)
    assert bank.failures("one_gold") == {"fidelity.cardinality": 1}


def test_a_null_in_a_sum_and_a_users_own_control_stop_publication(bank):
    bank.gold("nulls", "accounts_silver AS a", {"fees": "sum(a.fee)"})
    controls = [
        {"name": "ties", "source": "sum(a.amt) + 1", "target": "sum(total)", "tolerance": 1},
        {"name": "large", "sql": "total > 10"},
    ]
    bank.gold("own", "accounts_silver AS a", TOTAL, dimensions=["a.ccy"], controls=controls)
    allowed = TOTAL | {"fees": {"expression": "sum(a.fee)", "nulls": "allow"}}
    bank.gold(
        "lenient",
        "accounts_silver AS a",
        allowed,
        dimensions=["a.ccy"],
        controls=[controls[1] | {"blocking": False}],
    )
    outcomes = bank.run()
    assert (bank.failures("nulls_gold"), bank.failures("own_gold")) == (
        {"fidelity.null_inputs": 1},
        {"fidelity.controls": 1},
    )
    summary = next(each for each in bank.evidence("own_gold").controls if each.check == "fidelity.controls")
    assert summary.parameters["tolerance.ties"] == "1"
    assert "These controls fail: large." in str(outcomes["own_gold"])
    assert bank.table("own_gold").snapshot() is None
    assert outcomes["lenient_gold"].warnings == ["control.large is 1: Rows do not meet the condition."]


def test_the_audit_catches_a_stage_that_calculates_wrongly_and_names_both_groups(bank, monkeypatch):
    right = gold_writer.query
    wrong = "SELECT if(ccy = 'CHF', 'GBP', ccy) AS ccy, n + if(ccy = 'EUR', 1, 0) AS n FROM ({})"
    monkeypatch.setattr(gold_writer, "query", lambda bound: wrong.format(right(bound)))
    bank.gold("g", "accounts_silver AS a", {"n": "count(*)"}, dimensions=["a.ccy"])
    said = str(bank.run()["g_gold"])
    assert all(
        line in said
        for line in ("ccy=CHF: only in the source", "ccy=GBP: only in Gold", "ccy=EUR: n is 3 for 2")
    )
    assert bank.failures("g_gold") == {"fidelity.groups": 2, "fidelity.measures": 1, "fidelity.windows": 1}


def test_a_view_reads_the_versions_that_last_passed(bank):
    bank.gold(
        "v",
        "accounts_silver AS a",
        {"fees": "sum(a.fee)"},
        filters=["a.id <> 2"],
        dimensions=["a.ccy"],
        materialization="view",
    )
    bank.gold("over", "v_gold AS v", {"fees": "sum(v.fees)"})
    bank.build()
    bank.land("accounts/b.csv", "id,seq,branch,ccy,amt,fee / 4,1,N,EUR,1, / 5,1,N,EUR,1,7")
    assert isinstance(bank.run()["v_gold"], RefusedError)
    assert bank.assay("query", "SELECT sum(v.fees) AS fees FROM main.default.v_gold v", "--json").json == [
        {"fees": 3}
    ]
    assert bank.rows("over_gold", "fees") == table("3")


def test_no_selection_lets_data_past_a_silver_table_that_fails_its_gate(bank):
    bank.gold("g", "accounts_silver AS a", TOTAL, dimensions=["a.id"])
    bank.build()
    before = bank.version("g_gold")

    def swap(rows):
        one, other = (row for row in rows if row["id"] > 1)
        one["amt"], other["amt"] = other["amt"], one["amt"]

    bank.tamper("accounts_silver", swap)
    for selection in ((), ("g_gold",), ("g_gold", "--rebuild")):
        said = bank.assay("run", *selection)
        assert (said.code, bank.version("g_gold")) == (1, before)
        assert "movement.content is 2" in said.err
    assert "main.default.accounts_silver is not promoted" in said.err
    assert bank.assay("run", "--rebuild", "accounts_silver+").code == 0
    assert bank.rows("g_gold", "id total") == table("1,10.00 / 2,20.00 / 3,5.00")


SPEC_EXAMPLES = """
contract:
  source_id: customer_accounts
  source_system: bank_feed
  format: csv
  landing_path: landing/customer_accounts
  primary_keys: [account_id]
target:
  catalog: main
  schema: banking
  dataset_name: customer_accounts
  stage: bronze
---
contract:
  format: table
  landing_path: main.banking.customer_accounts_bronze
  table_options:
    source_table: main.banking.customer_accounts_bronze
target:
  stage: silver
  state_model: scd2
---
semantic_spec:
  name: customer_accounts_summary
  source_table: main.banking.customer_accounts_silver AS accounts
  shared_measures:
    - name: total_amount
      expression: sum(accounts.amount)
  measure_refs: [total_amount]
  materialization: table
"""


def test_a_contract_with_no_columns_runs_and_a_sum_over_text_is_decimal_or_fails(lake):
    lake.write("datasets/accounts.yaml", SPEC_EXAMPLES)
    lake.land("customer_accounts/a.csv", "account_id,amount / 1,0.1 / 2,5")
    lake.land("customer_accounts/b.csv", "account_id,amount / 2,0.20")
    lake.build()
    assert lake.rows("customer_accounts_summary_gold", "total_amount") == table("0.30")
    lake.land("customer_accounts/c.csv", "account_id,amount / 3,1e3")
    failed = lake.run()["customer_accounts_summary_gold"]
    assert isinstance(failed, DataError)
    assert "not a plain number" in str(failed)


def test_jaffle_shop_reaches_a_certified_report_with_yaml_alone(lake):
    database = sqlite3.connect(":memory:")
    for name, columns in {
        "customers": {"id": "int", "first_name": "string", "last_name": "string"},
        "orders": {"id": "int", "user_id": "int", "order_date": "date", "status": "string"},
        "payments": {"id": "int", "order_id": "int", "payment_method": "string", "amount": "decimal(18,0)"},
    }.items():
        file = samples() / "jaffle_shop" / f"raw_{name}.csv"
        lake.bronze(name, columns, landing_path=str(file), primary_keys=["id"])
        lake.silver(name, state_model="latest")
        database.execute(f"CREATE TABLE {name} ({', '.join(columns)})")
        database.executemany(
            f"INSERT INTO {name} VALUES ({','.join('?' * len(columns))})",
            list(csv.reader(file.read_text().splitlines()))[1:],
        )
    joins = [
        {"table": "main.default.orders_silver AS o", "condition": "p.order_id = o.id"},
        {"table": "main.default.customers_silver AS c", "condition": "o.user_id = c.id"},
    ]
    measures = {"revenue": "sum(p.amount)", "customers": "count(DISTINCT c.id)"}
    lake.gold(
        "revenue", "payments_silver AS p", measures, joins=joins, dimensions=["o.status", "p.payment_method"]
    )
    lake.product("revenue_report", "revenue")
    assert lake.assay("register").code == 0

    said = lake.assay("run", "--json")

    assert (said.code, said.verdicts) == (0, {"revenue_report": "T2 PASS"})
    found = lake.rows("revenue_gold", "status payment_method revenue customers")
    assert sum(Decimal(row[2]) for row in found) == 167200
    separately = """SELECT status, payment_method, sum(CAST(amount AS INTEGER)), count(DISTINCT user_id)
        FROM payments, orders WHERE order_id = orders.id GROUP BY 1, 2"""
    assert found == texts(database.execute(separately))
