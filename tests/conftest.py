import shutil

import pytest

from tests.lake import Lake, assay


@pytest.fixture
def lake(tmp_path):
    return Lake(tmp_path / "project")


@pytest.fixture(scope="session")
def first_demo(tmp_path_factory):
    """The folder and the output of `assay demo`. Tests that change it take `demo`."""
    root = tmp_path_factory.mktemp("first") / "Bank [1] é 50%"
    return root, assay("demo", root, "--json")


@pytest.fixture
def demo(first_demo, tmp_path):
    """A copy of the demo, after its first run."""
    return Lake(shutil.copytree(first_demo[0], tmp_path / "demo"))
