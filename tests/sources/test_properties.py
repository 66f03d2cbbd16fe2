"""Properties of the readers on generated input: few examples by default, and many in the soak run."""

import csv
import gzip
import io
import zipfile
from datetime import UTC, date, datetime
from decimal import Decimal
from unittest.mock import patch
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from medallion_assets.sources.files import decoding
from tests.sources.harness import MONEY, read, read_column, workbook

COLUMNS = {"id": "bigint", "memo": "string", "amt": MONEY, "day": "date"}
BOOK = workbook(["id", "memo", "amt", "day"], [1, "x", 2.5, date(2026, 1, 31)])
CSV_PIECES = [*',,;\t|"""\n\n\r\\ a1.-\x1a\ufeffé', "\r\n", "id", "amt", "sep=", "1,234", "03/04/2026"]

block_sizes = st.sampled_from([5, 33, 4096])
amounts = st.decimals(-(10**15), 10**15, places=2)
memos = st.none() | st.text("ab é€,;|\t\"'\\\r\n", min_size=1, max_size=8)
tables = st.lists(st.tuples(st.integers(-(2**63), 2**63 - 1), memos, amounts, st.dates()), max_size=6)
jumbled_csv = st.lists(st.sampled_from(CSV_PIECES), max_size=40).map("".join).map(str.encode)


def example_counts(*, default, soak):
    """Runs a test twice, with each number as its parameter `examples`."""
    return pytest.mark.parametrize("examples", [default, pytest.param(soak, marks=pytest.mark.soak)])


def seeded(examples):
    return settings(derandomize=True, deadline=None, database=None, max_examples=examples)


def csv_line(cells, delimiter, quoting, end):
    # The writer quotes only the line breaks that its own line end holds, so it writes CRLF.
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerow(cells)
    return text.getvalue().removesuffix("\r\n") + end


def balances_or_is_rejected(reading):
    return reading.rejected or reading.rows + reading.skipped == reading.recount


@example_counts(default=30, soak=100)
def test_a_random_table_in_a_random_dialect_reads_back_equal(examples):
    @seeded(examples)
    @given(
        table=tables,
        delimiter=st.sampled_from(",;\t|"),
        end=st.sampled_from(["\n", "\r\n", "\r"]),
        quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
        group_and_decimal_marks=st.sampled_from([",.", ".,", " ,", "'."]),
        title=st.sampled_from(["", "Statement\n\n"]),
        pack=st.sampled_from([bytes, gzip.compress]),
        block_size=block_sizes,
    )
    def check(table, delimiter, end, quoting, encoding, group_and_decimal_marks, title, pack, block_size):
        marks = str.maketrans(",.", group_and_decimal_marks)
        text = title + csv_line(COLUMNS, delimiter, quoting, end)
        for key, memo, amount, day in table:
            text += csv_line([key, memo, f"{amount:,}".translate(marks), day], delimiter, quoting, end)
        with patch.object(decoding, "BLOCK_BYTES", block_size):
            result = read(pack(text.encode(encoding)), columns=COLUMNS, csv_options={"trim": False})
        assert result.values == table
        assert not any(result.reasons)
        assert Decimal(result.reading.sums["amt"]) == sum(amount for _, _, amount, _ in table)

    check()


@example_counts(default=60, soak=250)
def test_any_bytes_balance_or_are_rejected_whatever_the_block_size(examples):
    @seeded(examples)
    @given(
        content=st.binary(max_size=40) | jumbled_csv,
        header=st.sampled_from([b"", b"id,amt\n"]),
        columns=st.sampled_from([{}, {"id": "date", "amt": MONEY}]),
        options=st.sampled_from([{}, {"header": False}, {"escape": "\\"}, {"quote": ""}, {"skip_footer": 1}]),
        block_size=block_sizes,
    )
    def check(content, header, columns, options, block_size):
        rules = {"columns": columns, "csv_options": options, "schema_mode": "rescue"}
        whole = read(header + content, **rules)
        with patch.object(decoding, "BLOCK_BYTES", block_size):
            in_blocks = read(header + content, **rules)
        assert balances_or_is_rejected(whole.reading)
        if not whole.reading.rejected and not in_blocks.reading.rejected:
            assert in_blocks.rows == whole.rows

    check()


@example_counts(default=30, soak=100)
def test_a_damaged_workbook_balances_or_is_rejected(examples):
    @seeded(examples)
    @given(
        data=st.data(),
        damaged_part=st.sampled_from(["sheet1.xml", "workbook.xml", "styles.xml", ".rels"]),
        junk=st.sampled_from([b"", b"9", b"-", b"<", b'"', b"<c/>", b"<row/>", b"e999"]),
    )
    def check(data, damaged_part, junk):
        damaged = io.BytesIO()
        with zipfile.ZipFile(io.BytesIO(BOOK)) as source, zipfile.ZipFile(damaged, "w") as target:
            for name in source.namelist():
                content = source.read(name)
                if name.endswith(damaged_part):
                    start = data.draw(st.integers(0, len(content)))
                    end = start + data.draw(st.integers(0, 2))
                    content = content[:start] + junk + content[end:]
                target.writestr(name, content)
        assert balances_or_is_rejected(read(damaged.getvalue(), "xlsx", columns=COLUMNS).reading)

    check()


@example_counts(default=30, soak=100)
def test_a_number_is_read_alike_alone_and_beside_junk_and_never_both_null_and_fine(examples):
    @seeded(examples)
    @given(
        written=st.text("0019.,-+e ()", min_size=1, max_size=8),
        kind=st.sampled_from([MONEY, "decimal(3,3)", "smallint", "double"]),
    )
    def check(written, kind):
        alone = read_column(kind, written, csv_options={"decimal": "."})
        beside_junk = read_column(kind, written, "junk", csv_options={"decimal": "."})
        assert alone["v"][0] == beside_junk["v"][0]
        is_null = alone["v"][0] is None
        has_reason = bool(alone.reasons[0])
        is_blank = not written.strip()
        assert is_null == (has_reason or is_blank)

    check()


@example_counts(default=30, soak=100)
def test_local_times_agree_with_the_standard_library(examples):
    @seeded(examples)
    @given(
        local=st.datetimes(datetime.fromisoformat("1890-01-01"), datetime.fromisoformat("2100-01-01")),
        zone=st.sampled_from(["Europe/Prague", "America/Sao_Paulo", "Australia/Lord_Howe", "Pacific/Apia"]),
        spelling=st.sampled_from(["%Y-%m-%d %H:%M:%S.%f", "%d %b %Y %I:%M:%S.%f %p"]),
    )
    def check(local, zone, spelling):
        before_change = local.replace(tzinfo=ZoneInfo(zone), fold=0).astimezone(UTC)
        after_change = local.replace(tzinfo=ZoneInfo(zone), fold=1).astimezone(UTC)
        expected = before_change if before_change == after_change else None
        result = read_column("timestamp", local.strftime(spelling), timezone=zone)
        assert result["v"] == [expected]

    check()
