import hashlib
import os
from datetime import date

import pytest

from medallion_assets.contracts.file_options import ReadingRules
from medallion_assets.sources import landing
from tests.sources.harness import MONEY, read_path


@pytest.fixture
def root(tmp_path):
    return tmp_path / "Bank [1] é 50%"


def put(root, *names):
    for name in names:
        (path := root / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"name\n{name}\n")


def found(root, landing_path="in", **rules):
    return {file.name: file for file in landing.discover(root, landing_path, ReadingRules(**rules), "csv")}


def test_odd_names_are_found_and_read_as_they_are(root):
    names = ["_a.csv", "b1.csv", "b[1].csv", "c d%20.csv", "sub/D.CSV"]
    put(root, *names)
    files = found(root)
    assert list(files) == names
    assert [read_path(file.path)["name"][0] for file in files.values()] == names
    assert all(file.ready and not file.problem for file in files.values())


@pytest.mark.parametrize(
    ("landing_path", "names"),
    [
        ("in/b[1].csv", ["b[1].csv"]),
        ("in/b?.csv", ["b1.csv"]),
        ("in/**/*.csv", ["b1.csv", "b[1].csv", "x/y.csv"]),
        ("in/*.exp", ["z.exp"]),
        ("in/none.csv", []),
        ("missing", []),
        ("missing/*.csv", []),
    ],
)
def test_the_landing_path_is_a_file_a_glob_or_a_folder(root, landing_path, names):
    put(root, "b1.csv", "b[1].csv", "x/y.csv", "z.exp")
    for path in (landing_path, str(root / landing_path)):
        assert [name for name, file in found(root, path).items() if not file.problem] == names


def test_harmless_files_are_passed_over_and_strays_are_reported(root):
    put(root, ".gitkeep", "README.txt", "~$a.csv", ".old/a.csv", "a.csv.part", "a.csv.gz", "b.xlsx")
    files = found(root)
    assert list(files) == ["a.csv.gz", "b.xlsx"]
    assert files["a.csv.gz"].problem is None and ".csv" in files["b.xlsx"].problem


@pytest.mark.parametrize(
    ("as_of", "name", "day"),
    [
        ({"pattern": r"(\d{8})"}, "a_20260131.csv", date(2026, 1, 31)),
        ({"format": "dd-MMM-yyyy"}, "a 31-Jan-2026.csv", date(2026, 1, 31)),
        ({"format": "yyyy/MM/dd"}, "2026/01/31/a.csv", date(2026, 1, 31)),
        ({}, "a_20260231.csv", None),
        ({}, "a_20260101_20260131.csv", None),
        ({}, "a.csv", None),
    ],
)
def test_the_business_date_comes_from_the_name_or_is_a_problem(root, as_of, name, day):
    put(root, name)
    file = found(root, as_of=as_of)[name]
    assert (file.business_date, bool(file.problem)) == (day, day is None)


@pytest.mark.parametrize(
    ("template", "marker"),
    [(".done", "a.csv.done"), (".done", "a.done"), ("OK_{stem}.txt", "OK_a.txt"), ("_SUCCESS", "_SUCCESS")],
)
def test_a_half_written_file_is_not_ready_until_its_marker_comes(root, template, marker):
    put(root, "a.csv")
    (path := root / "in/a.csv").write_text("id,amt\n1,10.00\n2,2")
    assert not found(root, ready_marker=template)["a.csv"].ready
    path.write_text(path.read_text() + "50.00\n3,1.00\n")
    put(root, marker)
    assert [file.ready for file in found(root, ready_marker=template).values()] == [True]
    assert read_path(path, columns={"id": "int", "amt": MONEY}).reading.sums == {"amt": "261.00"}


def test_a_file_waits_for_its_sidecar(root):
    put(root, "a.csv", "a.ctl", "b.csv", "early.ctl")
    files = found(root, control_totals={"sidecar": ".ctl", "row_count": 1})
    assert {name: file.ready for name, file in files.items()} == {"a.csv": True, "b.csv": False}


def test_other_content_with_the_same_size_and_time_stamp_is_noticed(tmp_path):
    (path := tmp_path / "day.csv").write_bytes(b"id\n1\n")
    before, stat = landing.sha256(path), path.stat()
    path.write_bytes(b"id\n2\n")
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert before != landing.sha256(path) == hashlib.sha256(b"id\n2\n").hexdigest()


def test_a_settled_file_is_hashed_once(tmp_path, monkeypatch):
    (path := tmp_path / "day.csv").write_bytes(b"id\n1\n")
    monkeypatch.setattr(landing, "_SETTLED_AFTER_NS", -(10**9))
    first = landing.sha256(path)
    monkeypatch.setattr(landing, "fresh_sha256", lambda path: "read again")
    assert landing.sha256(path) == first
