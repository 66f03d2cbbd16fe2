"""A changed definition rebuilds a table, so its hash must follow the meaning and nothing else."""

import pytest

ORDERS, SALES = "datasets/orders.yaml", "datasets/sales.yaml"


def _changed(shop, file, old, new):
    before, after = shop.load().datasets, shop.edit(file, old, new).load().datasets
    return {before[name].stage for name in before if before[name].definition != after[name].definition}


@pytest.mark.parametrize(
    ("file", "old", "new", "stages"),
    [
        (ORDERS, "decimal(18,2)", "decimal(18,4)", {"bronze", "silver"}),
        (ORDERS, "[id]", "[id, status]", {"bronze", "silver"}),
        (ORDERS, "  columns:", "  delivery: snapshot\n  columns:", {"bronze", "silver"}),
        (ORDERS, "  columns:", "  csv_options: {decimal: ','}\n  columns:", {"bronze"}),
        (ORDERS, "  columns:", "  quality: [{rule: unique, column: id}]\n  columns:", {"bronze"}),
        (ORDERS, "latest", "scd2", {"silver"}),
        (ORDERS, "latest", "latest, filter: total > 0", {"silver"}),
        (SALES, "sum(", "max(", {"gold"}),
        (SALES, "  measures:", "  filters: o.total > 0\n  measures:", {"gold"}),
        (SALES, "name: total", "name: total, scale: 0", {"gold"}),
        (SALES, "name: total", "name: total, label: Total", {"gold"}),
    ],
)
def test_a_change_of_meaning_changes_the_hash(shop, file, old, new, stages):
    assert _changed(shop, file, old, new) == stages


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        (ORDERS, "team:shop", "team:other\ndescription: Orders."),
        (ORDERS, "status: string", "status: {type: STRING, description: Paid or not}  # a comment"),
        (ORDERS, "landing/orders", "moved\n  expect: {every: day}\n  schema_mode: strict"),
        (ORDERS, "[id]", "id"),
        (SALES, "  measures:", "  description: Sales.\n  measures:"),
        (SALES, "name: total", "name: total, description: All of it, classification: restricted"),
        (SALES, "[o.status]", "[{name: status, expression: o.status, classification: public}]"),
    ],
)
def test_an_edit_that_leaves_the_rows_alone_changes_no_hash(shop, file, old, new):
    assert _changed(shop, file, old, new) == set()
