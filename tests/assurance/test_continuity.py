"""The ops tables, the evidence, the host key and the lakehouse vouch for each other."""

import json
import shutil

import pyarrow as pa
import pytest

from medallion_assets.contracts.base import digest
from resources.errors import UsageError
from resources.ops.audit import AuditEntry
from resources.ops.ops_table import OpsTable
from resources.ops.tracker import TrackerEntry
from tests.assurance.bank import ACCOUNTS, DEPOSITS, Bank, codes, standing
from tests.lake import assay

pytestmark = pytest.mark.project

UNRESOLVED = {("INPUT_UNRESOLVED", "registration.input")}


@pytest.fixture
def bank(tmp_path, monkeypatch):
    """With a rejected file in its tracker, and two decisions."""
    bank = Bank.demo(tmp_path / "bank", monkeypatch)
    rejected = TrackerEntry(dataset=ACCOUNTS, run_id="run", status="rejected", file="a.csv", sha256="0")
    bank.workspace.ops.tracker.record([rejected])
    bank.certify()
    assert standing(bank.certify()) == "T3 PASS"
    return bank


def note_codes(decision):
    return {note.code for note in decision.notes}


def rewrite(table, change):
    rows = table.table.snapshot().arrow()
    table.table.overwrite_arrow(pa.Table.from_pylist(change(rows.to_pylist()), rows.schema))


def delete_the_audit_table(bank):
    shutil.rmtree(bank.root / "lakehouse/_ops/audit")


def delete_the_rejected_row(bank):
    rewrite(bank.workspace.ops.tracker, lambda rows: [])


def edit_an_audit_row(bank):
    rewrite(bank.workspace.ops.audit, lambda rows: [row | {"run_id": "another"} for row in rows])


def delete_the_audit_table_and_the_witness(bank):
    delete_the_audit_table(bank)
    shutil.rmtree(bank.root / "lakehouse/_witness")


def delete_the_audit_table_and_the_evidence(bank):
    delete_the_audit_table(bank)
    shutil.rmtree(bank.root / "evidence")


@pytest.mark.parametrize(
    "damage",
    [
        delete_the_audit_table,
        delete_the_rejected_row,
        edit_an_audit_row,
        delete_the_audit_table_and_the_witness,
        delete_the_audit_table_and_the_evidence,
    ],
)
def test_lost_entries_of_an_ops_table_are_not_proven_until_they_are_back(bank, tmp_path, damage):
    backup = shutil.copytree(bank.root / "lakehouse/_ops", tmp_path / "backup")
    damage(bank)
    assert bank.due()
    assert codes(bank.certify()) == UNRESOLVED

    # Neither new entries nor another decision mend it.
    bank.workspace.ops.audit.log(AuditEntry(dataset=ACCOUNTS, run_id="later", event="succeeded"))
    assert codes(bank.certify()) == UNRESOLVED
    assert bank.due() == set()

    shutil.rmtree(bank.root / "lakehouse/_ops")
    shutil.copytree(backup, bank.root / "lakehouse/_ops")
    # The entry of the later run went with the restore, if a decision had seen it.
    is_all_back = damage is not delete_the_rejected_row
    assert (standing(bank.certify()) == "T3 PASS") is is_all_back


def test_an_owner_can_answer_for_entries_that_cannot_be_restored(bank):
    bank.drill()
    delete_the_audit_table(bank)
    assert f"assay incident open {DEPOSITS}" in bank.certify().findings[0].message
    bank.drill()
    assert codes(bank.certify()) == UNRESOLVED

    bank.assay("incident", "open", DEPOSITS, "--reason", "The audit table was dropped")
    bank.assay("incident", "acknowledge", DEPOSITS, "--yes")
    bank.assay("incident", "resolve", DEPOSITS, "--yes")
    decision = bank.certify()
    assert (standing(decision), note_codes(decision)) == ("T3 PASS", {"RECORDS_LOST"})
    assert bank.due() == set()


@pytest.mark.parametrize("also", [None, "lakehouse/_witness"])
def test_after_the_evidence_is_deleted_the_break_is_noted_and_the_numbers_go_on(bank, also):
    pages = {page: page.read_bytes() for page in (bank.root / "reports/certificates" / DEPOSITS).iterdir()}
    shutil.rmtree(bank.root / "evidence")
    if also:
        shutil.rmtree(bank.root / also)
    assert note_codes(bank.certify()) == {"EVIDENCE_LOST"}
    after_the_break = bank.workspace.evidence.latest(DEPOSITS)
    assert after_the_break.sequence == 3
    assert {page: page.read_bytes() for page in pages} == pages
    assert "Decision 2 is no longer in the evidence folder" in assay("diff", DEPOSITS, "-C", bank.root).out

    evidence = ("--evidence", bank.root / "evidence")
    verified = assay("verify", after_the_break.location, *evidence)
    assert (verified.code, "the decision before number 3 is gone" in verified.out) == (1, True)
    assert note_codes(bank.certify()) == set()
    verified = assay("verify", bank.workspace.evidence.latest(DEPOSITS).location, *evidence)
    assert (verified.code, "decisions before number 3 were lost" in verified.out) == (0, True)


def test_before_the_next_run_the_readers_say_that_the_evidence_is_gone(bank):
    shutil.rmtree(bank.root / "evidence")
    loss = f"Decision 2 about {DEPOSITS} is no longer in the evidence folder"
    status = assay("status", "--json", "-C", bank.root)
    assert (status.code, loss in status.out) == (1, True)
    assert loss in assay("explain", DEPOSITS, "-C", bank.root).err
    assert loss in (bank.root / f"reports/certificates/{DEPOSITS}.html").read_text()


def test_status_says_that_an_ops_table_has_lost_entries(bank):
    delete_the_rejected_row(bank)
    status = assay("status", "--json", "-C", bank.root)
    assert (status.code, f"ops.tracker of {ACCOUNTS} has lost entries" in status.out) == (1, True)


def test_taking_away_the_last_decision_does_not_bring_back_the_one_before(bank):
    bank.observed[ACCOUNTS, "movement.records"] = 1
    bank.certify()
    del bank.observed[ACCOUNTS, "movement.records"]
    blocked = bank.workspace.evidence.latest(DEPOSITS)
    for file in (bank.root / "evidence").rglob(f"*{blocked.sha256}*"):
        file.unlink()
    assert bank.due() == {"incident"}
    assert note_codes(bank.certify()) == {"EVIDENCE_LOST"}
    assert bank.workspace.evidence.latest(DEPOSITS).sequence == blocked.sequence + 1


def test_a_revocation_outlasts_its_file_and_the_evidence_folder(bank):
    bank.assay("revoke", "deposits@2", "--reason", "Under review", "--yes")
    next((bank.root / "governance/records").glob("revocation-*")).unlink()
    shutil.rmtree(bank.root / "evidence")
    assert codes(bank.certify()) == {("APPROVAL_REVOKED", "governance.approval")}


def test_a_new_host_key_is_noted_and_shown(bank):
    (bank.root / ".keys/host.pem").unlink()
    assert note_codes(bank.certify()) == {"HOST_KEY_CHANGED"}
    assert "HOST_KEY_CHANGED" in assay("diff", DEPOSITS, "-C", bank.root).out
    bundle = bank.workspace.evidence.latest(DEPOSITS).location
    assert (
        "the host key changed at number 3"
        in assay("verify", bundle, "--evidence", bank.root / "evidence").out
    )


def point_at(bank, folder):
    bank.edit("assay.yaml", "storage:", f"storage:\n  root: {folder}")


@pytest.mark.parametrize("lost", [None, "evidence", "reports"])
def test_another_lakehouse_is_refused_while_the_first_is_there(bank, lost):
    point_at(bank, "second")
    if lost:
        shutil.rmtree(bank.root / lost)
    with pytest.raises(UsageError, match="belong to the lakehouse at"):
        bank.certify()
    said = assay("run", "-C", bank.root)
    assert (said.code, "move or copy the first lakehouse there" in said.err) == (2, True)
    assert not (bank.root / "second").exists()


@pytest.mark.parametrize("carry", [shutil.move, shutil.copytree])
def test_a_lakehouse_can_be_moved_or_copied(bank, tmp_path, carry):
    carry(bank.root / "lakehouse", tmp_path / "second")
    point_at(bank, tmp_path / "second")
    decision = bank.certify()
    assert (standing(decision), note_codes(decision)) == ("T3 PASS", set())


def test_a_lakehouse_can_be_deleted_to_start_again(bank):
    shutil.rmtree(bank.root / "lakehouse")
    bank.build()
    decision = bank.certify()
    assert (standing(decision), note_codes(decision)) == ("T3 PASS", {"LAKEHOUSE_NEW"})


def test_a_decision_from_a_clock_that_ran_fast_is_reopened(bank, clock):
    clock.advance(hours=20)
    bank.certify()
    clock.advance(hours=-20)
    assert "incident" in bank.due()
    assert standing(bank.certify()) == "T3 PASS"
    assert bank.due() == set()


@pytest.mark.parametrize("file", ["metrics/deposits.yaml", "assay.yaml"])
def test_a_project_that_does_not_load_gets_one_not_proven_and_an_alert(bank, file):
    text = (bank.root / file).read_text()
    bank.write(file, "" if file.startswith("metrics") else "storage: [")
    for _ in range(2):
        assert assay("certify", "-C", bank.root).code == 2
    bank.write(file, text)

    stored = bank.workspace.evidence.latest(DEPOSITS)
    assert (stored.sequence, standing(stored.decision)) == (3, "T0 NOT_PROVEN")
    assert "do not load" in stored.decision.findings[0].message
    assert [alert["event"] for alert in bank.alerts("finance")] == ["worsened"]
    assert json.loads(assay("verify", stored.location, "--json").out)["ok"]
    assert bank.due()
    assert standing(bank.certify()) == "T3 PASS"


def test_the_marks_of_a_decision_that_hashed_entry_by_entry_still_hold_and_still_tell_a_change(
    bank, monkeypatch
):
    def entry_by_entry(table, dataset, until):
        entries = [entry for entry in table.of(dataset) if entry.recorded_at <= until]
        return digest([{name: value for name, value in vars(entry).items() if value} for entry in entries])

    with monkeypatch.context() as patch:
        patch.setattr(OpsTable, "hash_until", entry_by_entry)
        # The marks of the last decision hold, whatever their hash.
        patch.setattr("medallion_assets.assurance.continuity.ops_marks._still_holds", lambda *_: True)
        assert standing(bank.certify()) == "T3 PASS"
    assert bank.due() == set()
    edit_an_audit_row(bank)
    assert codes(bank.certify()) == UNRESOLVED
