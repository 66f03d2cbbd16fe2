"""A Prague bank's days, and figures that the order of rows or one bad row could decide."""

import csv

import pytest

from resources.errors import RefusedError
from tests.lake import Lake, table

pytestmark = pytest.mark.spark
SOURCE = "moves_silver AS m"
PRAGUE = "Europe/Prague"
MONTH = {"name": "month", "expression": "date_trunc('month', m.booked_at)"}


@pytest.fixture(scope="module")
def bank(tmp_path_factory):
    lake = Lake(tmp_path_factory.mktemp("prague"))
    columns = {"id": "int", "booked_at": "timestamp", "day": "date", "amt": "decimal(18,2)", "qty": "int"}
    rules = [{"rule": "expression", "sql": "amt / qty < 1000 AND day <= date_add(current_date, 99999)"}]
    lake.bronze("moves", columns, primary_keys=["id"], timezone=PRAGUE, quality=rules, max_quarantined=1)
    lake.silver("moves", state_model="scd2", sequence_by="booked_at")
    lake.land(
        "moves/a.csv",
        "id,booked_at,day,amt,qty / 1,2026-01-30 10:00:00,2026-01-31,1,1"
        " / 1,2026-01-31 15:00:00,2026-01-31,2,1"
        " / 1,2026-02-01 00:00:00,2026-01-31,4,1 / 2,2026-01-01 00:00:00,2026-01-31,8,0",
    )
    lake.build()
    return lake


def test_a_rule_that_divides_by_zero_quarantines_that_row_and_the_rest_loads(bank):
    assert bank.rows("moves_bronze_quarantine", "_source_row") == table("5")
    assert "makes the rule raise an error" in str(bank.rows("moves_bronze_quarantine", "_reasons"))
    assert bank.rows("moves_bronze", "amt") == table("1.00 / 2.00 / 4.00")


def test_midnight_in_prague_is_february_in_a_view_and_is_not_shifted_again_above_it(bank):
    measures = {"total": "sum(m.amt)"}
    bank.gold(
        "v", SOURCE, measures, history="all", dimensions=[MONTH], timezone=PRAGUE, materialization="view"
    )
    shown = {"name": "month", "expression": "date_format(v.month, 'MM-dd HH')"}
    bank.gold("over", "v_gold AS v", {"total": "sum(v.total)"}, dimensions=[shown])

    bank.build("v_gold", "over_gold")

    assert bank.rows("over_gold", "month total") == table("01-01 00,3.00 / 02-01 00,4.00")


def test_a_join_takes_the_start_or_the_end_of_the_local_day(bank):
    joins = [
        {"table": f"main.default.moves_silver AS {alias}", "condition": f"{alias}.id = m.id"}
        | {"as_of": "m.day", "as_of_time": time}
        for alias, time in (("s", "start_of_day"), ("e", "end_of_day"))
    ]
    bank.gold(
        "days", SOURCE, {"opening": "max(s.amt)", "closing": "max(e.amt)"}, joins=joins, timezone=PRAGUE
    )

    bank.build("days_gold")

    assert bank.rows("days_gold", "opening closing") == table("1.00,2.00")


def test_a_tie_and_a_control_that_raises_stop_publication(bank):
    controls = [
        {"name": "share", "sql": "1 / (n - 3) > 0"},
        {"name": "chance", "source": "min_by(m.amt, m.day)", "target": "max(opening)", "tolerance": 100},
        {"name": "thirds", "source": "count(*)", "target": "round(sum(n) / 7 * 7)"},
    ]
    measures = {"opening": "min_by(m.amt, m.day)", "n": "count(*)"}
    bank.gold("tied", SOURCE, measures, history="all", controls=controls)

    refused = bank.run("tied_gold")["tied_gold"]

    assert isinstance(refused, RefusedError)
    assert "The measures opening depend on the order of rows" in str(refused)
    assert bank.failures("tied_gold") == {"fidelity.measures": 1, "fidelity.controls": 2}
    details = {each.check: each.detail for each in bank.evidence("tied_gold").balanced.details}
    assert "raises an error" in details["control.share"]
    assert "order of rows" in details["control.chance"]


def test_a_metric_contract_is_held_to_its_own_zone_and_its_own_ties(bank):
    month = {"name": "month", "expression": "date_format(m.booked_at, 'yyyy-MM')"}
    facts = {"history": "all", "dimensions": [month], "timezone": PRAGUE}
    bank.gold("mart", SOURCE, {"opening": "min_by(m.amt, m.booked_at)"}, **facts)
    contract = {"metric_contract": "c", "version": 1, "source_table": f"main.default.{SOURCE}"} | facts
    bank.write("metrics/c.yaml", contract | {"measures": [{"name": "opening", "expression": "min(m.amt)"}]})
    bank.product("p", "mart", "reports/p.csv", metric_contract="c@1")
    bank.build("mart_gold", "p")
    shown = csv.reader((bank.root / "reports/p.csv").read_text("utf-8-sig").splitlines())
    assert list(shown)[1:] == [["2026-01", "1.00"], ["2026-02", "4.00"]]
    assert bank.failures("p") == {}

    bank.edit("metrics/c.yaml", "min(m.amt)", "min_by(m.amt, m.day)")
    bank.run("p")

    metrics = next(each for each in bank.evidence("p").controls if each.check == "consumer.metrics")
    assert not metrics.passed
    assert "depend on the order of rows" in metrics.detail
