"""Random events and snapshots, in random order and batches, give the table of an independent model."""

import random
from datetime import date
from decimal import Decimal

import pytest

from medallion_assets.controls import measurement
from medallion_assets.pipelines.writers import silver_writer
from resources.repository import file_changes
from tests.lake import table, texts
from tests.pipelines import model

pytestmark = pytest.mark.spark
KEYS = [f"k{number}" for number in range(300)]
AMOUNTS = [None, Decimal("1.00"), Decimal("2.50")]
BY_NOTE = {"type": "decimal(9,2)", "currency": "note"}
VERSIONS = "_valid_from _valid_to _is_current"


def lines(header, rows):
    return " / ".join(
        [header, *(",".join("" if value is None else str(value) for value in row) for row in rows)]
    )


def test_a_random_change_feed_gives_the_tables_of_the_model(lake, monkeypatch):
    # As on a large table, the gates go on from their last totals, and changed rows are hidden.
    monkeypatch.setattr(measurement, "WORTH_CONTINUING", 0)
    monkeypatch.setattr(silver_writer, "WORTH_DELETION_VECTORS", 0)
    monkeypatch.setattr(file_changes, "_WORTH_A_VECTOR", 0)
    chance = random.Random(5)
    events = [
        (
            chance.choice(KEYS),
            chance.randrange(14),
            (chance.choice(AMOUNTS), chance.choice("ab"), chance.choice("UUUD")),
        )
        for _ in range(1500)
    ]
    events += chance.sample(events, 200)
    chance.shuffle(events)
    files = {f"{chance.random()}.csv": events[start : start + 170] for start in range(0, len(events), 170)}
    columns = {"key": "string", "seq": "int", "amt": BY_NOTE, "note": "string", "op": "string"}
    lake.bronze("t", columns, primary_keys=["key"])
    order = {"source": "t", "sequence_by": "seq", "delete_when": "op = 'D'"}
    lake.silver("history", state_model="scd2", tracked_columns="amt", **order)
    lake.silver("latest", state_model="latest", **order)

    def check(live):
        lake.build()
        seen = [event for name in live for event in files[name]]

        def is_delete(state):
            return state[2] == "D"

        assert lake.rows("history_silver", f"key amt note op {VERSIONS}") == texts(
            model.history(seen, is_delete, lambda s: s[0])
        )
        assert lake.rows("latest_silver", "key amt note op") == texts(model.latest(seen, is_delete))
        current = model.latest(seen, is_delete)
        assert lake.balance("latest_silver", "amt (a)")["published"] == sum(
            amt or 0 for _, amt, note, _ in current if note == "a"
        )
        controls = {control.check: control for control in lake.evidence("history_silver").controls}
        assert controls["movement.late_arrivals"].examined == model.late([files[name] for name in live]) > 0
        assert controls["operations.backfill"].passed
        assert len(lake.rows("history_silver_quarantine", "_source_row")) == len(model.disputed(seen)) > 0

    names = sorted(files)
    for first, last in ((0, 5), (5, 6), (6, len(names))):
        for name in names[first:last]:
            lake.land(
                f"t/{name}",
                lines("key,seq,amt,note,op", ((key, seq, *state) for key, seq, state in files[name])),
            )
        check(names[:last])
    assert all(lake.evidence(name).balanced.continued_from for name in ("t_bronze", "history_silver"))
    lake.assay("files", "withdraw", "t", names[2], "--reason", "a test")
    check([name for name in names if name != names[2]])

    everything = " ".join(lake.table("history_silver").snapshot().columns)
    merged, balance = lake.rows("history_silver", everything), lake.balance("history_silver", "amt")
    lake.build("history_silver", rebuild=True)
    assert (lake.rows("history_silver", everything), lake.balance("history_silver", "amt")) == (
        merged,
        balance,
    )


def test_a_small_change_is_judged_as_a_rebuild_does_with_a_derived_key_or_a_rule_across_keys(
    lake, monkeypatch
):
    monkeypatch.setattr(measurement, "WORTH_CONTINUING", 0)
    lake.bronze("t", {"key": "string", "seq": "int", "iban": "string"}, primary_keys=["key"])
    latest = {"source": "t", "state_model": "latest", "sequence_by": "seq"}
    lake.silver("derived", contract={"primary_keys": ["big"]}, derived={"big": "upper(key)"}, **latest)
    lake.silver("unique", contract={"quality": [{"rule": "unique", "column": "iban"}]}, **latest)
    lake.land("t/1.csv", "key,seq,iban / a,1,x / b,1,x / c,1,y / d,1,z")
    lake.build()
    lake.land("t/2.csv", "key,seq,iban / A,2,w / c,2,z")
    lake.build()

    assert lake.rows("derived_silver", "big iban") == table("A,w / B,x / C,z / D,z")
    assert lake.rows("unique_silver", "key iban") == table("A,w / c,z / d,z")
    assert all(lake.evidence(f"{name}_silver").balanced.continued_from for name in ("derived", "unique"))


@pytest.mark.parametrize(
    "batches",
    [
        pytest.param([(0, 4), (4, 8)], id="two loads"),
        pytest.param([(0, 3), (3, 4), (4, 8)], id="three loads", marks=pytest.mark.soak),
    ],
)
def test_random_snapshots_give_the_tables_of_the_model(lake, batches):
    chance = random.Random(6)
    days = [date(2026, 1, day) for day in range(1, 9)]
    snapshots = {
        day: [
            (key, chance.choice([*AMOUNTS, *AMOUNTS, *AMOUNTS, "bad"]), chance.choice("aaab"))
            for key in KEYS
            if chance.random() < 0.8
        ]
        for day in days
    }
    for rows in snapshots.values():
        rows += [(key, chance.choice(AMOUNTS), note) for key, _, note in chance.sample(rows, 10)]
    columns = {"key": "string", "amt": "decimal(9,2)", "note": "string"}
    lake.bronze("t", columns, primary_keys=["key"], delivery="snapshot", as_of={"format": "yyyy-MM-dd"})
    lake.silver("history", "t", state_model="scd2", tracked_columns="amt")
    lake.silver("latest", "t", state_model="latest")
    chance.shuffle(days)
    for first, last in batches:
        for day in days[first:last]:
            lake.land(f"t/{day}.csv", lines("key,amt,note", snapshots[day]))
        lake.build()
        sound = [
            (key, day, (amt, note))
            for day in days[:last]
            for key, amt, note in snapshots[day]
            if amt != "bad"
        ]
        events = model.with_absences(sound, {day: {row[0] for row in snapshots[day]} for day in days[:last]})
        assert lake.rows("history_silver", f"key amt note {VERSIONS}") == texts(
            model.history(events, lambda _: False, lambda s: s[0])
        )
        assert lake.rows("latest_silver", "key amt note") == texts(model.latest(events, lambda _: False))


@pytest.mark.parametrize(
    "dating",
    [
        pytest.param({"as_of": {"format": "yyyy-MM-dd"}}, id="dated"),
        pytest.param({}, id="ordered by their rows", marks=pytest.mark.soak),
    ],
)
def test_both_routes_to_the_order_agree_on_random_snapshots_with_their_own_sequence(lake, dating):
    """Keys go and return with old and future dates, and some snapshots hold them only in a bad row."""
    chance = random.Random(7)
    columns = {"key": "string", "amt": "decimal(9,2)", "updated": "date", "op": "string"}
    lake.bronze("t", columns, primary_keys=["key"], delivery="snapshot", **dating)
    order = {"source": "t", "sequence_by": "updated", "delete_when": "op = 'D'", "max_deleted": "100%"}
    lake.silver("history", state_model="scd2", first_version_from="beginning", **order)
    lake.silver("latest", state_model="latest", **order)
    for day in range(10, 22, 2):
        newest = chance.randint(3, 28)
        keys = [*chance.sample(KEYS, 200), *chance.sample(KEYS, 5)]
        rows = [
            (
                key,
                chance.choice([*AMOUNTS, "bad"]),
                date(2026, 1, chance.choice([1, 2, chance.randint(1, newest)])),
                chance.choice("UUUUD"),
            )
            for key in keys
        ]
        lake.land(f"t/2026-01-{day}.csv", lines("key,amt,updated,op", rows))
    lake.build()
    for name in ("history_silver", "latest_silver"):
        assert set(lake.failures(name)) == {"structure.quarantine"}
