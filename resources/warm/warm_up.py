"""Does on a few made-up rows what runs do, so that the JVM has loaded and compiled the code for it."""

import tempfile
from collections.abc import Iterator
from typing import Any

_ROWS = """
    SELECT concat('k', id % 150) AS key, id AS number, cast(id / 7 AS decimal(18, 2)) AS amount,
           timestamp_seconds(id) AS at, date_from_unix_date(cast(id AS int)) AS day, id % 2 = 0 AS flag
    FROM range(200)"""
_VERSIONS = """
    SELECT *, lead(at) OVER (PARTITION BY key ORDER BY at) AS until,
           row_number() OVER (PARTITION BY key ORDER BY at DESC) AS place
    FROM files"""
_TOTALS = """
    SELECT a.flag, count(*), count(DISTINCT a.key), sum(a.amount), max(b.at),
           sum(cast(xxhash64(to_json(struct(a.*))) AS decimal(38, 0))), max(sha2(a.key, 256))
    FROM versions a FULL JOIN stored b ON a.key <=> b.key AND a.number = b.number
    WHERE a.key IN (SELECT key FROM files) GROUP BY a.flag ORDER BY 1"""


def warm_up(spark: Any) -> None:
    # Nested, so that it travels by value.
    def unchanged(batches: Iterator[Any]) -> Iterator[Any]:
        yield from batches

    with tempfile.TemporaryDirectory(prefix="assay-warm-up-") as folder:
        rows = spark.sql(_ROWS)
        rows.write.parquet(f"file://{folder}/files")
        spark.read.schema(rows.schema).parquet(f"file://{folder}/files").createOrReplaceTempView("files")
        versions = spark.sql(_VERSIONS).localCheckpoint()
        versions.createOrReplaceTempView("versions")

        table = f"file://{folder}/table"
        versions.write.format("delta").option("delta.enableDeletionVectors", "true").save(table)
        spark.sql(f"DELETE FROM delta.`{table}` WHERE number < 9")
        spark.read.format("delta").load(table).createOrReplaceTempView("stored")
        spark.sql(_TOTALS).toArrow()
        rows.mapInArrow(unchanged, rows.schema).limit(5).toArrow()
