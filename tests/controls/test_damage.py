"""Each control on data fails when real tables and files are broken, and only the right ones do."""

import shutil
from datetime import date, timedelta
from decimal import Decimal

import pyarrow.parquet as pq
import pytest

from medallion_assets.controls import measurement
from medallion_assets.pipelines.kinds import pipeline_of
from resources.clock import now
from resources.ops.audit import AuditEntry
from tests.lake import Lake, on_disk

pytestmark = pytest.mark.spark
TODAY = now().date()


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    lake = Lake(tmp_path_factory.mktemp("sound"))
    columns = {
        "id": "int",
        "seq": "int",
        "ccy": "string",
        "amt": {"type": "decimal(18,2)", "currency": "ccy"},
    }
    rules = [{"rule": "currency", "column": "ccy"}]
    lake.bronze(
        "t",
        columns,
        primary_keys=["id"],
        quality=rules,
        as_of={"format": "yyyy-MM-dd"},
        expect={"every": "day", "lag": 1},
    )
    lake.silver("t", contract={"quality": rules}, state_model="scd2", sequence_by="seq")
    lake.gold("t", "t_silver AS a", {"total": "sum(a.amt)"}, dimensions=["a.ccy"])
    lake.land(f"t/{TODAY}.csv", "id,seq,ccy,amt / 1,1,EUR,1 / 1,2,EUR,2 / 2,1,CHF,4 / 3,1,EUR,0")
    lake.build()
    assert [lake.failures(name) for name in ("t_bronze", "t_silver", "t_gold")] == [{}, {}, {}]
    return lake


@pytest.fixture
def copy(sound, tmp_path):
    return Lake(shutil.copytree(sound.root, tmp_path / "copy"))


def setting(index, **values):
    return lambda rows: rows[index].update(values)


MISPLACED = "movement.content movement.ordering"
DIFFERS = f"{MISPLACED} operations.backfill"
DAMAGE = {
    "a Bronze row is removed": ("t_bronze", lambda rows: rows[:3], "movement.records movement.content"),
    "a Bronze row is added": (
        "t_bronze",
        lambda rows: [*rows, rows[3] | {"_delivery_id": None}],
        "movement.records",
    ),
    "a Bronze amount is changed": (
        "t_bronze",
        setting(0, amt=Decimal(9)),
        "movement.content fidelity.amounts",
    ),
    "a Bronze key is emptied": ("t_bronze", setting(0, id=None), "movement.content structure.required"),
    "a Bronze value breaks its rule": (
        "t_bronze",
        setting(0, ccy="E"),
        "movement.content structure.rules fidelity.amounts",
    ),
    "a Bronze row has another date": (
        "t_bronze",
        setting(0, _business_date=date(2020, 1, 1)),
        "movement.content",
    ),
    "a Bronze row has another number": ("t_bronze", setting(0, _source_row=9), "movement.content"),
    "a delivery is in Bronze twice": (
        "t_bronze",
        lambda rows: rows * 2,
        "movement.records movement.content fidelity.amounts operations.idempotency",
    ),
    "a Silver key is lost": (
        "t_silver",
        lambda rows: rows[:3],
        f"{MISPLACED} movement.keys movement.balance",
    ),
    "a Silver row is doubled": (
        "t_silver",
        lambda rows: [*rows, rows[2]],
        f"{MISPLACED} structure.keys movement.balance movement.intervals fidelity.amounts",
    ),
    "a Silver key is emptied": (
        "t_silver",
        setting(3, id=None),
        f"{DIFFERS} structure.required movement.keys",
    ),
    "a Silver value breaks its rule": (
        "t_silver",
        setting(0, ccy="E"),
        f"{DIFFERS} structure.rules fidelity.amounts",
    ),
    "two versions overlap": ("t_silver", setting(0, _valid_to=3), f"{MISPLACED} movement.intervals"),
    "a version starts early": ("t_silver", setting(2, _valid_from=0), MISPLACED),
    "a closed version is marked current": ("t_silver", setting(0, _is_current=True), "movement.intervals"),
    "a Gold figure is changed": (
        "t_gold",
        setting(0, total=Decimal(5)),
        "fidelity.measures fidelity.windows",
    ),
    "a Gold group is lost": ("t_gold", lambda rows: rows[1:], "fidelity.groups fidelity.windows"),
    "a Gold group is doubled": ("t_gold", lambda rows: [*rows, rows[0]], "structure.keys"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_write_from_outside_fails_the_gate(copy, damage):
    name, change, checks = DAMAGE[damage]
    copy.tamper(name, change)
    failures = copy.failures(name)
    assert set(failures) == set(checks.split())
    assert None not in failures.values()
    assert copy.evidence(name).blockers


@pytest.mark.parametrize("name", ["t_bronze", "t_silver", "t_gold"])
def test_a_dropped_column_fails_the_schema(copy, name):
    table = copy.table(name)
    table.set_properties({"delta.appendOnly": "false"})
    narrower = table.read(table.snapshot()).drop("ccy")
    narrower.write.format("delta").mode("overwrite").option("overwriteSchema", "true").save(
        str(on_disk(table.location))
    )
    assert copy.failures(name) == {"structure.schema": 1}


def test_a_data_file_that_is_gone_proves_nothing_though_the_log_still_counts_its_rows(copy):
    copy.table("t_silver").snapshot().files[0].remove()
    evidence = copy.evidence("t_silver")
    assert {control.observed for control in evidence.blockers} == {None}
    assert str(copy.root) not in evidence.blockers[0].detail
    assert "not promoted" in str(copy.run("t_gold")["t_gold"])
    copy.build(rebuild=True)


def test_stored_evidence_that_was_edited_is_measured_again(copy):
    first = copy.evidence("t_gold").balanced.measured_at
    for artifact in (copy.root / "evidence" / "artifacts").glob("*/*"):
        artifact.chmod(0o644)
        artifact.write_bytes(artifact.read_bytes() + b" ")
    assert copy.evidence("t_gold").balanced.measured_at > first


def test_a_table_that_is_behind_or_was_built_from_elsewhere_says_so(copy):
    copy.land(f"t/{TODAY - timedelta(days=3)}.csv", "id,seq,ccy,amt / 4,1,EUR,1")
    assert copy.failures("t_bronze") == {"movement.inventory": 1}
    copy.build("t_bronze")
    assert copy.failures("t_silver") == {"movement.watermark": 1}
    assert copy.failures("t_bronze")["movement.completeness"] >= 1
    copy.gold("t", "t_bronze AS a", {"total": "sum(a.amt)"})
    assert copy.failures("t_gold")["registration.lineage"] == 2


def test_freshness_holds_until_the_next_delivery_is_due(copy):
    def freshness(at):
        return next(
            c
            for c in pipeline_of(copy.workspace, "main.default.t_bronze").timely_controls(at)
            if c.check == "operations.freshness"
        )

    deadline = freshness(now()).valid_until
    assert deadline.date() == date.fromordinal(TODAY.toordinal() + 2)
    assert (freshness(deadline - timedelta(seconds=1)).passed, freshness(deadline).passed) == (True, False)


def test_failed_slow_and_retried_runs_show_and_a_refusal_does_not(copy):
    def note(event, times, **more):
        entries = [
            AuditEntry(dataset="main.default.t_gold", run_id="earlier", event=event, **more)
            for _ in range(times)
        ]
        copy.workspace.ops.audit.append(entries)

    note("refused", 30)
    note("failed", 1)
    assert {name for name, observed in copy.failures("t_gold").items() if observed > 0.25} == {
        "operations.recovery"
    }
    copy.build("t_gold")
    assert "operations.recovery" not in copy.failures("t_gold")
    note("failed", 9, attempt=2, seconds=86400.0)
    rates = {
        "failure_rate": Decimal("0.5"),
        "retries": Decimal("0.45"),
        "runtime": Decimal("0.45"),
        "recovery": 1,
    }
    assert copy.failures("t_gold") == {f"operations.{name}": observed for name, observed in rates.items()}


def test_a_file_with_only_a_header_loads_and_proves_nothing(lake):
    lake.bronze("t", {"n": "int"})
    lake.silver("t")
    lake.gold("t", "t_silver", {"n": "count(*)"})
    lake.product("p", "t")
    lake.land("t/a.csv", "n")
    lake.assay("register")
    assert lake.assay("run", "--json").verdicts == {"p": "T1 NOT_PROVEN"}
    assert lake.rows("t_gold", "n") == [("0",)]


def test_a_gate_that_goes_on_from_its_last_totals_still_sees_old_rows_change(lake, monkeypatch):
    monkeypatch.setattr(measurement, "WORTH_CONTINUING", 0)
    lake.bronze("t", {"id": "int", "amt": "decimal(9,2)"}, primary_keys=["id"])
    lake.silver("t", state_model="latest")
    lake.land("t/a.csv", "id,amt / 1,1 / 2,2")
    lake.build()
    lake.tamper("t_silver", setting(0, amt=Decimal(9)))
    lake.land("t/b.csv", "id,amt / 3,3")
    lake.run()
    assert lake.failures("t_silver")["movement.content"] == 1

    assert lake.evidence("t_bronze").balanced.continued_from
    file = on_disk(lake.table("t_bronze").snapshot(0).files[0])
    size, fewer_rows = file.stat().st_size, pq.read_table(file).slice(1)
    file.with_name(f".{file.name}.crc").unlink()
    write_padded(file, fewer_rows, 0)
    assert f"{file.name} is corrupt" in lake.evidence("t_bronze").blockers[0].detail

    for padding in range(size):
        if write_padded(file, fewer_rows, padding) == size:
            break
    assert lake.failures("t_bronze")["movement.records"] == 1


def write_padded(file, rows, padding):
    """Gives the file's size."""
    with pq.ParquetWriter(file, rows.schema, store_schema=False, write_statistics=False) as writer:
        writer.write(rows)
        writer.add_key_value_metadata({"padding": " " * padding})
    return file.stat().st_size
