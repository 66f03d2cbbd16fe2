"""Report files as a spreadsheet opens them."""

import csv
import io
from decimal import Decimal

import pytest
from openpyxl import load_workbook

from medallion_assets.contracts.semantic_spec import Dimension
from medallion_assets.controls import readback
from medallion_assets.pipelines.writers.report_files import as_csv, as_workbook

TEXTS = ["a;=1+1", "a\t@x", "a\n-1", 'a;"=1+1', "a;'=1", "=1;+2", "a;;=1", "a;b", "x,y", "a\r\n\r\nb"]


def test_a_column_of_a_workbook_holds_one_kind_of_cell():
    long, short = Decimal("12345678.12345678"), Decimal("2345678.12345678")
    figures = [["key", "value", "n"], ["a", long, 1], ["b", short, 2], ["c", None, 3]]

    sheet = load_workbook(io.BytesIO(as_workbook(figures, 2, []))).worksheets[0]

    assert [cell.value for cell in sheet["B"]] == ["value", str(long), str(short), None]
    assert {cell.alignment.horizontal for cell in sheet["B"]} == {"right"}
    assert [cell.value for cell in sheet["C"]] == ["n", 1, 2, 3]


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
@pytest.mark.parametrize("text", TEXTS)
def test_text_in_a_csv_report_becomes_no_formula_whatever_it_is_split_at(text, delimiter):
    data = as_csv([["one", "two"], [text, text]])

    opened = csv.reader(io.StringIO(data.decode("utf-8-sig"), newline=""), delimiter=delimiter)

    assert [cell for row in opened for cell in row if cell.startswith(("=", "+", "-", "@"))] == []


def test_such_text_is_read_back_as_it_was():
    rows = [[text, text] for text in TEXTS]
    fields = [Dimension(name=name, expression=name) for name in ("one", "two")]

    assert readback.read(as_csv([["one", "two"], *rows]), ".csv", fields).rows == rows
