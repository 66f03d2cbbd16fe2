"""Parquet, JSON lines and fixed width."""

import gzip
import io
import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pydantic import ValidationError

from medallion_assets.contracts.dataset_file import SourceContract
from medallion_assets.contracts.file_options import Limits
from tests.sources.harness import MONEY, read

NESTED = {
    "id": "int",
    "iban": {"type": "string", "path": "payer.iban"},
    "first": {"type": MONEY, "path": "items[0].amount"},
}
RECORDS = [
    {"id": 1, "payer": {"iban": "CZ1", "name": "Shop"}, "items": [{"amount": 1.5}, {"amount": 2.0}]},
    {"id": 2, "payer": None, "items": []},
]
LAYOUT = {
    "id": {"start": 1, "length": 3},
    "amt": {"type": MONEY, "start": 4, "length": 8, "implied_decimals": 2},
    "text": {"start": 12, "length": 6},
}


def parquet(table, **options):
    file = io.BytesIO()
    pq.write_table(table if isinstance(table, pa.Table) else pa.table(table), file, **options)
    return file.getvalue()


def nested_file(format):
    if format == "parquet":
        return parquet(pa.Table.from_pylist(RECORDS))
    return "".join(json.dumps(record) + "\n" for record in RECORDS)


@pytest.mark.parametrize("format", ["jsonl", "parquet"])
def test_nested_fields_are_found_by_path_and_none_is_left_out_silently(format):
    content = nested_file(format)
    strict = read(content, format, columns=NESTED)
    assert strict.values == [(1, "CZ1", Decimal("1.50")), (2, None, None)]
    assert "'payer.name'" in strict.reading.warnings[0]
    assert read(content, format, columns=NESTED, schema_mode="additive")["payer_name"] == ["Shop", None]
    assert (
        read(content, format, columns=NESTED, schema_mode="rescue")["_rescued"][0] == '{"payer_name":"Shop"}'
    )
    assert "does not name" in read(content, format, columns={"id": "int"}).rejected
    whole = read(content, format, columns={"id": "int", "payer": "string", "items": "string"})
    assert json.loads(whole["payer"][0]) == RECORDS[0]["payer"]
    assert json.loads(whole["items"][0]) == RECORDS[0]["items"]
    misspelt = NESTED | {"iban": {"path": "payer.ibn", "mandatory": True}}
    assert "lacks iban" in read(content, format, columns=misspelt).rejected


@pytest.mark.parametrize("payer", ['[{"iban": "C"}]', '"D"'])
def test_a_value_of_another_shape_than_its_path_is_quarantined(payer):
    text = f'{{"id": 1, "payer": {{"iban": "A"}}}}\n{{"id": 2, "payer": {payer}}}\n{{"id": 3}}\n'
    assert list(map(bool, read(text, "jsonl", columns=NESTED).reasons)) == [False, True, False]


def test_a_binary_number_that_has_lost_digits_is_no_decimal():
    content = parquet({"amt": pa.array([12.5, 1234567.89], pa.float32())})
    assert read(content, "parquet", columns={"amt": MONEY})["amt"] == [Decimal("12.5"), None]


def test_fixed_width_never_takes_shifted_or_odd_digits_for_an_amount():
    columns = {
        "name": {"start": 1, "length": 7},
        "amt": LAYOUT["amt"] | {"start": 9},
        "text": {"start": 17, "length": 4},
    }
    lines = [
        "Miller  000012501 St",
        "Müller 000012501 St",
        "Miller -000012501 St",
        "Miller  00012E021 St",
        "Miller     1,2501 St",
    ]
    result = read("\n".join(lines), "fixed_width", columns=columns, fixed_width_options={"decimal": "."})
    assert list(map(bool, result.reasons)) == [False, True, True, True, True]
    headless = read(lines[0], "fixed_width", columns=columns, fixed_width_options={"header": True})
    assert "skipped as a header" in headless.reading.warnings[0]


def test_json_numbers_keep_every_digit():
    amounts = ["1234567890123456.78", "1.250", "1e3", '"1.234,50"', "1.235", "NaN"]
    text = "".join(f'{{"amt": {amount}}}\n' for amount in amounts)
    result = read(text, "jsonl", columns={"amt": MONEY}, jsonl_options={"decimal": ","})
    assert result["amt"] == [
        Decimal("1234567890123456.78"),
        Decimal("1.25"),
        1000,
        Decimal("1234.5"),
        None,
        None,
    ]
    assert all(result.reasons[4:])


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ('{"id": 2', "not valid JSON"),
        ("[2]", "not a JSON object"),
        ('{"id": 2, "id": 3}', "'id' twice"),
        ('{"id": "\\ud800"}', "half"),
    ],
)
def test_a_bad_line_of_json_is_quarantined_as_it_came(line, reason):
    result = read(gzip.compress(f'{{"id": 1}}\r\n\r\n{line}'.encode()), "jsonl", columns={"id": "int"})
    assert (result["id"], result["_source_row"], result["_raw"][1]) == ([1, None], [1, 3], line)
    assert reason in result.reasons[1]


def test_parquet_values_are_kept_exactly_or_quarantined():
    noon = datetime(2026, 7, 1, 12, tzinfo=UTC)
    table = {
        "amt": [Decimal("1.230"), Decimal("1.235")],
        "rate": [0.1, float("nan")],
        "n": [1, 2**40],
        "at": pa.array([noon, None], pa.timestamp("ns", "Asia/Tokyo")),
        "local": [noon.replace(tzinfo=None), None],
        "day": [noon.replace(hour=0), noon],
        "code": pa.array(["007", ""]).dictionary_encode(),
        "big": [1e14, 0.5],
    }
    columns = {
        "amt": MONEY,
        "rate": "double",
        "n": "int",
        "at": "timestamp",
        "local": "timestamp",
        "day": "date",
        "code": "string",
        "big": "decimal(38,2)",
    }
    result = read(parquet(table), "parquet", columns=columns, timezone="Europe/Prague")
    assert result.values[0] == (
        Decimal("1.23"),
        0.1,
        1,
        noon,
        noon.replace(hour=10),
        date(2026, 7, 1),
        "007",
        10**14,
    )
    assert [fault["column"] for fault in result["_reasons"][1]] == ["amt", "rate", "n", "day"]
    assert json.loads(result["_raw"][1])["amt"] == "1.235"


def test_sparks_old_timestamps_are_instants():
    last = datetime(9999, 12, 31, tzinfo=UTC)
    content = parquet({"at": [last]}, use_deprecated_int96_timestamps=True)
    assert read(content, "parquet", columns={"at": "timestamp"}, timezone="Europe/Prague")["at"] == [last]


def test_fixed_width_with_implied_decimals():
    text = "HEADER\n00100012550Plzeň\n002-0000005\n003 1250.75 a b\n0040000100-x\n\nT0040000000137520\n"
    totals = {"row_count": "2-4", "sums": {"amt": "5-17"}}
    result = read(
        text, "fixed_width", columns=LAYOUT, control_totals=totals, fixed_width_options={"header": True}
    )
    assert result.values == [
        ("001", Decimal("125.50"), "Plzeň"),
        ("002", Decimal("-0.05"), None),
        ("003", Decimal("1250.75"), "a b"),
        ("004", Decimal("-1.00"), "x"),
    ]
    assert result["_source_row"] == [2, 3, 4, 5]


@pytest.mark.parametrize(
    ("line", "reason"),
    [("002000125", "ends before"), ("00200012550toolong", "goes on"), ("002\t0012550x", "tab")],
)
def test_a_line_of_another_length_is_quarantined(line, reason):
    result = read(f"00100012550a\n{line}", "fixed_width", columns=LAYOUT)
    assert result.reasons[0] == "" and reason in result.reasons[1]


@pytest.mark.parametrize(
    ("format", "columns", "fault"),
    [
        ("fixed_width", {}, "needs columns"),
        ("fixed_width", {"a": {"start": 1}}, "needs start and length"),
        ("fixed_width", {"a": {"start": 1, "length": 3}, "b": {"start": 3, "length": 3}}, "overlap"),
        ("csv", {"a": {"path": "a.b"}}, "does not take"),
        ("csv", {"a": {"implied_decimals": 2}}, "apply to numbers"),
        ("jsonl", {"a": {"path": "a[*].b"}}, "one value"),
        ("mt940", {"amt": MONEY}, "has no column 'amt'"),
    ],
)
def test_a_contract_that_does_not_fit_its_format_is_a_fault(format, columns, fault):
    with pytest.raises(ValidationError, match=fault):
        SourceContract(format=format, landing_path="landing", columns=columns)


ONE_LONG_TEXT = pa.DictionaryArray.from_arrays(pa.array([0] * 100_000), ["x" * 500_000])


def test_a_format_with_no_trailer_takes_control_totals_only_from_a_sidecar():
    with pytest.raises(ValidationError, match="has no trailer"):
        SourceContract(format="mt940", landing_path="landing", control_totals={"row_count": 2})


BAD_FILES = {
    "cut parquet": ("parquet", parquet({"a": [1]})[:-20], {}, "cut short"),
    "empty parquet": ("parquet", b"", {}, "cut short"),
    "csv as parquet": ("parquet", b"a,b\n1,2\n", {}, "not Parquet"),
    "wide parquet": ("parquet", parquet({"a": [1], "b": [1]}), {"max_columns": 1}, "max_columns"),
    "long parquet": ("parquet", parquet({"a": ["x" * 200]}), {"max_field_bytes": 100}, "max_field_bytes"),
    "parquet bomb": (
        "parquet",
        parquet({"a": ONE_LONG_TEXT}, store_schema=False, compression="none"),
        {},
        "max_compression_ratio",
    ),
    "deep parquet": ("parquet", parquet({"a": [{"b": {"c": 1}}]}), {"max_depth": 2}, "max_depth"),
    "deep json": ("jsonl", b'{"a":' + b"[" * 100_000 + b"]" * 100_000 + b"}", {}, "max_depth"),
    "long json": ("jsonl", b'{"a":"' + b"x" * 200 + b'"}', {"max_field_bytes": 100}, "max_field_bytes"),
    "long line": ("jsonl", b'{"a":"' + b"x" * 200 + b'"}', {"max_record_bytes": 100}, "max_record_bytes"),
    "wide json": ("jsonl", b'{"a":1}\n{"b":1}', {"max_columns": 1}, "max_columns"),
    "json array": ("jsonl", b'[{"a": 1}]', {}, "one JSON document"),
    "indented json": ("jsonl", b'{\n  "a": 1\n}', {}, "one JSON document"),
    "empty json": ("jsonl", b"", {}, "no records"),
    "json as csv": ("csv", b'{"a": 1, "b": 2}\n{"a": 3, "b": 4}\n', {}, "JSON lines"),
}


@pytest.mark.parametrize("case", BAD_FILES)
def test_a_bad_file_is_rejected_with_its_cause(case):
    format, content, limits, cause = BAD_FILES[case]
    assert cause in read(content, format, limits=Limits(**limits)).rejected
