"""The parts of an XLSX package that a sheet's cells refer to."""

import posixpath
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO
from xml.parsers import expat

from openpyxl.styles.numbers import BUILTIN_FORMATS, is_date_format, is_timedelta_format

from medallion_assets.sources.files.plan import RATIO_APPLIES_FROM, LimitsPlan
from medallion_assets.sources.reading import RejectedError, past_limit
from resources.locations import Location

Attributes = dict[str, str]

_BLOCK = 256 * 1024
_ESCAPE = re.compile("_x([0-9A-Fa-f]{4})_")
# Built-in formats for East Asian dates, which openpyxl's table leaves out.
_LOCAL_DATE_FORMATS = {*range(27, 37), *range(50, 59)}
_BOUNDED_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, OSError),
    *(expat.ExpatError, LookupError, ValueError, ArithmeticError),
)


@dataclass(frozen=True)
class Sheet:
    name: str
    part: str
    visible: bool


class Workbook:
    """Everything but the cells, which are streamed."""

    def __init__(self, path: Location, limits: LimitsPlan) -> None:
        self._path, self._limits = path, limits
        _check_signature(path)
        with refusing_damage(), path.open() as packed, zipfile.ZipFile(packed) as archive:
            self._parts = {_part_key(entry.filename): entry for entry in archive.infolist()}
            self._check_sizes()
            if not (main := _of_kind(self._relations(""), "officeDocument")) or main.endswith(".bin"):
                raise RejectedError("The file is a zip archive, not a workbook. Save it as .xlsx.")
            relations = self._relations(main)
            self._read_settings(main, relations)
            self.texts = self._shared_texts(_of_kind(relations, "sharedStrings"))
            self.date_styles, self.duration_styles = self._styles(_of_kind(relations, "styles"))

    @contextmanager
    def open(self, part: str) -> Iterator[IO[bytes]]:
        with (
            self._path.open() as packed,
            zipfile.ZipFile(packed) as archive,
            archive.open(self._parts[part]) as file,
        ):
            yield file

    def parse(
        self,
        part: str,
        start: Callable[[str, Attributes], None],
        end: Callable[[str], None],
        text: Callable[[str], None] | None = None,
    ) -> Iterator[None]:
        """Feeds a part to the handlers, and pauses after each block for the caller to take their results."""
        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler, parser.CharacterDataHandler = start, end, text
        parser.StartDoctypeDeclHandler = _refuse_doctype
        fed = depth = 0
        with self.open(part) as file:
            while block := file.read(_BLOCK):
                parser.Parse(block, False)
                fed += len(block)
                # The parser keeps an unfinished tag, and every open element, in memory.
                depth += block.count(b"<") - 2 * block.count(b"</") - block.count(b"/>")
                if fed - parser.CurrentByteIndex > self._limits.max_record_bytes or depth > _BLOCK:
                    raise past_limit("An XML element", "max_record_bytes", self._limits.max_record_bytes)
                yield
        parser.Parse(b"", True)
        yield

    def _check_sizes(self) -> None:
        """The stated sizes can be trusted, because zipfile unpacks no more than they say."""
        limits, size = self._limits, sum(entry.file_size for entry in self._parts.values())
        if any(entry.compress_type not in _BOUNDED_METHODS for entry in self._parts.values()):
            raise RejectedError(
                "The workbook is packed in a way that Excel never uses. Save it again as .xlsx."
            )
        if size > limits.max_workbook_bytes:
            raise past_limit("The workbook's unpacked size", "max_workbook_bytes", limits.max_workbook_bytes)
        if size > max(RATIO_APPLIES_FROM, self._path.info().size * limits.max_compression_ratio):
            raise past_limit(
                "The workbook's compression", "max_compression_ratio", limits.max_compression_ratio
            )

    def _check_held(self, part: str) -> None:
        if self._parts[part].file_size > (limit := self._limits.max_shared_text_bytes):
            raise past_limit(f"The size of the workbook's part {part}", "max_shared_text_bytes", limit)

    def _elements(self, part: str | None) -> Iterator[tuple[str, Attributes]]:
        """The tags and attributes of a part, without their namespace prefixes."""
        if part not in self._parts:
            return
        self._check_held(part)
        found: list[tuple[str, Attributes]] = []
        for _ in self.parse(part, lambda tag, attributes: found.append((tag, attributes)), lambda tag: None):
            for tag, attributes in found:
                yield local_name(tag), {local_name(key): value for key, value in attributes.items()}
            found.clear()

    def _relations(self, part: str) -> dict[str, tuple[str, str]]:
        """The kind and the part behind each relationship id."""
        folder, name = posixpath.split(part)
        return {
            each["Id"]: (posixpath.basename(each["Type"]), _part_key(posixpath.join(folder, each["Target"])))
            for tag, each in self._elements(posixpath.join(folder, "_rels", f"{name}.rels"))
            if tag == "Relationship"
        }

    def _read_settings(self, main: str, relations: dict[str, tuple[str, str]]) -> None:
        self.sheets: list[Sheet] = []
        self.date_system, self.never_calculated = 1900, False
        for tag, each in self._elements(main):
            if tag == "sheet" and (relation := relations.get(each["id"])) and relation[0] == "worksheet":
                self.sheets.append(
                    Sheet(each["name"], relation[1], each.get("state", "visible") == "visible")
                )
            elif tag == "workbookPr" and each.get("date1904") in ("1", "true"):
                self.date_system = 1904
            elif tag == "calcPr":
                self.never_calculated = each.get("fullCalcOnLoad") in ("1", "true")

    def _shared_texts(self, part: str | None) -> list[str]:
        if part not in self._parts:
            return []
        self._check_held(part)
        texts = _SharedTexts()
        for _ in self.parse(part, texts.start, texts.end, texts.pieces.append):
            if sum(map(len, texts.pieces)) > (limit := self._limits.max_field_bytes):
                raise past_limit("A cell's text", "max_field_bytes", limit)
        return texts.texts

    def _styles(self, part: str | None) -> tuple[set[str], set[str]]:
        """The styles that show a number as a date or time, and those that show it as a duration."""
        formats, used, section = dict(BUILTIN_FORMATS), [], ""
        for tag, each in self._elements(part):
            if tag in ("numFmts", "cellStyleXfs", "cellXfs", "dxfs"):
                section = tag
            elif (section, tag) == ("numFmts", "numFmt"):
                formats[int(each["numFmtId"])] = each.get("formatCode", "")
            elif (section, tag) == ("cellXfs", "xf"):
                used.append(int(each.get("numFmtId", 0)))
        dates = {key for key, code in formats.items() if is_date_format(code)} | (
            _LOCAL_DATE_FORMATS - set(formats)
        )
        durations = {key for key in dates if is_timedelta_format(formats.get(key, ""))}
        return (
            {str(style) for style, key in enumerate(used) if key in dates},
            {str(style) for style, key in enumerate(used) if key in durations},
        )


class _SharedTexts:
    """Joins the runs of each text, and leaves out its phonetic guide."""

    def __init__(self) -> None:
        self.texts: list[str] = []
        self.pieces: list[str] = []
        self._kept = 0
        self._phonetic = False

    def start(self, tag: str, attributes: Attributes) -> None:
        del self.pieces[self._kept :]
        self._phonetic |= tag.endswith("rPh")

    def end(self, tag: str) -> None:
        name = local_name(tag)
        if name == "t" and not self._phonetic:
            self._kept = len(self.pieces)
        elif name == "rPh":
            self._phonetic = False
        elif name == "si":
            self.texts.append(unescape("".join(self.pieces[: self._kept])))
            self._kept = 0


@contextmanager
def refusing_damage() -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        cause = f"{type(error).__name__}: {str(error)[:200]}"
        raise RejectedError(f"The workbook is damaged or cut short ({cause}). Have it sent again.") from None


def local_name(tag: str) -> str:
    return tag.rpartition(":")[2]


def unescape(text: str) -> str:
    """Excel writes a carriage return as `_x000D_`, and an emoji at times as two such halves."""
    if "_x" not in text:
        return text
    halves = _ESCAPE.sub(lambda match: chr(int(match[1], 16)), text)
    return halves.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _part_key(name: str) -> str:
    return posixpath.normpath(name.replace("\\", "/")).lstrip("/").lower()


def _of_kind(relations: dict[str, tuple[str, str]], kind: str) -> str | None:
    return next((part for each, part in relations.values() if each == kind), None)


def _refuse_doctype(*declaration: object) -> None:
    raise RejectedError(
        "The workbook's XML has a DOCTYPE, which no spreadsheet writes. Save it again as .xlsx."
    )


def _check_signature(path: Location) -> None:
    with path.open() as file:
        start = file.read(4)
    if start == b"\xd0\xcf\x11\xe0":
        raise RejectedError(
            "The file is an old .xls workbook, or has a password. Save it as .xlsx with none."
        )
    if not start.startswith(b"PK"):
        what = "not an XLSX workbook" if start else "empty"
        raise RejectedError(f"The file is {what}. Save it as .xlsx, or correct the contract's format.")
