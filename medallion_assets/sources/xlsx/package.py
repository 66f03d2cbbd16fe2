"""An XLSX file as a zip archive of XML parts, each parsed as a stream and within the limits."""

import posixpath
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, NamedTuple
from xml.parsers import expat

from medallion_assets.sources.files.plan import RATIO_APPLIES_FROM, LimitsPlan
from medallion_assets.sources.reading import RejectedError, past_limit
from resources.locations import Location

Attributes = dict[str, str]

_BLOCK_BYTES = 256 * 1024
_MAX_OPEN_ELEMENTS = 256 * 1024
# The container of old .xls workbooks, and of encrypted ones of any age.
_OLE_MAGIC = b"\xd0\xcf\x11\xe0"
_EXCEL_COMPRESSIONS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_ARCHIVE_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, OSError)
_CONTENT_ERRORS = (expat.ExpatError, LookupError, ValueError, ArithmeticError)


class PartLink(NamedTuple):
    """One part's relationship to another."""

    kind: str
    """The last word of its type, such as `worksheet` or `styles`."""
    part: str


class XlsxPackage:
    """Use it inside `refusing_damage`. Parts go by their paths in lower case, with no leading slash."""

    def __init__(self, file: Location, limits: LimitsPlan) -> None:
        self._file = file
        self._limits = limits
        with file.open() as stream, zipfile.ZipFile(stream) as archive:
            self._entries = {_part_name(entry.filename): entry for entry in archive.infolist()}
        self._check_unpacked_size()

    def has(self, part: str) -> bool:
        return part in self._entries

    @contextmanager
    def open(self, part: str) -> Iterator[IO[bytes]]:
        with (
            self._file.open() as stream,
            zipfile.ZipFile(stream) as archive,
            archive.open(self._entries[part]) as unpacked,
        ):
            yield unpacked

    def parse(
        self,
        part: str,
        on_start: Callable[[str, Attributes], None],
        on_end: Callable[[str], None] | None = None,
        on_text: Callable[[str], None] | None = None,
    ) -> Iterator[None]:
        """Feeds a part to the handlers, and pauses after each block for the caller to take their results."""
        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler = on_start
        parser.EndElementHandler = on_end
        parser.CharacterDataHandler = on_text
        parser.StartDoctypeDeclHandler = _refuse_doctype
        bytes_fed = 0
        open_elements = 0
        with self.open(part) as stream:
            while block := stream.read(_BLOCK_BYTES):
                parser.Parse(block, False)
                # The parser keeps an unfinished tag, and every open element, in memory.
                bytes_fed += len(block)
                unfinished_bytes = bytes_fed - parser.CurrentByteIndex
                open_elements += _depth_change(block)
                if unfinished_bytes > self._limits.max_record_bytes or open_elements > _MAX_OPEN_ELEMENTS:
                    raise past_limit("An XML element", "max_record_bytes", self._limits.max_record_bytes)
                yield
        parser.Parse(b"", True)
        yield

    def elements(self, part: str | None) -> Iterator[tuple[str, Attributes]]:
        """The tags and attributes of a part, without their namespace prefixes. A missing part has none."""
        if part is None or not self.has(part):
            return
        self.check_fits_in_memory(part)
        parsed: list[tuple[str, Attributes]] = []

        def collect(tag: str, attributes: Attributes) -> None:
            parsed.append((tag, attributes))

        for _ in self.parse(part, collect):
            for tag, attributes in parsed:
                yield local_name(tag), {local_name(key): value for key, value in attributes.items()}
            parsed.clear()

    def links(self, part: str) -> dict[str, PartLink]:
        """A part's relationships by their ids. The empty name stands for the package itself."""
        folder, name = posixpath.split(part)
        links = {}
        for tag, attributes in self.elements(posixpath.join(folder, "_rels", f"{name}.rels")):
            if tag == "Relationship":
                link_id = attributes["Id"]
                kind = posixpath.basename(attributes["Type"])
                target = _part_name(posixpath.join(folder, attributes["Target"]))
                links[link_id] = PartLink(kind, target)
        return links

    def check_fits_in_memory(self, part: str) -> None:
        """For a part whose content is kept, as that of any but a sheet is."""
        limit = self._limits.max_shared_text_bytes
        if self._entries[part].file_size > limit:
            raise past_limit(f"The size of the workbook's part {part}", "max_shared_text_bytes", limit)

    def _check_unpacked_size(self) -> None:
        """The stated sizes can be trusted, because zipfile unpacks no more than they say."""
        entries = self._entries.values()
        # With other methods, zipfile unpacks a whole chunk in memory before it looks at the size.
        if any(entry.compress_type not in _EXCEL_COMPRESSIONS for entry in entries):
            raise RejectedError(
                "The workbook is packed in a way that Excel never uses. Save it again as .xlsx."
            )
        size = sum(entry.file_size for entry in entries)
        max_size = self._limits.max_workbook_bytes
        if size > max_size:
            raise past_limit("The workbook's unpacked size", "max_workbook_bytes", max_size)
        max_ratio = self._limits.max_compression_ratio
        if size > max(RATIO_APPLIES_FROM, self._file.info().size * max_ratio):
            raise past_limit("The workbook's compression", "max_compression_ratio", max_ratio)


@contextmanager
def refusing_damage() -> Iterator[None]:
    """Turns whatever a broken archive or broken XML raises into a rejection of the file."""
    try:
        yield
    except _ARCHIVE_ERRORS + _CONTENT_ERRORS as error:
        cause = f"{type(error).__name__}: {str(error)[:200]}"
        raise RejectedError(f"The workbook is damaged or cut short ({cause}). Have it sent again.") from None


def check_signature(file: Location) -> None:
    """Rejects a file that is no zip archive, and says what it is instead."""
    with file.open() as stream:
        start = stream.read(len(_OLE_MAGIC))
    if start == _OLE_MAGIC:
        raise RejectedError(
            "The file is an old .xls workbook, or has a password. Save it as .xlsx with none."
        )
    if not start.startswith(b"PK"):
        what = "not an XLSX workbook" if start else "empty"
        raise RejectedError(f"The file is {what}. Save it as .xlsx, or correct the contract's format.")


def local_name(tag: str) -> str:
    """The tag without its namespace prefix."""
    return tag.rpartition(":")[2]


def _part_name(name: str) -> str:
    return posixpath.normpath(name.replace("\\", "/")).lstrip("/").lower()


def _depth_change(block: bytes) -> int:
    """Roughly how many more elements the block opens than it closes."""
    end_tags = block.count(b"</")
    start_tags = block.count(b"<") - end_tags
    return start_tags - end_tags - block.count(b"/>")


def _refuse_doctype(*declaration: object) -> None:
    raise RejectedError(
        "The workbook's XML has a DOCTYPE, which no spreadsheet writes. Save it again as .xlsx."
    )
