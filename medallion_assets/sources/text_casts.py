"""Types a table's text by the rules of files, in a function that Spark's workers run on Arrow batches."""

from typing import TYPE_CHECKING

import pyarrow as pa

from medallion_assets.contracts.base import digest
from medallion_assets.contracts.dataset_file import TABLE, SourceContract
from medallion_assets.contracts.file_options import DEFAULT_FORMAT, Column, Limits
from medallion_assets.sources.files.plan import FormatReader, build_plan
from medallion_assets.sources.worker_code import ship_readers
from resources.engine import Engine

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_registered: dict[str, "SparkSession"] = {}


def typing_function(
    engine: Engine, column_name: str, column: Column, contract: SourceContract, *, point_is_certain: bool
) -> str:
    """The name of a SQL function from text to `struct<value, reason>`.

    Unless the `point_is_certain`, `1.250` has two readings, as `1,250` always has.
    """
    stated = (
        contract.table_options.model_dump(include={"decimal", "date_order"}) if contract.table_options else {}
    )
    options = contract.csv_options.model_copy(update={key: value for key, value in stated.items() if value})
    rules = contract.model_copy(update={"columns": {column_name: column}, "csv_options": options})
    times = (contract.timezone, contract.repeated_time, contract.two_digit_year_start)
    name = (
        "assay_typed_"
        + digest(column_name, column.meaning(), options.meaning(), times, point_is_certain)[:16]
    )
    if _registered.get(name) is engine.spark:
        return name

    from pyspark.sql.pandas.functions import arrow_udf

    from medallion_assets.sources.files.single_values import no_file

    # The reasons name the options by this format. A source with no `table_options` takes those of CSV.
    format = TABLE if contract.format == TABLE else DEFAULT_FORMAT
    plan = build_plan(rules, format, FormatReader(open=no_file, row_word="row"), Limits())

    # Nested, so that it travels by value and executors need not import this module.
    def typed(text: pa.Array) -> pa.Array:
        from medallion_assets.sources.files.single_values import read_each

        return read_each(text, plan, point_is_certain)

    ship_readers(engine)
    result_type = f"struct<value:{column.type},reason:string>"
    engine.spark.udf.register(name, arrow_udf(typed, result_type))  # type: ignore[call-overload]
    _registered[name] = engine.spark
    return name
