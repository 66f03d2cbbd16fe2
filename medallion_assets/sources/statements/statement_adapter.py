"""The adapters of the three formats of bank statements. Their files are read on the driver, in turn."""

from medallion_assets.sources.file_adapter import FileSourceAdapter
from medallion_assets.sources.files.plan import FormatReader


class _StatementAdapter(FileSourceAdapter):
    icon = "file"

    @classmethod
    def reader(cls) -> FormatReader:
        from medallion_assets.sources.statements.statement_source import StatementSource

        return FormatReader(open=StatementSource, row_word="entry", may_have_footer=False)


class Camt053SourceAdapter(_StatementAdapter):
    format = "camt053"
    suffixes = (".xml", ".camt", ".camt053", ".c53", ".txt", "")


class Mt940SourceAdapter(_StatementAdapter):
    format = "mt940"
    suffixes = (".sta", ".mt940", ".swi", ".fin", ".txt", ".dat", "")


class Bai2SourceAdapter(_StatementAdapter):
    format = "bai2"
    suffixes = (".bai", ".bai2", ".txt", ".dat", "")
