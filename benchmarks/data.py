"""Seeded account changes, and the project that loads them."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

EVENTS_PER_ACCOUNT = 1.25
_START = 1_767_225_600
_CHUNK = 1_000_000

DATASETS = """\
contract:
  source_id: {name}
  landing_path: landing/{name}
  primary_keys: [account_id]
  columns:
    account_id: string
    customer_id: string
    region: string
    currency: {{type: string, mandatory: true}}
    product: string
    balance: {{type: "decimal(18,2)", mandatory: true}}
    changed_at: {{type: timestamp, mandatory: true}}
    op: string
  quality:
    - {{rule: accepted_values, column: op, values: [I, U, D]}}
    - {{rule: range, column: balance, min: 0}}
target: {{stage: bronze}}
---
contract: {{format: table, table_options: {{source_table: main.default.{name}_bronze}}}}
target: {{stage: silver, state_model: scd2, sequence_by: [changed_at], delete_when: op = 'D'}}
---
semantic_spec:
  name: {name}
  source_table: main.default.{name}_silver AS a
  dimensions: [a.region, a.currency]
  measures:
    - {{name: balance, expression: sum(a.balance)}}
    - {{name: accounts, expression: count(*)}}
"""
PRODUCT = """\
product: {name}_report
purpose: A benchmark
owner: team:benchmarks
mart: main.default.{name}_gold
consumer: {{path: reports/{name}.xlsx}}
"""


def project(root: Path, name: str = "accounts", *, product: bool = True) -> Path:
    """Gives the landing folder."""
    for folder, text in {"datasets": DATASETS, **({"products": PRODUCT} if product else {})}.items():
        (root / folder).mkdir(parents=True, exist_ok=True)
        (root / folder / f"{name}.yaml").write_text(text.format(name=name))
    landing = root / "landing" / name
    landing.mkdir(parents=True, exist_ok=True)
    return landing


def write(file: Path, rows: range, total: int) -> None:
    """These rows of a feed whose first delivery has `total`. Later rows change scattered accounts."""
    options = pyarrow.csv.WriteOptions(quoting_style="none", quoting_header="none")
    with pyarrow.csv.CSVWriter(file, _changes(rows[:1], total).schema, write_options=options) as writer:
        for start in range(0, len(rows), _CHUNK):
            writer.write_table(_changes(rows[start : start + _CHUNK], total))


def _changes(rows: range, total: int) -> pa.Table:
    number = np.arange(rows.start, rows.stop)
    accounts = max(1, int(total / EVENTS_PER_ACCOUNT))
    mixed = (number * 2_654_435_761 + 12_345) % 4_294_967_291
    account = np.where(number < accounts, number, mixed % accounts)

    def text(prefix: str, values: np.ndarray, width: int, separator: str = "") -> pa.Array:
        return pc.binary_join_element_wise(
            prefix, pc.utf8_lpad(pa.array(values).cast("string"), width, "0"), separator
        )

    return pa.table(
        {
            "account_id": text("A", account, 9),
            "customer_id": text("C", account // 2, 9),
            "region": text("R", account % 12, 2),
            "currency": pa.array(["EUR", "CHF", "USD", "GBP", "CZK"]).take(account % 5),
            "product": pa.array(["current", "savings", "loan"]).take(account % 3),
            "balance": text(pa.array(mixed // 100 % 100_000).cast("string"), mixed % 100, 2, "."),
            "changed_at": pa.array(_START + number, pa.timestamp("s")).cast("string"),
            "op": np.where(number < accounts, "I", np.where(mixed % 53 == 0, "D", "U")),
        }
    )
