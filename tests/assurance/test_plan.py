"""`assay plan`: a checkout's definitions on another project's data."""

import shutil

import pytest

from tests.assurance.books import NOVEMBER, OCTOBER, Books

pytestmark = pytest.mark.spark

GOLD = "datasets/book_gold.yaml"


@pytest.fixture
def checkout(closed, tmp_path):
    ignored = shutil.ignore_patterns("lakehouse", "evidence", "reports", "landing", ".*")
    return Books(shutil.copytree(closed.root, tmp_path / "checkout", ignore=ignored))


def everything(*projects):
    paths = [path for project in projects for path in project.root.rglob("*")]
    return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in paths}


@pytest.fixture
def plan(checkout, closed):
    def run(*options):
        before = everything(checkout, closed)
        said = checkout.assay("plan", "--against", closed.root, *options)
        assert everything(checkout, closed) == before
        return said

    return run


def moves(said):
    return [
        (*each["dimensions"].values(), each["measure"], each["before"], each["after"])
        for each in said.json["figures"]
    ]


def test_with_no_change_it_needs_no_spark(checkout, plan, monkeypatch):
    monkeypatch.setattr("resources.engine.Engine.spark", property(lambda _: pytest.fail("Spark was started")))
    checkout.edit(GOLD, "semantic_spec:", "# A comment.\nowner: team:others\nsemantic_spec:")
    said = plan("--json")
    assert (said.code, said.json["figures"], said.json["approvals"], said.json["built"]) == (0, [], [], [])
    assert checkout.assay("plan", "--against", checkout.root).code == 2


def test_only_what_changes_is_built_and_an_outstanding_run_moves_no_figure(checkout, closed, plan):
    closed.land("book/12.csv", "month,desk,amt / 2026-12-31,south,7")
    closed.run("book_bronze")
    closed.land("book/not_loaded.csv", "month,desk,amt / 2026-12-31,north,0.50")
    checkout.edit(GOLD, "sum(amt)", "sum(amt + 0)")
    said = plan("--json")
    assert (said.code, moves(said), said.json["built"]) == (0, [], ["main.default.book_gold"])

    checkout.silver("book", filter="amt >= 1")
    said = plan("--json")
    assert said.code == 1
    assert moves(said) == [(OCTOBER, "north", "total", "101.00", "100.10"), (OCTOBER, "north", "items", 2, 1)]
    assert said.json["periods"] == [{"product": "p", "period": OCTOBER}]


def test_a_changed_contract_reads_the_loaded_files_again_and_text_stays_text_in_markdown(
    checkout, closed, plan
):
    closed.land("book/12.csv", "month,desk,amt / 2026-12-31,a|b `@all` <img>,7.4")
    closed.land("book/withdrawn.csv", f"month,desk,amt / {NOVEMBER},south,1000.4")
    closed.run("book_bronze")
    closed.do("files", "withdraw", "book", "withdrawn.csv", "--reason", "Twice")
    checkout.edit(
        "datasets/book_bronze.yaml", "contract:", "contract:\n  quality: [{rule: range, column: amt, min: 1}]"
    )
    checkout.edit(GOLD, "sum(amt)", "sum(floor(amt))")
    said = plan("--markdown")
    assert said.code == 1
    assert "| `2026-12-31` | `` a\\|b `@all` <img> `` | `total` | 7.40 | 7 | -0.40 |" in said.out
    assert f"| `{OCTOBER}` | `north` | `items` | 2 | 1 | -1 |" in said.out
    assert f"| `{NOVEMBER}`" not in said.out
    assert "its files were read again" in said.out


def test_what_can_not_be_built_is_never_taken_for_no_change(checkout, plan):
    checkout.edit(GOLD, "semantic_spec:", "semantic_spec:\n  controls: [{name: small, sql: total < 1}]")
    said = plan("--json")
    assert (said.code, [each["name"] for each in said.json["failures"]]) == (1, ["main.default.book_gold"])


def test_an_approval_lapses_although_no_figure_moves_unless_the_checkout_brings_a_new_one(
    checkout, closed, plan
):
    contract = {
        "metric_contract": "book",
        "version": 1,
        "source_table": "main.default.book_silver",
        "dimensions": ["month", "desk"],
        "measures": [
            {"name": "total", "expression": "sum(amt)"},
            {"name": "items", "expression": "count(*)"},
        ],
    }
    for project in (closed, checkout):
        project.write("metrics/book.yaml", contract)
        project.edit("products/p.yaml", "purpose:", "metric_contract: book@1\npurpose:")
        project.do("keygen", "role:expert", "--role", "sme")
    closed.do("approve", "book@1", "--yes")

    checkout.edit("metrics/book.yaml", "source_table:", "filters: [amt > 1]\nsource_table:")
    said = plan("--json")
    assert (said.code, said.json["figures"]) == (0, [])
    [lapsed] = said.json["approvals"]
    assert (lapsed["metric_contract"], lapsed["approver"]) == ("book@1", "role:expert")
    assert lapsed["changes"] == ["metric book has the new key metric.filters[0]: `amt > 1`"]
    assert "p would fail consumer.metrics" in said.json["warnings"][0]

    checkout.do("approve", "book@1", "--yes")
    assert plan("--json").json["approvals"] == []


def test_a_new_source_is_loaded_and_a_templates_cells_are_compared(checkout, closed, plan):
    for project in (closed, checkout):
        project.fill_form({"F18!D11": "desk = 'north'", "F18!D12": "desk = 'south'"})
    rows = [{"desk": "north", "weight": 1}, {"desk": "south", "weight": 2}]
    contract = {"source_id": "desks", "format": "static", "columns": {"desk": "string", "weight": "int"}}
    checkout.write(
        "datasets/desks_bronze.yaml",
        {"contract": contract | {"static_options": {"rows": rows}}, "target": {"stage": "bronze"}},
    )
    checkout.silver("desks")
    checkout.gold(
        "book",
        "book_silver AS b",
        {"total": "sum(amt * weight)", "items": "count(*)"},
        dimensions=["month", {"name": "desk", "expression": "b.desk"}],
        joins=[{"table": "main.default.desks_silver AS d", "condition": "b.desk = d.desk"}],
    )
    said = plan("--json")
    assert (said.code, said.json["failures"]) == (1, []), said.err
    assert [(each["dimensions"]["cell"], each["before"], each["after"]) for each in said.json["cells"]] == [
        ("F18!D12", "100.00", "200.00")
    ]


def test_other_rows_for_an_audience_and_a_period_that_is_dropped_are_not_neutral(checkout, plan):
    checkout.edit("products/p.yaml", "consumer:", "consumer:\n  order_by: [total]")
    assert plan().code == 0

    checkout.edit("products/p.yaml", "desk = 'south'", "desk = 'north'")
    said = plan("--json")
    assert (said.code, said.json["audiences"]) == (1, [{"product": "p", "audience": "south"}])

    checkout.product("p", "book", "reports/p.csv")
    said = plan()
    assert (said.code, said.out.startswith("A closed period would be due")) == (1, True)
