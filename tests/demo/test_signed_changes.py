"""Changes to the demo's definitions and deliveries that need someone's signature, on its real tables."""

import csv
import hashlib
import json
from decimal import Decimal

import pytest

from tests.demo.auditing import (
    ACCOUNT_KEYS,
    ACCOUNTS_FILE,
    AUTHORITY,
    DELETE_WHEN,
    DEPOSITS,
    PAYMENTS,
    authority_key,
    decided,
    deliver_accounts,
    deliveries,
    deposits_by_hand,
    do,
    failed,
    figures,
    found,
    outcome,
    run,
)

pytestmark = pytest.mark.spark

MISMATCH = {("APPROVAL_MISMATCH", "governance.approval")}
UNSIGNED = ("REMOVAL_UNSIGNED", "governance.removals")
BAD_ROW = "A999999,NOT-AN-IBAN,C000001,002,current,EUR,50000000.00,2026-01-01T18:00:00Z,I"


@pytest.mark.parametrize(
    ("key", "shown"),
    [
        ("filter: product <> 'savings'", "target.filter: `product <> 'savings'`"),
        pytest.param(
            "rename: {balance: raw}\n  derived: {balance: raw * 100}", "`raw * 100`", marks=pytest.mark.soak
        ),
    ],
)
def test_a_change_to_silver_moves_the_figures_and_the_approval_no_longer_fits(demo, key, shown):
    demo.edit(ACCOUNTS_FILE, DELETE_WHEN, f"{DELETE_WHEN}\n  {key}")
    decision = run(demo)
    assert figures(demo.root, "deposits/board.xlsx") != deposits_by_hand(demo.root)
    assert (outcome(decision), found(decision)) == ("T2 NOT_PROVEN", MISMATCH)
    assert shown in decision.findings[0].message


def test_rows_that_an_unapproved_contract_skipped_are_missed_after_it_is_put_back(demo):
    skipping = f"{ACCOUNT_KEYS}\n  skip_rows_where: product = 'savings'"
    demo.edit(ACCOUNTS_FILE, ACCOUNT_KEYS, skipping)
    file = deliver_accounts(demo)
    decision = run(demo)
    assert found(decision) == MISMATCH
    (skipped,) = [removal for removal in decision.removals if removal.gate == "landing_to_accounts_bronze"]
    assert (skipped.rows, "product = 'savings'" in skipped.reason) == (
        file.read_text().count("savings"),
        True,
    )

    demo.edit(ACCOUNTS_FILE, skipping, ACCOUNT_KEYS)
    decision = run(demo)
    assert found(decision) == MISMATCH
    assert f"under which {file.name} loaded" in decision.findings[0].message

    do(demo, "files", "replace", "accounts", file.name, "--reason", "To be read as approved")
    assert outcome(run(demo)) == "T3 PASS"
    assert figures(demo.root, "deposits/board.xlsx") == deposits_by_hand(demo.root)


def test_withdrawing_the_first_days_file_leaves_its_date_due_and_needs_a_signature(demo):
    first = deliveries(demo)[0]
    withdraw = ("files", "withdraw", "accounts", first.name, "--reason", "Sent in error")
    assert "assay sign" in do(demo, *withdraw).out
    decision = run(demo)
    assert found(decision) == {UNSIGNED, ("CHECK_FAILED", "movement.completeness")}

    rows = list(csv.DictReader(first.read_text().splitlines()))
    (removal,) = [removal for removal in decision.removals if removal.kind == "withdrawn"]
    assert (removal.file, removal.rows, removal.reason) == (first.name, len(rows), "Sent in error")
    money = demo.workspace.evidence.removed_money(decision)[removal.id]
    assert money["balance (EUR)"] == sum(Decimal(row["balance"]) for row in rows if row["currency"] == "EUR")

    # The same command again signs for what it did before.
    do(demo, *withdraw, "--key", authority_key(demo), "--yes")
    assert found(decided(demo)) == {("CHECK_FAILED", "movement.completeness")}


def test_replacing_a_file_with_a_stump_needs_a_signature_until_a_whole_file_is_in_its_place(demo):
    first = deliveries(demo)[0]
    whole = first.read_text().splitlines(keepends=True)
    rows = len(whole) - 1

    def unsigned_after_replacing_with(count, *options):
        first.write_text("".join(whole[: count + 1]))
        replace = ("files", "replace", "accounts", first.name, "--reason", "Resent", "--json")
        return do(demo, *replace, *options).json["unsigned"]

    # Two cuts that each leave more than half are held against the first delivery together.
    assert unsigned_after_replacing_with(rows * 6 // 10) == 0
    assert unsigned_after_replacing_with(rows * 4 // 10) == 1
    decision = run(demo)
    assert UNSIGNED in found(decision)
    (removal,) = [removal for removal in decision.removals if removal.needs_signature]
    assert (removal.kind, removal.rows) == ("replaced", rows)
    assert f"has {rows * 4 // 10} data rows, where it had {rows}" in removal.reason
    assert set(demo.workspace.evidence.removed_money(decision)[removal.id]) == {
        "balance (EUR)",
        "balance (USD)",
    }

    assert unsigned_after_replacing_with(rows) == 0
    assert unsigned_after_replacing_with(0, "--key", authority_key(demo), "--yes") == 0
    assert UNSIGNED not in found(run(demo))


def test_a_dismissed_row_needs_a_signature_and_is_shown_with_its_money_reason_and_signer(demo):
    deliver_accounts(demo, more=[BAD_ROW, BAD_ROW.replace("A999999", "A999998").replace("50000000", "7")])
    assert failed(run(demo)) == {"structure.quarantine"}
    large, small = (row["row"] for row in do(demo, "quarantine", "accounts", "--json").json["rows"])
    dismiss = ("quarantine", "dismiss", "accounts", "--reason", "No such account")

    expert = next((demo.root / ".keys").glob("*expert*"))
    assert demo.assay(*dismiss, "--key", expert, "--yes").code == 2
    assert (
        do(demo, *dismiss, "--row", small, "--key", authority_key(demo), "--yes", "--json").json["unsigned"]
        == 0
    )
    assert do(demo, *dismiss, "--row", large, "--json").json["unsigned"] == 1
    decision = decided(demo)
    assert (outcome(decision), [finding.code for finding in decision.findings]) == (
        "T2 NOT_PROVEN",
        [UNSIGNED[0]],
    )

    assert "50,000,000.00" in do(demo, "sign", "--yes").out
    decision = decided(demo)
    assert outcome(decision) == "T3 PASS"
    page = (demo.root / f"reports/certificates/{DEPOSITS}.html").read_text()
    for text in (do(demo, "explain", DEPOSITS).out, page):
        for shown in ("dismissed", "50,000,000.00", "balance (EUR)", "No such account", AUTHORITY):
            assert shown in text

    record = next(removal.record for removal in decision.removals if removal.kind == "dismissed")
    do(demo, "revoke", record[:12], "--reason", "Signed in haste", "--yes")
    assert found(decided(demo)) == {UNSIGNED}


def test_an_exception_covers_the_rows_that_failed_and_no_others(demo):
    do(demo, "quarantine", "dismiss", "transactions", "--reason", "Not ours")
    last = deliveries(demo, "transactions")[-1]
    _, *rows = last.read_text(errors="replace").splitlines()
    header = "Referenz;Konto;Buchung;Valuta;Betrag;Währung;Kanal;Gegenkonto"
    account_and_times = ";".join(rows[0].split(";")[1:4])
    good = [f"G{number};{account_and_times};1,00;EUR;card;" for number in range(400)]
    bad = [f"B{number};{account_and_times};100.000.000,00;EUR;transfer;UNKNOWN" for number in range(4)]
    lines = [header, *good, *bad, "TOTAL;404;400.000.400,00"]
    demo.land(f"transactions/{last.stem}_late.csv", " / ".join(lines))

    decision = run(demo, PAYMENTS)
    assert outcome(decision) == "T1 BLOCKED"
    assert ("EXCEPTION_EXCEEDED", "structure.quarantine") in found(decision)

    why = ("--reason", "Four more", "--remediation", "The hub resends them")
    assert (
        "and nothing else"
        in do(demo, "exception", PAYMENTS, "--check", "structure.quarantine", *why, "--yes").out
    )
    decision = decided(demo, PAYMENTS)
    assert outcome(decision) == "T2 CONDITIONAL"
    (removal,) = [removal for removal in decision.removals if removal.kind == "quarantined"]
    money = demo.workspace.evidence.removed_money(decision)[removal.id]
    assert (removal.rows, set(money.values())) == (4, {400_000_000})


def test_a_stopped_feed_does_not_pass_by_a_change_of_its_calendar(demo, clock):
    clock.advance(days=5)
    assert "operations.freshness" in failed(decided(demo))
    demo.edit(ACCOUNTS_FILE, "every: day", "every: once")
    decision = decided(demo)
    assert (decision.verdict, found(decision)) == (
        "NOT_PROVEN",
        {("REGISTRY_MISMATCH", "registration.registry")},
    )
    assert "contract.expect.every: `once` in place of `day`" in do(demo, "register").out
    assert outcome(decided(demo)) == "T3 PASS"


def test_the_evidence_names_each_source_file_and_each_result_how_it_was_measured(demo):
    evidence = demo.workspace.evidence
    given = evidence.bundle(evidence.latest(DEPOSITS)).input
    listed = {}
    for artifact in given.artifacts:
        if artifact.kind == "source_files":
            listed |= {
                each["file"]: each["sha256"]
                for each in json.loads(evidence.artifact(artifact.sha256))["files"]
            }
    files = [*deliveries(demo), demo.root / "landing/branches/branches.xlsx"]
    assert listed == {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in files}

    results = {result.check: result for result in given.results}
    assert all(result.query_hash and result.window for result in given.results)
    assert results["fidelity.measures"].query_hash != results["consumer.metrics"].query_hash
    assert results["operations.freshness"].parameters
    assert results["consumer.metrics"].parameters


def test_a_measurement_is_not_reused_once_the_code_has_changed(demo, monkeypatch):
    def measured_at():
        return demo.evidence("branches_bronze").measurements[0].measured_at

    first = measured_at()
    assert measured_at() == first
    monkeypatch.setattr("resources.revision.running_code", lambda: "another")
    assert measured_at() > first
