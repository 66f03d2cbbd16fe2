from datetime import timedelta
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import DeltaTable, Field

import fixtures
from medallion_assets.assurance.certify import certify
from medallion_assets.assurance.monitors import TICKS_KEPT, recent_ticks
from medallion_assets.assurance.recertification import due
from resources import revision
from resources.ops.audit import AuditEntry
from resources.ops.tracker import TrackerEntry
from tests.assurance.bank import ACCOUNTS, DEPOSITS, PAYMENTS, Bank, now, standing
from tests.lake import on_disk

pytestmark = pytest.mark.project
PRODUCT = "products/deposits_report.yaml"


@pytest.fixture(scope="module")
def certified(tmp_path_factory: pytest.TempPathFactory) -> Path:
    with pytest.MonkeyPatch.context() as patch:
        bank = Bank.demo(tmp_path_factory.mktemp("certified"), patch)
        bank.certify(DEPOSITS)
        bank.certify(PAYMENTS)
    return bank.root


@pytest.fixture
def bank(certified: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Bank:
    return Bank.copy_of(certified, tmp_path / "bank", monkeypatch)


def settles(bank: Bank, *kinds: str) -> None:
    """The change reopens the decision, the next one records why, and then nothing is due."""
    assert bank.due() == set(kinds)
    assert {trigger.kind.value for trigger in bank.certify().triggers} == set(kinds)
    assert bank.due() == set()


def test_with_no_change_nothing_is_due_and_nothing_is_written(bank: Bank) -> None:
    bank.edit(PRODUCT, "# After a change", "# A comment changes nothing")
    before = bank.files()
    assert due(bank.workspace, now() + timedelta(hours=23)) == {}
    assert bank.files() == before


def test_a_product_with_no_decision_is_due_once_it_is_registered_or_built(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    fixtures.create(tmp_path, now().date())
    new = Bank(tmp_path, monkeypatch)
    assert new.due() == set()
    new.register()
    assert new.due() == {"lineage"}
    (tmp_path / "governance/registry.json").unlink()
    new.build()
    assert new.due() == {"lineage"}


@pytest.mark.parametrize(
    ("file", "old", "new", "kinds"),
    [
        ("datasets/accounts.yaml", "op = 'D'", "op IN ('D', 'X')", ["code"]),
        ("datasets/accounts.yaml", 'by: "07:00"', 'by: "08:00"', ["configuration"]),
        ("datasets/accounts.yaml", "team:core_banking", "team:payments", ["owner"]),
        ("datasets/deposits.yaml", "sum(a.balance)", "sum(abs(a.balance))", ["semantic_model"]),
        ("metrics/deposits.yaml", "'current', ", "", ["metric_contract"]),
        ("metrics/deposits.yaml", "label: Balance", "label: Total", ["metric_contract", "semantic_model"]),
        (PRODUCT, "'north'", "'south'", ["security"]),
        (PRODUCT, "confidential", "internal", ["security"]),
        (PRODUCT, "retention: 7y", "retention: 8y", ["configuration"]),
        (PRODUCT, "team:data_office", "team:risk", ["owner"]),
        (
            "governance/owners.yaml",
            "  team:finance: {file: alerts/finance.jsonl}\n",
            "",
            ["owner", "monitoring"],
        ),
        ("governance/authorities.yaml", "domain: deposits", "domain: loans", ["security"]),
        ("assay.yaml", "10y", "9y", ["configuration"]),
    ],
)
def test_an_edit_gives_its_kind_of_trigger(
    bank: Bank, file: str, old: str, new: str, kinds: list[str]
) -> None:
    bank.edit(file, old, new)
    settles(bank, *kinds)


@pytest.mark.parametrize(
    ("policy", "kind"),
    [("decision_max_age: 12h", "policy"), ("source_revisions: {crm: r2}", "source_revision")],
)
def test_the_policy_gives_triggers_and_so_does_registering_it(bank: Bank, policy: str, kind: str) -> None:
    bank.write("governance/policy.yaml", policy)
    settles(bank, kind)
    bank.register()
    settles(bank, "lineage")


def test_a_new_input_changes_the_lineage(bank: Bank) -> None:
    bank.edit("datasets/deposits.yaml", "branches_silver AS", "branches_bronze AS")
    assert "lineage" in bank.due()


def test_a_change_leaves_other_products_alone(bank: Bank) -> None:
    bank.edit("datasets/payments.yaml", "'fee'", "'card'")
    assert set(due(bank.workspace, now())) == {PAYMENTS}


def test_an_upgraded_package_is_a_trigger(bank: Bank, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(revision.metadata, "version", lambda _: "99")
    settles(bank, "packages")


def test_a_write_from_outside_is_a_trigger(bank: Bank) -> None:
    table = bank.workspace.table(bank.workspace.project.datasets[ACCOUNTS])
    table.append_arrow(pa.table({"id": [3]}))
    settles(bank, "data_version")
    DeltaTable(on_disk(table.location)).alter.add_columns([Field("note", "string")])
    settles(bank, "data_version", "schema")


def test_signed_records_are_triggers(bank: Bank) -> None:
    bank.assay("revoke", "deposits@2", "--reason", "Under review", "--yes")
    settles(bank, "approval")
    bank.assay("incident", "open", DEPOSITS, "--reason", "Figures in doubt")
    settles(bank, "incident")
    next((bank.root / "governance/records").glob("exception-*")).unlink()
    assert (bank.due(DEPOSITS), bank.due(PAYMENTS)) == (set(), {"exception"})


def test_a_deadline_is_a_trigger(bank: Bank) -> None:
    until = bank.workspace.evidence.find(DEPOSITS).decision.valid_until
    assert bank.due(at=until - timedelta(seconds=1)) == set()
    assert bank.due(at=until) == {"deadline"}


def test_lateness_fires_once_however_it_grows_and_again_past_an_exceptions_bound(bank: Bank) -> None:
    bank.observed[ACCOUNTS, "operations.freshness"] = 10
    settles(bank, "slo_breach")
    reasons = ("--reason", "An outage", "--remediation", "Wait")
    bank.assay("exception", DEPOSITS, "--check", "operations.freshness", "--bound", 3600, *reasons, "--yes")
    settles(bank, "exception")
    bank.observed[ACCOUNTS, "operations.freshness"] = 3600
    assert bank.due() == set()
    bank.observed[ACCOUNTS, "operations.freshness"] = 3601
    settles(bank, "slo_breach")


@pytest.mark.parametrize(("rebuild", "kind"), [(False, "failed_run"), (True, "failed_backfill")])
def test_a_failure_is_a_trigger(bank: Bank, rebuild: bool, kind: str) -> None:
    events = [
        AuditEntry(dataset=ACCOUNTS, run_id="r", event=e, rebuild=rebuild) for e in ("started", "failed")
    ]
    bank.workspace.ops.audit.append(events)
    bank.observed[ACCOUNTS, "operations.recovery"] = 1
    settles(bank, kind)


def test_a_delivery_of_unusual_size_is_a_trigger(bank: Bank) -> None:
    def deliver(*sizes: int) -> None:
        bank.workspace.ops.tracker.append(
            [
                TrackerEntry(
                    dataset=ACCOUNTS,
                    run_id="r",
                    status="loaded",
                    file=f"{n}.csv",
                    sha256="",
                    delivery_id=str(n),
                    rows_read=n,
                )
                for n in sizes
            ]
        )

    deliver(100, 110, 90, 140)
    assert bank.due() == set()
    deliver(20)
    settles(bank, "anomaly")


def test_monitoring_is_a_trigger_when_it_turns_and_not_at_each_tick(bank: Bank) -> None:
    bank.tick()
    settles(bank, "monitoring")
    for _ in range(TICKS_KEPT + 1):
        bank.tick()
    assert bank.due() == set()
    assert len(recent_ticks(bank.workspace)["landing"]) == TICKS_KEPT
    assert bank.due(at=now() + timedelta(minutes=16)) == {"monitoring"}


def test_a_lost_bundle_is_replaced_by_one_new_decision(bank: Bank) -> None:
    on_disk(bank.workspace.evidence.find(DEPOSITS).location).unlink()
    settles(bank, "incident")


def test_the_sensors_triggers_are_stored_with_the_decision(bank: Bank) -> None:
    triggers = due(bank.workspace, now() + timedelta(days=1))[DEPOSITS]
    decision = certify(bank.workspace, DEPOSITS, triggers).decision
    assert (standing(decision), decision.triggers) == ("T3 PASS", triggers)
