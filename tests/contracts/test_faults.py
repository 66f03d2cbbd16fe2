"""Each mistake gives one fault, at its line, and nothing that depends on it is blamed."""

import pytest

from tests.contracts.projects import ORDERS, REPORT, SALES

BRONZE, GOLD = "datasets/orders.yaml", "datasets/sales.yaml"
METRIC, PRODUCT = "metrics/sales.yaml", "products/sales.yaml"


@pytest.mark.parametrize(
    ("file", "old", "new", "line", "says"),
    [
        (BRONZE, "primary_keys", "primary_key", 4, "unknown key. Did you mean 'primary_keys'?"),
        (BRONZE, "stage: bronze", "stag: bronze", 10, "target.stag: unknown key. Did you mean 'stage'?"),
        (BRONZE, "contract:", "contrat:", 1, "Did you mean 'contract'?"),
        (BRONZE, "contract:", "Contract:", 1, "Did you mean 'contract'?"),
        (BRONZE, "stage: bronze", "stage: Bronze", 10, "'Bronze' is not allowed. Did you mean 'bronze'?"),
        (BRONZE, ", stage: bronze", "", 10, "target.stage: this key is required. Add it."),
        (BRONZE, "status: string", "status: text", 7, "'text' is not a type; did you mean string?"),
        (BRONZE, "status: string", "status: {typ: int}", 7, "Did you mean 'type'?"),
        (BRONZE, "status: string", "status:", 7, "this has no value. Give it one, or remove it."),
        (BRONZE, "[id]", "[ident]", 4, "there is no column 'ident'."),
        (BRONZE, "team:shop", "shop", 11, "Write team:name or an email."),
        (BRONZE, "  source_id: orders\n", "", 9, "Set target.dataset_name."),
        (BRONZE, "stage: bronze", "stage: bronze, filter: id > 1", 10, "this key is for Silver."),
        (BRONZE, "orders_bronze", "order_bronze", 15, "Did you mean 'main.shop.orders_bronze'?"),
        (BRONZE, "latest", "append, delete_when: id = 1", 16, "append never deletes."),
        (BRONZE, "latest", "latest, derived: {a: b + 1, b: total}", 16, "derived.a: there is no column 'b'."),
        (BRONZE, "latest", "latest, filter: placed_on < current_date", 16, "this reads the clock"),
        (GOLD, "semantic_spec", "semantik_spec", 1, "Did you mean 'semantic_spec'?"),
        (GOLD, "o.total", "o.totl", 6, "measures[0]: there is no column 'totl'. Did you mean 'total'?"),
        (GOLD, "o.total", "x.total", 6, "there is no table 'x' here."),
        (GOLD, "sum(o.total)", "o.total", 6, "this needs an aggregate"),
        (GOLD, "sum(o.total)", "''", 6, "this is not a SQL expression"),
        (GOLD, "sum(o.total)", "sum(o.total) + o.total", 6, "stands outside the aggregate."),
        (GOLD, "sum(o.total)", "sum(max(o.total))", 6, "one aggregate stands inside another."),
        (GOLD, "expression: sum(o.total)", "ratio: [a]", 6, "ratio: this list is too short."),
        (GOLD, "  measures:", "  measure_refs: [x]\n  measures:", 5, "there is no shared measure 'x'."),
        (METRIC, "version: 1", "version: 1.10", 2, "expected a whole number, not '1.10'."),
        (METRIC, "version: 1", "version: 1\ngrain: [state]", 3, "Did you mean 'status'?"),
        (METRIC, "orders_silver", "order_silver", 3, "Did you mean 'main.shop.orders_silver'?"),
        (PRODUCT, "sales@1", "sales", 4, "is not an id with its version, such as deposits@2."),
        (PRODUCT, "sales@1", "sales@2", 4, "Did you mean 'sales@1'?"),
        (PRODUCT, "sales_gold", "orders_silver", 3, "there is no Gold dataset"),
        (PRODUCT, ".csv}", ".csv, audiences: {a: {hide: [totl]}}}", 5, "Did you mean 'total'?"),
        (PRODUCT, ".csv}", ".csv, audiences: [a, b]}", 5, "expected keys with values"),
    ],
)
def test_a_mistake_is_named_at_its_line(shop, file, old, new, line, says):
    fault = shop.edit(file, old, new).fault()

    assert fault.startswith(f"{file}:{line}: ")
    assert says in fault


@pytest.mark.parametrize(
    ("added", "says"),
    [
        ("delimiter: ;", "It belongs under contract.csv_options."),
        ("state_model: scd2", "It belongs under target."),
        ("owner: team:shop", "It belongs at the top level."),
        ("xlsx_options: {sheet: 2}", "Set `format: xlsx`, or remove this."),
        ("xlsx_options: {sheet: [1]}", "contract.xlsx_options.sheet: expected text, not a list."),
        ("csv_options: {null_values: [NULL]}", "null_values[0]: YAML reads this as no value."),
        ("csv_options: {skip_footer: -1}", "expected at least 0, not '-1'."),
        ("allow_empty: perhaps", "expected true or false, not 'perhaps'."),
        ("timezone: Europe/Praha", "Write a name such as Europe/Prague."),
        ("expect: {every: day, by: 7}", 'such as "07:00"'),
        ("expect: {every: day, by: '07:00+01:00'}", "its zone under timezone"),
        ("expect: {every: day, holidays: [25.12.2026]}", "expected a date such as 2026-01-31"),
        ("quality: {rule: unique}", "expected a list such as [a, b]"),
        ("quality: [{column: id}]", "the key 'rule' is required."),
        ("quality: [{rule: notnull, column: id}]", "Did you mean 'not_null'?"),
        ("quality: [{rule: pattern, column: id, patern: x}]", "quality[0].patern: unknown key. Did you mean"),
        ("quality: [{rule: pattern, column: id, pattern: '[a'}]", "is not a regular expression"),
        ("quality: [{rule: accepted_values, column: id, values: [[a]]}]", "values[0]: expected text"),
        ("quality: [{rule: range, column: total, min: 9, max: 1}]", "min is above max"),
        ("quality: [{rule: range, column: placed_on, min: 1.1.2026}]", "such as 2026-01-31."),
        ("quality: [{rule: balanced, column: totl}]", "Did you mean 'total'?"),
        ("quality: [{rule: expression, sql: status in ('a', 'b')}]", "put text in quotes"),
    ],
)
def test_a_wrong_key_in_a_contract_says_what_to_write(shop, added, says):
    fault = shop.edit(BRONZE, "  columns:", f"  {added}\n  columns:").fault()

    assert fault.startswith(f"{BRONZE}:5: ")
    assert says in fault


@pytest.mark.parametrize(
    ("file", "text", "says"),
    [
        ("assay.yml", "synthetic: true", "Rename it to assay.yaml."),
        ("assay.yaml", "defaults: {two_digit_year_start: 0}", "expected at least 1"),
        ("assay.yaml", "schedules: [{name: a, cron: daily}]", "such as '0 6 * * *'"),
        ("assay.yaml", "schedules: [{name: a, cron: 0 6 * * *, select: sale}]", "Nothing is called sale."),
        ("assay.yaml", "schedules: [{name: landing, cron: 0 6 * * *}]", "Choose another."),
        ("assay.yaml", "schedules: [{name: recertification, cron: 0 6 * * *}]", "Choose another."),
        (
            "assay.yaml",
            "schedules: [{name: maintenance_schedule, cron: 0 6 * * *}]\nmaintenance: {cron: 0 3 * * *}",
            "Choose another.",
        ),
        ("governance/policy.yaml", "exceptions: {max_lenght: 3d}", "Did you mean 'max_length'?"),
        ("datasets/z.yaml", SALES, "is also defined at datasets/sales.yaml:1."),
        ("datasets/z.yaml", REPORT, "Move it to products/."),
        ("datasets/z.yaml", "- a\n- b", "expected keys with values"),
        (
            "products/z.yaml",
            REPORT.replace("sales_report", "other"),
            "is also used at products/sales.yaml:5.",
        ),
    ],
)
def test_a_wrong_file_is_one_fault(shop, file, text, says):
    fault = shop.write({file: text}).fault()

    assert fault.startswith(f"{file}:")
    assert says in fault


def test_the_faults_of_all_files_are_listed_at_once(shop):
    shop.edit("datasets/payments.yaml", "source_id", "sourceid").edit(
        "datasets/payments.yaml", "stage", "stag"
    )
    shop.edit(GOLD, "o.total", "o.totl").edit(METRIC, "o.status", "o.state").edit(PRODUCT, "owner", "ownr")
    shop.write({"assay.yaml": "storge: {}", "governance/owners.yaml": "owners: 1"})

    assert [fault.partition(": ")[0] for fault in shop.faults()] == [
        "assay.yaml:1",
        "datasets/payments.yaml:2",
        "datasets/payments.yaml:6",
        f"{GOLD}:6",
        "governance/owners.yaml:1",
        f"{METRIC}:4",
        f"{PRODUCT}:2",
    ]


def test_a_cycle_is_named_once_and_what_depends_on_it_is_not_blamed(shop):
    rule = "  quality: [{rule: references, column: id, table: main.shop.orders_silver}]\n"

    assert shop.edit(BRONZE, "target:", rule + "target:").fault() == (
        f"{BRONZE}:10: contract.quality[0].table: the datasets form a cycle: main.shop.orders_bronze needs "
        "main.shop.orders_silver needs main.shop.orders_bronze. Remove one of these links."
    )


def test_a_dataset_that_reads_itself_is_a_cycle(folder):
    folder.write({BRONZE: ORDERS.replace("orders_bronze", "orders_silver")})

    assert "main.shop.orders_silver needs main.shop.orders_silver." in folder.fault()
