from datetime import timedelta, timezone

import jsonschema
import pytest
from pydantic import ValidationError

from certification import Policy
from certification.bundles import parse
from certification.schemas import RECORDS, json_schema
from certification.values import digest, document
from tests.certification.simulator import MART, NOW, changed, default_policy, merged, with_verdict


@pytest.mark.parametrize("record", RECORDS)
def test_each_record_has_a_versioned_closed_schema(record):
    schema = json_schema(record)
    jsonschema.Draft202012Validator.check_schema(schema)
    assert schema["properties"]["schema_version"]["const"] == 1
    assert schema["additionalProperties"] is False


def test_a_bundle_fits_its_schema():
    content = document(parse(with_verdict("CONDITIONAL").seal()))
    assert list(jsonschema.Draft202012Validator(json_schema("bundle")).iter_errors(content)) == []


@pytest.mark.parametrize(
    "change",
    [
        {"status": "passed"},
        {"tolerance": 10},
        {"observed": -1},
        {"observed": "NaN"},
        {"observed": "1e999999"},
        {"observed_at": NOW.replace(tzinfo=None)},
        {"artifacts": ["../secret"]},
        {"schema_version": 2},
    ],
)
def test_a_result_can_claim_no_status_and_hold_no_nonsense(host, change):
    with pytest.raises(ValidationError):
        changed(host.results[MART, "fidelity.measures"], **change)


def test_a_time_zone_does_not_change_a_hash(host):
    elsewhere = host.run.started_at.astimezone(timezone(timedelta(hours=5, minutes=45)))
    assert digest(changed(host.run, started_at=elsewhere)) == digest(host.run)


def test_a_key_cannot_be_both_an_agents_and_a_humans(host):
    first = host.authorities.authorities[0]
    with pytest.raises(ValidationError, match="listed twice"):
        changed(host.authorities, authorities=[changed(first, kind="agent"), changed(first, kind="human")])


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"targets": {"low": "T0"}}, "low needs a tier"),
        ({"decision_max_age": "soon"}, "a duration such as"),
        ({"decision_max_age": 24}, "a duration such as"),
        ({"required_gates": []}, "at least 1"),
        ({"checks": {"movement.records": {"tier": "T0"}}}, "T0 can have none"),
        ({"checks": {"movement.records": {"artifacts": []}}}, "at least 1"),
        ({"checks": {"movement.records": {"tolerence": 1}}}, "Extra inputs"),
        ({"checks": {"assurance.routing": {"artifacts": ["run_history"]}}}, "its own artifact kind"),
    ],
)
def test_a_policy_that_would_give_a_tier_away_is_refused(change, complaint):
    with pytest.raises(ValidationError, match=complaint):
        Policy.model_validate(merged(document(default_policy()), change))


def test_an_empty_policy_is_refused():
    with pytest.raises(ValidationError, match="needs a check"):
        changed(default_policy(), checks={})
