"""Files to Bronze: every row is accounted for."""

import json
import os
from decimal import Decimal

import pytest
from deltalake import DeltaTable
from openpyxl import Workbook

from medallion_assets.sources import file_adapter
from resources.errors import DataError, UsageError
from tests.lake import table, texts

pytestmark = pytest.mark.spark
MONEY = "decimal(18,2)"


def statuses(lake):
    return sorted((each["file"], each["status"]) for each in lake.assay("files", "--json").json["files"])


def test_one_load_takes_odd_files_by_name_and_rejects_only_the_bad_ones(lake, monkeypatch):
    monkeypatch.setattr(file_adapter, "_WORTH_A_TASK", 0)
    lake.bronze("t", {"id": "int", "memo": "string", "debit": MONEY, "credit": MONEY})
    lake.land("t/_a.csv", 'id,memo,debit,credit / 1,"rent ""May"", flat 2",5,0')
    lake.land("t/b[1].csv", 'id,credit,debit,memo / 2,7,0,"ref\\"')
    lake.land("t/b1.csv", 'id;memo;debit;credit / 3;"two\r\nlines";1.234,56;8,00-')
    lake.write("landing/t/c d%20.csv", "id,memo,debit,credit\n4,Žofie,0,0\n".encode("utf-16"))
    lake.land("t/ragged.csv", "id,memo,debit,credit / 5,ok,1,0 / 6 / 7,x,1,0,extra")
    lake.land("t/header only.csv", "id,memo,debit,credit")
    lake.land("t/all bad.csv", "id,memo,debit,credit / x,,1,0")
    lake.write("landing/t/zero.csv", b"")

    outcome = lake.build()["t_bronze"]

    assert lake.rows("t_bronze", "id _source_file _source_row memo debit credit") == texts(
        [
            (1, "_a.csv", 2, 'rent "May", flat 2', "5.00", "0.00"),
            (2, "b[1].csv", 2, "ref\\", "0.00", "7.00"),
            (3, "b1.csv", 2, "two\r\nlines", "1234.56", "-8.00"),
            (4, "c d%20.csv", 2, "Žofie", "0.00", "0.00"),
            (5, "ragged.csv", 2, "ok", "1.00", "0.00"),
        ]
    )
    assert lake.rows("t_bronze_quarantine", "_source_row _raw") == texts([(3, "6"), (4, "7,x,1,0,extra")])
    assert lake.balance("t_bronze") == {"incoming": 7, "published": 5, "quarantined": 2}
    assert [problem.partition(".csv")[0] for problem in outcome.problems] == ["zero", "all bad"]
    assert "row 2: id 'x'" in outcome.problems[1]
    assert lake.failures("t_bronze") == {"movement.inventory": 2, "structure.quarantine": 2}
    assert lake.version("t_bronze").version == 0
    assert DeltaTable(lake.folder("t_bronze")).metadata().configuration["delta.appendOnly"] == "true"

    lake.land("t/zero.csv", "id,memo,debit,credit / 8,,0,0")
    assert lake.assay("files", "withdraw", "t", "all bad.csv", "--reason", "a test file").code == 0
    assert lake.build()["t_bronze"].problems == []
    assert "movement.inventory" not in lake.failures("t_bronze")


def test_a_delivery_is_known_by_its_content_and_a_person_settles_a_changed_one(lake):
    lake.bronze("t", {"day": "date", "what": "string", "amt": MONEY})
    lake.silver("t")
    bus = "day,what,amt / 2024-02-05,BUS,-2.40 / 2024-02-05,BUS,-2.40"
    day = lake.land("t/day.csv", bus)
    lake.land("t/day (1).csv", bus)
    assert "repeat" in lake.build()["t_bronze"].warnings[0]
    assert lake.rows("t_silver", "amt") == table("-2.40 / -2.40")
    assert lake.balance("t_bronze", "amt") == {
        "incoming": Decimal("-9.6"),
        "published": Decimal("-4.8"),
        "repeated": Decimal("-4.8"),
    }

    day = lake.root / "landing/t" / next(name for name, status in statuses(lake) if status == "loaded")
    stat = day.stat()
    day.write_text(day.read_text().replace("2.40", "3.50"))
    os.utime(day, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    held = lake.assay("run")
    assert (held.code, "is held" in held.err, "assay files replace" in held.err) == (1, True, True)
    assert lake.rows("t_bronze", "amt") == table("-2.40 / -2.40")

    assert lake.assay("files", "replace", "t", day.name, "--reason", "fares went up").code == 0
    lake.build()
    assert lake.rows("t_bronze", "amt") == table("-2.40 / -2.40 / -3.50 / -3.50")
    assert lake.rows("t_silver", "amt") == table("-3.50 / -3.50")
    assert lake.balance("t_silver", "amt") == {
        "incoming": Decimal("-11.8"),
        "published": -7,
        "superseded": Decimal("-4.8"),
    }

    assert lake.assay("files", "withdraw", "t", day.name, "--reason", "wrong bank").code == 0
    lake.build()
    assert lake.rows("t_silver", "amt") == []
    assert sorted(status for _, status in statuses(lake)) == ["repeat", "replaced", "withdrawn"]
    reasons = lake.assay("query", "SELECT detail FROM ops.audit WHERE actor <> ''", "--json").json
    assert sorted(row["detail"].rpartition("Reason: ")[2] for row in reasons) == [
        "fares went up",
        "wrong bank",
    ]


@pytest.mark.parametrize(("policy", "expected"), [("replace", "2"), ("new_delivery", "1 / 2")])
def test_changed_file_can_be_settled_by_the_contract(lake, policy, expected):
    lake.bronze("t", {"n": "int"}, changed_file=policy)
    lake.gold("t", "t_bronze", {}, dimensions=["n"])
    for number in (1, 2):
        lake.land("t/day.csv", f"n / {number}")
        lake.build("t_bronze")
    lake.build()
    assert lake.rows("t_gold", "n") == table(expected)


def test_a_half_written_file_waits_for_its_marker_and_a_corrected_sidecar_is_tried_again(lake):
    totals = {"sidecar": ".ctl", "row_count": 1, "sums": {"amt": 2}}
    lake.bronze("t", {"id": "int", "amt": MONEY}, ready_marker=".done", control_totals=totals)
    file = lake.write("landing/t/a.csv", b"id,amt\n1,10.00\n2,2")
    assert "waits" in lake.run()["t_bronze"].warnings[0]
    file.write_bytes(file.read_bytes() + b"50.00\n3,1.00\n")
    lake.write("landing/t/a.csv.done", b"")
    lake.write("landing/t/a.csv.ctl", "4,261.00")
    assert "rejected" in lake.run()["t_bronze"].problems[0]
    lake.write("landing/t/a.csv.ctl", "3,261.00")
    lake.build()
    assert lake.rows("t_bronze", "amt") == table("10.00 / 250.00 / 1.00")


def test_quarantined_rows_name_their_fault_and_are_replayed_once_or_dismissed(lake):
    def contract(amount):
        columns = {"id": "int", "amt": amount, "n": "int", "day": {"type": "date", "format": "dd.MM.yyyy"}}
        lake.bronze("t", columns, primary_keys=["id"], csv_options={"decimal": "."})

    contract(MONEY)
    lake.silver("t")
    file = lake.land(
        "t/a.csv",
        "id,amt,n,day / 1,1.00,1,01.02.2026 / 2,1.235,1,01.02.2026 / 3,1,1.5,01.02.2026"
        " / 4,1,1,31.02.2026 / ,1,1,01.02.2026",
    )
    lake.build()
    listed = lake.assay("quarantine", "list", "--json").json["rows"]
    faults = [
        (row["file"], row["row"], why["column"], why["value"]) for row in listed for why in row["reasons"]
    ]
    assert faults == [
        ("a.csv", 3, "amt", "1.235"),
        ("a.csv", 4, "n", "1.5"),
        ("a.csv", 5, "day", "31.02.2026"),
        ("a.csv", 6, "id", None),
    ]

    file.unlink()
    contract("decimal(18,3)")
    assert "1 row replayed, 3 still fail" in lake.assay("quarantine", "replay", "t", "--reason", "mills").out
    again = lake.assay("quarantine", "replay", "t", "--reason", "mills")
    assert (again.code, "accepts none" in again.err) == (1, True)
    assert lake.assay("quarantine", "dismiss", "t", "--row", 4, "--row", 6, "--reason", "noise").code == 0
    lake.build()
    assert lake.rows("t_silver", "id amt") == table("1,1.000 / 2,1.235")
    assert lake.failures("t_bronze") == {"structure.quarantine": 1}
    assert lake.balance("t_bronze", "amt") == {
        "incoming": Decimal("5.235"),
        "published": Decimal("2.235"),
        "quarantined": 3,
    }

    contract(MONEY)
    refused = lake.run("t_bronze")["t_bronze"]
    assert isinstance(refused, UsageError)
    assert "would change 1 of its values" in str(refused)


GOOD = {
    "id": "1", "ccy": "EUR", "amt": "5", "code": "AB1", "day": "2020-01-01", "iban": "DE89370400440532013000",
    "bic": "DEUTDEFF500", "lei": "5493001KJTIIGC8Y1R12", "isin": "US0378331005", "land": "CZ", "ref": "x",
}  # fmt: skip
BROKEN = [
    ({"rule": "not_null", "column": "code"}, {"code": ""}),
    ({"rule": "accepted_values", "column": "ccy", "values": ["EUR", "ZZZ"]}, {"ccy": "CHF"}),
    ({"rule": "range", "column": "amt", "min": "0.005", "max": 10}, {"amt": "0"}),
    ({"rule": "pattern", "column": "code", "pattern": r"[A-Z]+\d"}, {"code": "A1x"}),
    ({"rule": "length", "column": "code", "max": 3}, {"code": "ABC1"}),
    ({"rule": "not_in_future", "column": "day"}, {"day": "2999-01-01"}),
    ({"rule": "references", "column": "ref", "table": "main.default.other_bronze"}, {"ref": "it's"}),
    ({"rule": "expression", "name": "not_seven", "sql": "amt <> 7 -- unlucky"}, {"amt": "7"}),
    ({"rule": "iban", "column": "iban"}, {"iban": "DE88370400440532013000"}),
    ({"rule": "bic", "column": "bic"}, {"bic": "DEUTZZFF"}),
    ({"rule": "lei", "column": "lei"}, {"lei": "5493001KJTIIGC8Y1R13"}),
    ({"rule": "isin", "column": "isin"}, {"isin": "US0378331006"}),
    ({"rule": "currency", "column": "ccy"}, {"ccy": "ZZZ"}),
    ({"rule": "country", "column": "land"}, {"land": "UK"}),
]


def test_each_rule_quarantines_the_row_that_breaks_it_and_lets_null_pass(lake):
    lake.bronze("other", {}, format="static", static_options={"rows": [{"ref": "x"}]}, primary_keys=["ref"])
    rules = [*(rule for rule, _ in BROKEN), {"rule": "unique", "column": "id"}]
    lake.bronze("t", dict.fromkeys(GOOD, "string") | {"amt": MONEY, "day": "date"}, quality=rules)
    rows = [GOOD | change | {"id": str(number)} for number, (_, change) in enumerate(BROKEN, 10)]
    rows += [GOOD, dict.fromkeys(GOOD, "") | {"code": "A1"}, GOOD | {"id": "2"}, GOOD | {"id": "2"}]
    lake.land("t/a.csv", " / ".join([",".join(GOOD), *(",".join(row.values()) for row in rows)]))
    lake.build()

    assert lake.rows("t_bronze", "id code") == table("1,AB1 / ,A1")
    broken = [
        [why["reason"].rpartition("(")[2][:-1] for why in row["reasons"]]
        for row in lake.assay("quarantine", "--json").json["rows"]
    ]
    labels = [[rule.get("name") or f"{rule['rule']}_{rule['column']}"] for rule, _ in BROKEN]
    assert broken == [*labels, ["unique_id"], ["unique_id"]]


def test_passed_and_failed_add_up_and_a_rule_can_warn_or_reject(lake):
    rules = [
        {"rule": "currency", "column": "ccy", "nulls": "fail", "on_failure": "warn"},
        {"rule": "range", "column": "amt", "min": 0, "on_failure": "reject"},
        {"rule": "row_count", "max": 4},
        {"rule": "length", "column": "ccy", "max": 3},
    ]
    lake.bronze("t", {"ccy": "string", "amt": "int"}, quality=rules, max_quarantined="40%")
    lake.land("t/good.csv", "ccy,amt / EUR,1 / ,1 / EUR,")
    lake.land("t/negative.csv", "ccy,amt / EUR,1 / EUR,2 / EUR,-1")
    lake.land("t/long.csv", "ccy,amt" + " / EUR,1" * 5)
    lake.land("t/poor.csv", "ccy,amt / EURO,1 / EUR,1")
    outcome = lake.build()["t_bronze"]

    rules = {
        each.check: (each.observed, each.examined) for each in lake.evidence("t_bronze").balanced.details
    }
    assert rules == {"rule.currency_ccy": (1, 3), "rule.range_amt": (0, 3), "rule.length_ccy": (0, 3)}
    assert len(lake.rows("t_bronze", "ccy")) == 3
    assert outcome.warnings == ["good.csv: 1 row breaks the rule currency_ccy."]
    for problem, cause in zip(
        outcome.problems, ("has 5 rows", "row 4: amt '-1'", "max_quarantined"), strict=True
    ):
        assert cause in problem

    lake.edit("datasets/t_bronze.yaml", "max: 4", "max: 5")
    assert len(lake.build()["t_bronze"].problems) == 2


def test_a_journal_loads_whole_or_not_at_all_and_rows_that_are_not_data_are_counted(lake):
    rules = [
        {"rule": "balanced", "group_by": "entry", "debit": "dr", "credit": "cr"},
        {"rule": "currency", "column": "ccy"},
    ]
    columns = {"entry": "int", "ccy": "string", "dr": MONEY, "cr": MONEY}
    lake.bronze("t", columns, quality=rules, skip_rows_where="entry = 'Balance'")
    lake.land(
        "t/a.csv",
        "entry,ccy,dr,cr / 1,EUR,5, / 1,EUR,,5 / 2,EUR,5, / 2,EUR,,4 / 3,EUR,1, / 3,???,,1 / Balance,,11,10",
    )
    lake.build()
    assert lake.rows("t_bronze", "entry") == table("1 / 1")
    assert lake.balance("t_bronze") == {"incoming": 7, "published": 2, "quarantined": 4, "filtered": 1}
    assert lake.balance("t_bronze", "dr") == {
        "incoming": 22,
        "published": 5,
        "quarantined": 6,
        "filtered": 11,
    }


def test_the_schema_modes_reject_add_or_rescue_a_new_column(lake):
    for mode in ("strict", "additive", "rescue"):
        lake.bronze(mode, {"id": "int"}, landing_path="landing/t", schema_mode=mode, primary_keys=["id"])
    lake.silver("additive", state_model="latest")
    lake.land("t/a.csv", "id / 1")
    lake.build("additive")
    lake.land("t/b.csv", "ID,New Thing / 2,007")
    lake.land("t/keyless.csv", "other,thing / 3,4")
    outcomes = lake.build()

    assert [len(outcomes[f"{mode}_bronze"].problems) for mode in ("strict", "additive", "rescue")] == [
        2,
        1,
        1,
    ]
    assert lake.rows("additive_silver", "id new_thing") == table("1, / 2,007")
    assert [json.loads(rescued or "null") for _, rescued in lake.rows("rescue_bronze", "id _rescued")] == [
        None,
        {"new_thing": "007"},
    ]


def test_a_workbook_loads_straight_to_silver_and_names_its_error_cell(lake):
    book = Workbook()
    for row in (["key", "amt"], [400000000017, 5], [400000000018, "#REF!"], ["00042", None]):
        book.active.append(row)
    book.save(lake.write("landing/t/a.xlsx", b""))
    contract = {
        "format": "xlsx",
        "landing_path": "landing/t",
        "primary_keys": ["key"],
        "columns": {"key": "string", "amt": MONEY},
    }
    lake.write(
        "datasets/t.yaml",
        {"contract": contract, "target": {"stage": "silver", "dataset_name": "t", "state_model": "latest"}},
    )
    lake.build()
    assert lake.rows("t_silver", "key amt _source_file") == table("400000000017,5.00,a.xlsx / 00042,,a.xlsx")
    (row,) = lake.assay(
        "query", "SELECT _reasons[0].reason AS why FROM main.default.t_silver_quarantine", "--json"
    ).json
    assert "B3" in row["why"]


def test_tables_and_views_that_assay_does_not_manage_are_sources_too(lake):
    spark = lake.workspace.engine.spark
    outside = spark.createDataFrame(
        [("1", "1.50", "EUR"), ("2", "1.235", "CHF")], "id string, amt string, ccy string"
    )
    outside.write.format("delta").partitionBy("ccy").save(str(lake.root / "outside"))
    outside.createOrReplaceTempView("outside_view")
    for name, source in (("path", "./outside"), ("view", "outside_view")):
        options = {"format": "table", "table_options": {"source_table": source}, "landing_path": None}
        lake.bronze(name, {"id": "int", "amt": MONEY, "ccy": "string"}, **options)
    lake.silver("path")
    lake.build()
    assert (
        lake.rows("path_silver", "id amt ccy")
        == lake.rows("view_bronze", "id amt ccy")
        == table("1,1.50,EUR")
    )
    assert lake.balance("view_bronze") == {"incoming": 2, "published": 1, "quarantined": 1}
    assert {outcome.summary for outcome in lake.build().values()} == {"up to date"}

    outside.limit(1).selectExpr("'3' AS id", "amt", "ccy").write.format("delta").mode("append").save(
        str(lake.root / "outside")
    )
    lake.build("path")
    assert lake.rows("path_silver", "id") == table("1 / 3")


def test_nested_values_and_microseconds_of_a_table_count_like_any_other(lake):
    def deliver(*rows):
        names = "id, seq, list, tags, at"
        frame = lake.workspace.engine.sql(f"SELECT * FROM VALUES {', '.join(rows)} AS t({names})")
        frame.write.format("delta").mode("overwrite").save(str(lake.root / "outside"))
        lake.build()

    options = {"format": "table", "table_options": {"source_table": "./outside"}, "landing_path": None}
    options |= {"primary_keys": ["id"], "changed_file": "new_delivery"}
    lake.bronze("t", {"id": "int", "seq": "int"}, schema_mode="additive", **options)
    lake.bronze("r", {"id": "int", "seq": "int"}, schema_mode="rescue", **options)
    lake.silver("t", state_model="scd2", sequence_by="seq", tracked_columns=["list", "tags"])
    at = "TIMESTAMP '2026-01-01 00:00:00.000001'"
    deliver(*(f"({key}, 1, array(NULL, 1), map('a', {at}), {at})" for key in (1, 2, 3)))
    assert all("00.000001Z" in text.partition('"at"')[2] for (text,) in lake.rows("r_bronze", "_rescued"))
    deliver(
        f"(1, 1, array(1, NULL), map('a', {at}), {at})",
        f"(2, 2, array(NULL, 1), map('a', {at} + INTERVAL 1 MICROSECOND), {at})",
        f"(3, 2, array(NULL, 1), map('a', {at}), {at})",
    )
    assert lake.rows("t_silver", "id _valid_from _valid_to") == table("2,1,2 / 2,2, / 3,1,")
    assert len(lake.rows("t_silver_quarantine", "_source_row")) == 2

    lake.tamper("t_silver", lambda rows: rows[0]["list"].reverse())
    assert "movement.content" in lake.failures("t_silver")


def test_a_source_that_is_misspelt_or_a_table_that_was_deleted_is_not_taken_for_empty(lake):
    lake.bronze("t", {"n": "int"})
    assert "landing/t does not exist" in str(lake.run()["t_bronze"])
    lake.land("t/a.csv", "n / 1")
    lake.build()
    lake.folder("t_bronze").rename(lake.root / "gone")
    assert isinstance(lake.run()["t_bronze"], DataError)
    lake.build(rebuild=True)
    assert lake.rows("t_bronze", "n") == table("1")
