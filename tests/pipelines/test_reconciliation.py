"""A loan book against a ledger, from the landing files to the table of differences."""

import shutil
from decimal import Decimal

import pytest

from medallion_assets.controls import found_breaks
from medallion_assets.pipelines.kinds import dataset_pipeline
from resources.errors import RefusedError, UsageError
from tests.lake import Lake, table

pytestmark = pytest.mark.spark

LOANS = "main.default.loans_silver"
LEDGER = "main.default.ledger_silver"
COLUMNS = "account currency left_amount right_amount difference is_break"


def reconcile(lake, name, left=None, right=None, **more):
    sides = {
        "left": {
            "table": LOANS,
            "amount": "sum(principal)",
            "by": {"account": "gl", "currency": "currency"},
            "filters": ["status <> 'W'"],
        }
        | (left or {}),
        "right": {
            "table": LEDGER,
            "amount": "sum(debit - credit)",
            "by": {"currency": "ccy", "Account": "account"},
        }
        | (right or {}),
    }
    document = {"reconcile": {"name": name, "tolerance": "1.00"} | sides | more, "owner": "team:tests"}
    lake.write(f"datasets/{name}.yaml", document)


def breaks(lake, name):
    return lake.evidence(f"{name}_gold").measurements[0].breaks


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    lake = Lake(tmp_path_factory.mktemp("books"))
    money = "decimal(12,2)"
    loans = {"id": "int", "gl": "string", "currency": "string", "principal": money, "status": "string"}
    lake.bronze("loans", loans | {"fee": money}, primary_keys=["id"])
    ledger = {"id": "int", "account": "string", "ccy": "string", "debit": "decimal(12,3)", "credit": money}
    lake.bronze("ledger", ledger, primary_keys=["id"])
    lake.silver("loans")
    lake.silver("ledger")
    lake.land(
        "loans/1.csv",
        "id,gl,currency,principal,status,fee / 1,GL100,EUR,60.00,A,1 / 2,GL100,EUR,40.00,A, / "
        "3,GL100,USD,7.00,A,1 / 4,,EUR,5.00,A,1 / 5,GL200,EUR,25.00,A,1 / 6,GL200,EUR,999.00,W,1",
    )
    lake.land(
        "ledger/1.csv",
        "id,account,ccy,debit,credit / 1,GL100,EUR,111.000,10.00 / 2,GL100,USD,5.999,0 / 3,,EUR,5,0 / "
        "4,GL300,EUR,25,0",
    )
    reconcile(lake, "books")
    lake.outcomes = lake.build()
    return lake


@pytest.fixture
def trial(lake):
    """Runs a further reconciliation, which leaves the project afterwards."""
    names = set()

    def run(name, left=None, right=None, **more):
        names.add(name)
        reconcile(lake, name, left, right, **more)
        return lake.run(f"{name}_gold")[f"{name}_gold"]

    yield run
    for name in names:
        (lake.root / f"datasets/{name}.yaml").unlink()


def test_the_table_has_each_group_of_either_side_and_is_published_with_its_breaks(lake):
    assert list(lake.table("books_gold").snapshot().columns) == COLUMNS.split()
    assert lake.rows("books_gold", COLUMNS) == table(
        "GL100,EUR,100.000,101.000,-1.000,False / GL100,USD,7.000,5.999,1.001,True / "
        ",EUR,5.000,5.000,0.000,False / GL200,EUR,25.000,0.000,25.000,True / "
        "GL300,EUR,0.000,25.000,-25.000,True"
    )
    assert lake.failures("books_gold") == {"fidelity.breaks": 3}
    assert breaks(lake, "books").sums == {"EUR": 50, "USD": Decimal("1.001")}
    assert "account GL200, currency EUR" in " ".join(lake.outcomes["books_gold"].warnings)


def test_the_rows_and_money_of_each_side_are_accounted_for(lake):
    measured = lake.evidence("books_gold").balanced
    loans = measured.by_input[LOANS]
    assert (loans.balance.incoming, loans.balance.published, loans.balance.filtered) == (6, 5, 1)
    assert (loans.amounts["principal"].published, loans.amounts["principal"].filtered) == (137, 999)
    assert measured.by_input[LEDGER].balance.published == 4
    assert [(each.upstream, each.rows, each.amounts["principal"]) for each in measured.removals] == [
        (LOANS, 1, 999)
    ]


def test_each_column_names_the_columns_that_it_comes_from(lake):
    pipeline = dataset_pipeline(lake.workspace, "main.default.books_gold")
    origins = pipeline.column_origins(pipeline.latest_version())
    assert origins["account"] == {(LOANS, "gl"), (LEDGER, "account")}
    assert origins["is_break"] == {(LOANS, "principal"), (LEDGER, "debit"), (LEDGER, "credit")}


def test_an_edit_from_outside_is_found_and_neither_hides_a_break_nor_makes_it_younger(lake):
    since = breaks(lake, "books").since

    def hide(rows):
        by_account = {row["account"]: row for row in rows}
        by_account["GL200"]["is_break"] = False
        return [row for row in rows if row["account"] != "GL300"] + [by_account[None]]

    lake.tamper("books_gold", hide)
    failed = lake.failures("books_gold")
    checks = ("fidelity.measures", "fidelity.groups", "structure.keys", "movement.balance", "fidelity.breaks")
    assert [failed.get(check) for check in checks] == [1, 1, 1, 1, 3]
    assert breaks(lake, "books").since == since

    shutil.rmtree(lake.folder("books_gold"))
    lake.build("books_gold", rebuild=True)
    assert breaks(lake, "books").since == since


@pytest.mark.parametrize(
    ("left", "words"),
    [
        ({"by": {"account": "id", "currency": "currency"}}, "account is int on the left and string on"),
        ({"amount": "sum(CAST(principal AS DOUBLE))"}, "the left amount is double"),
    ],
)
def test_sides_that_cannot_be_compared_exactly_are_refused(trial, left, words):
    error = trial("inexact", left)
    assert isinstance(error, UsageError)
    assert words in error.cause
    assert "datasets/inexact.yaml:" in error.cause


def test_a_null_does_not_count_as_zero(trial):
    nothing_for_usd = "sum(debit) - sum(credit) FILTER (WHERE ccy = 'EUR')"
    error = trial("nulls", {"amount": "sum(principal + fee)"}, {"amount": nothing_for_usd})
    assert isinstance(error, RefusedError)
    assert error.cause.count("fidelity.null_inputs is 1") == 1  # The same words for both sides.
    assert "account GL100, currency EUR" in error.cause
    assert "account GL100, currency USD" in error.cause


def test_a_total_over_currencies_fails_and_so_does_a_filter_that_is_null(lake, trial):
    trial("total", {"by": {}, "filters": ["fee > 0"]}, {"by": {}})
    assert lake.rows("total_gold", "left_amount right_amount") == table("1096.000,136.999")
    assert lake.failures("total_gold") == {
        "fidelity.currencies": 1,
        "fidelity.filters": 1,
        "fidelity.breaks": 1,
    }
    assert breaks(lake, "total").sums == {"": Decimal("959.001")}


def test_equal_amounts_in_different_currencies_do_not_agree(lake, trial):
    left = {"by": {"one": "1"}, "filters": ["id = 3"]}
    right = {"table": LOANS, "amount": "sum(principal + 2)", "by": {"one": "1L"}, "filters": ["id = 4"]}
    trial("crossed", left, right)
    assert lake.failures("crossed_gold") == {"fidelity.currencies": 1}
    assert lake.evidence("crossed_gold").balanced.by_input[LOANS].balance.incoming == 12


def test_two_empty_sides_examine_nothing(lake, trial):
    trial("empty", {"filters": ["id < 0"], "by": {}}, {"filters": ["id < 0"], "by": {}})
    control = next(each for each in lake.evidence("empty_gold").controls if each.check == "fidelity.breaks")
    assert (control.observed, control.examined) == (0, 0)


def test_breaks_too_many_to_list_are_all_counted_and_keep_their_age(lake, trial, monkeypatch):
    monkeypatch.setattr(found_breaks, "MOST_FAILURES", 2)
    at_a_rate = ({"amount": "sum(principal * 2)"}, {"amount": "sum(2 * (debit - credit))"})
    trial("many", *at_a_rate, tolerance="2")
    first = breaks(lake, "many")
    assert (first.count, len(first.listed)) == (3, 2)
    assert first.sums == {"in the groups of EUR": 100, "in the groups of USD": Decimal("2.002")}
    trial("many", {"filters": ["currency = 'USD'"]}, {"filters": ["ccy = 'USD'"]})
    assert [(each.values["account"], each.since) for each in breaks(lake, "many").listed] == [
        ("GL100", first.since)
    ]
