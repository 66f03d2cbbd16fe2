import pytest

from tests.certification.simulator import AGENT, DAY, HOUR, NOW, SME, forged, proven

REAL = {"id": "late-delivery", "drill": False, "at": NOW - HOUR}


@pytest.mark.parametrize("event", range(3))
def test_t4_needs_every_event_of_an_exercise(event):
    host = proven("critical")
    del host.drill[event]
    assert host.outcome() == ("T3", "NOT_PROVEN", {"INCIDENT_UNEXERCISED"})


@pytest.mark.parametrize(
    "change", [{"signer": AGENT}, {"signer": SME}, {"at": NOW + HOUR}, {"product": "other"}]
)
def test_only_an_owner_of_this_product_completes_a_drill(change):
    host = proven("critical")
    host.drill[2] = host.incident("resolved", **change)
    assert host.outcome() == ("T3", "NOT_PROVEN", {"INCIDENT_UNEXERCISED"})


def test_an_open_incident_is_not_proven_until_an_owner_resolves_it(host):
    host.records = [host.incident("opened", **REAL), host.incident("resolved", AGENT, **REAL)]
    assert host.outcome() == ("T1", "NOT_PROVEN", {"INCIDENT_OPEN"})
    host.records.append(host.incident("resolved", **REAL))
    assert host.outcome() == ("T4", "PASS", set())


def test_an_earlier_resolution_does_not_close_a_reopened_incident(host):
    host.records = [host.incident("resolved", **REAL), host.incident("opened", **REAL | {"at": NOW})]
    assert host.outcome() == ("T1", "NOT_PROVEN", {"INCIDENT_OPEN"})


def test_a_drill_under_way_is_no_incident(host):
    host.records = [host.incident("opened", id="drill-2")]
    assert host.outcome() == ("T4", "PASS", set())


def test_one_incidents_resolution_does_not_close_another(host):
    other = REAL | {"id": "wrong-total"}
    host.records = [
        host.incident("opened", **REAL),
        host.incident("opened", **other),
        host.incident("resolved", **other),
    ]
    assert host.outcome() == ("T1", "NOT_PROVEN", {"INCIDENT_OPEN"})
    assert ["late-delivery" in finding.message for finding in host.decide().findings] == [True]


def test_a_revoked_resolution_leaves_the_incident_open(host):
    resolution = host.incident("resolved", **REAL)
    host.records = [host.incident("opened", **REAL), resolution, host.revocation(resolution)]
    assert host.outcome() == ("T1", "NOT_PROVEN", {"INCIDENT_OPEN"})


def test_revoking_its_opening_does_not_close_an_incident(host):
    opening = host.incident("opened", **REAL)
    host.records = [opening, host.revocation(opening, AGENT)]
    assert host.outcome() == ("T1", "NOT_PROVEN", {"INCIDENT_OPEN"})


@pytest.mark.parametrize("event", range(3))
def test_a_drill_with_a_revoked_event_does_not_count(event):
    host = proven("critical")
    host.records = [host.revocation(host.drill[event])]
    assert host.outcome() == ("T3", "NOT_PROVEN", {"INCIDENT_UNEXERCISED"})


def test_a_forged_opening_raises_the_alarm_but_starts_no_drill():
    host = proven("critical")
    host.drill[0] = forged(host.drill[0])
    host.records = [forged(host.incident("opened", **REAL))]
    assert host.outcome() == ("T1", "NOT_PROVEN", {"INCIDENT_OPEN", "INCIDENT_UNEXERCISED"})


def test_a_drill_must_be_acknowledged_before_it_is_resolved():
    host = proven("critical")
    host.drill[1] = host.incident("acknowledged", at=NOW - HOUR)
    assert host.outcome() == ("T3", "NOT_PROVEN", {"INCIDENT_UNEXERCISED"})
    host.drill[2] = host.incident("resolved", at=NOW)
    assert host.outcome() == ("T4", "PASS", set())


def test_neither_an_older_drill_nor_one_under_way_undoes_the_last_that_was_resolved():
    host = proven("critical")
    deadlines = host.decide().deadlines
    for event in ("opened", "acknowledged", "resolved"):
        host.records.append(host.incident(event, id="drill-0", at=NOW - 200 * DAY))
    for event in ("opened", "acknowledged"):
        host.records.append(host.incident(event, id="drill-2", at=NOW - HOUR))
    assert host.outcome() == ("T4", "PASS", set())
    assert host.decide().deadlines == deadlines


@pytest.mark.parametrize("last", ["drill-2", "drill-3"])
def test_the_drill_that_was_resolved_last_counts_in_whichever_order_they_are_read(last):
    host = proven("critical")
    for name in ("drill-2", "drill-3"):
        for event in ("opened", "acknowledged"):
            host.records.append(host.incident(event, id=name, at=NOW - 9 * DAY))
        resolved_at = NOW - HOUR if name == last else NOW - 8 * DAY
        host.records.append(host.incident("resolved", id=name, at=resolved_at))
    ends = [each.at for each in host.decide().deadlines if "incident path" in each.reason]
    assert ends == [NOW - HOUR + host.policy.assurance.drill_max_age]


def test_an_open_incident_decides_even_if_it_withholds_only_a_tier_above_the_target(host):
    host.set_policy(assurance={"open_incident_withholds": "T4"})
    host.records = [host.incident("opened", **REAL)]
    assert host.outcome() == ("T3", "NOT_PROVEN", {"INCIDENT_OPEN"})
