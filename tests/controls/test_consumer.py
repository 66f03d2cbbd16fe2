"""Reports are read back, whoever wrote them."""

import shutil

import pytest
from openpyxl import Workbook, load_workbook

from medallion_assets.semantics.report import Report
from tests.lake import Lake

pytestmark = pytest.mark.spark
AUDIENCES = {"board": {}, "north": {"rows": "region = 'north'", "hide": ["mean"]}}
CONTRACT = {
    "metric_contract": "m",
    "version": 1,
    "source_table": "main.default.t_silver AS a",
    "dimensions": [{"name": "region", "expression": "a.region", "label": "Region"}],
    "measures": [
        {"name": "total", "expression": "sum(a.amt)", "label": "Total", "unit": "EUR"},
        {"name": "n", "expression": "count(*)", "label": "Accounts"},
        {"name": "mean", "ratio": ["total", "n"], "scale": 2, "label": "Mean"},
    ],
    "expect": [{"region": "north", "total": "10.00"}, {"n": 5}],
}
HUGE = "1234567890123456.78"


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    lake = Lake(tmp_path_factory.mktemp("published"))
    lake.bronze("t", {"region": "string", "kind": "string", "amt": "decimal(18,2)"})
    lake.silver("t")
    measures = {"total": "sum(a.amt)", "n": "count(*)", "mean": {"ratio": ["total", "n"]}}
    lake.gold("t", "t_silver AS a", measures, dimensions=["a.region", "a.kind"])
    lake.write("metrics/m.yaml", CONTRACT)
    lake.product("p", "t", "reports/{audience}.xlsx", {"audiences": AUDIENCES}, metric_contract="m@1")
    lake.product("text", "t", "reports/all.csv", metric_contract="m@1")
    lake.land("t/a.csv", f"region,kind,amt / north,a,3 / north,a,3 / north,b,4 / =1+1,a,{HUGE} / ,a,-1.5")
    lake.build()
    return lake


@pytest.fixture
def copy(published, tmp_path):
    return Lake(shutil.copytree(published.root, tmp_path / "copy"))


def test_each_audience_gets_its_own_figures_and_text_stays_text(published):
    def figures(audience):
        return load_workbook(published.root / f"reports/{audience}.xlsx").worksheets[0]

    header = ("Region", "Total", "Accounts", "Mean")
    assert list(figures("board").values) == [
        header,
        (None, "-1.50", 1, "-1.50"),
        ("=1+1", HUGE, 1, HUGE),
        ("north", "10.00", 3, "3.33"),
    ]
    assert figures("board")["A3"].data_type == "s"
    assert list(figures("north").values) == [header[:3], ("north", 10, 3)]
    lines = (published.root / "reports/all.csv").read_text("utf-8-sig").splitlines()
    assert lines[1:3] == [",-1.50,1,-1.50", f"'=1+1,{HUGE},1,{HUGE}"]
    assert published.failures("p") == published.failures("text") == {}


def control(lake, product, check):
    return next(each for each in lake.evidence(product).controls if each.check == check)


def save_again(file):
    book = load_workbook(file)
    book["About"]["B2"] = "Another purpose"
    book.save(file)


def put(sheet, cell, value):
    return lambda book: book.worksheets[sheet].__setitem__(cell, value)


def note(first, place, value):
    def change(book):
        next(row for row in book["About"].iter_rows() if row[0].value == first)[place].value = value

    return change


WRONG = "consumer.figures consumer.metrics"
EDITS = {
    "a figure is changed": (put(0, "B2", 10.01), f"{WRONG} consumer.expected"),
    "a row is doubled": (
        lambda book: book.active.append(["north", 10, 3]),
        "structure.keys consumer.expected",
    ),
    "a forbidden row is added": (
        lambda book: book.active.append([None, -1.5, 1]),
        f"{WRONG} consumer.access",
    ),
    "a hidden measure is added": (put(0, "D1", "Mean"), "consumer.access"),
    "a hidden measure is on another sheet": (
        lambda book: book.create_sheet().append(["Mean", 3.33]),
        "consumer.access",
    ),
    "an unknown column is added": (put(0, "D2", 3.33), "structure.schema"),
    "a label is changed": (put(0, "C1", "n"), "consumer.labels"),
    "a unit is changed": (note("total", 2, "USD"), "consumer.labels"),
    "it shows another version": (note("Mart version", 1, "7"), "consumer.refresh"),
    "a sheet with a false total is added": (lambda book: book.create_sheet().append(["Sum", 99]), ""),
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_report_fails(copy, edit):
    change, checks = EDITS[edit]
    book = load_workbook(copy.root / "reports/north.xlsx")
    change(book)
    book.save(copy.root / "reports/north.xlsx")
    assert set(copy.failures("p")) == {"consumer.figures", *checks.split()}


def test_a_report_that_is_gone_or_unreadable_proves_nothing_and_a_run_publishes_it_again(copy):
    copy.write("reports/north.xlsx", b"not a workbook")
    assert set(copy.failures("p").values()) == {None}
    (copy.root / "reports/north.xlsx").unlink()
    assert "reports/north.xlsx is missing" in copy.evidence("p").blockers[0].detail
    assert "published again" in copy.build("p")["p"].warnings[0]


def test_a_mart_that_means_something_else_than_the_contract_fails(copy):
    copy.edit("datasets/t_gold.yaml", "sum(a.amt)", "sum(abs(a.amt))")
    copy.run("p")
    assert copy.failures("p") == {"consumer.metrics": 2}


def test_a_contract_whose_join_does_not_hold_fails(copy):
    join = {"table": "main.default.t_bronze AS b", "condition": "a.region = b.region"}
    copy.write("metrics/m.yaml", CONTRACT | {"joins": [join]})
    copy.run("p")
    assert copy.failures("p")["consumer.relationships"] == 2


def test_a_report_that_another_tool_wrote_is_only_read(copy):
    north = {"managed": False, "audiences": {"north": AUDIENCES["north"]}}
    copy.write("metrics/m.yaml", CONTRACT | {"expect": CONTRACT["expect"][:1]})
    copy.product("book", "t", "other/r.xlsx", north, metric_contract="m@1")
    copy.product("sheet", "t", "other/r.csv", north, metric_contract="m@1")
    book = Workbook()
    for row in (["Deposits"], [], ["Accounts", "Region", "Total (EUR)"], [3, "north", 10.000000000000002]):
        book.active.append(row)
    book.save(copy.write("other/r.xlsx", b""))
    file = copy.write("other/r.csv", b"Region;Total [EUR];Accounts\r\nnorth;10,00;3\r\n")
    copy.build("book", "sheet")
    assert copy.failures("book") == copy.failures("sheet") == {}
    book.active.row_dimensions[4].hidden = True
    book.save(copy.root / "other/r.xlsx")
    assert copy.failures("book") == {"consumer.figures": 1}
    assert control(copy, "book", "consumer.figures").samples == (
        "north: row 4 is hidden, or too low to read",
    )
    file.write_text("Region;Total [USD];Accounts\nnorth;10,00;4\n")
    copy.run("sheet")
    assert set(copy.failures("sheet")) == {*WRONG.split(), "consumer.labels", "consumer.refresh"}


def test_a_managed_file_must_be_the_bytes_that_were_published_and_a_run_restores_them(copy):
    file = copy.root / "reports/all.csv"
    file.write_bytes(b"Unaudited draft\r\n" + file.read_bytes().removeprefix(b"\xef\xbb\xbf"))
    assert copy.failures("text") == {"consumer.figures": 1}
    assert "reports/all.csv is not the file that Assay published" in copy.evidence("text").blockers[0].detail
    copy.build("text")
    assert copy.failures("text") == {}


@pytest.mark.parametrize("content", [b"", b"\xff{", b'{"format": 1}'])
def test_a_damaged_record_proves_nothing(copy, content):
    copy.write("lakehouse/_reports/p.json", content)
    assert copy.evidence("p").subject is None


def test_a_run_replaces_a_damaged_record_and_still_finds_a_former_audiences_file(copy):
    copy.write("lakehouse/_reports/p.json", b"{")
    copy.product("p", "t", "reports/{audience}.xlsx", {"audiences": {"board": {}}}, metric_contract="m@1")
    assert "record of the last publication was damaged" in copy.run("p")["p"].warnings[0]
    assert control(copy, "p", "consumer.access").failures == ("reports/north.xlsx: it is still there",)


def test_an_old_file_that_someone_saved_again_is_a_finding_until_it_is_gone(copy):
    save_again(copy.root / "reports/north.xlsx")
    copy.product("p", "t", "new/{audience}.xlsx", {"audiences": {"board": {}}}, metric_contract="m@1")
    removed, left = copy.run("p")["p"].warnings
    assert removed == "reports/board.xlsx is no longer a file of this report, and was removed."
    assert left.startswith(
        "reports/north.xlsx is no longer a file of this report, and is not kept up to date"
    )

    # The same file under another spelling is no old file.
    copy.product("p", "t", "./new/{audience}.xlsx", {"audiences": {"board": {}}}, metric_contract="m@1")
    assert copy.run("p")["p"].warnings == [left]
    assert copy.failures("p") == {"consumer.access": 1}
    (copy.root / "reports/north.xlsx").unlink()
    assert copy.failures("p") == {}


def test_an_audience_that_matches_no_row_is_not_proven_unless_it_may_be_empty(copy):
    audiences = {"board": {}, "north": {"rows": "region = 'North'"}}
    copy.product("p", "t", "reports/{audience}.xlsx", {"audiences": audiences}, metric_contract="m@1")
    copy.build("p")
    assert copy.failures("p") == {"structure.audiences": 1}
    audiences["north"]["allow_empty"] = True
    copy.product("p", "t", "reports/{audience}.xlsx", {"audiences": audiences}, metric_contract="m@1")
    copy.build("p")
    assert copy.failures("p") == {}


def test_a_writer_that_shows_everything_to_everyone_fails_the_access_control(copy, monkeypatch):
    right = Report.with_audiences

    def for_everyone(report, query):
        return [row | {"_for": dict.fromkeys(row["_for"], True)} for row in right(report, query)]

    monkeypatch.setattr(Report, "with_audiences", for_everyone)
    monkeypatch.setattr(
        Report, "fields", lambda report, _: [*report.model.dimensions, *report.model.measures]
    )
    copy.run("p", rebuild=True)
    assert control(copy, "p", "consumer.access").failures == (
        "north: Mean stands outside the table",
        "north: it shows mean",
        "north: it shows the row =1+1",
        "north: it shows the row None",
        "north: mean stands outside the table",
    )


def test_a_contracts_tolerance_covers_amounts_and_neither_counts_nor_ratios(copy):
    copy.edit("datasets/t_gold.yaml", "count(*)", "sum(5)")
    copy.edit("datasets/t_gold.yaml", "sum(a.amt)", "sum(a.amt + 1)")
    copy.write("metrics/m.yaml", CONTRACT | {"tolerance": 1000})
    copy.run("text")
    metrics = control(copy, "text", "consumer.metrics")
    assert [sample for sample in metrics.samples if "north" in sample] == [
        "all: the row north: n is 15 for 3",
        "all: the row north: mean is 0.87 for 3.33",
    ]
    assert [metrics.parameters[f"tolerance.{name}"] for name in ("total", "n", "mean")] == ["1000", "0", "0"]
    assert control(copy, "text", "consumer.expected").samples == ("the report: entry 2: n is 25 for 5",)


def test_a_unit_or_a_currency_that_is_not_the_contracts_fails_the_labels(lake):
    lake.bronze("t", {"region": "string", "ccy": "string", "amt": "decimal(18,2)"})
    lake.land("t/a.csv", "region,ccy,amt / north,EUR,1 / north,USD,2 / south,EUR,4")
    measures = {
        "total": "sum(a.amt)",
        "euros": {"expression": "sum(if(a.ccy = 'EUR', a.amt, 0))", "unit": "kEUR"},
    }
    lake.gold("t", "t_bronze AS a", measures, dimensions=["a.region", "a.ccy"])
    promised = [
        {"name": "total", "expression": measures["total"], "unit": "EUR"},
        {"name": "euros", "expression": measures["euros"]["expression"], "unit": "EUR"},
    ]
    source = "main.default.t_bronze AS a"
    lake.write("metrics/m.yaml", CONTRACT | {"source_table": source, "measures": promised, "expect": []})
    lake.product("p", "t", "reports/r.csv", metric_contract="m@1")
    lake.run()
    assert lake.failures("t_gold") == {}
    assert lake.failures("p") == {"consumer.labels": 2}
    assert control(lake, "p", "consumer.labels").samples == (
        "total: north",
        "euros (kEUR against EUR): the units differ",
    )
