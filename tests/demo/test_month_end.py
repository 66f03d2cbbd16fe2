"""One run of `assay demo --scenario month-end`, held against figures that are worked out by hand."""

import shutil
from datetime import datetime
from decimal import Decimal

import pytest
from openpyxl import load_workbook

from tests.demo.month_end_by_hand import ByHand
from tests.lake import Lake, assay, texts

pytestmark = pytest.mark.spark
PASSING = {
    "cr1_return": "T2 PASS",
    "exposure_report": "T3 PASS",
    "movement_report": "T2 PASS",
    "top_20_report": "T2 PASS",
}
RECONCILED = "month_end account currency left_amount right_amount difference is_break"


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    root = tmp_path_factory.mktemp("month_end") / "demo"
    return root, assay("demo", root, "--scenario", "month-end", "--json")


@pytest.fixture
def root(first_run):
    return first_run[0]


@pytest.fixture
def copy(root, tmp_path):
    return Lake(shutil.copytree(root, tmp_path / "demo"))


def exact(value):
    if isinstance(value, datetime):
        return value.date()
    return Decimal(str(value)) if isinstance(value, float) else value


def report(root, name):
    """The label of each row, and the rest of each row."""
    header, *rows = load_workbook(root / "reports" / name)["Figures"].values
    place = header.index("Row type")
    figures = [tuple(exact(value) for value in (*row[:place], *row[place + 1 :])) for row in rows]
    return [row[place] for row in rows], figures


def test_every_product_passes(first_run):
    _, said = first_run
    assert (said.code, said.verdicts) == (0, PASSING), said.err


def test_the_exposure_report_holds_what_the_landing_files_say(root):
    _, figures = report(root, "exposure.xlsx")
    assert figures == ByHand(root).exposure_report()


def test_the_movement_report_holds_what_the_landing_files_say(root):
    _, figures = report(root, "movement.xlsx")
    assert figures == ByHand(root).movement_report()


def test_the_top_20_are_those_of_the_landing_files_and_the_others_are_counted(root):
    book = ByHand(root)
    labels, figures = report(root, "top_20.xlsx")
    assert figures == book.top_20_report()
    assert labels[-2] == f"Not shown: {book.form()['F9'] - 20} rows"


def test_the_form_is_its_template_with_the_figures_of_the_landing_files(root):
    def cells(folder):
        sheet = load_workbook(root / folder / "cr1.xlsx")["CR1"]
        return {cell.coordinate: exact(cell.value) for row in sheet for cell in row if cell.value is not None}

    assert cells("reports") == cells("templates") | ByHand(root).form()


def test_the_reconciliation_holds_what_the_landing_files_say(root):
    assert Lake(root).rows("loans_to_ledger_gold", RECONCILED) == texts(ByHand(root).reconciliation())


def test_each_loan_has_its_own_share_of_the_collateral(root):
    expected = [(loan.month_end, *loan.key, f"{loan.collateral:.2f}") for loan in ByHand(root).live]
    assert Lake(root).rows("exposures_silver", "month_end system loan_id collateral_eur") == texts(expected)
