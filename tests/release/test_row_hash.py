"""Receipts and measurements store sums of row hashes, so a row must hash as it did in the release."""

import pytest

from medallion_assets.lakehouse.checksums import hash_sum, row_hash
from medallion_assets.lakehouse.workspace import Workspace
from tests.release import released

# Each column's name, type and two values.
COLUMNS = [
    ("text", "string", "'Žluťoučký 🏦'", "''"),
    ("flag", "boolean", "true", "false"),
    ("tiny", "tinyint", "-128", "0"),
    ("small", "smallint", "32767", "0"),
    ("whole", "int", "-2147483648", "0"),
    ("big", "bigint", "9223372036854775807", "0"),
    ("single", "float", "1.5", "'NaN'"),
    ("double", "double", "0.1", "'-0.0'"),
    ("money", "decimal(18,2)", "-1234.50", "0"),
    ("wide", "decimal(38,10)", "1234567890123456789012345678.0123456789", "0"),
    ("day", "date", "'2026-01-05'", "'9999-12-31'"),
    ("moment", "timestamp", "'2026-01-05 09:00:00.123456+01:00'", "'1969-12-31 23:59:59Z'"),
    ("local", "timestamp_ntz", "'2026-01-05 09:00:00.123456'", "'1970-01-01 00:00:00'"),
    ("bytes", "binary", "X'00FF'", "X''"),
    ("list", "array<string>", "array(NULL, 'x')", "array()"),
    ("lookup", "map<string,decimal(18,2)>", "map('b', 1.50, 'a', NULL)", "map()"),
    (
        "nested",
        "struct<at:timestamp,local:timestamp_ntz,parts:array<struct<n:int>>>",
        "struct('2026-01-05 09:00:00.123456Z', '2026-01-05 09:00:00.123456', array(struct(1)))",
        "struct(NULL, NULL, NULL)",
    ),
    ("Mixed `Case` é", "string", "'x'", "' x '"),
]


def compute_hashes(root):
    """For each column alone and for all together: the hashes of two rows and of a row of NULLs."""
    types = {name: kind for name, kind, _, _ in COLUMNS}
    rows = [["1"], ["2"], ["3"]]
    for name, kind, first, second in COLUMNS:
        quoted = name.replace("`", "``")
        for row, value in zip(rows, (first, second, "NULL"), strict=True):
            row.append(f"CAST({value} AS {kind}) AS `{quoted}`")
    source = " UNION ALL ".join(f"SELECT {number} AS n, {', '.join(row)}" for number, *row in rows)

    cases = {name: {name: kind} for name, kind in types.items()} | {"all columns": types, "no columns": {}}
    engine = Workspace.open(root).engine
    hashed = engine.sql(source).selectExpr("n", *(row_hash(case) for case in cases.values()))
    hashed = hashed.toDF("n", *(f"h{index}" for index in range(len(cases))))
    found = sorted(hashed.collect())
    hashes = {name: [row[f"h{index}"] for row in found] for index, name in enumerate(cases)}

    whole = f"h{list(cases).index('all columns')}"
    sums = hashed.selectExpr(hash_sum(whole), hash_sum(whole, "n < 3"), hash_sum(whole, "false")).first()
    return hashes | {"sums of all, two and no rows": [int(each) for each in sums]}


@pytest.mark.spark
def test_rows_of_every_type_hash_as_they_did_in_the_release(lake):
    lake.bronze("any", {"id": "string"})
    assert compute_hashes(lake.root) == released.pins("row-hashes")
