"""A contract's tolerance is for amounts."""

from decimal import Decimal

import pytest

from medallion_assets.contracts.semantic_spec import MetricContractSpec
from medallion_assets.controls import tolerances

CONTRACT = {"metric_contract": "m", "version": 1, "source_table": "main.default.t_silver AS a"}


def used(measure, tolerance=1000, figure=Decimal(1)):
    contract = MetricContractSpec(**CONTRACT, tolerance=tolerance, measures=[{"name": "x"} | measure])
    return tolerances.by_measure(contract, [{"x": figure}])["x"]


@pytest.mark.parametrize(
    "expression",
    [
        "count(*)",
        "count_if(a.amt > 0)",
        "count(DISTINCT a.id) FILTER (WHERE a.amt > 0)",
        "sum(CASE WHEN a.amt > 0 THEN 1.0 ELSE 0 END)",
        "sum(CAST(a.amt > 0 AS DECIMAL(9,0)))",
        "CAST(count(*) - count(a.amt) AS DOUBLE)",
        "sum(a.amt) / nullif(sum(a.limit_amt), 0)",
        "try_divide(sum(a.amt), count(*))",
        "avg(a.rate)",
    ],
)
def test_counts_and_quotients_compare_exactly(expression):
    assert used({"expression": expression}) == 0


def test_so_do_whole_numbers_ratios_and_what_has_the_unit_count():
    assert used({"expression": "sum(a.accounts)"}, figure=3) == 0
    assert used({"expression": "sum(a.accounts)", "unit": "count"}) == 0
    assert used({"ratio": ["a", "b"], "scale": 2}) == 0


def test_amounts_take_the_contracts_tolerance_and_a_ratio_only_one_for_rounding():
    assert used({"expression": "sum(a.amt) / 1000"}) == 1000
    assert used({"ratio": ["a", "b"], "scale": 2}, tolerance="0.01") == Decimal("0.01")


def test_a_measures_own_tolerance_comes_first():
    assert used({"expression": "sum(a.amt)", "tolerance": 0}) == 0
    assert used({"ratio": ["a", "b"], "tolerance": "0.5"}) == Decimal("0.5")


def test_a_count_with_a_tolerance_is_refused_until_that_is_removed(lake):
    lake.bronze("t", {"amt": "int"})
    lake.silver("t")
    measure = {"name": "n", "expression": "count(*)"}
    lake.write("metrics/m.yaml", CONTRACT | {"measures": [measure | {"tolerance": 5}]})
    said = lake.assay("validate")
    assert said.code == 2
    assert "n is a count" in said.out + said.err
    lake.write("metrics/m.yaml", CONTRACT | {"measures": [measure]})
    assert lake.assay("validate").code == 0
