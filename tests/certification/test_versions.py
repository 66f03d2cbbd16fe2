"""The input names its evaluator, and the first knows nothing of what the second binds."""

import pytest

from certification.disclosures import Note
from tests.certification.simulator import (
    AUTHORITY,
    CALCULATION,
    DISMISSAL,
    HOUR,
    NOW,
    RULES,
    SME,
    SOURCE,
    STAGING,
)


@pytest.mark.parametrize(("asked", "deciding"), [(None, "1"), ("1", "1"), ("2", "2")])
def test_the_run_names_the_evaluator_and_without_a_name_it_is_the_first(host, asked, deciding):
    host.use_evaluator(asked)
    assert host.decide().evaluator_version == deciding


def test_the_first_evaluator_accepts_what_the_second_refuses(host):
    host.set_product(calculation=CALCULATION, rules=RULES, owner=SME)
    host.set_gate(STAGING, owner=AUTHORITY)
    host.quarantine()
    host.extra = {"removals": [DISMISSAL], "notes": [Note(code="WARNING", message="Synthetic.")]}
    refusals = {"APPROVAL_MISMATCH", "REGISTRY_MISMATCH", "EXCEPTION_UNAUTHORIZED", "REMOVAL_UNSIGNED"}
    assert host.outcome() == ("T0", "BLOCKED", {"CHECK_FAILED", *refusals})

    host.use_evaluator(None)
    decision = host.decide()
    assert host.outcome() == ("T3", "CONDITIONAL", {"EXCEPTION_APPLIED"})
    assert (decision.notes, decision.removals, decision.labels) == ((), (), ("SELF-ATTESTED", "SYNTHETIC"))


def test_the_first_evaluator_counts_a_drill_whose_opening_is_revoked(host):
    host.use_evaluator(None)
    host.records = [host.revocation(host.drill[0])]
    assert host.outcome() == ("T4", "PASS", set())


def test_the_first_evaluator_waits_for_no_load(host):
    host.use_evaluator(None)
    host.set_result(SOURCE, "movement.inventory", observed=1, awaited_until=NOW + HOUR)
    assert host.outcome() == ("T1", "BLOCKED", {"CHECK_FAILED"})
