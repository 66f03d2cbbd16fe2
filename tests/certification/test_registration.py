import time
from datetime import UTC, datetime

import pytest

from certification.records import Gap, Subject
from certification.signatures import public_key, sign
from certification.values import GateKind
from tests.certification.simulator import (
    AGENT,
    BRONZE,
    CONSUMER,
    DAY,
    GOLD,
    HOUR,
    KEYS,
    MART,
    NOW,
    PRODUCT,
    REPORT,
    ROOT,
    SILVER,
    SOURCE,
    STAGING,
    Simulator,
    changed,
    gate,
    hashed,
    proven,
    small_policy,
    subject,
)


def test_a_fully_proven_product_is_t4(host):
    assert host.outcome() == ("T4", "PASS", set())
    assert [edge.id for edge in host.decide().gates] == [SOURCE, STAGING, MART, CONSUMER]
    assert host.decide().weakest_gate is None


def test_the_evaluation_time_needs_a_zone(host):
    with pytest.raises(ValueError, match=r"^the evaluation time needs a time zone$"):
        host.decide(NOW.replace(tzinfo=None))


@pytest.fixture
def machine_east_of_utc():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "JST-9")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.usefixtures("machine_east_of_utc")
def test_the_machines_time_zone_does_not_move_the_last_time_that_can_be_evaluated(host):
    last_hour = datetime(9000, 12, 31, 23, tzinfo=UTC)
    assert host.decide(last_hour).evaluated_at == last_hour


@pytest.mark.parametrize("fact", [{"purpose": " "}, {"owner": ""}, {"grain": ()}])
def test_a_missing_identity_fact_leaves_t0(host, fact):
    host.product = changed(host.product, **fact)
    assert host.outcome() == ("T0", "NOT_PROVEN", {"IDENTITY_INCOMPLETE"})


def test_a_gate_needs_an_owner(host):
    host.set_gate(MART, owner="")
    assert host.outcome() == ("T0", "NOT_PROVEN", {"IDENTITY_INCOMPLETE"})
    assert host.decide().findings[0].owner == "team:finance"


def test_an_unregistered_product_is_not_proven(host):
    host.registry = changed(host.registry, products={})
    assert host.outcome() == ("T0", "NOT_PROVEN", {"NOT_REGISTERED"})
    host.registry = None
    assert host.outcome() == ("T0", "NOT_PROVEN", {"NOT_REGISTERED"})


@pytest.mark.parametrize(
    "change", [{"criticality": "low"}, {"audiences": {"board": hashed("all"), "north": hashed("all")}}]
)
def test_a_change_to_what_was_registered_is_not_proven(host, change):
    host.product = changed(host.product, **change)
    assert host.outcome() == ("T0", "NOT_PROVEN", {"REGISTRY_MISMATCH"})


def test_moving_a_product_to_a_domain_with_other_approvers_is_not_proven():
    host = proven("low")
    host.product = changed(host.product, domain="payments")
    assert host.outcome() == ("T0", "NOT_PROVEN", {"REGISTRY_MISMATCH"})


def test_loosening_the_policy_without_registering_is_not_proven(host):
    registered = host.registry
    host.set_policy(checks={"movement.records": {"tolerance": 5}})
    host.set_result(SOURCE, "movement.records", observed=5)
    host.registry = registered
    assert host.outcome() == ("T0", "NOT_PROVEN", {"REGISTRY_MISMATCH"})


def test_calling_an_agent_human_without_registering_is_not_proven(host):
    holders = [changed(holder, kind="human") for holder in host.authorities.authorities]
    host.authorities = changed(host.authorities, authorities=holders)
    host.approvals = [host.approval(AGENT)]
    assert host.outcome() == ("T0", "NOT_PROVEN", {"REGISTRY_MISMATCH"})


def test_dropping_a_whole_branch_does_not_match_the_registry():
    host = proven()
    wider = Simulator(sources=("accounts", "customers"), policy=small_policy())
    host.registry = wider.registry
    assert host.outcome() == ("T0", "NOT_PROVEN", {"REGISTRY_MISMATCH"})


def test_a_registry_signed_by_the_trust_root_is_not_self_attested(host):
    assert host.decide().labels == ("SELF-ATTESTED", "SYNTHETIC")
    host.extra = {"trust_root": public_key(KEYS[ROOT]), "registry_envelope": sign(host.registry, KEYS[ROOT])}
    assert host.outcome() == ("T4", "PASS", set())
    assert host.decide().labels == ("ROOT-ATTESTED", "SYNTHETIC")


@pytest.mark.parametrize("signed", ["not at all", "by another key", "another registry", "unreadably"])
def test_with_a_trust_root_any_other_registry_is_not_proven(host, signed):
    envelopes = {
        "not at all": None,
        "by another key": sign(host.registry, KEYS[AGENT]),
        "another registry": sign(proven("low").registry, KEYS[ROOT]),
        "unreadably": changed(sign(host.registry, KEYS[ROOT]), payload="bm90IGpzb24="),
    }
    host.extra = {"trust_root": public_key(KEYS[ROOT]), "registry_envelope": envelopes[signed]}
    assert host.outcome() == ("T0", "NOT_PROVEN", {"REGISTRY_UNTRUSTED"})
    assert "SELF-ATTESTED" in host.decide().labels


def test_a_synthetic_key_labels_a_real_product(host):
    host.product = changed(host.product, synthetic=False)
    assert host.decide().labels == ("SELF-ATTESTED",)
    holders = [changed(holder, synthetic=True) for holder in host.authorities.authorities]
    host.authorities = changed(host.authorities, authorities=holders)
    assert "SYNTHETIC" in host.decide().labels


def test_no_gates_is_t0(host):
    host.redeclare([])
    assert host.outcome() == ("T0", "NOT_PROVEN", {"LINEAGE_INCOMPLETE"})


@pytest.mark.parametrize("missing", [SOURCE, STAGING, MART, CONSUMER])
def test_a_missing_edge_is_not_proven_even_if_registered_so(host, missing):
    host.redeclare([edge for edge in host.gates if edge.id != missing])
    assert host.outcome() == ("T0", "NOT_PROVEN", {"LINEAGE_INCOMPLETE"})


def test_one_path_that_skips_silver_is_enough(host):
    host.redeclare([*host.gates, gate(GateKind.INTERMEDIATE_TO_MART, BRONZE, GOLD)])
    assert host.outcome() == ("T0", "NOT_PROVEN", {"LINEAGE_INCOMPLETE"})
    assert host.decide().findings[0].expected == "staging_to_intermediate"


def test_a_mart_may_be_built_on_a_mart(host):
    second = "main.banking.summary_gold"
    onward = [
        gate(GateKind.INTERMEDIATE_TO_MART, GOLD, second),
        gate(GateKind.MART_TO_CONSUMER, second, REPORT),
    ]
    host.redeclare([*host.gates[:-1], *onward])
    assert host.outcome() == ("T4", "PASS", set())


def test_a_cycle_is_ambiguous(host):
    host.redeclare([*host.gates, gate(GateKind.STAGING_TO_INTERMEDIATE, GOLD, SILVER)])
    assert host.outcome() == ("T0", "NOT_PROVEN", {"LINEAGE_AMBIGUOUS"})


@pytest.mark.parametrize("change", [{"id": "again"}, {"owner": "team:other"}])
def test_an_edge_declared_twice_is_ambiguous(host, change):
    host.redeclare([*host.gates, changed(host.gates[0], **change)])
    assert host.outcome() == ("T0", "NOT_PROVEN", {"LINEAGE_AMBIGUOUS"})


@pytest.mark.parametrize("state", [None, Subject(name=REPORT), subject("reports/other")])
def test_a_report_with_no_pinned_version_is_not_proven(host, state):
    host.set_gate(CONSUMER, downstream_subject=state)
    host.measure_all()
    assert host.outcome() == ("T0", "NOT_PROVEN", {"SUBJECT_MISSING"})


def test_each_end_of_a_gate_that_has_no_version_is_named(host):
    host.set_gate(CONSUMER, upstream_subject=None, downstream_subject=None)
    host.measure_all()
    messages = [finding.message for finding in host.decide().findings]
    assert messages == [f"There is no version of {name} to certify." for name in (GOLD, REPORT)]


def test_a_measured_failure_upstream_of_an_unbuilt_table_blocks(host):
    host.set_gate(SOURCE, downstream_subject=None)
    host.set_gate(STAGING, upstream_subject=None)
    host.measure_all()
    host.set_result(SOURCE, "movement.inventory", observed=1)
    assert host.outcome() == ("T0", "BLOCKED", {"CHECK_FAILED", "SUBJECT_MISSING"})


def test_gates_must_agree_on_the_version_between_them(host):
    host.set_gate(MART, upstream_subject=subject(SILVER, version=6))
    host.measure_all()
    assert host.outcome() == ("T0", "NOT_PROVEN", {"VERSIONS_INCONSISTENT", "EVIDENCE_UNBOUND"})


@pytest.mark.parametrize("change", [{"policy_version": "0"}, {"started_at": NOW + HOUR}])
def test_a_run_must_fit_its_policy_and_time(host, change):
    host.run = changed(host.run, **change)
    assert host.outcome() == ("T0", "NOT_PROVEN", {"RUN_INVALID"})


def test_a_run_may_start_at_the_very_instant_of_the_evaluation(host):
    host.run = changed(host.run, started_at=NOW)
    assert host.outcome() == ("T4", "PASS", set())


def test_an_old_run_is_expired(host):
    assert host.outcome(host.run.started_at + DAY) == ("T0", "EXPIRED", {"RUN_EXPIRED"})


def test_an_unresolved_input_withholds_its_tier(host):
    host.extra = {"gaps": [Gap(cause="A record does not parse.", tier="T3")]}
    assert host.outcome() == ("T2", "NOT_PROVEN", {"INPUT_UNRESOLVED"})


def test_the_policy_can_block_a_product_by_name(host):
    host.set_policy(blocked={PRODUCT: "Under review."})
    assert host.outcome() == ("T4", "BLOCKED", {"POLICY_BLOCKED"})
