"""What an auditor does with a copy of the demo: deliver, sign, decide, and work the figures out by hand."""

import csv
from collections import defaultdict
from datetime import date, timedelta
from decimal import ROUND_HALF_UP, Decimal

from openpyxl import load_workbook

from medallion_assets.assurance.certify import certify

DEPOSITS = "deposits_report"
PAYMENTS = "payments_report"
ACCOUNTS_FILE = "datasets/accounts.yaml"
DELETE_WHEN = "delete_when: op = 'D'"
ACCOUNT_KEYS = "primary_keys: [account_id]"
BOARD = "reports/deposits/board.xlsx"
AUTHORITY = "role:synthetic_policy_authority"


def decided(demo, product=DEPOSITS):
    return certify(demo.workspace, product).decision


def run(demo, product=DEPOSITS):
    """As `assay run PRODUCT`, without the time that Dagster takes."""
    demo.run(product)
    return decided(demo, product)


def do(demo, *words):
    said = demo.assay(*words)
    assert said.code == 0, said.err
    return said


def authority_key(demo):
    return demo.root / ".keys" / f"{AUTHORITY.replace(':', '_')}.pem"


def outcome(decision):
    return f"{decision.tier} {decision.verdict}"


def found(decision):
    return {(finding.code, finding.check) for finding in decision.findings}


def failed(decision):
    return {finding.check for finding in decision.findings if finding.code in ("CHECK_FAILED", "CHECK_UNMET")}


def noted(decision):
    messages = defaultdict(str)
    for note in decision.notes:
        messages[note.code] += note.message
    return dict(messages)


def deliveries(demo, feed="accounts"):
    return sorted((demo.root / "landing" / feed).glob("*.csv"))


def last_day(demo):
    return date.fromisoformat(deliveries(demo)[-1].stem[-8:])


def deliver_accounts(demo, rows=None, *, more=(), days_later=1):
    """The next day's file: by default the last one's changes, a day later and each one euro higher."""
    header, *last_rows = deliveries(demo)[-1].read_text().splitlines()
    day = last_day(demo) + timedelta(days=days_later)
    if rows is None:
        rows = []
        for *fields, balance, _, op in csv.reader(last_rows):
            rows.append(
                ",".join([*fields, str(Decimal(balance) + 1), f"{day - timedelta(days=1)}T18:00:00Z", op])
            )
    return demo.land(f"accounts/accounts_{day:%Y%m%d}.csv", " / ".join([header, *rows, *more]))


def edit_workbook(file, change):
    workbook = load_workbook(file)
    change(workbook)
    workbook.save(file)


def landed(root, source, **dialect):
    for file in sorted((root / "landing" / source).glob("*.csv")):
        text = file.read_bytes().decode("utf-8-sig", errors="replace")
        yield from (row | {"file": file.name} for row in csv.DictReader(text.splitlines(), **dialect))


def figures(root, report):
    return list(load_workbook(root / "reports" / report).worksheets[0].values)[1:]


def deposits_by_hand(root):
    """The board's report as the approved definitions give it, from the landing files in plain Python."""
    sheet = load_workbook(root / "landing/branches/branches.xlsx").active
    regions = {row[0]: row[2] for row in sheet.values}
    changes = sorted(landed(root, "accounts"), key=lambda row: row["changed_at"])
    newest = {row["account_id"]: row for row in changes}
    groups = defaultdict(list)
    for account in newest.values():
        if account["op"] != "D" and account["product"] != "loan":
            groups[regions[account["branch_id"]], account["currency"]].append(Decimal(account["balance"]))

    rows = []
    for group, balances in sorted(groups.items()):
        average = (sum(balances) / len(balances)).quantize(Decimal("0.01"), ROUND_HALF_UP)
        rows.append((*group, float(sum(balances)), len(balances), float(average)))
    return rows
