"""What a sheet's cells refer to: the list of sheets, the date system, shared texts and styles."""

from dataclasses import dataclass

from openpyxl.styles.numbers import BUILTIN_FORMATS, is_date_format, is_timedelta_format

from medallion_assets.sources.files.plan import LimitsPlan
from medallion_assets.sources.reading import RejectedError, past_limit
from medallion_assets.sources.xlsx.cells import unescape
from medallion_assets.sources.xlsx.package import (
    Attributes,
    PartLink,
    XlsxPackage,
    check_signature,
    local_name,
    refusing_damage,
)
from resources.locations import Location

XML_TRUE = ("1", "true")

# Built-in formats for East Asian dates, which openpyxl's table leaves out.
_LOCAL_DATE_FORMATS = {*range(27, 37), *range(50, 59)}
# The tags `numFmt` and `xf` each occur in two of these sections, and count in only one.
_STYLE_SECTIONS = ("numFmts", "cellStyleXfs", "cellXfs", "dxfs")


@dataclass(frozen=True)
class SheetEntry:
    """A sheet as the workbook lists it, with the part that holds its cells."""

    name: str
    part: str
    visible: bool


class Workbook:
    """Everything but the cells, which are streamed from `package`."""

    def __init__(self, file: Location, limits: LimitsPlan) -> None:
        self._limits = limits
        self.sheets: list[SheetEntry] = []
        self.date_system = 1900
        self.never_calculated = False
        # The styles that show a number as a date or a time, and those of them that show a duration.
        self.date_styles: set[str] = set()
        self.duration_styles: set[str] = set()

        check_signature(file)
        with refusing_damage():
            self.package = XlsxPackage(file, limits)
            main_part = _linked_part(self.package.links(""), "officeDocument")
            # An .xlsb workbook has the same package, with binary parts.
            if not main_part or main_part.endswith(".bin"):
                raise RejectedError("The file is a zip archive, not a workbook. Save it as .xlsx.")
            links = self.package.links(main_part)
            self._read_settings(main_part, links)
            self.texts = self._shared_texts(_linked_part(links, "sharedStrings"))
            self._read_styles(_linked_part(links, "styles"))

    def _read_settings(self, main_part: str, links: dict[str, PartLink]) -> None:
        for tag, attributes in self.package.elements(main_part):
            if tag == "sheet":
                link = links.get(attributes["id"])
                # A chart sheet is listed too, and has no cells.
                if link and link.kind == "worksheet":
                    visible = attributes.get("state", "visible") == "visible"
                    self.sheets.append(SheetEntry(attributes["name"], link.part, visible))
            elif tag == "workbookPr" and attributes.get("date1904") in XML_TRUE:
                self.date_system = 1904
            elif tag == "calcPr":
                self.never_calculated = attributes.get("fullCalcOnLoad") in XML_TRUE

    def _shared_texts(self, part: str | None) -> list[str]:
        if part is None or not self.package.has(part):
            return []
        self.package.check_fits_in_memory(part)
        limit = self._limits.max_field_bytes
        handler = _SharedTextHandler()
        for _ in self.package.parse(part, handler.start, handler.end, handler.pieces.append):
            if sum(map(len, handler.pieces)) > limit:
                raise past_limit("A cell's text", "max_field_bytes", limit)
        return handler.texts

    def _read_styles(self, part: str | None) -> None:
        format_codes, style_formats = self._number_formats(part)
        date_formats = {format_id for format_id, code in format_codes.items() if is_date_format(code)}
        date_formats |= _LOCAL_DATE_FORMATS - set(format_codes)
        duration_formats = {
            format_id for format_id in date_formats if is_timedelta_format(format_codes.get(format_id, ""))
        }
        # Styles are kept as text, so that each cell's attribute can be looked up as it stands.
        for style, format_id in enumerate(style_formats):
            if format_id in date_formats:
                self.date_styles.add(str(style))
            if format_id in duration_formats:
                self.duration_styles.add(str(style))

    def _number_formats(self, part: str | None) -> tuple[dict[int, str], list[int]]:
        """The code of each number format by its id, and the id that each cell style uses."""
        format_codes = dict(BUILTIN_FORMATS)
        style_formats = []
        section = ""
        for tag, attributes in self.package.elements(part):
            if tag in _STYLE_SECTIONS:
                section = tag
            elif section == "numFmts" and tag == "numFmt":
                format_codes[int(attributes["numFmtId"])] = attributes.get("formatCode", "")
            elif section == "cellXfs" and tag == "xf":
                style_formats.append(int(attributes.get("numFmtId", 0)))
        return format_codes, style_formats


class _SharedTextHandler:
    """Joins the runs of each text, and leaves out its phonetic guide.

    The parser appends all character data to `pieces`. Those that end a `<t>` are kept, and the next start
    tag drops the rest.
    """

    def __init__(self) -> None:
        self.texts: list[str] = []
        self.pieces: list[str] = []
        self._kept_pieces = 0
        self._in_phonetic_guide = False

    def start(self, tag: str, attributes: Attributes) -> None:
        del self.pieces[self._kept_pieces :]
        if tag.endswith("rPh"):
            self._in_phonetic_guide = True

    def end(self, tag: str) -> None:
        name = local_name(tag)
        if name == "t" and not self._in_phonetic_guide:
            self._kept_pieces = len(self.pieces)
        elif name == "rPh":
            self._in_phonetic_guide = False
        elif name == "si":
            self.texts.append(unescape("".join(self.pieces[: self._kept_pieces])))
            self._kept_pieces = 0


def _linked_part(links: dict[str, PartLink], kind: str) -> str | None:
    """The first part of this kind."""
    for link in links.values():
        if link.kind == kind:
            return link.part
    return None
