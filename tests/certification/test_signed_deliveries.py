"""A delivery of a source with `signoff` counts only with two people's signatures on its name and bytes."""

import pytest

from tests.certification.signing_host import (
    ADJUSTMENT,
    FIRST,
    FIRST_AGAIN,
    SECOND,
    THIRD,
    add_signatories,
    hand_on,
    on_delivery,
)
from tests.certification.simulator import NOW, PASS, SILVER, SME, TICK, forged, hashed, id_of, proven

UNSIGNED = ("T1", "NOT_PROVEN", {"DELIVERY_UNSIGNED"})


@pytest.fixture
def host():
    host = add_signatories(proven("low"))
    host.extra["signoffs"] = [ADJUSTMENT]
    host.records = [on_delivery(FIRST)]
    return host


def test_it_needs_two_people_at_any_criticality_and_the_decision_lists_them(host):
    assert host.outcome() == UNSIGNED
    assert [gate.tier for gate in host.decide().gates] == ["T1", "T4", "T4", "T4"]
    assert host.decide().settled is None

    host.records.append(on_delivery(SECOND, approved_at=NOW))
    assert host.outcome() == PASS
    [delivery] = host.decide().signoffs
    assert (delivery.file, delivery.rows) == ("manual.csv", 2)
    assert [each.approver for each in delivery.signatures] == [FIRST, SECOND]
    assert set(host.decide().settled.admitting) == set(map(id_of, host.records))


@pytest.mark.parametrize(
    "second",
    [
        lambda: on_delivery(FIRST_AGAIN),
        lambda: on_delivery(SME),
        lambda: forged(on_delivery(SECOND)),
        lambda: on_delivery(SECOND, approved_at=NOW + TICK),
        lambda: on_delivery(SECOND, sha256=hashed("edited")),
        lambda: on_delivery(SECOND, file="another.csv"),
        lambda: on_delivery(SECOND, dataset=SILVER),
    ],
)
def test_a_flawed_second_signature_counts_for_nothing(host, second):
    host.records.append(second())
    assert host.outcome() == UNSIGNED


def test_a_signature_outlasts_its_signer_but_not_its_revocation_or_damage(host):
    host.records.append(on_delivery(SECOND))
    hand_on(host)
    host.set_authority(SECOND, roles=[])
    assert host.outcome() == PASS

    host.records = [on_delivery(FIRST), forged(on_delivery(SECOND))]
    assert host.outcome() == UNSIGNED
    host.records = [on_delivery(FIRST), on_delivery(SECOND), host.revocation(on_delivery(SECOND))]
    assert host.outcome() == UNSIGNED
    assert host.decide().settled == host.extra["settled"]
    host.records.append(on_delivery(THIRD))
    assert host.outcome() == PASS
