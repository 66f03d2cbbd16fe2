"""Compaction keeps each row or commits nothing, and only files that no kept version needs are removed."""

import os
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from resources.errors import DataError
from resources.repository import rewriting
from resources.repository.file_history import FileHistory
from resources.repository.rewriting import Rewrite
from resources.repository.vacuum import expired_files
from tests.lake import delta_table, on_disk

NOW = datetime.now(UTC)


def awkward_rows(number):
    return pa.table(
        {
            "n": [number, None],
            "ratio": [float("nan"), -0.0],
            "amount": pa.array([Decimal("0.10"), None], pa.decimal128(18, 2)),
            "day": [date(1, 1, 1), date(9999, 12, 31)],
            "at": pa.array([datetime(9999, 12, 31, tzinfo=UTC), None], pa.timestamp("us", "UTC")),
            "nested": [{"text": "é", "value": float("nan")}, None],
        }
    )


def rows_of(table):
    return sorted(map(repr, table.snapshot().arrow().to_pylist()))


def compact(table):
    rewrite = Rewrite.plan(FileHistory.of(table.snapshot()))
    rewrite.carry_out(table.engine)
    return len(rewrite.files)


@pytest.fixture
def scattered(tmp_path):
    table = delta_table(tmp_path / "Bank [1] é")
    for number in range(8):
        table.append_arrow(awkward_rows(number), {"delta.appendOnly": "true"})
    return table


def test_small_files_become_one_with_the_same_rows_and_pin(scattered):
    before = (rows_of(scattered), scattered.snapshot().pin)
    assert compact(scattered) == 8
    assert len(scattered.snapshot().files) == 1
    assert (rows_of(scattered), scattered.snapshot().pin) == before
    assert compact(scattered) == 0


def test_files_from_before_a_new_column_are_joined_among_themselves(tmp_path):
    for number in range(16):
        columns = {"n": [number]} if number < 8 else {"n": [number], "added": ["x"]}
        write_deltalake(tmp_path, pa.table(columns), mode="append", schema_mode="merge")
    table = delta_table(tmp_path)
    before = rows_of(table)
    assert compact(table) == 16
    assert (len(table.snapshot().files), rows_of(table)) == (2, before)


def test_a_file_that_outweighs_the_new_ones_is_not_written_again(tmp_path):
    table = delta_table(tmp_path)
    table.append_arrow(pa.table({"n": range(50_000)}))
    (large,) = table.snapshot().files
    for number in range(8):
        table.append_arrow(pa.table({"n": [number]}))
    assert compact(table) == 8
    assert large in table.snapshot().files


FAULTS = {
    "loses a row": lambda rows: rows.slice(1),
    "doubles a row": lambda rows: rows.take([0, 0]),
    "changes a cent": lambda rows: rows.set_column(
        2, "amount", pa.array([Decimal("0.11"), None], rows["amount"].type)
    ),
    "turns NaN into NULL": lambda rows: rows.set_column(1, "ratio", [[None, -0.0]]),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_compaction_is_caught_before_its_commit(scattered, monkeypatch, fault):
    before = sorted(scattered.location.walk())
    honest = rewriting._rows_of
    monkeypatch.setattr(rewriting, "_rows_of", lambda *arguments: FAULTS[fault](honest(*arguments)))
    with pytest.raises(DataError, match="did not hold the rows"):
        compact(scattered)
    assert sorted(scattered.location.walk()) == before


def test_a_compaction_gives_way_to_another_writer(scattered):
    rewrite = Rewrite.plan(FileHistory.of(scattered.snapshot()))
    scattered.set_properties({"delta.appendOnly": "false"})
    scattered.overwrite_arrow(awkward_rows(99))
    with pytest.raises(DataError, match="could not be committed"):
        rewrite.carry_out(scattered.engine)
    assert scattered.snapshot().rows == 2


def test_a_compaction_that_stops_before_its_commit_leaves_only_a_file_to_remove(scattered, monkeypatch):
    def stop(*arguments, **options):
        raise KeyboardInterrupt

    before = (rows_of(scattered), scattered.snapshot().files)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(DeltaTable, "create_write_transaction", stop)
        compact(scattered)
    assert (rows_of(scattered), scattered.snapshot().files) == before
    history = FileHistory.of(scattered.snapshot())
    (left_over,) = expired_files(history, now=NOW + timedelta(days=2), retention=timedelta(days=3660))
    assert left_over not in before[1]
    assert compact(scattered) == 8


def test_a_corrupt_file_is_named(scattered):
    file = on_disk(scattered.snapshot().files[3])
    file.write_bytes(b"no Parquet")
    with pytest.raises(DataError, match=file.name):
        compact(scattered)


def backdate(file, days):
    moment = (NOW - timedelta(days=days)).timestamp()
    os.utime(file, (moment, moment))


@pytest.fixture
def overwritten(tmp_path):
    """Versions 1 to 4 are 40, 30, 20 and 10 days old. Gives the table and the file of each."""
    table = delta_table(tmp_path)
    files = {}
    for version in (1, 2, 3, 4):
        table.overwrite_arrow(pa.table({"n": [version]}))
        (files[version],) = table.snapshot().files
        if version == 3:
            DeltaTable(tmp_path).create_checkpoint()
        backdate(on_disk(files[version]), 50 - 10 * version)
    for version in range(5):
        backdate(tmp_path / f"_delta_log/{version:020}.json", 50 - 10 * version)
    return table, files


def expired(table, days, needed=()):
    history = FileHistory.of(table.snapshot())
    return set(expired_files(history, now=NOW, retention=timedelta(days=days), needed=needed))


@pytest.mark.parametrize(
    ("days", "needed", "gone"), [(35, (), ()), (25, (), (1,)), (1, (), (1, 2, 3)), (1, (2,), (1, 3))]
)
def test_a_version_stays_while_it_is_needed_or_was_the_latest_within_the_retention(
    overwritten, days, needed, gone
):
    table, files = overwritten
    assert expired(table, days, needed) == {files[version] for version in gone}


def test_files_from_before_the_start_of_the_log_stay_until_that_start_is_past_the_retention(overwritten):
    table, files = overwritten
    for version in range(3):
        on_disk(table.location / f"_delta_log/{version:020}.json").unlink()
    assert expired(table, 25) == set()
    assert expired(table, 15) == {files[1], files[2]}
    assert expired(table, 15, needed=[2]) == set()


def test_uncommitted_files_go_after_a_day_and_those_of_others_never(overwritten):
    table, _ = overwritten
    folder = on_disk(table.location)
    write_deltalake(folder / "ab", pa.table({"n": [1]}))
    left_over = ["part-old.parquet", f".{'0' * 32}.tmp"]
    for name in (*left_over, "notes.txt", "export.parquet", "part-new.parquet"):
        (folder / name).write_bytes(b"x")
        backdate(folder / name, 0.5 if "new" in name else 2)
    for file in folder.glob("ab/*.parquet"):
        backdate(file, 2)
    assert {file.name for file in expired(table, 3660)} == set(left_over)
