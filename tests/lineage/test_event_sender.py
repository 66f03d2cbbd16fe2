from time import monotonic

import pytest
from openlineage.client import event_v2

from medallion_assets.contracts.faults import ProjectError
from medallion_assets.contracts.lineage_settings import OpenLineageSettings
from medallion_assets.pipelines.lineage import event_sender
from medallion_assets.pipelines.lineage.event_sender import EventSender
from medallion_assets.pipelines.lineage.facets import JobRun, facet
from tests.lineage.receiver import parsed, receiving

PARENT = "6f1c1f0e-6d0b-4a39-9c53-0d8f0c3b7a11"


def event(job="job", **more):
    return JobRun("bank", job, "DATASET", "pipeline", PARENT).event("START", **more)


def send(url, count=20, **settings):
    """The warning, and how many events were known to have arrived."""
    sender = EventSender(OpenLineageSettings(url=url, **settings))
    arrived = []
    for number in range(count):
        sender.send(event(str(number)), on_arrival=lambda: arrived.append(1))
    return sender.finish(), len(arrived)


def test_events_arrive_in_order_with_the_key(receiver, monkeypatch):
    monkeypatch.setenv("OPENLINEAGE_API_KEY", "made-up\n")

    assert send(receiver.url) == (None, 20)
    assert [each["job"]["name"] for each in receiver.take()] == [str(number) for number in range(20)]
    assert set(receiver.requests) == {("/api/v1/lineage", "Bearer made-up")}


@pytest.mark.parametrize(
    ("path", "settings", "posted_to"),
    [
        ("/", {}, "/api/v1/lineage"),
        ("/api/v1/lineage", {}, "/api/v1/lineage"),
        ("/gms", {"endpoint": "/openapi/lineage"}, "/gms/openapi/lineage"),
        ("/events", {"endpoint": ""}, "/events"),
    ],
)
def test_the_endpoint_follows_the_url_once(receiver, monkeypatch, path, settings, posted_to):
    monkeypatch.delenv("OPENLINEAGE_API_KEY", raising=False)
    send(receiver.url + path, 1, **settings)

    assert receiver.requests == [(posted_to, None)]


@pytest.mark.parametrize(("status", "tries"), [(302, 1), (401, 1), (404, 1), (503, 1), (422, 20), (500, 20)])
def test_after_an_error_the_rest_are_tried_only_if_it_may_be_about_one_event(receiver, status, tries):
    receiver.status = status

    warning, arrived = send(receiver.url)

    assert f"answered {status}" in warning
    assert ("OPENLINEAGE_API_KEY" in warning) == (status == 401)
    assert (len(receiver.requests), arrived) == (tries, 0)


def test_a_receiver_that_is_down_is_a_warning():
    with receiving() as gone:
        pass

    assert "ConnectionRefusedError" in send(gone.url)[0]


@pytest.mark.parametrize("delay", [0.1, 60])
def test_a_slow_or_hanging_receiver_is_waited_for_once(receiver, monkeypatch, delay):
    monkeypatch.setattr(event_sender, "PATIENCE_SECONDS", 0.3)
    receiver.delay = delay
    sender = EventSender(OpenLineageSettings(url=receiver.url))

    began = monotonic()
    warnings = []
    for _ in range(20):
        sender.send(*[event()] * 50)
        warnings.append(sender.finish())

    assert monotonic() - began < 3
    assert "kept the run waiting" in warnings[0]
    assert not any(warnings[1:])


def test_a_key_that_is_no_header_is_not_repeated(receiver, monkeypatch):
    monkeypatch.setenv("TOKEN", "made-up\nsecond line")

    warning, arrived = send(receiver.url, api_key_env="TOKEN")

    assert arrived == 0
    assert "made-up" not in warning


@pytest.mark.parametrize(
    "keys",
    [
        {"url": "https://me:hunter2@catalog.example"},
        {"url": "https://catalog.example?key=hunter2"},
        {"url": "catalog.example/hunter2"},
        {"api_key_env": "hunter2"},
    ],
)
def test_a_secret_in_the_settings_is_refused_and_not_repeated(lake, keys):
    lake.write("assay.yaml", {"openlineage": keys})

    with pytest.raises(ProjectError) as refused:
        _ = lake.workspace

    assert "assay.yaml:2" in str(refused.value)
    assert "hunter2" not in str(refused.value)


def test_an_empty_url_is_none():
    assert OpenLineageSettings(url="").url is None


@pytest.mark.parametrize(
    "facets",
    [
        facet("version", version="1"),
        facet("version", datasetVersion=1),
        facet("outputStatistics", rowCount=1),
    ],
)
def test_the_tests_receiver_refuses_what_the_spec_does(facets):
    with pytest.raises((AssertionError, KeyError, TypeError)):
        parsed(event_v2.RunEvent, event(outputs=[{"namespace": "file", "name": "/t", "facets": facets}]))
