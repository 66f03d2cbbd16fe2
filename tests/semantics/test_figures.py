"""When two sets of figures are the same, what moved between them, and when a move needs a comment."""

from decimal import Decimal

import pytest

from medallion_assets.assurance.closing.variance import large_moves
from medallion_assets.assurance.periods.product_periods import period_named
from medallion_assets.assurance.tracing.row_shares import parts_of
from medallion_assets.semantics.figure_moves import moved_figures, moved_totals
from medallion_assets.semantics.figures import NO_FIGURES, Figures, PeriodTotal
from resources.errors import UsageError

MIXED = "mixed currencies"


def figures(*rows, totals=(), recomputed=()):
    return Figures(
        dimensions=("month", "key"),
        measures=("amount",),
        numbers=("amount",),
        recomputed=recomputed,
        rows=[list(row) for row in rows],
        period="month",
        periods=sorted({row[0] for row in rows if row[0]}),
        totals=[
            PeriodTotal(period=month, currency=currency, values={"amount": value})
            for month, currency, value in totals
        ],
    )


def test_the_hashes_that_signatures_hold_stay_as_they_are():
    hashes = figures(("10", "a", "1.50")).hashes("10")
    assert {name: found[:12] for name, found in hashes.items()} == {
        "its rows": "ef114aaa72e2",
        "amount": "d9e20c61d912",
    }


@pytest.mark.parametrize(("one", "other"), [("1.50", "1.5000"), ("100", 100), ("-0.00", 0), (0.1 + 0.2, 0.3)])
def test_one_number_in_two_forms_is_one_figure(one, other):
    before = figures(("10", "a", one), ("10", "b", None))
    after = figures(("10", "b", None), ("10", "a", other), ("11", "a", "9"))
    assert before.hashes("10") == after.hashes("10")
    assert moved_figures(before, after, "10") == []


@pytest.mark.parametrize(
    "rows",
    [
        [("10", "a", "100000000000000000000000000000000.01"), ("10", "b", None)],
        [("10", "a", "100000000000000000000000000000000.00"), ("10", "b", "0")],
        [("10", "a", "100000000000000000000000000000000.00")],
        [("10", "b", "100000000000000000000000000000000.00"), ("10", "a", None)],
        [("10", "a", "10000000000000000000000000000000.00"), ("10", "b", None)],
    ],
)
def test_any_other_difference_is_a_move(rows):
    before = figures(("10", "a", "100000000000000000000000000000000.00"), ("10", "b", None))
    assert before.hashes("10") != figures(*rows).hashes("10")
    assert moved_figures(before, figures(*rows), "10")


def test_a_distinct_count_can_move_in_its_total_alone():
    before, after = (
        figures(("10", "a", 1), totals=[("10", None, total)], recomputed=["amount"]) for total in (1, 2)
    )
    assert before.hashes("10") != after.hashes("10")
    assert [(move.before, move.after) for move in moved_totals(before, after)] == [(1, 2)]


def test_a_move_has_its_row_and_its_difference_to_the_cent():
    moves = moved_figures(
        figures(("10", "a", "1.10"), ("10", "b", "2")), figures(("10", "a", "1.11"), ("10", None, "5"))
    )
    assert [(move.dimensions["key"], move.before, move.after, move.difference) for move in moves] == [
        ("a", "1.10", "1.11", Decimal("0.01")),
        (None, None, "5", 5),
        ("b", "2", None, -2),
    ]


def test_rows_with_no_period_are_counted_and_in_none():
    summary = figures(("10", "a", "1"), (None, "a", "2"), ("", "b", "3")).summary("x")
    assert (summary.periods, summary.rows_in_no_period) == (("10",), 2)
    assert figures().hashes("10") == NO_FIGURES


@pytest.mark.parametrize(
    ("earlier", "later", "count"),
    [
        ({None: "100"}, {None: "110"}, 0),
        ({None: "100"}, {None: "110.01"}, 1),
        ({None: "-100"}, {None: "-89.99"}, 1),
        ({None: "0"}, {None: "0.01"}, 1),
        ({None: "0"}, {None: None}, 0),
        ({None: MIXED, "EUR": "100", "USD": "100"}, {None: MIXED, "EUR": "150", "USD": "50"}, 2),
        ({None: "100", "EUR": "100"}, {None: MIXED, "EUR": "100", "USD": "1"}, 1),
        ({None: MIXED}, {None: MIXED}, 1),
        ({None: "100"}, {None: MIXED}, 1),
    ],
)
def test_a_variance_is_held_against_the_period_before_in_each_currency(earlier, later, count):
    totals = [(month, *total) for month, own in (("10", earlier), ("11", later)) for total in own.items()]
    found = figures(("10", "a", "1"), ("11", "a", "1"), totals=totals)
    assert len(list(large_moves(found, "11", {"Amount": "10%"}))) == count
    assert list(large_moves(found, "10", {"Amount": "10%"})) == []


def test_a_period_can_be_named_by_a_month_that_has_no_other():
    periods = ["2026-10-31", "2026-11-15", "2026-11-30", "2026-1"]
    assert [period_named(word, periods) for word in ("2026-10", "2026-1")] == ["2026-10-31", "2026-1"]
    for word in ("2026-11", "2026-10-3", "October"):
        with pytest.raises(UsageError, match="does not name one period"):
            period_named(word, periods)


@pytest.mark.parametrize(
    ("measure", "parts"),
    [
        ("round((sum(a) - coalesce(sum(b) FILTER (WHERE c), 0)) / 1000, 2)", []),
        ("count(DISTINCT a)", []),
        ("max(a)", []),
        ("mean(a) FILTER (WHERE b)", ["sum(a) FILTER (WHERE b)", "count(a) FILTER (WHERE b)"]),
        ("sum(a * b) / sum(b)", ["sum(a * b)", "sum(b)"]),
        ("abs(sum(a))", ["sum(a)"]),
        ("sum(a) + 5", ["sum(a)"]),
        ("count(*) - count(DISTINCT a)", ["count(*)", "count(DISTINCT a)"]),
    ],
)
def test_a_measure_that_is_no_sum_of_its_rows_is_traced_in_parts(measure, parts):
    assert parts_of(measure) == parts
