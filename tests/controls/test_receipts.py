"""Bronze holds every delivery to its receipt, counts none twice, and gives what left by currency."""

import shutil
from decimal import Decimal

import pytest

from medallion_assets.controls import measurement, removed_deliveries
from medallion_assets.lakehouse.deliveries import TrackerState
from tests.lake import Lake, table

pytestmark = pytest.mark.spark
HEADER = "id,ccy,amt"
FIRST = f"{HEADER} / 1,EUR,1.00 / 2,USD,2.00 / x,EUR,4.00 / 4,EUR,much"
BY_CURRENCY = {"type": "decimal(9,2)", "currency": "ccy"}


def define(lake, amount=BY_CURRENCY, key="int"):
    lake.bronze("t", {"id": key, "ccy": "string", "amt": amount}, skip_rows_where="id = 'sum'")


def correct(lake, *words):
    said = lake.assay(*words, "--reason", "Wrong")
    assert said.code == 0, said.err


def control(lake, check):
    return next(each for each in lake.evidence("t_bronze").controls if each.check == check)


def tracker(lake):
    return TrackerState.of(lake.workspace, lake.workspace.project.dataset("t_bronze"))


def removals(lake):
    bronze = lake.workspace.project.dataset("t_bronze")
    return {each.kind: each for each in removed_deliveries.removals(lake.workspace, bronze, tracker(lake))}


def without(amount):
    return lambda rows: [row for row in rows if row["amt"] != Decimal(amount)]


def changing(amount, **values):
    return lambda rows: [row | values if row["amt"] == Decimal(amount) else row for row in rows]


@pytest.fixture(scope="module")
def corrected(tmp_path_factory):
    """The first a.csv came before the contract named the currency column, and has been replaced."""
    lake = Lake(tmp_path_factory.mktemp("corrected"))
    define(lake, amount="decimal(9,2)")
    lake.land("t/a.csv", f"{FIRST} / sum,EUR,5.00")
    lake.run()
    define(lake)
    lake.land("t/a.csv", f"{HEADER} / 1,EUR,10.00 / 2,USD,20.00 / y,CHF,40.00 / 4,EUR,much / sum,USD,80.00")
    correct(lake, "files", "replace", "t", "a.csv")
    correct(lake, "quarantine", "dismiss", "t")
    assert lake.failures("t_bronze") == {}
    return lake


@pytest.fixture
def copy(corrected, tmp_path):
    return Lake(shutil.copytree(corrected.root, tmp_path / "copy"))


def test_money_balances_in_each_currency(corrected):
    assert corrected.balance("t_bronze", "amt (EUR)") == {"incoming": 15, "published": 10, "superseded": 5}
    assert corrected.balance("t_bronze", "amt (CHF)") == {"incoming": 40, "quarantined": 40}
    usd = {"incoming": 102, "published": 20, "superseded": 2, "filtered": 80}
    assert corrected.balance("t_bronze", "amt (USD)") == usd


def test_removals_give_their_money_by_currency_and_say_what_could_not_be_read(corrected):
    found = removals(corrected)
    replaced = {"amt": 12, "amt (EUR)": 5, "amt (USD)": 2, "amt (unknown currency)": 5}
    assert {kind: each.amounts for kind, each in found.items()} == {
        "replaced": replaced,
        "dismissed": {"amt": 40, "amt (CHF)": 40},
        "skipped": {"amt": 80, "amt (USD)": 80},
    }
    unreadable = "Wrong (In 1 row, an amount could not be read, and is in no sum.)"
    assert found["replaced"].reason == found["dismissed"].reason == unreadable


def test_a_replayed_row_moves_its_money_from_quarantine_in_its_own_currency(copy):
    copy.land("t/b.csv", f"{HEADER} / 7,JPY,100 / z,JPY,200 / 8,JPY,much")
    copy.run()
    waiting = removals(copy)["quarantined"]
    assert (waiting.rows, waiting.amounts) == (2, {"amt": 200, "amt (JPY)": 200})
    define(copy, key="string")
    correct(copy, "quarantine", "replay", "t")
    waiting = removals(copy)["quarantined"]
    assert (waiting.rows, waiting.amounts) == (1, {"amt": 0})
    assert copy.balance("t_bronze", "amt (JPY)") == {"incoming": 300, "published": 300}
    assert copy.failures("t_bronze") == {"structure.quarantine": 1}


def test_money_that_moves_to_another_currency_fails_although_the_total_holds(copy):
    copy.tamper("t_bronze", changing(10, ccy="USD"))
    found = control(copy, "fidelity.amounts")
    assert (found.observed, found.samples) == (1, ("amt (EUR)", "amt (USD)"))
    assert "EUR" not in found.detail


def other_money(rows):
    return [row | {"_values": row["_values"].replace("4.00", "0.04")} for row in rows]


def without_first_quarantined(rows):
    return [row for row in rows if "4.00" not in row["_values"]]


RETIRED_DAMAGE = {
    "a row is deleted": ("t_bronze", without(1), {"movement.records", "movement.content"}),
    "a value is changed": ("t_bronze", changing(1, id=9), {"movement.content"}),
    "a quarantined row is deleted": (
        "t_bronze_quarantine",
        without_first_quarantined,
        {"movement.records", "movement.content"},
    ),
    "a quarantined amount is changed": ("t_bronze_quarantine", other_money, {"movement.content"}),
}


@pytest.mark.parametrize("damage", RETIRED_DAMAGE)
def test_damage_to_a_replaced_delivery_fails_the_gate_and_stops_no_data(copy, damage):
    name, change, checks = RETIRED_DAMAGE[damage]
    copy.tamper(name, change)
    assert set(copy.failures("t_bronze")) == checks
    assert copy.evidence("t_bronze").blockers == []
    assert "a.csv (replaced delivery" in control(copy, "movement.content").detail


def test_lost_retired_rows_stay_a_finding_until_their_file_is_loaded_again(copy, monkeypatch):
    monkeypatch.setattr(measurement, "WORTH_CONTINUING", 0)
    copy.tamper("t_bronze", without(1))
    lost = control(copy, "movement.records")
    copy.land("t/b.csv", f"{HEADER} / 7,EUR,7.00")
    copy.build()
    assert copy.evidence("t_bronze").balanced.continued_from
    assert control(copy, "movement.records").failures == lost.failures != ()

    right = (copy.root / "landing/t/a.csv").read_bytes()
    copy.land("t/a.csv", f"{FIRST} / sum,EUR,5.00")
    correct(copy, "files", "replace", "t", "a.csv")
    copy.write("landing/t/a.csv", right)
    correct(copy, "files", "replace", "t", "a.csv")
    assert copy.failures("t_bronze") == {"structure.quarantine": 2}
    assert [note.code for note in copy.evidence("t_bronze").balanced.notes] == ["RECORDS_LOST"]


def test_two_deliveries_of_one_name_do_not_hide_each_other(lake):
    lake.bronze("t", {"amt": "decimal(9,2)"}, changed_file="new_delivery")
    for amounts in ("1 / 2", "3"):
        lake.land("t/a.csv", f"amt / {amounts}")
        lake.run()
    lake.tamper("t_bronze", without(1))
    assert lake.failures("t_bronze")["movement.records"] == 1


def record_the_receipt_again(lake):
    lake.workspace.ops.tracker.record([tracker(lake).live[0].entry])


@pytest.mark.parametrize(
    "damage",
    [lambda lake: lake.tamper("t_bronze", changing(20, _source_row=2)), record_the_receipt_again],
    ids=["one source row twice", "two receipts"],
)
def test_idempotency_fails_alone_until_the_file_is_replaced(copy, damage):
    damage(copy)
    assert set(copy.failures("t_bronze")) - {"structure.quarantine"} == {"operations.idempotency"}
    correct(copy, "files", "replace", "t", "a.csv")
    assert set(copy.failures("t_bronze")) == {"structure.quarantine"}


def test_an_export_that_is_saved_again_counts_twice_only_where_nothing_tells_its_rows_apart(lake):
    columns = {"id": "int", "amt": "decimal(9,2)"}
    feeds = {
        "t": {},
        "keyed": {"primary_keys": ["id"]},
        "snapshots": {"delivery": "snapshot"},
        "dated": {"as_of": {"format": "yyyyMMdd"}},
    }
    for name, contract in feeds.items():
        lake.bronze(name, columns, **contract)
        lake.land(f"{name}/20260101.csv", "id,amt / 1,1.50 / 2,2")
        lake.land(f"{name}/20260102.csv", '"id","amt" / 2,2.00 / 1,1.5')
    lake.land("t/empty.csv", "id,amt")
    lake.land("t/empty too.csv", '"id","amt"')
    lake.build()
    assert [name for name in feeds if "operations.idempotency" in lake.failures(f"{name}_bronze")] == ["t"]
    assert lake.failures("t_bronze") == {"operations.idempotency": 1}
    assert "20260102.csv has the rows of 20260101.csv" in control(lake, "operations.idempotency").detail

    correct(lake, "files", "withdraw", "t", "20260102.csv")
    assert lake.failures("t_bronze") == {}
    assert lake.rows("t_bronze", "id") == table("1 / 1 / 2 / 2")
