import gzip
import json
import subprocess
import sys
import zipfile
from io import BytesIO
from pathlib import Path

import pytest

from medallion_assets.contracts.file_options import MIB, Limits
from tests.sources.harness import edited, read, workbook
from tests.sources.parameters import text_only_id

WIDE = [["a", "b", "c"], ["x", "y", "z"]]
LONG = [["a", "b"], ["x" * 200, "y"]]
SHEET = "xl/worksheets/sheet1.xml"

# Prints what came of reading each file, and then the process's peak memory in MiB.
MEASURE = """
import json, re, sys, time
from pathlib import Path
from medallion_assets.contracts.file_options import Limits, ReadingRules
from medallion_assets.sources.files.file_reader import read_file
from medallion_assets.sources.formats import FILE_ADAPTERS
from resources.locations import Location
rules = ReadingRules(columns=json.loads(sys.argv[1]))
for path in map(Path, sys.argv[2:]):
    plan = FILE_ADAPTERS[path.suffix.removeprefix(".")].plan(rules, Limits())
    file = Location.of(path)
    start = time.process_time()
    reading = read_file(plan, file, file.sha256(), "d", Location.of(path.with_suffix(".parquet")))
    print(json.dumps(vars(reading) | {"seconds": time.process_time() - start}))
peak_kib = re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1]
print(int(peak_kib) // 1024)
"""
measurable = pytest.mark.skipif(sys.platform != "linux", reason="reads its peak memory from /proc")


def as_csv(rows):
    return "\n".join(",".join(row) for row in rows).encode()


def measured(columns, paths):
    """Reads the files in a process of their own. Gives each reading, and the peak memory in MiB."""
    command = [sys.executable, "-c", MEASURE, json.dumps(columns), *map(str, paths)]
    done = subprocess.run(command, capture_output=True, check=True, cwd=Path(__file__).parents[2])
    *readings, peak = map(json.loads, done.stdout.splitlines())
    return readings, peak


def write_workbook(path, pieces):
    """A header of `id` and `amt`, and then these pieces of XML."""
    book = BytesIO(workbook(["id", "amt"]))
    with zipfile.ZipFile(book) as source, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as target:
        for name in set(source.namelist()) - {SHEET}:
            target.writestr(name, source.read(name))
        before, tag, after = source.read(SHEET).partition(b"</sheetData>")
        with target.open(SHEET, "w") as sheet:
            sheet.write(before)
            sheet.writelines(pieces)
            sheet.write(tag + after)


@pytest.mark.parametrize(
    ("limit", "value", "content", "format"),
    [
        ("max_columns", 2, as_csv(WIDE), "csv"),
        ("max_columns", 2, workbook(*WIDE), "xlsx"),
        ("max_field_bytes", 100, as_csv(LONG), "csv"),
        ("max_field_bytes", 100, workbook(*LONG), "xlsx"),
        ("max_record_bytes", 100, as_csv(LONG), "csv"),
        ("max_gzip_bytes", 100, gzip.compress(as_csv(LONG)), "csv"),
        ("max_workbook_bytes", 1000, workbook(*WIDE), "xlsx"),
        ("max_shared_text_bytes", 100, workbook(*LONG), "xlsx"),
    ],
    ids=text_only_id,
)
def test_input_past_a_limit_is_refused_by_its_name(limit, value, content, format):
    assert read(content, format).reading.rows == 1
    assert f"limits.{limit}" in read(content, format, limits=Limits(**{limit: value})).rejected


def test_a_field_of_a_megabyte_is_within_the_limits():
    assert read(b"a,b\nx," + b"y" * MIB + b"\nz,w\n")["b"] == ["y" * MIB, "w"]


def test_endless_nesting_in_a_sheet_is_refused():
    book = edited(workbook(["a"]), "</sheetData>", "<a>" * 400_000 + "</sheetData>")
    assert "limit" in read(book, "xlsx").rejected


@measurable
@pytest.mark.process
def test_bombs_are_refused_in_seconds_and_in_little_memory(tmp_path):
    packed_header = gzip.compress(b"id,amt\n")
    (tmp_path / "lines.csv").write_bytes(packed_header + gzip.compress(b"\n" * MIB) * 4096)
    (tmp_path / "rows.csv").write_bytes(packed_header + gzip.compress(b"1,2\n" * MIB) * 1024)
    (tmp_path / "field.csv").write_bytes(b'id,amt\n1,"' + b"x\n" * 32 * MIB)
    (tmp_path / "line.csv").write_bytes(b"x" * 64 * MIB)
    (tmp_path / "columns.csv").write_bytes(b"id,amt\n" + b"1,2\n" * 300 + b"," * 8 * MIB + b"\n")
    write_workbook(tmp_path / "bomb.xlsx", [b" " * MIB] * 256)
    limits = {
        "lines.csv": "max_compression_ratio",
        "rows.csv": "max_compression_ratio",
        "field.csv": "max_record_bytes",
        "line.csv": "max_record_bytes",
        "columns.csv": "max_columns",
        "bomb.xlsx": "max_compression_ratio",
    }
    readings, peak = measured({}, [tmp_path / name for name in limits])
    for limit, reading in zip(limits.values(), readings, strict=True):
        assert limit in reading["rejected"]
        assert reading["seconds"] < 10
    assert peak < 700


@measurable
@pytest.mark.process
def test_a_workbook_of_500_000_rows_loads_in_little_memory(tmp_path):
    row = '<row r="{0}"><c r="A{0}"><v>{0}</v></c><c r="B{0}"><v>0.1</v></c></row>'
    write_workbook(tmp_path / "big.xlsx", (row.format(number).encode() for number in range(2, 500_002)))
    (reading,), peak = measured({"id": "int", "amt": "decimal(18,2)"}, [tmp_path / "big.xlsx"])
    assert (reading["rows"], reading["recount"], reading["sums"]) == (500_000, 500_000, {"amt": "50000.00"})
    assert peak < 500
