import gzip
from decimal import Decimal

import pytest

from medallion_assets.sources.files import decoding
from tests.sources.harness import MONEY, read, workbook
from tests.sources.parameters import text_only_id


def test_quotes_follow_rfc_4180_and_a_backslash_is_plain_text():
    content = 'id,memo,amt\n1,"rent ""May"", flat 2",5.00\n2,"ref\\",6.00\n'
    result = read(content, columns={"id": "int", "memo": "string", "amt": MONEY})
    assert result["memo"] == ['rent "May", flat 2', "ref\\"]
    assert result.reading.sums == {"amt": "11.00"}


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_line_break_inside_quotes_is_kept_and_later_rows_keep_their_lines(end):
    result = read(f'id,memo{end}1,"a{end}b"{end}{end}2,c')
    assert result["memo"] == [f"a{end}b", "c"]
    assert result["_source_row"] == [2, 5]
    assert result["_raw"] == [f'1,"a{end}b"', "2,c"]
    assert result.reading.skipped == 1


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8-sig", "utf-8", "utf-16-be", "utf-32", "cp1252"])
def test_the_encoding_is_detected(encoding):
    result = read("id,name\n1,Žofie\n".encode(encoding))
    assert (result["id"], result["name"]) == (["1"], ["Žofie"])


def test_bytes_invalid_in_a_declared_encoding_reject_the_file():
    rejected = read("id,name\n1,Žofie\n".encode("cp1252"), csv_options={"encoding": "utf-8"}).rejected
    assert "Byte 11" in rejected and "csv_options.encoding" in rejected


def test_a_declared_encoding_wins():
    result = read("id,name\n1,Řehoř\n".encode("cp1250"), csv_options={"encoding": "cp1250"})
    assert result["name"] == ["Řehoř"]


def test_windows_1252_is_noticed_far_into_the_file(monkeypatch):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 1000)
    monkeypatch.setattr("medallion_assets.sources.csv.csv_source._SAMPLE_BYTES", 1000)
    result = read(("id,name\n" + "1,x\n" * 2000 + "2,é\n").encode("cp1252"))
    assert (result.reading.rows, result["name"][-1]) == (2001, "é")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no header and no rows"),
        (b"\xef\xbb\xbf\r\n\r\n", "no header and no rows"),
        (b'id,memo\n1,"cut\n2,x\n', "ends inside the quote that opens on line 2"),
        (b'id,memo\n1,"open\n2,x\n3,"y"\n', "quote that opens on line 2 is not closed"),
        (b"id,memo\n1,a\0\0\0", "NUL"),
        ("id,name\n1,é\n".encode() + "2,é\n".encode("cp1252"), "mixes UTF-8"),
        (gzip.compress(b"id,memo\n1,a\n")[:-6], "cut short"),
        (workbook(["id"], [1]), "workbook"),
        (b"a,b;c\n1,2;3\n", "csv_options.delimiter"),
        (b"1,5.00\n2,6.00\n", "csv_options.header to false"),
    ],
    ids=text_only_id,
)
def test_a_file_that_cannot_be_trusted_is_rejected_with_its_cause(content, cause):
    assert cause in read(content).rejected


def test_a_header_alone_gives_no_rows_and_all_columns():
    result = read("id,amt", columns={"id": "int", "amt": MONEY})
    assert (result.values, result.reading.columns) == ([], {"id": "int", "amt": MONEY})
    assert result.reading.sums == {"amt": "0.00"}


def test_ragged_rows_get_reasons_and_keep_their_keys():
    result = read("id,ccy,amt\n1,EUR,5\n2\n3,EUR,7,extra\n")
    assert result["id"] == ["1", "2", "3"]
    whole, short, long = result.reasons
    assert whole == ""
    assert short.startswith("the record has 1 field")
    assert long.startswith("the record has 4 field")
    assert result["_raw"][2] == "3,EUR,7,extra"


def test_an_unquoted_delimiter_is_noticed_even_if_the_last_field_is_empty():
    result = read("id,name,note\n1,Ann,\n2,Smith, John,\n3,Bo,x\n")
    assert list(map(bool, result.reasons)) == [False, True, False]


def test_a_quote_inside_a_bare_field_is_text():
    assert read('id,item\n1,5" disk\n2,"a,b"\n3,7" disk\n')["item"] == ['5" disk', "a,b", '7" disk']


def test_text_after_a_closing_quote_gives_a_reason():
    result = read('id,item\n1,"big" box\n2,x\n')
    assert "closing quote" in result.reasons[0] and not result.reasons[1]


def test_other_quote_and_escape_characters_can_be_set():
    assert read('a,b\n1,"x \\"y\\", \\\\"\n', csv_options={"escape": "\\"})["b"] == ['x "y", \\']
    assert read("a,b\n1,'x,''y'\n", csv_options={"quote": "'"})["b"] == ["x,'y"]
    assert read('a,b\n1,"x\n2,y"\n', csv_options={"quote": ""})["b"] == ['"x', 'y"']


def test_spaces_are_dropped_outside_quotes_unless_trim_is_off():
    content = 'a,b,c\n 007 , " x ",  \n'
    assert read(content).values == [("007", " x ", None)]
    assert read(content, csv_options={"trim": False}).values == [(" 007 ", " x ", "  ")]


def test_identical_rows_are_both_kept():
    row = "2024-02-05,BUS,-2.40\n"
    result = read("day,what,amt\n" + row * 2, columns={"day": "date", "what": "string", "amt": MONEY})
    assert (result.reading.rows, result.reading.sums) == (2, {"amt": "-4.80"})


def test_a_file_of_one_column_keeps_its_decimal_commas():
    assert read("amt\n12,50\n7,25\n", columns={"amt": MONEY})["amt"] == [Decimal("12.50"), Decimal("7.25")]
    assert read("amt\n12,50\n7,25\n")["amt"] == ["12,50", "7,25"]


def test_a_repeated_header_is_no_data():
    assert read("a,b\nx,y\n\ufeffa,b\nz,w\n").reasons == ["", "the record repeats the header", ""]


@pytest.mark.parametrize("block", [7, 4096])
def test_the_footer_is_counted_and_not_read(monkeypatch, block):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", block)
    result = read("a,b\n1,x\n2,y\n\nTotal,2\nEnd\n\n", csv_options={"skip_footer": 2})
    assert (result["a"], result.reading.skipped) == (["1", "2"], 4)


def test_a_last_row_that_looks_like_a_total_is_warned_of():
    assert "skip_footer" in read("a,b\nx,1\nTotal,1\n").reading.warnings[0]
