"""A period is closed by enough people on the same figures, and stays closed whatever happens later."""

import pytest

from certification import verify
from certification.redaction import redact
from certification.signatures import public_key
from tests.certification.signing_host import (
    FEBRUARY,
    FIGURES,
    FIRST,
    FIRST_AGAIN,
    FROZEN,
    JANUARY,
    MOVED,
    SECOND,
    SIGNING_KEYS,
    THIRD,
    add_signatories,
    hand_on,
    on_period,
    set_figures,
)
from tests.certification.simulator import (
    HOUR,
    MINUTE,
    NOW,
    PASS,
    SME,
    SOURCE,
    TICK,
    changed,
    forged,
    hashed,
    id_of,
    proven,
)

DUE = ("T4", "NOT_PROVEN", {"RESTATEMENT_DUE"})


@pytest.fixture
def host():
    host = add_signatories(proven())
    set_figures(host)
    return host


@pytest.fixture
def closed(host):
    host.records = [on_period(FIRST), on_period(SECOND)]
    hand_on(host)
    return host


def january(host):
    outcome = next(each for each in host.decide().periods if each.period == JANUARY)
    return outcome.state, outcome.revision


def test_a_high_product_needs_two_people(host):
    assert [(each.period, each.state) for each in host.decide().periods] == [
        (JANUARY, "open"),
        (FEBRUARY, "open"),
    ]
    assert host.decide().settled is None

    host.records = [on_period(FIRST, said={"comment": "A large loan."})]
    assert january(host) == ("signing", 0)
    [waiting] = host.decide().periods[0].waiting
    assert (waiting.id, waiting.approver, waiting.comment) == (id_of(host.records[0]), FIRST, "A large loan.")
    assert host.decide().settled is None

    host.records.append(on_period(SECOND, at=NOW))
    assert january(host) == ("closed", 1)
    assert host.outcome() == PASS
    [revision] = host.decide().periods[0].revisions
    assert (revision.number, revision.decision, revision.files) == (1, 4, (FROZEN,))
    assert [each.approver for each in revision.signatures] == [FIRST, SECOND]
    assert set(host.decide().settled.closing) == set(map(id_of, host.records))


@pytest.mark.parametrize(
    ("criticality", "state"), [("low", "closed"), ("medium", "closed"), ("critical", "signing")]
)
def test_the_policy_says_how_many_by_criticality(criticality, state):
    host = add_signatories(proven(criticality))
    set_figures(host)
    host.records = [on_period(FIRST)]
    assert january(host)[0] == state


def test_a_policy_can_ask_for_more_and_a_later_one_not_for_fewer(host):
    host.set_policy(signatories={"high": 3})
    host.records = [on_period(FIRST, signatories=3), on_period(SECOND, signatories=3)]
    assert january(host) == ("signing", 0)
    host.set_policy(signatories={"high": 1})
    assert january(host) == ("signing", 0)
    host.records.append(on_period(THIRD, signatories=3))
    assert january(host) == ("closed", 1)


def test_one_person_with_two_keys_is_one_person(host):
    host.records = [on_period(FIRST), on_period(FIRST_AGAIN, at=NOW), on_period(FIRST, at=NOW)]
    assert january(host) == ("signing", 0)
    assert [each.approver for each in host.decide().periods[0].waiting] == [FIRST]


@pytest.mark.parametrize(
    "second",
    [
        lambda: on_period(SME),
        lambda: on_period(FIRST, said={"approver": SECOND}),
        lambda: forged(on_period(SECOND)),
        lambda: on_period(SECOND, at=NOW + TICK),
        lambda: on_period(SECOND, product="another"),
        lambda: on_period(SECOND, period=FEBRUARY),
        lambda: on_period(SECOND, number=2),
        lambda: on_period(SECOND, figures=MOVED),
        lambda: on_period(SECOND, files=[changed(FROZEN, sha256=hashed("another file"))]),
    ],
)
def test_a_second_signature_counts_only_if_it_is_sound_and_on_the_same(host, second):
    host.records = [on_period(FIRST), second()]
    assert january(host) == ("signing", 0)


@pytest.mark.parametrize("change", [{"kind": "agent"}, {"domain": "payments"}, {"roles": ["owner"]}])
def test_a_signatory_is_a_human_of_the_products_domain(host, change):
    host.set_authority(SECOND, **change)
    host.records = [on_period(FIRST), on_period(SECOND)]
    assert january(host) == ("signing", 0)


def test_a_signature_can_be_revoked_while_it_waits(host):
    host.records = [on_period(FIRST), host.revocation(on_period(FIRST))]
    assert january(host) == ("open", 0)


def test_of_two_drafts_the_one_that_was_signed_last_is_shown(host):
    host.records = [on_period(FIRST), on_period(SECOND, at=NOW, layout=hashed("another"))]
    assert [each.approver for each in host.decide().periods[0].waiting] == [SECOND]
    host.records = [on_period(FIRST, at=NOW), on_period(SECOND, layout=hashed("another"))]
    assert [each.approver for each in host.decide().periods[0].waiting] == [FIRST]


def test_a_signature_is_void_for_good_once_the_figures_change_before_the_second(host):
    host.records = [on_period(FIRST)]
    set_figures(host, MOVED)
    assert (january(host), host.outcome()) == (("open", 0), PASS)
    hand_on(host)

    set_figures(host, FIGURES)
    host.records.append(on_period(SECOND))
    assert january(host) == ("signing", 0)
    assert host.decide().settled.void == (id_of(host.records[0]),)


def test_changed_figures_make_a_restatement_due_until_they_are_put_back(closed):
    set_figures(closed, MOVED)
    assert (january(closed), closed.outcome()) == (("restatement_due", 1), DUE)
    assert closed.decide().periods[0].changed == ("balance",)
    set_figures(closed, FIGURES)
    assert (january(closed), closed.outcome()) == (("closed", 1), PASS)


def test_a_restatement_is_the_next_revision_and_keeps_the_first(closed):
    set_figures(closed, MOVED)
    closed.records.append(on_period(FIRST, number=2, figures=MOVED, said={"reason": "A cent."}))
    assert (january(closed), closed.outcome()) == (("signing", 1), DUE)
    closed.records.append(on_period(THIRD, at=NOW, number=2, figures=MOVED))
    assert (january(closed), closed.outcome()) == (("closed", 2), PASS)
    revisions = closed.decide().periods[0].revisions
    assert [(each.number, each.signatures[-1].approver) for each in revisions][1] == (2, THIRD)
    assert (revisions[0].number, revisions[1].signatures[0].reason) == (1, "A cent.")

    set_figures(closed, FIGURES)
    assert january(closed) == ("restatement_due", 2)


def test_a_new_measure_changes_nothing_and_a_lost_one_does(closed):
    set_figures(closed, FIGURES | {"accounts": hashed("3")})
    assert closed.outcome() == PASS
    set_figures(closed, {"its rows": FIGURES["its rows"]})
    assert closed.outcome() == DUE


def test_a_closed_period_does_not_escape_by_leaving_the_report(closed):
    set_figures(closed, {"its rows": hashed("none")}, periods=[FEBRUARY])
    assert [(each.period, each.state) for each in closed.decide().periods] == [
        (JANUARY, "restatement_due"),
        (FEBRUARY, "open"),
    ]
    del closed.extra["periods"]
    assert closed.outcome() == DUE


def test_a_period_that_was_never_closed_is_gone_with_its_rows(host):
    host.records = [on_period(FIRST)]
    del host.extra["periods"]
    assert host.decide().periods == ()
    assert host.decide().settled.void == (id_of(host.records[0]),)


def test_it_stays_closed_whatever_becomes_of_the_report_its_signatories_or_the_policy(closed):
    closed.set_result(SOURCE, "movement.records", observed=1)
    closed.set_authority(SECOND, roles=[])
    closed.set_policy(signatories={"high": 3})
    closed.records.append(closed.revocation(closed.records[0]))
    assert closed.decide().verdict == "BLOCKED"
    assert january(closed) == ("closed", 1)
    assert len(closed.decide().periods[0].revisions[0].signatures) == 2
    assert closed.decide().settled == closed.extra["settled"]


def test_a_second_close_of_the_same_revision_does_not_take_the_place_of_the_first(closed):
    closed.records += [on_period(name, at=NOW - 2 * HOUR, decision=9) for name in (SECOND, THIRD)]
    assert closed.decide().periods[0].revisions[0].decision == 4


def test_of_two_closes_that_are_found_together_the_earlier_counts(host):
    host.records = [on_period(FIRST, at=NOW - 2 * HOUR), on_period(SECOND, at=NOW)]
    host.records += [on_period(name, at=NOW - MINUTE, decision=9) for name in (SECOND, THIRD)]
    assert host.decide().periods[0].revisions[0].decision == 9


@pytest.mark.parametrize(
    "damage", [list.pop, lambda records: records.append(forged(records.pop())), list.clear]
)
def test_a_lost_signature_is_missed(closed, damage):
    damage(closed.records)
    assert closed.outcome() == ("T4", "NOT_PROVEN", {"RECORD_INVALID"})
    assert closed.decide().settled == closed.extra["settled"]


def test_keys_that_the_registry_does_not_pin_settle_nothing(host):
    host.registry = proven().registry
    host.records = [on_period(FIRST), on_period(SECOND)]
    assert host.decide().settled is None


def test_a_frozen_file_that_is_not_the_signed_one_blocks(closed):
    set_figures(closed, files={FROZEN.path: FROZEN.sha256})
    assert closed.outcome() == PASS
    set_figures(closed, files={FROZEN.path: hashed("edited")})
    assert (january(closed), closed.outcome()) == (("closed", 1), ("T4", "BLOCKED", {"PERIOD_FILE_CHANGED"}))


def test_a_bundle_replays_it_and_rests_on_the_signatories_keys(closed):
    keys = [public_key(SIGNING_KEYS[name]) for name in (SME, FIRST, SECOND)]
    assert verify(closed.seal(), approvers=keys).ok
    assert not verify(closed.seal(), approvers=keys[:2]).ok


def test_readers_of_a_redacted_decision_see_no_signatory(closed):
    assert "synthetic.example" not in redact(closed.decide()).model_dump_json()
