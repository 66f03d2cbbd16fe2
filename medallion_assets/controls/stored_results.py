"""Finds formulas whose stored result is left over from other figures.

A tool that fills cells without calculating keeps the old results, and a preview shows them. Assay calculates
no workbook. It only adds up again the formulas that are sums and differences of cells, as most totals are.
"""

import math
import re
from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any, TypeGuard

from medallion_assets.contracts.template_spec import CellAddress, filled_cells

_CELL = r"\$?[A-Z]{1,3}\$?\d+"
_AREA = rf"{_CELL}(?::{_CELL})?"
_SHEET = r"(?:'(?:[^']|'')+'|\w+)!"
_REFERENCE = re.compile(rf"(?P<sheet>{_SHEET})?(?P<area>{_AREA})")
_ANY_AREA = rf"(?:{_SHEET})?{_AREA}"
_OPERAND = rf"SUM\({_ANY_AREA}(?:, ?{_ANY_AREA})*\)|(?:{_SHEET})?{_CELL}"
_TERM = re.compile(rf"(?P<sign>[+-]?) *(?P<operand>{_OPERAND})")
_SUM = re.compile(rf"=[+-]?(?:{_OPERAND})(?: *[+-] *(?:{_OPERAND}))*")
# A spreadsheet stores 15 digits of each result.
_PRECISION = 1e-13
# A sheet's values, by row and column.
_Values = Mapping[tuple[int, int], Any]


def stale_results(formulas: Mapping[str, Any], values: Mapping[str, Any]) -> Iterator[str]:
    """Both are one workbook's sheets, by their titles in lower case: as formulas, and as stored values."""
    stored = {
        name: {(cell.row, cell.column): cell.value for cell in filled_cells(sheet)}
        for name, sheet in values.items()
    }
    for name, sheet in formulas.items():
        for cell in filled_cells(sheet):
            result = stored[name].get((cell.row, cell.column))
            if not _is_number(result) or cell.data_type != "f" or not _SUM.fullmatch(str(cell.value)):
                continue
            terms = list(_terms(cell.value, name, stored))
            # A date, or text that looks like a number, counts by rules that only the spreadsheet knows.
            if not all(_is_number(value) for _, value in terms):
                continue
            numbers = [sign * value for sign, value in terms]
            if abs(result - math.fsum(numbers)) > _PRECISION * sum(map(abs, numbers)):
                yield f"{sheet.title}!{cell.coordinate} stores a result that its formula does not give"


def _terms(formula: str, own_sheet: str, stored: Mapping[str, _Values]) -> Iterator[tuple[int, Any]]:
    """Each value that the formula adds, with its sign."""
    for term in _TERM.finditer(formula):
        sign = -1 if term["sign"] == "-" else 1
        skips_text = term["operand"].startswith("SUM(")
        for reference in _REFERENCE.finditer(term["operand"].removeprefix("SUM(")):
            sheet = CellAddress.parse(f"{reference['sheet']}A1").sheet if reference["sheet"] else own_sheet
            for value in _values_in(reference["area"], stored.get(sheet, {})):
                if not (skips_text and isinstance(value, str)):
                    yield sign, value


def _values_in(area: str, values: _Values) -> list[Any]:
    """It goes through the area or through the sheet's values, whichever are fewer."""
    from openpyxl.utils import range_boundaries

    left, top, right, bottom = (bound or 0 for bound in range_boundaries(area))
    rows = range(top, bottom + 1)
    columns = range(left, right + 1)
    if len(rows) * len(columns) < len(values):
        return [values[place] for place in product(rows, columns) if place in values]
    return [value for (row, column), value in values.items() if row in rows and column in columns]


def _is_number(value: Any) -> TypeGuard[float]:
    return isinstance(value, int | float) and not isinstance(value, bool)
