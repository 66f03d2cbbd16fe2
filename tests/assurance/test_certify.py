import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import pyarrow as pa
import pytest

from certification import verify
from certification.records import Amounts
from medallion_assets.assurance.certify import certify, what_if
from medallion_assets.assurance.gate_chain import gates_of
from medallion_assets.assurance.pages.publishing import certificate_page
from tests.assurance.bank import ACCOUNTS, DEPOSITS, PAYMENTS, Bank, codes, now, standing
from tests.lake import on_disk

pytestmark = pytest.mark.project


@pytest.fixture
def bank(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Bank:
    return Bank.demo(tmp_path / "bank", monkeypatch)


MINIMAL = """
contract: {source_id: orders, landing_path: landing/orders}
target: {stage: bronze}
---
contract: {format: table, table_options: {source_table: main.default.orders_bronze}}
target: {stage: silver}
---
semantic_spec:
  name: totals
  source_table: main.default.orders_silver
  measures: [{name: orders, expression: count(*)}]
"""
PRODUCT = """
product: totals
purpose: Orders
owner: team:sales
mart: main.default.totals_gold
consumer: {path: reports/totals.csv}
"""


@pytest.fixture
def minimal(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Bank:
    project = Bank(tmp_path / "shop", monkeypatch)
    project.write("datasets/orders.yaml", MINIMAL)
    project.write("products/totals.yaml", PRODUCT)
    project.build()
    return project


def test_a_minimal_project_is_not_proven_until_it_is_registered(minimal: Bank) -> None:
    assert codes(minimal.certify("totals")) == {("NOT_REGISTERED", "registration.registry")}
    minimal.register()
    decision = minimal.certify("totals")
    assert standing(decision) == "T2 PASS"
    assert {gate.owner for gate in decision.gates} == {"team:sales"}
    assert "governance.ownership" in {finding.check for finding in decision.next_tier_needs}


def test_tables_of_one_name_get_gate_ids_with_their_schema(minimal: Bank) -> None:
    archive = MINIMAL.partition("---\nsemantic_spec")[0].replace(
        "stage: bronze", "stage: bronze, schema: old"
    )
    minimal.write("datasets/old.yaml", archive.replace("main.default", "main.old"))
    join = (
        "  joins: [{table: main.old.orders_silver AS old, condition: old.id = orders_silver.id}]\n  measures"
    )
    minimal.edit("datasets/orders.yaml", "  measures", join)
    project = minimal.workspace.project
    ids = [gate.id for gate in gates_of(project, project.product("totals"))]
    assert len(set(ids)) == 7
    assert "main__old__orders_silver_to_totals_gold" in ids


def test_the_bank_gets_its_verdicts_in_bundles_that_replay(bank: Bank) -> None:
    for product, expected in ((DEPOSITS, "T3 PASS"), (PAYMENTS, "T2 CONDITIONAL")):
        stored = certify(bank.workspace, product)
        result = verify(on_disk(stored.location).read_bytes())
        assert (standing(stored.decision), result.ok) == (expected, True)
        assert result.adding(*bank.workspace.evidence.audit(result.bundle, stored.sha256)).ok
        assert "SYNTHETIC" in stored.decision.labels
        assert stored.sha256 in on_disk(certificate_page(bank.workspace, product, 1)).read_text()
        assert stored.sha256 in on_disk(certificate_page(bank.workspace, product)).read_text()


def test_a_fault_blocks_its_own_gate_and_names_every_product_behind_it(bank: Bank) -> None:
    bank.observed[ACCOUNTS, "movement.records"] = 1
    decision = bank.certify()
    (finding,) = decision.findings
    assert standing(decision) == "T1 BLOCKED"
    assert (finding.gate, finding.owner) == ("landing_to_accounts_bronze", "team:core_banking")
    assert {DEPOSITS, PAYMENTS} <= set(finding.impact)


def test_a_table_built_from_an_older_input_is_not_proven_and_its_faults_still_block(bank: Bank) -> None:
    workspace = bank.workspace
    workspace.table(workspace.project.datasets[ACCOUNTS]).append_arrow(pa.table({"id": [3]}))
    decision = bank.certify()
    assert standing(decision) == "T1 NOT_PROVEN"
    assert {(one.code, one.gate) for one in decision.findings} == {
        ("EVIDENCE_UNBOUND", "accounts_bronze_to_accounts_silver")
    }
    bank.observed["main.banking.accounts_silver", "structure.keys"] = 1
    assert standing(bank.certify()) == "T1 BLOCKED"


def test_a_new_contract_over_the_same_rows_unbinds_nothing_downstream(bank: Bank) -> None:
    bank.edit("datasets/accounts.yaml", "values: [I, U, D]", "values: [I, U, D, X]")
    bank.register()
    assert standing(bank.certify()) == "T3 PASS"


def test_a_damaged_table_ends_in_a_decision(bank: Bank) -> None:
    bank.certify()
    log = bank.root / "lakehouse/main/banking/accounts_bronze/_delta_log"
    max(log.glob("*.json")).write_text("damaged")
    assert "data_version" in bank.due()
    decision = bank.certify()
    assert standing(decision) == "T0 NOT_PROVEN"
    assert ("INPUT_UNRESOLVED", "registration.input") in codes(decision)
    assert bank.due() == set()


def test_a_marts_balance_stands_on_the_edge_from_its_source(bank: Bank) -> None:
    gates = {gate.id: gate for gate in bank.certify().gates}
    source, joined = gates["accounts_silver_to_deposits_gold"], gates["branches_silver_to_deposits_gold"]
    assert joined.balance is None
    assert Amounts.model_validate_json(bank.workspace.evidence.artifact(source.amounts)).columns


def test_a_bundle_names_the_report_that_it_archived(bank: Bank) -> None:
    bank.write("reports/payments/operations.csv", "figures")
    evidence = bank.workspace.evidence
    artifacts = evidence.bundle(certify(bank.workspace, PAYMENTS)).input.artifacts
    assert [evidence.artifact(one.sha256) for one in artifacts if one.kind == "report"] == [b"figures"]


def test_a_bundle_holds_no_secret_path_or_row_value(bank: Bank, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("STORE_PASSWORD", "open-sesame")
    bank.edit("assay.yaml", "storage:", "engine: {conf: {password: '${STORE_PASSWORD}'}}\nstorage:")
    bank.observed[ACCOUNTS, "movement.records"] = None
    bank.detail = f"{bank.root}/lakehouse refused open-sesame."
    stored = certify(bank.workspace, DEPOSITS)
    assert "lakehouse refused ${STORE_PASSWORD}" in stored.decision.findings[0].message
    for text in (on_disk(stored.location).read_text(), str(bank.alerts("core_banking"))):
        assert "EVIDENCE_UNAVAILABLE" in text
        assert not any(leak in text for leak in ("open-sesame", str(bank.root), "a row value"))


def test_a_what_if_looks_ahead_and_writes_nothing(bank: Bank) -> None:
    before = bank.files()
    assert standing(what_if(bank.workspace, PAYMENTS, now())) == "T2 CONDITIONAL"
    assert not what_if(bank.workspace, PAYMENTS, now() - timedelta(days=1)).verdict.acceptable
    assert standing(what_if(bank.workspace, PAYMENTS, now() + timedelta(days=29))) == "T2 CONDITIONAL"
    assert standing(what_if(bank.workspace, PAYMENTS, now() + timedelta(days=31))) == "T1 BLOCKED"
    assert bank.files() == before


def test_the_host_key_is_private_ignored_by_git_and_kept(bank: Bank) -> None:
    evidence = bank.workspace.evidence
    first, second = (evidence.bundle(certify(bank.workspace, DEPOSITS)) for _ in range(2))
    assert first.host_key == second.host_key
    assert (bank.root / ".keys/host.pem").stat().st_mode & 0o077 == 0
    assert (bank.root / ".keys/.gitignore").read_text() == "*\n"


def test_certifications_at_the_same_time_make_one_chain(bank: Bank) -> None:
    with ThreadPoolExecutor(3) as pool:
        stored = list(pool.map(lambda _: certify(bank.workspace, DEPOSITS), range(3)))
    assert sorted(one.sequence for one in stored) == [1, 2, 3]
    assert len(bank.workspace.evidence.history(DEPOSITS)) == 3


@pytest.mark.parametrize(
    ("file", "expected"),
    [("governance/registry.json", "T0 NOT_PROVEN"), ("governance/records/cut.json", "T2 NOT_PROVEN")],
)
def test_a_governance_file_that_does_not_parse_is_a_gap(bank: Bank, file: str, expected: str) -> None:
    bank.write(file, '{"payload')
    decision = bank.certify()
    assert standing(decision) == expected
    assert any(file in finding.message for finding in decision.findings)


def test_a_moved_project_keeps_its_decision(bank: Bank, tmp_path: Path) -> None:
    bank.certify()
    bank.root = Path(shutil.move(bank.root, tmp_path / "moved [1]"))
    assert bank.due() == set()
    assert standing(bank.certify()) == "T3 PASS"
