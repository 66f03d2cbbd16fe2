import json
import pickle
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from medallion_assets.contracts.file_options import Limits, ReadingRules
from medallion_assets.sources.files.file_reader import read_file
from medallion_assets.sources.files.plan import plan_of
from medallion_assets.sources.landing import sha256
from medallion_assets.sources.reading import Reading
from tests.sources.harness import MONEY, read

PLAN = plan_of(ReadingRules(columns={"id": "int", "at": "timestamp", "amt": MONEY}), "csv", Limits())
CONTENT = "id,at,amt\n1,2026-01-31 10:00,2.50\n"


def test_the_output_has_the_contracts_types_and_the_lineage(tmp_path):
    (path := tmp_path / "a.csv").write_text(CONTENT)
    reading = read_file(PLAN, path, sha256(path), "d-7", tmp_path / "new" / "a.parquet")
    table = pq.read_table(tmp_path / "new" / "a.parquet")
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


@pytest.mark.parametrize("now", [CONTENT + "2,2026-01-31,1\n", CONTENT + '2,"half', None])
def test_a_file_that_changed_since_it_was_hashed_is_unsettled(tmp_path, now):
    (path := tmp_path / "a.csv").write_text(CONTENT)
    expected = sha256(path)
    path.write_text(now) if now else path.unlink()
    reading = read_file(PLAN, path, expected, "d", tmp_path / "a.parquet")
    assert reading.unsettled and "changed" in reading.rejected
    assert not (tmp_path / "a.parquet").exists()


def test_a_fault_of_the_machine_is_not_blamed_on_the_file(tmp_path):
    (path := tmp_path / "a.csv").write_text(CONTENT)
    with pytest.raises(OSError, match="under a file"):
        read_file(PLAN, path, sha256(path), "d", path / "under a file" / "a.parquet")


def test_a_worker_reads_csv_without_the_drivers_packages(tmp_path):
    (tmp_path / "a.csv").write_text(CONTENT)
    script = """
import pickle, sys
from pathlib import Path
sys.modules.update(dict.fromkeys(["pydantic", "openpyxl", "resources", "medallion_assets.contracts"]))
from medallion_assets.sources.landing import sha256
assert "pyarrow" not in sys.modules
from medallion_assets.sources.read import read_file
path = Path(sys.argv[1], "a.csv")
print(read_file(pickle.load(sys.stdin.buffer), path, sha256(path), "d", path.with_suffix(".out")).sums["amt"])
"""
    command, repository = [sys.executable, "-c", script, str(tmp_path)], Path(__file__).parents[2]
    done = subprocess.run(command, input=pickle.dumps(PLAN), capture_output=True, cwd=repository)
    assert done.stdout.strip() == b"2.50", done.stderr
