"""A small regulatory form to use as a template, and a way to change a workbook's parts."""

import io
from zipfile import ZipFile

from openpyxl import Workbook
from openpyxl.styles import Font
from openpyxl.worksheet.formula import ArrayFormula

SHEET = "xl/worksheets/sheet1.xml"


def form():
    """F18!D14 is a sum, whose stored result is that of the empty form."""
    book = Workbook()
    sheet = book.active
    sheet.title = "F18"
    sheet["B2"] = "Exposures"
    sheet["B2"].font = Font(bold=True)
    sheet.merge_cells("B2:E2")
    for row, label in enumerate(("Retail", "Other", "Sovereign", "Total"), 11):
        sheet[f"B{row}"] = label
        sheet[f"D{row}"].number_format = "#,##0.00"
    sheet["D11"] = 0
    sheet["D14"] = "=SUM(D11:D13)"
    sheet["G11"] = ArrayFormula("G11:G12", "=D11:D12*2")
    sheet["G12"] = 0
    book.create_sheet("Bank's notes")["A1"] = 2026
    return with_parts(saved(book), {SHEET: lambda xml: xml.replace(b"D13)</f><v />", b"D13)</f><v>0</v>")})


def saved(book):
    data = io.BytesIO()
    book.save(data)
    return data.getvalue()


def parts_of(data):
    with ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def with_parts(data, changes):
    """Each change is a part's new content, or a function of its old one."""
    parts = parts_of(data)
    for name, change in changes.items():
        new = change(parts[name]) if callable(change) else change
        assert new != parts.get(name)
        parts[name] = new
    changed = io.BytesIO()
    with ZipFile(changed, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return changed.getvalue()
