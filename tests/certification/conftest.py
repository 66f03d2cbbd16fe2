import pytest

from tests.certification.simulator import Simulator, proven


@pytest.fixture
def host() -> Simulator:
    return proven()
