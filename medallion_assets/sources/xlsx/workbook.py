"""A workbook's parts, within the limits, and what its cells refer to: shared texts, formats and settings.

openpyxl's `load_workbook` is not used, since it refuses a whole workbook for a flaw in a font or a view.
"""

import posixpath
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError

from openpyxl.packaging.relationship import get_dependents
from openpyxl.styles.numbers import BUILTIN_FORMATS
from openpyxl.xml.constants import REL_NS, SHEET_MAIN_NS

from medallion_assets.sources.files.plan import ReadPlan
from medallion_assets.sources.files.xml_stream import XML_BLOCK_BYTES, elements, local_name
from medallion_assets.sources.reading import RejectedError, check_compression, past_limit
from resources.locations import Location

XML_TRUE = ("1", "true")

# Built-in formats for East Asian dates, which openpyxl's table leaves out.
_LOCAL_DATE_FORMATS = dict.fromkeys((*range(27, 37), *range(50, 59)), "yyyy-mm-dd")
# Excel's "Strict Open XML" has the same parts under other namespaces, which openpyxl does not know.
_STRICT_NAMESPACES = {
    b"http://purl.oclc.org/ooxml/spreadsheetml/main": SHEET_MAIN_NS.encode(),
    b"http://purl.oclc.org/ooxml/officeDocument/relationships": REL_NS.encode(),
}
# The container of old .xls workbooks, and of encrypted ones of any age.
_OLE_MAGIC = b"\xd0\xcf\x11\xe0"
_ARCHIVE_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError)
_CONTENT_ERRORS = (ParseError, LookupError, ValueError, TypeError, ArithmeticError)


class SheetEntry(NamedTuple):
    name: str
    part: str
    visible: bool


class Workbook:
    """Everything but the cells. Use it inside `refusing_damage`."""

    def __init__(self, file: Location, plan: ReadPlan) -> None:
        self._file = file
        self._limits = plan.limits
        self._check_package()
        main_parts = [part for kind, part in self._links("").values() if kind == "officeDocument"]
        # An .xlsb workbook has the same package, with binary parts.
        if not main_parts or main_parts[0].endswith(".bin"):
            raise RejectedError("The file is a zip archive, not a workbook. Save it as .xlsx.")
        links = self._links(main_parts[0])
        parts = dict(links.values())

        self.sheets: list[SheetEntry] = []
        self.settings: dict[str, str] = {}
        for _, element in self._kept_elements(main_parts[0]):
            if local_name(element) in ("workbookPr", "calcPr"):
                self.settings |= element.attrib
            kind, part = links.get(element.get(f"{{{REL_NS}}}id", ""), ("", ""))
            if kind == "worksheet":  # A chart sheet is listed too, and has no cells.
                is_visible = element.get("state", "visible") == "visible"
                self.sheets.append(SheetEntry(element.attrib["name"], part, is_visible))
        self.date_system = 1904 if self.settings.get("date1904") in XML_TRUE else 1900
        shared = self._kept_elements(parts.get("sharedStrings"), "sst")
        self.texts = [text_of(element) for parent, element in shared if parent == "sst"]
        self.number_formats = self._number_formats(parts.get("styles"))
        """The code of each cell style's format."""

    def blocks(self, part: str) -> Iterator[bytes]:
        with self._archive() as archive, archive.open(part.lower()) as stream:
            first = stream.read(XML_BLOCK_BYTES)
            for strict, usual in _STRICT_NAMESPACES.items():
                first = first.replace(strict, usual)
            yield first
            while block := stream.read(XML_BLOCK_BYTES):
                yield block

    @contextmanager
    def _archive(self) -> Iterator[zipfile.ZipFile]:
        with self._file.open() as stream, zipfile.ZipFile(stream) as archive:
            # Excel takes the names of parts in any letter case, and with either slash.
            archive.NameToInfo |= {
                entry.filename.replace("\\", "/").lower(): entry for entry in archive.filelist
            }
            yield archive

    def _links(self, part: str) -> dict[str, tuple[str, str]]:
        """By id, the kind and the name of each part that this one refers to."""
        folder, name = posixpath.split(part.lower())
        path = posixpath.join(folder, "_rels", f"{name}.rels")
        if not list(self._kept_elements(path)):  # That also holds it to the limits.
            return {}
        with self._archive() as archive:
            links = get_dependents(archive, path)
        return {str(link.Id): (link.Type.rpartition("/")[2], link.Target) for link in links}

    def _kept_elements(self, part: str | None, container: str = "") -> Iterator[tuple[str, Element]]:
        """Of a part whose content stays in memory. A missing part has none."""
        with self._archive() as archive:
            entry = archive.NameToInfo.get((part or "").lower())
        if not part or not entry:
            return iter(())
        limit = self._limits.max_shared_text_bytes
        if entry.file_size > limit:
            raise past_limit(f"The size of the workbook's part {part}", "max_shared_text_bytes", limit)
        return elements(self.blocks(part), self._limits, container)

    def _number_formats(self, part: str | None) -> list[str]:
        codes = _LOCAL_DATE_FORMATS | BUILTIN_FORMATS
        style_formats = []
        for parent, element in self._kept_elements(part):
            if parent == "numFmts":
                codes[int(element.attrib["numFmtId"])] = element.get("formatCode", "")
            elif parent == "cellXfs":
                style_formats.append(int(element.get("numFmtId", 0)))
        return [codes.get(format_id, "") for format_id in style_formats]

    def _check_package(self) -> None:
        with self._file.open() as stream:
            start = stream.read(len(_OLE_MAGIC))
        if start == _OLE_MAGIC:
            raise RejectedError(
                "The file is an old .xls workbook, or has a password. Save it as .xlsx with none."
            )
        if not start.startswith(b"PK"):
            what = "not an XLSX workbook" if start else "empty"
            raise RejectedError(f"The file is {what}. Save it as .xlsx, or correct the contract's format.")
        with self._archive() as archive:
            entries = archive.infolist()
        # With these methods the stated sizes can be trusted, because zipfile unpacks no more than they say.
        if any(entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for entry in entries):
            raise RejectedError(
                "The workbook is packed in a way that Excel never uses. Save it again as .xlsx."
            )
        size = sum(entry.file_size for entry in entries)
        if size > self._limits.max_workbook_bytes:
            raise past_limit(
                "The workbook's unpacked size", "max_workbook_bytes", self._limits.max_workbook_bytes
            )
        check_compression(size, self._file.info().size, self._limits.max_compression_ratio)


@contextmanager
def refusing_damage() -> Iterator[None]:
    """Turns whatever a broken archive or broken XML raises into a rejection of the file."""
    try:
        yield
    except _ARCHIVE_ERRORS + _CONTENT_ERRORS as error:
        cause = f"{type(error).__name__}: {str(error)[:200]}"
        raise RejectedError(f"The workbook is damaged or cut short ({cause}). Have it sent again.") from None


def text_of(rich_text: Element) -> str:
    """Its runs, without the phonetic guide. openpyxl is slow at this, and loses escaped underscores."""
    runs = [child.find("{*}t") if local_name(child) == "r" else child for child in rich_text]
    return "".join(run.text or "" for run in runs if run is not None and local_name(run) == "t")
