"""What a user does with the released project after an upgrade. Between them, the steps use each `--json`."""

from dataclasses import dataclass, field

from deltalake import DeltaTable

from tests.lake import Lake
from tests.release import released

ACCOUNTS = "account_id,branch_id,product,balance,changed_at,op"
NEW_FILE = "accounts_20260110.csv"
NEW_ROWS = "A1,001,current,175.00,2026-01-10 09:00:00,U / A6,002,savings,600.00,2026-01-10 10:00:00,I"


def read_only(lake):
    """The output of each step that needs no Spark and leaves the project as it is."""
    bundle = min((lake.root / "evidence/bundles/payments_report").iterdir())
    faulty = Lake(lake.root.parent / "faulty")
    faulty.write("datasets/faulty.yaml", "contract: {}")
    return {
        "validate": lake.assay("validate", "--json"),
        "validate, with faults": faulty.assay("validate", "--json"),
        "files list": lake.assay("files", "list", "--json"),
        "quarantine list": lake.assay("quarantine", "list", "--json"),
        "explain": lake.assay("explain", "--json"),
        "history": lake.assay("history", "--json"),
        "diff": lake.assay("diff", "--json"),
        "verify": lake.assay("verify", bundle, "--json"),
        "register": lake.assay("register", "--json"),
        "incident list": lake.assay("incident", "list", "--json"),
    }


@dataclass
class Journal:
    """The output of each step, and the state of the datasets and reports after it."""

    lake: Lake
    outputs: dict = field(default_factory=dict)
    states: dict = field(default_factory=dict)

    def step(self, name, *words):
        self.outputs[name] = self.lake.assay(*words, "--json")
        self.states[name] = state(self.lake.root)


def state(root):
    """The id and version of each table but the ops tables, and the bytes of each view and report."""
    found = {}
    for name, folder in released.delta_tables(root).items():
        if not name.startswith("ops."):
            table = DeltaTable(folder)
            found[name] = (table.metadata().id, table.version())
    for pattern in ("lakehouse/main/*/*/_view/*", "reports/deposits/*", "reports/payments.csv"):
        for path in root.glob(pattern):
            found[path.relative_to(root).as_posix()] = path.read_bytes()
    return found


def carry_on(lake):
    """Runs the project, loads one more delivery, and closes what the release left open."""
    journal = Journal(lake, states={"released": state(lake.root)})
    journal.step("certify, as a what-if", "certify", "--as-of", "2100-01-01")
    journal.step("run, with nothing new", "run")

    lake.land(f"accounts/{NEW_FILE}", f"{ACCOUNTS} / {NEW_ROWS}")
    journal.step("run", "run", "accounts_bronze+")
    journal.step("run, again", "run", "accounts_bronze+")
    journal.step("certify", "certify")
    journal.step("status", "status")
    journal.step("query", "query", "SELECT region, balance, accounts FROM deposits_gold ORDER BY region")

    why = ("--reason", "Left open by the release")
    journal.step("quarantine replay", "quarantine", "replay", "fees", *why)
    journal.step("quarantine dismiss", "quarantine", "dismiss", "fees", *why)
    journal.step("files replace", "files", "replace", "fees", "b.csv", *why)
    journal.step("files withdraw", "files", "withdraw", "fees", "c.csv", *why)
    journal.step("incident drill", "incident", "drill", "deposits_report")
    journal.step("incident open", "incident", "open", "payments_report", "--reason", "A test")
    return journal
