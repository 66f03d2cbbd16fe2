"""The one table from a format's name to its adapter.

To add a format, declare its YAML keys in `contracts.file_options`, write its adapter, and list that here.
"""

from medallion_assets.contracts.file_options import DEFAULT_FORMAT
from medallion_assets.sources.csv.csv_adapter import CsvSourceAdapter
from medallion_assets.sources.file_adapter import FileSourceAdapter
from medallion_assets.sources.jdbc.jdbc_adapter import JdbcSourceAdapter
from medallion_assets.sources.source_adapter import SourceAdapter
from medallion_assets.sources.static_adapter import StaticSourceAdapter
from medallion_assets.sources.table_adapter import SparkTableSourceAdapter
from medallion_assets.sources.xlsx.xlsx_adapter import XlsxSourceAdapter

ADAPTERS: dict[str, type[SourceAdapter]] = {
    "csv": CsvSourceAdapter,
    "xlsx": XlsxSourceAdapter,
    "table": SparkTableSourceAdapter,
    "static": StaticSourceAdapter,
    "jdbc": JdbcSourceAdapter,
}

FILE_ADAPTERS: dict[str, type[FileSourceAdapter]] = {
    name: adapter for name, adapter in ADAPTERS.items() if issubclass(adapter, FileSourceAdapter)
}


def recognise(first_bytes: bytes) -> type[FileSourceAdapter]:
    """The adapter for a file that starts like this. What no adapter claims has the default format."""
    for adapter in FILE_ADAPTERS.values():
        if adapter.recognises(first_bytes):
            return adapter
    return FILE_ADAPTERS[DEFAULT_FORMAT]
