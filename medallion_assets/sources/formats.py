"""The one table from a format's name to its adapter.

To add a format, declare its YAML keys in `contracts.file_options`, write its adapter, and list that here.
"""

from medallion_assets.sources.csv.csv_adapter import CsvSourceAdapter
from medallion_assets.sources.file_adapter import FileSourceAdapter
from medallion_assets.sources.fixed_width.fixed_width_adapter import FixedWidthSourceAdapter
from medallion_assets.sources.jdbc.jdbc_adapter import JdbcSourceAdapter
from medallion_assets.sources.jsonl.jsonl_adapter import JsonlSourceAdapter
from medallion_assets.sources.parquet.parquet_adapter import ParquetSourceAdapter
from medallion_assets.sources.source_adapter import SourceAdapter
from medallion_assets.sources.statements.statement_adapter import (
    Bai2SourceAdapter,
    Camt053SourceAdapter,
    Mt940SourceAdapter,
)
from medallion_assets.sources.static_adapter import StaticSourceAdapter
from medallion_assets.sources.table_adapter import SparkTableSourceAdapter
from medallion_assets.sources.xlsx.xlsx_adapter import XlsxSourceAdapter

ADAPTERS: dict[str, type[SourceAdapter]] = {
    "csv": CsvSourceAdapter,
    "xlsx": XlsxSourceAdapter,
    "fixed_width": FixedWidthSourceAdapter,
    "jsonl": JsonlSourceAdapter,
    "parquet": ParquetSourceAdapter,
    "camt053": Camt053SourceAdapter,
    "mt940": Mt940SourceAdapter,
    "bai2": Bai2SourceAdapter,
    "table": SparkTableSourceAdapter,
    "static": StaticSourceAdapter,
    "jdbc": JdbcSourceAdapter,
}

FILE_ADAPTERS: dict[str, type[FileSourceAdapter]] = {
    name: adapter for name, adapter in ADAPTERS.items() if issubclass(adapter, FileSourceAdapter)
}
