"""Two core systems with different layouts, their rates, and the model that brings them together."""

import copy

A = "main.default.core_a_silver"
B = "main.default.core_b_silver"
FX = "main.default.fx_silver"
MONEY = "decimal(18,2)"

SQL = f"""\
WITH book AS (
  SELECT 'A' AS system, day, loan_id, currency, principal FROM {A} WHERE status <> 'W'
  UNION ALL
  SELECT 'B', day, loan_no, ccy, -balance FROM {B})
SELECT book.*, round(principal / fx.rate, 2) AS principal_eur
FROM book LEFT JOIN {FX} AS fx USING (day, currency)
"""
OF_A = {
    "input": A,
    "where": "system = 'A'",
    "less": {"written_off": "status = 'W'"},
    "by": {"day": "day", "currency": "currency"},
    "amounts": {"principal": "principal"},
}
OF_B = {
    "input": B,
    "where": "system = 'B'",
    "by": {"day": "day", "currency": "ccy"},
    "amounts": {"principal": "-balance"},
}
LOANS = {
    "name": "loans",
    "stage": "silver",
    "sql": SQL,
    "primary_keys": ["system", "day", "loan_id"],
    "mandatory": ["principal_eur"],
    "balances": [OF_A, OF_B],
    "lookups": [FX],
}


def declare(lake):
    """Core B has no keys, and may deliver equal rows."""
    money = {"type": MONEY, "currency": "currency"}
    a = {"day": "date", "loan_id": "string", "currency": "string", "principal": money, "status": "string"}
    lake.bronze("core_a", a, primary_keys=["day", "loan_id"])
    lake.silver("core_a", state_model="latest")
    b = {"day": "date", "loan_no": "string", "ccy": "string", "balance": {"type": MONEY, "currency": "ccy"}}
    lake.bronze("core_b", b)
    lake.silver("core_b", overlap="keep")
    lake.bronze(
        "fx", {"day": "date", "currency": "string", "rate": "decimal(12,6)"}, primary_keys=["day", "currency"]
    )
    lake.silver("fx", state_model="latest")
    for file in lake.root.glob("datasets/*_bronze.yaml"):
        file.write_text(file.read_text() + "owner: team:tests\n")


def write_model(lake, base=LOANS, **changes):
    """A key that is given as None is left out."""
    spec = {key: value for key, value in copy.deepcopy(base | changes).items() if value is not None}
    lake.write(f"datasets/{spec['name']}.yaml", {"model": spec})


def edited(old, new):
    assert old in SQL
    return SQL.replace(old, new)
