"""Histories that break other tools. Each case is a key of its own, so that many share a run."""

from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest
from deltalake import DeltaTable

from resources.errors import RefusedError
from tests.lake import Lake, table

pytestmark = pytest.mark.spark

# Three deliveries of `value,sequence,op`; the versions as `value,from,to`; the latest value.
CASES = {
    "three values as three files": (["500,1,U", "900,2,U", "500,3,U"], "500,1,2 / 900,2,3 / 500,3,", "500"),
    "three values as one file": (
        ["500,3,U / 500,1,U / 900,2,U", "", ""],
        "500,1,2 / 900,2,3 / 500,3,",
        "500",
    ),
    "null and back": ([",1,U", "BB,2,U", ",3,U"], ",1,2 / BB,2,3 / ,3,", None),
    "twice in one batch": (["a,900,U / b,905,U", "c,1000,U", ""], "a,900,905 / b,905,1000 / c,1000,", "c"),
    "a late change": (["A,1,U", "A,20,U", "B,10,U"], "A,1,10 / B,10,20 / A,20,", "A"),
    "a late change before a delete": (["a,17,U", ",20,D", "b,18,U"], "a,17,18 / b,18,20", "absent"),
    "a delete that comes first": ([",20,D", "a,17,U", ""], "a,17,20", "absent"),
    "a return": (["a,1,U", "a,2,D", "a,3,U"], "a,1,2 / a,3,", "a"),
    "an exact repeat": (["a,1,U", "a,1,U", "a,1,U"], "a,1,", "a"),
    "a conflict": (["5,900,U", "6,900,U", ""], "", "absent"),
}


@pytest.fixture(scope="module")
def feed(tmp_path_factory):
    lake = Lake(tmp_path_factory.mktemp("feed"))
    lake.bronze("t", {"key": "string", "value": "string", "seq": "int", "op": "string"})
    for model in ("scd2", "latest"):
        lake.silver(
            model,
            "t",
            {"primary_keys": ["key"]},
            state_model=model,
            sequence_by="seq",
            delete_when="op = 'D'",
        )
    for day in range(3):
        rows = [
            f"{key},{row}" for key, (files, _, _) in CASES.items() for row in files[day].split(" / ") if row
        ]
        lake.land(f"t/{day}.csv", " / ".join(["key,value,seq,op", *rows, f",no key,{day},U"]))
        lake.build()
    return lake


@pytest.mark.parametrize("case", CASES)
def test_a_change_feed_gives_the_right_history(feed, case):
    _, versions, latest = CASES[case]
    assert [
        row[1:] for row in feed.rows("scd2_silver", "key value _valid_from _valid_to") if row[0] == case
    ] == table(versions)
    assert dict(feed.rows("latest_silver", "key value")).get(case, "absent") == latest


def test_conflicts_and_null_keys_are_quarantined_and_every_row_is_accounted_for(feed):
    assert feed.rows("scd2_silver_quarantine", "_source_file") == table(
        "0.csv / 0.csv / 1.csv / 1.csv / 2.csv"
    )
    assert feed.balance("scd2_silver") == {
        "incoming": 31,
        "published": 21,
        "quarantined": 5,
        "repeated": 2,
        "superseded": 3,
    }
    assert feed.failures("scd2_silver") == {"structure.quarantine": 5}


def test_a_run_merges_only_what_differs_and_a_delivery_that_changes_nothing_is_applied(feed):
    last = next(iter(DeltaTable(feed.folder("latest_silver")).history(1)))
    assert (last["operation"], last["operationMetrics"]["numSourceRows"]) == ("MERGE", "3")
    files = feed.table("latest_silver").snapshot().files
    feed.land("t/3.csv", "key,value,seq,op / a return,a,1,U")
    assert feed.build("+latest_silver")["latest_silver"].summary == "no rows changed"
    assert feed.table("latest_silver").snapshot().files == files
    assert feed.build("+latest_silver")["latest_silver"].summary == "up to date"


def test_a_replacement_settles_a_conflict(lake):
    lake.bronze(
        "t", {"key": "string", "value": "int", "seq": "int"}, primary_keys=["key"], changed_file="replace"
    )
    lake.silver("t", state_model="latest", sequence_by="seq")
    lake.land("t/a.csv", "key,value,seq / K1,5,9")
    lake.land("t/b.csv", "key,value,seq / K1,6,9")
    lake.build()
    assert lake.rows("t_silver", "value") == []
    lake.land("t/b.csv", "key,value,seq / K1,6,10")
    lake.build()
    assert (lake.rows("t_silver", "value"), lake.rows("t_silver_quarantine", "_raw")) == (table("6"), [])


def test_a_key_that_is_absent_from_a_snapshot_is_deleted_until_it_returns(lake):
    columns = {"key": "string", "value": "int", "updated": "date"}
    lake.bronze("t", columns, primary_keys=["key"], delivery="snapshot", as_of={"format": "yyyyMMdd"})
    lake.silver("dated", "t", state_model="scd2")
    lake.silver("sequenced", "t", state_model="scd2", sequence_by="updated")
    lake.silver("latest", "t", state_model="latest", sequence_by="updated")
    for day, keys in {1: "K1 K2", 2: "K2", 3: "K2", 4: "K1 K2"}.items():
        lake.land(
            f"t/2026010{day}.csv",
            " / ".join(["key,value,updated", *(f"{key},1,2025-12-01" for key in keys.split())]),
        )
    lake.build()
    versions = "K1,{0},2026-01-02 / K1,2026-01-04, / K2,{0},"
    assert lake.rows("dated_silver", "key _valid_from _valid_to") == table(versions.format("2026-01-01"))
    assert lake.rows("sequenced_silver", "key _valid_from _valid_to") == table(versions.format("2025-12-01"))
    assert lake.rows("latest_silver", "key") == table("K1 / K2")
    assert lake.balance("dated_silver") == {"incoming": 6, "published": 3, "repeated": 3}


def test_a_truncated_snapshot_does_not_empty_the_table(lake):
    lake.bronze("t", {"key": "int"}, primary_keys=["key"], delivery="snapshot")
    lake.silver("t", state_model="latest")
    lake.land("t/a.csv", " / ".join(["key", *map(str, range(100))]))
    lake.build()
    lake.land("t/b.csv", " / ".join(["key", *map(str, range(49))]))
    refused = lake.run()["t_silver"]
    assert isinstance(refused, RefusedError)
    assert "b.csv would delete 51 of 100 keys" in str(refused)
    assert len(lake.rows("t_silver", "key")) == 100
    lake.silver("t", state_model="latest", max_deleted="60%")
    lake.build()
    assert len(lake.rows("t_silver", "key")) == 49


def test_no_two_keys_or_values_are_taken_for_each_other(lake):
    pairs = ["7-,8", "7,-8", ",x", "x,", "7|,8", "7,|8"]
    lake.bronze(
        "t",
        dict.fromkeys(("a", "b", "key"), "string") | {"day": "date", "n": "int"},
        csv_options={"delimiter": ","},
    )
    lake.silver("keys", "t", {"primary_keys": ["a", "b"]}, state_model="latest")
    lake.silver(
        "values",
        "t",
        {"primary_keys": ["key"]},
        state_model="scd2",
        sequence_by=["day", "n"],
        first_version_from="beginning",
    )
    rows = [f"{pair},K,2026-01-0{day},2" for day, pair in enumerate(pairs, 1)]
    lake.land("t/a.csv", " / ".join(["a,b,key,day,n", "7-,8,K,2026-01-02,1", *rows]))
    lake.build()
    assert lake.rows("keys_silver", "a b n") == table("7-,8,2 / 7,-8,2 / 7|,8,2 / 7,|8,2")
    starts = ["0001-01-01", *(f"2026-01-0{day}" for day in range(2, 7))]
    assert lake.rows("values_silver", "a b _valid_from") == table(
        " / ".join(map(",".join, zip(pairs, starts, strict=True)))
    )


def test_silver_renames_casts_derives_and_filters_and_a_changed_definition_rebuilds_it(lake):
    def define(condition):
        contract = {
            "columns": {"betrag": "decimal(9,2)", "qty": "int"},
            "quality": [{"rule": "range", "column": "each", "max": 50}],
        }
        lake.silver(
            "t",
            contract=contract,
            rename={"betrag": "amount", "id": "key"},
            derived={"each": "amount / qty"},
            filter=condition,
        )

    lake.bronze("t", {}, primary_keys=["id"])
    define("qty <> 0")
    lake.land("t/a.csv", "id,betrag,qty / 1,10.00,4 / 2,1.235,1 / 3,7,0 / 4,99,1")
    lake.land("t/b.csv", "id,betrag,qty / 1,10.00,4 / 5,3,1")
    lake.build()
    assert [(key, Decimal(each)) for key, each in lake.rows("t_silver", "key each")] == [
        ("1", Decimal("2.5")),
        ("5", 3),
    ]
    assert lake.balance("t_silver") == {
        "incoming": 6,
        "published": 2,
        "quarantined": 2,
        "repeated": 1,
        "filtered": 1,
    }
    assert lake.balance("t_silver", "amount") == {
        "incoming": 129,
        "published": 13,
        "quarantined": 99,
        "repeated": 10,
        "filtered": 7,
    }

    before = lake.version("t_silver")
    define("qty > 1")
    lake.build()
    assert (lake.rows("t_silver", "key"), lake.version("t_silver")) == (
        table("1"),
        (before.id, before.version + 1),
    )


def test_the_same_load_started_twice_at_once_counts_each_row_once(lake):
    lake.bronze("t", {"key": "int", "value": "int"}, primary_keys=["key"])
    lake.silver("t", state_model="scd2")
    lake.land("t/a.csv", "key,value / 1,1 / 2,1 / 2,2")
    with ThreadPoolExecutor() as pool:
        outcomes = list(pool.map(lambda _: lake.run(), range(2)))
    assert sorted(outcome["t_bronze"].summary for outcome in outcomes) == [
        "1 delivery, 3 rows loaded",
        "up to date",
    ]
    assert len(lake.rows("t_bronze", "key")) == 3
    assert lake.rows("t_silver", "key value _is_current") == table("1,1,True / 2,2,True")


def test_the_run_names_a_column_that_history_does_not_track_and_its_remedy_works(lake):
    lake.bronze("t", {"key": "int", "value": "int"}, primary_keys=["key"], schema_mode="additive")
    lake.silver("t", state_model="scd2")
    lake.land("t/a.csv", "key,value / 1,1")
    lake.land("t/b.csv", "key,value,rating / 1,1,AA")
    lake.land("t/c.csv", "key,value,rating / 1,1,CCC")
    (warning,) = lake.build()["t_silver"].warnings
    assert "rating is not tracked" in warning and "declare it under contract.columns" in warning
    assert lake.rows("t_silver", "rating") == table("CCC")
    lake.silver("t", contract={"columns": {"rating": "string"}}, state_model="scd2")
    assert lake.build()["t_silver"].warnings == []
    assert lake.rows("t_silver", "key rating") == table("1, / 1,AA / 1,CCC")
