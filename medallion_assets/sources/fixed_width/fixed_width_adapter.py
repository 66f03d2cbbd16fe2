"""`FixedWidthSourceAdapter`: text files whose columns each take a fixed stretch of the line."""

from medallion_assets.sources.file_adapter import FileSourceAdapter
from medallion_assets.sources.files.plan import FormatReader


class FixedWidthSourceAdapter(FileSourceAdapter):
    format = "fixed_width"
    icon = "file"
    suffixes = (".txt", ".dat", ".fwf", ".prn", ".asc", "")
    reads_on_executors = True

    @classmethod
    def reader(cls) -> FormatReader:
        from medallion_assets.sources.fixed_width.fixed_width_source import FixedWidthSource

        return FormatReader(open=FixedWidthSource, row_word="line")
