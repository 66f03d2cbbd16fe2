"""Fixtures that many tests share, and how the tests are divided among the workers of `make test`."""

import os
import shutil
from datetime import UTC, datetime, timedelta

import pytest

from tests.lake import Lake, assay
from tests.minio import gateway_to, program, running_minio

# Without the optimising compiler and the parallel collector, a JVM leaves a core to the other worker.
LIGHT_JVM = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m -XX:+UseSerialGC"
NO_METADATA_LOOKUP = "-Daws.disableEc2Metadata=true"


def pytest_configure():
    os.environ.setdefault("JAVA_TOOL_OPTIONS", f"{LIGHT_JVM} {NO_METADATA_LOOKUP}")
    # No test may find the keys or the store of whoever runs it.
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Gives tests that share a project to one worker, and starts with the long ones."""
    if not hasattr(config, "workerinput"):
        return
    for item in items:
        group = f"{item.path.parent.name}.{item.path.stem}"
        if _needs_the_demo(item):
            group = "demo"
        elif "books_once" in item.fixturenames:
            group = "books"
        item.add_marker(pytest.mark.xdist_group(group))
    items.sort(key=_long_ones_first)


def _needs_the_demo(item):
    return "first_demo" in item.fixturenames


def _long_ones_first(item):
    if _needs_the_demo(item):
        return 0
    if item.get_closest_marker("spark"):
        return 1
    return 2


class MovableClock:
    """Runs as the real clock does, and jumps when it is told to."""

    def __init__(self):
        self._ahead = timedelta()

    def now(self):
        return datetime.now(UTC) + self._ahead

    def advance(self, **length):
        """Takes the arguments of `timedelta`."""
        self._ahead += timedelta(**length)

    def move_to(self, moment):
        self._ahead = moment - datetime.now(UTC)


@pytest.fixture
def clock(monkeypatch):
    """Assay's clock in this process. Move it, rather than sleep."""
    movable = MovableClock()
    monkeypatch.setattr("resources.clock.now", movable.now)
    return movable


@pytest.fixture
def lake(tmp_path):
    return Lake(tmp_path / "project")


@pytest.fixture(scope="session")
def minio():
    if not program() and not os.environ.get("CI"):
        pytest.skip("MinIO is not installed. `make minio` does that")
    with running_minio() as server:
        yield server


@pytest.fixture
def bucket(minio, monkeypatch):
    """The address of an empty bucket, with the variables set that reach it."""
    for name, value in minio.variables().items():
        monkeypatch.setenv(name, value)
    return minio.new_bucket()


@pytest.fixture
def gateway(minio, bucket, monkeypatch):
    """Locations that are made from now on reach the bucket through it."""
    with gateway_to(minio) as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        yield server


@pytest.fixture(scope="session")
def first_demo(tmp_path_factory):
    """The folder and the output of `assay demo`. Tests that change it take `demo`."""
    root = tmp_path_factory.mktemp("first") / "Bank [1] é 50%"
    return root, assay("demo", root, "--json")


@pytest.fixture
def demo(first_demo, tmp_path):
    """A copy of the demo, after its first run."""
    return Lake(shutil.copytree(first_demo[0], tmp_path / "demo"))
