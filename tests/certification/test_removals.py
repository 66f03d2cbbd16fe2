"""Every removal stands in the decision, and T3 needs a signature for those that a person made."""

import pytest

from tests.certification.simulator import (
    AGENT,
    AUTHORITY,
    DISMISSAL,
    MART,
    NOW,
    OWNER,
    PASS,
    SME,
    SOURCE,
    STAGING,
    TICK,
    changed,
    forged,
    hashed,
    id_of,
    proven,
)

UNSIGNED = ("T2", "NOT_PROVEN", {"REMOVAL_UNSIGNED"})


@pytest.fixture
def host():
    host = proven()
    host.extra["removals"] = [DISMISSAL]
    return host


def test_dismissed_rows_leave_their_gate_at_t2_until_a_policy_authority_signs(host):
    assert host.outcome() == UNSIGNED
    assert [gate.tier for gate in host.decide().gates] == ["T4", "T2", "T4", "T4"]
    assert [(removal.rows, removal.approver) for removal in host.decide().removals] == [(3, None)]
    host.records = [host.consent()]
    assert host.outcome() == PASS
    [removal] = host.decide().removals
    assert (removal.approver, removal.record) == (AUTHORITY, id_of(host.records[0]))


def test_below_t3_they_are_stated_and_need_no_signature():
    host = proven("medium")
    host.extra["removals"] = [DISMISSAL]
    assert host.outcome() == ("T2", "PASS", set())
    assert [finding.code for finding in host.decide().next_tier_needs] == ["REMOVAL_UNSIGNED"]
    assert [removal.id for removal in host.decide().removals] == [DISMISSAL.id]


def test_rows_that_a_definition_leaves_out_are_stated_and_need_no_signature(host):
    host.extra["removals"] = [changed(DISMISSAL, kind="filtered", needs_signature=False)]
    assert host.outcome() == PASS
    assert [removal.kind for removal in host.decide().removals] == ["filtered"]


@pytest.mark.parametrize(
    "change",
    [
        {"signer": SME},
        {"signer": OWNER},
        {"signer": AGENT},
        {"signer": AGENT, "approver": AUTHORITY},
        {"approver": SME},
        {"approved_at": NOW + TICK},
        {"removal": hashed("other rows")},
        {"rows": 2},
        {"rows": 4},
    ],
)
def test_a_flawed_consent_counts_for_nothing(host, change):
    host.records = [host.consent(**change)]
    assert host.outcome() == UNSIGNED
    assert host.decide().removals[0].approver is None


def test_a_forged_consent_counts_for_nothing(host):
    host.records = [forged(host.consent())]
    assert host.outcome() == UNSIGNED


@pytest.mark.parametrize(("domain", "outcome"), [("payments", UNSIGNED), ("*", PASS)])
def test_the_authority_must_be_one_for_the_products_domain(host, domain, outcome):
    host.set_authority(AUTHORITY, domain=domain)
    host.records = [host.consent()]
    assert host.outcome() == outcome


def test_a_revocation_ends_one_consent_and_not_its_successor(host):
    host.records = [host.consent(), host.revocation(host.consent())]
    assert host.outcome() == UNSIGNED
    host.records.append(host.consent(approved_at=NOW))
    assert host.outcome() == PASS


def test_each_removal_needs_its_own_signature(host):
    host.extra["removals"].append(changed(DISMISSAL, id=hashed("a file"), gate=SOURCE, kind="withdrawn"))
    host.records = [host.consent()]
    assert [finding.gate for finding in host.decide().findings] == [SOURCE]


def test_an_unsigned_removal_on_no_known_gate_counts_on_every_gate(host):
    host.extra["removals"] = [changed(DISMISSAL, gate="elsewhere")]
    assert {gate.tier for gate in host.decide().gates} == {"T2"}


def test_removals_are_in_the_order_of_the_gates_and_then_of_the_files(host):
    places = [
        ("elsewhere", "z.csv"),
        (SOURCE, None),
        (SOURCE, "A.csv"),
        (SOURCE, "b.csv"),
        (STAGING, None),
        (MART, None),
    ]
    host.extra["removals"] = [changed(DISMISSAL, gate=gate, file=file) for gate, file in places]
    assert [(removal.gate, removal.file) for removal in host.decide().removals] == places
