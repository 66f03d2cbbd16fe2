import pytest

from tests.certification.simulator import (
    CONSUMER,
    DAY,
    GOLD,
    HOUR,
    MART,
    NOW,
    SILVER,
    SOURCE,
    TICK,
    changed,
    hashed,
    proven,
    subject,
)


def test_a_value_at_the_tolerance_passes_and_one_above_does_not(host):
    host.set_policy(checks={"fidelity.measures": {"tolerance": "0.25"}})
    host.set_result(MART, "fidelity.measures", observed="0.25")
    assert host.outcome() == ("T4", "PASS", set())
    host.set_result(MART, "fidelity.measures", observed="0.2500000000000000000000000000001")
    assert host.outcome() == ("T1", "BLOCKED", {"CHECK_FAILED"})


def test_a_table_that_is_merely_behind_is_not_proven_rather_than_wrong(host):
    host.set_result(MART, "movement.watermark", observed=1)
    assert host.outcome() == ("T1", "NOT_PROVEN", {"CHECK_UNMET"})


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"observed": None, "cause": "The table can't be read."}, "EVIDENCE_UNAVAILABLE"),
        ({"observed": 0, "cause": "It stopped half way."}, "EVIDENCE_UNAVAILABLE"),
        ({"examined": 0}, "EVIDENCE_EMPTY"),
        ({"subjects": ()}, "EVIDENCE_UNBOUND"),
        ({"subjects": [subject(GOLD)]}, "EVIDENCE_UNBOUND"),
        ({"subjects": [subject(GOLD), subject(SILVER, 6)]}, "EVIDENCE_UNBOUND"),
        ({"observed_at": NOW - 30 * DAY}, "EVIDENCE_STALE"),
        ({"valid_until": NOW}, "EVIDENCE_STALE"),
        ({"observed_at": NOW + TICK}, "EVIDENCE_POSTDATED"),
        ({"artifacts": ()}, "ARTIFACT_MISSING"),
        ({"artifacts": [hashed(f"{MART} measurement"), hashed("lost")]}, "ARTIFACT_MISSING"),
        ({"artifacts": [hashed(f"{MART} definition")]}, "ARTIFACT_UNSUITABLE"),
    ],
)
def test_spoiled_evidence_proves_nothing(host, change, code):
    host.set_result(MART, "fidelity.measures", **change)
    assert host.outcome() == ("T1", "NOT_PROVEN", {code})


def test_a_result_may_be_of_the_very_instant_of_the_evaluation(host):
    host.set_result(MART, "fidelity.measures", observed_at=NOW)
    assert host.outcome() == ("T4", "PASS", set())


def test_a_control_that_could_not_run_is_not_also_said_to_have_had_no_rows(host):
    host.set_result(MART, "fidelity.measures", observed=None, examined=0, cause="The table is gone.")
    assert host.outcome() == ("T1", "NOT_PROVEN", {"EVIDENCE_UNAVAILABLE"})


def test_the_required_checks_come_from_the_policy(host):
    host.results.clear()
    assert host.outcome() == ("T0", "NOT_PROVEN", {"EVIDENCE_MISSING"})
    assert {check.status for check in host.decide().checks} == {"not_proven"}


def test_a_gate_may_allow_empty(host):
    host.set_gate(MART, allow_empty=True)
    host.set_result(MART, "fidelity.measures", examined=0)
    assert host.outcome() == ("T4", "PASS", set())


def test_another_gates_result_does_not_stand_in(host):
    host.set_result(SOURCE, "movement.records", subjects=host.results[MART, "fidelity.measures"].subjects)
    assert host.outcome() == ("T1", "NOT_PROVEN", {"EVIDENCE_UNBOUND"})


def test_another_products_result_does_not_stand_in(host):
    host.set_result(None, "governance.retention", subjects=[changed(host.product, id="other").subject])
    assert host.outcome() == ("T2", "NOT_PROVEN", {"EVIDENCE_UNBOUND"})


def test_a_result_for_an_earlier_definition_of_the_product_is_said_to_be_of_another_state(host):
    earlier = changed(host.product, definition_hash=hashed("earlier"))
    host.set_result(None, "governance.retention", subjects=[earlier.subject])
    [finding] = host.decide().findings
    assert finding.message == f"The check measured another state of {earlier.subject.name}."
    assert (finding.expected, finding.observed) == (host.product.subject.state, earlier.subject.state)


def test_a_failure_of_another_version_says_nothing_about_this_one(host):
    host.set_result(MART, "movement.watermark", observed=2, subjects=[subject(GOLD, 6)])
    assert host.outcome() == ("T1", "NOT_PROVEN", {"EVIDENCE_UNBOUND"})


def test_a_result_for_an_unknown_gate_is_not_ignored(host):
    host.duplicates = [changed(host.results[MART, "fidelity.measures"], gate="elsewhere")]
    assert host.outcome() == ("T1", "NOT_PROVEN", {"EVIDENCE_UNBOUND"})


def test_a_second_result_is_ambiguous_and_cannot_hide_a_failure(host):
    passing = host.results[MART, "fidelity.measures"]
    host.duplicates = [passing]
    assert host.outcome() == ("T4", "PASS", set())
    host.duplicates = [changed(passing, examined=5)]
    assert host.outcome() == ("T1", "NOT_PROVEN", {"EVIDENCE_AMBIGUOUS"})
    host.duplicates = [changed(passing, observed=2)]
    assert host.outcome() == ("T1", "BLOCKED", {"EVIDENCE_AMBIGUOUS", "CHECK_FAILED"})


def test_a_worse_result_for_another_version_cannot_hide_a_failure(host):
    host.set_result(MART, "fidelity.measures", observed=2)
    failing = host.results[MART, "fidelity.measures"]
    host.duplicates = [changed(failing, observed=5, subjects=[subject(GOLD, 6), subject(SILVER)])]
    assert host.outcome() == ("T1", "BLOCKED", {"EVIDENCE_AMBIGUOUS", "CHECK_FAILED"})


def test_a_second_result_with_no_value_cannot_hide_even_a_small_failure(host):
    host.set_result(MART, "fidelity.measures", observed="0.01")
    host.duplicates = [changed(host.results[MART, "fidelity.measures"], observed=None)]
    assert host.outcome() == ("T1", "BLOCKED", {"EVIDENCE_AMBIGUOUS", "CHECK_FAILED"})


def test_losing_the_artifact_of_a_failure_does_not_soften_it(host):
    host.set_result(MART, "fidelity.measures", observed=2, artifacts=())
    assert host.outcome() == ("T1", "BLOCKED", {"CHECK_FAILED", "ARTIFACT_MISSING"})


def test_what_is_missing_above_the_target_is_only_what_the_next_tier_needs():
    host = proven("medium")
    host.approvals.clear()
    del host.results[CONSUMER, "consumer.metrics"]
    host.set_result(None, "governance.retention", observed=4)
    assert host.outcome() == ("T2", "PASS", set())
    needs = {finding.code for finding in host.decide().next_tier_needs}
    assert needs == {"APPROVAL_MISSING", "EVIDENCE_MISSING", "CHECK_FAILED"}


def test_what_is_missing_above_the_target_is_listed_from_the_lowest_tier_up():
    host = proven("medium")
    host.drill.clear()
    del host.results[CONSUMER, "consumer.metrics"]
    missing = [(finding.tier, finding.code) for finding in host.decide().beyond_target]
    assert missing == [("T3", "EVIDENCE_MISSING"), ("T4", "INCIDENT_UNEXERCISED")]


def test_a_fault_above_the_target_blocks():
    host = proven("low")
    host.set_result(CONSUMER, "consumer.figures", observed=1)
    assert host.outcome() == ("T2", "BLOCKED", {"CHECK_FAILED"})


def test_no_finding_is_concealed_by_a_worse_one(host):
    host.quarantine()
    host.approvals = [host.approval(expires_at=NOW)]
    del host.results[MART, "fidelity.measures"]
    host.set_result(CONSUMER, "consumer.labels", observed=1)
    decision = host.decide()
    verdicts = [finding.verdict for finding in decision.findings]
    assert verdicts == ["BLOCKED", "NOT_PROVEN", "EXPIRED", "CONDITIONAL"]
    assert [gate.own_verdict for gate in decision.gates] == ["PASS", "CONDITIONAL", "NOT_PROVEN", "BLOCKED"]


def test_a_contract_sets_a_tolerance_only_once_approved_and_where_the_policy_allows():
    host = proven("low")
    host.contract = changed(host.contract, tolerances={"consumer.metrics": 2, "consumer.figures": 2})
    host.set_result(CONSUMER, "consumer.metrics", observed=2)
    assert host.outcome() == ("T2", "BLOCKED", {"CHECK_FAILED"})
    host.approvals = [host.approval()]
    assert host.outcome() == ("T4", "PASS", set())
    host.set_result(CONSUMER, "consumer.figures", observed=2)
    assert host.outcome() == ("T2", "BLOCKED", {"CHECK_FAILED"})


@pytest.mark.parametrize("first", ["freshness", "evidence", "approval", "exception", "drill"])
def test_a_decision_lasts_until_the_first_thing_that_it_rests_on_runs_out(host, first):
    end = NOW + HOUR
    match first:
        case "freshness":
            host.set_result(SOURCE, "operations.freshness", valid_until=end)
        case "evidence":
            host.set_result(MART, "fidelity.measures", observed_at=end - 30 * DAY)
        case "approval":
            host.approvals = [host.approval(expires_at=end)]
        case "exception":
            host.quarantine(expires_at=end)
        case "drill":
            events = ("opened", "acknowledged", "resolved")
            host.drill = [host.incident(event, at=end - 180 * DAY) for event in events]
    decision = host.decide()
    assert decision.valid_until == end
    assert (decision.verdict_at(end - TICK), decision.verdict_at(end)) == (decision.verdict, "EXPIRED")
    assert host.outcome() == host.outcome(end - TICK)
    assert host.decide(end).tier < decision.tier
    assert host.decide(end).valid_until > end


def test_a_deadline_of_a_tier_that_was_not_reached_does_not_shorten_a_decision(host):
    host.drill.clear()
    host.set_result(None, "assurance.monitoring", valid_until=NOW + HOUR)
    assert host.decide().valid_until == host.run.started_at + DAY


def test_evidence_that_has_just_run_out_does_not_hide_the_deadline_of_the_next_oldest(host):
    host.set_result(MART, "fidelity.measures", observed_at=NOW - 30 * DAY)
    host.set_result(SOURCE, "movement.records", observed_at=NOW - 30 * DAY + HOUR)
    assert host.decide().valid_until == NOW + HOUR


def test_an_artifact_that_is_dated_after_the_evaluation_is_missing(host):
    [name] = host.results[CONSUMER, "consumer.labels"].artifacts
    host.artifacts[name] = changed(host.artifacts[name], observed_at=NOW)
    assert host.outcome() == ("T4", "PASS", set())
    host.artifacts[name] = changed(host.artifacts[name], observed_at=NOW + TICK)
    assert host.outcome() == ("T1", "NOT_PROVEN", {"ARTIFACT_MISSING"})


def test_a_load_that_is_still_in_time_is_not_proven_and_a_late_one_fails(host):
    due = NOW + HOUR
    host.set_result(SOURCE, "movement.inventory", observed=1, awaited_until=due)
    assert host.decide().valid_until == due
    assert host.outcome(due - TICK) == ("T1", "NOT_PROVEN", {"LOAD_PENDING"})
    assert host.outcome(due) == ("T1", "BLOCKED", {"CHECK_FAILED"})


def test_a_check_that_passes_awaits_no_load(host):
    host.set_result(SOURCE, "movement.inventory", awaited_until=NOW + HOUR)
    assert host.outcome() == ("T4", "PASS", set())


def test_a_pending_load_conceals_no_other_finding_and_uses_no_exception(host):
    host.set_result(SOURCE, "movement.inventory", observed=1, awaited_until=NOW + HOUR, artifacts=())
    host.records = [host.exception(gate=SOURCE, check="movement.inventory")]
    assert host.outcome() == ("T1", "NOT_PROVEN", {"LOAD_PENDING", "ARTIFACT_MISSING"})
    assert [exception.state for exception in host.decide().exceptions] == ["unused"]
