"""A model is published only once what must come through it has been measured."""

import shutil
from decimal import Decimal

import pytest
from deltalake import write_deltalake

from medallion_assets.pipelines.kinds import dataset_pipeline
from resources.errors import DataError, RefusedError
from tests import loan_book
from tests.lake import Lake, table
from tests.loan_book import FX, OF_A, OF_B, SQL, A, B, edited, write_model

pytestmark = pytest.mark.spark

COLUMNS = "system day loan_id currency principal principal_eur"
ROWS = table(
    "A,2026-01-30,a1,EUR,100.00,100.00 / A,2026-01-30,a2,EUR,100.00,100.00 / A,2026-01-30,a3,USD,50.00,40.00 "
    "/ A,2026-01-31,a1,EUR,90.00,90.00 / B,2026-01-30,b1,USD,25.00,20.00 / B,2026-01-31,b1,EUR,10.00,10.00"
)
FIRST_EUR = f"{A}, day=2026-01-30, currency=EUR"
PYTHON = f"""\
from pyspark.sql import functions as F


def build(spark, inputs):
    print("building")
    a = inputs["{A}"].where("status <> 'W'")
    a = a.selectExpr("'A' AS system", "day", "loan_id", "currency", "principal")
    b = inputs["{B}"].selectExpr("'B'", "day", "loan_no", "ccy", "-balance")
    book = a.unionAll(b).join(inputs["{FX}"], ["day", "currency"], "left")
    return book.select(*a.columns, F.round(book.principal / book.rate, 2).alias("principal_eur"))
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    lake = Lake(tmp_path_factory.mktemp("models") / "Book [1] é")
    loan_book.declare(lake)
    lake.land(
        "core_a/1.csv",
        "day,loan_id,currency,principal,status / 2026-01-30,a1,EUR,100,O / 2026-01-30,a2,EUR,100,L / "
        "2026-01-30,a3,USD,50,O / 2026-01-30,a4,EUR,7,W / 2026-01-31,a1,EUR,90,O",
    )
    lake.land("core_b/1.csv", "day,loan_no,ccy,balance / 2026-01-30,b1,USD,-25 / 2026-01-31,b1,EUR,-10")
    lake.land("fx/1.csv", "day,currency,rate / 2026-01-30,EUR,1 / 2026-01-30,USD,1.25 / 2026-01-31,EUR,1")
    write_model(lake)
    lake.build()
    return lake.root


@pytest.fixture
def book(built, tmp_path):
    return Lake(shutil.copytree(built, tmp_path / "Book [2] é"))


def refusal_of(lake, name="loans_silver"):
    """The run's message, once it is seen that the earlier version stays."""
    before = lake.table(name).snapshot()
    error = lake.run(name)[name]
    assert isinstance(error, DataError), error
    after = lake.table(name).snapshot()
    assert (after and after.pin) == (before and before.pin)
    assert not list(lake.root.rglob("_scratch/*"))
    return str(error)


def test_a_model_unions_two_systems_and_accounts_for_each_ones_rows_and_money(book):
    assert book.rows("loans_silver", COLUMNS) == ROWS
    found = book.evidence("loans_silver").balanced
    of_a = found.by_input[A]
    assert (of_a.balance.incoming, of_a.balance.published, of_a.balance.filtered) == (5, 4, 1)
    in_eur = of_a.amounts["principal (EUR)"]
    assert [str(each) for each in (in_eur.incoming, in_eur.published, in_eur.filtered)] == [
        "297.00",
        "290.00",
        "7.00",
    ]
    assert found.by_input[B].amounts["principal (USD)"].published == 25
    (removal,) = found.removals
    assert (removal.reason, removal.rows, removal.amounts["principal (EUR)"]) == (
        "left out as written_off",
        1,
        7,
    )
    assert [note.message for note in found.notes] == [
        "No balance of main.default.loans_silver covers principal_eur, which may be money."
    ]
    pipeline = dataset_pipeline(book.workspace, "main.default.loans_silver")
    assert pipeline.column_origins(pipeline.latest_version())["currency"] == {(A, "currency"), (B, "ccy")}
    assert pipeline.is_idle()


MISTAKES = {
    "a forgotten branch": (
        {"sql": edited(f"\n  UNION ALL\n  SELECT 'B', day, loan_no, ccy, -balance FROM {B}", "")},
        f"{B}, day=2026-01-30, currency=USD: the input has 1 row, principal 25.00; the model has no row",
    ),
    "UNION over equal rows": (
        {"sql": edited("UNION ALL", "UNION").replace("loan_id,", "'x' AS loan_id,"), "primary_keys": None},
        f"{FIRST_EUR}: the input has 2 rows, principal 200.00; the model has 1 row, principal 100.00",
    ),
    "a join that doubles one row and drops another of the same amount": (
        {
            "sql": f"{SQL} JOIN VALUES ('a1', 30), ('a1', 30), ('a3', 30), ('a1', 31), "
            "('b1', 30), ('b1', 31) "
            "AS known(id, nth) ON id = loan_id AND nth = dayofmonth(book.day)"
        },
        f"{FIRST_EUR}: 1 with a repeated key, such as system=A, day=2026-01-30, loan_id=a1",
    ),
    "an undeclared WHERE": (
        {"sql": edited("status <> 'W'", "status = 'O'")},
        f"{FIRST_EUR}: the input has 2 rows, principal 200.00; the model has 1 row",
    ),
    "a flipped sign": (
        {"sql": edited("-balance", "balance")},
        f"{B}, day=2026-01-31, currency=EUR: the input has 1 row, principal 10.00; the model has 1 row, "
        "principal -10.00",
    ),
    "money moved between groups": (
        {
            "sql": edited(
                "currency, principal FROM",
                "currency, principal + if(loan_id = 'a1', "
                "if(dayofmonth(day) = 30, 0.01, -0.01), 0) AS principal FROM",
            )
        },
        f"{FIRST_EUR}: the input has 2 rows, principal 200.00; the model has 2 rows, principal 200.01",
    ),
    "a missing rate": (
        {"sql": edited(f"{FX} AS fx", f"(SELECT * FROM {FX} WHERE currency = 'EUR') AS fx")},
        f"They may have no match in {FX}.\n    {A}, day=2026-01-30, currency=USD: 1 with no principal_eur",
    ),
    "rows that no balance covers": (
        {"sql": edited("UNION ALL", "UNION ALL SELECT 'C', DATE '2026-01-30', 'c1', 'EUR', 5 UNION ALL")},
        "day=2026-01-30, currency=EUR: 1 under no balance",
    ),
    "rows that are kept although `less` names them": (
        {"sql": edited(" WHERE status <> 'W'", "")},
        f"{FIRST_EUR}: the input has 2 rows, principal 200.00; the model has 3 rows, principal 207.00",
    ),
    "a broken quality rule": (
        {"quality": [{"rule": "expression", "name": "small", "sql": "principal < 95"}]},
        f"2 rows break the rule small.\n    {FIRST_EUR}: 2 against small",
    ),
    "a cast that fails": ({"sql": edited("round(", "round(CAST(system AS INT) * ")}, "CAST_INVALID_INPUT"),
    "a function that Spark lacks": (
        {"sql": None, "sql_file": "models/wrong.sql"},
        "models/wrong.sql:5: [UNRESOLVED_ROUTINE]",
    ),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_refused_with_its_input_and_group_and_the_earlier_version_stays(book, mistake):
    changes, message = MISTAKES[mistake]
    book.write("models/wrong.sql", edited("round(", "rund("))
    write_model(book, **changes)
    assert message in refusal_of(book)
    assert book.rows("loans_silver", COLUMNS) == ROWS


def gold_model(lake, sql, name="m", **changes):
    balance = {"input": "main.default.loans_silver"}
    base = {"name": name, "stage": "gold", "balances": [balance | changes.pop("balance", {})]}
    write_model(lake, base, sql=sql.replace("$loans", balance["input"]), **changes)


def test_a_tolerance_covers_sums_and_a_rule_may_only_warn_and_floats_add_up_exactly(book):
    sql = "SELECT currency, sum(double(principal_eur) / 3) + 0.004 AS third FROM $loans GROUP BY currency"
    balance = {"by": ["currency"], "amounts": {"third": "double(principal_eur) / 3"}, "rows": False}
    rules = [{"rule": "range", "column": "third", "max": 50, "on_failure": "warn"}]
    gold_model(book, sql, balance=balance | {"tolerance": "0.003"})
    assert "currency=USD: the input has 2 rows, third 20; the model has 1 row, third 20.004" in refusal_of(
        book, "m_gold"
    )
    gold_model(book, sql, balance=balance | {"tolerance": "0.005"}, quality=rules)
    assert book.build("m_gold")["m_gold"].warnings == ["1 row breaks the rule range_third."]


def test_money_that_a_balance_covers_in_only_some_rows_is_named_with_the_number_of_the_others(book):
    write_model(
        book, sql=edited("-balance", "if(ccy = 'USD', 0, -balance)"), balances=[OF_A, OF_B | {"amounts": {}}]
    )
    book.build("loans_silver")
    (note,) = book.evidence("loans_silver").balanced.notes
    assert "covers principal (in 1 row), principal_eur," in note.message


def test_neither_a_model_nor_gold_on_a_model_may_add_up_different_currencies(book):
    balance = {"by": ["day"], "amounts": ["principal"], "rows": False}
    gold_model(book, "SELECT day, sum(principal) AS principal FROM $loans GROUP BY day", balance=balance)
    book.gold("mixed", "loans_silver", {"total": "sum(principal)"})
    outcomes = book.run("m_gold", "mixed_gold")
    assert "in several currencies" in outcomes["m_gold"].warnings[0]
    assert book.failures("m_gold") == book.failures("mixed_gold") == {"fidelity.currencies": 1}


def test_no_report_passes_on_money_that_has_lost_its_currency_or_on_nulls_that_vanish_in_a_sum(book):
    renamed = {"by": ["loan_id"], "amounts": {"owed": "principal"}}
    gold_model(book, "SELECT loan_id, principal AS owed FROM $loans", name="bare", balance=renamed)
    amounts = {"in_eur": "if(currency = 'EUR', principal, NULL)"}
    sql = f"SELECT day, {amounts['in_eur']} AS in_eur FROM $loans"
    gold_model(book, sql, name="gaps", balance={"by": ["day"], "amounts": amounts})
    summed = {"input": "main.default.gaps_gold", "amounts": ["in_eur"], "rows": False}
    write_model(
        book,
        {"name": "sum", "stage": "gold", "balances": [summed]},
        sql=f"SELECT sum(in_eur) AS in_eur FROM {summed['input']}",
    )
    book.product("days", "gaps", "days.csv", {"totals": [[]]})
    book.run("bare_gold", "gaps_gold+")
    assert book.failures("bare_gold") == {"fidelity.currencies": 1}
    assert book.failures("sum_gold") == {"fidelity.null_inputs": 2}

    # The rows of a mart with no keys are added up where they repeat their dimensions.
    assert book.evidence("days").blockers == []
    lines = (book.root / "days.csv").read_text("utf-8-sig").splitlines()
    assert lines[1:] == [",2026-01-30,200.00", ",2026-01-31,100.00", "Total,,300.00"]


TIES = {
    "row_number() OVER (PARTITION BY day ORDER BY principal)": True,
    "lag(loan_id) IGNORE NULLS OVER w": True,
    "sum(principal) OVER (ORDER BY day ROWS UNBOUNDED PRECEDING)": True,
    "last_value(loan_id) OVER (ORDER BY day, system)": True,
    "max_by(loan_id, principal) OVER ()": True,
    "(SELECT mode(loan_id) FROM $loans WHERE principal = 100)": True,
    "(SELECT loan_id FROM $loans ORDER BY principal DESC LIMIT 1)": True,
    "(SELECT max(loan_id) FROM (SELECT * FROM $loans "
    "QUALIFY row_number() OVER (ORDER BY principal DESC) = 1))": True,
    "(SELECT max(if(n = 1, loan_id, '')) FROM (SELECT loan_id, row_number() OVER (ORDER BY max(principal) "
    "DESC) "
    "AS n FROM $loans GROUP BY ALL))": True,
    "rank() OVER w": False,
    "lag(day) OVER (PARTITION BY system, loan_id ORDER BY day)": False,
    "sum(principal) OVER (ORDER BY day)": False,
    "sum(principal) OVER (ORDER BY day, system, loan_id ROWS BETWEEN 1 PRECEDING AND CURRENT ROW)": False,
    "max_by(day, principal) OVER ()": False,
    "(SELECT day FROM $loans ORDER BY principal DESC LIMIT 1)": False,
    "first_value(day) OVER w": False,
}


def test_a_tie_fails_where_it_changes_the_result_and_only_there(book):
    def query(expressions):
        columns = ", ".join(f"{sql} AS x{index}" for index, sql in enumerate(expressions))
        return f"SELECT day, loan_id, {columns} FROM $loans WINDOW w AS (ORDER BY principal DESC)"

    for expression in filter(TIES.get, TIES):
        gold_model(book, query([expression]))
        assert "fidelity.ties is" in refusal_of(book, "m_gold"), expression
    gold_model(book, query([sql for sql, is_tied in TIES.items() if not is_tied]))
    book.build("m_gold")


def test_a_change_from_outside_fails_the_gate_and_stops_what_follows_until_a_rebuild(book):
    book.tamper("loans_silver", lambda rows: rows[0].update(principal_eur=Decimal("1.00")))
    assert book.failures("loans_silver") == {"movement.content": 1}
    gold_model(book, "SELECT * FROM $loans")
    assert "Its input main.default.loans_silver is not promoted" in refusal_of(book, "m_gold")
    table_id = book.version("loans_silver").id
    book.build("loans_silver", rebuild=True)
    assert (book.rows("loans_silver", COLUMNS), book.version("loans_silver").id) == (ROWS, table_id)


def test_a_model_may_change_its_columns(book):
    write_model(
        book, sql=edited("book.*,", "book.*, TIMESTAMP_NTZ '2026-01-01 10:00:00' AS at, array(day) AS days,")
    )
    book.build("loans_silver")
    assert book.rows("loans_silver", COLUMNS) == ROWS
    assert book.table("loans_silver").snapshot().columns["days"] == "array<date>"


def test_an_scd2_input_gives_its_current_rows_unless_history_names_it(book):
    book.silver("states", "core_a", {"primary_keys": ["loan_id"]}, state_model="scd2", sequence_by="day")
    states = "main.default.states_silver"
    base = {"stage": "silver", "sql": f"SELECT * FROM {states}", "balances": [{"input": states}]}
    write_model(book, base, name="current")
    write_model(book, base, name="versions", history=[states])
    book.gold("count", "versions_silver", {"n": "count(*)"})
    book.build("states_silver+")
    assert book.table("current_silver").snapshot().rows == 4
    assert book.rows("count_gold", "n") == table("5")


def test_a_python_model_is_held_to_the_same_balances(book):
    write_model(book, sql=None, python="models/loans.py:build")
    book.write("models/loans.py", PYTHON)
    book.build("loans_silver")
    assert book.rows("loans_silver", COLUMNS) == ROWS
    assert not list(book.root.rglob("__pycache__"))

    other_table = book.folder("core_b_silver").with_name("other")
    mistakes = {
        ("a.unionAll(b)", "a.where('loan_id <> \"a2\"').unionAll(b)"): f"{FIRST_EUR}: the input has 2 rows",
        (
            f'inputs["{FX}"]',
            'inputs["fx"]',
        ): f"models/loans.py:9: KeyError: 'fx'.\n  Its inputs are called {A}, {B}, {FX}.",
        ('"loan_no"', '"loan_nr"'): "models/loans.py:8: [UNRESOLVED_COLUMN",
        ("return book", "book"): "build returns NoneType",
        ('"loan_no"', '"concat(loan_no, current_date)"'): "current_date(…) reads the clock",
        (
            'print("building")',
            'spark.conf.set("spark.sql.ansi.enabled", "false")',
        ): "changes the setting spark.sql.ansi",
        (f'inputs["{B}"]', f'spark.read.format("delta").load(r"{other_table}")'): "is not among its inputs",
        ("*a.columns,", "*a.columns, F.expr('row_number() OVER (ORDER BY day) AS n'),"): "fidelity.ties is",
        ('"principal_eur"', '"in_eur"'): "name principal_eur, which its table lacks",
    }
    shutil.copytree(book.folder("core_b_silver"), other_table)
    for (old, new), message in mistakes.items():
        assert old in PYTHON
        book.write("models/loans.py", PYTHON.replace(old, new))
        assert message in refusal_of(book)
    assert book.workspace.engine.spark.conf.get("spark.sql.ansi.enabled") == "true"


def test_an_external_table_is_only_read_and_fails_once_it_is_stale(book, tmp_path):
    folder = tmp_path / "dbt"
    write_model(book, name="outside", sql=None, external=str(folder))
    book.gold("sums", "outside_silver", {"eur": "sum(principal_eur)"})
    assert "There is no Delta table at" in str(book.run("outside_silver")["outside_silver"])

    def build_it():
        write_deltalake(folder, book.table("loans_silver").snapshot().arrow(), mode="overwrite")
        return sorted(folder.rglob("*"))

    files = build_it()
    pipeline = dataset_pipeline(book.workspace, "main.default.outside_silver")
    assert pipeline.is_unfinished()
    book.build("outside_silver+")
    assert pipeline.is_idle()
    assert not pipeline.is_unfinished()
    assert book.rows("sums_gold", "eur") == table("360.00")

    book.land("core_b/2.csv", "day,loan_no,ccy,balance / 2026-01-31,b2,EUR,-1")
    outcomes = book.run("core_b+")
    assert isinstance(outcomes["outside_silver"], RefusedError)
    assert f"{B}, day=2026-01-31, currency=EUR: the input has 2 rows, principal 11.00" in str(
        outcomes["outside_silver"]
    )
    assert "is not promoted" in str(outcomes["sums_gold"])
    assert sorted(folder.rglob("*")) == files

    build_it()
    book.build("outside_silver+")
    assert book.rows("sums_gold", "eur") == table("361.00")

    book.land("fx/2.csv", "day,currency,rate / 2026-01-30,USD,2")
    (warning,) = book.build("+outside_silver")["outside_silver"].warnings
    assert warning.startswith(f"{FX} has changed since")


def test_keys_that_are_too_many_to_sort_here_are_compared_in_spark(book, monkeypatch):
    monkeypatch.setattr("medallion_assets.controls.model_keys._MOST_SORTED", 0)
    book.build("loans_silver", rebuild=True)
    write_model(book, primary_keys=["system", "loan_id"])
    assert "structure.keys is 2" in refusal_of(book)


def test_a_report_shows_all_columns_of_a_python_model_and_adds_up_one_with_no_keys(book):
    loans = "main.default.loans_silver"
    book.write(
        "m.py",
        f"""def build(spark, inputs):
            of_b = inputs["{loans}"].where("system = 'B'")
            return of_b.selectExpr("day", "loan_id AS Loan", "principal_eur")""",
    )
    balance = {"input": loans, "less": {"of_a": "system = 'A'"}, "by": ["day"], "amounts": ["principal_eur"]}
    write_model(book, {"name": "m", "stage": "gold", "python": "m.py:build", "balances": [balance]})
    book.product("rows", "m", "rows.csv", {"totals": [[]], "order_by": "principal_eur"})
    total = {"name": "principal_eur", "expression": "sum(principal_eur)"}
    contract = {"metric_contract": "b", "version": 1, "source_table": loans, "filters": "system = 'B'"}
    book.write("metrics/b.yaml", contract | {"measures": [total]})
    book.product("total", "m", "total.csv", metric_contract="b@1")
    book.build("m_gold+")
    assert (book.root / "rows.csv").read_text("utf-8-sig").splitlines() == [
        "Row type,day,Loan,principal_eur",
        ",2026-01-31,b1,10.00",
        ",2026-01-30,b1,20.00",
        "Total,,,30.00",
    ]
    assert (book.root / "total.csv").read_text("utf-8-sig").splitlines() == ["principal_eur", "30.00"]


def test_a_gold_model_is_a_mart_and_each_input_is_an_edge_with_a_gate(book):
    sql = """SELECT loan_id, rank() OVER (ORDER BY sum(principal_eur) DESC) AS place,
        sum(principal_eur) AS exposure FROM $loans GROUP BY loan_id"""
    balance = {"by": ["loan_id"], "amounts": {"exposure": "principal_eur"}, "rows": False}
    gold_model(book, sql, name="ranked", balance=balance, primary_keys="loan_id")
    book.product("ranking", "ranked", path="reports/r.csv")
    book.write("governance/owners.yaml", {"owners": {"team:tests": {"file": "alerts.jsonl"}}})
    assert book.assay("register").code == 0
    said = book.assay("run", "--json")
    assert said.verdicts == {"ranking": "T2 PASS"}, said.out
    lines = (book.root / "reports/r.csv").read_text("utf-8-sig").splitlines()
    assert lines == ["loan_id,place,exposure", "a1,1,190.00", "a2,2,100.00", "a3,3,40.00", "b1,4,30.00"]
    decision = said.decisions["ranking"]
    into_loans = {
        gate["upstream"]: gate for gate in decision["gates"] if gate["downstream"].endswith("loans_silver")
    }
    assert into_loans.keys() == {A, B, FX}
    assert into_loans[A]["balance"]["filtered"] == "1"
    assert "MONEY_NOT_BALANCED" in [note["code"] for note in decision["notes"]]

    write_model(book, sql=edited("-balance", "balance"))
    said = book.assay("run", "--json")
    failed = {
        (each["gate"], each["check"])
        for each in said.decisions["ranking"]["findings"]
        if each["verdict"] == "BLOCKED"
    }
    assert (said.code, failed) == (1, {("core_b_silver_to_loans_silver", "fidelity.amounts")})
