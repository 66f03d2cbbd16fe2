import pytest

from tests.contracts.projects import SHOP, Folder


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


@pytest.fixture
def shop(folder):
    return folder.write(SHOP)
