"""`JsonlSourceAdapter`: files with one JSON object on each line."""

from medallion_assets.sources.file_adapter import FileSourceAdapter
from medallion_assets.sources.files.plan import FormatReader


class JsonlSourceAdapter(FileSourceAdapter):
    format = "jsonl"
    icon = "json"
    suffixes = (".jsonl", ".ndjson", ".json", ".txt", "")
    reads_on_executors = True
    has_typed_numbers = True

    @classmethod
    def reader(cls) -> FormatReader:
        from medallion_assets.sources.jsonl.jsonl_source import JsonlSource

        return FormatReader(open=JsonlSource, row_word="line", may_have_footer=False)
