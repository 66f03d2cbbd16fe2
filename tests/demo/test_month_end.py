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


def send_again(project, feed, change):
    """Replaces the feed's latest file with what `change` makes of its lines."""
    file = max((project.root / "landing" / feed).iterdir())
    file.write_text("\n".join(change(file.read_text("utf-8").splitlines())) + "\n", "utf-8")
    said = project.assay("files", "replace", f"{feed}_silver", file.name, "--reason", "Sent again")
    assert said.code == 0, said.err


@pytest.mark.soak
def test_a_break_blocks_the_exposure_report_until_an_exception_covers_it(copy):
    day = ByHand(copy.root).latest
    send_again(copy, "ledger", lambda lines: [*lines, f"{day},1490,EUR,2500.00,0.00"])
    assert copy.assay("run", "--json").verdicts == PASSING | {"exposure_report": "T1 BLOCKED"}
    expected = ByHand(copy.root).reconciliation()
    assert sum(is_break for *_, is_break in expected) == 1
    assert copy.rows("loans_to_ledger_gold", RECONCILED) == texts(expected)

    reasons = ("--reason", "Posted to the wrong account", "--remediation", "Finance reverses it")
    said = copy.assay("exception", "exposure_report", "--check", "fidelity.breaks", *reasons, "--yes")
    assert said.code == 0, said.err
    assert copy.assay("certify", "--json").verdicts == PASSING | {"exposure_report": "T3 CONDITIONAL"}


@pytest.mark.soak
def test_a_rate_that_is_weeks_old_is_not_used(copy):
    before = copy.version("exposures_silver")
    send_again(
        copy, "fx_rates", lambda lines: [line for line in lines if "USD" not in line or line[8] == "0"]
    )
    said = copy.assay("run", "exposure_report")
    assert said.code == 1
    assert "structure.required" in said.out + said.err
    assert copy.version("exposures_silver") == before


@pytest.mark.soak
def test_a_forgotten_sign_is_refused_with_its_input_and_group(copy):
    before = copy.version("loans_silver")
    copy.edit("models/loans.sql", "-balance", "balance")
    refusal = str(copy.run("loans_silver")["loans_silver"])
    assert "main.risk.core_b_silver, month_end=" in refusal
    assert copy.version("loans_silver") == before


@pytest.mark.soak
def test_a_corrected_file_reaches_the_reports(copy):
    before = ByHand(copy.root).exposure_report()
    send_again(copy, "core_a", lambda lines: [line.replace(",0,", ",95,") for line in lines])
    assert copy.assay("run", "--json").verdicts == PASSING
    _, figures = report(copy.root, "exposure.xlsx")
    assert figures == ByHand(copy.root).exposure_report() != before
