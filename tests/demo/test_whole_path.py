"""The whole path on the synthetic bank, in a folder whose name breaks globs and URLs."""

import asyncio
import json
import os
import sqlite3
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import DeltaTable
from mcp import Client, StdioServerParameters

from medallion_assets.demo import SCENARIOS
from tests.assurance.test_agent import TOOLS, files
from tests.demo.auditing import deposits_by_hand, figures, landed
from tests.lake import assay, delta_table, texts

pytestmark = pytest.mark.spark
HEALTHY = {"deposits_report": "T3 PASS", "payments_report": "T2 CONDITIONAL"}


def tables(root):
    return {log.parent: delta_table(log.parent) for log in sorted((root / "lakehouse").rglob("_delta_log"))}


def test_the_demo_ends_in_one_approved_and_one_conditional_report(first_demo):
    _, said = first_demo
    assert (said.code, said.verdicts) == (0, HEALTHY)
    for decision in said.decisions.values():
        assert Path(decision["bundle"]).is_absolute()
        assert "SYNTHETIC" in decision["labels"]
        assert assay("verify", decision["bundle"]).code == 0


def test_the_deposits_report_holds_what_the_landing_files_say(first_demo):
    root, _ = first_demo
    expected = deposits_by_hand(root)
    assert len(expected) > 4
    assert figures(root, "deposits/board.xlsx") == expected
    assert figures(root, "deposits/north.xlsx") == [row[:4] for row in expected if row[0] == "north"]


def test_the_payments_mart_equals_sql_written_separately(demo):
    database = sqlite3.connect(":memory:")
    quarantined = {row["raw"].split(";")[0] for row in demo.assay("quarantine", "--json").json["rows"]}
    bookings = [
        row
        for row in landed(demo.root, "transactions", delimiter=";")
        if row["Referenz"] not in {"TOTAL", *quarantined}
    ]
    sources = {
        "booking(account, day, cents, currency, channel)": [
            (
                row["Konto"],
                "-".join(row["Valuta"].split(".")[::-1]),
                int(row["Betrag"].replace(".", "").replace(",", "")),
                list(row.values())[5],
                row["Kanal"],
            )
            for row in bookings
        ],
        "account(account, customer)": {
            (row["account_id"], row["customer_id"]) for row in landed(demo.root, "accounts")
        },
        "customer(customer, segment, day)": [
            (row["customer_id"], row["segment"], "".join(filter(str.isdigit, row["file"])))
            for row in landed(demo.root, "customers")
        ],
    }
    for layout, rows in sources.items():
        database.execute(f"CREATE TABLE {layout}")
        database.executemany(
            f"INSERT INTO {layout.partition('(')[0]} VALUES (?{',?' * layout.count(',')})", rows
        )
    separately = """SELECT b.day, c.segment, currency, count(*), printf('%.2f', sum(cents) / 100.0)
        FROM booking b JOIN account USING (account) JOIN customer c USING (customer)
        WHERE channel <> 'fee' AND c.day = max(replace(b.day, '-', ''), (SELECT min(day) FROM customer))
        GROUP BY 1, 2, 3"""
    assert demo.rows("payments_gold", "value_date segment currency payments net_amount") == texts(
        database.execute(separately)
    )


def test_every_table_opens_with_equal_rows_in_spark_and_in_deltalake(demo):
    spark, found = demo.workspace.engine.spark, tables(demo.root)
    assert len(found) == 21
    for path in found:
        by_spark = spark.read.format("delta").load(str(path)).toArrow().to_pylist()
        by_deltalake = pa.table(DeltaTable(path).scan()).to_pylist()
        assert texts([row.values() for row in by_spark]) == texts([row.values() for row in by_deltalake]), (
            path
        )


@pytest.mark.process
def test_a_second_run_changes_no_data_table_and_needs_no_java(demo):
    def versions():
        return {
            path: table.snapshot().pin
            for path, table in tables(demo.root).items()
            if "_ops" not in path.parts
        }

    before, no_java = versions(), os.environ | {"JAVA_HOME": str(demo.root), "ASSAY_PROJECT": str(demo.root)}

    def command(*words):
        return subprocess.run(
            [sys.executable, "-m", "medallion_assets.cli", *words],
            env=no_java,
            capture_output=True,
            text=True,
        )

    for words in (["run"], ["certify"], ["status"]):
        done = command(*words, "--json")
        assert done.returncode == 0, done.stderr
        assert [each["verdict"] for each in json.loads(done.stdout)["decisions"]] == ["PASS", "CONDITIONAL"]
    assert versions() == before

    done = command("run", "--rebuild")
    assert (done.returncode, done.stderr.count("Install Java 17"), "Traceback" in done.stderr) == (
        3,
        1,
        False,
    )


@pytest.mark.parametrize("name", [name for name in SCENARIOS if name not in ("healthy", "month-end")])
def test_each_scenario_shows_what_it_is_meant_to(demo, name):
    scenario = SCENARIOS[name]
    if scenario.after:
        scenario.after(demo.root)
    else:
        for record in (demo.root / "governance/records").iterdir():
            record.unlink()
        scenario.before(demo.workspace, datetime.now(UTC).replace(microsecond=0))
    said = demo.assay("run" if scenario.run_again else "certify", "--json")
    assert (said.code, said.verdicts) == (
        1,
        {product: " ".join(shown) for product, shown in scenario.shows.items()},
    )


def test_a_what_if_stores_nothing_and_shows_the_deadlines(demo):
    before = files(demo.root)
    later = datetime.now(UTC) + timedelta(days=4)
    said = demo.assay("certify", "--as-of", later.isoformat(), "--json")
    assert said.code == 1
    assert "operations.freshness" in {
        finding["check"] for finding in said.decisions["deposits_report"]["findings"]
    }
    assert files(demo.root) == before


def test_status_shows_the_balance_and_the_next_command(demo):
    rows = demo.assay("status", "transactions_bronze", "--json").json["datasets"][0]["balance"]["rows"]
    assert rows["quarantined"] == 4
    assert rows.pop("in") == sum(rows.values())
    assert "Next: assay quarantine list" in demo.assay("status").out
    demo.land("accounts/accounts_20200101.csv", "account_id")
    assert "Next: assay run" in demo.assay("status").out


def test_query_only_reads(demo):
    sql = """WITH g AS (SELECT * FROM main.banking.deposits_gold)
        SELECT min(balance) * 0 AS zero, 'main.banking.x' AS text FROM g"""
    assert demo.assay("query", sql, "--json").json == [{"zero": "0.00", "text": "main.banking.x"}]
    for refused, why in {
        "DELETE FROM main.banking.deposits_gold": "only reads",
        "SELECT 1; SELECT 2": "only reads",
        "SELECT * FROM csv.`assay.yaml`": "no table",
        "SELECT * FROM main.banking.deposit_gold": "Did you mean 'main.banking.deposits_gold'",
        "SELECT nothing FROM ops.tracker": "nothing",
    }.items():
        said = demo.assay("query", refused)
        assert (said.code, why in said.err) == (2, True)


@pytest.mark.process
def test_a_real_client_that_calls_every_tool_of_the_agent_changes_no_file(demo):
    server = StdioServerParameters(
        command=sys.executable, args=["-m", "medallion_assets.cli", "mcp", "-C", str(demo.root)]
    )
    demo.assay("certify")
    before = files(demo.root)

    async def call_all():
        async with Client(server) as client:
            tools = (await client.list_tools()).tools
            arguments = {
                tool.name: dict.fromkeys(tool.input_schema.get("required", ()), "deposits_report")
                for tool in tools
            }
            return {name: await client.call_tool(name, given) for name, given in arguments.items()}

    answers = asyncio.run(call_all())
    assert answers.keys() == TOOLS
    assert [name for name, answer in answers.items() if answer.is_error] == []
    assert "PASS" in json.dumps(answers["what_if"].structured_content)
    assert files(demo.root) == before
