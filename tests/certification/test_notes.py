"""What a reader should know although it blocks nothing."""

import pytest

from certification.disclosures import Note
from tests.certification.simulator import (
    CALCULATION,
    DAY,
    HOUR,
    NOW,
    PASS,
    SOURCE,
    STAGING,
    definition,
    id_of,
    proven,
)


def notes(host):
    return [(note.code, note.gate) for note in host.decide().notes]


def status(host, name):
    return next(check.status for check in host.decide().checks if check.check == name)


def test_the_hosts_notes_stand_in_the_order_of_their_codes_and_change_nothing(host):
    codes = ["WARNING", "ANOMALY", "POLICY_LOOSENED"]
    host.add_advisory_check("movement.late", observed=1)
    host.extra["notes"] = [Note(code=code, message="Synthetic.") for code in codes]
    assert [code for code, _ in notes(host)] == ["WARNING", "CONTROL_FAILED", "ANOMALY", "POLICY_LOOSENED"]
    assert host.outcome() == PASS


def test_a_check_that_does_not_block_leaves_no_note_while_it_passes(host):
    host.add_advisory_check("movement.late")
    assert (status(host, "movement.late"), notes(host)) == ("passed", [])


@pytest.mark.parametrize(
    ("check", "result", "code"),
    [
        ("movement.late", {"observed": 1}, "CONTROL_FAILED"),
        ("movement.late", {"artifacts": ()}, "CONTROL_FAILED"),
        ("operations.volume", {"observed": 1}, "ANOMALY"),
        ("operations.volume", {"observed": None, "cause": "It could not run."}, "CONTROL_FAILED"),
    ],
)
def test_whatever_is_wrong_with_a_check_that_does_not_block_is_only_a_note(host, check, result, code):
    host.add_advisory_check(check, **result)
    assert host.outcome() == PASS
    assert (host.decide().beyond_target, host.decide().tier_without_exceptions) == ((), "T4")
    assert (status(host, check), notes(host)) == ("noted", [(code, SOURCE)])


def test_a_check_that_does_not_block_uses_no_exception_and_sets_no_deadline(host):
    valid_until = host.decide().valid_until
    host.add_advisory_check("movement.late", observed=1, awaited_until=NOW + HOUR)
    host.records = [host.exception(gate=SOURCE, check="movement.late")]
    assert host.outcome() == PASS
    assert [exception.state for exception in host.decide().exceptions] == ["unused"]
    assert host.decide().valid_until == valid_until


def test_an_approval_that_is_held_to_its_first_use_is_noted_while_it_counts(host):
    host.set_product(calculation=CALCULATION)
    host.first_use(id_of(host.approvals[0]), definitions=CALCULATION)
    assert notes(host) == [("FIRST_USE", None)]
    host.approvals.append(host.approval(expires_at=NOW + 100 * DAY))
    assert notes(host) == []


def test_an_approval_that_no_longer_fits_is_noted_where_the_target_needs_none():
    host = proven("medium")
    host.define()
    assert notes(host) == []
    host.set_product(calculation=CALCULATION | {"accounts_silver": definition(filter="closed")})
    assert host.outcome() == ("T2", "PASS", set())
    (note,) = host.decide().notes
    assert (note.code, "`closed` in place of `open`" in note.message) == ("WARNING", True)
    host.approvals = []
    assert notes(host) == []


def test_an_exception_that_is_held_to_its_first_use_is_noted_while_it_applies(host):
    exception = host.quarantine()
    assert notes(host) == []
    host.first_use(id_of(exception), failures=["a"])
    assert notes(host) == [("FIRST_USE", STAGING)]
    host.set_result(STAGING, "structure.quarantine", observed=0)
    assert notes(host) == []
