"""VACUUM and OPTIMIZE change no row, and so change nothing that Assay says or builds."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, Field, write_deltalake

from medallion_assets.assurance.recertification import due
from medallion_assets.contracts.base import digest
from medallion_assets.pipelines import backlog
from medallion_assets.pipelines.kinds import dataset_pipeline
from resources import clock
from resources.ops.tracker import TrackerEntry
from resources.repository import snapshots
from resources.repository.stamps import Pin
from tests.lake import delta_table, table

AS_A_TABLE = {"format": "table", "table_options": {"source_table": "./outside"}, "landing_path": None}


def tables(lake):
    return sorted(log.parent for log in lake.root.glob("lakehouse/**/_delta_log"))


def maintain_with_deltalake(folder):
    DeltaTable(folder).optimize.compact()
    DeltaTable(folder).vacuum(retention_hours=0, enforce_retention_duration=False, dry_run=False)


def maintain_with_spark(lake, folder):
    engine = lake.workspace.engine
    with engine.configured({"spark.databricks.delta.retentionDurationCheck.enabled": "false"}):
        engine.sql(f"OPTIMIZE delta.`{folder}`").collect()
        engine.sql(f"VACUUM delta.`{folder}` RETAIN 0 HOURS").collect()


def commit_nothing(folder):
    """As VACUUM does when it finds nothing to delete."""
    log = folder / f"_delta_log/{DeltaTable(folder).version() + 1:020}.json"
    log.write_text(json.dumps({"commitInfo": {"timestamp": 0, "operation": "VACUUM END"}}) + "\n")


@pytest.mark.spark
@pytest.mark.parametrize("tool", ["deltalake", pytest.param("spark", marks=pytest.mark.soak)])
def test_the_certificate_stands_and_nothing_is_built_again(passed, tool):
    report = (passed.root / "reports/r.xlsx").read_bytes()
    old_files = passed.table("t_bronze").snapshot().files
    for folder in tables(passed):
        if tool == "deltalake":
            maintain_with_deltalake(folder)
            commit_nothing(folder)
        elif folder.name in ("t_bronze", "tracker"):
            maintain_with_spark(passed, folder)
    assert not any(file.exists() for file in old_files)

    assert due(passed.workspace, clock.now()) == {}
    status = passed.assay("status", "--json")
    assert (status.code, status.json["next"]) == (0, None)
    assert {outcome.summary for outcome in passed.build().values()} == {"up to date"}
    assert due(passed.workspace, clock.now()) == {}
    assert backlog.unfinished(passed.workspace) == set()
    assert passed.assay("certify", "--json").verdicts == {"p": "T2 PASS"}
    assert (passed.root / "reports/r.xlsx").read_bytes() == report

    if tool == "deltalake":
        passed.land("t/3.csv", "id,amt / 3,10")
        passed.build()
        assert passed.rows("t_gold", "total") == table("14.00")


@pytest.mark.spark
def test_a_commit_that_only_claims_to_change_no_row_is_found_out(passed):
    folder = passed.folder("t_silver")
    snapshot = passed.table("t_silver").snapshot()
    rows = snapshot.arrow()
    amounts = pa.array([row["amt"] * 2 for row in rows.to_pylist()], rows["amt"].type)
    pq.write_table(rows.set_column(rows.column_names.index("amt"), "amt", amounts), folder / "new.parquet")
    added = {"path": "new.parquet", "size": (folder / "new.parquet").stat().st_size, "partitionValues": {}}
    added |= {"modificationTime": 0, "stats": json.dumps({"numRecords": rows.num_rows})}
    actions = [{"remove": {"path": file.name, "dataChange": False}} for file in snapshot.files]
    actions.append({"add": added | {"dataChange": False}})
    (folder / f"_delta_log/{snapshot.number + 1:020}.json").write_text("\n".join(map(json.dumps, actions)))

    assert "main.default.t_silver" in backlog.unfinished(passed.workspace)
    assert "movement.content" in passed.failures("t_silver")
    assert set(due(passed.workspace, clock.now())) == {"p"}


@pytest.mark.spark
def test_stamps_of_the_first_release_that_name_a_version_after_maintenance_still_fit(passed, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(snapshots, "before_maintenance", lambda table, version: version)
        commit_nothing(passed.folder("t_silver"))
        passed.build("t_gold")
        commit_nothing(passed.folder("t_gold"))
        assert passed.build()["p"].summary == "1 file published"
    snapshots._cached_snapshot.cache_clear()
    commit_nothing(passed.folder("t_gold"))

    assert {outcome.summary for outcome in passed.build().values()} == {"up to date"}
    assert passed.assay("certify", "--json").verdicts == {"p": "T2 PASS"}


@pytest.mark.spark
def test_maintenance_of_a_dead_source_table_copies_nothing_and_leaves_it_stale(lake, clock):
    outside = lake.root / "outside"
    for number in (1, 2):
        write_deltalake(outside, pa.table({"n": [number]}), mode="append")
    lake.bronze("t", {"n": "bigint"}, **AS_A_TABLE)
    lake.build()
    clock.advance(days=8)
    maintain_with_deltalake(outside)
    commit_nothing(outside)
    DeltaTable(outside).alter.set_table_properties({"delta.logRetentionDuration": "interval 1 days"})
    write_deltalake(outside, pa.table({"n": pa.array([], pa.int64())}), mode="append")
    assert lake.build()["t_bronze"].summary == "up to date"
    assert set(lake.failures("t_bronze")) == {"operations.freshness"}

    DeltaTable(outside).delete("n = 1")
    assert lake.build()["t_bronze"].summary == "1 delivery, 1 row loaded"
    assert lake.failures("t_bronze") == {}


def source_table_loaded_at(lake, version):
    """Gives a function that tells whether the source has a state to load."""
    snapshot = delta_table(lake.root / "outside").snapshot()
    pin = Pin(snapshot.pin.id, version)
    lake.bronze("t", {"n": "bigint"}, **AS_A_TABLE)
    entry = TrackerEntry(
        dataset="main.default.t_bronze",
        run_id="r",
        status="loaded",
        file="outside",
        sha256=digest(pin),
        delivery_id="d",
        receipt=json.dumps({"dialect": pin._asdict() | {"files": snapshot.listing}}),
    )
    lake.workspace.ops.tracker.record([entry])
    return lambda: bool(dataset_pipeline(lake.workspace, entry.dataset).scan().pending)


def test_what_the_first_release_loaded_after_maintenance_is_not_loaded_again_but_a_new_column_is(lake):
    outside = lake.root / "outside"
    write_deltalake(outside, pa.table({"n": [1]}))
    commit_nothing(outside)
    has_news = source_table_loaded_at(lake, version=1)
    commit_nothing(outside)
    assert not has_news()
    DeltaTable(outside).alter.add_columns([Field("note", "string")])
    assert has_news()


def test_a_source_whose_log_was_cleaned_up_is_known_by_its_files(lake):
    outside = lake.root / "outside"
    write_deltalake(outside, pa.table({"n": [1]}))
    has_news = source_table_loaded_at(lake, version=0)
    for _ in range(3):
        commit_nothing(outside)
    DeltaTable(outside).create_checkpoint()
    for commit in sorted(outside.glob("_delta_log/*.json"))[:3]:
        commit.unlink()
    assert not has_news()
    write_deltalake(outside, pa.table({"n": [2]}), mode="append")
    assert has_news()
