"""What keeps a workbook's reader from seeing the figures that its cells hold."""

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any

from defusedxml.ElementTree import iterparse
from openpyxl import load_workbook
from openpyxl.styles.numbers import BUILTIN_FORMATS
from openpyxl.utils import coordinate_to_tuple, get_column_letter
from openpyxl.worksheet.cell_range import CellRange

from medallion_assets.contracts.semantic_spec import Dimension, Measure
from medallion_assets.contracts.template_spec import CellAddress
from medallion_assets.controls.number_formats import distortion
from medallion_assets.controls.readback import is_empty

# Below these, nothing can be read: points for a row and a font, characters for a column.
_LOWEST_ROW = 6
_SMALLEST_FONT = 4
_NARROWEST_COLUMN = 2
# openpyxl's text for the accounting format, number 44, lacks the semicolons between its sections.
_AS_EXCEL_HAS_IT = {BUILTIN_FORMATS[44]: r'_("$"* #,##0.00_);_("$"* \(#,##0.00\);_("$"* "-"??_);_(@_)'}
# A formula may have no stored result, so its format is tried on this one.
_ANY_RESULT = 1
_WHITE = "FFFFFF"
_BLACK = "000000"
# A colour may be given by its place in the theme or in the palette. Only white and black matter here.
_NAMED_COLOURS = {
    ("theme", 0): _WHITE,
    ("theme", 1): _BLACK,
    ("indexed", 0): _BLACK,
    ("indexed", 1): _WHITE,
    ("indexed", 8): _BLACK,
    ("indexed", 9): _WHITE,
}
Attributes = Mapping[str, str]


def concealments(data: bytes, header_row: int, fields: Mapping[int, Dimension | Measure]) -> Iterator[str]:
    """One phrase for each fault of the table on the first sheet. Rows and `fields` count from 1."""
    with closing(load_workbook(io.BytesIO(data), read_only=True, data_only=True)) as book:
        sheet: Any = book.worksheets[0]
        if _is_hidden(sheet):
            yield "the sheet of figures is hidden"
        elif book.active is not sheet:
            yield "it opens on another sheet than that of the figures"

        layout = _SheetLayout(sheet)
        if layout.is_filtered:
            yield "a filter is set on the sheet of figures"
        for column in fields:
            if layout.hides_column(column):
                yield f"column {get_column_letter(column)} is hidden, or too narrow to read"
        sheet.reset_dimensions()
        for row, cells in enumerate(sheet.iter_rows(min_row=header_row), header_row):
            filled = [cell for cell in cells if not is_empty(cell.value) and cell.column in fields]
            if filled and layout.hides_row(row):
                yield f"row {row} is hidden, or too low to read"
            for cell in filled:
                field = None if row == header_row else fields[cell.column]
                if fault := _cell_fault(cell, cell.value, field, layout, is_heading=row == header_row):
                    yield f"cell {cell.coordinate} {fault}"


def faults_by_cell(data: bytes, measures: Mapping[CellAddress, Measure]) -> dict[CellAddress, str]:
    """What keeps each filled cell of any sheet from showing. `measures` are those of the cells of figures."""
    faults = {}
    with closing(load_workbook(io.BytesIO(data), read_only=True)) as book:
        sheets: list[Any] = book.worksheets
        for sheet in sheets:
            layout = _SheetLayout(sheet)
            sheet.reset_dimensions()
            for cell in (cell for row in sheet.iter_rows() for cell in row if not is_empty(cell.value)):
                address = CellAddress(sheet.title.lower(), cell.coordinate)
                value = _ANY_RESULT if cell.data_type == "f" else cell.value
                if _is_hidden(sheet):
                    faults[address] = "is on a hidden sheet"
                elif layout.hides_row(cell.row):
                    faults[address] = "is in a row that is hidden, or too low to read"
                elif layout.hides_column(cell.column):
                    faults[address] = "is in a column that is hidden, or too narrow to read"
                elif fault := _cell_fault(cell, value, measures.get(address), layout):
                    faults[address] = fault
    return faults


def _is_hidden(sheet: Any) -> bool:
    return sheet.sheet_state != "visible" or any(view.visibility != "visible" for view in sheet.parent.views)


class _SheetLayout:
    """What openpyxl leaves out when it reads a sheet row by row."""

    def __init__(self, sheet: Any) -> None:
        self.is_filtered = False
        self._conditional_styles = sheet.parent._differential_styles
        self._defaults: Attributes = {}
        self._rows: dict[int, Attributes] = {}
        self._columns: list[Attributes] = []
        self._merged: list[CellRange] = []
        self._rules: list[tuple[CellRange, Any]] = []
        self._top_left = "A1"
        self._pane: Attributes = {}
        with sheet._get_source() as source:
            self._read(source)
        self._folded = _folded_rows(self._rows)

    def hides_row(self, row: int) -> bool:
        own = self._rows.get(row, {})
        height = own.get("ht") or self._defaults.get("defaultRowHeight") or _LOWEST_ROW
        # Rows above frozen ones can't be scrolled to.
        is_out_of_reach = self._is_frozen("ySplit") and row < coordinate_to_tuple(self._top_left)[0]
        return _is_set(own, "hidden") or float(height) < _LOWEST_ROW or is_out_of_reach or row in self._folded

    def hides_column(self, column: int) -> bool:
        own = self._column(column)
        width = own.get("width") or self._defaults.get("defaultColWidth") or _NARROWEST_COLUMN
        is_out_of_reach = self._is_frozen("xSplit") and column < coordinate_to_tuple(self._top_left)[1]
        is_folded = _level(own) > 0 and any(_is_set(each, "collapsed") for each in self._columns)
        return _is_set(own, "hidden") or float(width) < _NARROWEST_COLUMN or is_out_of_reach or is_folded

    def is_covered(self, cell: Any) -> bool:
        """Merged cells show only the first one's value."""
        place = (cell.row, cell.column)
        return any(_holds(area, cell) and place != (area.min_row, area.min_col) for area in self._merged)

    def rules_on(self, cell: Any) -> list[Any]:
        """The elements of the conditional formats that may apply to it."""
        return [rule for area, rule in self._rules if _holds(area, cell)]

    def style_of(self, rule: Any) -> Any:
        index = int(rule.get("dxfId", -1))
        styles = self._conditional_styles.styles
        return styles[index] if 0 <= index < len(styles) else None

    def _column(self, column: int) -> Attributes:
        """One element can stand for a range of columns."""
        for attributes in self._columns:
            if int(attributes["min"]) <= column <= int(attributes.get("max", attributes["min"])):
                return attributes
        return {}

    def _is_frozen(self, split: str) -> bool:
        return self._pane.get("state", "").startswith("frozen") and float(self._pane.get(split, 0)) > 0

    def _read(self, source: Any) -> None:
        row = 0
        for _, element in iterparse(source):
            tag = element.tag.rpartition("}")[2]
            if tag == "row":
                row = int(float(element.get("r", row + 1)))
                if element.attrib.keys() & {"ht", "hidden", "outlineLevel", "collapsed"}:
                    self._rows[row] = dict(element.attrib)
                element.clear()
            elif tag == "col" and "min" in element.attrib:
                self._columns.append(element.attrib)
            elif tag == "sheetFormatPr":
                self._defaults = element.attrib
            elif tag == "sheetView":
                self._top_left = element.get("topLeftCell", "A1")
                self._pane = next((pane.attrib for pane in element.findall("{*}pane")), {})
            elif tag == "mergeCell":
                self._merged.append(CellRange(element.get("ref")))
            elif tag == "autoFilter":
                # Buttons alone filter nothing.
                self.is_filtered |= any(len(column) for column in element.findall("{*}filterColumn"))
            elif tag == "conditionalFormatting":
                for area in element.get("sqref", "").split():
                    self._rules += [(CellRange(area), rule) for rule in element.findall("{*}cfRule")]


def _folded_rows(rows: Mapping[int, Attributes]) -> set[int]:
    """The rows of collapsed groups. The mark is on the summary row, which may be above or below them."""
    folded = set()
    for summary, attributes in rows.items():
        if not _is_set(attributes, "collapsed"):
            continue
        for step in (-1, 1):
            row = summary + step
            while _level(rows.get(row, {})) > _level(attributes):
                folded.add(row)
                row += step
    return folded


def _cell_fault(
    cell: Any,
    value: Any,
    field: Dimension | Measure | None,
    layout: _SheetLayout,
    *,
    is_heading: bool = False,
) -> str | None:
    if layout.is_covered(cell):
        return "is covered by a merged cell"
    rules = layout.rules_on(cell)
    if any(part.get("showValue") in ("0", "false") for rule in rules for part in rule):
        return "shows a bar or an icon in place of its value"
    styles = [style for rule in rules if (style := layout.style_of(rule))]
    formats = [cell.number_format, *(style.numFmt.formatCode for style in styles if style.numFmt)]
    for number_format in formats:
        if effect := distortion(value, _AS_EXCEL_HAS_IT.get(number_format, number_format), field):
            return f"has the format {number_format!r}, which {effect}"
    if _is_illegible(cell, styles, has_heading_style=is_heading):
        return "is too small to read, or has the colour of its background"
    return None


def _is_illegible(cell: Any, conditional_styles: Sequence[Any], *, has_heading_style: bool) -> bool:
    if (cell.font.sz or _SMALLEST_FONT) < _SMALLEST_FONT:
        return True
    background = _colour(cell.fill.fgColor) if cell.fill.fill_type == "solid" else None
    if background is None:
        # A heading's background may come from a table's style, which no cell states.
        if has_heading_style or cell.fill.fill_type:
            return False
        background = _WHITE
    if (_colour(cell.font.color) or _BLACK) == background:
        return True
    return any(
        style.font and not style.fill and _colour(style.font.color) == background
        for style in conditional_styles
    )


def _colour(colour: Any) -> str | None:
    """A name that is the same for two colours that look the same."""
    if colour is None or colour.type == "auto":
        return None
    name = colour.value[-6:].upper() if colour.type == "rgb" else f"{colour.type} {colour.value}"
    name = _NAMED_COLOURS.get((colour.type, colour.value), name)
    return f"{name} {colour.tint}" if colour.tint else str(name)


def _holds(area: CellRange, cell: Any) -> bool:
    return bool(area.min_row <= cell.row <= area.max_row and area.min_col <= cell.column <= area.max_col)


def _is_set(attributes: Attributes, name: str) -> bool:
    return attributes.get(name) in ("1", "true")


def _level(attributes: Attributes) -> int:
    return int(attributes.get("outlineLevel", 0))
