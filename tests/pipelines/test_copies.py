"""Copies by Arrow leave the tables that Spark would write."""

import pytest
from deltalake import DeltaTable

from medallion_assets.controls import measurement
from medallion_assets.pipelines.writers import batch, silver_writer
from resources.engine import rows
from resources.repository import copies
from resources.repository.delta import DeltaRepository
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


@pytest.fixture
def spliced(lake, monkeypatch):
    """A table that counts as large, and the list of the versions that Arrow went on from."""
    versions, real = [], DeltaRepository.splice

    def splice(table, snapshot, *more):
        real(table, snapshot, *more)
        versions.append(snapshot.pin.version)

    monkeypatch.setattr(DeltaRepository, "splice", splice)
    monkeypatch.setattr(copies, "_BATCH_ROWS", 7)
    monkeypatch.setattr(silver_writer, "_LARGE", 0)
    monkeypatch.setattr(silver_writer, "_KEYS_PER_FILE", 1)
    monkeypatch.setattr(measurement, "WORTH_CONTINUING", 0)
    lake.bronze("t", COLUMNS, primary_keys=["name", "day", "part"])
    history = {"sequence_by": "seq", "delete_when": "op = 'D'", "first_version_from": "beginning"}
    lake.silver("t", state_model="scd2", derived=DERIVED, **history)
    deliver(lake, 1, range(60))
    return versions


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


def test_every_type_is_copied_unchanged_and_small_files_do_not_pile_up(lake, spliced, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(copies, "_SMALL_FILE", 0)
        deliver(lake, 2, range(0, 70, 3))
    assert len(lake.table("t_silver").snapshot().files) > 1
    deliver(lake, 3, range(0, 70, 2))
    snapshot, merged = lake.table("t_silver").snapshot(), as_each_reader_sees_it(lake)
    assert (spliced, len(snapshot.files), snapshot.rows) == ([0, 1], 1, len(merged[0]))
    lake.build("t_silver", rebuild=True)
    assert as_each_reader_sees_it(lake) == merged


def test_the_gate_sees_a_faulty_copy(lake, spliced, monkeypatch):
    real = copies._batches
    monkeypatch.setattr(copies, "_batches", lambda *given: (part[1:] for part in real(*given)))
    with pytest.raises(AssertionError, match="t_silver"):
        deliver(lake, 2, range(0, 70, 3))
    assert {"movement.content", "movement.balance"} <= lake.failures("t_silver").keys()


def test_a_copy_that_is_not_committed_changes_nothing(lake, spliced, monkeypatch):
    before = as_each_reader_sees_it(lake)
    with monkeypatch.context() as patch, pytest.raises(Exception, match="Another writer"):
        real = DeltaRepository._commit_after

        def overtaken(table, *given, **more):
            table.set_properties({"owner": "someone else"})
            real(table, *given, **more)

        patch.setattr(DeltaRepository, "_commit_after", overtaken)
        deliver(lake, 2, range(0, 70, 3))
    assert as_each_reader_sees_it(lake) == before
    lake.build()
    assert spliced == [1]


def test_spark_does_the_copy_where_a_table_asks_more_of_its_writer(lake, spliced):
    table, keys = lake.table("t_silver"), ["name", "day", "part"]
    assert table.can_splice(table.snapshot(), keys)
    assert not table.can_splice(table.snapshot(), ["ratio"])
    for count in ("8", "1"):
        table.set_properties({"delta.dataSkippingNumIndexedCols": count})
        assert table.can_splice(table.snapshot(), keys) == (count == "1")
    table.overwrite_arrow(table.snapshot().arrow().replace_schema_metadata())
    assert not table.can_splice(table.snapshot(), keys)
    deliver(lake, 2, range(0, 70, 3))
    assert table.can_splice(table.snapshot(), keys)
    DeltaTable(on_disk(table.location)).alter.add_constraint({"known": "op IS NOT NULL"})
    deliver(lake, 3, range(0, 70, 2))
    assert spliced == []
