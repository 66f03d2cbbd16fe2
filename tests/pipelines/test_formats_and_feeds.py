"""The formats, a feed's settled readings and the casts of tables, all the way into real tables."""

import json
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from tests.lake import table
from tests.sources.harness import MONEY, read_column
from tests.sources.statement_files import WRITERS, made
from tests.sources.test_structured_formats import LAYOUT, parquet

pytestmark = pytest.mark.spark


def statuses(lake, name):
    scan = lake.workspace.project.dataset(name)
    entries = lake.workspace.ops.tracker.of(scan.name)
    return {entry.file: entry.status for entry in entries}


def test_each_format_loads_with_its_quarantine_and_balance(lake):
    columns = {"id": "string", "amt": MONEY}
    rule = {"quality": [{"rule": "range", "column": "amt", "min": 0}]}
    lake.bronze("p", columns, format="parquet", **rule)
    lake.write("landing/p/a.parquet", parquet({"id": ["1", "2"], "amt": [Decimal("5.25"), Decimal("-1.00")]}))
    lake.bronze("j", columns, format="jsonl", **rule)
    lake.land("j/a.jsonl", '{"id": "1", "amt": 5.25} / {"id": "2", "amt": -1}')
    lake.bronze("f", LAYOUT, format="fixed_width", **rule)
    lake.land("f/a.txt", "1  00000525 / 2  -0000100")
    lake.build()
    for name in ("p_bronze", "j_bronze", "f_bronze"):
        assert lake.rows(name, "id amt") == table("1,5.25")
        assert lake.balance(name, "amt") == {
            "incoming": Decimal("4.25"),
            "published": Decimal("5.25"),
            "quarantined": -1,
        }
    assert json.loads(lake.rows("p_bronze_quarantine", "_raw")[0][0]) == {"id": "2", "amt": -1}


def test_statements_count_once_and_a_missing_one_is_a_gap(lake):
    def land(name, *statements):
        lake.write(f"landing/s/{name}", WRITERS["mt940"](*statements).encode())

    monday, tuesday, wednesday = (made(10 * n, "10", day=date(2026, 1, 5 + n), id=f"S{n}") for n in range(3))
    lake.bronze("s", {}, format="mt940")
    land("1.sta", monday)
    land("3.sta", monday, wednesday)
    land("bad.sta", made(0, "1", account="B", error=Decimal(1)))
    lake.build()
    assert lake.rows("s_bronze", "booking_date amount") == table("2026-01-05,10.0000 / 2026-01-07,10.0000")
    assert lake.failures("s_bronze") == {"movement.completeness": 1, "movement.inventory": 1}

    land("2.sta", tuesday)
    land("bad.sta", made(0, "2", day=date(2026, 1, 5), id="S0"))
    lake.build()
    assert statuses(lake, "s_bronze")["bad.sta"] == "held"
    assert lake.failures("s_bronze") == {"movement.inventory": 1}

    # The file that held the repeat now owes it.
    for name in ("bad.sta", "1.sta"):
        assert lake.assay("files", "withdraw", "s", name, "--reason", "Wrong").code == 0
    lake.build()
    assert lake.failures("s_bronze") == {"movement.completeness": 1}
    assert lake.assay("files", "replace", "s", "3.sta", "--reason", "Owed").code == 0
    assert lake.failures("s_bronze") == {}


def test_a_feed_is_settled_once_whatever_the_files_of_a_run(lake):
    lake.bronze("d", {"id": "int", "day": "date"})
    lake.land("d/0.csv", "id,day / 0,01/02/2026")
    lake.run()
    assert statuses(lake, "d_bronze") == {"0.csv": "rejected"}
    lake.land("d/1.csv", "id,day / 1,03/04/2026")
    lake.land("d/2.csv", "id,day / 2,22/06/2026")
    lake.land("d/3.csv", "id,day / 3,03/04/2026 / 4,06/22/2026")
    lake.build()
    lake.build()
    assert lake.rows("d_bronze", "id day") == table("0,2026-02-01 / 1,2026-04-03 / 2,2026-06-22")
    assert statuses(lake, "d_bronze")["3.csv"] == "held"
    entries = len(lake.workspace.ops.tracker.of("main.default.d_bronze"))
    lake.build()
    assert len(lake.workspace.ops.tracker.of("main.default.d_bronze")) == entries
    assert lake.assay("files", "replace", "d", "3.csv", "--reason", "Sent from another office").code == 0
    assert ("3", "2026-03-04") in lake.rows("d_bronze", "id day")


def test_a_replay_reads_a_file_as_its_load_did(lake):
    not_negative = [{"rule": "range", "column": "amount", "min": 0}]
    monday = made(0, "10")
    lake.bronze("s", {}, format="mt940", quality=not_negative)
    lake.write("landing/s/1.sta", WRITERS["mt940"](monday).encode())
    lake.write(
        "landing/s/2.sta", WRITERS["mt940"](monday, made(10, "-3", "4", day=date(2026, 1, 6))).encode()
    )
    lake.bronze("d", {"amount": "int", "day": "date"}, quality=not_negative)
    lake.land("d/1.csv", "amount,day / -3,03/04/2026 / 4,03/04/2026")
    lake.land("d/2.csv", "amount,day / 10,22/06/2026")
    lake.build()
    for name in ("s", "d"):
        lake.edit(f"datasets/{name}_bronze.yaml", "min: 0", "min: -9")
        assert lake.assay("quarantine", "replay", name, "--reason", "Debits are fine").code == 0
        assert lake.failures(f"{name}_bronze") == {}
        assert sorted(Decimal(amount) for (amount,) in lake.rows(f"{name}_bronze", "amount")) == [-3, 4, 10]
    assert ("-3", "2026-04-03") in lake.rows("d_bronze", "amount day")


def test_the_repeat_of_a_withdrawn_file_is_open(lake):
    lake.bronze("r", {"id": "int"})
    for name in ("a.csv", "b.csv"):
        lake.land(f"r/{name}", "id / 1")
    lake.build()
    lake.assay("files", "withdraw", "r", "a.csv", "--reason", "Misnamed")
    assert "b.csv is held" in lake.build()["r_bronze"].problems[0]
    assert "movement.inventory" in lake.failures("r_bronze")
    assert lake.assay("files", "replace", "r", "b.csv", "--reason", "Right name").code == 0
    assert lake.failures("r_bronze") == {}


def test_silver_and_tables_type_text_as_a_file_does(lake):
    columns = {
        "day": {"type": "date", "format": "dd.MM.yyyy HH:mm"},
        "rate": "double",
        "amt": MONEY,
        "at": "timestamp",
        "flag": "boolean",
    }
    texts = {
        "day": ["31.01.2026 00:00", "31.01.2026 10:15", None, None, None],
        "rate": ["0.5", None, "NaN", None, None],
        "amt": ["(1,234.50)", None, None, "1.235", None],
        "at": ["31 Jan 2026 10:15", None, None, None, "2025-10-26 02:30"],
        "flag": ["Yes", None, None, None, None],
    }
    zone = {"timezone": "Europe/Prague"}
    write_deltalake(lake.root / "source", pa.table(texts | {"stored": [1.0, 1.0, 1.0, 1.0, float("nan")]}))
    lake.bronze("t", columns | {"stored": "double"}, format="table", landing_path="./source", **zone)
    lake.bronze("raw", {}, format="table", landing_path="./source", schema_mode="additive")
    lake.silver("raw", contract={"columns": columns} | zone)
    lake.build()

    as_files = {
        name: read_column(kind, *(text or "" for text in texts[name]), csv_options={"decimal": "."}, **zone)
        for name, kind in columns.items()
    }
    sound = tuple(str(result["v"][0]) for result in as_files.values())
    reasons = {reason for result in as_files.values() for reason in result.reasons if reason}
    assert len(reasons) == 4
    for name, more in (("t_bronze", {"does not fit double exactly"}), ("raw_silver", set())):
        assert lake.rows(name, " ".join(columns)) == [sound]
        quarantined = lake.table(f"{name}_quarantine").snapshot().arrow()["_reasons"].to_pylist()
        found = {fault["reason"] for faults in quarantined for fault in faults}
        assert found == {reason.removesuffix(" with the decimal mark '.'") for reason in reasons} | more
