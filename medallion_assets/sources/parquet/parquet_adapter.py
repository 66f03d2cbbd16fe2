"""`ParquetSourceAdapter`: Parquet files, each of which is a delivery."""

from medallion_assets.sources.file_adapter import FileSourceAdapter
from medallion_assets.sources.files.plan import FormatReader


class ParquetSourceAdapter(FileSourceAdapter):
    format = "parquet"
    icon = "parquet"
    suffixes = (".parquet", ".parq", ".pq")
    reads_on_executors = True
    has_typed_numbers = True

    @classmethod
    def reader(cls) -> FormatReader:
        from medallion_assets.sources.parquet.parquet_source import ParquetSource

        return FormatReader(open=ParquetSource, row_word="row", may_have_footer=False)
