"""The release's approval, registry and exception say less than today's, and are held to their first use.

The test sets the controls' results, so that it needs no Spark.
"""

import shutil

import pytest

from tests.assurance.bank import DEPOSITS, PAYMENTS, Bank, codes, standing
from tests.release import released
from tests.release.conftest import trust_the_released_root

pytestmark = pytest.mark.project

ACCOUNTS_FILE = "datasets/accounts.yaml"
DELETE_WHEN = "delete_when: op = 'D'}"
FILTER = "delete_when: op = 'D', filter: product <> 'savings'}"
MISMATCH = ("APPROVAL_MISMATCH", "governance.approval")


@pytest.fixture
def upgraded(unpacked, tmp_path, monkeypatch):
    bank = Bank.copy_of(unpacked / "project", tmp_path / "project", monkeypatch)
    bank.observed = {("main.bank.payments_silver", "structure.quarantine"): 2}
    trust_the_released_root(monkeypatch)
    return bank


def test_an_untouched_project_keeps_its_verdicts_and_its_policy(upgraded):
    decisions = {product: upgraded.certify(product) for product in released.VERDICTS}
    assert {product: standing(decision) for product, decision in decisions.items()} == released.VERDICTS
    decision = decisions[DEPOSITS]
    assert (decision.evaluator_version, decision.policy_version) == ("2", "1")
    assert {"FIRST_USE", "POLICY_SUPERSEDED"} <= {note.code for note in decision.notes}


def test_an_edit_before_the_first_new_decision_is_not_taken_for_approved(upgraded):
    upgraded.edit(ACCOUNTS_FILE, DELETE_WHEN, FILTER)
    for _ in range(2):
        assert MISMATCH in codes(upgraded.certify())
    upgraded.edit(ACCOUNTS_FILE, FILTER, DELETE_WHEN)
    assert standing(upgraded.certify()) == "T3 PASS"


@pytest.mark.parametrize("lost", [None, "evidence", "lakehouse/_witness"])
def test_a_later_edit_is_shown_key_by_key_whatever_else_is_lost(upgraded, lost):
    upgraded.certify()
    upgraded.edit(ACCOUNTS_FILE, DELETE_WHEN, FILTER)
    if lost:
        shutil.rmtree(upgraded.root / lost)
    decision = upgraded.certify()
    assert codes(decision) == {MISMATCH}
    assert "target.filter" in decision.findings[0].message


def test_taking_the_approval_away_for_a_while_does_not_free_it(upgraded, tmp_path):
    upgraded.certify()
    records = upgraded.root / "governance/records"
    shutil.move(records, tmp_path / "aside")
    upgraded.edit(ACCOUNTS_FILE, DELETE_WHEN, FILTER)
    upgraded.certify()
    shutil.move(tmp_path / "aside", records)
    assert MISMATCH in codes(upgraded.certify())


@pytest.mark.parametrize("is_decided_first", [False, True])
def test_the_old_registry_pins_the_calendars(upgraded, is_decided_first):
    if is_decided_first:
        upgraded.certify()
    upgraded.edit(ACCOUNTS_FILE, "  as_of:", "  expect: {every: once}\n  as_of:")
    assert codes(upgraded.certify()) == {("REGISTRY_MISMATCH", "registration.registry")}


def test_the_old_exception_and_approval_stand_under_policy_2(upgraded, monkeypatch):
    monkeypatch.delenv("ASSAY_TRUST_ROOT")
    upgraded.register()
    decisions = {product: upgraded.certify(product) for product in released.VERDICTS}
    assert {product: standing(decision) for product, decision in decisions.items()} == released.VERDICTS
    assert decisions[PAYMENTS].policy_version == "2"


def test_an_audit_table_that_is_deleted_before_the_first_new_decision_is_missed(upgraded):
    shutil.rmtree(upgraded.root / "lakehouse/_ops/audit")
    assert ("INPUT_UNRESOLVED", "registration.input") in codes(upgraded.certify())
