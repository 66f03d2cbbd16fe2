"""What `assay validate` says about the clock, the order of rows and time zones."""

import json

import pytest

from medallion_assets.contracts.sql import clock_reads, expressions
from tests.lake import assay

GOLD = "datasets/sales.yaml"
ORDERS = "datasets/orders.yaml"
TYPES = {"d": "date", "ts": "timestamp", "status": "string"}


def fault(text):
    return clock_reads.fault(text, lambda column: TYPES.get(column.name))


@pytest.mark.parametrize(
    "text",
    [
        *("to_date('today')", "d < 'today'", "datediff('today', d)", "' ToDay ' = d", "ts > 'now'"),
        *("d IN ('2026-01-01', 'yesterday')", "d NOT BETWEEN '2020-01-01' AND 'tomorrow' AND true"),
        *("coalesce(d, 'today')", "year(if(status = 'x', 'today', status))", "'today UTC'::date"),
        *("CASE d WHEN 'today' THEN 1 END", "CASE WHEN true THEN d ELSE 'today' END", "date('to' || 'day')"),
        *("last_day(d) + 1 > 'today'", "max(d) = r'today'", "'now' - INTERVAL 1 DAY", "nullif(d, 'today')"),
        *("date_format('now', 'yyyy')", "extract(YEAR FROM 'today')", "array_contains(array('today'), d)"),
        *("ts > '12:00'", "CAST('T12:00:00' AS TIMESTAMP)", "to_timestamp('9:30')", "TIMESTAMP '12:00'"),
    ],
)
def test_text_that_spark_would_complete_from_the_clock_is_a_fault(text):
    assert "reads the clock" in fault(text)


@pytest.mark.parametrize(
    "text",
    [
        *("status = 'now'", "status IN ('today', 'tomorrow')", "lower(status) = 'today'", "unknown = 'now'"),
        *("CASE WHEN d > '2026-01-01' THEN 'today' ELSE 'yesterday' END", "if(d IS NULL, 'now', status)"),
        *("concat(d, 'today')", "max_by('today', d)", "CAST(d AS STRING) = 'today'", "d = 'nowhere'"),
        *("date_format(ts, 'HH:mm') > '12:00'", "CAST(concat(d, ' ', '12:00') AS TIMESTAMP)"),
        *("hour('12:00')", "to_timestamp('12:00', 'HH:mm')", "ts > '2026-01-01 12:00'"),
    ],
)
def test_the_same_words_as_plain_text_are_none(text):
    assert fault(text) is None


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        (GOLD, "  measures:", "  filters: [placed_on < 'today']\n  measures:"),
        (GOLD, "[o.status]", "[o.status, o.placed_on]\n  controls: [{name: c, sql: placed_on < 'today'}]"),
        (ORDERS, "  columns:", "  quality: [{rule: expression, sql: placed_on < 'today'}]\n  columns:"),
        (ORDERS, "latest}", "latest, rename: {placed_on: day}, filter: day < 'today'}"),
        (ORDERS, "latest}", "latest, derived: {due: placed_on + 30, late: due < 'today'}}"),
        ("metrics/sales.yaml", "version: 1", "version: 1\nfilters: [o._business_date = 'today']"),
    ],
)
def test_validation_knows_which_columns_are_dates(shop, file, old, new):
    assert "'today' reads the clock" in shop.edit(file, old, new).fault()


@pytest.mark.parametrize(
    "text", ["approx_percentile(a, 0.5)", "percentile_approx(a, 0.5)", "max_by(a, b, 2)"]
)
def test_an_aggregate_that_depends_on_the_order_of_rows_is_refused(text):
    with pytest.raises(ValueError, match="order"):
        expressions.parse(text)


def warnings(shop):
    said = assay("validate", "--json", "-C", shop.root)
    assert said.code == 0
    return [f"{each['file']}: {each['message']}" for each in said.json["warnings"]]


def test_timestamps_from_another_zone_draw_a_warning_until_a_zone_is_named(shop):
    shop.edit(ORDERS, "    placed_on: date", "    placed_on: timestamp\n  timezone: Europe/Prague")
    assert warnings(shop) == []

    shop.edit(GOLD, "  measures:", "  filters: [month(placed_on) = 2]\n  measures:")
    shop.edit("metrics/sales.yaml", "version: 1", "version: 1\nfilters: [month(placed_on) = 2]")
    in_gold, in_metric = warnings(shop)
    assert in_gold.startswith(GOLD)
    assert "Say `timezone: Europe/Prague`" in in_metric
    assert "Warning: datasets/sales.yaml:3:" in assay("validate", "-C", shop.root).err

    shop.edit(GOLD, "  measures:", "  timezone: Europe/Prague\n  measures:")
    shop.edit("metrics/sales.yaml", "version: 1", "version: 1\ntimezone: UTC")
    assert warnings(shop) == []


def test_a_date_against_versions_with_times_draws_a_warning_until_the_join_says_which_moment(shop):
    shop.edit("datasets/payments.yaml", "stage: silver", "stage: silver, state_model: scd2")
    join = {"table": "main.shop.payments_silver AS p", "condition": "p.id = o.id", "as_of": "o.placed_on"}
    shop.edit(GOLD, "  measures:", f"  joins: [{json.dumps(join)}]\n  measures:")
    (warning,) = warnings(shop)
    assert "Say `as_of_time: end_of_day`" in warning

    assert warnings(shop.edit(GOLD, '"as_of":', '"as_of_time": "end_of_day", "as_of":')) == []
    assert "Add as_of" in shop.edit(GOLD, ', "as_of": "o.placed_on"', "").fault()
