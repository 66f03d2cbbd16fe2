"""Snapshots that come, come late and go, a few at a time, leave the table and the totals of a rebuild."""

import random
from datetime import date, timedelta

import pytest

from medallion_assets.controls import measurement
from medallion_assets.pipelines.writers import silver_writer
from medallion_assets.semantics.feed_change import FeedChange
from resources.repository import file_changes
from tests.lake import table

pytestmark = pytest.mark.spark
COLUMNS = {"key": "string", "amt": "decimal(9,2)", "note": "string", "updated": "date", "op": "string"}
DATED = {"as_of": {"format": "yyyy-MM-dd"}}
DAYS = [date(2026, 1, 10) + timedelta(2 * number) for number in range(9)]
HISTORY = {"state_model": "scd2", "tracked_columns": "amt"}
LATEST = {"state_model": "latest"}
BY_SEQUENCE = {"sequence_by": "updated"}
FROM_BEGINNING = {"first_version_from": "beginning"}
FILTERED = {"filter": "note <> 'c'"}


@pytest.fixture(autouse=True)
def as_in_a_large_table(monkeypatch):
    monkeypatch.setattr(measurement, "WORTH_CONTINUING", 0)
    monkeypatch.setattr(silver_writer, "WORTH_DELETION_VECTORS", 0)
    monkeypatch.setattr(file_changes, "_WORTH_A_VECTOR", 0)


def random_snapshots(chance):
    """Most rows stay. Some change, go, return, are unreadable, stand twice, or have an odd sequence."""
    state = {f"k{number}": [1, "a", DAYS[0] - timedelta(3), "U"] for number in range(600)}
    missing = set(chance.sample(sorted(state), 100))
    files = {}
    for day in DAYS:
        lines = [",".join(COLUMNS)]
        for key, row in state.items():
            if chance.random() < 0.2:
                updated = day - timedelta(chance.choice([0] * 8 + [1, 1, 2, 7]))
                row[:] = chance.randint(1, 2), chance.choice("aabbc"), updated, chance.choice("UUUUUD")
            if chance.random() < (0.4 if key in missing else 0.06):
                missing ^= {key}
            if key not in missing:
                amounts = chance.choices([[row[0]], ["bad"], [row[0], 7], [row[0]] * 2], [95, 2, 1, 2])[0]
                lines += [",".join(map(str, [key, amount, *row[1:]])) for amount in amounts]
        files[day] = " / ".join(lines)
    return files


def everything(lake, name):
    found = lake.evidence(name).balanced
    columns = " ".join(lake.table(name).snapshot().columns)
    quarantined = lake.rows(f"{name}_quarantine", "_source_file _source_row")
    return lake.rows(name, columns), quarantined, found.balance, found.amounts


def soak(*values, id):
    return pytest.param(*values, id=id, marks=pytest.mark.soak)


# A number lands that day's snapshot, and a negative one withdraws it.
ANY_ORDER = [[1, 2, 4, 6], [7], [5], [-2], [0], [8], [-8, -7], [3]]
FORWARD = [[0, 1, 2], [3], [4, 5], [7], [6], [8]]


@pytest.mark.parametrize(
    ("dating", "targets", "steps"),
    [
        pytest.param(DATED, [HISTORY | FILTERED], [[1, 2, 4, 6], [7], [5], [-4]], id="history"),
        pytest.param(DATED, [HISTORY | BY_SEQUENCE], [[0, 1, 2], [3, 4]], id="by sequence"),
        soak(DATED, [HISTORY, LATEST | FILTERED, HISTORY | FROM_BEGINNING], ANY_ORDER, id="any order"),
        soak(DATED, [HISTORY | BY_SEQUENCE | FILTERED, LATEST | BY_SEQUENCE], FORWARD, id="both by sequence"),
        soak({}, [HISTORY, HISTORY | BY_SEQUENCE, LATEST | BY_SEQUENCE], FORWARD[:3], id="undated"),
    ],
)
def test_each_run_goes_on_from_the_last_and_a_rebuild_changes_nothing(lake, dating, targets, steps):
    files = random_snapshots(random.Random(8))
    lake.bronze("t", COLUMNS, primary_keys=["key"], delivery="snapshot", **dating)
    names = [f"s{index}_silver" for index in range(len(targets))]
    for index, target in enumerate(targets):
        lake.silver(f"s{index}", "t", delete_when="op = 'D'", **target)
    for step in steps:
        for number in step:
            day = DAYS[abs(number)]
            if number < 0:
                assert lake.assay("files", "withdraw", "t", f"{day}.csv", "--reason", "a test").code == 0
            else:
                lake.land(f"t/{day}.csv", files[day])
        lake.build()
        if step is not steps[0]:
            assert [name for name in names if not lake.evidence(name).balanced.continued_from] == [], step
    merged = [everything(lake, name) for name in names]
    lake.build(*names, rebuild=True)
    for name, before in zip(names, merged, strict=True):
        assert everything(lake, name) == before, name


def test_a_late_snapshot_reads_only_its_neighbours_and_a_changed_table_still_fails(lake, monkeypatch):
    lake.bronze("t", {"key": "string", "amt": "int"}, primary_keys=["key"], delivery="snapshot", **DATED)
    lake.silver("t", state_model="scd2")
    for day, rows in {1: "a,1 / b,1", 2: "a,1 / b,1", 4: "a,2 / c,1", 5: "a,2 / b,1"}.items():
        lake.land(f"t/2026-01-0{day}.csv", f"key,amt / {rows}")
    lake.build()
    monkeypatch.setattr(FeedChange, "history", None)
    lake.land("t/2026-01-03.csv", "key,amt / a,2 / c,1")
    assert lake.build()["t_silver"].summary == "6 rows merged"
    assert lake.evidence("t_silver").balanced.continued_from
    assert lake.rows("t_silver", "key amt _valid_from _valid_to") == table(
        "a,1,2026-01-01,2026-01-03 / a,2,2026-01-03, / b,1,2026-01-01,2026-01-03 / b,1,2026-01-05, / "
        "c,1,2026-01-03,2026-01-05"
    )
    lake.tamper("t_silver", lambda rows: rows[0].update(amt=9))
    lake.land("t/2026-01-06.csv", "key,amt / a,2 / b,1")
    lake.run()
    assert {"movement.content", "movement.ordering"} <= lake.failures("t_silver").keys()
