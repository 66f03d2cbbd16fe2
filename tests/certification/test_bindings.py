"""An approval binds the calculation, the registry the rules, and an exception what failed."""

import pytest

from certification.governance import HASH_ONLY, Definition, Role
from certification.records import EarlierReading
from certification.values import digest
from tests.certification.simulator import (
    AGENT,
    AUTHORITY,
    CALCULATION,
    DAY,
    NOW,
    PASS,
    PRODUCT,
    RULES,
    SME,
    STAGING,
    changed,
    definition,
    forged,
    hashed,
    id_of,
    proven,
)

UNAPPROVED = ("T2", "NOT_PROVEN", {"APPROVAL_MISMATCH"})
UNREGISTERED = ("T0", "NOT_PROVEN", {"REGISTRY_MISMATCH"})
EXCEPTED = ("T3", "CONDITIONAL", {"EXCEPTION_APPLIED"})
EXCEEDED = ("T1", "BLOCKED", {"CHECK_FAILED", "EXCEPTION_EXCEEDED"})
UNAUTHORIZED = ("T1", "BLOCKED", {"CHECK_FAILED", "EXCEPTION_UNAUTHORIZED"})

FILTERED = CALCULATION | {"accounts_silver": definition(filter="balance < 100")}
LOOSENED = {"accounts_bronze": definition(calendar="weekdays")}


def fail(host, *failures):
    host.set_result(STAGING, "structure.quarantine", failures=failures)


def load_under_another_contract(host):
    """The definitions are approved as they are now, but one live file was read under `FILTERED`."""
    host.define()
    reading = EarlierReading(
        dataset="accounts_silver", files="accounts.csv", definition=FILTERED["accounts_silver"]
    )
    host.extra["earlier_readings"] = [reading]


def test_a_product_whose_definitions_are_approved_and_registered_passes(host):
    host.define()
    assert host.outcome() == PASS
    assert host.decide().notes == ()


@pytest.mark.parametrize(
    ("silver", "said"),
    [
        (definition(filter="closed"), "has filter: `closed` in place of `open`."),
        (definition(filter="open", cast="int"), "has the new key cast: `int`."),
        (definition(), "has lost the key filter: `open`."),
        (Definition(hash="from another environment", text={"filter": "open"}), "has changed."),
        (definition(filter="a\n  b" + "c" * 200), f"has filter: `a b{'c' * 157}…` in place of `open`."),
    ],
    ids=["value", "new key", "lost key", "same text", "long text"],
)
def test_a_change_upstream_needs_a_new_approval_and_is_named(host, silver, said):
    host.define()
    host.set_product(calculation=CALCULATION | {"accounts_silver": silver})
    assert host.outcome() == UNAPPROVED
    assert host.decide().findings[0].message.endswith(f"accounts_silver {said}")
    host.approvals.append(host.approval())
    assert host.outcome() == PASS


def test_new_definitions_need_a_new_approval_and_the_first_five_are_named(host):
    host.define()
    host.set_product(calculation=CALCULATION | {f"rates_{number}": definition() for number in range(7)})
    assert host.outcome() == UNAPPROVED
    assert host.decide().findings[0].message.endswith("rates_3 is new; rates_4 is new; and 2 more.")
    assert host.decide().findings[0].observed == "7 changes"


def test_an_approval_may_cover_more_than_one_product_uses(host):
    host.define()
    host.approvals = [host.approval(calculation=CALCULATION | {"loans_silver": definition()})]
    assert host.outcome() == PASS


def test_a_contracts_new_description_needs_no_new_approval_but_a_new_version_does(host):
    host.define()
    host.contract = changed(host.contract, definition_hash=hashed("the same sum, in other words"))
    assert host.outcome() == PASS
    host.approvals = [host.approval(contract_version="1")]
    assert host.outcome() == UNAPPROVED


def test_a_product_that_states_no_calculation_is_held_to_the_contracts_hash(host):
    host.approvals = [host.approval(calculation=CALCULATION, contract_hash=hashed("earlier"))]
    assert host.outcome() == UNAPPROVED


def test_an_approval_of_the_contract_alone_covers_only_what_it_was_first_used_for(host):
    host.set_product(calculation=CALCULATION)
    assert host.outcome() == UNAPPROVED
    host.first_use(id_of(host.approvals[0]), definitions=CALCULATION)
    assert host.outcome() == PASS
    host.set_product(calculation=FILTERED)
    assert host.outcome() == UNAPPROVED


def test_an_approval_of_the_contract_alone_is_still_held_to_the_contracts_hash(host):
    host.set_product(calculation=CALCULATION)
    host.first_use(id_of(host.approvals[0]), definitions=CALCULATION)
    host.contract = changed(host.contract, definition_hash=hashed("average"))
    assert host.outcome() == UNAPPROVED


def test_a_first_use_cannot_widen_what_an_approver_signed(host):
    host.define()
    host.set_product(calculation=FILTERED)
    host.first_use(id_of(host.approvals[0]), definitions=FILTERED)
    assert host.outcome() == UNAPPROVED


def test_of_a_definition_known_only_by_its_hash_no_key_is_said_to_be_new(host):
    known = CALCULATION | {"accounts_silver": Definition(hash=f"{HASH_ONLY}abc", text={})}
    host.set_product(calculation=CALCULATION)
    host.first_use(id_of(host.approvals[0]), definitions=known)
    assert host.decide().findings[0].message.endswith("Since then, accounts_silver has changed.")


def test_rows_that_were_read_under_an_unapproved_contract_need_an_approval_that_covers_it(host):
    load_under_another_contract(host)
    assert host.outcome() == UNAPPROVED
    host.approvals = [host.approval(calculation=CALCULATION | {"as it was": FILTERED["accounts_silver"]})]
    assert host.outcome() == PASS


def test_an_expired_approval_still_covers_the_rows_that_were_read_under_it(host):
    load_under_another_contract(host)
    host.approvals.append(host.approval(calculation=FILTERED, expires_at=NOW - DAY))
    assert host.outcome() == PASS


def test_each_earlier_contract_may_have_an_approval_of_its_own(host):
    load_under_another_contract(host)
    first = EarlierReading(dataset="accounts_silver", files="first.csv", definition=definition(filter="all"))
    host.extra["earlier_readings"].append(first)
    host.approvals.append(host.approval(calculation=FILTERED))
    assert host.outcome() == UNAPPROVED
    host.approvals.append(host.approval(calculation={first.dataset: first.definition}))
    assert host.outcome() == PASS


def test_an_approval_of_the_contract_alone_covers_the_rows_of_its_first_use(host):
    earlier = host.approval(expires_at=NOW - DAY)
    load_under_another_contract(host)
    host.approvals.append(earlier)
    host.first_use(id_of(earlier), definitions=FILTERED)
    assert host.outcome() == PASS


@pytest.mark.parametrize("flaw", ["revoked", "forged", "by an agent"])
def test_an_approval_that_is_revoked_or_not_genuine_covers_no_earlier_rows(host, flaw):
    load_under_another_contract(host)
    earlier = {"calculation": FILTERED, "approved_at": NOW - 20 * DAY}
    match flaw:
        case "revoked":
            host.records = [host.approval(**earlier), host.revocation(host.approval(**earlier))]
        case "forged":
            host.records = [forged(host.approval(**earlier))]
        case "by an agent":
            host.records = [host.approval(AGENT, **earlier)]
    assert host.outcome() == UNAPPROVED


@pytest.mark.parametrize("criticality", ["high", "critical"])
def test_from_t3_on_a_changed_rule_must_be_registered(criticality):
    host = proven(criticality)
    host.define()
    host.set_product(rules=LOOSENED)
    assert host.outcome() == UNREGISTERED
    assert "accounts_bronze has lost the key not_null" in host.decide().findings[0].message
    host.register()
    assert host.outcome() == PASS


def test_below_t3_rules_may_change_unless_a_trust_root_vouches_for_them():
    host = proven("medium")
    host.define()
    host.set_product(rules=LOOSENED)
    assert host.outcome() == PASS
    host.trust_root()
    assert host.outcome() == UNREGISTERED


@pytest.mark.parametrize("duty", ["contract.signoff", "product.variance.balance"])
def test_below_t3_too_a_duty_to_sign_or_explain_is_not_dropped_unregistered(duty):
    def outcome(**text):
        host.set_product(rules={"accounts_bronze": definition(**text), "new": definition()})
        return host.outcome()

    host = proven("medium")
    host.define()
    assert outcome(**{duty: "10%"}, calendar="weekdays") == PASS
    host.register()
    assert outcome(**{duty: "10%"}) == PASS
    assert outcome(**{duty: "90%"}) == outcome() == UNREGISTERED
    host.register()
    assert host.outcome() == PASS


def test_a_registry_with_no_rules_covers_only_those_that_it_was_first_used_with(host):
    host.set_product(rules=RULES)
    assert host.outcome() == UNREGISTERED
    host.first_use(digest(host.registry.products[PRODUCT]), definitions=RULES)
    assert host.outcome() == PASS
    host.set_product(rules=LOOSENED)
    assert host.outcome() == UNREGISTERED


def test_a_first_use_cannot_replace_the_registered_rules(host):
    host.define()
    host.set_product(rules=LOOSENED)
    host.first_use(digest(host.registry.products[PRODUCT]), definitions=LOOSENED)
    assert host.outcome() == UNREGISTERED


@pytest.mark.parametrize(
    ("failures", "outcome"), [("abc", EXCEPTED), ("ab", EXCEPTED), ("abd", EXCEEDED), ("d", EXCEEDED)]
)
def test_an_exception_covers_the_failures_that_it_names_and_no_others(host, failures, outcome):
    host.quarantine(rows=len(failures), failures=["a", "b", "c"])
    fail(host, *failures)
    assert host.outcome() == outcome


def test_the_bound_holds_for_the_named_failures_too(host):
    host.quarantine(rows=4, failures=["a"])
    fail(host, "a")
    assert host.outcome() == EXCEEDED


def test_an_exception_with_only_a_bound_covers_what_it_first_covered(host):
    exception = host.quarantine()
    fail(host, "a")
    assert host.outcome() == EXCEEDED
    host.first_use(id_of(exception), failures=["a"])
    assert host.outcome() == EXCEPTED
    fail(host, "b")
    assert host.outcome() == EXCEEDED


def test_a_first_use_cannot_widen_what_an_exception_names(host):
    host.first_use(id_of(host.quarantine(failures=["a"])), failures=["a", "b"])
    fail(host, "b")
    assert host.outcome() == EXCEEDED


def test_downgrading_on_expiry_is_no_relief_for_other_failures(host):
    host.set_policy(exceptions={"on_expiry": "downgrade"})
    host.quarantine(failures=["a"], expires_at=NOW)
    fail(host, "b")
    assert host.outcome() == EXCEEDED


@pytest.mark.parametrize("spelling", [AUTHORITY, AUTHORITY.upper(), f" {AUTHORITY.title()} "])
def test_a_gates_owner_cannot_approve_its_exception(host, spelling):
    host.set_gate(STAGING, owner=spelling)
    host.quarantine()
    assert host.outcome() == UNAUTHORIZED


def test_the_products_owner_may_approve_an_exception_of_a_gate_but_not_of_the_product(host):
    host.set_product(owner=AUTHORITY)
    host.quarantine()
    assert host.outcome() == EXCEPTED
    host.set_result(None, "governance.retention", observed=1)
    host.records.append(host.exception(gate=None, check="governance.retention"))
    assert host.outcome() == (
        "T2",
        "BLOCKED",
        {"EXCEPTION_APPLIED", "CHECK_FAILED", "EXCEPTION_UNAUTHORIZED"},
    )


def test_an_owners_exception_stands_only_if_evaluator_1_applied_it(host):
    host.set_gate(STAGING, owner=AUTHORITY)
    exception = host.quarantine()
    host.first_use(id_of(exception), failures=["a"])
    assert host.outcome() == UNAUTHORIZED
    host.first_use(id_of(exception), under_evaluator_1=True)
    assert host.outcome() == EXCEPTED


@pytest.mark.parametrize(
    ("continues", "code"),
    [
        ("synthetic-policy@1", "EXCEPTION_APPLIED"),
        ("synthetic-policy@0", "EXCEPTION_MISMATCH"),
        ("another-policy@1", "EXCEPTION_MISMATCH"),
        (None, "EXCEPTION_MISMATCH"),
    ],
)
def test_an_exception_outlives_its_policy_only_in_one_that_continues_it(host, continues, code):
    host.quarantine()
    host.set_policy(version="2", continues=continues)
    assert host.decide().findings[-1].code == code
    host.records = [host.exception()]
    assert host.outcome() == EXCEPTED


@pytest.mark.parametrize("setting", [None, "label"])
def test_an_approval_by_the_products_owner_is_labelled(host, setting):
    host.set_policy(self_approval=setting)
    assert "SELF-APPROVED" not in host.decide().labels
    host.set_product(owner=SME.upper())
    assert host.outcome() == PASS
    assert host.decide().labels == ("SELF-ATTESTED", "SYNTHETIC", "SELF-APPROVED")


def test_a_policy_can_forbid_it_and_another_sme_then_approves(host):
    host.set_policy(self_approval="forbid")
    host.set_product(owner=SME.upper())
    assert host.outcome() == ("T2", "NOT_PROVEN", {"APPROVAL_UNAUTHORIZED"})
    host.set_authority(AUTHORITY, roles=[Role.SME])
    host.approvals.append(host.approval(AUTHORITY, expires_at=NOW + DAY))
    assert host.outcome() == PASS
    assert "SELF-APPROVED" not in host.decide().labels
