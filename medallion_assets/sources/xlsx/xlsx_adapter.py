"""`XlsxSourceAdapter`: one sheet of each Excel workbook."""

from medallion_assets.sources.file_adapter import FileSourceAdapter
from medallion_assets.sources.files.plan import FormatReader


class XlsxSourceAdapter(FileSourceAdapter):
    """Workbooks are read on the driver, since Spark's workers have no openpyxl."""

    format = "xlsx"
    icon = "excel"
    suffixes = (".xlsx", ".xlsm")
    has_typed_numbers = True

    @classmethod
    def reader(cls) -> FormatReader:
        from medallion_assets.sources.xlsx.xlsx_source import XlsxSource

        return FormatReader(
            open=XlsxSource, row_word="row", layout_option="sheet", rows_end_at_last_value=True
        )
