"""A new process takes the hashes of landing files from disk, and still notices each change."""

import hashlib
import os
import time
from dataclasses import replace

import pytest

from medallion_assets.sources import stored_hashes
from medallion_assets.sources.scan import SourceScan
from resources.locations import Location


@pytest.fixture
def landed(lake, monkeypatch):
    monkeypatch.setattr(stored_hashes, "_SETTLED_AFTER_NS", 0)
    lake.bronze("t", {"n": "int"})
    file = lake.land("t/a.csv", "n / 1")
    time.sleep(0.02)  # So that the next write gets another change time.
    return file


def seen(workspace):
    (arrival,) = SourceScan(workspace, workspace.project.dataset("t_bronze")).arrivals
    return arrival.sha256


def true_hash(file):
    return hashlib.sha256(file.read_bytes()).hexdigest()


def test_an_unchanged_file_is_not_read_again(lake, landed, monkeypatch):
    seen(lake.workspace)
    monkeypatch.setattr(Location, "sha256", lambda _: pytest.fail("It was read"))
    assert seen(lake.workspace) == true_hash(landed)


def test_a_file_that_is_written_again_with_its_size_and_time_is_noticed(lake, landed):
    before = seen(lake.workspace)
    times = landed.stat()
    landed.write_text("n\n2\n")
    os.utime(landed, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert seen(lake.workspace) == true_hash(landed) != before


def test_a_hash_that_was_damaged_on_disk_is_not_believed(lake, landed):
    lake.edit(".assay/landing_hashes/main.default.t_bronze.json", seen(lake.workspace), "0" * 64)
    assert seen(lake.workspace) == true_hash(landed)


def test_nothing_is_kept_of_a_file_that_has_just_landed_or_by_a_reader(lake, landed, monkeypatch):
    seen(replace(lake.workspace, read_only=True))
    monkeypatch.setattr(stored_hashes, "_SETTLED_AFTER_NS", 10**12)
    assert seen(lake.workspace) == true_hash(landed)
    assert not (lake.root / ".assay").exists()


def test_maintenance_finds_a_change_that_no_time_stamp_shows(lake, landed, monkeypatch):
    info = Location.of(landed).info()
    honest = Location.info
    monkeypatch.setattr(Location, "info", lambda file: info if file.name == landed.name else honest(file))
    seen(lake.workspace)
    landed.write_text("n\n2\n")
    assert lake.assay("maintain").code == 0
    assert seen(lake.workspace) == true_hash(landed)
