"""A model that unions two loan books and joins their rates, and the same SQL in plain PySpark.

`python -m benchmarks.models plain PROJECT` builds the plain side once.
`python -m benchmarks.models warm PROJECT` prints the seconds of both sides in one warm process, as JSON.
"""

import json
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import yaml

from benchmarks import in_turns, read_table
from resources.repository.delta import FEW_STATISTICS
from resources.spark import SparkOptions, session

INPUTS = ("core_a_silver", "core_b_silver", "fx_silver")
SQL = """\
WITH book AS (
  SELECT 'A' AS system, day, loan_id, customer_id, currency, principal
  FROM main.default.core_a_silver WHERE status <> 'W'
  UNION ALL
  SELECT 'B', day, loan_no, client, ccy, -balance FROM main.default.core_b_silver)
SELECT book.*, round(principal / fx.rate, 2) AS principal_eur
FROM book LEFT JOIN main.default.fx_silver AS fx USING (day, currency)
"""
MODEL = {
    "name": "loans",
    "stage": "silver",
    "sql": SQL,
    "primary_keys": ["system", "day", "loan_id"],
    "mandatory": ["principal_eur"],
    "balances": [
        {
            "input": "main.default.core_a_silver",
            "where": "system = 'A'",
            "less": {"written_off": "status = 'W'"},
            "by": ["day", "currency"],
            "amounts": ["principal"],
        },
        {
            "input": "main.default.core_b_silver",
            "where": "system = 'B'",
            "by": {"day": "day", "currency": "ccy"},
            "amounts": {"principal": "-balance"},
        },
    ],
    "lookups": ["main.default.fx_silver"],
}
_DAYS = 25
_CURRENCIES = ["EUR", "CHF", "USD", "GBP", "CZK"]
_TYPES = {"date32[day]": "date", "string": "string", "decimal128(18, 2)": "decimal(18,2)"}


def project(root: Path, rows: int) -> None:
    """Half of the rows come from each core."""
    book = _loans(rows // 2)
    core_b = book.drop_columns("status").rename_columns(["day", "loan_no", "client", "ccy", "balance"])
    pairs = book.group_by(["day", "currency"]).aggregate([])
    rates = pairs.append_column("rate", _money(100 + np.arange(len(pairs))))
    documents = [{"model": MODEL}]
    for name, table in {"core_a": book, "core_b": core_b, "fx": rates}.items():
        (root / "landing" / name).mkdir(parents=True)
        pq.write_table(table, root / "landing" / name / "0.parquet")
        columns = {field.name: _TYPES[str(field.type)] for field in table.schema}
        source = {"source_id": name, "landing_path": f"landing/{name}", "format": "parquet"}
        documents.append({"contract": source | {"columns": columns}, "target": {"stage": "silver"}})
    (root / "datasets").mkdir()
    (root / "datasets/loans.yaml").write_text(yaml.safe_dump_all(documents, sort_keys=False))


def _loans(rows: int) -> pa.Table:
    number = np.arange(rows)
    loan = number % -(-rows // _DAYS)

    def text(prefix: str, values: np.ndarray) -> pa.Array:
        return pc.binary_join_element_wise(prefix, pc.utf8_lpad(pa.array(values).cast("string"), 9, "0"), "")

    return pa.table(
        {
            "day": pa.array((20_454 + number // -(-rows // _DAYS)).astype("int32")).cast("date32"),
            "loan_id": text("L", loan),
            "customer_id": text("C", loan // 3),
            "currency": pa.array(_CURRENCIES).take(loan % len(_CURRENCIES)),
            "principal": _money(number * 2_654_435_761 % 100_000_007),
            "status": pa.array(["W", "O"]).take((loan % 97 > 0).astype(int)),
        }
    )


def _money(cents: np.ndarray) -> pa.Array:
    return pa.array(cents).cast(pa.decimal128(19, 0)).view(pa.decimal128(18, 2))


def plain(root: Path) -> None:
    """With Assay's own session settings, and hardly more statistics than its table has."""
    spark = session(SparkOptions())
    for name in INPUTS:
        spark.read.format("delta").load(str(root / "lakehouse/main/default" / name)).createOrReplaceTempView(
            name
        )
    result = spark.sql(SQL.replace("main.default.", ""))
    result.write.format("delta").mode("overwrite").options(**FEW_STATISTICS).save(str(root / "plain"))


def totals(table: Path) -> tuple[int, object]:
    converted = read_table(table).arrow(["principal_eur"])["principal_eur"]
    return len(converted), pc.sum(converted).as_py()


def warm(root: Path) -> list[float]:
    from benchmarks.warm import seconds
    from medallion_assets.lakehouse.workspace import Workspace
    from medallion_assets.pipelines.kinds import pipeline_of
    from resources import clock

    def with_gates() -> None:
        pipeline = pipeline_of(Workspace.open(root), "main.default.loans_silver")
        pipeline.run(rebuild=True)
        assert not pipeline.evidence(clock.now()).blockers

    sides = [partial(seconds, with_gates), partial(seconds, partial(plain, root))]
    for warming in sides:
        warming()
    return in_turns(3, *sides)


if __name__ == "__main__":
    print(json.dumps({"plain": plain, "warm": warm}[sys.argv[1]](Path(sys.argv[2]))))
