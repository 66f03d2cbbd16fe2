import json
from pathlib import Path

import pytest

from medallion_assets.demo import SCENARIOS
from resources.errors import UsageError
from tests.assurance.bank import ACCOUNTS, DEPOSITS, PAYMENTS, Bank, codes, standing

pytestmark = pytest.mark.project


@pytest.fixture
def bank(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Bank:
    return Bank.demo(tmp_path / "bank", monkeypatch)


@pytest.fixture
def unapproved(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Bank:
    return Bank.demo(tmp_path / "bank", monkeypatch, SCENARIOS["missing-approval"])


EXCEPTION = ("exception", DEPOSITS, "--reason", "Bad rows", "--remediation", "Resend", "--yes")
QUARANTINE = ("--check", "structure.quarantine")
GATE = ("--gate", "landing_to_accounts_bronze")


def test_register_says_what_changed(bank: Bank) -> None:
    assert "Nothing changed" in bank.assay("register")
    bank.edit("products/deposits_report.yaml", "criticality: high", "criticality: low")
    assert codes(bank.certify()) == {("REGISTRY_MISMATCH", "registration.registry")}
    assert json.loads(bank.assay("register", "--json"))["changes"] == [f"{DEPOSITS}: changed criticality"]
    assert standing(bank.certify()) == "T3 PASS"


def test_with_a_trust_root_only_its_signature_registers(
    bank: Bank, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    root, other = tmp_path / "root.pem", tmp_path / "other.pem"
    bank.assay("keygen", "other", "--root", "--out", other)
    monkeypatch.setenv(*bank.assay("keygen", "root", "--root", "--out", root).splitlines()[-1].split("="))
    untrusted = {("REGISTRY_UNTRUSTED", "registration.registry")}
    assert codes(bank.certify()) == untrusted
    bank.assay("register", "--key", other, "--yes")
    assert codes(bank.certify()) == untrusted
    assert "role:synthetic_policy_authority" in bank.assay("register", "--key", root, "--yes")
    bank.assay("register")
    decision = bank.certify()
    assert (standing(decision), decision.labels[0]) == ("T3 PASS", "ROOT-ATTESTED")
    bank.assay("keygen", "role:newcomer", "--role", "sme")
    assert "ASSAY_TRUST_ROOT is set" in bank.assay("register")
    assert codes(bank.certify()) == untrusted


@pytest.mark.parametrize("value", ["ed25519:short", "{root}/root.pub"])
def test_an_unusable_trust_root_proves_nothing(
    bank: Bank, monkeypatch: pytest.MonkeyPatch, value: str
) -> None:
    bank.write("root.pub", "ed25519:" + "0" * 64)
    monkeypatch.setenv("ASSAY_TRUST_ROOT", value.format(root=bank.root))
    decision = bank.certify()
    assert standing(decision) == "T0 NOT_PROVEN"
    assert "ASSAY_TRUST_ROOT" in decision.findings[0].message


def test_a_new_key_with_a_passphrase_takes_a_product_from_t2_to_t3(
    unapproved: Bank, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    bank, key = unapproved, tmp_path / "expert.pem"
    assert standing(bank.certify()) == "T2 NOT_PROVEN"
    monkeypatch.setenv("ASSAY_KEY_PASSPHRASE", "a long phrase")
    bank.assay("keygen", "role:expert", "--role", "sme", "--domain", "deposits", "--out", key, "--passphrase")
    bank.assay("register")
    shown = bank.assay("approve", "deposits@2", "--key", key, typed="y\n")
    decision = bank.certify()
    assert standing(decision) == "T3 PASS"
    assert "sum(a.balance)" in shown
    assert decision.metric_contract_hash in shown
    monkeypatch.setenv("ASSAY_KEY_PASSPHRASE", "another")
    with pytest.raises(UsageError, match="does not open"):
        bank.assay("approve", "deposits@2", "--key", key, "--yes")


@pytest.mark.parametrize("typed", ["n\n", ""])
def test_nothing_is_signed_without_a_yes(unapproved: Bank, typed: str) -> None:
    before = unapproved.files()
    with pytest.raises(UsageError, match="Nothing was signed"):
        unapproved.assay("approve", DEPOSITS, typed=typed)
    assert unapproved.files() == before


def test_an_edit_to_the_contract_needs_a_new_approval(bank: Bank) -> None:
    bank.edit("metrics/deposits.yaml", "version: 2", "version: 2\ntolerance: 100")
    assert codes(bank.certify()) == {("APPROVAL_MISMATCH", "governance.approval")}
    bank.assay("approve", "deposits", "--yes")
    assert standing(bank.certify()) == "T3 PASS"


@pytest.mark.parametrize(
    ("options", "refusal"),
    [
        (("--role", "sme", "--kind", "agent"), "only a human"),
        (("--role", "owner"), "does not have the role sme"),
        (("--role", "sme", "--domain", "loans"), "is for the domain loans"),
        (("--root",), "not listed"),
    ],
)
def test_a_key_that_could_not_count_is_refused(
    bank: Bank, tmp_path: Path, options: tuple[str, ...], refusal: str
) -> None:
    bank.assay("keygen", "role:other", *options, "--out", tmp_path / "key.pem")
    with pytest.raises(UsageError, match=refusal):
        bank.assay("approve", "deposits@2", "--key", tmp_path / "key.pem", "--yes")


@pytest.mark.parametrize(
    "text", ["# Reviewed.\n", "# Reviewed.\nauthorities: []\n", "# Reviewed.\nauthorities:\n- ENTRY"]
)
def test_keygen_keeps_comments_and_entries(bank: Bank, text: str) -> None:
    entry = f"{{identity: old, kind: human, public_key: 'ed25519:{'0' * 64}'}}"
    bank.write("governance/authorities.yaml", text.replace("ENTRY", entry))
    bank.assay("keygen", "role:new", "--role", "sme", "--role", "owner")
    assert len(bank.workspace.project.authorities.authorities) == 1 + text.count("ENTRY")
    assert "# Reviewed." in (bank.root / "governance/authorities.yaml").read_text()


def test_keygen_never_writes_over_a_key(bank: Bank) -> None:
    before = bank.files()
    with pytest.raises(UsageError, match="File exists"):
        bank.assay("keygen", "role:synthetic_product_owner")
    assert bank.files() == before


def test_an_exception_takes_its_gate_and_bound_from_the_failure(bank: Bank) -> None:
    bank.observed[ACCOUNTS, "structure.quarantine"] = 3
    assert standing(bank.certify()) == "T1 BLOCKED"
    assert "gate: landing_to_accounts_bronze" in bank.assay(*EXCEPTION, *QUARANTINE)
    assert standing(bank.certify()) == "T3 CONDITIONAL"
    bank.observed[ACCOUNTS, "structure.quarantine"] = 4
    assert ("EXCEPTION_EXCEEDED", "structure.quarantine") in codes(bank.certify())


@pytest.mark.parametrize(
    ("options", "refusal"),
    [
        (("--check", "structure.quarantin"), "no check"),
        (("--check", "movement.watermark"), "missing proof"),
        (("--check", "governance.access", *GATE), "once for the product"),
        (QUARANTINE, "Several gates"),
        ((*QUARANTINE, "--gate", "deposits_gold_to_report"), "has no gate"),
        ((*QUARANTINE, *GATE), "no failure"),
        ((*QUARANTINE, *GATE, "--bound", "NaN"), "not a bound"),
        ((*QUARANTINE, *GATE, "--bound", 1, "--for", "91d"), "at most 90d"),
        ((*QUARANTINE, *GATE, "--bound", 1, "--for", "soon"), "can't be read"),
        ((*QUARANTINE, *GATE, "--bound", 1, "--until", "2020-01-01"), "in the future"),
        ((*QUARANTINE, *GATE, "--bound", 1, "--owner", "role:synthetic_policy_authority"), "can't approve"),
    ],
)
def test_an_exception_that_could_not_count_is_refused(
    bank: Bank, options: tuple[object, ...], refusal: str
) -> None:
    with pytest.raises(UsageError, match=refusal):
        bank.assay(*EXCEPTION, *options)


def test_a_revocation_outlasts_its_file(bank: Bank) -> None:
    bank.assay("approve", "deposits@2", "--for", "30d", "--yes")
    bank.assay("revoke", "deposits@2", "--reason", "Under review", "--yes")
    for file in (bank.root / "governance/records").glob("revocation-*"):
        file.unlink()
    assert codes(bank.certify()) == {("APPROVAL_REVOKED", "governance.approval")}


def test_an_exception_is_revoked_by_the_id_that_a_refusal_lists(bank: Bank) -> None:
    with pytest.raises(UsageError, match="In force are") as raised:
        bank.assay("revoke", "?", "--reason", "Mended")
    listed = next(line for line in raised.value.remedy.splitlines() if "exception for" in line)
    bank.assay("revoke", listed.split()[0], "--reason", "Mended", "--yes")
    assert ("EXCEPTION_REVOKED", "structure.quarantine") in codes(bank.certify(PAYMENTS))


def test_an_incident_withholds_the_certificate_until_an_owner_resolves_it(bank: Bank) -> None:
    opened = json.loads(bank.assay("incident", "open", DEPOSITS, "--reason", "Figures in doubt", "--json"))
    assert "Figures in doubt" in bank.alerts("finance")[0]["text"]
    next((bank.root / "governance/records").glob("incident-*")).unlink()
    assert codes(bank.certify()) == {("INCIDENT_OPEN", "assurance.open_incident")}
    with pytest.raises(UsageError, match="not been acknowledged"):
        bank.assay("incident", "resolve", opened["id"], "--yes")
    for step in ("acknowledge", "resolve"):
        bank.assay("incident", step, opened["id"], "--yes")
    assert standing(bank.certify()) == "T3 PASS"
    assert "opened, alerted, acknowledged, resolved" in bank.assay("incident", "list")
    assert json.loads(bank.assay("incident", "list", PAYMENTS, "--json")) == {"incidents": []}
