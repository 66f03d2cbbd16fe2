"""A location in a real S3 store does what one on a disk does, also when connections drop."""

import itertools
import pickle
import random

import pytest

from resources.errors import UnavailableError
from resources.locations import Location
from tests.minio import AFTER, BEFORE, MIDWAY, SECRET
from tests.processes import free_port

pytestmark = pytest.mark.process
NAMES = ["a.csv", "empty.done", "Bank [1] é 50%/a#b?c+d %41.csv", "x/b.csv", "x/y/c.txt", ".git/d.csv"]


@pytest.fixture
def both(bucket, tmp_path):
    folders = [Location.of(tmp_path), Location.of(f"{bucket}/in here")]
    for folder, name in itertools.product(folders, NAMES):
        (folder / name).replace(b"" if "empty" in name else name.encode())
    return folders


def answers(folder):
    def relative(files):
        return sorted(file.relative_to(folder) for file in files)

    places = [folder / name for name in (*NAMES, "x", "x/y", "absent", "x/b", "absent/deeper")]
    patterns = ["*", "*.csv", "*/*.csv", "**/*.csv", "x/**/*", "[ax]*", "absent/*", "x/y/c.txt"]
    return (
        sorted(folder.names()),
        relative(folder.walk()),
        [relative(folder.glob(pattern)) for pattern in patterns],
        [(place.exists(), place.is_file(), place.is_folder()) for place in places],
        [(file.read_bytes(), file.sha256(), file.info().size) for file in places[: len(NAMES)]],
    )


@pytest.mark.parametrize("view", [lambda folder: folder, Location.as_listed, Location.as_of_late])
def test_a_bucket_answers_as_a_disk_does(both, view):
    on_disk, in_s3 = both

    assert answers(pickle.loads(pickle.dumps(view(in_s3)))) == answers(on_disk)


def test_moves_and_removals_end_as_on_a_disk(both):
    for folder in both:
        (folder / "x").move_to(folder / "moved/x")
        (folder / "a.csv").move_into(folder / "moved")
        (folder / "log").append(b"1")
        (folder / "log").append(b"2")
        (folder / "absent").remove()
        (folder / ".git").remove_folder()
        with pytest.raises(FileExistsError):
            (folder / "log").create(b"other")
        with pytest.raises(FileNotFoundError):
            (folder / "absent").read_bytes()

    on_disk, in_s3 = ({file.relative_to(each): file.read_bytes() for file in each.walk()} for each in both)
    assert in_s3 == on_disk
    assert on_disk["log"] == b"12" and "moved/x/y/c.txt" in on_disk


def test_a_folder_is_not_moved_onto_another(bucket):
    root = Location.of(bucket)
    for name in ("one", "other"):
        (root / name / "_delta_log/0.json").replace(name.encode())

    with pytest.raises(OSError, match="not empty"):
        (root / "one").move_to(root / "other")

    assert [file.read_bytes() for file in sorted(root.walk())] == [b"one", b"other"]


def test_a_large_file_goes_up_and_comes_down_in_parts_and_is_never_a_mix_of_two(bucket, monkeypatch):
    monkeypatch.setattr("resources.locations.s3_client._LARGEST_SINGLE_UPLOAD", 0)
    content = random.Random(1).randbytes(20 * 2**20)
    file = Location.of(f"{bucket}/large")
    file.replace(content)

    with file.open() as stream:
        assert stream.read() == content
        stream.seek(-5, 2)
        assert stream.read(9) == content[-5:]
    with file.open() as stream:
        stream.read(1)
        file.replace(content[::-1])
        with pytest.raises(FileNotFoundError):
            stream.read()


def test_a_rewrite_within_one_second_shows(bucket):
    file = Location.of(f"{bucket}/a.csv")
    file.replace(b"1")
    before = file.info()
    assert [each.info() for each in file.parent.as_listed().walk()] == [before]

    file.replace(b"2")

    assert file.info() != before


def test_what_is_written_once_is_never_written_over(bucket, gateway):
    file = Location.of(f"{bucket}/hash")
    file.write_once(b"evidence")
    file.write_once(b"evidence")

    with pytest.raises(UnavailableError, match="is damaged"):
        file.write_once(b"other")

    assert file.read_bytes() == b"evidence"
    assert {each.headers.get("if-none-match") for each in gateway.requests if each.method == "PUT"} == {"*"}


@pytest.mark.parametrize("moment", [BEFORE, AFTER, MIDWAY])
def test_each_request_may_be_dropped_once(bucket, gateway, moment):
    turns = itertools.cycle([moment, None])
    gateway.rule = lambda request: next(turns)
    file = Location.of(f"{bucket}/f/a")

    file.create(b"first")
    with pytest.raises(FileExistsError):
        file.create(b"second")
    file.append(b" and more")

    assert (file.read_bytes(), file.parent.names()) == (b"first and more", ["a"])


@pytest.mark.parametrize(
    ("variables", "said"),
    [
        ({"AWS_SECRET_ACCESS_KEY": "wrong"}, r"refused the request \(403 SignatureDoesNotMatch\)"),
        ({"AWS_SECRET_ACCESS_KEY": ""}, "Only one of the two keys"),
        ({"AWS_SECRET_ACCESS_KEY": "", "AWS_ACCESS_KEY_ID": ""}, "There are no keys"),
        ({"AWS_SECRET_ACCESS_KEY": "", "AWS_ACCESS_KEY_ID": "", "AWS_PROFILE": "p"}, "reads no profile"),
        ({"AWS_ACCESS_KEY_ID": "made-up\r"}, "access_key_id for S3 holds a space, a line end"),
        ({"AWS_ENDPOINT_URL": "127.0.0.1:1"}, "not an address such as"),
        ({"AWS_ENDPOINT_URL": "http://127.0.0.1:{closed}"}, "does not answer"),
    ],
)
def test_a_store_out_of_reach_is_never_a_missing_file(bucket, monkeypatch, variables, said):
    monkeypatch.setattr("resources.locations.s3_client.RETRIES", 0)
    for name, value in variables.items():
        monkeypatch.setenv(name, value.format(closed=free_port()))

    with pytest.raises(UnavailableError, match=said) as raised:
        Location.of(f"{bucket}/folder").names()

    assert not isinstance(raised.value, OSError) and SECRET not in str(raised.value)


def test_a_bucket_that_is_not_there_is_no_empty_folder(bucket):
    with pytest.raises(UnavailableError, match="no such bucket"):
        Location.of(f"{bucket}-misspelt/folder").exists()


@pytest.mark.parametrize("write", ["replace", "create", "append"])
def test_a_process_sees_its_own_write_at_once(bucket, write):
    file = Location.of(f"{bucket}/{write}/new.json")
    assert not file.as_of_late().exists()

    getattr(file, write)(b"{}")

    assert file.as_of_late().read_bytes() == b"{}"
