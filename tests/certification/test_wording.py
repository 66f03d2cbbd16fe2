"""Bundles are replayed byte for byte, so an evaluator's wording is as fixed as its logic.

The decisions of evaluator 1 were made by the code of the first release.
"""

import pytest

from certification.evaluator import VERSION, Code
from tests.certification.scenarios import SCENARIOS, host_of, in_words
from tests.certification.store_decisions import stored


@pytest.mark.parametrize(
    ("version", "name"), [(version, name) for version in SCENARIOS for name in SCENARIOS[version]]
)
def test_a_scenario_gives_its_stored_decision(version, name):
    assert in_words(host_of(version, name).decide()) == stored(version)[name]


def test_each_stored_decision_still_has_its_scenario():
    for version, scenarios in SCENARIOS.items():
        assert stored(version).keys() == scenarios.keys()


def test_the_scenarios_give_every_finding():
    first_words = {line.split()[0] for lines in stored(VERSION).values() for line in lines}
    assert Code.__members__.keys() - first_words == set()
