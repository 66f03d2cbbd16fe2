import io
from datetime import UTC, date, datetime
from decimal import Decimal

import openpyxl
import pytest
from openpyxl.xml.constants import REL_NS, SHEET_MAIN_NS

from tests.sources.harness import MONEY, edited, read, workbook
from tests.sources.parameters import text_only_id


def test_a_wrong_dimension_record_is_ignored():
    book = edited(workbook(["a", "b", "c"], *[["x", "y", "z"]] * 3), 'ref="A1:C4"', 'ref="A1"')
    assert read(book, "xlsx").values == [("x", "y", "z")] * 3


def test_an_error_cell_is_named_and_a_blank_is_null():
    book = workbook(["id", "amt"], [1, 5], [2, "#REF!"], [3, None])
    result = read(book, "xlsx", columns={"id": "int", "amt": MONEY})
    assert result.values == [(1, 5), (2, None), (3, None)]
    assert result.reasons == ["", "the cell B3 holds the error #REF!", ""]


def test_a_formula_gives_its_stored_value_or_a_reason():
    book = workbook(["id", "amt"], [1, "=1+2"])
    assert "B2 is a formula with no stored value" in read(book, "xlsx").reasons[0]
    assert read(edited(book, "<v />", "<v>3</v>"), "xlsx")["amt"] == ["3"]


def test_the_zero_that_a_library_stores_for_an_uncalculated_formula_is_no_value():
    book = edited(workbook(["id", "amt"], [1, "=1+2"]), "<v />", "<v>0</v>")
    assert "no stored value" in read(book, "xlsx").reasons[0]
    calculated = edited(book, 'fullCalcOnLoad="1"', "", "xl/workbook.xml")
    assert read(calculated, "xlsx")["amt"] == ["0"]


def test_keys_keep_every_digit_or_are_refused():
    result = read(workbook(["key"], [400000000017], [400000000018], ["00042"], [1234567890123456]), "xlsx")
    assert result["key"] == ["400000000017", "400000000018", "00042", None]
    assert "15 digits" in result.reasons[3]


@pytest.mark.parametrize(
    ("stored", "typed"),
    [
        ("0.30000000000000004", Decimal("0.30")),
        ("1234.5599999999999", Decimal("1234.56")),
        ("12345678901234.56", Decimal("12345678901234.56")),
        ("0.10000000000002274", Decimal("0.10")),
        ("0.099999999976716936", Decimal("0.10")),
        ("1.1368683772161603E-13", Decimal("0.00")),
        ("0.1000001", None),
        ("1E-2", Decimal("0.01")),
        ("1.235", None),
        ("0.33333333333333331", None),
    ],
)
def test_binary_noise_is_dropped_but_no_digit_that_was_typed(stored, typed):
    book = edited(workbook(["amt"], [77]), "<v>77</v>", f"<v>{stored}</v>")
    assert read(book, "xlsx", columns={"amt": MONEY})["amt"] == [typed]


def test_options_for_text_do_not_touch_number_and_date_cells():
    book = workbook(["amt", "day"], [1.234, date(2026, 3, 4)], ["1.234", "03.04.2026"])
    columns = {"amt": "decimal(9,3)", "day": {"type": "date", "format": "dd.MM.yyyy"}}
    result = read(book, "xlsx", columns=columns, xlsx_options={"decimal": ","})
    assert result.values == [(Decimal("1.234"), date(2026, 3, 4)), (1234, date(2026, 4, 3))]


def test_a_time_in_a_cell_is_read_in_the_contracts_zone():
    book = workbook(["at"], [datetime.fromisoformat("2026-07-01 12:00:01.500")])
    result = read(book, "xlsx", columns={"at": "timestamp"}, timezone="Europe/Prague")
    assert result["at"] == [datetime(2026, 7, 1, 10, 0, 1, 500_000, tzinfo=UTC)]


def test_a_sheet_is_chosen_by_name_or_place_and_others_are_warned_of():
    book = workbook(["a"], ["first"], Second=[["a"], ["second"]])
    assert "'Second'" in read(book, "xlsx").reading.warnings[0]
    for sheet in ("second", 2):
        result = read(book, "xlsx", xlsx_options={"sheet": sheet})
        assert (result["a"], result.reading.warnings) == (["second"], [])
    assert "'Sheet', 'Second'" in read(book, "xlsx", xlsx_options={"sheet": "Third"}).rejected


def test_a_range_leaves_out_and_counts_what_lies_around_it():
    book = workbook(["x", "y", "z"], ["note", "a", "b", "more"], [None, 1, 2, "n"], [None, "sum", 2])
    result = read(book, "xlsx", xlsx_options={"range": "B2:C3"})
    assert (result.values, result["_source_row"], result.reading.skipped) == ([("1", "2")], [3], 2)


def test_a_value_to_the_right_of_the_header_is_not_dropped():
    result = read(workbook(["a", "b"], [1, 2], [3, 4, "x,y"], [5, 6]), "xlsx")
    assert list(map(bool, result.reasons)) == [False, True, False]
    assert result["_raw"][1] == '3,4,"x,y"'


def test_hidden_rows_are_read_with_a_warning():
    result = read(edited(workbook(["a"], ["x"]), '<row r="2"', '<row hidden="1" r="2"'), "xlsx")
    assert result["a"] == ["x"] and "Hidden or filtered rows (1)" in result.reading.warnings[0]


def test_prefixed_tags_and_cells_with_no_reference_are_read():
    cells = '<x:c><x:v>7</x:v></x:c><x:c t="inlineStr"><x:is><x:t>y</x:t></x:is></x:c>'
    row = f'<x:row xmlns:x="{SHEET_MAIN_NS}">{cells}</x:row>'
    book = edited(workbook(["a", "b"]), "</sheetData>", row + "</sheetData>")
    assert read(book, "xlsx").values == [("7", "y")]


def test_a_number_that_is_shown_with_leading_zeros_gets_them_or_a_warning():
    plain = workbook(["code", "n"], [123, 5])
    book = edited(edited(plain, '<c r="A2"', '<c s="1" r="A2"'), '<c r="B2"', '<c s="1" r="B2"')
    book = edited(book, "</cellXfs>", '<xf numFmtId="164"/></cellXfs>', "xl/styles.xml")
    formats = '<numFmts><numFmt numFmtId="164" formatCode="000000"/></numFmts><fonts'
    book = edited(book, "<fonts", formats, "xl/styles.xml")
    columns = {"code": "string", "n": "int"}
    (warning,) = read(book, "xlsx", columns=columns).reading.warnings
    assert "column code" in warning and "xlsx_options.leading_zeros" in warning
    padded = read(book, "xlsx", columns=columns, xlsx_options={"leading_zeros": True})
    assert (padded.values, padded.reading.warnings) == ([("000123", 5)], [])


@pytest.mark.parametrize(
    ("formats", "is_warned_of"),
    [(['0.00 "Dr"', '0.00 "Cr"'], True), (["[$€-407]0", "[$¥-411]0"], True), (["[$€-407]0", '0 "€"'], False)],
)
def test_a_sign_or_a_currency_that_only_the_format_shows_is_warned_of(formats, is_warned_of):
    book = openpyxl.load_workbook(io.BytesIO(workbook(["amt"], [10], [20])))
    for cell, code in zip(book.active["A"][1:], formats, strict=True):
        cell.number_format = code
    file = io.BytesIO()
    book.save(file)
    assert bool(read(file.getvalue(), "xlsx", columns={"amt": MONEY}).reading.warnings) == is_warned_of


def test_the_anchor_of_a_button_is_no_row():
    anchor = '<controls><anchor><from><xdr:row xmlns:xdr="d">1</xdr:row></from></anchor></controls>'
    book = edited(workbook(["a"], ["x"]), "</worksheet>", anchor + "</worksheet>")
    assert read(book, "xlsx")["a"] == ["x"]


def test_the_formulas_of_a_workbook_that_was_not_calculated_are_not_trusted():
    book = edited(workbook(["id", "amt"], [1, "=1+2"], [2, 5]), "<v />", "<v>3</v>")

    def saved_with(settings):
        return read(edited(book, 'fullCalcOnLoad="1"', settings, "xl/workbook.xml"), "xlsx")

    stale = saved_with('calcMode="manual" calcCompleted="0"')
    assert stale["amt"] == [None, "5"] and "B2 is a formula" in stale.reasons[0]
    manual = saved_with('calcMode="manual"')
    assert manual["amt"] == ["3", "5"] and "only on request" in manual.reading.warnings[0]


def test_strict_open_xml_and_a_faulty_font_are_read():
    strict = "http://purl.oclc.org/ooxml/"
    book = edited(workbook(["a"], [1]), SHEET_MAIN_NS, strict + "spreadsheetml/main")
    book = edited(book, REL_NS, strict + "officeDocument/relationships", "xl/workbook.xml")
    book = edited(book, "<font>", '<font><color rgb="red"/>', "xl/styles.xml")
    assert read(book, "xlsx")["a"] == ["1"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"a,b\n1,2\n", "not an XLSX workbook"),
        (b"\xd0\xcf\x11\xe0" + bytes(600), "password"),
        (workbook(["a"], [1])[:-100], "damaged"),
        (workbook(), "nothing to read"),
        (edited(workbook(["a"], [1]), "</sheetData>", ""), "damaged"),
        (edited(workbook(["a"], [1], [2]), '<row r="3"', '<row r="2"'), "Row 2"),
        (edited(workbook(["a"]), "<worksheet", '<!DOCTYPE a [<!ENTITY b "c">]><worksheet'), "DOCTYPE"),
    ],
    ids=text_only_id,
)
def test_a_broken_workbook_is_rejected_with_its_cause(content, cause):
    assert cause in read(content, "xlsx").rejected
