import pytest

from tests.lake import Lake
from tests.release import released, steps


def trust_the_released_root(patch):
    for name in released.KEY_VARIABLES:
        patch.delenv(name, raising=False)
    patch.setenv("ASSAY_TRUST_ROOT", released.contents()["trust_root"])


@pytest.fixture(autouse=True)
def _environment(monkeypatch):
    trust_the_released_root(monkeypatch)


@pytest.fixture(scope="session")
def unpacked(tmp_path_factory):
    """The folder with `project` and `demo`. Tests leave it as it is."""
    return released.unpack(tmp_path_factory.mktemp("released"))


@pytest.fixture
def old(unpacked):
    return Lake(unpacked / "project")


@pytest.fixture(scope="session")
def journal(tmp_path_factory):
    """A copy of the released project, after today's code has carried on with it."""
    folder = released.unpack(tmp_path_factory.mktemp("continued"))
    with pytest.MonkeyPatch.context() as patch:
        trust_the_released_root(patch)
        return steps.carry_on(Lake(folder / "project"))
