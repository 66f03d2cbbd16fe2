"""`assay maintain` on a project that has passed: what it frees, what it keeps, and what it leaves alone."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from medallion_assets.assurance.recertification import due
from resources.repository import rewriting
from resources.repository.file_history import FileHistory
from tests.lake import delta_table, on_disk, table

pytestmark = pytest.mark.spark

BRONZE = "main.default.t_bronze"
SILVER = "main.default.t_silver"


@pytest.fixture
def any_two_files(monkeypatch):
    """The project's Bronze and its quarantine have two files each."""
    monkeypatch.setattr(rewriting, "_FEWEST_FILES", 2)
    monkeypatch.setattr(rewriting, "_of_like_size", list)


def contents(lake):
    return {file: file.read_bytes() for file in lake.root.rglob("*") if file.is_file()}


def maintained(lake, *options, code=0):
    said = lake.assay("maintain", "--json", *options)
    assert said.code == code, said.out + said.err
    return {each["table"]: each for each in said.json["tables"]}


def keep_versions_for_a_day(lake):
    lake.write("assay.yaml", {"storage": {"keep_versions": "1d"}})
    lake.build()


def test_a_dry_run_gives_the_figures_of_the_real_one_and_the_certificate_stands(
    passed, any_two_files, clock, monkeypatch
):
    passed.write(f"lakehouse/_scratch/{BRONZE}/0/part-0.parquet", b"staged")
    before = contents(passed)
    planned = maintained(passed, "--dry-run")
    assert contents(passed) == before

    with monkeypatch.context() as patch:
        patch.setattr("resources.engine.Engine.spark", property(lambda _: pytest.fail("Spark was started")))
        assert maintained(passed) == planned
    assert planned[BRONZE]["compacted_files"] == 4
    assert planned["left-over files"]["removed_bytes"] == len(b"staged")
    assert len(passed.table("t_bronze").snapshot().files) == 1
    assert passed.rows("t_bronze", "id amt") == table("1,1.50 / 2,2.50")
    assert due(passed.workspace, clock.now()) == {}
    assert {outcome.summary for outcome in passed.build().values()} == {"up to date"}
    assert due(passed.workspace, clock.now()) == {}
    kept = ("reports", "evidence")
    published = {
        file: data for file, data in before.items() if file.relative_to(passed.root).parts[0] in kept
    }
    assert published.items() <= contents(passed).items()


def test_old_versions_go_only_once_their_retention_and_all_that_rests_on_them_are_over(passed, clock):
    certified = [*passed.table("t_gold").snapshot().files]
    keep_versions_for_a_day(passed)
    passed.land("t/3.csv", "id,amt / 3,10")
    passed.build()
    clock.advance(days=2)
    maintained(passed)
    assert all(file.exists() for file in certified)

    passed.assay("certify")
    passed.edit("products/p.yaml", "purpose:", "retention: 1y\npurpose:")
    assert maintained(passed)["main.default.t_gold"]["removed_files"] == 0
    passed.edit("products/p.yaml", "retention: 1y\n", "")
    assert maintained(passed)["main.default.t_gold"]["removed_files"] == len(certified)
    assert not any(file.exists() for file in certified)
    assert passed.rows("t_gold", "total") == table("14.00")
    assert passed.assay("status").code == 0


def test_files_that_changed_since_they_were_measured_are_not_compacted_into_good_standing(
    passed, any_two_files, clock
):
    first, second = map(on_disk, passed.table("t_bronze").snapshot().files)
    first.write_bytes(second.read_bytes())
    done = passed.assay("maintain", "--json").json["tables"][0]
    assert (done["table"], done["compacted_files"]) == (BRONZE, 0)
    assert done["note"] or done["problem"]
    assert set(due(passed.workspace, clock.now())) == {"p"}


def test_a_table_whose_log_has_lost_a_commit_keeps_the_files_of_that_commit(passed, clock):
    snapshot = passed.table("t_bronze").snapshot()
    (passed.folder("t_bronze") / f"_delta_log/{snapshot.number:020}.json").unlink()
    clock.advance(days=2)
    assert maintained(passed, code=1)[BRONZE]["problem"]
    assert all(file.exists() for file in snapshot.files)


@pytest.fixture
def with_vectors(passed):
    """Silver holds a third row, which a deletion vector hides."""
    folder = passed.folder("t_silver")
    engine = passed.workspace.engine
    silver = passed.table("t_silver")
    stamp = silver.snapshot().stamp
    rows = silver.read(silver.snapshot())
    with_a_third = rows.unionAll(rows.limit(1).withColumn("id", rows["id"] + 10)).coalesce(1)
    silver.overwrite(with_a_third, stamp)
    engine.sql(f"ALTER TABLE delta.`{folder}` SET TBLPROPERTIES (delta.enableDeletionVectors = true)")
    engine.sql(f"DELETE FROM delta.`{folder}` WHERE id > 10")
    keep_versions_for_a_day(passed)
    assert passed.assay("certify", "--json").verdicts == {"p": "T2 PASS"}
    return passed


def test_large_deletion_vectors_are_applied_and_their_files_stay_while_a_version_needs_them(
    with_vectors, clock
):
    lake = with_vectors
    (vector,) = lake.folder("t_silver").glob("deletion_vector_*.bin")
    clock.advance(days=2)
    waiting = maintained(lake)[SILVER]
    assert "Spark would cut its log" in waiting["note"]
    assert waiting["removed_files"] and vector.exists()

    clock.advance(days=-2)
    assert maintained(lake)[SILVER]["compacted_files"] == 1
    assert not any(file.deleted_rows for file in FileHistory.of(lake.table("t_silver").snapshot()).live)
    assert lake.rows("t_silver", "id amt") == table("1,1.50 / 2,2.50")
    assert due(lake.workspace, clock.now()) == {}


@pytest.mark.soak
def test_a_compaction_by_spark_that_changes_a_row_fails_the_gate(with_vectors, monkeypatch, clock):
    lake = with_vectors
    honest = rewriting.Rewrite._with_spark

    def doubling(rewrite, engine):

        honest(rewrite, engine)
        (file,) = map(on_disk, lake.table("t_silver").snapshot().files)
        rows = pq.read_table(file)
        amounts = pa.array([amount * 2 for amount in rows["amt"].to_pylist()], rows["amt"].type)
        pq.write_table(rows.set_column(rows.column_names.index("amt"), "amt", amounts), file)

    monkeypatch.setattr(rewriting.Rewrite, "_with_spark", doubling)
    said = lake.assay("maintain")
    assert said.code == 1 and SILVER in said.out
    assert set(due(lake.workspace, clock.now())) == {"p"}


def test_small_files_of_a_table_with_deletion_vectors_are_joined_by_spark(lake):
    engine = lake.workspace.engine
    repository = delta_table(lake.root / "t [1]")
    writer = engine.spark.range(0, 900, numPartitions=9).write.format("delta")
    writer.option("delta.enableDeletionVectors", "true").save(str(repository.location))
    engine.sql(f"DELETE FROM delta.`{repository.location}` WHERE id % 100 = 0")
    before = repository.snapshot()
    rewrite = rewriting.Rewrite.plan(FileHistory.of(before))
    rewrite.carry_out(engine)

    after = repository.snapshot()
    assert (len(rewrite.files), len(after.files), after.pin) == (9, 1, before.pin)
    assert sorted(after.arrow()["id"].to_pylist()) == [each for each in range(900) if each % 100]
