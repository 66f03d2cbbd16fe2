"""Ordinary mistakes with the demo's feeds, tables and reports, and what the decision then says."""

import json
import shutil
from datetime import timedelta

import pytest
from deltalake import DeltaTable

from tests.demo.auditing import (
    BOARD,
    DEPOSITS,
    PAYMENTS,
    decided,
    deliver_accounts,
    deliveries,
    do,
    edit_workbook,
    failed,
    found,
    last_day,
    noted,
    outcome,
    run,
)

pytestmark = pytest.mark.spark

PRODUCT_FILE = "products/deposits_report.yaml"
GOLD_FILE = "datasets/deposits.yaml"
METRIC_FILE = "metrics/deposits.yaml"
NORTH = """    north: {rows: "region = 'north'", hide: [average_balance]}\n"""


def alerts(demo):
    lines = [line for file in (demo.root / "alerts").glob("*") for line in file.read_text().splitlines()]
    return [json.loads(line)["event"] for line in lines]


def sign_everything(demo):
    do(demo, "register")
    do(demo, "approve", "deposits@2", "--yes")


def test_the_healthy_demo_has_no_note_on_its_deposits(demo):
    assert noted(demo.workspace.evidence.latest(DEPOSITS).decision) == {}


def test_a_feed_of_header_only_files_is_fresh_over_a_weekend_and_not_for_ten_days(demo, clock):
    for days, failing in ((2, set()), (8, {"operations.freshness"})):
        for _ in range(days):
            deliver_accounts(demo, rows=[])
        clock.advance(days=days)
        assert failed(run(demo)) == failing


def test_a_short_delivery_is_a_note_and_an_alert_until_the_policy_makes_it_block(demo):
    deliver_accounts(demo, rows=deliveries(demo)[-1].read_text().splitlines()[1:3])
    decision = run(demo)
    assert (outcome(decision), "ANOMALY" in noted(decision)) == ("T3 PASS", True)
    decided(demo)
    assert alerts(demo) == ["anomaly"]

    demo.write("governance/policy.yaml", "checks: {operations.volume: {blocking: true}}")
    do(demo, "register")
    assert failed(decided(demo)) == {"operations.volume"}


def test_a_snapshot_of_next_year_is_held(demo):
    last = deliveries(demo, "customers")[-1]
    name = f"customers_{last_day(demo) + timedelta(days=365):%Y%m%d}.csv"
    shutil.copy(last, last.with_name(name))
    decision = run(demo, PAYMENTS)
    assert failed(decision) == {"movement.inventory"}
    assert f"{name} is held" in decision.findings[0].message


def test_a_stray_file_blocks_until_it_is_moved_out(demo):
    stray = demo.write("landing/accounts/minutes.pdf", b"%PDF-1.7")
    assert failed(run(demo)) == {"movement.inventory"}
    stray.unlink()
    assert outcome(run(demo)) == "T3 PASS"


def test_a_file_that_waits_for_its_load_is_not_proven_and_alerts_only_once_it_is_late(demo, clock):
    deliver_accounts(demo)
    decision = decided(demo)
    assert (decision.verdict, found(decision)) == ("NOT_PROVEN", {("LOAD_PENDING", "movement.inventory")})
    assert alerts(demo) == []
    clock.advance(days=3)
    assert "movement.inventory" in failed(decided(demo))
    assert alerts(demo) != []


def test_a_clock_that_ran_fast_for_one_run_spoils_no_later_one(demo, clock):
    clock.advance(days=30, hours=1)
    assert run(demo).verdict != "PASS"
    clock.advance(days=-30, hours=-1)
    assert outcome(run(demo)) == "T3 PASS"


def test_maintenance_of_the_tables_leaves_the_certificate_and_the_report_as_they_are(demo):
    report = (demo.root / BOARD).read_bytes()
    for log in (demo.root / "lakehouse").rglob("_delta_log"):
        DeltaTable(log.parent).optimize.compact()
        DeltaTable(log.parent).vacuum(dry_run=False)
    assert demo.assay("status", DEPOSITS).code == 0
    assert outcome(run(demo)) == "T3 PASS"
    assert (demo.root / BOARD).read_bytes() == report


def test_a_key_that_a_snapshot_repeats_with_other_values_is_a_conflict(demo):
    def repeat_a_branch(workbook):
        key, name, region, opened = next(row for row in workbook.active.values if row[0] == "001")
        workbook.active.append([key, name, "south" if region != "south" else "east", opened])

    edit_workbook(demo.root / "landing/branches/branches.xlsx", repeat_a_branch)
    decision = run(demo)
    assert decision.verdict == "BLOCKED"
    assert ("structure.quarantine", "branches_bronze_to_branches_silver") in {
        (each.check, each.gate) for each in decision.findings
    }


def test_a_lost_row_of_a_replaced_delivery_is_a_finding(demo):
    last = deliveries(demo)[-1]
    (old,) = {
        row[0] for row in demo.rows("accounts_bronze", "_delivery_id _source_file") if row[1] == last.name
    }
    do(demo, "files", "replace", "accounts", last.name, "--reason", "Resent")
    demo.tamper(
        "accounts_bronze",
        lambda rows: [row for row in rows if (row["_delivery_id"], row["_source_row"]) != (old, 2)],
    )
    decision = run(demo)
    assert (decision.verdict, "movement.records" in failed(decision)) == ("BLOCKED", True)

    do(demo, "files", "replace", "accounts", last.name, "--reason", "To mend the loss")
    decision = run(demo)
    assert (outcome(decision), set(noted(decision))) == ("T3 PASS", {"RECORDS_LOST"})


def test_a_deleted_audit_table_is_not_proven_whatever_runs_afterwards(demo):
    shutil.rmtree(demo.root / "lakehouse/_ops/audit")
    assert demo.assay("status").code == 1
    assert found(run(demo)) == {("INPUT_UNRESOLVED", "registration.input")}


def test_a_rebuild_after_bronze_was_lost_passes_and_says_so(demo):
    shutil.rmtree(demo.folder("branches_bronze"))
    demo.run("branches_bronze", rebuild=True)
    decision = run(demo)
    assert (outcome(decision), set(noted(decision))) == ("T3 PASS", {"RECORDS_LOST"})


def hide_a_row(workbook):
    workbook.worksheets[0].row_dimensions[2].hidden = True


def show_thousands_with_a_minus(workbook):
    workbook.worksheets[0]["C2"].number_format = "-#,##0,"


def add_a_false_total(workbook):
    workbook.create_sheet("Total").append(["All deposits", 1])


def edit_about(workbook):
    workbook["About"]["B2"] = "Audited figures"


def test_a_managed_report_is_the_bytes_that_were_published(demo):
    published = (demo.root / BOARD).read_bytes()
    for change in (hide_a_row, show_thousands_with_a_minus, add_a_false_total, edit_about):
        (demo.root / BOARD).write_bytes(published)
        edit_workbook(demo.root / BOARD, change)
        decision = decided(demo)
        assert (outcome(decision), "consumer.figures" in failed(decision)) == ("T2 BLOCKED", True), change
    assert outcome(run(demo)) == "T3 PASS"


def test_a_report_of_another_tool_may_hide_no_figure(demo):
    demo.edit(PRODUCT_FILE, "  audiences:", "  managed: false\n  audiences:")
    do(demo, "register")
    assert outcome(decided(demo)) == "T3 PASS"
    edit_workbook(demo.root / BOARD, hide_a_row)
    assert outcome(decided(demo)) == "T2 BLOCKED"


def test_a_file_that_is_left_of_an_audience_and_an_audience_with_no_rows_are_findings(demo):
    edit_workbook(demo.root / "reports/deposits/north.xlsx", edit_about)
    demo.edit(PRODUCT_FILE, NORTH, """    nord: {rows: "region = 'North'"}\n""")
    do(demo, "register")
    assert failed(run(demo)) == {"consumer.access", "structure.audiences"}

    (demo.root / "reports/deposits/north.xlsx").unlink()
    assert decided(demo).verdict == "NOT_PROVEN"
    demo.edit(PRODUCT_FILE, "'North'\"", "'North'\", allow_empty: true")
    do(demo, "register")
    assert outcome(run(demo)) == "T3 PASS"


def test_a_contracts_tolerance_does_not_cover_counts_and_units_must_agree(demo):
    demo.edit(METRIC_FILE, "version: 2", "version: 2\ntolerance: 100000")
    demo.edit(GOLD_FILE, "count(*)", "count(*) * 5")
    demo.edit(GOLD_FILE, "sum(a.balance), unit: currency", "sum(a.balance), unit: kUSD")
    sign_everything(demo)
    assert failed(run(demo)) == {"consumer.metrics", "consumer.labels", "fidelity.currencies"}
    evidence = demo.workspace.evidence
    results = evidence.bundle(evidence.latest(DEPOSITS)).input.results
    assert {"100000", "0"} <= set(
        next(each for each in results if each.check == "consumer.metrics").parameters.values()
    )


def test_a_sum_in_euros_over_two_currencies_is_a_finding_and_an_advisory_control_a_note(demo):
    demo.edit(GOLD_FILE, "sum(a.balance), unit: currency", "sum(a.balance), unit: EUR")
    demo.edit(GOLD_FILE, "sql: balance >= 0}", "sql: balance < 0, blocking: false}")
    sign_everything(demo)
    decision = run(demo)
    assert "fidelity.currencies" in failed(decision)
    assert "no_negative_deposits" in noted(decision)["CONTROL_FAILED"]
    assert "no_negative_deposits" in do(demo, "explain", DEPOSITS).out
    assert "no_negative_deposits" in (demo.root / f"reports/certificates/{DEPOSITS}.html").read_text()


def test_an_adjustment_that_matches_no_row_stands_in_the_decision_with_its_money(lake):
    money = {"id": "string", "amount": "decimal(18,2)"}
    for name, lines in (("loans", "L1,100.00 / L2,200.00"), ("adjustments", "L1,5.00 / L9,777777.00")):
        lake.bronze(name, money, primary_keys=["id"])
        lake.silver(name, state_model="latest")
        lake.land(f"{name}/a.csv", f"id,amount / {lines}")
    join = {"table": "main.default.adjustments_silver AS a", "condition": "l.id = a.id", "unmatched": "allow"}
    lake.gold("book", "loans_silver AS l", {"total": "sum(l.amount + coalesce(a.amount, 0))"}, joins=[join])
    lake.product("book_report", "book")
    do(lake, "register")

    decision = run(lake, "book_report")
    (removal,) = decision.removals
    assert (outcome(decision), removal.kind, removal.rows) == ("T2 PASS", "unmatched", 1)
    assert removal.gate == "adjustments_silver_to_book_gold"
    assert "777,777.00" in do(lake, "explain").out
