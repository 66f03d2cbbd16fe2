import pytest

from resources.errors import UsageError

ORDERS = {"orders_bronze", "orders_silver"}
PAYMENTS = {"payments_silver_received", "payments_silver"}
SALES = {"sales_gold", "sales_report"}


def _selected(shop, words):
    return {name.removeprefix("main.shop.") for name in shop.load().select(words.split())}


@pytest.mark.parametrize(
    ("words", "selected"),
    [
        ("", ORDERS | PAYMENTS | SALES),
        ("orders", ORDERS),
        ("Orders_Silver", {"orders_silver"}),
        ("main/shop/orders_bronze", {"orders_bronze"}),
        ("payments_silver", PAYMENTS),
        ("+sales_gold", ORDERS | {"sales_gold"}),
        ("orders_silver+", {"orders_silver"} | SALES),
        ("sales_report", ORDERS | SALES),
        ("*_gold orders_bronze", {"sales_gold", "orders_bronze"}),
    ],
)
def test_words_select_datasets_and_products(shop, words, selected):
    assert _selected(shop, words) == selected


def test_a_dataset_that_a_rule_looks_in_is_built_first_and_counts_as_upstream(shop):
    rule = "  quality: [{rule: references, column: id, table: main.shop.payments_silver}]\n"
    shop.edit("datasets/orders.yaml", "target:", rule + "target:")

    assert list(shop.load().datasets)[1:3] == ["main.shop.payments_silver", "main.shop.orders_bronze"]
    assert _selected(shop, "+orders_bronze") == PAYMENTS | {"orders_bronze"}


def test_an_unknown_word_gets_the_nearest_name(shop):
    with pytest.raises(UsageError, match="Did you mean 'sales_report'"):
        shop.load().select(["sales_reprot"])
