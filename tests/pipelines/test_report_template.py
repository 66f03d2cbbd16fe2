"""A filled template is the user's workbook, but for its figures."""

import io
import re
from datetime import date
from decimal import Decimal

import pytest
from openpyxl import load_workbook

from medallion_assets.contracts.template_spec import CellAddress
from medallion_assets.pipelines.writers.report_template import filled
from tests.forms import SHEET, form, parts_of, saved, with_parts

FIGURES = {"F18!D11": Decimal("1234.50"), "F18!C11": 3, "F18!A1": "=1+1", "F18!AB40": -0.5}


def fill(template):
    figures = {CellAddress.parse(key): figure for key, figure in FIGURES.items()}
    return filled(template, figures, [[["Report", "f18"]]])


def opened(data, **options):
    return load_workbook(io.BytesIO(data), **options)


def with_a_prefix(xml):
    return re.sub(rb"<(/?)(?=\w)", rb"<\1x:", xml).replace(b"xmlns=", b"xmlns:x=")


@pytest.mark.parametrize("change", [{}, {SHEET: with_a_prefix}])
def test_figures_take_the_style_of_their_cells_and_text_stays_text(change):
    sheet = opened(fill(with_parts(form(), change)))["F18"]

    assert [sheet[key.partition("!")[2]].value for key in FIGURES] == [1234.5, 3, "=1+1", -0.5]
    assert sheet["A1"].data_type == "s"
    assert sheet["D11"].number_format == "#,##0.00"
    assert (sheet["B2"].value, sheet["B2"].font.bold, str(sheet.merged_cells)) == ("Exposures", True, "B2:E2")


def test_new_rows_and_cells_stand_in_the_order_that_excel_insists_on():
    cells = re.findall(r'<c r="([A-Z]+)(\d+)"', parts_of(fill(form()))[SHEET].decode())

    places = [(int(row), len(column), column) for column, row in cells]
    assert len(places) > 10
    assert places == sorted(places)


def test_no_formula_keeps_the_result_of_the_empty_form():
    assert [opened(form(), data_only=True)["F18"][cell].value for cell in ("D14", "G12")] == [0, 0]

    copy = fill(form())

    assert [opened(copy, data_only=True)["F18"][cell].value for cell in ("D14", "G12")] == [None, None]
    assert opened(copy)["F18"]["D14"].value == "=SUM(D11:D13)"
    assert b'fullCalcOnLoad="1"' in parts_of(copy)["xl/workbook.xml"]


def test_what_openpyxl_would_drop_is_kept():
    extension = b'<extLst><ext uri="{sparklines}" xmlns:x14="urn:x14"><x14:group/></ext></extLst>'
    changes = {
        "xl/media/image1.png": b"a logo",
        SHEET: lambda xml: xml.replace(b"</worksheet>", extension + b"</worksheet>"),
    }
    template = with_parts(form(), changes)

    parts = parts_of(fill(template))

    assert parts["xl/media/image1.png"] == b"a logo"
    assert parts["xl/styles.xml"] == parts_of(template)["xl/styles.xml"]
    assert b"<x14:group/>" in parts[SHEET]


def test_assays_sheet_comes_last_and_gives_way_to_one_of_its_name():
    book = opened(form())
    book.create_sheet("about")["A1"] = "The regulator's"

    copy = opened(fill(saved(book)))

    assert copy.sheetnames == ["F18", "Bank's notes", "about", "About_"]
    assert (copy["about"]["A1"].value, copy["About_"]["B1"].value) == ("The regulator's", "f18")


def test_a_date_is_a_date_where_the_cell_has_a_format_for_one():
    book = opened(form())
    book["F18"]["C3"].number_format = "dd/mm/yyyy"
    figures = {CellAddress.parse(key): date(2026, 1, 31) for key in ("F18!C3", "F18!C4")}

    sheet = opened(filled(saved(book), figures, []))["F18"]

    assert (sheet["C3"].value.date(), sheet["C4"].value) == (date(2026, 1, 31), "2026-01-31")
