"""The stored results of a workbook's sums are added up again."""

from datetime import date

import pytest
from openpyxl import Workbook

from medallion_assets.controls.stored_results import stale_results


def sheets(last_cell):
    book = Workbook()
    book.active.append([0.1, 0.2, "n/a", date(2026, 1, 31), last_cell])
    book.create_sheet("Own funds")["B2"] = 5
    return {sheet.title.lower(): sheet for sheet in book}


@pytest.mark.parametrize(
    ("formula", "right"),
    [("=SUM(A1:C1)", 0.3), ("=$A$1-B1", -0.1), ("=SUM(A1:B99,'Own funds'!B2) - A1", 5.2), ("=-Z9+A1", 0.1)],
)
def test_a_sum_must_store_what_its_cells_add_up_to(formula, right):
    assert list(stale_results(sheets(formula), sheets(right))) == []
    assert list(stale_results(sheets(formula), sheets(0))) == [
        "Sheet!E1 stores a result that its formula does not give"
    ]


@pytest.mark.parametrize("formula", ["=A1*B1", "=D1-A1", "=A1+C1", "=SUM(A1:B1)/2"])
def test_other_formulas_are_not_judged(formula):
    assert list(stale_results(sheets(formula), sheets(7))) == []
