"""What Assay's default policy makes of each failure."""

import pytest

from certification import Policy
from certification.breaks import BREAKS_CHECK
from medallion_assets.contracts import policies
from tests.certification.simulator import BREAKS, CONSUMER, Simulator, default_policy, proven


@pytest.mark.parametrize("check", default_policy().checks)
def test_every_check_can_fail_and_costs_its_tier_or_leaves_a_note(check):
    host = proven("critical", default_policy)
    rule = default_policy().checks[check]
    if all(name != check for _, name in host.results):
        host.add_gates_with_roles()
    place = next(place for place, name in host.results if name == check)
    host.set_result(place, check, observed=rule.tolerance + 1)
    if not rule.blocking:
        assert host.outcome() == ("T4", "PASS", set())
        assert [note.gate for note in host.decide().notes if check in note.message] == [place]
        return
    if rule.failure == "unproven":
        assert host.outcome() == (rule.tier.below, "NOT_PROVEN", {"CHECK_UNMET"})
    else:
        assert host.outcome() == (rule.tier.below, "BLOCKED", {"CHECK_FAILED"})
    assert host.decide().findings[0].remedy == rule.remedy


@pytest.mark.parametrize("check", ["consumer.figures", "consumer.access"])
def test_a_report_known_to_be_wrong_blocks_at_any_target(check):
    host = proven("low", default_policy)
    host.set_result(CONSUMER, check, observed=1)
    assert host.outcome() == ("T2", "BLOCKED", {"CHECK_FAILED"})


def test_version_1_of_the_default_policy_proves_no_gate_with_a_role():
    host = Simulator(policy=Policy.model_validate(policies.default_policy(1)))
    host.add_gates_with_roles()
    assert host.outcome() == ("T1", "NOT_PROVEN", {"GATE_UNCHECKED"})
    assert {each.gate for each in host.decide().findings} == {gate.id for gate in host.gates if gate.role}


def test_two_empty_sides_prove_nothing():
    host = proven("low", default_policy)
    host.add_gates_with_roles()
    host.set_result(BREAKS, BREAKS_CHECK, examined=0)
    assert host.outcome() == ("T1", "NOT_PROVEN", {"EVIDENCE_EMPTY"})
