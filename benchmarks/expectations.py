"""Great Expectations on the baseline's tables, with the checks that come nearest to Assay's gates."""

import os
from pathlib import Path

from pyspark.sql import SparkSession

os.environ["GX_ANALYTICS_ENABLED"] = "false"

import great_expectations as gx
from great_expectations import expectations as e


def check(spark: SparkSession, out: Path) -> None:
    tables = {name: spark.read.format("delta").load(str(out / name)) for name in ("bronze", "silver", "gold")}
    current = (
        tables["silver"].where("_is_current").selectExpr("count(*)", "CAST(sum(balance) AS DOUBLE)").first()
    )
    present = [
        e.ExpectColumnValuesToNotBeNull(column=name)
        for name in ("account_id", "currency", "balance", "changed_at")
    ]
    suites = {
        "bronze": [
            *present,
            e.ExpectTableRowCountToBeBetween(min_value=1),
            e.ExpectColumnValuesToBeInSet(column="op", value_set=["I", "U", "D"]),
            e.ExpectColumnValuesToBeBetween(column="balance", min_value=0),
            e.ExpectColumnSumToBeBetween(column="balance", min_value=0),
        ],
        "silver": [
            *present,
            e.ExpectCompoundColumnsToBeUnique(column_list=["account_id", "_valid_from"]),
            e.ExpectColumnPairValuesAToBeGreaterThanB(
                column_A="_valid_to", column_B="_valid_from", ignore_row_if="either_value_is_missing"
            ),
            e.ExpectColumnSumToBeBetween(column="balance", min_value=0),
        ],
        "gold": [
            e.ExpectCompoundColumnsToBeUnique(column_list=["region", "currency"]),
            e.ExpectColumnSumToBeBetween(column="accounts", min_value=current[0], max_value=current[0]),
            e.ExpectColumnSumToBeBetween(
                column="balance", min_value=current[1] - 1, max_value=current[1] + 1
            ),
        ],
    }
    context = gx.get_context(mode="ephemeral")
    # Caching the tables first is its default, and slower here.
    source = context.data_sources.add_spark("spark", persist=False)
    for name, expectations in suites.items():
        whole = source.add_dataframe_asset(name).add_batch_definition_whole_dataframe(name)
        batch = whole.get_batch(batch_parameters={"dataframe": tables[name]})
        result = batch.validate(
            gx.ExpectationSuite(name=name, expectations=[each.copy() for each in expectations])
        )
        assert result.success, result
