"""The key `currency` stands on a decimal column, and names a column that can hold a currency."""

import pytest

from tests.contracts.projects import METRIC, SALES

READERS = {"datasets/sales.yaml": SALES, "metrics/sales.yaml": METRIC}
ORDERS = "datasets/orders.yaml"
TOTAL = "total: decimal(18,2)"


def in_silver(shop, currency):
    columns = f"  columns: {{total: {{type: 'decimal(18,2)', currency: {currency}}}}}\n"
    target = "target: {stage: silver, rename: {total: amount, status: unit}, derived: {code: upper(status)},"
    shop.write(
        {
            name: text.replace("o.total", "o.amount").replace("o.status", "o.unit")
            for name, text in READERS.items()
        }
    )
    return shop.edit(ORDERS, "target: {stage: silver,", columns + target)


@pytest.mark.parametrize(
    ("column", "says"),
    [
        ("{type: double, currency: status}", "currency applies to decimal columns, and this one is double"),
        ("{type: 'decimal(18,2)', currency: statu}", "Did you mean 'status'?"),
        ("{type: 'decimal(18,2)', currency: EUR}", "This key names a column, not a currency."),
        ("{type: 'decimal(18,2)', currency: total}", "'total' holds no currency."),
    ],
)
def test_a_wrong_currency_is_named_at_its_line(shop, column, says):
    fault = shop.edit(ORDERS, TOTAL, f"total: {column}").fault()
    assert fault.startswith(f"{ORDERS}:8: ")
    assert says in fault


@pytest.mark.parametrize(("written", "column"), [("status", "unit"), ("unit", "unit"), ("code", "code")])
def test_silver_may_name_a_column_by_either_name_or_a_derived_one(shop, written, column):
    silver = in_silver(shop, written).load().dataset("orders_silver")
    assert silver.currencies == {"amount": column}


@pytest.mark.parametrize(
    ("written", "says"), [("nothing", "there is no column"), ("amount", "holds no currency")]
)
def test_silver_refuses_a_wrong_currency_too(shop, written, says):
    assert says in in_silver(shop, written).fault()
