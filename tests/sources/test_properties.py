import csv
import gzip
import io
import zipfile
from datetime import UTC, date, datetime
from decimal import Decimal
from unittest.mock import patch
from zoneinfo import ZoneInfo

from hypothesis import given, settings
from hypothesis import strategies as st

from medallion_assets.sources.files import decoding
from tests.sources.harness import MONEY, read, read_column, workbook

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=100)

COLUMNS = {"id": "bigint", "memo": "string", "amt": MONEY, "day": "date"}
BOOK = workbook(["id", "memo", "amt", "day"], [1, "x", 2.5, date(2026, 1, 31)])

blocks = st.sampled_from([5, 33, 4096])
amounts = st.decimals(-(10**15), 10**15, places=2)
memos = st.none() | st.text("ab é€,;|\t\"'\\\r\n", min_size=1, max_size=8)
tables = st.lists(st.tuples(st.integers(-(2**63), 2**63 - 1), memos, amounts, st.dates()), max_size=6)
pieces = st.sampled_from(
    [*',,;\t|"""\n\n\r\\ a1.-\x1a\ufeffé', "\r\n", "id", "amt", "sep=", "1,234", "03/04/2026"]
)


@seeded
@given(
    table=tables,
    delimiter=st.sampled_from(",;\t|"),
    end=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    marks=st.sampled_from([",.", ".,", " ,", "'."]),
    title=st.sampled_from(["", "Statement\n\n"]),
    pack=st.sampled_from([bytes, gzip.compress]),
    block=blocks,
)
def test_a_random_table_in_a_random_dialect_reads_back_equal(
    table, delimiter, end, quoting, encoding, marks, title, pack, block
):
    def line(cells):
        # The writer quotes only the line breaks that its own line end holds.
        csv.writer(file := io.StringIO(), delimiter=delimiter, quoting=quoting).writerow(cells)
        return file.getvalue().removesuffix("\r\n") + end

    spelled = [
        (id, memo, f"{amt:,}".translate(str.maketrans(",.", marks)), day) for id, memo, amt, day in table
    ]
    content = pack((title + "".join(map(line, [COLUMNS, *spelled]))).encode(encoding))
    with patch.object(decoding, "BLOCK_BYTES", block):
        result = read(content, columns=COLUMNS, csv_options={"trim": False})
    assert result.values == table
    assert not any(result.reasons)
    assert Decimal(result.reading.sums["amt"]) == sum(row[2] for row in table)


@settings(seeded, max_examples=250)
@given(
    content=st.binary(max_size=40) | st.lists(pieces, max_size=40).map(lambda each: "".join(each).encode()),
    header=st.sampled_from([b"", b"id,amt\n"]),
    columns=st.sampled_from([{}, {"id": "date", "amt": MONEY}]),
    options=st.sampled_from([{}, {"header": False}, {"escape": "\\"}, {"quote": ""}, {"skip_footer": 1}]),
    block=blocks,
)
def test_any_bytes_balance_or_are_rejected_whatever_the_block_size(content, header, columns, options, block):
    rules = {"columns": columns, "csv_options": options, "schema_mode": "rescue"}
    whole = read(header + content, **rules)
    with patch.object(decoding, "BLOCK_BYTES", block):
        in_blocks = read(header + content, **rules)
    assert whole.reading.rejected or whole.reading.rows + whole.reading.skipped == whole.reading.recount
    assert whole.reading.rejected or in_blocks.reading.rejected or in_blocks.rows == whole.rows


@seeded
@given(data=st.data(), junk=st.sampled_from([b"", b"9", b"-", b"<", b'"', b"<c/>", b"<row/>", b"e999"]))
def test_a_damaged_workbook_balances_or_is_rejected(data, junk):
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(BOOK)) as source, zipfile.ZipFile(file, "w") as target:
        damaged = data.draw(st.sampled_from(["sheet1.xml", "workbook.xml", "styles.xml", ".rels"]))
        for name in source.namelist():
            content = source.read(name)
            if name.endswith(damaged):
                at = data.draw(st.integers(0, len(content)))
                content = content[:at] + junk + content[at + data.draw(st.integers(0, 2)) :]
            target.writestr(name, content)
    reading = read(file.getvalue(), "xlsx", columns=COLUMNS).reading
    assert reading.rejected or reading.rows + reading.skipped == reading.recount


@seeded
@given(
    written=st.text("0019.,-+e ()", min_size=1, max_size=8),
    kind=st.sampled_from([MONEY, "decimal(3,3)", "smallint", "double"]),
)
def test_a_number_is_read_alike_alone_and_beside_junk_and_never_both_null_and_fine(written, kind):
    alone = read_column(kind, written, csv_options={"decimal": "."})
    assert alone["v"][0] == read_column(kind, written, "junk", csv_options={"decimal": "."})["v"][0]
    assert (alone["v"][0] is None) == (bool(alone.reasons[0]) or not written.strip())


@seeded
@given(
    local=st.datetimes(datetime.fromisoformat("1890-01-01"), datetime.fromisoformat("2100-01-01")),
    zone=st.sampled_from(["Europe/Prague", "America/Sao_Paulo", "Australia/Lord_Howe", "Pacific/Apia"]),
    spelling=st.sampled_from(["%Y-%m-%d %H:%M:%S.%f", "%d %b %Y %I:%M:%S.%f %p"]),
)
def test_local_times_agree_with_the_standard_library(local, zone, spelling):
    first, second = (local.replace(tzinfo=ZoneInfo(zone), fold=fold).astimezone(UTC) for fold in (0, 1))
    result = read_column("timestamp", local.strftime(spelling), timezone=zone)
    assert result["v"] == [first if first == second else None]
