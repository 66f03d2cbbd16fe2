"""Fills a copy of a user's workbook.

It edits the workbook's XML, and copies each part that it has no reason to touch. To load and save with
openpyxl would lose pictures, shapes, form controls, and Excel's newer validations and conditional formats.
"""

import io
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from typing import Any
from xml.dom.minidom import Document, Element
from zipfile import ZIP_DEFLATED, ZipFile

from defusedxml.minidom import parseString
from openpyxl.styles.numbers import is_date_format
from openpyxl.utils import coordinate_to_tuple, get_column_letter, rows_from_range
from openpyxl.utils.datetime import to_excel

from medallion_assets.contracts.template_spec import CellAddress, open_workbook
from medallion_assets.pipelines.writers.report_files import Rows, as_cell_text, fits_a_cell
from medallion_assets.semantics.json_values import is_number
from medallion_assets.semantics.report import about_title
from medallion_assets.semantics.report_layout import comparable

_MAIN = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
_RELATIONS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
_SHEET_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml.worksheet+xml"
# The elements that stand before `calcPr` in a workbook, from `sheets` on. Excel insists on their order.
_BEFORE_CALCULATION = ("sheets", "functionGroups", "externalReferences", "definedNames")
_EMPTY_ABOUT = f"""<worksheet xmlns="{_MAIN}"><sheetPr><pageSetUpPr fitToPage="1"/></sheetPr><cols>
<col min="1" max="2" width="45" customWidth="1"/><col min="3" max="4" width="20" customWidth="1"/>
</cols><sheetData/><pageSetup fitToHeight="0"/></worksheet>"""


def filled(template: bytes, figures: Mapping[CellAddress, Any], about: Sequence[Rows]) -> bytes:
    """The template with these figures, and with the tables of `about` on a last sheet of their own."""
    package = _Package(template)
    book = open_workbook(template)
    for title, part in package.sheets().items():
        sheet = _SheetXml(package.edit(part))
        sheet.forget_results()
        for address, figure in figures.items():
            if address.sheet == title.lower():
                sheet.put(address.coordinate, _as_stored(figure, book[title][address.coordinate]))
    package.calculate_on_opening()
    package.add_sheet(about_title(package.titles()), _about_sheet(about))
    return package.saved()


def _as_stored(figure: Any, cell: Any) -> Any:
    """A workbook stores a date as a number. A cell with no date format would show that, and gets text."""
    if isinstance(figure, date) and fits_a_cell(figure) and is_date_format(cell.number_format):
        return to_excel(comparable(figure), cell.parent.parent.epoch)  # type: ignore[no-untyped-call]
    return figure


def _about_sheet(tables: Sequence[Rows]) -> Document:
    document: Document = parseString(_EMPTY_ABOUT)
    sheet = _SheetXml(document)
    rows = [row for table in tables for row in (*table, ())]
    for number, row in enumerate(rows, 1):
        for place, value in enumerate(row, 1):
            sheet.put(f"{get_column_letter(place)}{number}", value)
    return document


class _Package:
    """The zip archive that a workbook is."""

    def __init__(self, data: bytes) -> None:
        with ZipFile(io.BytesIO(data)) as archive:
            self._parts = {name: archive.read(name) for name in archive.namelist()}
        self._edited: dict[str, Document] = {}
        relations = _elements(parseString(self._parts["_rels/.rels"]), "Relationship")
        main = next(each for each in relations if each.getAttribute("Type").endswith("/officeDocument"))
        self._folder, name = posixpath.split(main.getAttribute("Target").lstrip("/"))
        self._book = self.edit(posixpath.join(self._folder, name))
        self._relations = self.edit(posixpath.join(self._folder, "_rels", f"{name}.rels"))

    def edit(self, part: str) -> Document:
        self._edited[part] = parseString(self._parts[part])
        return self._edited[part]

    def titles(self) -> list[str]:
        return [sheet.getAttribute("name") for sheet in _elements(self._book, "sheet")]

    def sheets(self) -> dict[str, str]:
        """The part of each sheet of cells, by its title. A chart can be a sheet too."""
        parts = {}
        for relation in _elements(self._relations, "Relationship"):
            if relation.getAttribute("Type").endswith("/worksheet"):
                path = posixpath.join("/", self._folder, relation.getAttribute("Target"))
                parts[relation.getAttribute("Id")] = posixpath.normpath(path).lstrip("/")
        ids = {each.getAttributeNS(_RELATIONS, "id"): each for each in _elements(self._book, "sheet")}
        return {sheet.getAttribute("name"): parts[key] for key, sheet in ids.items() if key in parts}

    def calculate_on_opening(self) -> None:
        root = _elements(self._book, "workbook")[0]
        if not _children(root, "calcPr"):
            last_before = _children(root, *_BEFORE_CALCULATION)[-1]
            _add(root, "calcPr", before=last_before.nextSibling)
        _children(root, "calcPr")[0].setAttribute("fullCalcOnLoad", "1")

    def add_sheet(self, title: str, content: Document) -> None:
        number = max(int(sheet.getAttribute("sheetId")) for sheet in _elements(self._book, "sheet")) + 1
        # With its number, since the template may itself be a copy that Assay filled.
        name = f"assay{number}"
        target = f"worksheets/{name}.xml"
        part = posixpath.join(self._folder, target)
        self._edited[part] = content

        entry = _add(_elements(self._book, "sheets")[0], "sheet", name=title, sheetId=str(number))
        entry.setAttribute("xmlns:r", _RELATIONS)
        entry.setAttribute("r:id", name)
        relations = _elements(self._relations, "Relationships")[0]
        _add(relations, "Relationship", Id=name, Type=f"{_RELATIONS}/worksheet", Target=target)
        types = _elements(self.edit("[Content_Types].xml"), "Types")[0]
        _add(types, "Override", PartName=f"/{part}", ContentType=_SHEET_TYPE)

    def saved(self) -> bytes:
        edited = {name: each.toxml("UTF-8", standalone=True) for name, each in self._edited.items()}
        saved = io.BytesIO()
        with ZipFile(saved, "w", ZIP_DEFLATED) as archive:
            for name, content in (self._parts | edited).items():
                archive.writestr(name, content)
        return saved.getvalue()


class _SheetXml:
    def __init__(self, document: Document) -> None:
        self._document = document
        self._data = _elements(document, "sheetData")[0]
        self._rows: dict[int, Element] = {}
        self._cells: dict[int, dict[int, Element]] = {}
        # A row or a cell may leave its place unsaid, and then follows the one before.
        number = 0
        for row in _children(self._data, "row"):
            number = int(row.getAttribute("r") or number + 1)
            row.setAttribute("r", str(number))
            self._rows[number] = row
            self._cells[number] = dict(_placed_cells(row, number))
        # The size that a sheet states is optional, and a new cell may lie outside it.
        for size in _children(_elements(document, "worksheet")[0], "dimension"):
            _remove(size)
        # minidom writes a line break in an attribute as it is, and a reader would take it for a space.
        for validation in _elements(document, "dataValidation"):
            for name, text in validation.attributes.items():
                validation.setAttribute(name, text.replace("\n", "_x000a_"))

    def forget_results(self) -> None:
        """The stored result of a formula is that of the empty template. Better no figure than that one."""
        for formula in _elements(self._data, "f"):
            cell: Any = formula.parentNode
            area = cell.getAttribute("r")
            if formula.getAttribute("t") in ("array", "dataTable"):
                area = formula.getAttribute("ref") or area
            for row in rows_from_range(area):
                for coordinate in row:
                    _clear(self._cell(coordinate))

    def put(self, coordinate: str, value: Any) -> None:
        """The cell keeps its style."""
        cell = self._cell(coordinate)
        _clear(cell)
        if value is None:
            return
        if is_number(value):
            holder = _add(cell, "v", before=cell.firstChild)
        else:
            cell.setAttribute("t", "inlineStr")
            holder = _add(_add(cell, "is", before=cell.firstChild), "t")
            holder.setAttribute("xml:space", "preserve")
        holder.appendChild(self._document.createTextNode(as_cell_text(value)))

    def _cell(self, coordinate: str) -> Element:
        number, place = coordinate_to_tuple(coordinate)
        if number not in self._rows:
            self._rows[number] = _add(self._data, "row", before=_next(self._rows, number), r=str(number))
            self._cells[number] = {}
        row = self._rows[number]
        cells = self._cells[number]
        if place not in cells:
            if row.hasAttribute("spans"):
                row.removeAttribute("spans")
            style = self._style_of_gap(row, place)
            cells[place] = _add(row, "c", before=_next(cells, place), r=coordinate, s=style)
        return cells[place]

    def _style_of_gap(self, row: Element, place: int) -> str:
        """A cell that is not stored looks as its row says, or else its column."""
        if row.getAttribute("customFormat") in ("1", "true"):
            return row.getAttribute("s") or "0"
        for columns in _children(self._data.parentNode, "cols"):
            for column in _children(columns, "col"):
                if int(column.getAttribute("min")) <= place <= int(column.getAttribute("max")):
                    return column.getAttribute("style") or "0"
        return "0"


def _placed_cells(row: Element, number: int) -> Iterator[tuple[int, Element]]:
    place = 0
    for cell in _children(row, "c"):
        place = coordinate_to_tuple(cell.getAttribute("r"))[1] if cell.hasAttribute("r") else place + 1
        cell.setAttribute("r", f"{get_column_letter(place)}{number}")
        yield place, cell


def _next(elements: Mapping[int, Element], after: int) -> Element | None:
    later = [number for number in elements if number > after]
    return elements[min(later)] if later else None


def _clear(cell: Element) -> None:
    """Takes its value away, and leaves its formula."""
    for value in _children(cell, "v", "is"):
        _remove(value)
    for name in ("t", "vm"):
        if cell.hasAttribute(name):
            cell.removeAttribute(name)


def _elements(parent: Document | Element, tag: str) -> list[Element]:
    return list(parent.getElementsByTagNameNS("*", tag))


def _children(parent: Any, *tags: str) -> list[Element]:
    return [child for child in parent.childNodes if child.localName in tags]


def _add(parent: Any, tag: str, *, before: Any = None, **attributes: str) -> Element:
    """A new child in its parent's namespace, whichever prefix the file gives that."""
    qualified = f"{parent.prefix}:{tag}" if parent.prefix else tag
    child: Element = parent.ownerDocument.createElementNS(parent.namespaceURI, qualified)
    for key, value in attributes.items():
        child.setAttribute(key, value)
    parent.insertBefore(child, before)
    return child


def _remove(element: Any) -> None:
    element.parentNode.removeChild(element)
