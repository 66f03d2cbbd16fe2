import pytest

from tests.certification.simulator import AGENT, HOUR, NOW, SME, proven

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
