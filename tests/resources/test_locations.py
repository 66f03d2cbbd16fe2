import os
import pickle
import threading
from pathlib import Path

import pytest

from resources.errors import UsageError
from resources.locations import Location


@pytest.fixture
def folder(tmp_path):
    return Location.of(tmp_path)


@pytest.mark.parametrize(
    ("address", "path"),
    [
        ("/data/lake", "/data/lake"),
        ("file:///data/my%20lake", "/data/my lake"),
        ("FILE://localhost/data", "/data"),
        ("file:/data", "/data"),
        ("file:///data/day?.csv", "/data/day?.csv"),
        ("lake", "/project/lake"),
        ("50% #1", "/project/50% #1"),
        ("a%20b", "/project/a%20b"),
        ("run:1", "/project/run:1"),
        ("./s3:/bucket", "/project/s3:/bucket"),
        ("s3://bucket/a b/50%41//x/../y/", "s3://bucket/a b/50%41/y"),
        ("S3A://bucket", "s3://bucket"),
        ("landing/s3://bucket", "/project/landing/s3:/bucket"),
    ],
)
def test_an_address_is_a_path_or_a_file_url(address, path):
    assert str(Location.of("/project").locate(address)) == path


@pytest.mark.parametrize(
    "address",
    [
        "abfss://c@a/x",
        "gs://b",
        "https://a/x",
        "hdfs:/x",
        "dbfs:/mnt/x",
        Path("gs://b/x"),
    ],
)
def test_any_other_scheme_is_refused(address):
    with pytest.raises(UsageError, match="local folders and on S3"):
        Location.of(address)


def test_a_file_url_with_a_host_is_refused_rather_than_read_as_another_folder():
    with pytest.raises(UsageError, match="three slashes"):
        Location.of("file://data/lake")


def test_a_location_comes_back_from_its_url_and_from_an_executor(folder):
    odd = folder / "Bank [1] é 50% #?"

    assert Location.of(odd.url) == pickle.loads(pickle.dumps(odd)) == odd


def test_a_folder_that_is_not_there_holds_nothing(folder):
    assert (folder / "absent").names() == []


def test_a_walk_skips_hidden_folders_and_ends_at_a_link_back(folder, tmp_path):
    for name in ("a", "deep/b", ".git/c"):
        (folder / name).replace(b"")
    (tmp_path / "deep/loop").symlink_to(tmp_path)

    assert sorted(file.relative_to(folder) for file in folder.walk()) == ["a", "deep/b"]


def test_a_replacement_that_fails_leaves_the_old_content_and_no_draft(folder):
    file = folder / "report"
    file.replace(b"old")

    with pytest.raises(OSError, match="full"), file.replacing() as draft:
        draft.append(b"half")
        raise OSError("full")

    assert (file.read_bytes(), folder.names()) == (b"old", ["report"])


def test_what_is_written_once_is_read_only_and_is_mended_but_never_written_twice(folder, tmp_path):
    file, path = folder / "ab/hash", tmp_path / "ab/hash"
    file.write_once(b"evidence")
    first = file.info()
    file.write_once(b"evidence")
    assert (file.info(), path.stat().st_mode & 0o222) == (first, 0)

    path.chmod(0o644)
    path.write_bytes(b"damaged")
    file.write_once(b"evidence")
    assert file.read_bytes() == b"evidence"


def test_a_rewrite_shows_even_if_size_and_modification_time_are_put_back(folder, tmp_path):
    file = folder / "a.csv"
    file.replace(b"1")
    before = file.info()
    file.replace(b"2")
    os.utime(tmp_path / "a.csv", ns=(before.modified_ns, before.modified_ns))

    assert file.info() != before


def test_a_lock_can_be_taken_again_by_its_holder_and_makes_others_wait(folder):
    lock, order = folder / "locks/t.lock", []

    def other():
        with lock.lock():
            order.append("other")

    waiting = threading.Thread(target=other)
    with lock.lock(), lock.lock():
        waiting.start()
        waiting.join(0.2)
        order.append("holder")
    waiting.join()

    assert order == ["holder", "other"]
