"""Exports with no keys that hold some of the same rows."""

import pytest

from medallion_assets.controls import measurement
from tests.lake import table

pytestmark = pytest.mark.spark
HEADER = "text,amt,memo"


def notes(lake, name):
    return [note.message for note in lake.evidence(name).balanced.notes]


def test_overlapping_exports_count_once_or_give_a_warning(lake, monkeypatch):
    # As on a large table, the gates go on from their last totals.
    monkeypatch.setattr(measurement, "WORTH_CONTINUING", 0)
    lake.bronze("t", {"text": "string", "amt": "decimal(9,2)", "memo": "string"})
    lake.silver("once", "t", overlap="once")
    lake.silver("unset", "t")
    lake.land("t/b.csv", f"{HEADER} / BUS,-2.40, / BUS,-2.40, / RENT,-500,")
    lake.land("t/c.csv", f"{HEADER} / RENT,-500, / PAY,900,")
    (warning,) = lake.build()["unset_silver"].warnings
    assert "c.csv repeats 1 row of b.csv. Set target.overlap to `once`" in warning
    assert notes(lake, "unset_silver") == [warning]
    assert lake.rows("once_silver", "text") == table("BUS / BUS / RENT / PAY")
    assert str(lake.balance("once_silver", "amt")["published"]) == "395.20"
    assert lake.balance("once_silver", "amt")["repeated"] == -500

    lake.land("t/d.csv", f"{HEADER} / BUS,-2.40, / BUS,-2.40, / BUS,-2.40, / PAY,900,")
    (warning,) = lake.build()["unset_silver"].warnings
    assert "4 rows count again: d.csv repeats 1 row of c.csv, d.csv repeats 2 rows of b.csv, c.csv" in warning
    assert lake.rows("once_silver", "text") == table("BUS / BUS / BUS / RENT / PAY")
    assert lake.failures("once_silver") == {}
    assert all(lake.evidence(name).balanced.continued_from for name in ("once_silver", "unset_silver"))

    assert lake.assay("files", "withdraw", "t", "b.csv", "--reason", "a test").code == 0
    lake.silver("unset", "t", overlap="keep")
    assert lake.build()["unset_silver"].warnings == notes(lake, "unset_silver") == []
    assert len(lake.rows("unset_silver", "text")) == 6
    assert lake.rows("once_silver", "text _source_file") == table(
        "BUS,d.csv / BUS,d.csv / BUS,d.csv / RENT,c.csv / PAY,c.csv"
    )
