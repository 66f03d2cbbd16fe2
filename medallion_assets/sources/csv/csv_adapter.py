"""`CsvSourceAdapter`: delimited text files, plain or packed with gzip."""

from medallion_assets.sources.file_adapter import FileSourceAdapter
from medallion_assets.sources.files.plan import FormatReader


class CsvSourceAdapter(FileSourceAdapter):
    """No first bytes mark a CSV file. It is the default format, so it gets what no other recognises."""

    format = "csv"
    icon = "csv"
    suffixes = (".csv", ".tsv", ".psv", ".tab", ".txt", ".dat", "")
    reads_on_executors = True

    @classmethod
    def reader(cls) -> FormatReader:
        from medallion_assets.sources.csv.csv_source import CsvSource

        return FormatReader(open=CsvSource, row_word="line", layout_option="delimiter")
