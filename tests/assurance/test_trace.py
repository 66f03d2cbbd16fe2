"""Every kind of measure and of table that a trace goes through, in one project."""

import io
from decimal import Decimal

import pytest
from openpyxl import Workbook, load_workbook

from medallion_assets.assurance.certify import certify
from tests.lake import Lake

pytestmark = pytest.mark.spark

COLUMNS = {"id": "int", "desk": "string", "amt": "decimal(18,2)"}
MEASURES = {
    "total": "sum(amt)",
    "large": "sum(amt) FILTER (WHERE amt > 5) - 2 * count_if(desk = 'it''s')",
    "thirds": {"expression": "sum(amt / 3)", "scale": 0},
    "amounts": "count(DISTINCT amt)",
    "largest": "max(amt)",
    "mean": "avg(amt)",
    "items": "count(*)",
    "each": {"ratio": ["total", "items"]},
}
UNION = """SELECT 'A' AS system, id, desk, amt, _source_file, _source_row FROM main.default.a_silver
    UNION ALL SELECT 'B', id, desk, -amt, _source_file, _source_row FROM main.default.b_silver
    UNION ALL SELECT 'X', id, desk, amt, 'made up', 1 FROM main.default.x_silver"""


def workbook():
    book = Workbook()
    sheet = book.active
    sheet.title = "Own funds"
    for row, values in enumerate([("Betrag", "id", "desk"), (7.25, 1, "north"), (1.5, 2, "south")], 3):
        for column, value in enumerate(values, 3):
            sheet.cell(row, column, value)
    saved = io.BytesIO()
    book.save(saved)
    return saved.getvalue()


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    lake = Lake(tmp_path_factory.mktemp("traced"))

    def silver(name, target=None, **contract):
        source = {"source_id": name, "landing_path": f"landing/{name}", "columns": COLUMNS} | contract
        lake.write(
            f"datasets/{name}.yaml", {"contract": source, "target": {"stage": "silver"} | (target or {})}
        )

    # Both feeds have a file of one name, with the same rows in it.
    for name in ("a", "b"):
        silver(name)
    lake.land("a/day.csv", "id,desk,amt / 1,north,10.00 / 2,north,10.00 / 3,it's,4.10 / 4,,1.00")
    lake.land("b/day.csv", "id,desk,amt / 1,north,0.50")
    columns = {"id": "int", "desk": "string", "value": {"type": "decimal(18,2)", "aliases": ["Betrag"]}}
    silver("x", {"rename": {"value": "amt"}}, format="xlsx", xlsx_options={"range": "C3:E"}, columns=columns)
    lake.write("landing/x/book.xlsx", workbook())

    balances = [
        {"input": f"main.default.{name.lower()}_silver", "where": f"system = '{name}'"}
        | {"by": {"desk": "desk"}, "amounts": {"amt": amount}}
        for name, amount in (("A", "amt"), ("B", "-amt"), ("X", "amt"))
    ]
    lake.write(
        "datasets/all.yaml", {"model": {"name": "all", "stage": "silver", "sql": UNION, "balances": balances}}
    )
    lake.gold("kinds", "a_silver", MEASURES, dimensions=["desk"])
    lake.gold(
        "desks", "all_silver", {"total": "sum(amt)"}, dimensions=["desk", "system"], materialization="view"
    )
    lake.gold("top", "desks_gold", {"total": "sum(total)", "owed": "sum(-total)"}, dimensions=["desk"])
    lake.gold("sheet", "x_silver", {"total": "sum(amt)"})

    # Each row says that it is the first of its file.
    sql = "SELECT id, desk, amt, _source_file, 2L AS _source_row FROM main.default.a_silver"
    balance = {"input": "main.default.a_silver", "amounts": {"amt": "amt"}}
    model = {"name": "shifted", "stage": "silver", "sql": sql, "balances": [balance]}
    lake.write("datasets/shifted.yaml", {"model": model})
    lake.gold("shifted", "shifted_silver", {"total": "sum(amt)"}, dimensions=["id"])

    silver("money", columns=COLUMNS | {"amt": {"type": "decimal(18,2)", "currency": "desk"}})
    lake.land("money/day.csv", "id,desk,amt / 1,EUR,10.00 / 2,USD,5.00")
    lake.gold("money", "money_silver", {"total": "sum(amt)"}, dimensions=["desk"])
    sides = {
        side: {"table": f"main.default.{name}_silver", "amount": "sum(amt)", "by": {"desk": "desk"}}
        for side, name in (("left", "a"), ("right", "b"))
    }
    lake.write("datasets/check.yaml", {"reconcile": {"name": "check", **sides}})
    products = ("kinds", "top", "sheet", "check", "shifted", "money")
    for name in products:
        lake.product(name, name, f"reports/{name}.csv")
    lake.build()
    for name in products:
        certify(lake.workspace, name)
    return lake


def trace(project, product, measure, *options):
    said = project.assay("trace", product, "--measure", measure, *options, "--json")
    assert said.code == 0, said.err
    return said.json


def shares(found):
    return [(row["row"], Decimal(str(row["contribution"]))) for row in found["rows"]]


def test_sums_and_counts_add_up_however_they_are_written(project):
    assert shares(trace(project, "kinds", "total", "--where", "desk IS NULL")) == [(5, 1)]
    found = trace(project, "kinds", "LARGE")
    assert (Decimal(found["value"]), shares(found)) == (18, [(2, 10), (3, 10), (4, -2)])
    found = trace(project, "kinds", "amounts", "--where", "desk = 'north' -- a comment")
    assert (found["value"], shares(found)) == (1, [(2, 1), (3, 0)])


def test_what_a_figure_is_rounded_by_has_a_line_of_its_own(project):
    found = trace(project, "kinds", "thirds")
    assert (found["value"], sum(share for _, share in shares(found))) == ("8", 8)
    assert [row.get("note") for row in found["rows"]] == [None] * 4 + ["rounding"]


def test_a_ratio_and_an_average_show_both_parts_and_a_maximum_its_rows(project):
    for measure, names in (("each", ["total", "items"]), ("mean", ["sum(amt)", "count(amt)"])):
        found = trace(project, "kinds", measure)
        assert Decimal(found["value"]) == Decimal("6.275")
        parts = [(part["measure"], part["value"], len(part["rows"])) for part in found["parts"]]
        assert parts == [(names[0], "25.10", 4), (names[1], 4, 4)]
    found = trace(project, "kinds", "largest")
    assert [(row["row"], row["contribution"], row["value"]) for row in found["rows"]] == [
        (2, None, "10.00"),
        (3, None, "10.00"),
    ]


def test_it_passes_gold_and_a_model_and_believes_no_made_up_lineage(project):
    found = trace(project, "top", "total", "--where", "desk = 'north'")
    assert found["value"] == "26.75"
    assert [(row["dataset"], row["file"], row["row"], row["contribution"]) for row in found["rows"]] == [
        ("main.default.a_silver", "day.csv", 2, "10.00"),
        ("main.default.a_silver", "day.csv", 3, "10.00"),
        ("main.default.all_silver", None, None, "7.25"),
        ("main.default.b_silver", "day.csv", 2, "-0.50"),
    ]
    assert found["groups"] == [
        {
            "dataset": "main.default.x_silver",
            "group": {"desk": "north"},
            "rows": 1,
            "amounts": {"amt": "7.25"},
            "files": ["book.xlsx"],
        }
    ]


def test_a_row_of_the_input_that_holds_another_amount_is_not_named(project):
    for key, dataset in ((1, "main.default.a_silver"), (3, "main.default.shifted_silver")):
        [row] = trace(project, "shifted", "total", "--where", f"id = {key}")["rows"]
        assert (row["dataset"], row["values"]["amt"]) == (dataset, row["contribution"])


def test_over_several_currencies_each_row_names_its_own(project):
    found = trace(project, "money", "total")
    assert [(row["contribution"], row["values"]["desk"]) for row in found["rows"]] == [
        ("10.00", "EUR"),
        ("5.00", "USD"),
    ]


def test_it_stops_at_gold_whose_rows_are_not_taken_as_they_are_and_at_a_reconciliation(project):
    found = trace(project, "top", "owed", "--where", "desk = 'south'")
    assert [(row["dataset"], row["contribution"]) for row in found["rows"]] == [
        ("main.default.desks_gold", "-1.50")
    ]
    found = trace(project, "check", "difference", "--where", "desk = 'north'")
    assert (found["value"], len(found["rows"])) == ("19.50", 1)
    assert [(each["rows"], each["amounts"]) for each in found["groups"]] == [
        (2, {"left_amount": "20.00"}),
        (1, {"right_amount": "0.50"}),
    ]


def test_a_row_of_a_workbook_names_the_cell_that_holds_its_value(project):
    found = trace(project, "sheet", "total")
    assert [(row["cell"], row["columns"]) for row in found["rows"]] == [
        ("'Own funds'!C4", ["Betrag"]),
        ("'Own funds'!C5", ["Betrag"]),
    ]
    sheet = load_workbook(project.root / "landing/x/book.xlsx")["Own funds"]
    assert [sheet[row["cell"][-2:]].value for row in found["rows"]] == [7.25, 1.5]


def test_a_person_sees_the_largest_rows_and_what_the_others_add(project):
    said = project.assay("trace", "kinds", "--measure", "total", "--limit", "1")
    assert "total is 25.10, from 4 rows." in said.out
    assert said.out.splitlines()[-1].split()[:4] == ["3", "more", "rows", "15.10"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--measure", "totl"], "Did you mean 'total'?"),
        (["--measure", "total", "--where", "amt > 1"], "the report's dimensions: desk"),
        (["--measure", "total", "--where", "desk = 'west'"], "No row of the report meets that"),
        (["--measure", "total", "--where", "true) UNION SELECT (1"], "--where"),
        (["--measure", "total", "--where", "desk IN (SELECT 1)"], "no query"),
        (["--measure", "total", "--period", "2026"], "knows of no period"),
        (["--measure", "total", "--decision", "9"], "does not name one decision"),
        (["--cell", "A!B1"], "has no template"),
        ([], "Say which figure"),
    ],
)
def test_a_slip_is_named(project, options, cause):
    said = project.assay("trace", "kinds", *options)
    assert (said.code, cause in said.err) == (2, True), said.err


def test_rows_that_do_not_add_up_to_the_report_are_an_error(project):
    project.tamper("sheet_gold", lambda rows: [{"total": Decimal("8.76")}])
    project.run("sheet")
    certify(project.workspace, "sheet")
    (project.root / "reports/sheet.csv").unlink()
    certify(project.workspace, "sheet")
    said = project.assay("trace", "sheet", "--measure", "total")
    assert (said.code, "add up to 8.75, and the report has 8.76" in said.err) == (1, True), said.err
    assert trace(project, "sheet", "total", "--decision", "1")["value"] == "8.75"
