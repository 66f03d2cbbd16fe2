"""One run of `assay demo --scenario month-end`, held against figures that are worked out by hand."""

import random
import shutil
import zipfile
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import pytest
from openpyxl import load_workbook

from tests.demo.month_end_by_hand import ByHand
from tests.demo.traced_cells import german, named_record, total, traced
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


def sign_twice(project, command, *options):
    """Gives the period as the second signature leaves it."""
    for role, state in (("controller", "signing"), ("head_of_risk", "closed")):
        key = project.root / ".keys" / f"role_synthetic_{role}.pem"
        said = project.assay(command, *options, "--key", key, "--yes", "--json")
        assert (said.code, said.json.get("state")) == (0, state), said.err
    return said.json


def check_random_cells(project, file, landings, chance, *options):
    """Rows and totals of a frozen report. A line of a file holds the principal, which the model converts."""
    book = ByHand(project.root)
    _, figures = report(project.root, file)
    for day, segment, arrears, _, exposure, *_ in chance.sample(figures, 2):
        cell = {"segment": segment, "arrears": arrears}
        found = traced(project, "exposure_report", "exposure", cell, "--period", day, *options)
        assert total(found["rows"]) == Decimal(found["value"]) == exposure
        for row in found["rows"]:
            record = named_record(landings, row)
            principal = Decimal(record["principal"]) if "principal" in record else -german(record["Saldo"])
            currency = record.get("currency") or record["Währung"]
            assert book.in_euros(principal, currency, day) == Decimal(row["contribution"])

    day, segment, arrears, borrowers, *_ = chance.choice(figures)
    cell = {"segment": segment, "arrears": arrears}
    found = traced(project, "exposure_report", "borrowers", cell, "--period", day, *options)
    assert total(found["rows"]) == borrowers


def test_october_is_closed_corrected_restated_traced_and_exported(copy, root, tmp_path):
    """October stands for the month end before the latest."""
    chance = random.Random(16)
    october = list(ByHand(root).months)[-2]
    period = ("exposure_report", "--period", october)

    def of_october(project):
        return [row for row in ByHand(project).exposure_report() if row[0] == october]

    first = Path(sign_twice(copy, "close", *period)["files"][0])
    frozen = first.read_bytes()
    assert report(copy.root, first.name)[1] == of_october(root)
    about = dict(row[:2] for row in load_workbook(first)["About"].values)
    assert (about["Period"], about["Revision"]) == (str(october), "1")

    # The correction also moves every line of the file.
    file = copy.root / "landing/core_a" / f"core_a_{october:%Y%m%d}.csv"
    header, *lines = file.read_text().splitlines()
    wrong = next(line for line in lines if ",EUR," in line and ",0," in line and "ACTIVE" in line)
    amount = Decimal(wrong.split(",")[5])
    corrected = [line.replace(",0,", ",95,") if line == wrong else line for line in reversed(lines)]
    file.write_text("\n".join([header, *corrected]) + "\n")
    assert copy.assay("files", "replace", "core_a_silver", file.name, "--reason", "Wrong arrears").code == 0
    assert copy.assay("run", "exposure_report", "--json").verdicts["exposure_report"] == "T3 NOT_PROVEN"
    states = [each["state"] for each in copy.assay("periods", "exposure_report", "--json").json["periods"]]
    assert (states[-2:], first.read_bytes()) == (["restatement_due", "open"], frozen)

    diff = copy.assay("diff", *period, "--figures", "--json").json
    assert [(each["file"], each["reason"]) for each in diff["causes"]] == [(file.name, "Wrong arrears")]
    moved = {
        each["dimensions"]["arrears"]: Decimal(each["after"] or 0) - Decimal(each["before"] or 0)
        for each in diff["figures"]
        if each["measure"] == "exposure"
    }
    assert moved == {"0 days": -amount, "over 90 days": amount}

    restated = sign_twice(copy, "restate", *period, "--reason", "Wrong arrears")
    second = Path(restated["files"][0])
    assert (restated["revision"], first.read_bytes()) == (2, frozen)
    assert report(copy.root, second.name)[1] == of_october(copy.root) != of_october(root)
    assert copy.assay("certify", "exposure_report", "--json").verdicts == {"exposure_report": "T3 PASS"}

    assert copy.assay("maintain").code == 0
    landings = [root / "landing", copy.root / "landing"]
    for revision, workbook in ((1, first), (2, second)):
        check_random_cells(copy, workbook.name, landings, chance, "--revision", revision)
        export = tmp_path / f"{revision}.zip"
        assert copy.assay("export", *period, "--revision", revision, "--out", export).code == 0
        said = assay("verify", export, "--json")
        assert (said.code, said.json["revision"]) == (0, revision)
        with zipfile.ZipFile(export) as archive:
            assert archive.read(f"reports/all/{workbook.name}") == workbook.read_bytes()
            assert ("Wrong arrears" in archive.read("corrections.csv").decode()) == (revision == 2)
            assert archive.read("definitions/models/loans.sql") == (root / "models/loans.sql").read_bytes()


def test_a_form_is_frozen_and_traced_for_an_earlier_month_than_it_shows(copy):
    day = next(iter(ByHand(copy.root).months))
    key = copy.root / ".keys/role_synthetic_controller.pem"
    said = copy.assay("close", "cr1_return", "--period", day, "--key", key, "--yes", "--json")
    sheet = load_workbook(said.json["files"][0])["CR1"]
    expected = sum(loan.exposure for loan in ByHand(copy.root).months[day])
    assert (exact(sheet["C3"].value), exact(sheet["C9"].value)) == (day, expected)
    found = copy.assay("trace", "cr1_return", "--cell", "CR1!C9", "--period", day, "--json").json
    assert total(found["rows"]) == expected


def test_a_model_that_keeps_no_lineage_gives_its_rows_and_the_groups_behind_them(root):
    day, currency, *_, closing = report(root, "movement.xlsx")[1][0]
    found = traced(Lake(root), "movement_report", "closing_eur", {"month_end": day, "currency": currency})
    assert (total(found["rows"]), {row["dataset"] for row in found["rows"]}) == (
        closing,
        {"main.risk.movements_gold"},
    )
    [group] = found["groups"]
    assert (group["group"]["currency"], Decimal(group["amounts"]["closing_eur"])) == (currency, closing)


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
