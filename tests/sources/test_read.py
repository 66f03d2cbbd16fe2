import json
import pickle
import site
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from medallion_assets.contracts.file_options import Limits, ReadingRules
from medallion_assets.sources.csv.csv_adapter import CsvSourceAdapter
from medallion_assets.sources.files.file_reader import read_file
from medallion_assets.sources.reading import Reading
from medallion_assets.sources.worker_code import WORKER_MODULES
from resources.locations import Location
from resources.shipping import write_archive
from tests.sources.harness import MONEY, read

PLAN = CsvSourceAdapter.plan(ReadingRules(columns={"id": "int", "at": "timestamp", "amt": MONEY}), Limits())
CONTENT = "id,at,amt\n1,2026-01-31 10:00,2.50\n"

# Reads the job on its standard input as a worker would, and prints the sum and where its code came from.
WORKER = """
import pickle, sys
sys.path[:0] = sys.argv[1:]
sys.modules.update(dict.fromkeys(["pydantic", "sqlglot", "yaml", "openpyxl", "filelock", "deltalake"]))
from medallion_assets.sources.files import file_reader
print(file_reader.read_file(*pickle.load(sys.stdin.buffer)).sums["amt"])
print(file_reader.__file__)
"""


@pytest.fixture
def file(tmp_path):
    location = Location.of(tmp_path / "a.csv")
    location.replace(CONTENT.encode())
    return location


def test_the_output_has_the_contracts_types_and_the_lineage(file):
    out = file.parent / "new" / "a.parquet"
    reading = read_file(PLAN, file, file.sha256(), "d-7", out)
    table = pq.read_table(str(out))
    assert table.column_names == ["id", "at", "amt", "_delivery_id", "_source_row", "_raw", "_reasons"]
    assert list(map(str, table.schema.types[:3])) == ["int32", "timestamp[us, tz=UTC]", "decimal128(18, 2)"]
    assert table["_delivery_id"].to_pylist() == ["d-7"]
    assert Reading(**json.loads(json.dumps(asdict(reading)))) == reading


def test_the_dialect_records_what_was_detected():
    dialect = read(
        "Title\nd;x\n13.01.2026;2,5é\n14.01.2026;2,5\n".encode("cp1252"), columns={"d": "date", "x": MONEY}
    )
    expected = {"encoding": "cp1252", "delimiter": ";", "header_row": 2, "decimal": {"x": ","}}
    assert dialect.reading.dialect.items() >= (expected | {"date_order": {"d": "day_first"}}).items()


@pytest.mark.parametrize("later_content", [CONTENT + "2,2026-01-31,1\n", CONTENT + '2,"half', None])
def test_a_file_that_changed_since_it_was_hashed_is_unsettled(file, later_content):
    expected = file.sha256()
    if later_content:
        file.replace(later_content.encode())
    else:
        file.remove()
    out = file.parent / "a.parquet"
    reading = read_file(PLAN, file, expected, "d", out)
    assert reading.unsettled and "changed" in reading.rejected
    assert not out.exists()


def test_a_fault_of_the_machine_is_not_blamed_on_the_file(file):
    with pytest.raises(OSError, match="under a file"):
        read_file(PLAN, file, file.sha256(), "d", file / "under a file" / "a.parquet")


def assert_a_worker_reads(file, assay_code):
    """The worker has only `assay_code` and the libraries: -S skips the .pth file that names the checkout."""
    job = (PLAN, file, file.sha256(), "d", file.parent / "a.parquet")
    command = [sys.executable, "-I", "-S", "-c", WORKER, str(assay_code), *site.getsitepackages()]
    done = subprocess.run(command, input=pickle.dumps(job), capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    total, reader_file = done.stdout.decode().splitlines()
    assert total == "2.50"
    assert Path(reader_file).is_relative_to(assay_code)


def test_an_executor_reads_csv_from_just_the_shipped_archive(file, tmp_path):
    archive = tmp_path / "assay.zip"
    with archive.open("wb") as target:
        write_archive(target, WORKER_MODULES)
    assert_a_worker_reads(file, archive)


def test_a_local_worker_reads_csv_without_the_drivers_libraries(file):
    assert_a_worker_reads(file, Path(__file__).parents[2])
