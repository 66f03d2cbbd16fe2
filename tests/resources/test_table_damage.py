"""A damaged log is named, and Assay's stamp and number outlive what Delta forgets. None of it needs Spark."""

import shutil
import zlib

import pyarrow as pa
import pytest
from deltalake import DeltaTable

from resources.repository import salvage
from resources.repository.damage import DamagedTableError, LogListing
from resources.repository.stamps import APP_ID, Stamp
from tests import harm
from tests.lake import delta_table

STAMP = Stamp("run", "definition", note="load 2")


@pytest.fixture
def folder(tmp_path):
    """Three rows, two stamped commits and a checkpoint in between. This process has not opened the copy."""
    table = delta_table(tmp_path / "first")
    table.append_arrow(pa.table({"n": [1]}))
    table.commit_stamp(table.snapshot(), Stamp("run", "definition", note="load 1"))
    harm.checkpoint(tmp_path / "first")
    table.append_arrow(pa.table({"n": [2]}))
    table.commit_stamp(table.snapshot(), STAMP)
    table.snapshot().keep_stamp()
    table.append_arrow(pa.table({"n": [3]}))
    return shutil.copytree(tmp_path / "first", tmp_path / "t")


@pytest.mark.parametrize("damage", [harm.delete, harm.empty, harm.cut_short])
@pytest.mark.parametrize("name", ["3.json", "4.json", "2.checkpoint.parquet"])
def test_a_damaged_file_of_the_log_is_named(folder, name, damage):
    [file] = (folder / "_delta_log").glob(f"*{name}")
    damage(file)
    with pytest.raises(DamagedTableError, match=file.name):
        delta_table(folder).snapshot()


@pytest.mark.parametrize("damage", [harm.delete, harm.empty, harm.cut_short, harm.scramble])
def test_a_damaged_data_file_is_named(folder, damage):
    file = harm.data_files(folder)[1]
    damage(file)
    with pytest.raises(DamagedTableError, match=file.name):
        delta_table(folder).snapshot().arrow()


def test_a_commit_that_is_cut_at_the_end_of_a_line_shows_by_the_checksums_that_spark_left(folder):
    file = harm.commits(folder)[-1]
    content = file.read_bytes()
    sums = [zlib.crc32(content[start : start + 512]).to_bytes(4) for start in range(0, len(content), 512)]
    file.with_name(f".{file.name}.crc").write_bytes(b"".join([b"crc\0", (512).to_bytes(4), *sums]))
    assert LogListing(delta_table(folder).location).damage() == []
    harm.keep_first_line(file)
    assert [each.file.name for each in LogListing(delta_table(folder).location).damage()] == [file.name]


def test_a_commit_before_the_checkpoint_is_not_needed(folder):
    harm.cut_short(harm.commits(folder)[1])
    table = delta_table(folder)
    assert (table.snapshot().rows, LogListing(table.location).damage()) == (3, [])
    assert [each.file.name for each in LogListing(table.location).older_damage()] == [f"{1:020}.json"]


@pytest.mark.parametrize("is_log_whole", [True, False])
def test_a_checkpoint_is_dropped_only_where_the_commits_say_the_same(folder, is_log_whole):
    [file] = (folder / "_delta_log").glob("*.checkpoint.parquet")
    harm.cut_short(file)
    if not is_log_whole:
        harm.commits(folder)[0].unlink()
    table = delta_table(folder)
    salvage.drop_damaged_checkpoints(table.location)
    assert file.exists() is not is_log_whole
    if is_log_whole:
        assert (table.snapshot().rows, table.snapshot().sequence) == (3, 2)


@pytest.mark.parametrize(
    "losses", [[harm.clean_log], [harm.expire_transactions], [harm.expire_transactions, harm.clean_log]]
)
def test_the_stamp_and_its_number_outlive_the_log(folder, losses):
    for lose in losses:
        lose(folder)
    if harm.expire_transactions in losses:
        harm.checkpoint(folder)
        assert DeltaTable(str(folder)).transaction_version(APP_ID) is None
    snapshot = delta_table(folder).snapshot()
    assert (snapshot.sequence, snapshot.stamp, snapshot.own_commit.version) == (2, STAMP, 4)


def test_a_kept_stamp_that_a_later_commit_has_outdated_is_not_believed(folder):
    table = delta_table(folder)
    table.commit_stamp(table.snapshot(), Stamp("killed before its stamp was kept", "definition"))
    table.append_arrow(pa.table({"n": [4]}))
    harm.clean_log(folder)
    snapshot = delta_table(shutil.copytree(folder, folder.parent / "again")).snapshot()
    assert (snapshot.sequence, snapshot.stamp) == (3, None)
