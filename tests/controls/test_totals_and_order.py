"""Totals, order and limits: what the files hold, and what the gate makes of files that differ."""

import shutil

import pytest
from openpyxl import load_workbook

from medallion_assets.contracts.datasets import Gold
from medallion_assets.contracts.semantic_spec import Semantics
from medallion_assets.pipelines.kinds import pipeline_of
from medallion_assets.semantics.report_totals import Totals
from tests.controls.loan_book import AUDIENCES, CONTRACT, WITHOUT_LOCAL, create, faults
from tests.lake import Lake

pytestmark = pytest.mark.spark
NESTED = {"totals": [["segment"], ["region"], []], "order_by": ["exposure desc"], "audiences": AUDIENCES}
TOP = {"totals": [[]], "order_by": ["exposure desc"], "limit": 2}


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    lake = create(tmp_path_factory.mktemp("totals"))
    lake.product("nested", "by_segment", "nested/{audience}.xlsx", NESTED, metric_contract="m@1")
    lake.product("top", "loans", "top.csv", TOP)
    lake.run()
    return lake


@pytest.fixture
def copy(published, tmp_path):
    return Lake(shutil.copytree(published.root, tmp_path / "copy"))


def sheet_rows(lake, path, sheet=0):
    return list(load_workbook(lake.root / path).worksheets[sheet].values)


def csv_lines(lake, path):
    return (lake.root / path).read_text("utf-8-sig").splitlines()


def test_groups_follow_their_subtotals_which_recompute_ratios_and_distinct_counts(published):
    assert sheet_rows(published, "nested/board.xlsx") == [
        ("Row type", "Segment", "region", "exposure", "loans", "customers", "mean"),
        (None, "RETAIL", "south", 300, 1, 1, 300),
        (None, "RETAIL", "north", 150, 2, 2, 75),
        ("Subtotal by Segment", "RETAIL", None, 450, 3, 2, 150),
        (None, "Total", "south", 400, 1, 1, 400),
        ("Subtotal by Segment", "Total", None, 400, 1, 1, 400),
        (None, None, "north", 20, 1, 1, 20),
        (None, None, "south", 20, 1, 1, 20),
        ("Subtotal by Segment", None, None, 40, 2, 1, 20),
        ("Subtotal by region", None, "south", 720, 3, 3, 240),
        ("Subtotal by region", None, "north", 170, 3, 3, 56.67),
        ("Total", None, None, 890, 6, 4, 148.33),
    ]
    assert published.failures("nested") == {}


def test_an_audiences_totals_cover_only_its_rows_and_measures(published):
    assert sheet_rows(published, "nested/north.xlsx")[-1] == ("Total", None, None, 170, 3, 56.67)


def test_a_workbook_has_bold_totals_number_formats_and_its_business_dates(published):
    sheet = load_workbook(published.root / "nested/board.xlsx").worksheets[0]
    assert [row[3].font.bold for row in sheet["A2:D4"]] == [False, False, True]
    assert [cell.number_format for cell in sheet[4][3:5]] == ["#,##0.00", "#,##0"]
    about = [row[:2] for row in sheet_rows(published, "nested/board.xlsx", 1)]
    assert ("main.default.loans_bronze", "2026-01-30 to 2026-01-31") in about


def test_a_limit_counts_what_it_leaves_out_and_adds_up_no_currencies(published):
    assert csv_lines(published, "top.csv") == [
        "Row type,segment,region,currency,exposure,local,loans,customers,mean",
        ",Total,south,USD,400.00,800.00,1,1,400.00",
        ",RETAIL,south,EUR,300.00,300.00,1,1,300.00",
        "Total of the rows shown,,,,700.00,mixed currencies,2,2,350.00",
        "Not shown: 3 rows,,,,190.00,mixed currencies,4,3,47.50",
        "Of which: 2 rows,,,EUR,170.00,170.00,3,3,56.67",
        "Of which: 1 row,,,USD,20.00,40.00,1,1,20.00",
        "Total of all rows,,,,890.00,mixed currencies,6,4,148.33",
    ]
    evidence = published.evidence("top")
    assert evidence.blockers == []
    (removal,) = [each for measurement in evidence.measurements for each in measurement.removals]
    assert (removal.kind, removal.rows) == ("filtered", 3)
    assert removal.amounts == {"exposure": 190, "local (EUR)": 170, "local (USD)": 40}


def test_each_fault_in_another_tools_table_is_found(copy):
    right = csv_lines(copy, "top.csv")
    header, first, second, shown, left_out, euros, dollars, total = right
    third = ",RETAIL,north,EUR,150.00,150.00,2,2,75.00"
    files = {
        "right": right,
        "blank": [line.replace("mixed currencies", "") for line in right],
        "added_distinct": [*right[:-1], total.replace(",6,4,", ",6,6,")],
        "added_ratios": [*right[:-1], total.replace("148.33", "815.00")],
        "added_currencies": [*right[:-1], total.replace("mixed currencies", "1310.00")],
        "swapped": [header, second, first, *right[3:]],
        "other_rows": [header, first, third, *right[3:]],
        "uncounted": [header, first, second, shown, euros, dollars, total],
        "money_uncounted": [header, first, second, shown, left_out, total],
        "twice": [*right, total],
        "misleading": [*right[:-1], shown.replace("Total of the rows shown", "Total")],
    }
    for name, lines in files.items():
        copy.write(f"other/{name}.csv", "\n".join(lines))
    consumer = TOP | {"managed": False, "audiences": {name: {} for name in files}}
    copy.product("other", "loans", "other/{audience}.csv", consumer)

    assert faults(copy, "other", "consumer.figures") == {
        "added_distinct: the row 'Total of all rows': customers is 6 for 4",
        "added_ratios: the row 'Total of all rows': mean is 815.00 for 148.33",
        "added_currencies: the row 'Total of all rows': local has no one value (mixed currencies)",
        "swapped: the row RETAIL, south, EUR stands above the row Total, south, USD",
        "other_rows: the row RETAIL, south, EUR is missing",
        "other_rows: the row RETAIL, north, EUR is beyond the limit",
        "uncounted: the row 'Not shown: 3 rows' is missing",
        "money_uncounted: the row 'Of which: 2 rows' EUR is missing",
        "money_uncounted: the row 'Of which: 1 row' USD is missing",
        "twice: the row 'Total of all rows' should not be there",
        "misleading: the row 'Total of all rows' is missing",
        "misleading: the row 'Total' should not be there",
    }


def test_an_edited_workbook_fails_on_its_totals_order_access_and_dates(copy):
    north = load_workbook(copy.root / "nested/north.xlsx")
    north.active["D7"] = 890
    north.active.append(["Subtotal by region", None, "south", 720, 3, 240])
    next(row for row in north["About"] if row[0].value == "main.default.loans_bronze")[1].value = "2026-02-28"
    north.save(copy.root / "nested/north.xlsx")
    board = load_workbook(copy.root / "nested/board.xlsx")
    for above, below in zip(board.active[4], board.active[5], strict=True):
        above.value, below.value = below.value, above.value
    board.active.row_dimensions[12].hidden = True
    board.save(copy.root / "nested/board.xlsx")
    copy.product(
        "nested", "by_segment", "nested/{audience}.xlsx", NESTED | {"managed": False}, metric_contract="m@1"
    )

    wrong_total = "north: the row 'Total': exposure is 890 for 170.00"
    assert faults(copy, "nested", "consumer.figures") == {
        wrong_total,
        "north: the row 'Subtotal by region' south should not be there",
        "board: the row 'Subtotal by Segment' RETAIL does not stand below its rows",
        "board: row 12 is hidden, or too low to read",
    }
    assert faults(copy, "nested", "consumer.metrics") == {wrong_total}
    assert faults(copy, "nested", "consumer.access") == {"north: it shows a total for south"}
    assert faults(copy, "nested", "consumer.refresh") == {
        "north: it does not show 2026-01-30 to 2026-01-31 for main.default.loans_bronze"
    }
    assert faults(copy, "nested", "consumer.expected") == set()


def test_a_slip_in_the_query_that_writer_and_gate_share_is_found_from_the_marts_rows(copy, monkeypatch):
    right = Totals.from_mart

    def one_too_many(totals, row_sets):
        return [total | {"loans": total["loans"] + 1} for total in right(totals, row_sets)]

    monkeypatch.setattr(Totals, "from_mart", one_too_many)
    copy.product("top", "loans", "top.csv", {"totals": [[]]})
    copy.run("top")
    assert faults(copy, "top", "consumer.figures") == {"all: the row 'Total': loans is 7 for 6"}


def test_totals_stand_on_the_marts_versions_and_not_on_later_deliveries(copy):
    copy.land(
        "loans/2026-02-28.csv", "id,customer,segment,region,currency,amount,rate / 7,e,RETAIL,north,EUR,5,1"
    )
    copy.run("loans_bronze")
    copy.product("late", "loans", "late.xlsx", {"totals": [[]]})
    pipeline_of(copy.workspace, "late").run()
    assert sheet_rows(copy, "late.xlsx")[-1][4] == 890
    assert "2026-01-30 to 2026-01-31" in {row[1] for row in sheet_rows(copy, "late.xlsx", 1)}


def test_a_mart_that_is_its_own_source_takes_what_it_cannot_total_from_the_contract(copy, monkeypatch):
    """As a model is: its other columns are dimensions of any type, and it knows only sums."""
    dimensions = {
        "day": "a._business_date",
        "is_retail": "a.segment = 'RETAIL'",
        "rate": "a.rate",
        "third": "CAST(a.rate AS DOUBLE) / 3",
        "noon": "a._business_date + INTERVAL 12 HOURS",
        "nothing": "CAST(NULL AS DATE)",
    }
    listed = [{"name": name, "expression": sql} for name, sql in dimensions.items()]
    copy.gold("model", "loans_bronze AS a", WITHOUT_LOCAL, dimensions=listed)
    copy.run("model_gold")
    figures = Semantics(
        source_table="main.default.model_gold AS m",
        dimensions=[f"m.{name}" for name in (*dimensions, "mean")],
        measures=[
            {"name": name, "expression": f"sum({name})"} for name in ("exposure", "loans", "customers")
        ],
    )
    monkeypatch.setattr(Gold, "figures", property(lambda _: figures))
    copy.write("metrics/n.yaml", CONTRACT | {"metric_contract": "n", "dimensions": listed, "expect": []})
    layout = {"totals": [["day"], ["day", "is_retail"], []], "order_by": ["day desc", "third"], "limit": 3}
    copy.product("own", "model", "own.xlsx", layout, metric_contract="n@1")
    for name in ("nested", "top"):
        (copy.root / f"products/{name}.yaml").unlink()

    pipeline_of(copy.workspace, "own").run()

    rows = sheet_rows(copy, "own.xlsx")
    assert [(row[0], *row[-4:]) for row in rows[-3:]] == [
        ("Total of the rows shown", 440, 3, 2, 146.67),
        ("Not shown: 1 row", 450, 3, 2, 150),
        ("Total of all rows", 890, 6, 4, 148.33),
    ]
    assert copy.failures("own") == {}


def test_a_total_keeps_the_marts_joins_and_filters_and_settles_no_tie(copy):
    measures = {"average": "avg(a.amount)", "largest": "max(a.amount)", "first": "max_by(a.id, b.rate)"}
    join = {"table": "main.default.loans_bronze AS b", "condition": "a.id = b.id"}
    spec = {"joins": [join], "filters": ["b.segment = 'RETAIL'"], "dimensions": ["a.id"]}
    copy.gold("retail", "loans_bronze AS a", measures, **spec)
    copy.product("joined", "retail", "retail.csv", {"totals": [[]]})
    copy.run("joined")
    assert csv_lines(copy, "retail.csv")[-1] == "Total,,150.000000,300.00,rows tie"
    assert copy.evidence("joined").blockers == []


def test_the_certificate_lists_what_a_limit_leaves_out(copy):
    copy.assay("register")
    (removal,) = copy.assay("certify", "top", "--json").decisions["top"]["removals"]
    assert (removal["gate"], removal["kind"], removal["rows"]) == ("loans_gold_to_report", "filtered", 3)
    assert removal["amounts"]["exposure"] == "190.00"
