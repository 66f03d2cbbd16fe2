"""The Gold gate sees mixed currencies, what filters and joins leave out, and each time window."""

import shutil
from decimal import Decimal

import pytest

from medallion_assets.contracts.semantic_spec import Semantics
from medallion_assets.controls import measure_currencies
from medallion_assets.controls.join_trace import JoinTrace
from medallion_assets.lakehouse.inputs import Inputs
from medallion_assets.semantics.resolved_spec import ResolvedSpec
from resources.engine import rows
from resources.errors import RefusedError
from tests.lake import Lake

pytestmark = pytest.mark.spark
MONEY = {"type": "decimal(18,2)", "currency": "ccy"}
SOURCE = "pay_bronze AS p"
TOTAL = {"total": "sum(p.amt)"}


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    """`pay` names its currency column, and `plain` has one that only its rule shows."""
    lake = Lake(tmp_path_factory.mktemp("money"))
    columns = {
        "id": "int",
        "day": "date",
        "status": "string",
        "ccy": "string",
        "amt": MONEY,
        "rate": "double",
    }
    lake.bronze("pay", columns, as_of={"format": "yyyyMMdd"})
    header = "id,day,status,ccy,amt,rate"
    lake.land("pay/20260105.csv", f"{header} / 1,2026-01-05,ok,EUR,10,1 / 2,2026-01-05,void,USD,20,0.9")
    lake.land("pay/20260202.csv", f"{header} / 3,2026-02-02,ok,USD,40,0.9 / 4,2026-02-02,,EUR,80,1")
    columns = {"id": "int", "iso": "string", "amt": "decimal(18,2)", "amt_eur": "decimal(18,2)"}
    lake.bronze("plain", columns, quality=[{"rule": "currency", "column": "iso"}])
    lake.land("plain/a.csv", "id,iso,amt,amt_eur / 1,EUR,1,1 / 2,USD,5,4 / 99,USD,777777,700000")
    lake.build()
    return lake


@pytest.fixture
def bank(loaded, tmp_path):
    return Lake(shutil.copytree(loaded.root, tmp_path / "bank"))


def control(lake, name, check):
    return next(each for each in lake.evidence(name).controls if each.check == check)


# Each measure, with its unit, and whether it is at fault over rows in EUR and USD.
OVER_DECLARED = [
    ("sum(amt)", None, True),
    ("sum(amt)", "EUR", True),
    ("max(abs(amt))", None, True),
    ("sum(amt / 1000)", "kEUR", True),
    ("sum(amt * if(status = 'void', -1, 1))", "EUR", True),
    ("sum(amt) / count(*)", "EUR", True),
    ("sum(amt) * max(rate)", "EUR", True),
    ("sum(amt) FILTER (WHERE ccy = 'USD')", "EUR", True),
    ("sum(if(ccy = 'USD', amt, 0)) + sum(if(ccy = 'EUR', amt, 0))", None, True),
    ("sum(amt * rate)", "EUR", False),
    ("sum(coalesce(amt * rate, amt))", "EUR", False),
    ("sum(CASE ccy WHEN 'USD' THEN amt * 0.9 ELSE amt END)", "EUR", False),
    ("sum(CASE WHEN ccy = 'EUR' THEN amt END)", "EUR", False),
    ("sum(amt * if(ccy = 'EUR', 1, 0))", "EUR", False),
    ("sum(amt) FILTER (WHERE ccy = 'USD')", "USD", False),
    ("sum(if(ccy = 'USD', amt, 0)) * 0.9 + sum(if(ccy = 'EUR', amt, 0))", "EUR", False),
    ("count_if(amt > 0)", None, False),
    ("sum(if(amt > 0, 1, 0))", None, False),
]
OVER_EVIDENT = [
    ("sum(amt)", "EUR", True),
    ("sum(amt)", "currency", True),
    ("sum(amt)", None, False),
    ("sum(amt_eur)", "EUR", False),
]


@pytest.mark.parametrize(("table", "cases"), [("pay", OVER_DECLARED), ("plain", OVER_EVIDENT)])
def test_a_measure_is_at_fault_only_where_currencies_really_meet_in_it(loaded, table, cases):
    measures = [
        {"name": f"m{at}", "expression": sql, "unit": unit} for at, (sql, unit, _) in enumerate(cases)
    ]
    spec = Semantics(source_table=f"main.default.{table}_bronze AS t", measures=measures)
    resolved = ResolvedSpec(spec, Inputs.latest(loaded.workspace, spec.inputs))
    tests = measure_currencies.currency_faults(resolved)
    select = ", ".join(f"{sql} AS {name}" for name, sql in tests.items())
    (found,) = rows(resolved.engine.sql(f"SELECT {select} FROM {JoinTrace(resolved).kept}"))
    assert [(sql, unit, found.get(f"m{at}", False)) for at, (sql, unit, _) in enumerate(cases)] == cases


def test_mixed_currencies_are_published_with_a_finding_until_gold_groups_by_currency(bank):
    bank.gold("g", SOURCE, TOTAL)
    assert "mix currencies" in bank.build("g_gold")["g_gold"].warnings[0]
    assert bank.failures("g_gold") == {"fidelity.currencies": 1}
    assert control(bank, "g_gold", "fidelity.currencies").failures == ("the total: total",)
    assert bank.balance("g_gold", "amt (USD)") == {"incoming": 60, "published": 60}

    bank.gold("g", SOURCE, TOTAL, dimensions=["p.ccy"])
    bank.gold("over", "g_gold AS g", {"total": "sum(g.total)"})
    bank.build("g_gold+")
    assert bank.failures("g_gold") == {}
    assert bank.failures("over_gold") == {"fidelity.currencies": 1}


def test_what_filters_and_joins_leave_out_is_listed_with_its_money(bank):
    adjustments = {
        "table": "main.default.plain_bronze AS adj",
        "condition": "p.id = adj.id",
        "unmatched": "allow",
    }
    rates = {"table": "main.default.pay_bronze AS fx", "condition": "p.id = fx.id AND fx.id < 4"}
    rates |= {"type": "inner", "unmatched": "allow"}
    measures = {"total": "sum((p.amt + coalesce(adj.amt, 0)) * fx.rate)"}
    bank.gold("g", SOURCE, measures, joins=[adjustments, rates], filters=["p.status <> 'void'"])
    bank.build("g_gold")

    assert bank.failures("g_gold") == {}
    removals = bank.evidence("g_gold").balanced.removals
    assert [(each.kind, each.rows, each.upstream, each.amounts) for each in removals] == [
        ("unmatched", 1, "main.default.pay_bronze", {"amt": 80, "amt (EUR)": 80}),
        ("filtered", 1, "main.default.pay_bronze", {"amt": 20, "amt (USD)": 20}),
        ("unmatched", 2, "main.default.plain_bronze", {"adj.amt": 777782, "adj.amt_eur": 700004}),
    ]
    assert removals[1].reason.endswith("p.status <> 'void'")
    assert bank.balance("g_gold", "adj.amt") == {"incoming": 777783, "published": 1, "filtered": 777782}
    assert "777782.00" in bank.assay("status", "g_gold").out.replace(",", "")


def test_a_filter_that_is_null_for_a_row_fails_alone_until_it_decides(bank):
    by_currency = {"dimensions": ["p.ccy"]}
    bank.gold("g", SOURCE, TOTAL, filters=["p.status <> 'void'"], **by_currency)
    bank.build("g_gold")
    assert bank.failures("g_gold") == {"fidelity.filters": 1}
    bank.gold("g", SOURCE, TOTAL, filters=["coalesce(p.status <> 'void', true)"], **by_currency)
    bank.build("g_gold")
    assert bank.failures("g_gold") == {}
    assert control(bank, "g_gold", "fidelity.windows").window == "2026-01-05 to 2026-02-02"


def test_a_filter_that_drops_every_row_fails_unless_the_table_may_be_empty(bank):
    bank.gold("g", SOURCE, TOTAL, filters=["p.ccy = 'eur'"])
    bank.build("g_gold")
    assert bank.failures("g_gold") == {"fidelity.filters": 1}
    bank.gold("g", SOURCE, TOTAL, filters=["p.ccy = 'eur'"], allow_empty=True)
    assert bank.failures("g_gold") == {}


def test_rows_that_are_lost_in_the_query_that_writer_and_comparison_share_are_still_seen(bank, monkeypatch):
    right = ResolvedSpec.grouped

    def losing_a_row(self, rows_from, extra=None):
        return right(self, f"{rows_from} AND p.id <> 3", extra)

    monkeypatch.setattr(ResolvedSpec, "grouped", losing_a_row)
    bank.gold("g", SOURCE, TOTAL, filters=["p.id > 1"], dimensions=["p.ccy"])
    assert isinstance(bank.run("g_gold")["g_gold"], RefusedError)
    assert set(bank.failures("g_gold")) == {"fidelity.filters", "fidelity.windows"}
    samples = control(bank, "g_gold", "fidelity.filters").samples
    assert "measure total: 150.00 came in, 10.00 dropped, 100.00 in Gold" in samples


def test_money_that_moves_to_another_day_fails_both_windows_although_the_total_holds(bank):
    bank.gold("g", SOURCE, TOTAL, dimensions=["p.day", "p.ccy"])
    bank.build("g_gold")
    assert control(bank, "g_gold", "fidelity.windows").window == "2026-01 to 2026-02"

    def move(groups):
        groups[0]["total"] += Decimal(1)
        groups[-1]["total"] -= Decimal(1)

    bank.tamper("g_gold", move)
    assert control(bank, "g_gold", "fidelity.windows").failures == (
        "2026-01-05: measure total is 31.00 for 30.00",
        "2026-02-02: measure total is 119.00 for 120.00",
    )
