"""The eleven cases that a production implementation must prove, on the demo's real tables, in their order."""

import shutil

import pytest

from certification import evaluate
from medallion_assets.assurance.monitors import record_tick
from medallion_assets.assurance.recertification import due
from resources import clock as assays_clock
from tests.demo.auditing import (
    AUTHORITY,
    DEPOSITS,
    PAYMENTS,
    decided,
    do,
    failed,
    found,
    outcome,
    run,
)
from tests.lake import Lake, assay

pytestmark = pytest.mark.spark


@pytest.fixture(scope="module")
def lost_record(first_demo, tmp_path_factory):
    """The decision after a row was deleted from Bronze."""
    demo = Lake(shutil.copytree(first_demo[0], tmp_path_factory.mktemp("lost") / "demo"))
    demo.tamper("accounts_bronze", lambda rows: rows[1:])
    return run(demo)


def test_a_healthy_mart_cannot_pass_when_staging_loses_a_record(lost_record):
    own = {gate.kind: gate.own_verdict for gate in lost_record.gates if "branches" not in gate.id}
    assert outcome(lost_record) == "T1 BLOCKED"
    assert (own["source_to_staging"], own["intermediate_to_mart"]) == ("BLOCKED", "PASS")


def test_passing_data_gives_no_t3_without_the_exact_current_approval(demo):
    demo.edit("metrics/deposits.yaml", "version: 2", "version: 3")
    demo.edit("products/deposits_report.yaml", "deposits@2", "deposits@3")
    decision = run(demo)
    assert (outcome(decision), found(decision)) == (
        "T2 NOT_PROVEN",
        {("APPROVAL_MISMATCH", "governance.approval")},
    )
    do(demo, "approve", "deposits@3", "--yes")
    assert outcome(decided(demo)) == "T3 PASS"


def test_a_join_that_keeps_the_row_count_and_inflates_a_measure_fails(lake):
    lake.bronze("loans", {"id": "string", "amount": "decimal(18,2)"})
    lake.bronze("tags", {"id": "string"})
    # The large loan matches twice and the small one not at all, so two rows go in and two come out.
    lake.land("loans/a.csv", "id,amount / L1,900.00 / L2,1.00")
    lake.land("tags/a.csv", "id / L1 / L1")
    lake.silver("loans")
    lake.silver("tags")
    join = {
        "table": "main.default.tags_silver AS t",
        "condition": "l.id = t.id",
        "type": "inner",
        "unmatched": "allow",
    }
    lake.gold("book", "loans_silver AS l", {"total": "sum(l.amount)"}, joins=[join])
    lake.product("book_report", "book")
    do(lake, "register")
    decision = run(lake, "book_report")
    assert (decision.verdict, "fidelity.cardinality" in failed(decision)) == ("BLOCKED", True)


def test_unavailable_evidence_is_not_proven(demo):
    demo.table("accounts_silver").snapshot().files[0].remove()
    decision = decided(demo)
    assert outcome(decision) == "T1 NOT_PROVEN"
    assert {finding.code for finding in decision.findings} == {"EVIDENCE_UNAVAILABLE"}


@pytest.mark.parametrize(
    ("file", "old", "new", "kind"),
    [
        ("metrics/deposits.yaml", "sum(a.balance)", "sum(abs(a.balance))", "metric_contract"),
        ("products/deposits_report.yaml", ", hide: [average_balance]", "", "security"),
    ],
)
def test_a_change_of_measure_or_security_reopens_certification(demo, file, old, new, kind):
    assert due(demo.workspace, assays_clock.now()) == {}
    demo.edit(file, old, new)
    assert kind in {trigger.kind for trigger in due(demo.workspace, assays_clock.now())[DEPOSITS]}
    assert demo.assay("status", DEPOSITS).code == 1


def test_a_historical_verdict_is_reproduced_from_its_bundle_alone(demo, tmp_path):
    stored = demo.workspace.evidence.latest(DEPOSITS)
    bundle = demo.workspace.evidence.bundle(stored)
    copy = shutil.copy(str(stored.location), tmp_path)
    shutil.rmtree(demo.root)
    assert assay("verify", copy).code == 0
    assert evaluate(bundle.input, bundle.evaluated_at) == stored.decision


def test_the_weakest_gate_determines_the_tier(lost_record):
    assert (
        lost_record.tier
        == min(gate.tier for gate in lost_record.gates)
        < max(gate.tier for gate in lost_record.gates)
    )
    assert lost_record.weakest_gate.id == "landing_to_accounts_bronze"


def test_an_agent_cannot_approve_an_exception(demo, tmp_path):
    """That none of its tools changes a file is tested with a real client, in test_whole_path."""
    key = tmp_path / "agent.pem"
    do(demo, "keygen", "agent:synthetic", "--kind", "agent", "--role", "policy_authority", "--out", key)
    do(demo, "register")
    words = ("exception", PAYMENTS, "--check", "structure.quarantine", "--reason", "x", "--remediation", "y")
    said = demo.assay(*words, "--key", key, "--yes")
    assert (said.code, "only a human" in said.err) == (2, True)

    # The evaluator refuses it too: the demo's own exception counts no more once its signer is an agent.
    demo.edit("governance/authorities.yaml", f"{AUTHORITY}\n    kind: human", f"{AUTHORITY}\n    kind: agent")
    do(demo, "register")
    assert ("EXCEPTION_UNAUTHORIZED", "structure.quarantine") in found(decided(demo, PAYMENTS))


def test_each_failure_names_its_owner_and_what_it_affects(lost_record):
    blocking = [finding for finding in lost_record.findings if finding.verdict == "BLOCKED"]
    assert {finding.owner for finding in blocking} == {"team:core_banking"}
    assert all(
        {"main.banking.deposits_gold", DEPOSITS, PAYMENTS} <= set(finding.impact) for finding in blocking
    )


def test_an_exception_that_expires_blocks_by_itself(demo, clock):
    do(
        demo,
        "revoke",
        demo.workspace.evidence.latest(PAYMENTS).decision.exceptions[0].id,
        "--reason",
        "Too long",
        "--yes",
    )
    why = ("--reason", "Bad rows", "--remediation", "Resend")
    do(demo, "exception", PAYMENTS, "--check", "structure.quarantine", *why, "--for", "10m", "--yes")
    assert outcome(decided(demo, PAYMENTS)) == "T2 CONDITIONAL"
    clock.advance(minutes=11)
    assert "deadline" in {trigger.kind for trigger in due(demo.workspace, clock.now())[PAYMENTS]}
    decision = decided(demo, PAYMENTS)
    assert (outcome(decision), ("EXCEPTION_EXPIRED", "structure.quarantine") in found(decision)) == (
        "T1 BLOCKED",
        True,
    )


def test_t4_is_denied_without_monitoring_routing_and_an_exercised_incident(demo):
    def lacking():
        decision = decided(demo)
        return decision.tier, {finding.check for finding in decision.beyond_target}

    assert lacking() == ("T3", {"assurance.monitoring", "assurance.incident", "assurance.exercise"})
    do(demo, "incident", "drill", DEPOSITS)
    do(demo, "incident", "acknowledge", DEPOSITS, "--yes")
    do(demo, "incident", "resolve", DEPOSITS, "--yes")
    assert lacking() == ("T3", {"assurance.monitoring"})
    for sensor in ("landing", "recertification"):
        record_tick(demo.workspace, sensor, assays_clock.now())
    assert lacking() == ("T4", set())
    (demo.root / "governance/owners.yaml").unlink()
    assert lacking() == ("T3", {"assurance.routing"})
