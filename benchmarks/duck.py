"""The plain pipeline in DuckDB. It writes Parquet, and so pays for no Delta log.

python -m benchmarks.duck LANDING OUT
"""

import sys
from pathlib import Path

import duckdb

COLUMNS = dict.fromkeys(("account_id", "customer_id", "region", "currency", "product"), "VARCHAR") | {
    "balance": "DECIMAL(18,2)",
    "changed_at": "TIMESTAMP",
    "op": "VARCHAR",
}
SILVER = """
    WITH states AS (
        SELECT * EXCLUDE (_at),
            if(op = 'D', NULL, row(customer_id, region, currency, product, balance)) AS _state
        FROM bronze
    ), changes AS (
        FROM states
        QUALIFY _state IS DISTINCT FROM lag(_state) OVER (PARTITION BY account_id ORDER BY changed_at)
    ), versions AS (
        SELECT * EXCLUDE (_state), changed_at AS _valid_from,
            lead(changed_at) OVER (PARTITION BY account_id ORDER BY changed_at) AS _valid_to
        FROM changes
    )
    SELECT *, _valid_to IS NULL AS _is_current FROM versions WHERE op <> 'D'
"""
GOLD = """SELECT region, currency, sum(balance) AS balance, count(*) AS accounts
    FROM silver WHERE _is_current GROUP BY region, currency"""


def build(landing: Path, out: Path) -> None:
    out.mkdir()
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    files = database.read_csv(str(landing / "*.csv"), header=True, columns=COLUMNS, filename=True)
    files.create_view("files")
    for name, query in {
        "bronze": "SELECT *, now() AS _at FROM files",
        "silver": SILVER,
        "gold": GOLD,
    }.items():
        database.sql(query).write_parquet(str(out / f"{name}.parquet"))
        database.read_parquet(str(out / f"{name}.parquet")).create_view(name)


if __name__ == "__main__":
    build(*map(Path, sys.argv[1:]))
