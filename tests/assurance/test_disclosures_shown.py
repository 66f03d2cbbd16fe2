"""Notes and removals reach every reader, with money only where it may show."""

import json
from dataclasses import replace
from decimal import Decimal
from functools import partial

import pytest

from certification.disclosures import Note, NoteCode, RemovalKind
from certification.values import sha256
from medallion_assets.assurance.agent.server import Agent
from medallion_assets.assurance.governance import consents
from medallion_assets.assurance.standing import Standing, standings_of
from medallion_assets.controls.measurement import RemovedRows
from medallion_assets.graph.certificate_view import CertificateView
from tests.assurance.bank import ACCOUNTS, DEPOSITS, Bank, now
from tests.lake import assay

pytestmark = pytest.mark.project

DISMISSED = RemovedRows(
    kind=RemovalKind.DISMISSED,
    rows=1,
    reason="A test booking \x1b[2J<b>",
    amounts={"balance (EUR)": Decimal("50000000.00")},
    file="accounts_1.csv",
    identity=sha256(b"row 7"),
    needs_signature=True,
)
NOTES = tuple(Note(code=NoteCode.WARNING, message=f"This is warning {number}.") for number in range(5))


def disclose(bank, monkeypatch, removals=(DISMISSED,), notes=NOTES):
    """Adds these to what the accounts' Bronze table measures."""
    measure = bank._evidence

    def with_disclosures(workspace, name, *more):
        evidence = measure(workspace, name, *more)
        if name != ACCOUNTS:
            return evidence
        first, *others = evidence.measurements
        first = first.model_copy(update={"removals": removals, "notes": notes})
        return replace(evidence, measurements=(first, *others))

    monkeypatch.setattr(bank, "_evidence", with_disclosures)


@pytest.fixture
def bank(tmp_path, monkeypatch):
    bank = Bank.demo(tmp_path, monkeypatch)
    disclose(bank, monkeypatch)
    return bank


def test_the_terminal_shows_a_break_first_a_few_notes_and_the_money(bank):
    bank.certify()
    (bank.root / ".keys/host.pem").unlink()
    said = assay("certify", DEPOSITS, "-C", bank.root).out
    warnings = [line for line in said.splitlines() if line.startswith("  Warning")]
    assert len(warnings) == 3
    assert "another host key" in warnings[0]
    assert f"more notes: assay explain {DEPOSITS}" in said
    assert "1 row dismissed from accounts_1.csv (balance (EUR) 50,000,000.00), not signed." in " ".join(
        said.split()
    )
    assert "\x1b" not in said
    assert "another host key" in assay("diff", DEPOSITS, "-C", bank.root).out


def test_every_reader_has_the_rows_the_money_and_the_signer_and_the_agent_no_money(bank, monkeypatch):
    assert bank.certify().verdict != "PASS"
    monkeypatch.setattr(consents, "unsigned_removals", lambda *_: [DISMISSED])
    assert assay("sign", ACCOUNTS, "--yes", "-C", bank.root).code == 0
    (removal,) = bank.certify().removals

    for command in ("explain", "status", "history", "certify"):
        decision = assay(command, DEPOSITS, "--json", "-C", bank.root).json["decisions"][0]
        (shown,) = decision["removals"]
        assert (shown["amounts"], shown["approver"]) == ({"balance (EUR)": "50000000.00"}, removal.approver)
        assert NOTES[4].message in [note["message"] for note in decision["notes"]]
    explanation = assay("explain", DEPOSITS, "-C", bank.root).out
    assert "\x1b" not in explanation

    workspace = bank.workspace
    page = (bank.root / f"reports/certificates/{DEPOSITS}.html").read_text()
    view = CertificateView(workspace, Standing(workspace.evidence.latest(DEPOSITS), now()))
    paragraphs = [entry for name, entry in view.metadata().items() if name.startswith(("note", "removal"))]
    in_dagster = " ".join(word for entry in paragraphs for word in entry.value.split())
    for text in (explanation, page, in_dagster):
        assert "50,000,000.00" in text
        assert NOTES[4].message in text
        assert removal.approver in text
    assert "&lt;b&gt;" in page

    agent = Agent(workspace.evidence, lambda: [DEPOSITS], None, partial(standings_of, workspace, now=now()))
    answer = agent.get_decision(DEPOSITS)
    assert [one["rows"] for one in answer["removals"]] == [1]
    assert NOTES[4].message in answer["narrative"]
    assert "50000000" not in json.dumps(answer).replace(",", "")
