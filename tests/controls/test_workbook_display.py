"""A workbook must show its reader the figures that its cells hold."""

import io

import pytest
from openpyxl import Workbook
from openpyxl.formatting.rule import DataBarRule, Rule
from openpyxl.styles import Font, PatternFill
from openpyxl.styles.differential import DifferentialStyle
from openpyxl.styles.numbers import BUILTIN_FORMATS, NumberFormat

from medallion_assets.contracts.semantic_spec import Dimension, Measure
from medallion_assets.controls.workbook_display import concealments

FIELDS = {
    1: Dimension(name="region", expression="region"),
    2: Measure(name="total", expression="sum(amt)", unit="EUR"),
    3: Measure(name="share", ratio=("total", "total")),
}


def faults_after(change):
    book = Workbook()
    rows = (
        ["Deposits"],
        ["region", "total", "share"],
        ["north", 1234.5, 0.03],
        ["south", -20, 1],
        ["east", 0, 0],
    )
    for row in rows:
        book.active.append(row)
    book.create_sheet("Notes")
    change(book.worksheets[0])
    saved = io.BytesIO()
    book.save(saved)
    return list(concealments(saved.getvalue(), 2, FIELDS))


def setting(part, **values):
    def change(sheet):
        for name, value in values.items():
            setattr(part(sheet), name, value)

    return change


def row(number, **values):
    return setting(lambda sheet: sheet.row_dimensions[number], **values)


def column(letter, **values):
    return setting(lambda sheet: sheet.column_dimensions[letter], **values)


def cell(place, **values):
    return setting(lambda sheet: sheet[place], **values)


def conditional(rule):
    return lambda sheet: sheet.conditional_formatting.add("B3:B5", rule)


def always(**style):
    return conditional(Rule(type="expression", formula=["TRUE"], dxf=DifferentialStyle(**style)))


def hide_the_sheet(state):
    def change(sheet):
        sheet.parent.active = 1
        sheet.sheet_state = state

    return change


def collapse_rows(sheet):
    sheet.row_dimensions[3].outlineLevel = 1
    sheet.row_dimensions[4].collapsed = True


def filter_rows(sheet):
    sheet.auto_filter.ref = "A2:C5"
    sheet.auto_filter.add_filter_column(0, ["north"])


def freeze_below_a_row(sheet):
    sheet.freeze_panes = "A2"
    sheet.sheet_view.topLeftCell = "A4"


def white_on_blue(sheet):
    sheet["B3"].font = Font(color="FFFFFF")
    sheet["B3"].fill = PatternFill("solid", fgColor="1F3864")


CONCEALED = {
    "the sheet is hidden": (hide_the_sheet("hidden"), "the sheet of figures is hidden"),
    "the sheet is very hidden": (hide_the_sheet("veryHidden"), "the sheet of figures is hidden"),
    "another sheet is active": (setting(lambda sheet: sheet.parent, active=1), "opens on another sheet"),
    "a row is hidden": (row(4, hidden=True), "row 4 is hidden"),
    "the header is hidden": (row(2, hidden=True), "row 2 is hidden"),
    "a row is one point high": (row(3, height=1), "row 3 is hidden"),
    "all rows are low": (setting(lambda sheet: sheet.sheet_format, defaultRowHeight=0.5), "row 2 is hidden"),
    "a group of rows is collapsed": (collapse_rows, "row 3 is hidden"),
    "a row lies above the frozen ones": (freeze_below_a_row, "row 2 is hidden"),
    "a column is hidden": (column("B", hidden=True), "column B is hidden"),
    "a column is narrow": (column("C", width=0.1), "column C is hidden"),
    "a range of columns is hidden": (column("B", min=2, max=9, hidden=True), "column C is hidden"),
    "a filter is set": (filter_rows, "a filter is set"),
    "a figure lies under a merged cell": (lambda sheet: sheet.merged_cells.add("B3:B4"), "B4 is covered"),
    "a figure is white": (
        cell("B3", font=Font(color="FFFFFF")),
        "B3 is too small to read, or has the colour",
    ),
    "a figure is tiny": (cell("B3", font=Font(sz=1)), "B3 is too small"),
    "a rule makes figures white": (always(font=Font(color="FFFFFF")), "colour of its background"),
    "a rule scales figures": (always(numFmt=NumberFormat(200, "0,")), "scales it"),
    "a bar replaces figures": (
        conditional(DataBarRule(start_type="min", end_type="max", color="FF0000", showValue=False)),
        "shows a bar",
    ),
}
HARMLESS = {
    "nothing": lambda sheet: None,
    "a hidden title": row(1, hidden=True),
    "a hidden empty row": row(9, hidden=True),
    "hidden columns beside the table": column("D", min=4, max=99, hidden=True),
    "an open group": row(3, outlineLevel=1),
    "filter buttons": setting(lambda sheet: sheet.auto_filter, ref="A2:C5"),
    "a frozen header": setting(lambda sheet: sheet, freeze_panes="B3"),
    "a merged title": lambda sheet: sheet.merge_cells("A1:C1"),
    "white on blue": white_on_blue,
    "a rule that makes figures red": always(font=Font(color="FF0000")),
}


@pytest.mark.parametrize("case", CONCEALED)
def test_what_keeps_a_figure_from_its_reader_is_a_fault(case):
    change, phrase = CONCEALED[case]
    assert phrase in "; ".join(faults_after(change))


@pytest.mark.parametrize("case", HARMLESS)
def test_a_layout_that_shows_every_figure_is_none(case):
    assert faults_after(HARMLESS[case]) == []


@pytest.mark.parametrize(
    ("place", "number_format", "effect"),
    [
        ("B3", ";;;", "hides it"),
        ("B4", "0.00;;0", "hides it"),
        ("B3", "[White]0.00", "hides it"),
        ("B3", '"n/a"', "prints text in its place"),
        ("B5", '0;-0;"500"', "prints text in its place"),
        ("B3", '[>1000]"small";0', "prints text in its place"),
        ("B3", '"9"0.00', "adds digits"),
        ("B3", '0"."00', "moves the decimal point"),
        ("B3", "-#,##0,", "scales it"),
        ("B3", "0.0,,", "scales it"),
        ("B3", "0%", "scales it"),
        ("B3", '0 "k"', "scales it"),
        ("B3", '0 "kEUR"', "scales it"),
        ("C3", '0.00"%"', "scales it"),
        ("B3", "-0.00", "changes its sign"),
        ("B3", "(0.00)", "changes its sign"),
        ("B4", "0.00;0.00", "changes its sign"),
        ("B4", "[<0]0.00;0.00", "changes its sign"),
        ("C3", "0", "rounds it to zero"),
        ("B3", '0.00 "USD"', "names another currency"),
        ("B3", "[$$-409]0.00", "names another currency"),
        ("A3", ';;;"south"', "prints other text"),
        ("B2", ";;;", "hides it"),
    ],
)
def test_a_number_format_that_misstates_a_cell_is_a_fault(place, number_format, effect):
    (fault,) = faults_after(cell(place, number_format=number_format))
    assert fault.startswith(f"cell {place} has the format") and effect in fault


@pytest.mark.parametrize(
    "number_format",
    [
        *(BUILTIN_FORMATS[number] for number in (0, 1, 2, 3, 4, 11, 37, 40, 41, 43, 49)),
        "#,##0.00;[Red]-#,##0.00",
        '#,##0.00 "EUR"',
        "#,##0.00\\ [$€-407];\\-#,##0.00\\ [$€-407]",
        '0.00;-0.00;"–"',
        "#\\ ##0.00_-;#\\ ##0.00-",
        '#,##0.00 "Dr";#,##0.00 "Cr"',
        "[>=10000000]##\\,##\\,##\\,##0;[>=100000]##\\,##\\,##0;##,##0",
    ],
)
def test_the_usual_number_formats_are_none(number_format):
    def change(sheet):
        for (each,) in sheet["B2:B5"]:
            each.number_format = number_format

    assert faults_after(change) == []


def test_a_share_may_be_shown_in_percent_and_in_the_accounting_format():
    assert faults_after(cell("C3", number_format="0.0%")) == []
    assert faults_after(cell("C3", number_format=BUILTIN_FORMATS[44])) == []
