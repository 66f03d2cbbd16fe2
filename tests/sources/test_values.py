import time
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from medallion_assets.sources.files import decoding
from tests.sources.harness import MONEY, read, read_column

POINT = {"csv_options": {"decimal": "."}}


def test_a_decimal_comma_is_detected_and_never_dropped():
    content = "id;amt\n1;12,50\n2;1.234,56\n3;7\n"
    columns = {"id": "int", "amt": MONEY}
    assert read(content, columns=columns)["amt"] == [Decimal("12.50"), Decimal("1234.56"), 7]
    with_point = read(content, columns=columns, **POINT)
    assert with_point["amt"] == [None, None, 7]
    assert list(map(bool, with_point.reasons)) == [True, True, False]


@pytest.mark.parametrize(
    "written",
    ["-8.00", "−8.00", "8.00-", "(8.00)", "8.00 DR", "($8.00)", "-€8", "EUR -8", "8.00 CHF DR", "-.8e1"],
)
def test_every_way_to_write_a_negative_gives_one(written):
    assert read_column(MONEY, written)["v"] == [-8]


@pytest.mark.parametrize(
    "written",
    ["1,234,567.5", "1.234.567,50", "1 234 567,5 Kč", "1\u202f234\u202f567,50", "1'234'567.50",
     "12,34,567.50", "+001234567.5000", "1234567.50 CR", "1.2345675E6", " 1234567.5\u00a0"],
)  # fmt: skip
def test_grouping_marks_and_currencies_are_understood(written):
    assert read_column(MONEY, written)["v"] == [Decimal("1234567.50")]


MISFITS = {
    MONEY: ["1.235", "1" * 17, "1" * 50, "1,23.4", "--1", "(-1)", "-1 DR", "(1", "5%",
            "100.-", "1 MIO", "NaN", "1-2", "1e999", "50¢", "-"],
    "int": ["1.5", "2147483648", "0x10"],
    "bigint": ["1.23457E+11", "9223372036854775808"],
    "tinyint": ["128"],
    "decimal(2,2)": ["1.00"],
    "double": ["1e999", "1e-999", "9007199254740993", "inf"],
    "float": ["16777217"],
    "boolean": ["maybe"],
    "date": ["31.02.2026", "2026-02-29", "0000-01-01", "2026-01-01 10:00", "45322"],
    "timestamp": ["2026-01-01 24:00", "2026-01-01 13:00 PM", "2026-01-01 10:00:00.1234567",
                  "2026-01-01 10:00+25:00"],
}  # fmt: skip


@pytest.mark.parametrize(("kind", "written"), [(kind, text) for kind in MISFITS for text in MISFITS[kind]])
def test_a_value_that_does_not_fit_exactly_is_null_with_its_column_and_text(kind, written):
    valid = "2026-01-31" if kind in ("date", "timestamp") else "0"
    result = read_column(kind, valid, written, **POINT)
    assert result["v"][0] is not None and result["v"][1] is None
    assert result["_reasons"][0] is None
    assert [(reason["column"], reason["value"]) for reason in result["_reasons"][1]] == [("v", written)]


def test_the_extremes_of_each_type_fit_and_sum_exactly():
    assert read_column("bigint", "-9223372036854775808", "5.00")["v"] == [-(2**63), 5]
    assert read_column("decimal(2,2)", "0.99", "-.5", "0")["v"] == [Decimal("0.99"), Decimal("-0.5"), 0]
    assert read_column("decimal(38,0)", *["9" * 38] * 3).reading.sums == {"v": str(3 * (10**38 - 1))}


@pytest.mark.parametrize(
    ("kind", "texts", "option"),
    [
        (MONEY, ["1,234", "7"], "csv_options.decimal"),
        (MONEY, ["1.234", "1.5", "2,5"], "csv_options.decimal"),
        ("date", ["03/04/2026"], "format"),
        ("date", ["03/04/2026", "13/04/2026", "04/13/2026"], "format"),
        ("date", ["31/01/26"], "two_digit_year_start"),
        ({"type": "date", "format": "dd.MM.yy"}, ["31.01.26"], "two_digit_year_start"),
    ],
)
def test_two_readings_reject_the_file_and_name_the_option(kind, texts, option):
    rejected = read_column(kind, *texts).rejected
    assert option in rejected and repr(texts[0]) in rejected and "line 2" in rejected


@pytest.mark.parametrize("block", [16, 4096])
def test_a_later_value_settles_an_earlier_one(monkeypatch, block):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", block)
    assert read_column(MONEY, "1.234", "7", "7", "7", "2,50")["v"][0] == 1234
    assert read_column("date", "03/04/2026", "01/01/2026", "04/13/2026")["v"][0] == date(2026, 3, 4)


def test_another_column_settles_it_too():
    assert read("a;b\n1.234;2,50\n", columns={"a": MONEY, "b": MONEY}).values == [(1234, Decimal("2.50"))]


def test_one_typing_error_does_not_overrule_the_rest_of_the_file():
    content = "a;b\n1.234;2.50\n1,5;3.50\n"
    assert "two readings" in read(content, columns={"a": "decimal(9,3)", "b": MONEY}).rejected


def test_with_skip_rows_where_a_doubt_marks_its_row_and_not_the_file():
    content = "kind,day,amt\nPosted,2026-01-31,5\nPending,03/04/26,soon\nBalance,03/04/2026,1.000\n"
    result = read(
        content, columns={"kind": "string", "day": "date", "amt": MONEY}, skip_rows_where="kind > ''"
    )
    assert result.values[0] == ("Posted", date(2026, 1, 31), 5)
    assert "two-digit year" in result.reasons[1] and result.reasons[2].count("two readings") == 2
    assert result["_text"][1] == {"kind": "Pending", "day": "03/04/26", "amt": "soon"}


@pytest.mark.parametrize(
    "written",
    ["2026-01-31", "2026/1/31", "20260131", "31.01.2026", "31. 1. 2026", "1/31/2026", "31 Jan 2026",
     "31-JAN-26", "January 31, 2026", "2026-01-31T00:00:00", "2026-01-31 00:00+09:00"],
)  # fmt: skip
def test_usual_dates_need_no_format(written):
    assert read_column("date", written, two_digit_year_start=1950)["v"] == [date(2026, 1, 31)]


def test_a_format_wins_and_is_enforced():
    result = read_column({"type": "date", "format": "yyyy-dd-MM"}, "2026-03-04", "2026-01-31")
    assert result["v"] == [date(2026, 4, 3), None]
    assert "yyyy-dd-MM" in result.reasons[1]


def test_two_digit_years_start_where_the_contract_says():
    result = read_column({"type": "date", "format": "ddMMyy"}, "010150", "010149", two_digit_year_start=1950)
    assert result["v"] == [date(1950, 1, 1), date(2049, 1, 1)]


@pytest.mark.parametrize("machine_zone", ["UTC", "Asia/Tokyo"])
@pytest.mark.parametrize(
    "written",
    ["2024-03-31T23:30:00Z", "2024-04-01 01:30:00", "31.03.2024 18:00 -0530", "Apr 1, 2024 1:30 AM"],
)
def test_an_instant_does_not_depend_on_the_machines_zone(monkeypatch, machine_zone, written):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", machine_zone)
        time.tzset()
        result = read_column("timestamp", written, timezone="Europe/Prague")
    time.tzset()
    assert result["v"] == [datetime(2024, 3, 31, 23, 30, tzinfo=UTC)]


def test_a_time_that_clocks_skip_or_repeat_is_not_guessed():
    texts = ["2024-03-31 02:30", "2024-10-27 02:30", "2024-03-31 03:00", "2050-07-01 12:00"]
    result = read_column("timestamp", *texts, timezone="Europe/Prague")
    assert result["v"] == [
        None,
        None,
        datetime(2024, 3, 31, 1, tzinfo=UTC),
        datetime(2050, 7, 1, 10, tzinfo=UTC),
    ]
    assert all("Europe/Prague" in reason for reason in result.reasons[:2])


def test_the_open_ends_of_time_are_kept():
    texts = ["9999-12-31 00:00:00", "0001-01-01"]
    assert read_column("date", *texts)["v"] == [date.max, date.min]
    assert read_column("timestamp", *texts)["v"] == [
        datetime(9999, 12, 31, tzinfo=UTC),
        datetime(1, 1, 1, tzinfo=UTC),
    ]


def test_null_and_truth_values_can_be_set():
    options = {"null_values": ["?"], "true_values": ["Ja"], "false_values": ["nein"]}
    result = read_column("boolean", "JA", "Nein", "?", "", csv_options=options)
    assert (result["v"], any(result.reasons)) == ([True, False, None, None], False)


def test_words_like_null_are_text_unless_declared():
    assert read_column("string", "NA", "NULL", "007")["v"] == ["NA", "NULL", "007"]
