"""What `validate` says of reconciliations, and what a product's list of them brings into its lineage."""

import pytest

from medallion_assets.assurance.gate_chain import gates_of, product_record
from medallion_assets.contracts.faults import YamlPlace
from medallion_assets.contracts.reconcile_validation import listing_warnings, unrelated
from tests.contracts.projects import SHOP, Folder

FILE = "datasets/paid.yaml"
PRODUCT = "products/sales.yaml"
PAID = """\
reconcile:
  name: paid
  left:
    table: main.shop.orders_silver
    amount: sum(total)
    by: {order_no: id}
  right:
    table: main.shop.payments_silver
    amount: sum(amount)
    by: {Order_No: order_id}
    filters: ["method <> 'gift'"]
"""


@pytest.fixture
def folder(tmp_path):
    folder = Folder(tmp_path).write(SHOP | {FILE: PAID})
    return folder.edit(PRODUCT, "consumer:", "reconciliations: [paid]\nconsumer:")


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("orders_silver", "orders_bronze", 4, "is Bronze"),
        ("sum(total)", "total", 5, "needs an aggregate"),
        ("sum(total)", "sum(totl)", 5, "Did you mean 'total'?"),
        ("sum(total)", "sum(total) - total", 5, "stands outside the aggregate"),
        ("{order_no: id}", "{order_no: max(id)}", 6, "an aggregate has no place here"),
        ("{order_no: id}", "{order_no: id, Order_no: id}", 6, "two columns are called order_no"),
        ("{order_no: id}", "{order_no: id, day: placed_on}", 10, "the left side has day"),
        ("{order_no: id}", "{}", 6, "the right side has order_no"),
        ("order_id}", "order_idd}", 10, "there is no column 'order_idd'"),
        ("method <> 'gift'", "_business_date < current_date", 11, "reads the clock"),
    ],
)
def test_a_fault_is_named_with_its_line(folder, old, new, line, words):
    fault = folder.edit(FILE, old, new).fault()
    assert fault.startswith(f"{FILE}:{line}: reconcile.")
    assert words in fault


def test_a_group_cannot_take_the_name_of_a_result(folder):
    faults = folder.edit(FILE, "order_no", "difference").edit(FILE, "Order_No", "Difference").faults()
    assert ["has a column difference of its own" in fault for fault in faults] == [True, True]


def test_a_table_is_not_reconciled_with_itself(folder):
    right = "  right: {table: main.shop.orders_silver, amount: (SUM( Total )), by: {order_no: ID}}\n"
    folder.write({FILE: PAID.partition("  right:")[0] + right})
    assert "both sides are the same" in folder.fault()
    assert folder.edit(FILE, "Total", "abs(total)").load().dataset("paid_gold").inputs == (
        "main.shop.orders_silver",
    )


@pytest.mark.parametrize("name", ["paid", "Paid_Gold", "main.shop.paid_gold"])
def test_a_listed_reconciliation_joins_the_lineage(folder, name):
    project = folder.edit(PRODUCT, "[paid]", f"[{name}]").load()
    product = project.products["sales_report"]
    joined = {"main.shop.paid_gold", "main.shop.payments_silver"}
    gates = gates_of(project, product)
    record = product_record(project, product, gates)
    assert joined <= project.select(["sales_report"]) & record.calculation.keys() & record.rules.keys()
    assert "sales_report" in project.downstream(["main.shop.payments_silver"])
    assert {gate.id: gate.role for gate in gates if gate.role} == {
        "orders_silver_to_paid_gold": "reconciliation_side",
        "payments_silver_to_paid_gold": "reconciliation_side",
        "paid_gold_breaks_to_report": "reconciliation_breaks",
    }
    assert list(unrelated(project, product)) == []


@pytest.mark.parametrize(
    ("names", "words"),
    [("payd", "Did you mean 'paid'?"), ("sales", "no reconciliation"), ("paid, paid_gold", "listed twice")],
)
def test_a_product_names_each_reconciliation_once(folder, names, words):
    fault = folder.edit(PRODUCT, "[paid]", f"[{names}]").fault()
    assert fault.startswith(f"{PRODUCT}:5: reconciliations[")
    assert words in fault


def test_a_name_that_two_reconciliations_have_must_be_written_in_full(folder):
    folder.write({"datasets/other.yaml": PAID + "  schema: audit\n"})
    assert "Write main.audit.paid_gold or main.shop.paid_gold." in folder.fault()


def test_one_that_shares_no_table_with_the_mart_is_pointed_out(folder):
    folder.edit(FILE, "orders_silver", "payments_silver").edit(FILE, "sum(total)", "sum(amount)")
    project = folder.load()
    (warning,) = listing_warnings(project.products["sales_report"], YamlPlace(PRODUCT, {}), project.datasets)
    assert "says nothing about the report's figures" in warning.message
