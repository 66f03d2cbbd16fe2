"""`assay validate` checks a model with no Spark, and names file and line, also inside its code."""

import codecs

import pytest

from medallion_assets.contracts import ProjectError, bound_definitions, load_project
from tests import loan_book
from tests.loan_book import FX, OF_A, OF_B, SQL, A, B, edited, write_model

LOANS = "main.default.loans_silver"
PLAIN = {"name": "plain", "stage": "gold", "sql_file": "models/m.sql", "balances": [{"input": A}]}


@pytest.fixture
def book(lake):
    loan_book.declare(lake)
    return lake


def faults(lake):
    try:
        load_project(lake.root)
    except ProjectError as error:
        return [str(fault) for fault in error.faults]
    return []


def faults_of(lake, sql, **changes):
    lake.write("models/m.sql", sql.encode())
    write_model(lake, PLAIN, **changes)
    return faults(lake)


def test_a_model_is_named_after_its_first_input_and_knows_its_columns_and_their_origins(book):
    write_model(book)
    project = load_project(book.root)
    model = project.datasets[LOANS]
    assert (model.inputs, model.owner, project.warnings) == ((A, B, FX), "team:tests", ())
    assert model.known_columns == ["system", "day", "loan_id", "currency", "principal", "principal_eur"]
    assert model.origins["loan_id"] == {(A, "loan_id"), (B, "loan_no")}
    assert model.origins["principal_eur"] == {(A, "principal"), (B, "balance"), (FX, "rate")}


REFUSED = {
    f"SELECT 1 AS a FROM {A};\nDROP TABLE x": "1: another statement follows",
    f"\nDELETE FROM {A}": "2: a model is one SELECT",
    f"INSERT INTO {B} SELECT * FROM {A}": "1: a model is one SELECT",
    f"WITH a AS (SELECT * FROM {A}) INSERT INTO {B} SELECT * FROM a": "1: a model is one SELECT",
    f"CREATE TABLE t AS SELECT * FROM {A}": "1: a model is one SELECT",
    "SET spark.sql.ansi.enabled = false": "1: a model is one SELECT",
    f"SELECT TRANSFORM(day) USING 'cat' AS (a) FROM {A}": "1: a model is one SELECT",
    f"SELECT day,\nFROM {A}": "1: this comma stands before FROM",
    f"SELECT listagg(status, ',') WITHIN GROUP (ORDER BY day) AS s FROM {A}": "1: listagg() is not allowed",
    "-- nothing yet": "1: there is no SQL here",
    f"SELECT day\nFROM {A}\nWHERE (day >": "3: this is not Spark SQL",
    f"SELECT day,\n'open FROM {A}": "a quote or a comment",
    "SELECT *\nFROM {{ ref('a') }}": "2: Assay fills in no templates",
    "SELECT *\nFROM main.default.core_c_silver": "2: there is no dataset 'main.default.core_c_silver'",
    "SELECT *\nFROM core_a_silver": f"2: name a table by its three parts, as in {A}",
    "SELECT * FROM delta.`/lake/t`": "1: there is no dataset 'delta./lake/t'",
    "SELECT * FROM ops.tracker": "1: there is no dataset 'ops.tracker'",
    "SELECT * FROM (WITH t AS (SELECT 1 AS a) SELECT a FROM t),\nt": "2: there is no dataset 't'",
    "SELECT * FROM main.default.core_a_bronze": "1: main.default.core_a_bronze is in Bronze",
    "SELECT * FROM main.default.plain_gold": "1: a model can't read itself",
    "SELECT *\nFROM read_files('/x')": "2: a model reads only the project's tables",
    f"SELECT * FROM identifier('{A}')": "1: a model reads only the project's tables",
    f"SELECT * FROM {A} VERSION AS OF 1": "1: a model reads the latest version",
    f"SELECT * FROM {A} TABLESAMPLE (10 PERCENT)": "1: TABLESAMPLE gives another result",
    f"SELECT day FROM {A}\nWHERE day IN (SELECT day FROM {FX})": f"2: {FX} has no balance and is no lookup",
    f"SELECT day,\n  principle FROM {A}": "2: there is no column 'principle'. Did you mean 'principal'?",
    f"SELECT a.day FROM {A} a\nWHERE a.state = 'W'": "2: there is no column 'state'",
    f"WITH t AS (SELECT day FROM {A})\nSELECT status FROM t": "2: there is no column 'status'",
    f"SELECT x.day FROM {A} a": "1: there is no table 'x' here",
    f"SELECT day FROM {A} a JOIN {A} b ON a.loan_id = b.loan_id": "1: more than one table has 'day'",
    f"SELECT day,\nsum(principal) FROM {A} GROUP BY day": "2: this column has no name",
    f"SELECT *, day FROM {A}": "the result has two columns called day",
    f"SELECT day FROM {A}\nWHERE day < current_date": "2: current_date reads the clock",
    f"SELECT day,\nnow() AS at FROM {A}": "2: now reads the clock",
    f"SELECT day FROM {A}\nWHERE day < 'today'": "2: 'today' reads the clock",
    f"SELECT * FROM (SELECT day AS d FROM {A})\nWHERE d < 'today'": "2: 'today' reads the clock",
    f"SELECT day,\nrand() AS r FROM {A}": "2: rand() is not allowed",
    f"SELECT uuid() AS r FROM {A}": "1: uuid() is not allowed",
    f"SELECT java_method('a', 'b') AS r FROM {A}": "1: java_method() is not allowed",
    f"SELECT current_user AS r FROM {A}": "1: the current user is not allowed",
    f"SELECT first(status) AS s FROM {A}": "1: first() is not allowed",
    f"SELECT collect_list(status) AS s FROM {A}": "Put sort_array() around it",
    f"SELECT day FROM {A} WHERE status = :status": "1: a model takes no parameters",
    f"SELECT day FROM {A}\nLIMIT 3": "2: this picks rows by chance",
    f"SELECT\nfirst_value(day) OVER (PARTITION BY status) AS d FROM {A}": "2: this window goes by the order",
    f"SELECT sum(principal) OVER (ROWS 1 PRECEDING) AS d FROM {A}": "1: this window goes by the order",
    f"SELECT last(status) OVER (ORDER BY day RANGE 3 PRECEDING) AS d FROM {A}": "1: rows in this RANGE",
}
ACCEPTED = [
    f"SELECT * FROM {A}; -- the end",
    f"(SELECT day FROM {A})",
    f"SELECT /*+ BROADCAST(b), REPARTITION(2) */ a.day FROM {A} a JOIN {A} b USING (loan_id)",
    f"SELECT listagg(status, ',') WITHIN GROUP (ORDER BY status) AS s FROM {A}",
    f"SELECT array_sort(array_distinct(collect_list(status))) AS s FROM {A}",
    f"SELECT `main`.`default`.`core_a_silver`.day FROM {A.upper()}",
    f"SELECT principal + 1 AS more, more + 1 AS most FROM {A} ORDER BY most",
    f"SELECT day AS d, sum(principal) AS total FROM {A} GROUP BY d HAVING total > 0 ORDER BY ALL",
    f"SELECT * EXCEPT (status), rank() OVER w AS place FROM {A} WINDOW w AS (ORDER BY principal)",
    f"SELECT day, col FROM {A} LATERAL VIEW explode(array(1, 2)) t",
    f"SELECT day, transform(array(1), X -> x + 1) AS t FROM {A}",
    f"SELECT * FROM (SELECT day, status, principal FROM {A}) PIVOT (sum(principal) FOR status IN ('W' AS w))",
    f"SELECT day, col1 FROM {A}, VALUES (1), (2)",
    f"SELECT day, n FROM {A} CROSS JOIN VALUES (1), (2) AS t(n)",
    f"SELECT day, id FROM {A}, range(3)",
    f"SELECT day FROM {A} a WHERE EXISTS (SELECT 1 FROM {A} b WHERE b.day < a.day AND status = 'W' LIMIT 1)",
    f"SELECT day FROM {A} WHERE status = 'today' AND loan_id <> '12:00'",
    f"SELECT sort_array(collect_set(status)) AS s, max_by(status, day) AS last FROM {A}",
    f"SELECT day, loan_id FROM {A} FULL JOIN {A} b USING (day, loan_id)",
    f"SELECT day FROM {A} a LEFT ANTI JOIN {A} b ON a.loan_id = b.status",
    f"SELECT day FROM {A} QUALIFY row_number() OVER (PARTITION BY loan_id ORDER BY day) = 1",
    f"SELECT t.s.a FROM (SELECT named_struct('a', day) AS s FROM {A}) t WHERE s.a IS NOT NULL",
    f"WITH t (d) AS (SELECT day FROM {A}) SELECT d FROM t UNION SELECT day FROM {A} ORDER BY d LIMIT 2",
    "SELECT timestampadd(MONTH, 1, day) AS next, extract(YEAR FROM day) AS y, date_trunc('MM', day) AS m "
    f"FROM {A}",
    f"SELECT day, grouping(status) AS g FROM {A} GROUP BY ROLLUP (day, status)",
    "WITH RECURSIVE n AS (SELECT 1 AS i UNION ALL SELECT i + 1 FROM n WHERE i < 3) SELECT i, day FROM n, "
    f"{A}",
]


def test_sql_that_is_refused_is_named_with_its_file_and_line(book):
    wrong = {}
    for sql, fault in REFUSED.items():
        found = faults_of(book, sql)
        if not any(each.startswith("models/m.sql:") and fault in each for each in found):
            wrong[sql] = found
    assert wrong == {}


def test_any_other_select_is_accepted(book):
    assert {sql: found for sql in ACCEPTED if (found := faults_of(book, sql))} == {}


def test_a_fault_in_sql_inside_the_yaml_has_the_line_of_the_yaml(book):
    book.write(
        "datasets/m.yaml",
        f"""\
        model:
          name: m
          stage: gold
          sql: |
            SELECT day,
              principle
            FROM {A}
          balances: [{{input: {A}}}]
        """,
    )
    assert faults(book) == ["datasets/m.yaml:6: there is no column 'principle'. Did you mean 'principal'?"]


def test_a_model_with_no_balance_is_shown_those_that_its_lineage_suggests(book):
    write_model(book, balances=None)
    book.gold("sums", "loans_silver", {"total": "sum(principal_eur)"})
    found = "\n".join(faults(book))
    assert "model.balances: a model needs a balance" in found
    assert f"{{input: {A}, by: {{day: day, currency: currency}}, amounts: {{principal: principal}}}}" in found
    assert f"{{input: {B}, by: {{day: day, currency: ccy}}, amounts: {{principal: balance}}}}" in found
    assert "there is no dataset" not in found


@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        ({"sql": None}, "exactly one of sql, sql_file, python and external"),
        ({"external": "t"}, "exactly one of sql, sql_file, python and external"),
        ({"sql": None, "sql_file": "models/none.sql"}, "there is no file models/none.sql"),
        ({"balances": [OF_A]}, f"{B} has no balance and is no lookup"),
        ({"balances": [OF_A, {"input": B, "by": ["day"], "rows": False}]}, "this balance compares nothing"),
        (
            {"balances": [OF_A, OF_B | {"by": {"day": "date"}}]},
            "balances[1].by.day: there is no column 'date'",
        ),
        (
            {"balances": [OF_A, OF_B | {"by": {"date": "day"}}]},
            "balances[1].by.date: there is no column 'date'",
        ),
        ({"balances": [OF_A, OF_B | {"where": "ccy = 'EUR'"}]}, "where: there is no column 'ccy'"),
        (
            {"balances": [OF_A, OF_B | {"amounts": {"principal": "sum(balance)"}}]},
            "an aggregate has no place",
        ),
        ({"balances": [OF_A, OF_B | {"less": {"old": "day < current_date"}}]}, "this reads the clock"),
        ({"balances": [OF_A, OF_B | {"tolerance": -1}]}, "expected at least 0"),
        ({"lookups": [FX, "main.default.fx_bronze"]}, "lookups[1]: main.default.fx_bronze is in Bronze"),
        ({"lookups": [FX, LOANS]}, "the datasets form a cycle"),
        ({"history": [FX]}, "keeps no history"),
        ({"mandatory": ["principal_usd"]}, "mandatory: there is no column 'principal_usd'"),
        ({"incremental_by": ["system"]}, "each balance needs it here"),
        ({"quality": [{"rule": "range", "column": "rate", "min": 0}]}, "there is no column 'rate'"),
        ({"sql": None, "external": "t", "incremental_by": "day"}, "another tool builds an external model"),
        ({"sql": None, "external": "t", "balances": None}, "a model needs a balance"),
    ],
)
def test_a_fault_in_a_models_keys_is_named(book, changes, fault):
    write_model(book, **changes)
    assert fault in "\n".join(faults(book))


def test_a_column_that_holds_an_input_twice_is_not_added_up_in_a_report(book):
    sql = f"SELECT day, grouping(day) AS level, sum(principal) AS principal FROM {A} GROUP BY ROLLUP (day)"
    balance = {"input": A, "amounts": ["principal"], "rows": False}
    assert faults_of(book, sql, balances=[balance | {"where": f"level = {level}"} for level in (0, 1)]) == []
    assert load_project(book.root).datasets["main.default.plain_gold"].figures.measures == ()


def test_an_input_that_the_sql_does_not_read_is_a_warning(book):
    write_model(book, sql=edited(f"\n  UNION ALL\n  SELECT 'B', day, loan_no, ccy, -balance FROM {B}", ""))
    assert [each.message for each in load_project(book.root).warnings] == [
        f"model.balances[1].input: the SQL does not read {B}."
    ]


@pytest.mark.parametrize(
    ("code", "fault"),
    [
        ("def build(spark, inputs):\n    return (", "2: this is not Python"),
        (
            "def built(spark, inputs): ...",
            "1: there is no function 'build' in this file. Did you mean 'built'?",
        ),
        ("\ndef build(inputs): ...", "2: a model is given two arguments"),
        (
            "from rates import rate\ndef build(a, b): ...",
            "1: only this file is a part of the model's definition",
        ),
        (
            "import models.rates\ndef build(a, b): ...",
            "1: only this file is a part of the model's definition",
        ),
        ("import random\ndef build(a, b): ...", "1: random gives another result each time"),
        ("def build(a, b):\n    return datetime.date.today()", "2: today() reads the clock"),
        ("def build(a, b):\n    return F.rand()", "2: rand() gives another result each time"),
        ("raise SystemExit('imported')\nimport decimal\ndef build(spark, inputs): ...", None),
    ],
)
def test_a_python_model_is_checked_and_not_imported(book, code, fault):
    book.write("models/m.py", code.encode())
    book.write("models/rates.py", "rate = 1")
    write_model(book, sql=None, python="models/m.py:build")
    found = faults(book)
    assert [each.startswith(f"models/m.py:{fault}") for each in found] == [True] * bool(fault), found


def bound(lake):
    project = load_project(lake.root)
    metric = project.metrics["loans@1"]
    approved = bound_definitions.calculation(project, metric, [LOANS])
    return project.datasets[LOANS].definition, approved[LOANS].hash


@pytest.fixture
def approved(book):
    measures = [{"name": "n", "expression": "count(*)"}]
    book.write(
        "metrics/m.yaml",
        {"metric_contract": "loans", "version": 1, "source_table": LOANS, "measures": measures},
    )
    return book


def test_sql_means_the_same_wherever_it_stands_and_however_its_file_was_saved(approved):
    write_model(approved)
    inline = bound(approved)
    write_model(approved, sql=None, sql_file="models\\loans.sql")
    windows = SQL.replace("\n", "\r\n")
    for saved in (SQL.encode(), codecs.BOM_UTF8 + windows.encode(), windows.encode("utf-16")):
        approved.write("models/loans.sql", saved)
        assert bound(approved) == inline
    approved.write("models/loans.sql", f"{SQL}-- Úvěry".encode("cp1250"))
    assert faults(approved) == ["models/loans.sql:7: this line is not UTF-8. Save the file as UTF-8."]


@pytest.mark.parametrize(
    ("keys", "file", "text"),
    [
        ({"sql_file": "models/m.sql"}, "models/m.sql", SQL),
        ({"python": "models/m.py:build"}, "models/m.py", "def build(spark, inputs):\n    return 2\n"),
    ],
)
def test_an_edit_to_a_models_file_changes_its_definition_and_what_an_approval_binds(
    approved, keys, file, text
):
    write_model(approved, sql=None, **keys)
    approved.write(file, text)
    before = bound(approved)
    project = load_project(approved.root)
    assert project.is_as_on_disk
    approved.edit(file, "2", "3")
    assert not project.is_as_on_disk
    assert set(bound(approved)).isdisjoint(before)


DAYS = {"day": "day"}
SEPARATE = [
    f"SELECT * FROM {A}",
    f"SELECT day, sum(principal) AS p FROM {A} GROUP BY 1",
    f"SELECT day, status, sum(principal) AS p FROM {A} GROUP BY ALL",
    f"SELECT day, status, sum(principal) AS p FROM {A} GROUP BY day, ROLLUP (status)",
    f"SELECT day FROM {A} UNION ALL SELECT day FROM {B}",
    f"SELECT day, rank() OVER w AS r FROM {A} WINDOW w AS (PARTITION BY day ORDER BY principal)",
    f"SELECT day, t FROM {A} JOIN (SELECT day, sum(balance) AS t FROM {B} GROUP BY day) USING (day)",
    f"SELECT day FROM {A} a FULL JOIN {B} b USING (day)",
    f"SELECT a.day FROM {A} a LEFT JOIN {B} b ON a.loan_id = b.loan_no AND (b.day = a.day)",
    f"SELECT a.day FROM {A} a LEFT ANTI JOIN {B} b ON b.day = a.day",
    f"SELECT day FROM {FX} JOIN {A} USING (day) LEFT JOIN {B} USING (day) GROUP BY day",
    f"SELECT a.day FROM {FX} fx JOIN {A} a ON fx.day <= a.day",
    f"SELECT day, (SELECT max(rate) FROM {FX} fx WHERE fx.day <= a.day) AS r FROM {A} a",
    f"WITH r AS (SELECT day, lag(rate) OVER (ORDER BY day) AS l FROM {FX}) SELECT day, l FROM {A} JOIN r "
    "USING (day)",
]
MIXED = {
    f"SELECT day, sum(principal) OVER (PARTITION BY loan_id ORDER BY day) AS p FROM {A}": "a window",
    f"SELECT day FROM {A} QUALIFY rank() OVER (ORDER BY day DESC) = 1": "a window",
    f"SELECT day, principal / (SELECT sum(principal) FROM {A}) AS p FROM {A}": "a subquery",
    f"WITH t AS (SELECT * FROM {B}) SELECT day FROM {A} WHERE day = (SELECT max(day) FROM t)": "a subquery",
    f"SELECT a.day FROM {A} a JOIN {B} b ON a.loan_id = b.loan_no": "a join",
    f"SELECT a.day FROM {A} a JOIN {A} b ON b.day <= a.day": "a join",
    f"SELECT a.day FROM {A} a JOIN {A} b ON b.day = a.day OR b.status = 'W'": "a join",
    f"SELECT a.day FROM {A} a LEFT ANTI JOIN {B} b ON a.loan_id = b.loan_no": "a join",
    f"SELECT day FROM {A} LEFT JOIN (SELECT date_add(day, 1) AS day FROM {B}) USING (day)": "a join",
    f"SELECT day, t FROM {A}, (SELECT sum(principal) AS t FROM {A})": "a join",
    f"SELECT day, t FROM {A} a, LATERAL (SELECT sum(balance) AS t FROM {B} WHERE day < a.day)": "subquery",
    f"SELECT max(day) AS day FROM {A} GROUP BY loan_id": "a GROUP BY",
    f"SELECT day FROM {A} GROUP BY ROLLUP (day)": "a GROUP BY",
    f"SELECT day FROM {A} GROUP BY day WITH ROLLUP": "a GROUP BY",
    f"SELECT day FROM {A} ORDER BY principal LIMIT 3": "a LIMIT",
    f"SELECT day FROM {A} UNION ALL SELECT date_add(day, 1) FROM {B}": "a calculation of day",
    f"SELECT b.day FROM {A} a LEFT JOIN {B} b ON a.day = b.day": "a calculation of day",
}


def test_an_incremental_model_is_warned_of_wherever_rows_of_different_groups_may_meet(book):
    def mixing(sql):
        balances = [{"input": A, "by": DAYS}, {"input": B, "by": DAYS}]
        assert faults_of(book, sql, balances=balances, lookups=[FX], incremental_by="day") == []
        return "".join(
            each.message for each in load_project(book.root).warnings if "incremental" in each.message
        )

    assert {sql: found for sql in SEPARATE if (found := mixing(sql))} == {}
    assert {sql: found for sql, place in MIXED.items() if place not in (found := mixing(sql))} == {}
