"""Damages the certified demo at random. Whatever then passes must show the figures that were approved.

Nobody signs anything here, but anyone may run, register, and use the commands that need no key.
"""

import random
import shutil
from decimal import Decimal

import pytest

from tests.demo.auditing import (
    ACCOUNT_KEYS,
    ACCOUNTS_FILE,
    DELETE_WHEN,
    DEPOSITS,
    decided,
    deliver_accounts,
    deliveries,
    deposits_by_hand,
    edit_workbook,
    figures,
    run,
)
from tests.lake import Lake

pytestmark = pytest.mark.spark

TABLES = ("accounts_bronze", "accounts_silver", "branches_bronze", "branches_silver", "deposits_gold")
EDITS = (
    (ACCOUNTS_FILE, DELETE_WHEN, f"{DELETE_WHEN}\n  filter: product <> 'savings'"),
    (ACCOUNTS_FILE, DELETE_WHEN, "delete_when: op <> 'I'"),
    (ACCOUNTS_FILE, "sequence_by: [changed_at]", "sequence_by: [balance]"),
    (ACCOUNTS_FILE, "values: [current, savings, loan]", "values: [current, loan]"),
    (ACCOUNTS_FILE, "Every change", "Each change"),
    ("datasets/deposits.yaml", "<> 'loan'", "= 'current'"),
    ("datasets/deposits.yaml", "sum(a.balance)", "sum(a.balance) + 1"),
    ("metrics/deposits.yaml", "version: 2", "version: 2\ntolerance: 1000000"),
)


def edit_a_definition(demo, dice):
    file, old, new = dice.choice(EDITS)
    demo.write(file, (demo.root / file).read_text().replace(old, new))


def load_under_a_passing_edit(demo, dice):
    text = (demo.root / ACCOUNTS_FILE).read_text()
    key = dice.choice(["skip_rows_where: currency = 'EUR'", "csv_options: {skip_footer: 40}"])
    demo.edit(ACCOUNTS_FILE, ACCOUNT_KEYS, f"{ACCOUNT_KEYS}\n  {key}")
    deliver_accounts(demo)
    demo.run("accounts_bronze")
    demo.write(ACCOUNTS_FILE, text)


def change_a_table(demo, dice):
    def change(rows):
        row = dice.choice([row for row in rows if row.get("_is_current", True)])
        column, value = ("balance", Decimal("1234.56")) if "balance" in row else ("region", "elsewhere")
        others = [other for other in rows if other is not row]
        return dice.choice([others, [*rows, row], [*others, row | {column: value}]])

    demo.tamper(dice.choice(TABLES), change)


def lose_part_of_a_table(demo, dice):
    folder = demo.folder(dice.choice(TABLES))
    if dice.random() < 0.5:
        shutil.rmtree(folder)
    else:
        dice.choice(sorted(folder.glob("*.parquet"))).unlink()


def withdraw_a_file(demo, dice):
    demo.assay("files", "withdraw", "accounts", dice.choice(deliveries(demo)).name, "--reason", "At random")


def damage_an_ops_table(demo, dice):
    table = demo.workspace.ops_table(dice.choice(["tracker", "audit", "reconciliation"]))
    rows = table.snapshot().arrow()
    table.overwrite_arrow(rows.filter([dice.random() < 0.7 for _ in range(rows.num_rows)]))


def edit_a_report(demo, dice):
    def change(workbook):
        sheet = workbook.worksheets[0]
        sheet.cell(dice.randint(2, sheet.max_row), dice.randint(3, 4)).value += 1

    edit_workbook(demo.root / "reports/deposits" / dice.choice(["board.xlsx", "north.xlsx"]), change)


def lose_a_record(demo, dice):
    patterns = (
        "governance/records/approval-*",
        "governance/registry.json",
        "evidence",
        "lakehouse/_witness",
        "lakehouse/_reports",
        ".keys/host.pem",
    )
    for path in demo.root.glob(dice.choice(patterns)):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


DAMAGES = (
    edit_a_definition,
    load_under_a_passing_edit,
    change_a_table,
    lose_part_of_a_table,
    withdraw_a_file,
    damage_an_ops_table,
    edit_a_report,
    lose_a_record,
)


def shows_the_approved_figures(demo):
    expected = deposits_by_hand(demo.root)
    for_north = [row[:4] for row in expected if row[0] == "north"]
    return (figures(demo.root, "deposits/board.xlsx"), figures(demo.root, "deposits/north.xlsx")) == (
        expected,
        for_north,
    )


def play(demo, seed):
    """Gives whether the figures were right and whether it passed, before a run and after one."""
    dice = random.Random(seed)
    # Each kind has its turn. The second is one that needs nothing to be sound beforehand.
    DAMAGES[seed % len(DAMAGES)](demo, dice)
    if dice.random() < 0.5:
        dice.choice([edit_a_definition, edit_a_report, lose_a_record])(demo, dice)
    if dice.random() < 0.5:
        demo.assay("register")

    is_shown_as_passed = demo.assay("status", DEPOSITS).code == 0
    results = [(shows_the_approved_figures(demo), is_shown_as_passed)]
    for decide in (decided, run):
        passes = decide(demo).verdict.acceptable
        results.append((shows_the_approved_figures(demo), passes))
    return results


@pytest.mark.parametrize(
    "seeds", [range(8), pytest.param(range(8, 48), marks=pytest.mark.soak)], ids=["few", "many"]
)
def test_no_damage_gives_a_pass_on_other_figures(first_demo, tmp_path, seeds):
    seen = set()
    for seed in seeds:
        results = play(Lake(shutil.copytree(first_demo[0], tmp_path / str(seed))), seed)
        assert (False, True) not in results, f"seed {seed}"
        seen.update(results)
    # It has met wrong figures, and it has seen a pass, so it could have failed.
    assert {(False, False), (True, True)} <= seen
