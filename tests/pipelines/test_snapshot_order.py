"""Snapshots whose rows carry their own sequence: which is the later, and when a change takes effect."""

import pytest

from medallion_assets.semantics import snapshot_order
from tests.lake import table

pytestmark = pytest.mark.spark
COLUMNS = {"key": "string", "amt": "decimal(9,2)", "at": "date"}
HEADER = "key,amt,at"
VERSIONS = "key amt _valid_from _valid_to"


def test_snapshots_that_hold_their_date_give_one_history_whatever_their_names_and_order(lake):
    lake.bronze("t", COLUMNS, primary_keys=["key"], delivery="snapshot")
    lake.silver("history", "t", state_model="scd2", sequence_by="at")
    lake.silver("latest", "t", state_model="latest", sequence_by="at")
    lake.land("t/jan.csv", f"{HEADER} / A,10,2026-01-31 / CLOSED,500,2026-01-31")
    lake.land("t/feb.csv", f"{HEADER} / A,20,2026-02-28 / NEW,3,2026-02-28")
    lake.build("+latest_silver")
    assert lake.rows("latest_silver", "amt") == table("20.00 / 3.00")

    # It shares no key with the others, so only its date can place it.
    lake.land("t/dec.csv", f"{HEADER} / OLD,7,2025-12-31")
    outcomes = lake.build()
    assert lake.rows("latest_silver", "amt") == table("20.00 / 3.00")
    assert lake.rows("history_silver", VERSIONS) == table(
        "OLD,7.00,2025-12-31,2026-01-31 / A,10.00,2026-01-31,2026-02-28 / A,20.00,2026-02-28,"
        " / CLOSED,500.00,2026-01-31,2026-02-28 / NEW,3.00,2026-02-28,"
    )
    assert outcomes["history_silver"].warnings == []


def test_a_lower_maximum_moves_a_snapshot_only_if_it_takes_a_key_back(lake, monkeypatch):
    lake.bronze("t", COLUMNS, primary_keys=["key"], delivery="snapshot")
    lake.silver("t", state_model="latest", sequence_by="at")
    lake.land("t/1.csv", f"{HEADER} / A,1,2026-01-01 / B,2,2026-01-05 / NEWEST,9,2026-01-09")
    lake.land("t/2 without the newest.csv", f"{HEADER} / A,1,2026-01-01 / B,2,2026-01-05")
    lake.land("t/3 late.csv", f"{HEADER} / A,1,2026-01-01 / B,8,2026-01-02 / CLOSED,500,2026-01-01")
    (warning,) = lake.build()["t_silver"].warnings
    assert lake.rows("t_silver", "key amt") == table("A,1.00 / B,2.00")
    assert "2 without the newest.csv counts as the current snapshot because it came after 1.csv" in warning

    monkeypatch.setattr(snapshot_order, "_taking_keys_back", lambda *_: set())
    lake.run("t_silver", rebuild=True)
    assert lake.failures("t_silver") == {"movement.ordering": 1}


def test_a_dated_snapshot_that_changes_a_row_under_the_same_sequence_value_opens_a_version(lake):
    lake.bronze("t", COLUMNS, primary_keys=["key"], delivery="snapshot", as_of={"format": "yyyy-MM-dd"})
    lake.silver("history", "t", state_model="scd2", sequence_by="at")
    lake.silver("latest", "t", state_model="latest", sequence_by="at")
    amounts = {
        "A": ["100.00", "100.05", "100.05", "100.05"],
        "BACK": ["1.00", "2.00", "2.00", "1.00"],
        "SAME": ["5.00", "5.00", "5.00", "5.00"],
    }
    for index, name in enumerate(["z 2026-01-10", "y 2026-01-11", "x 2026-01-12", "w 2026-01-13"]):
        rows = [f"{key},{values[index]},2026-01-01" for key, values in amounts.items()]
        lake.land(f"t/{name}.csv", " / ".join([HEADER, *rows]))
    lake.build()
    assert lake.rows("history_silver", VERSIONS) == table(
        "A,100.00,2026-01-01,2026-01-11 / A,100.05,2026-01-11, / SAME,5.00,2026-01-01,"
        " / BACK,1.00,2026-01-01,2026-01-11 / BACK,2.00,2026-01-11,2026-01-13 / BACK,1.00,2026-01-13,"
    )
    assert lake.rows("latest_silver", "key amt") == table("A,100.05 / BACK,1.00 / SAME,5.00")
    assert lake.balance("history_silver") == {"incoming": 12, "published": 6, "repeated": 6}
