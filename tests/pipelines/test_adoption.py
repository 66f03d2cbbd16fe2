"""A dataset that is renamed or moved keeps the deliveries whose files are long gone."""

import shutil

import pytest

from medallion_assets.pipelines.writers import adoption
from resources.errors import RefusedError
from tests.lake import Lake, table
from tests.pipelines.test_deliveries import follow

pytestmark = pytest.mark.spark
OLD = "main.default.old_bronze"


def define(lake, **target):
    contract = {"source_id": "t", "landing_path": "landing/t", "columns": {"n": "int"}}
    lake.write("datasets/t.yaml", {"contract": contract, "target": {"stage": "bronze"} | target})


def load_and_clear(lake):
    lake.land("t/a.csv", "n / 1 / x")
    lake.build()
    (lake.root / "landing/t/a.csv").unlink()
    lake.land("t/b.csv", "n / 2")


def refusal(lake):
    error = next(iter(lake.run().values()))
    assert isinstance(error, RefusedError), error
    return str(error)


def orphan_notes(lake, name):
    notes = [note for measurement in lake.evidence(name).measurements for note in measurement.notes]
    return [note.message for note in notes if note.code == "ORPHANED_TABLE"]


def assert_carried_over(lake, name):
    assert not any("no longer in the project" in line for line in lake.build()[name].warnings)
    assert lake.rows(name, "n") == table("1 / 2")
    assert lake.failures(name) == {"structure.quarantine": 1}
    assert orphan_notes(lake, name) == []


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    lake = Lake(tmp_path_factory.mktemp("loaded"))
    define(lake, dataset_name="old")
    load_and_clear(lake)
    return lake.root


@pytest.fixture
def lake(loaded, tmp_path):
    return Lake(shutil.copytree(loaded, tmp_path / "project"))


def test_a_renamed_dataset_is_refused_until_it_adopts_its_table_even_if_that_is_killed(lake, monkeypatch):
    def killed_before_the_table(source, target):
        if not source.name.endswith("_quarantine"):
            raise SystemExit(137)
        source.move_to(target)

    entries = lake.workspace.ops.tracker.of(OLD)
    define(lake, dataset_name="new", schema="other")
    message = refusal(lake)
    assert OLD in message
    assert "a.csv" in message

    with monkeypatch.context() as patch:
        patch.setattr(adoption, "_move", killed_before_the_table)
        assert lake.assay("files", "adopt", "new", "old", "--reason", "renamed").code == 137
    follow(lake, refusal(lake), "adopt")
    assert_carried_over(lake, "new_bronze")
    assert lake.workspace.ops.tracker.of(OLD) == entries
    assert lake.workspace.ops.audit.of(OLD)[-1].detail.endswith("Reason: why")


def test_a_table_follows_a_new_path_then_a_new_name_at_that_path_and_then_its_first_name(lake):
    for target in ({"dataset_name": "old", "path": "there"}, {"path": "there"}, {"dataset_name": "old"}):
        define(lake, **target)
        follow(lake, refusal(lake), "adopt")
    assert_carried_over(lake, "old_bronze")


def test_a_table_at_a_place_that_nothing_records_is_named_with_from(lake):
    for suffix in ("", "_quarantine"):
        (lake.root / f"lakehouse/main/default/old_bronze{suffix}").rename(lake.root / f"there{suffix}")
    define(lake, dataset_name="new")
    assert "--from" in lake.assay("files", "adopt", "new", "old", "--reason", "renamed").err
    assert lake.assay("files", "adopt", "new", "old", "--from", "there", "--reason", "renamed").code == 0
    assert lake.rows("new_bronze_quarantine", "_raw") == table("x")


def test_a_silver_dataset_that_reads_files_adopts_them_too(lake):
    define(lake, stage="silver", dataset_name="new")
    follow(lake, refusal(lake), "adopt")
    lake.build()
    assert lake.rows("new_silver", "n") == table("1 / 2")


def test_a_dataset_starts_afresh_only_on_a_persons_word_and_its_decisions_say_so(lake):
    define(lake, dataset_name="new")
    follow(lake, refusal(lake), "abandon")
    assert lake.build()["new_bronze"].warnings == []
    assert lake.rows("new_bronze", "n") == table("2")
    (note,) = orphan_notes(lake, "new_bronze")
    assert note.endswith("Reason: why")
    too_late = lake.assay("files", "adopt", "new", "old", "--reason", "after all")
    assert (too_late.code, "can't be joined" in too_late.err) == (2, True)


def test_a_dataset_with_other_columns_is_not_held_up_and_only_tells_of_the_orphan(lake):
    (lake.root / "datasets/t.yaml").unlink()
    lake.bronze("other", {"name": "string"})
    (lake.root / "landing/other").mkdir()
    (warning,) = lake.run()["other_bronze"].warnings
    assert warning.startswith(
        f"{OLD} is no longer in the project, and its table holds 1 delivery with 1 row."
    )
    assert orphan_notes(lake, "other_bronze") == [warning]


def test_a_product_passes_with_all_its_figures_once_its_renamed_source_is_carried_over(passed):
    (passed.root / "landing/t/1.csv").unlink()
    passed.edit("datasets/t_bronze.yaml", "stage: bronze", "stage: bronze\n  dataset_name: u")
    passed.edit("datasets/t_silver.yaml", "default.t_bronze", "default.u_bronze")
    assert passed.assay("register").code == 0
    refused = passed.assay("run")
    assert refused.code == 1
    follow(passed, refused.err, "adopt")
    assert passed.assay("run", "--json").verdicts == {"p": "T2 PASS"}
    assert passed.rows("t_gold", "total") == table("4.00")
