import json
from collections import Counter
from datetime import date, timedelta
from decimal import Decimal
from itertools import permutations
from types import SimpleNamespace

import bai2.bai2
import mt940 as mt940_library
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from medallion_assets.contracts.file_options import Limits
from medallion_assets.sources.files.file_kinds import kind_of_file
from medallion_assets.sources.statements.continuity import gaps
from tests.lake import samples
from tests.sources.harness import read, read_path
from tests.sources.statement_files import WRITERS, Booking, MadeStatement, camt053, made, mt940

each_format = pytest.mark.parametrize("format", WRITERS)
PLACES = {"EUR": 2, "JPY": 0, "KWD": 3}
DAY = date(2026, 1, 5)


@st.composite
def statements(draw, number):
    currency = draw(st.sampled_from(list(PLACES)))
    amounts = st.integers(-(10**12), 10**12).map(lambda units: Decimal(units).scaleb(-PLACES[currency]))
    day = draw(st.dates(date(1981, 1, 1), date(2078, 12, 31)) | st.just(date(2025, 12, 31)))
    bookings = st.builds(
        Booking,
        amount=amounts,
        reference=st.from_regex("[A-M0-9]{1,16}", fullmatch=True),
        text=st.from_regex("[a-zňü€][a-z0-9 ,:<&'/]{0,30}[a-z]", fullmatch=True),
        value_date=st.integers(-30, 30).map(lambda days: day + timedelta(days)),
    )
    entries = tuple(draw(st.lists(bookings, max_size=4)))
    return MadeStatement(draw(amounts), entries, day, account=f"ACCOUNT{number}", currency=currency)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.tuples(statements(1), statements(2)))
def test_random_statements_read_back_equal_in_each_format(written):
    expected = [
        (
            each.account,
            each.day,
            booking.value_date,
            booking.amount,
            each.currency,
            booking.reference,
            booking.text,
        )
        for each in written
        for booking in each.bookings
    ]
    names = ("account", "booking_date", "value_date", "amount", "currency", "reference", "text")
    for format, write in WRITERS.items():
        result = read(write(*written), format)
        assert list(zip(*(result[name] for name in names), strict=True)) == expected, format
        assert not any(result.reasons)


@each_format
def test_the_public_samples_give_their_expected_values(format):
    (listing,) = (samples() / format).glob("*/expected.json")
    for name, expected in json.loads(listing.read_text())["files"].items():
        result = read_path(listing.with_name(name), format)
        stated = expected["statements"]
        if not all(each["ties"] for each in stated):
            assert "incomplete or altered" in result.rejected, name
            continue
        unit = 100 if format == "bai2" else 1
        found = Counter()
        for amount in result["amount"]:
            found["credits" if amount > 0 else "debits"] += abs(amount) * unit
        for side in ("credits", "debits"):
            assert found[side] == sum(Decimal(each[side]) for each in stated), name
        assert [each["entries"] for each in result.reading.dialect["statements"]] == [
            each["entries"] for each in stated
        ]
        assert not any(result.reasons), name


def test_other_libraries_read_the_same_entries():
    file = next(samples().rglob("betterplace-sepa_mt9401.sta"))
    parsed = mt940_library.parse_statements(str(file), options=mt940_library.Options.all())
    entries = [entry.data for statement in parsed for entry in statement.transactions]
    theirs = [(each["amount"].amount, each["date"], each["entry_date"]) for each in entries]
    ours = read_path(file, "mt940")
    assert list(zip(ours["amount"], ours["value_date"], ours["booking_date"], strict=True)) == theirs

    text = WRITERS["bai2"](made(0, "12.50", "-3.05"))
    (account,) = bai2.bai2.parse_from_string(text).children[0].children
    assert [entry.amount for entry in account.children] == [
        abs(each) * 100 for each in read(text, "bai2")["amount"]
    ]


def test_the_counterparty_and_the_text_are_taken_from_the_details():
    def details(name, format):
        result = read_path(next(samples().rglob(name)), format)
        return list(zip(result["counterparty"], result["text"], strict=True))

    assert ("MUELLER", "Miete November") in details("cmxl-mt940.sta", "mt940")
    assert details("jejik-rabobank-iban.sta", "mt940")[0][0] == "CONTRA ACCOUNT HOLDER"
    assert details("valid_example.xml", "camt053")[0] == (
        "Testkonto Nummer 2",
        "TEST BERWEISUNG MITTELS BLZUND KONTONUMMER - DTA",
    )


@each_format
def test_a_statement_that_does_not_tie_is_rejected_with_its_figures(format):
    cause = read(WRITERS[format](made("100.00", "-30.00", error=Decimal(5))), format).rejected
    figures = ("21000", "20500") if format == "bai2" else ("100", "-30", "75")
    assert all(f"'{figure}" in cause for figure in figures)


@each_format
def test_a_file_that_is_cut_anywhere_is_rejected_or_holds_whole_statements(format):
    first = made("100.00", "-30.25", "5.00")
    text = WRITERS[format](first, made("74.75", "1.00", id="S2"))
    whole_until = len(mt940(first))
    for end in range(len(text.removesuffix("/"))):
        result = read(text[:end], format)
        # Nothing in MT940 says how many messages a file has. The next statement's opening balance shows it.
        if format != "mt940" or end not in range(whole_until, whole_until + 3):
            assert result.reading.rejected, text[:end]


def test_mt940_reversals_pages_and_impossible_dates():
    text = mt940(made(0, "-5", "7"))
    assert read(text.replace("0105D5", "0105RC5").replace("0105C7", "0105RD7"), "mt940")["amount"] == [-5, 7]
    assert "further page" in read(text.replace(":62F:", ":62M:"), "mt940").rejected
    result = read(text.replace(":61:2601050105D", ":61:2602300105D"), "mt940")
    assert result["value_date"] == [None, DAY] and "not a valid date" in result.reasons[0]


@pytest.mark.parametrize(("start", "line_end", "end"), [("\x01", "\r\n", "\x03"), ("", "@@", "")])
def test_mt940_as_transmissions_frame_it(start, line_end, end):
    lines = mt940(made(0, "-5", "7")).splitlines()[1:-1]
    content = (start + line_end.join([*lines, "-"]) + end).encode()
    assert kind_of_file(content).format == "mt940"
    assert read(content, "mt940")["amount"] == [-5, 7]


def test_camt_entries_that_are_not_booked_are_skipped_and_counted():
    text = camt053(made(0, "5", "7", error=Decimal(-5))).replace("BOOK", "PDNG", 1)
    result = read(text.replace("</Stmt>", "<!-- <Ntry> --></Stmt>"), "camt053")
    assert (result["amount"], result.reading.skipped, result["_source_row"]) == ([7], 1, [2])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@each_format
def test_a_statement_reads_the_same_however_it_was_saved(format, encoding):
    text = WRITERS[format](MadeStatement(Decimal(0), (Booking(Decimal(5), text="Gebühr"),)))
    assert read(f"\n{text}\n\n".encode(encoding), format)["text"] == ["Gebühr"]


@pytest.mark.parametrize(
    ("old", "new", "limits", "cause"),
    [
        ("<Document", '<!DOCTYPE d [<!ENTITY e "x">]><Document', {}, "DOCTYPE"),
        ("Rent", "&e;", {}, "damaged"),
        ("Rent", "<a>" * 100 + "</a>" * 100, {}, "max_depth"),
        ("Rent", "x" * 200, {"max_field_bytes": 100}, "max_field_bytes"),
        ("Rent", "x" * 300_000, {"max_record_bytes": 100}, "max_record_bytes"),
        ("CLBD", "CLAV", {}, "no closing balance"),
        ("OPBD", "OPAV", {}, "no opening balance"),
        ('<Ntry><Amt Ccy="EUR">', '<Ntry><Amt Ccy="USD">', {}, "mixes"),
        ('<Ntry><Amt Ccy="EUR">', '<Ntry><Amt Ccy="EUR">-', {}, "no sum of money"),
        ("BkToCstmrStmt", "BkToCstmrAcctRpt", {}, "camt.052"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_bad_xml_is_rejected_with_its_cause(old, new, limits, cause):
    assert cause in read(camt053(made(0, "5")).replace(old, new), "camt053", limits=Limits(**limits)).rejected


@each_format
def test_the_same_statement_counts_once_and_another_version_is_held(format):
    write = WRITERS[format]
    monday = made(0, "5", "5")
    tuesday = made(10, "7", day=DAY + timedelta(1), id="S2")
    first = read(write(monday), format)
    assert first["amount"] == [5, 5]
    again = read(write(made(0, "5", "5", id="EXPORT2"), tuesday), format, after=[first])
    assert (again["amount"], again["_source_row"], again.reading.skipped) == ([7], [3], 2)
    assert read(write(monday, monday), format)["amount"] == [5, 5]
    assert read(write(made(0, "5", "6")), format, after=[first]).reading.held


@pytest.mark.parametrize("format", ["camt053", "mt940"])
def test_a_longer_statement_that_includes_a_loaded_one_is_held(format):
    write = WRITERS[format]
    daily = read(write(made(1, "2")), format)
    longer = write(made(1, "2", "4", id="S2", account="cz65 0800 0000 1920 0014 5399"))
    # Only its closing day moves.
    for day, later in (
        ("2026-01-05</Dt></Dt></Bal><Ntry>", "2026-01-07</Dt></Dt></Bal><Ntry>"),
        (":62F:C260105", ":62F:C260107"),
    ):
        longer = longer.replace(day, later)
    assert read(longer, format, after=[daily]).reading.held
    back = read(write(made(3, "-2", id="S2")), format, after=[daily])
    assert read(write(made(1, "9", id="S3")), format, after=[daily, back])["amount"] == [9]


def test_a_month_and_its_days_overlap_also_where_the_balance_is_swept_to_zero():
    days = [read(mt940(made(0, "6", "-6", day=DAY + timedelta(n), id=f"D{n}")), "mt940") for n in range(2)]
    month = mt940(made(0, "6", "-6", "6", "-6", id="M")).replace(":62F:C260105", ":62F:C260131")
    assert read(month, "mt940", after=days[:1]).reading.held
    second_day = mt940(made(0, "6", "-6", day=DAY + timedelta(1), id="D1"))
    assert read(second_day, "mt940", after=[read(month, "mt940")]).reading.held
    assert read(second_day.replace(":60F:C260106", ":60F:C260105"), "mt940", after=days[:1])["amount"] == [
        6,
        -6,
    ]


def test_a_second_bai2_statement_of_a_day_with_no_balances_is_held():
    def report(*amounts, id):
        return WRITERS["bai2"](made(0, *amounts, id=id)).replace(",010,", ",040,").replace(",015,", ",045,")

    assert read(report("1", "2", id="2"), "bai2", after=[read(report("1", id="1"), "bai2")]).reading.held


def gap_days(*results):
    receipts = [[SimpleNamespace(dialect=result.reading.dialect)] for result in results]
    return [gap.day for gap in gaps([SimpleNamespace(file="f", receipts=each) for each in receipts])]


@each_format
def test_a_statement_that_does_not_open_where_the_last_closed_is_a_gap(format):
    days = [
        read(WRITERS[format](made(5 * n, "5", day=DAY + timedelta(n), id=f"S{n}")), format) for n in range(3)
    ]
    other_account = read(WRITERS[format](made(99, "1", account="OTHER")), format)
    for order in permutations([*days, other_account]):
        assert gap_days(*order) == []
    assert gap_days(days[0], days[2]) == ["2026-01-07"]
    repeat = read(WRITERS[format](made(0, "5", id="AGAIN")), format, after=days[:1])
    assert gap_days(days[0], repeat) == []
    assert gap_days(repeat) == ["2026-01-05"]


def test_the_statements_of_one_day_are_chained_in_any_order():
    moves = [(0, "5"), (5, "-5"), (0, "0"), (0, "9")]
    results = [read(mt940(made(opening, amount)), "mt940") for opening, amount in moves]
    for order in permutations(results):
        assert gap_days(*order) == []
    assert gap_days(results[0], results[3]) == ["2026-01-05"]
