import json

import pytest

from medallion_assets.contracts.sql import expressions, spans

GOLD = "datasets/sales.yaml"


@pytest.mark.parametrize(
    ("text", "reads"),
    [
        ("exists(tags, t -> t = 'x')", "tags"),
        ("aggregate(xs, 0, (Sum, x) -> sum + x.amount + fee)", "xs fee"),
        ("day + INTERVAL 1 DAY 2 HOURS > DATE '2026-01-01'", "day"),
        ("CASE WHEN a > 1 THEN 'select; now()' ELSE b END", "a b"),
        ("address.city = address.geo.name", "address"),
        ("m['k'] RLIKE '^x' AND xs[0] <=> try_cast(`Net Amount` AS int)", "m xs net amount"),
        ("datediff(day, a, b) BETWEEN 1 AND 2 -- days", "a b"),
        ("unix_timestamp(first_name) IS NOT DISTINCT FROM user", "first_name user"),
    ],
)
def test_an_ordinary_expression_is_accepted_and_its_columns_are_found(text, reads):
    assert sorted(" ".join(expressions.column_names(text)).split()) == sorted(reads.split())
    assert not expressions.reads_clock(text)


@pytest.mark.parametrize(
    "text",
    [
        *("", "-- a", "a, b", "a AS b", "a) OR (b", "a /* open", "a; b", "a;", "*", "t.*", "?", ":p", "${x}"),
        *("SELECT 1", "DROP TABLE t", "a IN (SELECT 1)", "EXISTS (SELECT 1 FROM t)", "sum(a) OVER ()"),
        *(
            "reflect('c', 'm')",
            "`JAVA_METHOD` ('c', 'm')",
            "current_user",
            "rand()",
            "first(a)",
            "explode(a)",
        ),
        *("lag(a)", "date_format()"),
        pytest.param("(" * 500 + "1" + ")" * 500, id="deep"),
        pytest.param("1 + " * 3000 + "1", id="long"),
    ],
)
def test_anything_but_a_repeatable_expression_is_refused(text):
    with pytest.raises(ValueError, match=r"expression|not allowed|count|limit"):
        expressions.parse(text)


@pytest.mark.parametrize("text", ["current_date", "now()", "unix_timestamp()", "a < DATE 'today'"])
def test_reading_the_clock_is_noticed(text):
    assert expressions.reads_clock(text)


@pytest.mark.parametrize(
    ("text", "additive"),
    [
        ("sum(a)", True),
        ("count(*) FILTER (WHERE a > 1)", True),
        ("count(DISTINCT a)", False),
        ("avg(a)", False),
        ("sum(a) / 2", False),
    ],
)
def test_only_sums_and_counts_add_up(text, additive):
    assert expressions.is_additive(text) is additive


def _measured(shop, expression, source="orders_silver AS o", *joins):
    lines = [
        {"table": f"main.shop.{table}", "condition": condition, "cardinality": cardinality}
        for table, condition, cardinality in joins
    ]
    shop.edit(GOLD, "orders_silver AS o", f"{source}\n  joins: {json.dumps(lines)}")
    return shop.edit(GOLD, "sum(o.total)", json.dumps(expression))


TO_PAYMENTS = ("orders_silver AS o", ("payments_silver AS p", "o.id = p.order_id", "one_to_many"))
TO_ORDERS = ("payments_silver AS p", ("orders_silver AS o", "o.id = p.order_id", "many_to_one"))


@pytest.mark.parametrize(
    "expression",
    [
        "sum(o.total)",
        "sum(total)",
        "count(*)",
        "count(o.id)",
        "mean(o.total)",
        "sum(p.amount) / sum(o.total)",
        "sum(o.total - p.amount)",
        "sum(CASE WHEN p.method = 'card' THEN o.total END)",
        "sum(o.total) FILTER (WHERE p.method = 'card')",
        "percentile_cont(0.5) WITHIN GROUP (ORDER BY o.total)",
    ],
)
def test_a_measure_that_would_count_an_order_twice_is_refused_with_the_join_named(shop, expression):
    fault = _measured(shop, expression, *TO_PAYMENTS).fault()

    assert "the one_to_many join to main.shop.payments_silver repeats rows of o, so total would" in fault


@pytest.mark.parametrize(
    "expression",
    [
        "sum(p.amount)",
        "try_sum(amount)",
        "count(p.id)",
        "count(DISTINCT o.id)",
        "max(o.total)",
        "every(o.total > 0)",
        "sum(p.amount / o.total)",
        "count_if(p.method = 'card')",
        "count(*) FILTER (WHERE p.method = 'card')",
        "sum(CASE WHEN o.status = 'paid' THEN p.amount ELSE 0 END)",
        "sum(p.amount) FILTER (WHERE o.status = 'paid')",
        "percentile(p.amount, 0.5)",
        "percentile_cont(0.5) WITHIN GROUP (ORDER BY p.amount)",
        "max(p.method.code)",
    ],
)
@pytest.mark.parametrize("joined", [TO_PAYMENTS, TO_ORDERS], ids=["from orders", "from payments"])
def test_a_sound_measure_over_such_a_join_is_accepted(shop, expression, joined):
    gold = _measured(shop, expression, *joined).load().dataset("sales_gold")

    assert gold.spec.measures[0].expression == expression


def test_summing_the_one_side_of_a_many_to_one_join_is_refused(shop):
    assert (
        "the many_to_one join to main.shop.orders_silver" in _measured(shop, "sum(total)", *TO_ORDERS).fault()
    )


def test_a_second_fan_out_multiplies_the_first(shop):
    again = ("payments_silver AS q", "o.id = q.order_id", "one_to_many")

    assert "repeats rows of p" in _measured(shop, "sum(p.amount)", *TO_PAYMENTS, again).fault()


def test_a_bare_column_that_two_tables_have_is_refused(shop):
    assert "more than one table has 'id'" in _measured(shop, "max(id)", *TO_PAYMENTS).fault()


def test_each_part_of_an_expression_gives_back_its_text():
    text = "mean(t.a.b * 2 / c) FILTER (WHERE m = 'd''I') - /* x */ INTERVAL 1 YEAR 6 MONTHS"

    parts = {spans.source(node) for node in expressions.parse(text).walk() if spans.span_of(node)}

    assert parts >= {
        text,
        "mean(t.a.b * 2 / c)",
        "t.a.b * 2",
        "t.a",
        "m = 'd''I'",
        "INTERVAL 1 YEAR 6 MONTHS",
    }


def test_overlap_is_only_for_append_with_no_keys(shop):
    shop.edit("datasets/orders.yaml", "state_model: latest", "state_model: append, overlap: once")
    assert "target.overlap: this is for the state_model append with no keys" in shop.fault()

    shop.edit("datasets/orders.yaml", "  primary_keys: [id]\n", "")
    assert shop.load().dataset("orders_silver").target.overlap == "once"
