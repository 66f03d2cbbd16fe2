"""`XlsxSourceAdapter`: one sheet of each Excel workbook."""

from medallion_assets.sources.file_adapter import FileSourceAdapter
from medallion_assets.sources.files.plan import FormatReader

_ZIP_SIGNATURE = b"PK\x03\x04"
# An old `.xls` file or an encrypted workbook. It is claimed so that the reader can say why it is refused.
_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"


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

    @classmethod
    def recognises(cls, first_bytes: bytes) -> bool:
        return first_bytes.startswith((_ZIP_SIGNATURE, _OLE_SIGNATURE))
