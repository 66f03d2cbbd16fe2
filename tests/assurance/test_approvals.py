"""What an approval, the registry and an exception bind, on the demo's own files and keys."""

import json

import pytest

from certification.decision import Label
from certification.values import canonical
from resources.errors import UsageError
from tests.assurance.bank import ACCOUNTS, DEPOSITS, PAYMENTS, Bank, codes, standing

pytestmark = pytest.mark.project

ACCOUNTS_FILE = "datasets/accounts.yaml"
DELETE_WHEN = "delete_when: op = 'D'"
FILTER = f"{DELETE_WHEN}\n  filter: product <> 'savings'"
KEYS = "primary_keys: [account_id]"


@pytest.fixture
def bank(tmp_path, monkeypatch):
    return Bank.demo(tmp_path / "bank", monkeypatch)


def notes(decision):
    return {note.code: note.message for note in decision.notes}


@pytest.mark.parametrize(
    ("file", "old", "new", "shown"),
    [
        (
            ACCOUNTS_FILE,
            DELETE_WHEN,
            FILTER,
            "accounts_silver has the new key target.filter: `product <> 'savings'`",
        ),
        (
            ACCOUNTS_FILE,
            DELETE_WHEN,
            f"{DELETE_WHEN}\n  rename: {{balance: raw}}\n  derived: {{balance: raw * 100}}",
            "target.derived.balance: `raw * 100`",
        ),
        (
            ACCOUNTS_FILE,
            KEYS,
            f"{KEYS}\n  skip_rows_where: product = 'savings'",
            "accounts_bronze has the new key contract.skip_rows_where",
        ),
        (
            ACCOUNTS_FILE,
            "landing/accounts",
            "landing/accounts/*5.csv",
            "`landing/accounts/*5.csv` in place of `landing/accounts`",
        ),
        (ACCOUNTS_FILE, f"  {DELETE_WHEN}\n", "", "has lost the key target.delete_when"),
        (
            "datasets/branches.yaml",
            "changed_file: new_delivery",
            "changed_file: replace",
            "contract.changed_file",
        ),
        ("datasets/deposits.yaml", "<> 'loan'", "= 'current'", "deposits_gold has semantic_spec.filters[0]"),
        (
            "assay.yaml",
            "storage:",
            "engine: {conf: {spark.sql.ansi.enabled: false}}\nstorage:",
            "spark.sql.ansi.enabled",
        ),
    ],
)
def test_a_change_upstream_needs_a_new_approval_and_the_finding_shows_it(bank, file, old, new, shown):
    bank.edit(file, old, new)
    decision = bank.certify()
    assert (standing(decision), codes(decision)) == (
        "T2 NOT_PROVEN",
        {("APPROVAL_MISMATCH", "governance.approval")},
    )
    assert shown in decision.findings[0].message

    said = bank.assay("approve", "deposits@2", "--yes")
    assert "Changed since the last approval" in said
    assert standing(bank.certify()) == "T3 PASS"


def test_comments_descriptions_owners_and_tuning_do_not_count(bank):
    bank.edit(ACCOUNTS_FILE, "# Changes to accounts", "# All changes to accounts")
    bank.edit(ACCOUNTS_FILE, "Every change to an account", "Each change")
    bank.edit(ACCOUNTS_FILE, "iban: string", "iban: {description: The account's IBAN}")
    bank.edit(ACCOUNTS_FILE, "team:core_banking", "team:payments")
    bank.edit("metrics/deposits.yaml", "What customers hold", "What clients hold")
    bank.edit("assay.yaml", "storage:", "engine: {conf: {spark.sql.shuffle.partitions: 8}}\nstorage:")
    assert standing(bank.certify()) == "T3 PASS"


def test_the_approver_sees_the_upstream_definitions_and_the_bundle_keeps_their_text(bank):
    said = bank.assay("approve", "deposits@2", "--yes")
    assert "target.delete_when: op = 'D'" in said
    assert "None of it has changed" in said
    bank.certify()
    bank.edit(ACCOUNTS_FILE, DELETE_WHEN, FILTER)
    approved = bank.workspace.evidence.latest(DEPOSITS).decision.approval.record.calculation
    assert approved["main.banking.accounts_silver"].text["target.delete_when"] == "op = 'D'"


def test_a_value_from_the_environment_is_bound_and_stays_out_of_the_records(bank, monkeypatch):
    monkeypatch.setenv("LEFT_OUT", "secret_product")
    monkeypatch.setenv("LANDING", "landing/accounts")
    bank.edit(ACCOUNTS_FILE, DELETE_WHEN, f"{DELETE_WHEN}\n  filter: product <> '${{LEFT_OUT}}'")
    bank.edit(ACCOUNTS_FILE, "landing/accounts", "${LANDING}")
    assert "secret_product" not in bank.assay("approve", "deposits@2", "--yes")
    decision = bank.certify()
    assert standing(decision) == "T3 PASS"
    assert b"secret_product" not in canonical(decision)

    monkeypatch.setenv("LANDING", "/elsewhere/accounts")
    assert standing(bank.certify()) == "T3 PASS"
    monkeypatch.setenv("LEFT_OUT", "savings")
    assert "accounts_silver has changed" in bank.certify().findings[0].message


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        (ACCOUNTS_FILE, 'every: day, by: "07:00", lag: 1', "every: once"),
        (ACCOUNTS_FILE, "{rule: iban, column: iban}", "{rule: iban, column: iban, on_failure: warn}"),
        ("datasets/deposits.yaml", "sql: balance >= 0", "sql: balance >= 0, tolerance: 9"),
        ("products/deposits_report.yaml", "  audiences:", "  managed: false\n  audiences:"),
    ],
)
def test_a_calendar_rule_or_tolerance_of_a_t3_product_must_be_registered_again(bank, file, old, new):
    bank.certify()
    bank.edit(file, old, new)
    assert bank.due()
    decision = bank.certify()
    assert (standing(decision), codes(decision)) == (
        "T0 NOT_PROVEN",
        {("REGISTRY_MISMATCH", "registration.registry")},
    )
    assert f"{DEPOSITS}: " in bank.assay("register")
    assert standing(bank.certify()) == "T3 PASS"


def test_the_rules_of_a_t2_product_are_pinned_only_under_a_trust_root(bank, tmp_path, monkeypatch):
    file = "datasets/customers.yaml"
    bank.edit(file, "lag: 1", "lag: 2")
    assert standing(bank.certify(PAYMENTS)) == "T2 CONDITIONAL"

    root = tmp_path / "root.pem"
    monkeypatch.setenv(*bank.assay("keygen", "root", "--root", "--out", root).splitlines()[-1].split("="))
    bank.assay("register", "--key", root, "--yes")
    bank.edit(file, "lag: 2", "lag: 30")
    assert ("REGISTRY_MISMATCH", "registration.registry") in codes(bank.certify(PAYMENTS))


@pytest.mark.parametrize("identity", ["team:core_banking", "Team:Core_Banking"])
def test_a_gates_owner_cannot_sign_an_exception_by_naming_another_owner(bank, tmp_path, identity):
    key = tmp_path / "own.pem"
    bank.assay("keygen", identity, "--role", "policy_authority", "--out", key)
    bank.register()
    bank.observed[ACCOUNTS, "structure.quarantine"] = 1
    bank.certify()
    words = ("exception", DEPOSITS, "--check", "structure.quarantine", "--reason", "x", "--remediation", "y")
    with pytest.raises(UsageError, match="owns what fails"):
        bank.assay(*words, "--owner", "team:finance", "--key", key, "--yes")

    # Nor by handing the gate to another team for as long as it takes to sign.
    bank.edit(ACCOUNTS_FILE, "team:core_banking", "team:payments")
    bank.assay(*words, "--key", key, "--yes")
    bank.edit(ACCOUNTS_FILE, "team:payments", "team:core_banking")
    assert ("EXCEPTION_UNAUTHORIZED", "structure.quarantine") in codes(bank.certify())


def test_an_owners_approval_is_labelled_and_the_policy_can_forbid_it(bank, tmp_path):
    key = tmp_path / "own.pem"
    bank.assay("keygen", "TEAM:finance", "--role", "sme", "--out", key)
    bank.register()
    bank.assay("revoke", "deposits@2", "--reason", "To be signed again", "--yes")
    bank.assay("approve", "deposits@2", "--key", key, "--yes")
    decision = bank.certify()
    assert standing(decision) == "T3 PASS"
    assert Label.SELF_APPROVED in decision.labels

    bank.write("governance/policy.yaml", "self_approval: forbid")
    bank.register()
    assert standing(bank.certify()) == "T2 NOT_PROVEN"
    with pytest.raises(UsageError, match="forbids an owner"):
        bank.assay("approve", "deposits@2", "--key", key, "--yes")


def test_a_policy_that_keeps_the_defaults_name_says_what_it_loosened(bank):
    assert notes(bank.certify()) == {}
    policy = {
        "checks": {
            "consumer.metrics": None,
            "structure.quarantine": {"tolerance": 5},
            "fidelity.groups": {"blocking": False},
        },
        "operations": {"freshness": "70d"},
        "decision_max_age": "1h",
    }
    bank.write("governance/policy.yaml", json.dumps(policy))
    bank.register()
    found = notes(bank.certify())
    assert "is not Assay's default policy" in found["POLICY_CHANGED"]
    for loosened in (
        "consumer.metrics is dropped",
        "tolerance 5, not 0",
        "freshness is 70d, not 7d",
        "fidelity.groups has blocking",
    ):
        assert loosened in found["POLICY_LOOSENED"]
    assert "decision_max_age" not in found["POLICY_LOOSENED"]
