import pytest

from certification.evaluator import VERSIONS
from certification.governance import Envelope
from tests.certification.simulator import (
    AGENT,
    AUTHORITY,
    DAY,
    HOST,
    HOUR,
    MART,
    NOW,
    OWNER,
    SME,
    SOURCE,
    STAGING,
    TICK,
    changed,
    forged,
    hashed,
    proven,
)


@pytest.fixture(params=VERSIONS)
def host(request):
    """What stands here holds for every evaluator."""
    host = proven()
    host.use_evaluator(request.param)
    return host


@pytest.mark.parametrize(
    ("change", "verdict", "code"),
    [
        ({"contract_id": "payments"}, "NOT_PROVEN", "APPROVAL_MISSING"),
        ({"contract_version": "1"}, "NOT_PROVEN", "APPROVAL_MISMATCH"),
        ({"contract_hash": hashed("earlier")}, "NOT_PROVEN", "APPROVAL_MISMATCH"),
        ({"signer": AUTHORITY}, "NOT_PROVEN", "APPROVAL_UNAUTHORIZED"),
        ({"signer": AGENT}, "NOT_PROVEN", "APPROVAL_UNAUTHORIZED"),
        ({"signer": HOST, "approver": SME}, "NOT_PROVEN", "APPROVAL_UNAUTHORIZED"),
        ({"approver": OWNER}, "NOT_PROVEN", "APPROVAL_UNAUTHORIZED"),
        ({"expires_at": NOW + 400 * DAY}, "NOT_PROVEN", "APPROVAL_INVALID"),
        ({"approved_at": NOW + HOUR}, "NOT_PROVEN", "APPROVAL_PENDING"),
        ({"expires_at": NOW}, "EXPIRED", "APPROVAL_EXPIRED"),
    ],
)
def test_a_flawed_approval_leaves_t2(host, change, verdict, code):
    host.approvals = [host.approval(**change)]
    assert host.outcome() == ("T2", verdict, {code})
    assert host.decide().approval is None


def test_an_approval_counts_from_its_first_instant(host):
    host.approvals = [host.approval(approved_at=NOW)]
    assert host.outcome() == ("T4", "PASS", set())


def test_an_approval_may_be_exactly_as_long_as_the_policy_allows(host):
    end = NOW + host.policy.approval_max_length
    host.approvals = [host.approval(approved_at=NOW, expires_at=end)]
    assert host.outcome() == ("T4", "PASS", set())
    host.approvals = [host.approval(approved_at=NOW, expires_at=end + TICK)]
    assert host.outcome() == ("T2", "NOT_PROVEN", {"APPROVAL_INVALID"})


def test_of_several_flawed_approvals_the_latest_gives_the_reason(host):
    expired = host.approval(expires_at=NOW - DAY)
    host.approvals = [expired, host.approval(contract_version="1", approved_at=NOW - 20 * DAY)]
    assert host.outcome() == ("T2", "EXPIRED", {"APPROVAL_EXPIRED"})
    host.approvals = [expired, host.approval(contract_version="1", approved_at=NOW - 5 * DAY)]
    assert host.outcome() == ("T2", "NOT_PROVEN", {"APPROVAL_MISMATCH"})


def test_a_later_approval_that_was_never_valid_does_not_hide_why_the_genuine_one_ended(host):
    host.approvals = [
        host.approval(expires_at=NOW - DAY),
        host.approval(AGENT, approved_at=NOW),
        forged(host.approval(approved_at=NOW)),
    ]
    assert host.outcome() == ("T2", "EXPIRED", {"APPROVAL_EXPIRED"})


def test_an_sme_of_another_domain_cannot_approve(host):
    host.product = changed(host.product, domain="payments")
    host.register()
    assert host.outcome() == ("T2", "NOT_PROVEN", {"APPROVAL_UNAUTHORIZED"})


def test_extending_an_approval_needs_a_new_signature(host):
    expired = host.approval(expires_at=NOW - DAY)
    host.approvals = [changed(host.approval(), signatures=expired.signatures)]
    assert host.outcome() == ("T2", "NOT_PROVEN", {"APPROVAL_INVALID"})
    host.approvals = [expired, host.approval()]
    assert host.outcome() == ("T4", "PASS", set())


@pytest.mark.parametrize("binding", [None, {"id": "deposits", "version": "3"}])
def test_the_product_must_be_bound_to_the_contract(host, binding):
    host.product = changed(host.product, metric_contract=binding)
    assert host.outcome() == ("T2", "NOT_PROVEN", {"CONTRACT_UNBOUND"})


def test_a_revocation_ends_one_approval_and_not_its_successor(host):
    host.records = [host.revocation(host.approvals[0])]
    assert host.outcome() == ("T2", "NOT_PROVEN", {"APPROVAL_REVOKED"})
    host.approvals.append(host.approval(approved_at=NOW))
    assert host.outcome() == ("T4", "PASS", set())


def test_a_revocation_outlasts_the_key_that_signed_it(host):
    host.records = [host.revocation(host.approvals[0], AUTHORITY)]
    remaining = [holder for holder in host.authorities.authorities if holder.identity != AUTHORITY]
    host.authorities = changed(host.authorities, authorities=remaining)
    host.register()
    assert host.outcome() == ("T2", "NOT_PROVEN", {"APPROVAL_REVOKED"})


def test_a_damaged_record_might_have_been_a_revocation(host):
    revocation = host.revocation(host.approvals[0])
    harmless = host.revocation(host.exception())
    for payload in ("bm90IGpzb24=", harmless.payload):
        host.records = [
            Envelope(payloadType=revocation.payloadType, payload=payload, signatures=revocation.signatures)
        ]
        assert host.outcome() == ("T2", "NOT_PROVEN", {"RECORD_INVALID"})


def test_unreadable_records_and_forged_revocations_are_counted_together(host):
    unreadable = changed(host.exception(), payload="bm90IGpzb24=")
    host.records = [unreadable, forged(host.revocation(host.exception()))]
    assert [(finding.code, finding.observed) for finding in host.decide().findings] == [
        ("RECORD_INVALID", "2")
    ]


def test_an_exception_makes_it_conditional_up_to_the_cap(host):
    host.quarantine()
    decision = host.decide()
    assert host.outcome() == ("T3", "CONDITIONAL", {"EXCEPTION_APPLIED"})
    assert decision.tier_without_exceptions == "T1"
    assert [exception.state for exception in decision.exceptions] == ["applied"]
    assert [finding.check for finding in decision.next_tier_needs] == ["structure.quarantine"]


@pytest.mark.parametrize("cap", ["T1", "T2", "T4"])
def test_the_policy_sets_the_cap(host, cap):
    host.set_policy(exceptions={"max_tier": cap})
    host.quarantine()
    assert host.outcome() == (cap, "CONDITIONAL", {"EXCEPTION_APPLIED"})


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"rows": 4}, "EXCEPTION_EXCEEDED"),
        ({"signer": SME}, "EXCEPTION_UNAUTHORIZED"),
        ({"owner": AUTHORITY.upper()}, "EXCEPTION_UNAUTHORIZED"),
        ({"policy_version": "0"}, "EXCEPTION_MISMATCH"),
        ({"policy_id": "another-policy"}, "EXCEPTION_MISMATCH"),
        ({"expires_at": NOW - DAY}, "EXCEPTION_INVALID"),
        ({"expires_at": NOW + 90 * DAY}, "EXCEPTION_INVALID"),
        ({"approved_at": NOW + HOUR}, "EXCEPTION_PENDING"),
        ({"expires_at": NOW}, "EXCEPTION_EXPIRED"),
    ],
)
def test_a_flawed_exception_gives_no_relief(host, change, code):
    host.quarantine(**change)
    assert host.outcome() == ("T1", "BLOCKED", {"CHECK_FAILED", code})
    assert [exception.state for exception in host.decide().exceptions] == [code]


def test_a_revoked_exception_gives_no_relief(host):
    host.records.append(host.revocation(host.quarantine(), AUTHORITY))
    assert host.outcome() == ("T1", "BLOCKED", {"CHECK_FAILED", "EXCEPTION_REVOKED"})


@pytest.mark.parametrize(
    "scope", [{"gate": SOURCE}, {"gate": None}, {"check": "structure.rules"}, {"product": "x"}]
)
def test_an_exception_covers_only_what_it_names(host, scope):
    host.quarantine(**scope)
    assert host.outcome() == ("T1", "BLOCKED", {"CHECK_FAILED"})


def test_an_exception_that_is_not_needed_changes_nothing(host):
    host.quarantine(rows=0, expires_at=NOW)
    assert host.outcome() == ("T4", "PASS", set())
    assert [exception.state for exception in host.decide().exceptions] == ["unused"]


def test_an_exception_does_not_cover_missing_evidence(host):
    host.quarantine()
    host.set_result(STAGING, "structure.quarantine", artifacts=())
    assert host.outcome() == ("T1", "NOT_PROVEN", {"EXCEPTION_APPLIED", "ARTIFACT_MISSING"})
    del host.results[STAGING, "structure.quarantine"]
    assert host.outcome() == ("T1", "NOT_PROVEN", {"EVIDENCE_MISSING"})


def test_an_exception_covers_neither_registration_nor_the_approval(host):
    host.set_policy(checks={"registration.lineage": {"failure": "fault"}})
    host.set_result(MART, "registration.lineage", observed=1)
    host.approvals.clear()
    host.records = [
        host.exception(gate=MART, check="registration.lineage"),
        host.exception(gate=None, check="governance.approval"),
    ]
    assert host.outcome() == ("T0", "BLOCKED", {"CHECK_FAILED", "APPROVAL_MISSING"})


def test_a_tier_above_the_target_that_rests_on_an_exception_is_conditional():
    host = proven("low")
    host.set_result(None, "governance.retention", observed=1)
    host.records = [host.exception(gate=None, check="governance.retention")]
    assert host.outcome() == ("T3", "CONDITIONAL", {"EXCEPTION_APPLIED"})


def test_downgrading_on_expiry_is_no_relief_for_a_failure_past_the_bound(host):
    host.set_policy(exceptions={"on_expiry": "downgrade"})
    host.quarantine(rows=9, expires_at=NOW)
    assert host.outcome() == ("T1", "BLOCKED", {"CHECK_FAILED", "EXCEPTION_EXCEEDED"})
