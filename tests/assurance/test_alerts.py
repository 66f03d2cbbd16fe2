from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path

import pytest

from medallion_assets.assurance import certify
from medallion_assets.assurance.alerts.announcements import flush
from medallion_assets.assurance.alerts.outbox import Outbox
from resources.errors import UnavailableError
from tests.assurance.bank import ACCOUNTS, DEPOSITS, PAYMENTS, Bank, Webhook, now, standing, webhook_server

pytestmark = pytest.mark.project


@pytest.fixture
def bank(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Bank:
    return Bank.demo(tmp_path / "bank", monkeypatch)


@pytest.fixture
def hook(bank: Bank, monkeypatch: pytest.MonkeyPatch) -> Iterator[Webhook]:
    with webhook_server() as server:
        monkeypatch.setenv("HOOK", server.url)
        bank.write("governance/owners.yaml", "default: {webhook: '${HOOK}'}")
        yield server


def events(alerts: list[dict[str, object]]) -> list[object]:
    return [alert["event"] for alert in alerts]


def test_a_first_decision_that_is_acceptable_alerts_nobody(bank: Bank) -> None:
    bank.certify(DEPOSITS)
    bank.certify(PAYMENTS)
    assert not (bank.root / "alerts").exists()


def test_the_gates_owner_hears_once_of_a_fault_and_once_of_its_end(bank: Bank) -> None:
    for lost in (0, 1, 2, 0, 0):
        bank.observed[ACCOUNTS, "movement.records"] = lost
        bank.certify()
        flush(bank.workspace)
    worse, better = bank.alerts("core_banking")
    assert events([worse, better]) == ["worsened", "recovered"]
    assert "movement.records on landing_to_accounts_bronze" in worse["text"]
    assert bank.alerts("finance") == []


def test_a_breach_alerts_though_the_product_is_blocked_already(bank: Bank) -> None:
    bank.observed[ACCOUNTS, "movement.records"] = 1
    bank.certify()
    for late in (5, 500):
        bank.observed[ACCOUNTS, "operations.freshness"] = late
        bank.certify()
    assert events(bank.alerts("core_banking")) == ["worsened", "slo_breach"]


def test_an_exception_that_runs_out_blocks_once_and_alerts_once(bank: Bank, hook: Webhook, clock) -> None:
    next((bank.root / "governance/records").glob("exception-*")).unlink()
    where = ("--check", "structure.quarantine", "--gate", "landing_to_transactions_bronze", "--bound", 4)
    bank.assay("exception", PAYMENTS, *where, "--reason", "r", "--remediation", "m", "--for", "1h", "--yes")
    assert standing(bank.certify(PAYMENTS)) == "T2 CONDITIONAL"
    clock.advance(hours=1)
    assert bank.due(PAYMENTS) == {"deadline"}
    assert standing(bank.certify(PAYMENTS)) == "T1 BLOCKED"
    assert bank.due(PAYMENTS) == set()
    assert [(alert["owner"], alert["verdict"]) for alert in hook.received] == [("team:payments", "BLOCKED")]


@pytest.mark.parametrize("status", [500, 302])
def test_a_route_that_is_down_loses_nothing_and_keeps_the_order(
    bank: Bank, hook: Webhook, status: int
) -> None:
    hook.status = status
    for lost in (1, 0):
        bank.observed[ACCOUNTS, "movement.records"] = lost
        bank.certify()
    assert bank.due() == set()
    hook.status = 200
    first, _ = Outbox(bank.workspace).waiting()
    assert len(flush(bank.workspace, first.attempts[-1].at + timedelta(seconds=1))) == 2
    assert flush(bank.workspace, now() + timedelta(minutes=1)) == []
    assert events(hook.received) == ["worsened", "recovered"]
    attempts = Outbox(bank.workspace).sent(first.id).attempts
    assert (attempts[0].error, attempts[-1].error) == (f"the webhook answered {status}", "")


def test_a_webhooks_address_is_written_nowhere(bank: Bank, hook: Webhook) -> None:
    hook.shutdown()
    hook.server_close()
    with pytest.raises(UnavailableError, match="could not be reached") as raised:
        bank.assay("incident", "drill", DEPOSITS)
    bank.certify()
    assert "secret-token" not in str(raised.value)
    assert not [path for path, content in bank.files().items() if b"secret-token" in (content or b"")]


def test_the_file_gets_an_alert_once_while_the_webhook_is_retried(bank: Bank, hook: Webhook) -> None:
    bank.write("governance/owners.yaml", "default: {webhook: '${HOOK}', file: alerts/all.jsonl}")
    hook.status = 503
    bank.observed[ACCOUNTS, "movement.records"] = 1
    bank.certify()
    flush(bank.workspace, now() + timedelta(minutes=1))
    assert (hook.calls, len(bank.alerts("all"))) == (2, 1)


def test_an_alert_that_a_crash_cut_off_is_raised_at_the_next_tick(
    bank: Bank, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(certify, "announce", lambda *_: None)
    bank.observed[ACCOUNTS, "movement.records"] = 1
    bank.certify()
    flush(bank.workspace)
    flush(bank.workspace)
    assert events(bank.alerts("core_banking")) == ["worsened"]


def test_an_alert_goes_to_a_person_but_does_not_name_them(bank: Bank) -> None:
    bank.edit("datasets/accounts.yaml", "team:core_banking", "owner@bank.example")
    bank.write("governance/owners.yaml", "owners: {owner@bank.example: {file: alerts/own.jsonl}}")
    bank.observed[ACCOUNTS, "movement.records"] = 1
    bank.certify()
    (alert,) = bank.alerts("own")
    assert "bank.example" not in str(alert)
