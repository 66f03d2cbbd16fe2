"""Has a released Assay make the project and the pins that the tests in this folder hold later code to.

Copy this folder into a clean checkout of the released commit, and run there:

    make install
    .venv/bin/python -m tests.release.make_fixture tests/release/format-2

It takes a few minutes and needs Java. `format-1` was made by commit a5e21b7. Never make an existing folder
again with later code: a test that fails on it has found a change that would break a user's project.

All data is made up, and each key belongs to a synthetic role. The project is built with the command alone.
One thing is changed afterwards: deltalake records a new table's absolute location in the `commitInfo` of
its log, which nothing hashes or reads, and `pack` makes that location relative.
"""

import gzip
import io
import json
import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import yaml
from openpyxl import Workbook

from tests.lake import Lake, assay
from tests.release import interface, released, steps
from tests.release.test_row_hash import compute_hashes

# The tests run for years, so everything but a decision lasts for a century.
CENTURY = "36500d"
POLICY = f"""\
    evidence_max_age: {CENTURY}
    approval_max_length: {CENTURY}
    exceptions: {{max_length: {CENTURY}}}
    operations: {{freshness: {CENTURY}}}
    """

DEFINITIONS = {
    "assay.yaml": """\
        synthetic: true
        storage: {keep_versions: 100y}
        """,
    "governance/policy.yaml": POLICY,
    "governance/owners.yaml": """\
        owners:
          team:payments: {file: alerts/payments.jsonl}
        """,
    "datasets/accounts.yaml": """\
        contract:
          source_id: accounts
          landing_path: landing/accounts
          as_of: {format: yyyyMMdd}
          primary_keys: [account_id]
          columns:
            account_id: string
            branch_id: string
            product: string
            balance: {type: "decimal(18,2)", mandatory: true}
            changed_at: {type: timestamp, mandatory: true}
            op: string
          quality:
            - {rule: accepted_values, column: product, values: [current]}
        target: {schema: bank, stage: bronze}
        owner: team:core_banking
        description: Changes to accounts.
        ---
        contract: {format: table, table_options: {source_table: main.bank.accounts_bronze}}
        target: {stage: silver, state_model: scd2, sequence_by: [changed_at], delete_when: op = 'D'}
        ---
        contract: {format: table, table_options: {source_table: main.bank.accounts_bronze}}
        target:
          stage: silver
          dataset_name: balances
          state_model: latest
          sequence_by: [changed_at]
          delete_when: op = 'D'
          rename: {balance: amount}
          derived: {is_large: amount > 200}
        """,
    "datasets/branches.yaml": """\
        contract:
          source_id: branches
          format: xlsx
          landing_path: landing/branches
          delivery: snapshot
          as_of: {format: yyyyMMdd}
          primary_keys: [branch_id]
          columns: {branch_id: string, region: string}
        target: {schema: bank, stage: bronze}
        owner: team:core_banking
        description: Dated lists of branches.
        ---
        contract: {format: table, table_options: {source_table: main.bank.branches_bronze}}
        target: {stage: silver, state_model: scd2}
        """,
    "datasets/payments.yaml": """\
        contract:
          source_id: payments
          landing_path: landing/payments
          as_of: {format: yyyyMMdd}
          primary_keys: [payment_id]
          columns: {payment_id: bigint, channel: string, amount: "decimal(18,2)", value_date: date}
        target: {schema: bank, stage: silver, state_model: append}
        owner: team:payments
        description: Payments, straight from their files.
        ---
        semantic_spec:
          name: channels
          materialization: view
          source_table: main.bank.payments_silver AS p
          dimensions: [p.channel]
          measures:
            - {name: amount, expression: sum(p.amount), label: Amount, unit: EUR}
        description: Payments by channel.
        """,
    "datasets/fees.yaml": """\
        # It feeds no product, so its files and rows can stay open.
        contract:
          source_id: fees
          landing_path: landing/fees
          columns: {fee_id: int, rate: double, waived: boolean}
          quality:
            - {rule: range, column: rate, max: 1}
        target: {schema: bank, stage: bronze}
        """,
    "datasets/currencies.yaml": """\
        contract:
          source_id: currencies
          format: static
          columns: {code: string, minor_units: int}
          static_options:
            rows: [{code: EUR, minor_units: 2}, {code: JPY, minor_units: 0}]
        target: {schema: bank, stage: bronze}
        ---
        contract: {format: table, table_options: {source_table: main.bank.currencies_bronze}}
        target: {dataset_name: currency_copy, stage: bronze}
        """,
    "datasets/deposits.yaml": """\
        semantic_spec:
          name: deposits
          source_table: main.bank.accounts_silver AS a
          joins:
            - {table: main.bank.branches_silver AS b, condition: a.branch_id = b.branch_id}
          dimensions: [b.region]
          measures:
            - {name: balance, expression: sum(a.balance), unit: EUR}
            - {name: accounts, expression: count(*), unit: count}
          controls:
            - {name: total, source: sum(a.balance), target: sum(balance)}
        owner: team:finance
        description: Deposits by region.
        """,
    "metrics/deposits.yaml": """\
        metric_contract: deposits
        version: 1
        source_table: main.bank.accounts_silver AS a
        joins:
          - {table: main.bank.branches_silver AS b, condition: a.branch_id = b.branch_id}
        dimensions:
          - {name: region, expression: b.region, label: Region}
        measures:
          - {name: balance, expression: sum(a.balance), label: Balance, unit: EUR}
          - {name: accounts, expression: count(*), label: Accounts, unit: count}
        """,
    "products/reports.yaml": """\
        product: deposits_report
        purpose: Deposits by region
        owner: team:finance
        steward: team:data_office
        domain: deposits
        criticality: high
        classification: internal
        retention: 7y
        mart: main.bank.deposits_gold
        metric_contract: deposits@1
        consumer:
          path: reports/deposits/{audience}.xlsx
          audiences:
            board: {}
            north: {rows: "region = 'north'", hide: [accounts]}
        ---
        product: payments_report
        purpose: Payments by channel
        owner: team:payments
        mart: main.bank.channels_gold
        consumer: {path: reports/payments.csv}
        """,
}

PAYMENTS = "payment_id,channel,amount,value_date"
FEES = "fee_id,rate,waived"


def do(lake, *words, code=0):
    said = lake.assay(*words)
    print(f"assay {' '.join(map(str, words))}\n{said.err}{said.out[:3000]}", file=sys.stderr)
    assert said.code == code
    return said


def land_accounts(lake, name, lines):
    lake.land(f"accounts/accounts_{name}.csv", f"{steps.ACCOUNTS} / {lines}")


def land_branches(lake, date, regions):
    workbook, content = Workbook(), io.BytesIO()
    for row in [("branch_id", "region"), *regions.items()]:
        workbook.active.append(row)
    workbook.save(content)
    lake.write(f"landing/branches/branches_{date}.xlsx", content.getvalue())


def set_up(lake, root_key):
    for name, text in DEFINITIONS.items():
        lake.write(name, text)
    for role in ("sme", "policy_authority", "owner"):
        do(lake, "keygen", f"role:synthetic_{role}", "--role", role)
    said = do(lake, "keygen", "role:synthetic_root", "--root", "--out", root_key)
    os.environ["ASSAY_TRUST_ROOT"] = said.out.partition("ASSAY_TRUST_ROOT=")[2].strip()
    do(lake, "register", "--key", root_key, "--yes")


def load_the_first_day(lake):
    land_accounts(
        lake,
        "20260105",
        "A1,001,current,100.00,2026-01-05 09:00:00,I / A2,002,current,200.00,2026-01-05 09:30:00,I"
        " / A3,001,current,300.00,2026-01-05 10:00:00.123456,I",
    )
    land_branches(lake, "20260105", {"001": "north", "002": "south", "003": "west"})
    lake.land("payments/payments_20260105.csv", f"{PAYMENTS} / 1,card,10.50,2026-01-05 / 2,wire,-3.25,")
    lake.land("fees/a.csv", f"{FEES} / 1,0.25,false / 2,1.5,true / three,0.5,false")
    lake.land("fees/b.csv", f"{FEES} / 4,0.75,")
    do(lake, "run", code=1)  # Nobody has approved the metric contract.
    do(lake, "approve", "deposits@1", "--for", "30d", "--yes")
    do(lake, "revoke", "deposits@1", "--reason", "It is to last longer", "--yes")
    do(lake, "approve", "deposits@1", "--yes")


def load_a_day_of_faults(lake):
    shutil.copy(
        lake.root / "landing/accounts/accounts_20260105.csv",
        lake.root / "landing/accounts/accounts_20260105_again.csv",
    )
    land_accounts(
        lake,
        "20260106",
        "A1,001,current,150.00,2026-01-06 09:00:00,U / A3,001,current,300.00,2026-01-06 10:00:00,D"
        " / A4,002,savings,400.00,2026-01-06 11:00:00,I / A5,002,current,much,2026-01-06 12:00:00,I",
    )
    land_accounts(lake, "20260107", "A2,002,current,999.00,2026-01-07 09:00:00,U")
    land_accounts(lake, "20260108", "TEST,001,current,1.00,2026-01-08 09:00:00,I")
    lake.land("accounts/accounts_20260109.csv", "wrong,header / 1,2")
    land_branches(lake, "20260106", {"001": "north", "002": "east"})
    # Payment 2 comes again, and the two rows of payment 4 conflict in Silver.
    lake.land(
        "payments/payments_20260106.csv",
        f"{PAYMENTS} / 2,wire,-3.25, / 3,card,7.00,2026-01-06 / 4,card,1.00,2026-01-06"
        " / 4,card,2.00,2026-01-06",
    )
    lake.land("fees/b.csv", f"{FEES} / 4,0.5,")
    lake.land("fees/c.csv", "wrong,header / 1,2")
    lake.edit("datasets/fees.yaml", "max: 1", "max: 2")
    do(lake, "run", code=1)


def correct_the_faults(lake):
    lake.edit("datasets/accounts.yaml", "values: [current]", "values: [current, savings]")
    do(lake, "quarantine", "replay", "accounts", "--reason", "Savings accounts are in scope")
    do(lake, "quarantine", "dismiss", "accounts", "--reason", "The balance is unknown")
    land_accounts(lake, "20260107", "A2,002,current,250.00,2026-01-07 09:00:00,U")
    do(lake, "files", "replace", "accounts", "accounts_20260107.csv", "--reason", "Resent")
    do(lake, "files", "withdraw", "accounts", "accounts_20260108.csv", "--reason", "A test file")
    do(lake, "files", "withdraw", "accounts", "accounts_20260109.csv", "--reason", "Another feed's file")
    why = ("--reason", "Payment 4 came with two amounts", "--remediation", "The hub resends it")
    check = ("--check", "structure.quarantine")
    do(lake, "exception", "payments_report", *check, *why, "--for", CENTURY, "--yes")
    said = do(lake, "run", "--json", code=1)  # The files of fees stay open.
    assert said.verdicts == released.VERDICTS


def handle_incidents(lake):
    do(lake, "incident", "drill", "deposits_report")
    do(lake, "incident", "acknowledge", "deposits_report", "--yes")
    do(lake, "incident", "resolve", "deposits_report", "--yes")
    do(lake, "incident", "open", "deposits_report", "--reason", "The ledger disagrees")
    do(lake, "certify", "deposits_report", code=1)
    do(lake, "incident", "acknowledge", "deposits_report", "--yes")
    do(lake, "incident", "resolve", "deposits_report", "--note", "A late posting", "--yes")
    do(lake, "certify", "deposits_report")


def leave_an_alert_waiting(lake):
    """A folder stands in the place of the route's file while a drill starts."""
    route = lake.root / "alerts/payments.jsonl"
    aside = route.rename(route.with_suffix(".aside"))
    route.mkdir()
    do(lake, "incident", "drill", "payments_report", code=3)
    route.rmdir()
    aside.rename(route)


def build(folder, root_key):
    lake = Lake(folder)
    set_up(lake, root_key)
    load_the_first_day(lake)
    load_a_day_of_faults(lake)
    correct_the_faults(lake)
    handle_incidents(lake)
    leave_an_alert_waiting(lake)


def is_kept(name):
    """Of the demo, only the definitions and the registry. Of the project, all but keys and local state."""
    top, folder = name.parts[:2]
    if top == "demo":
        return folder != ".assay" and (name.suffix == ".yaml" or name.name == "registry.json")
    if folder == ".assay":
        return name.name == "dagster.yaml"
    return not {".keys", "_locks", "_scratch"} & set(name.parts)


def pack(folder, archive):
    """Each entry has the owner 0 and the time 0."""
    with gzip.GzipFile(archive, "wb", mtime=0) as zipped, tarfile.open(fileobj=zipped, mode="w") as tar:
        for path in sorted(folder.rglob("*")):
            name = path.relative_to(folder)
            if not path.is_file() or not is_kept(name):
                continue
            content = path.read_bytes()
            if path.parent.name == "_delta_log" and path.suffix == ".json":
                content = content.replace(f"{(folder / 'project').as_uri()}/".encode(), b"")
            entry = tarfile.TarInfo(name.as_posix())
            entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content))


def read_contents(folder):
    lake = Lake(folder / "project")
    tables = [*released.delta_tables(lake.root), released.VIEW]
    return {
        "trust_root": os.environ["ASSAY_TRUST_ROOT"],
        "definitions": {name: released.definition_hashes(folder / name) for name in ("project", "demo")},
        "history": released.history(lake),
        "files": lake.assay("files", "--json").json["files"],
        "quarantine": lake.assay("quarantine", "--json").json["rows"],
        "incidents": lake.assay("incident", "list", "--json").json["incidents"],
        "tables": {name: as_table(released.query(lake, name)) for name in tables},
    }


def as_table(rows):
    """The names of the columns, then the values of each row."""
    header = list(rows[0]) if rows else []
    return [header, *sorted((list(row.values()) for row in rows), key=repr)]


def as_json(value, indent=""):
    """JSON with one line for each item of a list."""
    inner = indent + " "
    if isinstance(value, dict):
        lines = [f"{inner}{json.dumps(key)}: {as_json(item, inner)}" for key, item in value.items()]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(value, list):
        lines = [inner + json.dumps(item, separators=(",", ":")) for item in value]
        return "[\n" + ",\n".join(lines) + f"\n{indent}]"
    return json.dumps(value)


def write_pins(path, pins):
    text = yaml.safe_dump(pins, default_flow_style=None, sort_keys=False, width=110)
    path.write_text(text, encoding="utf-8")


def record(made, demo_output, scratch, out):
    archive = out / released.ARCHIVE
    pack(made, archive)
    (out / "contents.json").write_text(as_json(read_contents(made)) + "\n", encoding="utf-8")
    # From the archive, as in the tests.
    lake = Lake(released.unpack(scratch, archive) / "project")
    outputs = steps.read_only(lake) | steps.carry_on(lake).outputs | {"demo": demo_output}
    keys = {step: interface.json_keys(said.json) for step, said in outputs.items()}
    write_pins(out / "json-keys.yaml", keys)
    write_pins(out / "row-hashes.yaml", compute_hashes(lake.root))
    write_pins(out / "commands.yaml", interface.commands())
    write_pins(out / "python-names.yaml", interface.python_names())
    write_pins(out / "yaml-keys.yaml", interface.yaml_keys())


def main(out):
    out.mkdir()
    os.environ["LOGNAME"] = "synthetic_operator"  # The actor in ops.audit.
    for name in released.KEY_VARIABLES:
        os.environ.pop(name, None)
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary).resolve()
        made = scratch / "made"
        demo_output = assay("demo", made / "demo", "--json")
        assert demo_output.code == 0, demo_output.err
        build(made / "project", scratch / "root.pem")
        record(made, demo_output, scratch / "unpacked", out)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
