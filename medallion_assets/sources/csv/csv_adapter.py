"""`CsvSourceAdapter`: delimited text files, plain or packed with gzip."""

from functools import partial

from medallion_assets.sources.file_adapter import FileSourceAdapter
from medallion_assets.sources.files.plan import FormatReader
from medallion_assets.sources.landing import suffix_of


class CsvSourceAdapter(FileSourceAdapter):
    """No first bytes mark a CSV file. It is the default format, so it gets what no other recognises."""

    format = "csv"
    icon = "csv"
    suffixes = (".csv", ".tsv", ".psv", ".tab", ".txt", ".dat", "")
    reads_on_executors = True

    @classmethod
    def reader(cls) -> FormatReader:
        from medallion_assets.sources.csv.csv_source import CsvSource

        return FormatReader(
            open=CsvSource,
            open_if_not_utf8=partial(CsvSource, encoding="cp1252"),
            row_word="line",
            layout_option="delimiter",
        )

    @classmethod
    def has_usual_suffix(cls, name: str) -> bool:
        """Also with `.gz` after it, or with digits for a suffix, as in `export.20260131`."""
        suffix = suffix_of(name.lower().removesuffix(".gz"))
        return suffix in cls.suffixes or suffix.removeprefix(".").isdigit()
