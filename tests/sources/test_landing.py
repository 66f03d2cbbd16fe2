import hashlib
import os
from datetime import date
from pathlib import Path

import pytest

from medallion_assets.contracts.file_options import ReadingRules
from medallion_assets.sources import landing
from medallion_assets.sources.csv.csv_adapter import CsvSourceAdapter
from resources.locations import Location
from tests.sources.harness import MONEY, read_path


@pytest.fixture
def root(tmp_path):
    return tmp_path / "Bank [1] é 50%"


def put(root, *names):
    for name in names:
        (path := root / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"name\n{name}\n")


def found(root, landing_path="in", **rules):
    """The arrivals of a CSV source, by name."""
    suffix_problem = CsvSourceAdapter.suffix_problem
    arrivals = landing.discover(Location.of(root), landing_path, ReadingRules(**rules), suffix_problem)
    return {arrival.name: arrival for arrival in arrivals}


def test_odd_names_are_found_and_read_as_they_are(root):
    names = ["_a.csv", "b1.csv", "b[1].csv", "c d%20.csv", "sub/D.CSV"]
    put(root, *names)
    files = found(root)
    assert list(files) == names
    assert [read_path(Path(str(arrival.file)))["name"][0] for arrival in files.values()] == names
    assert all(file.ready and not file.problem for file in files.values())


@pytest.mark.parametrize(
    ("landing_path", "names"),
    [
        ("in/b[1].csv", ["b[1].csv"]),
        ("in/b?.csv", ["b1.csv"]),
        ("in/**/*.csv", ["b1.csv", "b[1].csv", "x/y.csv"]),
        ("in/**.csv", ["b1.csv", "b[1].csv", "x/y.csv"]),
        ("in/x*", ["x/y.csv"]),
        ("in/x", ["y.csv"]),
        ("in/x/../b?.csv", ["b1.csv"]),
        ("in/*.exp", ["z.exp"]),
        ("in/none.csv", []),
        ("missing", []),
        ("missing/*.csv", []),
    ],
)
def test_the_landing_path_is_a_file_a_glob_or_a_folder(root, landing_path, names):
    put(root, "b1.csv", "b[1].csv", "x/y.csv", "z.exp")
    absolute = str(root / landing_path)
    url = f"{root.as_uri()}/{landing_path}"
    escaped_url = (root / landing_path).as_uri()
    for path in (landing_path, absolute, url, escaped_url):
        assert [name for name, file in found(root, path).items() if not file.problem] == names


def test_links_are_followed_but_not_in_a_circle(root):
    put(root, "a.csv", "../elsewhere/b.csv")
    (root / "in/linked").symlink_to(root / "elsewhere")
    (root / "in/c.csv").symlink_to(root / "elsewhere/b.csv")
    (root / "in/loop").symlink_to(root / "in")
    (root / "in/broken.csv").symlink_to(root / "nothing")
    assert list(found(root)) == ["a.csv", "c.csv", "linked/b.csv"]


@pytest.mark.parametrize(
    ("landing_path", "fixed"),
    [
        ("in/day/*.csv", "/bank/in/day"),
        ("*.csv", "/bank"),
        ("/data/*/a.csv", "/data"),
        ("file:///data/in/*.csv", "/data/in"),
        ("./feed:/in", "/bank/feed:/in"),
    ],
)
def test_the_part_that_must_exist_ends_before_the_first_wildcard(landing_path, fixed):
    assert landing.fixed_part(Location.of("/bank"), landing_path) == Location.of(fixed)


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
    before = landing.sha256(Location.of(path))
    stat = path.stat()
    path.write_bytes(b"id\n2\n")
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert before != landing.sha256(Location.of(path)) == hashlib.sha256(b"id\n2\n").hexdigest()


def test_a_settled_file_is_hashed_once(tmp_path, monkeypatch):
    (path := tmp_path / "day.csv").write_bytes(b"id\n1\n")
    monkeypatch.setattr(landing, "_SETTLED_AFTER_NS", -(10**9))
    first = landing.sha256(Location.of(path))
    monkeypatch.setattr(Location, "sha256", lambda location: "read again")
    assert landing.sha256(Location.of(path)) == first
