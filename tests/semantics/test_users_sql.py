"""What Spark makes of users' SQL once Assay has prepared it."""

import random
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from functools import partial

import pytest

from medallion_assets.contracts.quality import Expression, Identifier, Range
from medallion_assets.contracts.semantic_spec import Semantics
from medallion_assets.contracts.sql.decimal_places import keep_digits
from medallion_assets.contracts.sql.quoting import enclose
from medallion_assets.controls import ties
from medallion_assets.controls.group_comparison import expected_groups
from medallion_assets.controls.join_trace import JoinTrace
from medallion_assets.lakehouse.inputs import Inputs
from medallion_assets.semantics.resolved_spec import ResolvedSpec, analysed_types
from resources.engine import rows
from resources.errors import UsageError
from tests.lake import Lake

pytestmark = pytest.mark.spark
WIDE = "decimal(38,10)"


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    """The first row is at midnight in Prague. The others are 40 minutes apart, as its clocks go back."""
    lake = Lake(tmp_path_factory.mktemp("sql"))
    columns = {"id": "int", "txt": "string", "memo": "string", "ccy": "string", "d": "date"}
    columns |= {"ts": "timestamp", "balance": {"type": "decimal(18,2)", "currency": "ccy"}}
    columns |= {"rate": "decimal(18,6)", "part": WIDE, "whole": WIDE, "notional": WIDE}
    lake.bronze("t", columns)
    lake.land(
        "t/a.csv",
        "id,txt,memo,ccy,d,ts,balance,rate,part,whole,notional"
        " / 1,1000.00,Côte d'Ivoire,EUR,2026-01-31,2026-01-31T23:00:00Z,100.00,0.02,1,3,3000000000"
        " / 2,0.10,Côte dIvoire,EUR,2024-08-31,2026-10-25T00:40:00Z,200.00,0.04,0,7,5"
        " / 3,7.25,today,EUR,2024-08-31,2026-10-25T01:20:00Z,0.00,0.5,0,9,5",
    )
    lake.build()
    return lake


def resolve(lake, measures, **more):
    listed = [
        {"name": f"m{at}"} | (each if isinstance(each, dict) else {"expression": each})
        for at, each in enumerate(measures)
    ]
    spec = Semantics(source_table="main.default.t_bronze AS t", measures=listed, **more)
    return ResolvedSpec(spec, Inputs.latest(lake.workspace, spec.inputs))


def audited(lake, measures, **more):
    """The one row of a spec with no dimensions, from the query that also looks for NULLs and currencies."""
    return rows(expected_groups(JoinTrace(resolve(lake, measures, **more))))[0]


def assert_figures(lake, cases, **more):
    found = audited(lake, [measure for measure, _ in cases], **more)
    assert [(measure, str(found[f"m{at}"])) for at, (measure, _) in enumerate(cases)] == cases


DATES = [
    "d",
    "(d - INTERVAL 1 YEAR 6 MONTHS)",
    "(d + - INTERVAL 1 YEAR 6 MONTHS)",
    "(d - INTERVAL '1-6' YEAR TO MONTH)",
    "date_sub(t.d, 3)",
]
CONDITIONS = [
    "memo = 'Côte d''Ivoire'",
    "memo <> 'Côte d\\'Ivoire' -- it's not\n",
    'memo LIKE "%d_Iv%"',
    "to_char({date}, 'yyyy-MM') IN ('2024-07', '2023-02')",
    "month({date}) NOT BETWEEN 3 AND 7",
    "({condition} /* or; not */ OR NOT {condition})",
]
NUMBERS = [
    "floor(log10(1000))",
    "length(to_char({date}, 'yyyy-MM'))",
    "dayofyear({date})",
    "balance",
    "(`txt` + 1)",
    "({number} - /* ) */ {number})",
    "if({condition}, {number}, 2L)",
    "CASE WHEN {condition} THEN-t.txt ELSE {number} END",
]
MEASURES = [
    "sum(txt + {number})",
    "sum(t.txt * 2) FILTER (WHERE {condition}) + max({number}) -- the end",
    "sum(CASE WHEN {condition} THEN txt - {number} ELSE balance END)",
]


class RandomParts(dict):
    """Gives another random expression each time that a template asks for one."""

    def __init__(self, seed):
        super().__init__()
        self.random = random.Random(seed)

    def __missing__(self, kind):
        templates = {"date": DATES, "condition": CONDITIONS, "number": NUMBERS, "measure": MEASURES}
        return self.random.choice(templates[kind]).format_map(self)


def test_a_random_measure_gives_what_spark_gives_for_its_text(loaded):
    parts = RandomParts(seed=1)
    measures = [parts["measure"] for _ in range(40)]
    resolved = resolve(loaded, measures)
    typed = f"SELECT * EXCEPT (txt), CAST(txt AS DECIMAL(28,2)) AS txt FROM ({resolved.tables['t']})"
    as_written = ", ".join(f"{sql}\n AS m{at}" for at, sql in enumerate(measures))

    due = rows(resolved.engine.sql(f"SELECT {as_written} FROM ({typed}) t"))[0]

    found = rows(expected_groups(JoinTrace(resolved)))[0]
    for at, sql in enumerate(measures):
        assert (str(found[f"m{at}"]), found[f"_nulls_{at}"]) == (str(due[f"m{at}"]), 0), sql


def test_arithmetic_inside_any_construct_can_be_typed_and_stays_as_it_is(loaded):
    measures = [
        "percentile_cont(0.5) WITHIN GROUP (ORDER BY balance * 2) FILTER (WHERE id + 1 > 0)",
        "percentile(balance * 2, 1 / 2)",
        "count(DISTINCT id + 1, balance * 2)",
        "max(struct(id * 2 AS twice, d - 1 AS eve)).twice",
        "max(aggregate(array(id + 1), 0, (total, x) -> total + x * 2))",
        "max(d + INTERVAL 1 DAY * id + INTERVAL 2 HOURS)",
        "max(d + INTERVAL '1' DAY + 1)",
        "max(timestampadd(DAY, id - 1, ts))",
        "count_if((id + 1, id * 2) IN ((2, 2)) AND NOT id - 1 BETWEEN 5 AND 2 * 3)",
        "max(extract(YEAR FROM d + 1) || substring(memo FROM id + 1 FOR 2))",
        "sum(CASE id % 2 WHEN 1 - 1 THEN NULL ELSE -(+id * 1.5BD) END)",
        "max(array(1, 2, 3)[id - 1] * 2 DIV 3)::int + count(*)",
    ]
    resolved = resolve(loaded, measures)

    assert [resolved.sql(sql) for sql in measures] == [enclose(sql) for sql in measures]


def test_the_controls_read_a_measure_as_it_is_written_too(loaded):
    measures = [
        "sum(nullif(id, 1)) FILTER (WHERE memo = 'Côte d''Ivoire')",
        {
            "expression": "sum(CASE memo WHEN 'd''x' THEN 0 WHEN 'today' THEN 0 ELSE balance END)",
            "unit": "USD",
        },
        {"expression": "sum(if(memo = 'Côte d''Ivoire' AND id = 2, balance, 0))", "unit": "USD"},
    ]

    found = audited(loaded, measures)

    assert (found["_nulls_0"], found["_mixed_1"], found["_mixed_2"]) == (1, True, False)


def test_decimals_keep_the_digits_that_they_show(loaded):
    weighted = "sum(balance * rate) / sum(balance)"
    assert_figures(
        loaded,
        [
            ("sum(balance * rate)", "10.00000000"),
            ("sum(balance)", "300.00"),
            ({"ratio": ["m0", "m1"], "scale": 8}, "0.03333333"),
            ({"ratio": ["m0", "m1"]}, "0.033333"),
            ({"expression": weighted, "scale": 8}, "0.03333333"),
            (weighted, "0.033333"),
            (f"round({weighted}, 8)", "0.03333333"),
            (f"CAST({weighted} AS DECIMAL(12,10))", "0.0333333333"),
            (f"{weighted} * 100", "3.333333"),
            ("sum(part / whole * notional)", "1000000000.000000"),
            ("sum(coalesce(try_divide(part, whole), part * whole) * notional)", "1000000000.000000"),
            ("sum((1 - part / whole) * notional) FILTER (WHERE id = 1)", "2000000000.000000"),
            ("sum(part / whole) FILTER (WHERE id = 1) * max(notional)", "1000000000.000000"),
            ("max(notional / (part / whole)) FILTER (WHERE id = 1)", "9000000000.000000"),
            ("sum(part * 0.0000001234 * whole * notional)", "1110.600000"),
            ("round(sum(part / whole * CAST(notional AS DOUBLE)))", "1000000000.0"),
            ({"expression": "avg(balance + part)", "scale": 10}, "100.3333333333"),
            ({"expression": "avg(CAST(part AS DECIMAL(18,2)))", "scale": 10}, "0.3333333333"),
            # Rounded to 6 places first, 0.00499999 would become 0.01.
            ({"expression": "max(part * 499999) / max(whole * 0 + 100000000)", "scale": 2}, "0.00"),
            ("sum(round(part / whole, 2) * notional)", "990000000.000000"),
        ],
    )


def test_a_random_calculation_is_right_in_its_last_place(loaded):
    chance = random.Random(2)
    values = {name: Decimal(chance.randrange(10**10, 10**13)).scaleb(-10) for name in "abcd"}
    forms = ["{} / {} * {}", "{} * {} * {}", "({} / {} + {}) * {}", "{} * {} / {} * {}", "{} / {} / {} - {}"]
    texts = [chance.choice(forms).format(*chance.sample("abcd", 4)) for _ in range(25)]
    engine = loaded.workspace.engine
    row = f"(SELECT {', '.join(f'CAST({value} AS {WIDE}) AS {name}' for name, value in values.items())})"
    types_of = partial(analysed_types, engine, row)
    select = [
        f"{keep_digits(f'CAST({text} AS DECIMAL(38,9))', types_of)} AS m{at}" for at, text in enumerate(texts)
    ]

    found = rows(engine.sql(f"SELECT {', '.join(select)} FROM {row}"))[0]

    exact = Context(prec=60, rounding=ROUND_HALF_UP)
    for at, text in enumerate(texts):
        due = eval(text, {name: Fraction(value) for name, value in values.items()})
        assert found[f"m{at}"] == exact.quantize(
            exact.divide(due.numerator, due.denominator), Decimal("1e-9")
        )


def test_a_zone_moves_dates_and_leaves_order_and_distance_alone(loaded):
    assert_figures(
        loaded,
        [
            ("min(date_format(ts, 'yyyy-MM'))", "2026-02"),
            ("to_date(min(t.ts))", "2026-02-01"),
            ("count_if(ts >= '2026-02-01')", "3"),
            ("count_if(ts < d + 1)", "0"),
            ("count_if(ts = '2026-01-31 23:00:00Z')", "1"),
            ("count_if(ts <= TIMESTAMP '2026-10-25 02:50:00+02:00')", "2"),
            ("min(month(timestamp_seconds(unix_timestamp(ts))))", "2"),
            ("min(hour(from_utc_timestamp(ts, 'Europe/Prague')))", "0"),
            ("date_format(max(ts) FILTER (WHERE id > 1), 'HH:mm')", "02:20"),
            ("max_by(id, ts)", "3"),
            ("max_by(id, struct(ts, id))", "3"),
            ("max(ts) - min(ts) FILTER (WHERE id > 1)", "0:40:00"),
            ("timestampdiff(MINUTE, min(if(id > 1, ts, NULL)), max(ts))", "40"),
            ("min(ts + INTERVAL 30 MINUTES) FILTER (WHERE id > 1) < max(ts)", "True"),
        ],
        timezone="Europe/Prague",
    )


def test_a_tie_counts_only_where_it_would_decide_the_figure(loaded):
    cases = {
        "min_by(balance, d)": True,
        "min_by(nullif(id, 2), d)": True,
        "max_by(balance, d) FILTER (WHERE id > 1)": True,
        "1 + mode(id)": True,
        "mode(d) FILTER (WHERE id < 3)": True,
        "max_by(balance, d)": False,
        "min_by(ccy, d)": False,
        "min_by(balance, if(id = 1, d, NULL))": False,
        "min_by(balance, struct(d, id))": False,
        "mode(d)": False,
        "mode(id, true)": False,
        "mode() WITHIN GROUP (ORDER BY balance)": False,
    }

    found = audited(loaded, cases)

    assert {sql: found[f"_tied_{at}"] for at, sql in enumerate(cases)} == cases
    assert ties.is_tied("sum(balance)") is None


def test_a_rule_that_raises_fails_that_row_alone(loaded):
    raise_on_row_2 = [
        "balance / (id - 2) < 1000",
        "balance / (id - 2) < 1000 AND balance / (id - 2) > -1000 -- twice",
        "balance / (id - 2) BETWEEN -1000 AND 1000",
        "nullif(balance / (id - 2), 0) < 1000",
        "CAST(if(id = 2, memo, '1') AS INT) = 1",
        "2147483647 + if(id = 2, id, 0) > 0",
        "element_at(array(1), if(id = 2, 5, 1)) = 1",
    ]
    rules = [Expression(rule="expression", sql=sql) for sql in raise_on_row_2]
    select = [f"array({rule.holds({})}, {rule.raises({})}) AS r{at}" for at, rule in enumerate(rules)]
    plain = Expression(rule="expression", sql="nullif(id, 1) = 2", nulls="fail")
    select.append(f"array({plain.holds({})}, {plain.raises({})}) AS plain")
    resolved = resolve(loaded, [])

    found = rows(resolved.engine.sql(f"SELECT {', '.join(select)} FROM ({resolved.tables['t']}) ORDER BY id"))

    for at, sql in enumerate(raise_on_row_2):
        assert [row[f"r{at}"] for row in found] == [[True, False], [False, True], [True, False]], sql
    assert [row["plain"] for row in found] == [[False, False], [True, False], [False, False]]


def test_rules_go_by_the_time_of_the_load_and_know_withdrawn_codes(loaded):
    on_that_day = [
        "current_date = DATE '2020-03-04'AND CURRENT_DATE() = curdate()",
        "now()= current_timestamp AND hour(localtimestamp()) = 5 AND unix_timestamp() = 1583298000",
        "'now()' = concat('now', '()')",
    ]
    rules = [Expression(rule="expression", sql=sql, nulls="fail") for sql in on_that_day]
    rules += [Identifier(rule="currency", column=code) for code in ("BGN", "HRK", "CNH", "DEM")]
    rules += [Identifier(rule="country", column="XK"), Identifier(rule="currency", column="EURO")]
    codes = ", ".join(f"'{code}' AS {code}" for code in ("BGN", "HRK", "CNH", "DEM", "XK", "EURO"))
    row = f"SELECT TIMESTAMP '2020-03-04 05:00:00' AS _ingested_at, 'd' AS _delivery_id, {codes}"
    results = ", ".join(rule.holds({}) for rule in rules)

    found = rows(loaded.workspace.engine.sql(f"SELECT array({results}) AS holds FROM ({row})"))[0]

    assert found["holds"] == [True] * 8 + [False]


def test_a_clock_word_is_refused_at_the_latest_when_the_types_are_known(loaded):
    assert audited(loaded, ["count_if(memo = 'today')"])["m0"] == 1
    with pytest.raises(UsageError, match="'today' reads the clock"):
        audited(loaded, ["count_if(d < 'today')"])
    for rule in (
        Expression(rule="expression", sql="d < 'today'"),
        Range(rule="range", column="d", max="today"),
    ):
        with pytest.raises(UsageError, match="'today' reads the clock"):
            rule.holds({"d": "date"})
