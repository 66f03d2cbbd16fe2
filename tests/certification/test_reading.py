"""Triggers, the narrative, the diff and the redacted projection."""

import json

import pytest

from certification.bundles import parse
from certification.difference import diff
from certification.narrative import explain
from certification.records import TriggerKind
from certification.redaction import pseudonym, redact, redact_bundle, redact_text
from certification.triggers import compare, describe
from tests.certification.simulator import DAY, HOUR, MART, NOW, SME, SOURCE, changed, with_verdict


def test_each_difference_between_fingerprints_is_one_typed_trigger():
    before = {TriggerKind.SCHEMA: {"kept": "1", "altered": "1"}, TriggerKind.INCIDENT: {"late": "open"}}
    after = {TriggerKind.SCHEMA: {"kept": "1", "altered": "2"}, TriggerKind.SLO_BREACH: {"accounts": "late"}}
    assert [describe(trigger) for trigger in compare(before, after, NOW)] == [
        "schema: altered changed",
        "slo breach: accounts is new",
        "incident: late is gone",
    ]


def test_the_narrative_gives_the_verdict_the_weakest_gate_and_who_should_do_what():
    text = explain(with_verdict("BLOCKED").decide(), NOW)
    assert text.startswith("deposits_report: T1 (registered), BLOCKED.")
    assert "accounts_bronze: T1 BLOCKED  (the weakest gate)" in text
    assert "movement.records: failed, 1 against a tolerance of 0" in text
    assert "For team:ingestion: Find what changed the Bronze table" in text
    assert "Metric contract deposits@2" in text


def test_the_narrative_of_a_lapsed_decision_says_expired(host):
    text = explain(host.decide(), NOW + DAY)
    assert "EXPIRED" in text.splitlines()[0]
    assert "It was decided PASS" in text


def test_a_diff_holds_what_changed_and_nothing_else():
    host = with_verdict("PASS")
    passing = host.decide()
    assert diff(passing, host.decide(NOW + HOUR)) == ()
    changes = diff(passing, with_verdict("BLOCKED").decide())
    assert [(change.aspect, change.subject, change.before, change.after) for change in changes] == [
        ("decision", "tier", "T4", "T1"),
        ("decision", "verdict", "PASS", "BLOCKED"),
        ("gate", SOURCE, "T4 PASS", "T1 BLOCKED"),
        ("finding", f"CHECK_FAILED movement.records on {SOURCE}", None, "BLOCKED"),
        ("check", f"movement.records on {SOURCE}", "passed, 0 of 0 allowed", "failed, 1 of 0 allowed"),
    ]


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("Can't read /srv/bank data/landing/a.csv: gone", "Can't read …/a.csv: gone"),
        (r"Can't read C:\Users\someone\a.csv", "Can't read …/a.csv"),
        ("Posting to https://hooks.example/T0/secret failed", "Posting to [address] failed"),
        ("Failed: select iban\nfrom accounts", "Failed: [query]"),
        (f"Ask {SME}.", f"Ask {pseudonym(SME)}."),
    ],
)
def test_redaction_removes_paths_addresses_queries_and_people(text, shown):
    assert redact_text(text) == shown
    assert redact_text(shown) == shown


@pytest.mark.parametrize(
    "text", ["reports/deposits/{audience}.xlsx", "deposits@2", "3 / 4 rows", "Please select one.", "a->b.c"]
)
def test_redaction_leaves_ordinary_text_alone(text):
    assert redact_text(text) == text


def test_the_projection_changes_nothing_but_identities_in_a_clean_decision():
    decision = with_verdict("BLOCKED").decide()
    shown = redact(decision)
    assert shown.approval.record.approver == pseudonym(SME) != SME
    assert changed(shown, approval=decision.approval) == decision
    assert redact(shown) == shown


def test_no_person_path_or_query_survives_in_the_projection(host):
    host.quarantine(owner="Synthetic Custodian", reason="Synthetic Custodian is away.")
    host.set_result(MART, "fidelity.measures", observed=None, cause="/srv/lake/t: SELECT iban FROM t")
    bundle = parse(host.seal())
    for shown in (json.dumps(redact_bundle(bundle)), explain(redact(bundle.decision), NOW)):
        assert "team:analytics" in shown
        assert [word for word in ("synthetic.example", "Custodian", "/srv", "iban") if word in shown] == []
