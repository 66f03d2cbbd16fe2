"""What a steward is told about a feed's files, and that each remedy works."""

import re
import shlex
from datetime import timedelta

import pytest

from medallion_assets.pipelines.kinds import dataset_pipeline
from tests.lake import table

pytestmark = pytest.mark.spark
DATED = {"as_of": {"format": "yyyy-MM-dd"}}


def control(lake, check):
    return next(each for each in lake.evidence("t_bronze").controls if each.check == check)


def notes(lake):
    measurements = lake.evidence("t_bronze").measurements
    return [f"{note.code} {note.message}" for each in measurements for note in each.notes]


def state(lake):
    return dataset_pipeline(lake.workspace, "main.default.t_bronze").state_hash()


def follow(lake, message, action):
    """Gives the command that the message offers."""
    command = re.search(f"`assay (files {action} [^`]*)`", message)[1]
    said = lake.assay(*shlex.split(command.replace("…", "why")))
    assert said.code == 0, said.err


def test_a_short_file_shows_and_a_withdrawn_first_day_stays_due_until_since_says_otherwise(lake, clock):
    days = [clock.now().date() - timedelta(days=back) for back in (5, 4, 3, 2, 1, 0)]
    lake.bronze("t", {"n": "int"}, expect={"every": "day"}, **DATED)
    for day, rows in zip(days, (250, 250, 250, 250, 2, 250), strict=True):
        lake.land(f"t/{day}.csv", "n" + " / 1" * rows)
    lake.build()
    assert lake.failures("t_bronze") == {"operations.volume": 1}

    lake.land(f"t/{days[4]}.csv", "n" + " / 1" * 240)
    assert lake.assay("files", "replace", "t", f"{days[4]}.csv", "--reason", "it was cut short").code == 0
    assert lake.assay("files", "withdraw", "t", f"{days[0]}.csv", "--reason", "a test").code == 0
    assert lake.failures("t_bronze") == {"movement.completeness": 1}
    assert "expect.since" in control(lake, "movement.completeness").detail
    lake.bronze("t", {"n": "int"}, expect={"every": "day", "since": days[1]}, **DATED)
    assert lake.failures("t_bronze") == {}


def test_a_file_with_a_date_in_the_future_is_held_until_it_is_renamed_or_its_date_is_near(lake, clock):
    today = clock.now().date()
    lake.bronze("t", {"n": "int"}, delivery="snapshot", primary_keys=["n"], **DATED)
    next_year = lake.land(f"t/{today + timedelta(days=365)}.csv", "n / 1")
    lake.land(f"t/{today + timedelta(days=5)}.csv", "n / 2")
    problems = lake.run()["t_bronze"].problems
    assert ["is held. Its name gives the business date" in problem for problem in problems] == [True, True]
    assert dataset_pipeline(lake.workspace, "main.default.t_bronze").scan().pending == []

    next_year.rename(next_year.with_name(f"{today}.csv"))
    clock.advance(days=2)
    assert lake.build()["t_bronze"].problems == []
    assert lake.rows("t_bronze", "n") == table("1 / 2")


def test_a_stray_file_closes_by_leaving_and_a_real_delivery_by_being_withdrawn(lake):
    lake.bronze("t", {"n": "int"})
    lake.land("t/a.csv", "n / 1")
    stray = lake.write("landing/t/scan.pdf", b"%PDF-1.4")
    bad = lake.land("t/it's b.csv", "other / 2")
    lake.build()
    assert lake.failures("t_bronze") == {"movement.inventory": 2}

    before = state(lake)
    stray.unlink()
    assert state(lake) != before
    bad.unlink()
    (problem,) = lake.run()["t_bronze"].problems
    assert "has left the landing folder" in problem
    assert "header" not in problem
    follow(lake, control(lake, "movement.inventory").detail, "withdraw")
    assert lake.failures("t_bronze") == {}


def test_the_quarantine_names_the_newest_file_first_and_exactly_its_rows(lake):
    lake.bronze("t", {"id": "int", "n": "int"})
    for name in ("x", "y", "z"):
        lake.land(f"t/{name}.csv", f"id,n / 1,1 / 2,{name}")
    lake.build()
    earlier = control(lake, "structure.quarantine").failures
    lake.land("t/a new.csv", "id,n / 1,1 / 2,2 / 3,secret")
    lake.build()

    found = control(lake, "structure.quarantine")
    assert found.detail.startswith("a new.csv has 1 quarantined row: row 4, n is not a")
    assert "secret" not in found.detail
    assert "'secret'" in found.samples[0]
    (added,) = set(found.failures) - set(earlier)
    assert re.fullmatch("a new.csv [0-9a-f]{64} row 4", added)

    lake.land("t/a new.csv", "id,n / 1,1 / 2,2 / 3,3")
    follow(lake, found.detail, "replace")
    assert control(lake, "structure.quarantine").failures == earlier


def test_warnings_and_assumed_readings_are_notes_until_the_contract_settles_them(lake):
    def contract(**options):
        columns = {"town": "string", "amt": "decimal(18,2)", "day": "date"}
        lake.bronze("t", columns, ready_marker=".done", csv_options=options)

    contract()
    content = "town;amt;day\nPlzeň;3,50;22/06/2026\nTotal;3,50;03/04/2026\n".encode("cp1250")
    for name in ("a.csv", "b.csv", "c.csv"):
        lake.write(f"landing/t/{name}", content)
    for name in ("a.csv", "b.csv"):
        lake.write(f"landing/t/{name}.done", b"")
    warnings = lake.build()["t_bronze"].warnings
    assert any("Windows-1252 was assumed" in warning for warning in warnings)
    expected = [
        "WARNING a.csv: The last record, … on line 3, looks like a total",
        "WARNING Skipped for having the content of a file that was loaded: b.csv.",
        "WARNING Not loaded for lack of a ready marker or sidecar: c.csv.",
        "ASSUMED_READING a.csv is not UTF-8",
        "ASSUMED_READING a.csv was read with a decimal comma",
        "ASSUMED_READING a.csv has dates that were read day first",
    ]
    assert [note[: len(start)] for note, start in zip(notes(lake), expected, strict=True)] == expected

    # The rows that were misread stay so until their file is loaded again.
    contract(encoding="cp1250", decimal=",", date_order="day_first", skip_footer=1)
    assert [note for note in notes(lake) if "ASSUMED" in note] == [notes(lake)[3]]
    assert lake.assay("files", "replace", "t", "a.csv", "--reason", "the right encoding").code == 0
    assert [note for note in notes(lake) if "a.csv" in note] == []
    assert ("Plzeň",) in lake.rows("t_bronze", "town")


def verdict(lake, command):
    return lake.assay(command, "--json").verdicts["p"].split()[1]


def test_a_file_that_waits_for_its_load_raises_no_alert_until_its_time_is_up(passed, clock):
    passed.land("t/3.csv", "id,amt / 3,1")
    assert verdict(passed, "certify") == "NOT_PROVEN"
    assert not (passed.root / "alerts.jsonl").exists()
    clock.advance(hours=3)
    assert verdict(passed, "certify") == "BLOCKED"
    assert (passed.root / "alerts.jsonl").exists()


def test_the_certificate_passes_again_once_a_stray_file_is_moved_out(passed):
    stray = passed.write("landing/t/scan.pdf", b"%PDF-1.4")
    assert verdict(passed, "run") == "BLOCKED"
    stray.unlink()
    assert verdict(passed, "run") == "PASS"


def test_after_a_run_under_a_fast_clock_the_next_passes_and_a_dead_feed_still_goes_stale(passed, clock):
    clock.advance(days=30)
    passed.land("t/3.csv", "id,amt / 3,1")
    passed.assay("run")
    clock.advance(days=-30)
    assert verdict(passed, "run") == "PASS"
    clock.advance(days=8)
    assert set(passed.failures("t_bronze")) == {"operations.freshness"}
