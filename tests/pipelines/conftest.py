"""A small project that has passed, for the tests that then do something to it."""

import shutil

import pytest

from tests.lake import Lake


@pytest.fixture(scope="session")
def passed_once(tmp_path_factory):
    """Bronze and its quarantine hold two files each, so that there is something to compact."""
    lake = Lake(tmp_path_factory.mktemp("passed"))
    lake.bronze("t", {"id": "int", "amt": "decimal(18,2)"})
    lake.silver("t")
    lake.gold("t", "t_silver", {"total": "sum(amt)"})
    lake.product("p", "t")
    lake.write("governance/owners.yaml", {"owners": {"team:tests": {"file": "alerts.jsonl"}}})
    for file in lake.root.glob("datasets/*.yaml"):
        file.write_text(file.read_text() + "owner: team:tests\n")
    for number in (1, 2):
        lake.land(f"t/{number}.csv", f"id,amt / {number},{number}.50 / x,0")
        lake.run("t_bronze")
    assert lake.assay("quarantine", "dismiss", "t", "--reason", "noise").code == 0
    assert lake.assay("register").code == 0
    said = lake.assay("run", "--json")
    assert said.verdicts == {"p": "T2 PASS"}, said.out
    return lake.root


@pytest.fixture
def passed(passed_once, tmp_path):
    return Lake(shutil.copytree(passed_once, tmp_path / "copy"))
