"""The baseline: the same three tables in hand-written PySpark, with no checks.

python -m benchmarks.plain [--expectations] LANDING OUT
"""

import sys
from pathlib import Path

from pyspark.sql import SparkSession, Window
from pyspark.sql import functions as f

from resources.engine import Engine
from resources.locations import Location
from resources.repository.delta import FEW_STATISTICS
from resources.spark import SparkOptions

SCHEMA = (
    "account_id string, customer_id string, region string, currency string, product string, "
    "balance decimal(18,2), changed_at timestamp, op string"
)
TRACKED = ("customer_id", "region", "currency", "product", "balance")


def build(spark: SparkSession, landing: str, out: str) -> None:
    def read(name: str):
        return spark.read.format("delta").load(f"{out}/{name}")

    def write(frame, name: str) -> None:
        frame.write.format("delta").options(**FEW_STATISTICS).save(f"{out}/{name}")

    files = spark.read.schema(SCHEMA).option("header", True).csv(landing)
    bronze = files.select(
        "*", f.col("_metadata.file_name").alias("_source_file"), f.current_timestamp().alias("_at")
    )
    write(bronze, "bronze")

    order = Window.partitionBy("account_id").orderBy("changed_at")
    state = f.when(f.col("op") != "D", f.struct(*TRACKED))
    changes = read("bronze").withColumn("_new", ~state.eqNullSafe(f.lag(state).over(order))).where("_new")
    versions = changes.withColumns(
        {"_valid_from": f.col("changed_at"), "_valid_to": f.lead("changed_at").over(order)}
    )
    silver = (
        versions.where("op <> 'D'").withColumn("_is_current", f.col("_valid_to").isNull()).drop("_new", "_at")
    )
    write(silver, "silver")

    groups = read("silver").where("_is_current").groupBy("region", "currency")
    gold = groups.agg(f.sum("balance").alias("balance"), f.count("*").alias("accounts"))
    write(gold, "gold")


if __name__ == "__main__":
    # Assay's own session settings and table properties, so that neither side is tuned further than the other.
    engine = Engine(SparkOptions())
    source, tables = (engine.address(Location.of(place)) for place in sys.argv[-2:])
    build(engine.spark, source, tables)
    if "--expectations" in sys.argv:
        from benchmarks.expectations import check

        check(engine.spark, Path(sys.argv[-1]))
