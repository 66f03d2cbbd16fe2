"""The eleven cases that any implementation of report certification must prove, on the evaluator."""

import pytest

from certification import evaluate, verify
from certification.bundles import parse
from certification.records import TriggerKind
from certification.triggers import reopen
from tests.certification.simulator import (
    AGENT,
    CONSUMER,
    GOLD,
    HOUR,
    MART,
    NOW,
    PRODUCT,
    REPORT,
    SOURCE,
    STAGING,
    Simulator,
    changed,
    default_policy,
    hashed,
    proven,
)

DUTIES = ["assurance.run_history", "assurance.monitoring", "assurance.routing", "assurance.incident"]


@pytest.fixture
def host():
    return proven(policy=default_policy)


def test_a_healthy_mart_cannot_pass_when_staging_loses_records(host):
    host.set_result(SOURCE, "movement.records", observed=1)
    assert host.outcome() == ("T1", "BLOCKED", {"CHECK_FAILED"})
    assert [gate.verdict for gate in host.decide().gates] == ["BLOCKED", "PASS", "PASS", "PASS"]


def test_passing_data_tests_give_no_t3_without_the_exact_current_approval(host):
    host.contract = changed(host.contract, definition_hash=hashed("average"))
    assert host.outcome() == ("T2", "NOT_PROVEN", {"APPROVAL_MISMATCH"})
    host.approvals.clear()
    assert host.outcome() == ("T2", "NOT_PROVEN", {"APPROVAL_MISSING"})


def test_a_join_that_keeps_the_row_count_but_inflates_a_measure_fails(host):
    host.set_result(MART, "fidelity.cardinality", observed=2)
    host.set_result(MART, "fidelity.measures", observed=1)
    statuses = {check.check: check.status for check in host.decide().checks if check.gate == MART}
    assert (statuses["movement.balance"], statuses["fidelity.measures"]) == ("passed", "failed")
    assert host.outcome() == ("T1", "BLOCKED", {"CHECK_FAILED"})


def test_unavailable_evidence_is_not_proven(host):
    host.set_result(STAGING, "movement.content", observed=None, cause="A data file is gone.")
    assert host.outcome() == ("T1", "NOT_PROVEN", {"EVIDENCE_UNAVAILABLE"})


@pytest.mark.parametrize("kind", [TriggerKind.SEMANTIC_MODEL, TriggerKind.SECURITY])
def test_a_change_of_measure_or_security_reopens_certification(host, kind):
    before = {kind: {PRODUCT: "one"}}
    after = {kind: {PRODUCT: "other"}}
    assert reopen(host.decide(), before, before, NOW) == ()
    triggers = reopen(host.decide(), before, after, NOW)
    assert [trigger.kind for trigger in triggers] == [kind]

    host.run = changed(host.run, triggers=triggers, fingerprint=after)
    host.product = changed(host.product, definition_hash=hashed("changed"))
    assert host.outcome() == ("T0", "NOT_PROVEN", {"EVIDENCE_UNBOUND"})
    assert host.decide().triggers == triggers


def test_a_historical_verdict_is_reproduced_from_its_bundle(host):
    host.quarantine()
    data = host.seal()
    bundle = parse(data)
    replayed = evaluate(bundle.input, bundle.evaluated_at)
    assert verify(data).ok
    assert replayed == bundle.decision
    assert (replayed.tier, replayed.verdict) == ("T3", "CONDITIONAL")
    assert replayed.findings[0].code == "EXCEPTION_APPLIED"


def test_the_weakest_gate_determines_the_tier():
    host = Simulator(sources=("accounts", "branches", "customers"))
    del host.results[STAGING, "movement.keys"]
    assert host.outcome() == ("T1", "NOT_PROVEN", {"EVIDENCE_MISSING"})
    assert sorted(gate.tier for gate in host.decide().gates) == ["T1", *["T4"] * 9]
    assert host.decide().weakest_gate.id == STAGING


def test_the_agent_cannot_approve_an_exception(host):
    host.quarantine(signer=AGENT)
    assert host.outcome() == ("T1", "BLOCKED", {"CHECK_FAILED", "EXCEPTION_UNAUTHORIZED"})


def test_each_failure_names_its_owner_and_downstream_impact(host):
    host.set_gate(MART, other_consumers=["liquidity_report"])
    host.set_result(MART, "fidelity.groups", observed=1)
    host.set_result(CONSUMER, "consumer.labels", observed=1, owner="team:reporting")
    assert host.outcome() == ("T1", "BLOCKED", {"CHECK_FAILED"})
    assert [(finding.owner, finding.impact) for finding in host.decide().findings] == [
        ("team:analytics", (GOLD, REPORT, PRODUCT, "liquidity_report")),
        ("team:reporting", (REPORT, PRODUCT)),
    ]


@pytest.mark.parametrize(
    ("on_expiry", "verdict", "codes"),
    [
        ("block", "BLOCKED", {"CHECK_FAILED", "EXCEPTION_EXPIRED"}),
        ("downgrade", "EXPIRED", {"EXCEPTION_EXPIRED"}),
    ],
)
def test_an_expired_exception_blocks_or_downgrades(host, on_expiry, verdict, codes):
    host.set_policy(exceptions={"on_expiry": on_expiry})
    deadline = NOW + HOUR
    host.quarantine(expires_at=deadline)
    assert host.outcome() == ("T3", "CONDITIONAL", {"EXCEPTION_APPLIED"})
    assert [trigger.kind for trigger in reopen(host.decide(), {}, {}, deadline)] == ["deadline"]
    assert host.outcome(deadline) == ("T1", verdict, codes)
    assert reopen(host.decide(deadline), {}, {}, deadline) == ()


@pytest.mark.parametrize("duty", DUTIES)
def test_t4_is_denied_without_each_kind_of_evidence(duty):
    host = proven("critical", default_policy)
    other = DUTIES[DUTIES.index(duty) - 1]
    host.set_result(None, duty, artifacts=host.results[None, other].artifacts)
    assert host.outcome() == ("T3", "NOT_PROVEN", {"ARTIFACT_UNSUITABLE"})
    del host.results[None, duty]
    assert host.outcome() == ("T3", "NOT_PROVEN", {"EVIDENCE_MISSING"})


def test_t4_is_denied_when_one_artifact_poses_as_all_four_kinds():
    host = proven("critical", default_policy)
    artifact = host.artifacts[host.artifact("a declaration", "run_history")]
    posing = [changed(artifact, kind=host.policy.checks[duty].artifacts[0]) for duty in DUTIES]
    host.extra = {"artifacts": [*host.artifacts.values(), *posing]}
    for duty in DUTIES:
        host.set_result(None, duty, artifacts=[artifact.sha256])
    assert host.outcome() == ("T3", "NOT_PROVEN", {"EVIDENCE_AMBIGUOUS"})
