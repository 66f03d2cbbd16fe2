import pytest

from tests.certification.simulator import Simulator


@pytest.fixture
def host() -> Simulator:
    return Simulator()
