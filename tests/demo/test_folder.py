from decimal import Decimal
from pathlib import Path

import pytest
from openpyxl import load_workbook

from medallion_assets.demo import DEFAULT, SCENARIOS, prepare, scenario_named
from medallion_assets.pipelines.writers.report_files import as_workbook
from resources.errors import UsageError
from tests.assurance.bank import DEPOSITS, PAYMENTS, Bank

pytestmark = pytest.mark.project


@pytest.mark.parametrize("name", ["healthy", "missing-approval", "expired-exception"])
def test_the_signatures_give_the_verdicts_of_their_scenario(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch, name: str
) -> None:
    bank = Bank.demo(tmp_path, monkeypatch, SCENARIOS[name])
    decisions = [bank.certify(DEPOSITS), bank.certify(PAYMENTS)]
    assert SCENARIOS[name].is_met_by(decisions)
    assert DEFAULT.is_met_by(decisions) == (name == "healthy")


def test_a_folder_that_is_no_demo_is_left_alone(tmp_path: Path) -> None:
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(UsageError, match="is not a demo"):
        prepare(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_an_untouched_demo_is_used_again_and_an_edited_one_moved_aside(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    bank = Bank.demo(tmp_path, monkeypatch)
    bank.certify(DEPOSITS)
    bank.certify(PAYMENTS)
    before = bank.files()
    assert prepare(tmp_path).moved_to is None
    assert bank.files() == before
    bank.write("landing/accounts/mine.csv", "my work")
    moved_to = prepare(tmp_path).moved_to
    assert (moved_to / "landing/accounts/mine.csv").read_text() == "my work"
    assert not (tmp_path / "landing/accounts/mine.csv").exists()
    assert prepare(tmp_path, SCENARIOS["fan-out"]).moved_to not in (None, moved_to)


def test_a_record_is_lost_from_a_table_that_refuses_deletes(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    workspace = Bank.demo(tmp_path / "demo [1]", monkeypatch).workspace
    table = workspace.table(workspace.project.dataset("branches"))
    table.set_properties({"delta.appendOnly": "true"})
    SCENARIOS["lost-records"].after(workspace.project.root)
    assert (table.snapshot().rows, table.snapshot().properties["delta.appendOnly"]) == (1, "true")


def test_the_fan_out_is_a_valid_project(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    bank = Bank.demo(tmp_path, monkeypatch)
    SCENARIOS["fan-out"].after(tmp_path)
    assert bank.workspace.project.dataset("payments_gold").spec.joins[1].history == "all"


def test_tampering_raises_the_first_balance_and_nothing_else(tmp_path: Path) -> None:
    file = tmp_path / "reports/deposits/board.xlsx"
    file.parent.mkdir(parents=True)
    file.write_bytes(as_workbook([["Region", "Balance", "Accounts"], ["east", Decimal("10.25"), 3]], 2, []))
    SCENARIOS["tampered-report"].after(tmp_path)
    assert list(load_workbook(file).worksheets[0].values)[1] == ("east", 100010.25, 3)


def test_an_unknown_scenario_names_the_nearest() -> None:
    with pytest.raises(UsageError, match="fan-out"):
        scenario_named("fanout")
