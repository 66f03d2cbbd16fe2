"""A template is filled for each audience, and the gate reads back all of it."""

import re
import shutil

import pytest
from openpyxl import load_workbook
from openpyxl.styles import Font

from tests.controls.loan_book import AUDIENCES, create, faults
from tests.forms import SHEET, form, saved, with_parts
from tests.lake import Lake

pytestmark = pytest.mark.spark
CELLS = {
    "F18!D11": {"measure": "exposure", "where": "segment = 'RETAIL'"},
    "F18!D12": {"measure": "exposure", "where": "segment = 'Total'"},
    "F18!D13": {"measure": "exposure", "where": "segment = 'STATE'", "allow_empty": True},
    "'Bank''s notes'!$c$3": {"measure": "customers"},
}
TEMPLATE = {"file": "templates/f18.xlsx", "cells": CELLS}


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    lake = create(tmp_path_factory.mktemp("templates"))
    lake.write("templates/f18.xlsx", form())
    consumer = {"template": TEMPLATE, "audiences": AUDIENCES}
    lake.product("f18", "by_segment", "reports/{audience}.xlsx", consumer, metric_contract="m@1")
    lake.run()
    return lake


@pytest.fixture
def copy(published, tmp_path):
    return Lake(shutil.copytree(published.root, tmp_path / "copy"))


def figures(path):
    book = load_workbook(path)
    return [*(book["F18"][f"D{row}"].value for row in range(11, 15)), book["Bank's notes"]["C3"].value]


def test_each_audience_gets_the_cells_that_it_may_see(published):
    assert figures(published.root / "reports/board.xlsx") == [450, 400, 0, "=SUM(D11:D13)", 4]
    assert figures(published.root / "reports/north.xlsx") == [150, None, None, "=SUM(D11:D13)", None]
    assert published.failures("f18") == {}


def test_a_changed_template_is_published_again(copy):
    book = load_workbook(copy.root / "templates/f18.xlsx")
    book["F18"]["B2"] = "Exposures, second edition"
    copy.write("templates/f18.xlsx", saved(book))
    assert copy.failures("f18")["consumer.figures"] is None
    copy.run("f18")
    assert load_workbook(copy.root / "reports/board.xlsx")["F18"]["B2"].value == "Exposures, second edition"


def test_a_cell_with_no_rows_or_with_several_currencies_does_not_pass(copy):
    cells = {"F18!D11": {"measure": "local"}, "F18!D12": {"measure": "loans", "where": "segment = 'RETIAL'"}}
    copy.product("slips", "loans", "slips.xlsx", {"template": TEMPLATE | {"cells": cells}})
    copy.run("slips")
    assert figures(copy.root / "slips.xlsx")[:2] == ["mixed currencies", None]
    assert faults(copy, "slips", "consumer.figures") == {
        "all: F18!D11: local has no one value (mixed currencies)",
        "F18!D12: it matches no row",
    }


def put(cell, value):
    return lambda book: book["F18"].__setitem__(cell, value)


def style(cell, name, value):
    return lambda book: setattr(book["F18"][cell], name, value)


EDITS = {
    "same": (lambda _: None, None),
    "figure": (put("D11", 451), "F18!D11: exposure is 451 for 450.00"),
    "text": (put("D11", "450.00"), "F18!D11 holds its figure as text, which the template's sums would skip"),
    "invented": (put("D13", 7), "F18!D13 is 7 for 0, as it matches no row"),
    "label": (put("B11", "Corporate"), "F18!B11 is not as in the template"),
    "formula": (put("D14", "=SUM(D11:D12)"), "F18!D14 is not as in the template"),
    "added": (put("D15", 1), "F18!D15 is not as in the template"),
    "scaled": (style("D11", "number_format", "#,##0,"), "F18!D11 has the format '#,##0,', which scales it"),
    "reformatted": (
        style("D14", "number_format", "0"),
        "F18!D14 has another number format than in the template",
    ),
    "white": (
        style("D14", "font", Font(color="FFFFFF")),
        "F18!D14 is too small to read, or has the colour of its background",
    ),
    "row": (
        lambda book: setattr(book["Bank's notes"].row_dimensions[3], "hidden", True),
        "Bank's notes!C3 is in a row that is hidden, or too low to read",
    ),
}


def test_each_fault_in_a_form_that_another_tool_filled_is_found(copy):
    board = copy.root / "reports/board.xlsx"
    changes = {name: change for name, (change, _) in EDITS.items()}
    changes["hidden"] = lambda book: setattr(book["Bank's notes"], "sheet_state", "hidden")
    changes["sheet"] = lambda book: book.create_sheet("More").append([99])
    for name, change in changes.items():
        book = load_workbook(board)
        change(book)
        copy.write(f"other/{name}.xlsx", saved(book))
    for name, result in (("stale", b"0"), ("calculated", b"850")):
        store = {SHEET: lambda xml, result=result: xml.replace(b"D13)</f>", b"D13)</f><v>%s</v>" % result)}
        copy.write(f"other/{name}.xlsx", with_parts(board.read_bytes(), store))
    copy.write("other/north.xlsx", board.read_bytes())
    audiences = {name: {} for name in (*changes, "stale", "calculated")} | {"north": AUDIENCES["north"]}
    consumer = {"template": TEMPLATE, "audiences": audiences, "managed": False}
    copy.product("other", "by_segment", "other/{audience}.xlsx", consumer)

    assert faults(copy, "other", "consumer.figures") == {
        *(f"{name}: {fault}" for name, (_, fault) in EDITS.items() if fault),
        "hidden: Bank's notes!A1 is on a hidden sheet",
        "hidden: Bank's notes!C3 is on a hidden sheet",
        "stale: F18!D14 stores a result that its formula does not give",
        "north: F18!D11: exposure is 450 for 150.00",
        "north: F18!D12 is 400.0 for None, as it matches no row",
        "north: F18!D13 is 0 for None, as it matches no row",
    }
    assert faults(copy, "other", "structure.schema") == {"sheet: the sheet More is unknown"}
    assert faults(copy, "other", "consumer.access") == {
        "north: customers stands outside the table",
        "north: it shows a figure of others' rows in F18!D12",
        "north: it shows customers in 'Bank''s notes'!$c$3",
    }


def test_the_certificate_has_evidence_for_each_check_although_no_row_is_listed(copy):
    copy.assay("register")
    said = copy.assay("certify", "f18")
    assert re.search(r"report.f18 +(\d+)/\1 ", said.out), said.out
