import shutil
from datetime import timedelta
from pathlib import Path

import pytest

from certification.decision import Decision
from medallion_assets.assurance.certify import certify, what_if
from medallion_assets.assurance.monitors import record_tick
from resources.errors import UnavailableError
from tests.assurance.bank import ACCOUNTS, DEPOSITS, Bank, now, standing
from tests.lake import on_disk

pytestmark = pytest.mark.project


@pytest.fixture
def bank(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Bank:
    assured = Bank.demo(tmp_path / "bank", monkeypatch)
    assured.tick()
    assured.drill()
    return assured


def lacking(decision: Decision) -> set[str]:
    assert standing(decision) == "T3 PASS"
    return {finding.check for finding in decision.next_tier_needs}


def later(bank: Bank, **delay: int) -> Decision:
    at = now() + timedelta(**delay)
    bank.tick(at)
    return what_if(bank.workspace, DEPOSITS, at)


def test_t4_rests_on_four_artifacts_of_four_kinds(bank: Bank) -> None:
    stored = certify(bank.workspace, DEPOSITS)
    kinds = {one.sha256: one.kind for one in bank.workspace.evidence.bundle(stored).input.artifacts}
    duties = [check for check in stored.decision.checks if check.check.startswith("assurance.")]
    assert standing(stored.decision) == "T4 PASS"
    assert sorted(kinds[check.artifacts[0]] for check in duties) == [
        "incident_record",
        "monitor_results",
        "routing_policy",
        "run_history",
    ]


def test_run_history_that_is_missing_withholds_t4(bank: Bank) -> None:
    shutil.rmtree(on_disk(bank.workspace.storage.ops("audit")))
    assert lacking(bank.certify()) == {"assurance.run_history"}


def test_run_history_goes_stale_except_for_data_that_never_falls_due(bank: Bank) -> None:
    decision = later(bank, days=8)
    assert lacking(decision) == {"assurance.run_history"}
    message = decision.next_tier_needs[0].message
    assert ACCOUNTS in message
    assert "branches" not in message


def test_monitoring_needs_a_result_from_every_sensor(bank: Bank) -> None:
    shutil.rmtree(on_disk(bank.workspace.storage.ops("monitors")))
    record_tick(bank.workspace, "recertification", now())
    assert lacking(bank.certify()) == {"assurance.monitoring"}


def test_monitoring_goes_stale(bank: Bank) -> None:
    assert lacking(what_if(bank.workspace, DEPOSITS, now() + timedelta(minutes=16))) == {
        "assurance.monitoring"
    }


def test_the_built_in_file_is_no_routing_policy(bank: Bank) -> None:
    (bank.root / "governance/owners.yaml").unlink()
    assert lacking(bank.certify()) == {"assurance.routing"}


def test_a_route_stops_counting_when_an_alert_is_stuck_on_it(bank: Bank) -> None:
    bank.edit("governance/owners.yaml", "alerts/finance.jsonl", "datasets")
    with pytest.raises(UnavailableError, match="could not be written"):
        bank.assay("incident", "drill", DEPOSITS)
    assert standing(later(bank, minutes=5)) == "T4 PASS"
    assert lacking(later(bank, minutes=16)) == {"assurance.routing"}


def test_a_drill_needs_every_step(bank: Bank) -> None:
    for record in (bank.root / "governance/records").glob("incident-*"):
        record.unlink()
    for step in ("drill", "acknowledge", "resolve"):
        assert lacking(bank.certify()) == {"assurance.incident", "assurance.exercise"}
        bank.assay("incident", step, DEPOSITS, *([] if step == "drill" else ["--yes"]))
    assert standing(bank.certify()) == "T4 PASS"


def test_a_drill_whose_alert_never_arrived_proves_nothing(bank: Bank) -> None:
    shutil.rmtree(on_disk(bank.workspace.storage.ops("alerts") / "sent"))
    assert lacking(bank.certify()) == {"assurance.incident"}


def test_a_drill_goes_stale(bank: Bank) -> None:
    assert "assurance.incident" not in lacking(later(bank, days=179))
    assert "assurance.incident" in lacking(later(bank, days=181))
