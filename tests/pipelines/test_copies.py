"""Files that Assay commits itself leave the tables that Delta's writer would, for every reader."""

import pytest
from deltalake import DeltaTable

from medallion_assets.controls import measurement
from medallion_assets.pipelines.writers import batch, silver_writer
from resources.engine import rows
from resources.repository import copies, deletion_vectors, file_changes, log_writes
from resources.repository.file_changes import TableFiles
from tests.lake import Lake, on_disk, texts

pytestmark = pytest.mark.spark
COLUMNS = {
    "Name": "string",
    "day": "date",
    "part": "decimal(5,2)",
    "seq": "timestamp",
    "small": "tinyint",
    "wide": "decimal(38,10)",
    "ratio": "double",
    "op": "string",
}
DERIVED = {
    "listed": "array(small, NULL, 1)",
    "paired": "named_struct('fixed', 1, 'at', seq)",
    "mapped": "map('a', wide)",
    "bytes": "CAST(Name AS BINARY)",
}


HISTORY = {"sequence_by": "seq", "delete_when": "op = 'D'", "first_version_from": "beginning"}


@pytest.fixture
def large(lake, monkeypatch):
    """A feed whose Silver tables count as large."""
    monkeypatch.setattr(silver_writer, "WORTH_DELETION_VECTORS", 0)
    monkeypatch.setattr(file_changes, "_WORTH_A_VECTOR", 0)
    monkeypatch.setattr(log_writes, "_COMMITS_PER_CHECKPOINT", 2)
    monkeypatch.setattr(measurement, "WORTH_CONTINUING", 0)
    lake.bronze("t", COLUMNS, primary_keys=["name", "day", "part"])
    lake.silver("t", state_model="scd2", derived=DERIVED, **HISTORY)
    return lake


def reader_features(lake, name):
    return DeltaTable(str(lake.table(name).location)).protocol().reader_features


def deliver(lake, number, keys):
    """Each key shares two of its three parts with others."""
    lines = (
        f"{'éÉ'[k % 2]},{('1582-10-10', '9999-12-31')[k // 2 % 2]},{k // 4}.50,"
        f"2026-01-0{number} 00:00:00.000001,"
        f"{k if k % 5 else ''},{10**24 + number}.0000000001,{k / 7},{'D' if k % 9 == number else 'U'}"
        for k in keys
    )
    lake.land(f"t/{number}.csv", " / ".join([",".join(COLUMNS), *lines]))
    lake.build()


def as_each_reader_sees_it(lake, name="t_silver"):
    frame = lake.workspace.engine.spark.read.format("delta").load(str(lake.folder(name)))
    frame = frame.drop("_run_id", "_ingested_at", "_source_system")
    return texts(row.values() for row in rows(frame)), lake.rows(name, " ".join(frame.columns))


def test_files_that_load_whole_are_copied_into_bronze(tmp_path, monkeypatch):
    lake, header = Lake(tmp_path / "odd [1]"), ",".join(COLUMNS)
    row = f"é,0001-01-01,1.50,9999-12-31 23:59:59.999999,-128,{10**24}.0000000001,0.1,"
    monkeypatch.setattr(copies, "_GROUPS_PER_FILE", 1)
    for name in ("copied", "written"):
        lake.bronze(name, COLUMNS, landing_path="landing/t", as_of={"format": "yyyy-MM-dd"})
    for day, lines in enumerate([[row, f"b{row}"], [f"c{row}"], [row, f"{row},too,long"], [f"d{row}"]], 1):
        lake.land(f"t/2026-01-0{day}.csv", " / ".join([header, *lines]))
        for name, worth in (("copied", 1), ("written", 9)) if day > 1 else ():
            monkeypatch.setattr(batch, "_WORTH_A_COPY", worth)
            lake.build(name)
    copied, written = (lake.table(f"{name}_bronze").snapshot() for name in ("copied", "written"))
    by_spark = sorted(file.name.endswith(".snappy.parquet") for file in copied.files)
    assert (by_spark, copied.rows) == ([False, False, False, True], 5)
    for fact in ("schema_json", "properties", "sequence"):
        assert getattr(copied, fact) == getattr(written, fact)
    assert as_each_reader_sees_it(lake, "copied_bronze") == as_each_reader_sees_it(lake, "written_bronze")
    assert len(lake.rows("copied_bronze_quarantine", "_source_row")) == 1

    real = copies.ParquetCopy._rows
    monkeypatch.setattr(copies.ParquetCopy, "_rows", lambda *given: real(*given).take([0, 0]))
    monkeypatch.setattr(batch, "_WORTH_A_COPY", 1)
    lake.land("t/2026-01-05.csv", f"{header} / e{row} / f{row}")
    lake.run("copied")
    assert "movement.content" in lake.failures("copied_bronze")


def test_hidden_rows_rewritten_files_and_sparks_merge_give_one_table(large, monkeypatch):
    lake = large
    deliver(lake, 1, range(60))
    monkeypatch.setattr(silver_writer, "WORTH_DELETION_VECTORS", 100)
    for name in ("small", "checked"):
        lake.silver(name, "t", state_model="scd2", derived=DERIVED, **HISTORY)
    lake.build()
    DeltaTable(on_disk(lake.table("checked_silver").location)).alter.add_constraint(
        {"known": "op IS NOT NULL"}
    )
    first_files = set(lake.table("t_silver").snapshot().files)
    deliver(lake, 2, range(0, 70, 7))
    deliver(lake, 3, range(0, 70, 10))

    hiding = lake.table("t_silver").snapshot()
    merged = as_each_reader_sees_it(lake)
    assert first_files < set(hiding.files) and hiding.rows == len(merged[0])
    assert list(lake.folder("t_silver").glob("_delta_log/*.checkpoint.parquet"))
    assert (
        merged
        == as_each_reader_sees_it(lake, "small_silver")
        == as_each_reader_sees_it(lake, "checked_silver")
    )
    assert [reader_features(lake, name) for name in ("t_silver", "small_silver")] == [
        ["deletionVectors"],
        None,
    ]
    assert next(iter(DeltaTable(lake.folder("checked_silver")).history(1)))["engineInfo"].startswith(
        "Apache-Spark"
    )
    lake.build("t_silver", rebuild=True)
    assert as_each_reader_sees_it(lake) == merged

    # A table that exists gets the newer protocol only when the project asks.
    monkeypatch.setattr(silver_writer, "WORTH_DELETION_VECTORS", 0)
    lake.build("small_silver", rebuild=True)
    assert reader_features(lake, "small_silver") is None
    lake.write("assay.yaml", {"storage": {"deletion_vectors": True}})
    lake.build("small_silver")
    assert reader_features(lake, "small_silver") == ["deletionVectors"]


def test_an_overtaken_merge_changes_nothing_and_the_gate_sees_a_faulty_vector(large, monkeypatch):
    lake = large
    deliver(lake, 1, range(60))
    before = as_each_reader_sees_it(lake)
    with monkeypatch.context() as patch, pytest.raises(Exception, match="Another writer"):
        real = TableFiles.commit

        def overtaken(*given):
            lake.table("t_silver").set_properties({"owner": "someone else"})
            real(*given)

        patch.setattr(TableFiles, "commit", overtaken)
        deliver(lake, 2, range(0, 70, 7))
    assert as_each_reader_sees_it(lake) == before

    write = deletion_vectors.write_vectors
    monkeypatch.setattr(
        deletion_vectors,
        "write_vectors",
        lambda table, hidden: write(table, {file: rows[1:] for file, rows in hidden.items()}),
    )
    lake.run()
    assert {"movement.content", "movement.balance"} <= lake.failures("t_silver").keys()
