"""Silver's controls see faults that the writer and the main comparison share, and each can fail alone."""

import shutil

import pytest

from medallion_assets.controls import measurement
from medallion_assets.semantics import absences
from medallion_assets.semantics.events import Events
from medallion_assets.semantics.row_shaping import RowShaper
from tests.lake import Lake, table

pytestmark = pytest.mark.spark
HEADER = "id,seq,ccy,amt"
ORDER_CHECKS = {"movement.ordering", "movement.late_arrivals"}


def define(lake, amount):
    lake.bronze("t", {"id": "int", "seq": "int", "ccy": "string", "amt": amount}, primary_keys=["id"])


def control(lake, check, name="t_silver"):
    return next(each for each in lake.evidence(name).controls if each.check == check)


@pytest.fixture(scope="module")
def filtered(tmp_path_factory):
    """The event of key 1 in b.csv is late, and the first c.csv has been replaced by the same rows."""
    lake = Lake(tmp_path_factory.mktemp("filtered"))
    define(lake, {"type": "decimal(9,2)", "currency": "ccy"})
    lake.silver(
        "t",
        state_model="latest",
        sequence_by="seq",
        rename={"amt": "amount", "ccy": "unit"},
        filter="amt < 100",
    )
    lake.land("t/a.csv", f"{HEADER} / 1,5,EUR,1 / 2,1,USD,2 / 3,1,EUR,100 / 4,1,USD,200")
    lake.land("t/b.csv", f"{HEADER} / 1,3,EUR,4")
    lake.land("t/c.csv", f"{HEADER} / 5,1,CHF,8")
    lake.run("t_bronze")
    assert lake.assay("files", "replace", "t", "c.csv", "--reason", "Sent again").code == 0
    lake.build()
    assert lake.failures("t_silver") == {}
    return lake


@pytest.fixture
def copy(filtered, tmp_path):
    return Lake(shutil.copytree(filtered.root, tmp_path / "copy"))


def test_money_balances_by_currency_under_its_new_names(filtered):
    euros = {"incoming": 105, "published": 1, "superseded": 4, "filtered": 100}
    assert filtered.balance("t_silver", "amount (EUR)") == euros
    assert filtered.balance("t_silver", "amount (CHF)") == {"incoming": 16, "published": 8, "superseded": 8}


def test_filtered_rows_are_a_removal_with_their_money(filtered):
    (removal,) = filtered.evidence("t_silver").balanced.removals
    assert (removal.kind, removal.rows) == ("filtered", 2)
    assert removal.reason == "The filter keeps only rows where amt < 100."
    assert removal.amounts == {"amount": 300, "amount (CHF)": 0, "amount (EUR)": 100, "amount (USD)": 200}


def test_quarantined_rows_are_a_removal_with_their_money(lake):
    define(lake, "decimal(9,2)")
    lake.silver("t", state_model="latest", sequence_by="seq")
    lake.land("t/a.csv", f"{HEADER} / 1,1,EUR,1 / 2,1,EUR,20 / 2,1,EUR,300")
    lake.build()
    (removal,) = lake.evidence("t_silver").balanced.removals
    assert (removal.kind, removal.rows, removal.amounts) == ("quarantined", 2, {"amt": 320})


def test_a_currency_column_that_is_named_later_is_balanced_with_no_rebuild(lake):
    define(lake, "decimal(9,2)")
    lake.silver("t", state_model="latest")
    lake.land("t/a.csv", f"{HEADER} / 1,1,EUR,1 / 2,1,,2")
    lake.build()
    define(lake, {"type": "decimal(9,2)", "currency": "ccy"})
    assert lake.build()["t_silver"].summary == "up to date"
    for name in ("t_bronze", "t_silver"):
        assert lake.balance(name, "amt (no currency)") == {"incoming": 2, "published": 2}


@pytest.mark.parametrize(("applied", "observed"), [("amt < 2", 3), ("amt < 100 OR id = 3", 2)])
def test_a_filter_that_is_applied_wrongly_fails_alone(copy, monkeypatch, applied, observed):
    monkeypatch.setattr(
        RowShaper, "_filter", lambda _, rows: f"SELECT *, true AS _passes, {applied} AS _wanted FROM ({rows})"
    )
    copy.run("t_silver", rebuild=True)
    assert copy.failures("t_silver") == {"fidelity.filters": observed}


def test_a_row_that_names_a_replaced_delivery_fails_alone_until_the_table_is_rebuilt(copy):
    live = copy.rows("t_silver", "_delivery_id")
    (replaced,) = {
        key for key, file in copy.rows("t_bronze", "_delivery_id _source_file") if file == "c.csv"
    } - {key for (key,) in live}
    copy.tamper("t_silver", lambda rows: rows[-1].update(_delivery_id=replaced))
    assert copy.failures("t_silver") == {"operations.backfill": 1}
    copy.build("t_silver", rebuild=True)
    assert copy.failures("t_silver") == {}


def test_a_gate_that_follows_the_touched_keys_still_sees_the_lineage_of_others_change(lake, monkeypatch):
    monkeypatch.setattr(measurement, "WORTH_CONTINUING", 0)
    define(lake, "decimal(9,2)")
    lake.silver("t", state_model="latest", filter="amt > 0")
    lake.land("t/a.csv", f"{HEADER} / 1,1,EUR,1 / 2,1,EUR,2 / 3,1,EUR,0")
    lake.build()
    lake.land("t/b.csv", f"{HEADER} / 2,1,EUR,2 / 4,1,EUR,0")
    lake.build()
    assert lake.failures("t_silver") == {}
    lake.tamper("t_silver", lambda rows: rows[0].update(_source_row=3))
    lake.land("t/c.csv", f"{HEADER} / 5,1,EUR,5")
    lake.build()
    assert lake.failures("t_silver") == {"operations.backfill": 1}
    assert lake.evidence("t_silver").balanced.continued_from


@pytest.mark.parametrize("model", ["latest", "scd2"])
def test_a_shared_order_that_ignores_the_sequence_fails_ordering_and_late_arrivals(copy, monkeypatch, model):
    late = control(copy, "movement.late_arrivals")
    assert (late.observed, late.examined) == (0, 1)

    def backwards(events, rows):
        return f"SELECT *, -seq AS _at FROM ({rows})"

    monkeypatch.setattr(Events, "placed", backwards)
    monkeypatch.setattr(Events, "order", ["_at"])
    copy.edit("datasets/t_silver.yaml", "latest", model)
    copy.run("t_silver", rebuild=True)
    failures = copy.failures("t_silver")
    assert (set(failures), failures["movement.late_arrivals"]) == (ORDER_CHECKS, 1)
    assert copy.evidence("t_silver").blockers


def snapshots(lake, **contract):
    columns = {"id": "string", "seq": "int", "region": "string"}
    lake.bronze("t", columns, primary_keys=["id"], delivery="snapshot", **contract)


def test_shared_times_that_put_the_deliveries_in_the_wrong_order_fail_ordering_alone(lake, monkeypatch):
    def swapped(events, tracker):
        times = [delivery.delivered_at for delivery in reversed(tracker.live)]
        return dict(zip((delivery.id for delivery in tracker.live), times, strict=True))

    monkeypatch.setattr(Events, "times", swapped)
    define(lake, "decimal(9,2)")
    lake.silver("t", state_model="latest")
    lake.land("t/a.csv", f"{HEADER} / 1,1,EUR,1")
    lake.land("t/b.csv", f"{HEADER} / 1,1,EUR,2")
    lake.run()
    assert lake.rows("t_silver", "amt") == table("1.00")
    assert lake.failures("t_silver") == {"movement.ordering": 1}


def test_shared_absences_that_lose_a_returning_key_fail_ordering(lake, monkeypatch):
    monkeypatch.setattr(
        absences, "with_count", lambda rows, keys: f"SELECT *, int(NOT _present) AS _absences FROM ({rows})"
    )
    snapshots(lake)
    lake.silver("t", state_model="latest", sequence_by="seq")
    for name, rows in {
        "a": "001,1,north / 002,1,west",
        "b": "002,1,west",
        "c": "001,1,north / 002,1,west",
    }.items():
        lake.land(f"t/{name}.csv", f"id,seq,region / {rows}")
    lake.run()
    assert lake.rows("t_silver", "id") == table("002")
    assert lake.failures("t_silver") == {"movement.ordering": 1}


@pytest.mark.parametrize(
    ("contract", "target", "second_file"),
    [
        pytest.param({}, {}, "20260102.csv", id="arrival"),
        pytest.param({}, {"sequence_by": "seq"}, "20260102.csv", id="sequence"),
        pytest.param(
            {"as_of": {"format": "yyyyMMdd"}}, {"sequence_by": "seq"}, "20260102 b.csv", id="two files"
        ),
    ],
)
def test_two_different_rows_of_a_key_in_one_snapshot_conflict(lake, contract, target, second_file):
    snapshots(lake, **contract)
    lake.silver("t", state_model="latest", **target)
    lake.land("t/20260101.csv", "id,seq,region / 001,1,north / 002,1,west")
    rows = {"20260102.csv": "id,seq,region / 001,2,north / 002,2,east / 002,2,east"}
    rows[second_file] = rows.get(second_file, "id,seq,region") + " / 001,3,south"
    for name, lines in rows.items():
        lake.land(f"t/{name}", lines)
    lake.build()
    assert lake.rows("t_silver", "id seq region") == table("001,1,north / 002,2,east")
    assert lake.failures("t_silver") == {"structure.quarantine": 2}


def test_a_table_in_which_the_last_row_of_a_snapshot_won_is_a_finding_and_its_remedies_work(
    lake, monkeypatch
):
    snapshots(lake)
    lake.silver("t", state_model="latest")
    lake.land("t/old.csv", "id,seq,region / 002,1,west / 002,1,east")
    lake.land("t/recent list.csv", "id,seq,region / 001,1,north / 001,1,south / 003,1,west")
    with monkeypatch.context() as as_first_released:
        as_first_released.setattr(Events, "last_row_wins", True)
        as_first_released.setattr("resources.revision.running_code", lambda: "earlier")
        lake.run()
    assert lake.rows("t_silver", "id region") == table("001,south / 003,west")
    assert "movement.content" in lake.failures("t_silver")

    lake.build("t_silver", rebuild=True)
    found = control(lake, "structure.quarantine")
    places = lake.rows("t_silver_quarantine", "_delivery_id _source_row")
    assert sorted(found.failures) == [f"{delivery} row {row}" for delivery, row in places]
    assert found.detail.startswith(
        "Quarantined in Silver: recent list.csv row 2: id occurs again in the same"
    )
    assert "`assay files replace main.default.t_bronze 'recent list.csv' --reason …`" in found.detail
    assert "001" not in found.detail

    lake.land("t/recent list.csv", "id,seq,region / 001,1,north / 003,1,west")
    assert (
        lake.assay("files", "replace", "main.default.t_bronze", "recent list.csv", "--reason", "Twice").code
        == 0
    )
    lake.build()
    assert lake.rows("t_silver", "id region") == table("001,north / 003,west")
    assert "recent" not in control(lake, "structure.quarantine").detail
