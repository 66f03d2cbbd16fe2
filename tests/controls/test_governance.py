import shutil
from pathlib import Path

import pytest

from medallion_assets.controls.governance_controls import governance_controls
from tests.assurance.bank import ACCOUNTS, DEPOSITS, PAYMENTS, Bank, codes, standing

pytestmark = pytest.mark.project


@pytest.fixture
def bank(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Bank:
    return Bank.demo(tmp_path / "bank", monkeypatch)


PRODUCT = "products/deposits_report.yaml"


def failing(bank: Bank, product: str = DEPOSITS) -> dict[str, str]:
    workspace = bank.workspace
    controls = governance_controls(workspace, workspace.project.product(product))
    return {control.check: control.detail for control in controls if not control.passed}


def test_the_bank_meets_every_control(bank: Bank) -> None:
    assert failing(bank, DEPOSITS) == failing(bank, PAYMENTS) == {}


@pytest.mark.parametrize(
    ("file", "old", "new", "check", "detail"),
    [
        (PRODUCT, "purpose:", "#", "registration.product", "no purpose"),
        (
            "governance/owners.yaml",
            "owners:\n  team:core_banking",
            "default: null\nowners:\n#",
            "operations.routing",
            "team:core_banking",
        ),
        (PRODUCT, "steward:", "#", "governance.ownership", "no steward"),
        (PRODUCT, "domain:", "#", "governance.ownership", "no domain"),
        ("datasets/branches.yaml", "owner:", "#", "governance.ownership", "branches_bronze has no owner"),
        (PRODUCT, "classification:", "#", "governance.classification", "no classification"),
        (
            PRODUCT,
            "board: {}",
            "board: {clearance: internal}",
            "governance.access",
            "board is cleared for internal",
        ),
        (PRODUCT, "retention:", "#", "governance.retention", "states no retention"),
        (PRODUCT, "retention: 7y", "retention: 11y", "governance.retention", "3660 days, not 11y"),
        ("datasets/branches.yaml", "description:", "#", "governance.documentation", "branches_bronze"),
        (
            "metrics/deposits.yaml",
            "label: Accounts, ",
            "",
            "governance.documentation",
            "accounts has no label",
        ),
    ],
)
def test_each_control_fails_alone(bank: Bank, file: str, old: str, new: str, check: str, detail: str) -> None:
    bank.edit(file, old, new)
    found = failing(bank)
    assert list(found) == [check]
    assert detail in found[check]


def test_a_product_is_as_sensitive_as_the_marts_field_whatever_the_contract_says(bank: Bank) -> None:
    bank.edit("datasets/deposits.yaml", "unit: count", "unit: count, classification: restricted")
    bank.edit("metrics/deposits.yaml", "unit: count", "unit: count, classification: public")
    found = failing(bank)
    assert set(found) == {"governance.classification", "governance.access"}
    assert "accounts is restricted, but the product is confidential" in found["governance.classification"]


def test_a_classification_of_the_banks_own_serves_until_it_must_be_ranked(bank: Bank) -> None:
    for product in (PRODUCT, "products/payments_report.yaml"):
        bank.edit(product, "classification: confidential", "classification: C3")
    assert failing(bank, DEPOSITS) == {}
    assert "governance.classification" in failing(bank, PAYMENTS)


def test_showing_a_field_above_a_clearance_blocks_below_the_tier_of_governance(bank: Bank) -> None:
    bank.edit("products/payments_report.yaml", ", hide: [largest_payment]", "")
    bank.register()
    decision = bank.certify(PAYMENTS)
    assert standing(decision) == "T2 BLOCKED"
    assert ("CHECK_FAILED", "governance.access") in codes(decision)


@pytest.mark.parametrize("key", ["delta.logRetentionDuration", "delta.deletedFileRetentionDuration"])
def test_retention_goes_by_the_table_and_not_by_the_settings(bank: Bank, key: str) -> None:
    workspace = bank.workspace
    workspace.table(workspace.project.datasets[ACCOUNTS]).set_properties({key: "interval 2 weeks"})
    assert f"{ACCOUNTS} keeps its versions for 14 days" in failing(bank)["governance.retention"]


def test_retention_is_unknown_while_a_table_is_missing(bank: Bank) -> None:
    shutil.rmtree(bank.root / "lakehouse/main/banking/accounts_bronze")
    assert failing(bank) == {"governance.retention": f"{ACCOUNTS} has not been built."}
