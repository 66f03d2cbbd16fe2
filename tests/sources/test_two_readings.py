"""No guess changes a value: what can be read in two ways is declared, settled for the feed, or refused."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from tests.sources.harness import MONEY, read, read_column

RATE = "decimal(18,4)"


def lines(text):
    return text.replace(" / ", "\n") + "\n"


def decimals(text):
    return [Decimal(number) for number in text.split()]


@pytest.mark.parametrize(
    "amounts", ["1,250 2,500 12,000 3,50", "1.250 2.500 3.50 4.25", "1,251 2,502 3,5", "1,250 3,50"]
)
def test_a_stray_value_does_not_make_fractions_of_thousands(amounts):
    assert "csv_options.decimal" in read_column(RATE, *amounts.split()).rejected


@pytest.mark.parametrize(
    ("amounts", "right"),
    [
        ("1,5 1,25 1,125 1,375 1,625", "1.5 1.25 1.125 1.375 1.625"),
        ("1,250 0,125 3,500", "1.25 0.125 3.5"),
        ("1.234,50 1.000 2.000", "1234.5 1000 2000"),
        ("1,250 2,500 3.50", "1250 2500 3.5"),
    ],
)
def test_a_column_that_is_written_in_one_way_settles_itself(amounts, right):
    assert read_column(RATE, *amounts.split())["v"] == decimals(right)


@pytest.mark.parametrize(
    ("kind", "first", "doubtful", "against", "value"),
    [
        ("date", "22/06/2026", "03/04/2026", "06/22/2026", date(2026, 4, 3)),
        (RATE, "3,50", "1.000", "2.75", Decimal(1000)),
    ],
)
def test_a_feed_is_settled_once(kind, first, doubtful, against, value):
    settling = read_column(kind, first)
    assert not read_column(kind, doubtful).reading.held
    assert read_column(kind, doubtful, after=[settling])["v"] == [value]
    for values in ((doubtful, against), (first, doubtful, against)):
        held = read_column(kind, *values, after=[settling])
        assert held.reading.held and "has two readings" in held.rejected

    # With no doubtful value it is read rightly, and loads. But then the feed can't be relied on.
    other_way = read_column(kind, against, after=[settling])
    assert other_way.reasons == [""] and "unlike in the feed's first file" in other_way.reading.warnings[0]
    assert read_column(kind, doubtful, after=[settling, other_way]).reading.held
    assert read_column(kind, doubtful, after=[settling, other_way, settling])["v"] == [value]


def test_a_file_that_points_both_ways_settles_nothing():
    divided = read_column("date", "15/01/2026", "01/16/2026")
    assert "has two readings" in read_column("date", "03/04/2026", after=[divided]).rejected


def test_what_a_file_takes_from_its_feed_settles_nothing():
    settling = read_column("date", "22/06/2026")
    follower = read_column("date", "03/04/2026", after=[settling])
    assert "has two readings" in read_column("date", "03/04/2026", after=[follower]).rejected


@pytest.mark.parametrize(
    ("rows", "trailer", "options", "matches"),
    [
        ("a;1,00", "T;1.000;1,00", {"decimal": ","}, False),
        ("a;1,00", "T;1;1.000", {"decimal": ","}, False),
        ("a;1,00", "T;1;1.000", {}, False),
        ("a;1", "T;1;1.000", {}, False),
        ("a;1000,00", "T;1;1.000", {}, True),
        ("a;1000", "T;1;1,000", {}, True),
        ("a;1,25", "T;1;1.25", {"decimal": ","}, True),
    ],
)
def test_a_trailer_is_read_as_the_file_is(rows, trailer, options, matches):
    result = read(
        lines(f"id;amt / {rows} / {trailer}"),
        columns={"id": "string", "amt": MONEY},
        control_totals={"row_count": 2, "sums": {"amt": 3}},
        csv_options=options,
    )
    assert (result.reading.rejected is None) == matches


@pytest.mark.parametrize(
    "above",
    ["id,amt / 1,100.00 / 2,200.00", "id,amt / 1,100.00 / ", "1,100.00", "3,300.00,2.00,y", "ID,Amt / a,5"],
)
def test_rows_that_look_like_data_are_never_skipped_as_titles(above):
    text = lines(f"{above} / id,amt,fee,note / 4,400.00,1.00,x")
    columns = {"id": "string", "amt": MONEY, "fee": MONEY, "note": "string"}
    assert "looks like data" in read(text, columns=columns).rejected
    stated = read(text, columns=columns, csv_options={"header_row": above.count(" / ") + 2})
    assert stated["id"] == ["4"]


@pytest.mark.parametrize(
    "above",
    [
        "Statement 2026",
        "2026-01-31,Statement",
        "Text,Amt,Owner / Current,9.00,Shop / ",
        "Account,12345678",
        "Period,01.01.2026,31.01.2026",
        "Balance:,1.00 / ",
        "2026-01-31",
    ],
)
def test_titles_with_figures_in_them_are_still_titles(above):
    text = lines(f"{above} / day,text,amt / 2026-01-05,rent,400.00")
    assert read(text, columns={"day": "date", "text": "string", "amt": MONEY})["amt"] == [400]


def test_a_record_above_the_header_is_not_taken_for_it():
    assert (
        "looks like data" in read(lines("2026-01-01,X,5.00 / date,text,amount / 2026-01-02,a,1.00")).rejected
    )


def test_an_unmarked_amount_beside_a_credit_needs_an_option():
    amounts = ("80.00", "20.00", "30.00 Cr")
    assert "`unmarked`" in read_column(MONEY, *amounts).rejected
    assert read_column({"type": MONEY, "unmarked": "debit"}, *amounts)["v"] == [-80, -20, 30]
    assert read_column({"type": MONEY, "unmarked": "credit"}, *amounts, "5 Dr")["v"] == [80, 20, 30, -5]
    assert "minus sign" in read_column({"type": MONEY, "unmarked": "debit"}, "-5").reasons[0]
    assert read_column(MONEY, "80.00 Dr", "30.00 Cr", "0.00")["v"] == [-80, 30, 0]
    assert read_column(MONEY, "80.00", "30.00 Dr")["v"] == [80, -30]


def test_amounts_in_several_currencies_are_not_added_up_without_a_word():
    assert "another currency" in read_column(MONEY, "10.00 EUR", "5000 JPY", "$7.00").rejected
    assert "another currency" in read_column(MONEY, "$1", "2 USD", "3 CAD").rejected
    assert read_column(MONEY, "10.00 EUR", "€5", "7")["v"] == [10, 5, 7]
    euros = read_column(MONEY, "€5")
    assert "another currency" in read_column(MONEY, "$5", after=[euros]).reading.warnings[0]

    text = lines("amt,ccy / €5,EUR / $7,USD")
    assert "several currencies" in read(text, columns={"amt": MONEY, "ccy": "string"}).reading.warnings[0]
    named = read(text, columns={"amt": {"type": MONEY, "currency": "ccy"}, "ccy": "string"})
    assert (named["amt"], named.reading.warnings) == ([5, 7], [])


def test_an_amount_whose_mark_contradicts_its_currency_column_is_quarantined():
    text = lines("ccy,amt / EUR,10.00 EUR / EUR,5000 JPY / EUR,$7.00 / cad,$1 / EUR,3")
    result = read(text, columns={"ccy": "string", "amt": {"type": MONEY, "currency": "ccy"}})
    assert list(map(bool, result.reasons)) == [False, True, True, False, False]


@pytest.mark.parametrize(
    ("rows", "options", "warning"),
    [
        ("2026-01-03,c,2.00", {"skip_footer": 1}, "skipped as a footer"),
        ("2026-01-02,b,1.00 / 2026-01-03,,2.00", {"skip_footer": 1}, "skipped as a footer"),
        ("2026-01-02,b,1.00 / 2026-01-03,c,2.00", {"header": False, "header_row": 3}, "was skipped"),
        ("2026-01-02,b,1.00 / 2026-01-03,c,2.00 / ,,3.00", {}, "only the sum"),
        ("2026-01-02,b,1.00 / 2026-01-31,Closing balance,1.00", {}, "looks like a total"),
        ("2026-01-02,b,1.00 / ,Subtotal,1.00 / 2026-01-03,c,2.00", {}, "looks like a total"),
    ],
)
def test_a_record_that_is_skipped_or_a_total_that_is_not_gets_a_warning(rows, options, warning):
    columns = {"day": "date", "text": "string", "amt": MONEY}
    (found,) = read(lines(f"day,text,amt / {rows}"), columns=columns, csv_options=options).reading.warnings
    assert warning in found


def test_a_second_header_in_another_order_rejects_the_file():
    assert "another order" in read(lines("id,text,amt / 1,a,1.00 / id,amt,text / 2,2.00,777")).rejected


def test_a_mark_in_a_row_that_may_be_skipped_only_marks_that_row():
    result = read_column(MONEY, "80.00", "900.00 Cr", skip_rows_where="n = 1")
    assert result["v"] == [80, None] and "`unmarked`" in result.reasons[1]


@pytest.mark.parametrize(
    ("line", "kind", "option", "rules", "value"),
    [
        ('="000124";x', "string", "formula_text", {"csv_options": {"formula_text": True}}, "000124"),
        ('"=""000124""";x', "int", "formula_text", {"csv_options": {"formula_text": True}}, 124),
        (
            '"for "May rent"; ref";x',
            "string",
            "inner_quotes",
            {"csv_options": {"inner_quotes": True}},
            'for "May rent"; ref',
        ),
        (
            '"for "May rent"";"x"',
            "string",
            "inner_quotes",
            {"csv_options": {"inner_quotes": True}},
            'for "May rent"',
        ),
        ('"5" disk";"x"', "string", "inner_quotes", {"csv_options": {"inner_quotes": True}}, '5" disk'),
        ("only", "string", "short_rows", {"csv_options": {"short_rows": True}}, "only"),
        ("46053;x", "date", "serial_dates", {"csv_options": {"serial_dates": 1900}}, date(2026, 1, 31)),
        (
            "2025-10-26 02:30;x",
            "timestamp",
            "repeated_time",
            {"repeated_time": "earlier"},
            datetime(2025, 10, 26, 0, 30, tzinfo=UTC),
        ),
        (
            "2025-10-26 02:30;x",
            "timestamp",
            "repeated_time",
            {"repeated_time": "later"},
            datetime(2025, 10, 26, 1, 30, tzinfo=UTC),
        ),
    ],
)
def test_a_row_loads_under_the_option_that_its_reason_names(line, kind, option, rules, value):
    text = f"v;note\n{line}\n;y\n"
    contract = {"columns": {"v": kind, "note": "string"}, "timezone": "Europe/Prague"}
    assert option in read(text, **contract).reasons[0]
    result = read(text, **contract, **rules)
    assert (result["v"], result.reasons) == ([value, None], ["", ""])


def test_a_time_that_clocks_skip_is_none_under_any_option():
    result = read_column("timestamp", "2025-03-30 02:30", timezone="Europe/Prague", repeated_time="later")
    assert "clocks skip it" in result.reasons[0]


def test_a_declared_one_byte_encoding_does_not_garble_a_file_in_utf8():
    assert "is UTF-8" in read("town\nPlzeň\n", csv_options={"encoding": "cp1250"}).rejected
    assert read("town\nPlzeň\n".encode("cp1250"), csv_options={"encoding": "cp1250"})["town"] == ["Plzeň"]


def test_a_record_that_is_skipped_as_a_footer_is_warned_of():
    records = "day,amt / 2026-01-05,1.00 / 2026-01-06,2.00"
    options = {"csv_options": {"skip_footer": 1}}
    assert "skipped as a footer" in read(lines(records), **options).reading.warnings[0]
    assert read(lines(f"{records} / Closing balance,3.00"), **options).reading.warnings == []
