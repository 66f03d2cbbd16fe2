import time
from pathlib import Path

import pytest

from medallion_assets.contracts import load_project
from resources.errors import UsageError
from tests.contracts.projects import ORDERS, REPORT, SALES, Folder

EXAMPLES = Path(__file__).with_name("examples")
ACCOUNTS = "main.banking.customer_accounts"


def test_three_short_documents_give_bronze_silver_and_gold():
    project = load_project(EXAMPLES / "minimal")

    bronze, silver, gold = project.datasets.values()
    assert list(project.datasets) == [f"{ACCOUNTS}_bronze", f"{ACCOUNTS}_silver", f"{ACCOUNTS}_summary_gold"]
    assert bronze.source_system == "bank_feed"
    assert (silver.source, silver.keys, silver.target.state_model) == (bronze, ("account_id",), "scd2")
    assert [(m.name, m.expression) for m in gold.spec.measures] == [("total_amount", "sum(accounts.amount)")]


def test_silver_and_gold_inherit_what_they_leave_out():
    project = load_project(EXAMPLES / "full")

    silver, gold = project.dataset("customer_accounts_silver"), project.dataset(f"{ACCOUNTS}_summary_gold")
    assert (silver.owner, gold.owner) == ("team:core_banking", "team:core_banking")
    assert silver.keys == ("account_id",)
    assert silver.declared["amount"].type == "decimal(18,2)"
    assert gold.inputs == (f"{ACCOUNTS}_silver", "main.banking.branches_silver")


def test_a_product_finds_its_metric_contract_and_a_file_for_each_audience():
    project = load_project(EXAMPLES / "full")

    product = project.product("deposits_report")
    assert project.metric_of(product).expect[0]["balance"] == "1250300.10"
    assert product.consumer.files == {name: f"reports/deposits/{name}.xlsx" for name in ("board", "north")}


def test_a_file_that_loads_straight_to_silver_keeps_its_deliveries(shop):
    silver = shop.load().dataset("payments_silver")

    assert (silver.source.name, silver.keys) == ("main.shop.payments_silver_received", ("id",))


def test_the_projects_defaults_yield_to_a_contracts_own_keys(shop):
    shop.write(
        {"assay.yaml": "defaults: {csv_options: {delimiter: tab, decimal: ','}, xlsx_options: {sheet: 2}}"}
    )
    shop.edit("datasets/orders.yaml", "  columns:", "  csv_options: {delimiter: ';'}\n  columns:")

    options = shop.load().dataset("orders").contract.csv_options
    assert (options.delimiter, options.decimal) == (";", ",")


def test_gold_takes_a_shared_measure_from_the_settings(shop):
    shop.write({"assay.yaml": "shared_measures: [{name: orders, expression: count(*)}]"})
    shop.edit("datasets/sales.yaml", "  measures:", "  measure_refs: orders\n  measures:")

    assert [measure.name for measure in shop.load().dataset("sales_gold").spec.measures] == [
        "orders",
        "total",
    ]


def test_a_policy_is_merged_over_the_default_one(shop):
    policy = shop.write({"governance/policy.yaml": "targets: {medium: T3}"}).load().policy

    assert (policy.targets["medium"], policy.targets["low"]) == ("T3", "T2")


def test_a_folder_with_no_datasets_is_no_project(folder):
    with pytest.raises(UsageError, match="assay init"):
        folder.load()


def _seconds_to_load(root, shops):
    folder = Folder(root)
    for n in range(shops):
        datasets = f"{ORDERS}---\n{SALES}".replace("shop", f"shop{n}").replace("o.total", f"o.total + {n}")
        folder.write({f"datasets/{n}.yaml": datasets})
    for n in range(shops // 2):
        report = REPORT.replace("metric_contract: sales@1\n", "").replace("shop", f"shop{n}")
        folder.write(
            {f"products/{n}.yaml": report.replace("sales_r", f"r{n}_r").replace("s/sales", f"s/{n}")}
        )
    start = time.process_time()
    assert len(folder.load().datasets) == 3 * shops
    return time.process_time() - start


@pytest.mark.project
def test_a_large_project_loads_in_time_that_grows_with_its_size(tmp_path):
    small, large = _seconds_to_load(tmp_path / "a", 100), _seconds_to_load(tmp_path / "b", 500)

    assert small < 2
    assert large < 12 * small
