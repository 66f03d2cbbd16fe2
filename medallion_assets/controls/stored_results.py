"""Finds formulas whose stored result is left over from other figures.

A tool that fills cells without calculating keeps the old results, and a preview shows them. Assay calculates
no workbook. It only adds up again the formulas that are sums and differences of cells, as most totals are.
"""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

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


def stale_results(formulas: Mapping[str, Any], values: Mapping[str, Any]) -> Iterator[str]:
    """Both are one workbook's sheets, by their titles in lower case: as formulas, and as stored values."""
    numbers = {
        name: {(cell.row, cell.column): cell.value for cell in filled_cells(sheet) if cell.data_type == "n"}
        for name, sheet in values.items()
    }
    for name, sheet in formulas.items():
        for cell in filled_cells(sheet):
            stored = numbers[name].get((cell.row, cell.column))
            if stored is None or not isinstance(cell.value, str) or not _SUM.fullmatch(cell.value):
                continue
            terms = list(_terms(cell.value, name, numbers))
            noise = _PRECISION * sum(map(abs, terms))
            if abs(stored - math.fsum(terms)) > noise:
                yield f"{sheet.title}!{cell.coordinate} stores a result that its formula does not give"


def _terms(
    formula: str, own_sheet: str, numbers: Mapping[str, Mapping[tuple[int, int], float]]
) -> Iterator[float]:
    from openpyxl.utils import range_boundaries

    for term in _TERM.finditer(formula):
        sign = -1 if term["sign"] == "-" else 1
        for reference in _REFERENCE.finditer(term["operand"].removeprefix("SUM(")):
            sheet = CellAddress.parse(f"{reference['sheet']}A1").sheet if reference["sheet"] else own_sheet
            left, top, right, bottom = (bound or 0 for bound in range_boundaries(reference["area"]))
            for (row, column), number in numbers.get(sheet, {}).items():
                if top <= row <= bottom and left <= column <= right:
                    yield sign * number
