"""The ops tables name a file that is damaged, and nothing that they keep in memory hides it."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable

from resources.errors import DataError
from resources.locations import Location
from resources.ops import ops_table
from resources.ops.audit import AuditEntry, AuditLogger
from resources.ops.row_hashes import rows_hash
from tests.lake import delta_table, on_disk

DAMAGE = {
    "deleted": lambda file: file.unlink(),
    "emptied": lambda file: file.write_bytes(b""),
    "cut short": lambda file: file.write_bytes(file.read_bytes()[:-20]),
    "zeroed": lambda file: file.write_bytes(b"PAR1" + bytes(200) + file.read_bytes()[204:]),
    "of another table": lambda file: pq.write_table(pa.table({"n": [1]}), file),
}


def audit_in(folder):
    return AuditLogger(delta_table(folder / "audit"), Location.of(folder / "audit.lock"))


@pytest.fixture(params=["small files", "large files"])
def audit(tmp_path, request, monkeypatch):
    if request.param == "large files":
        monkeypatch.setattr(ops_table, "_LARGE_BYTES", 0)
    table = audit_in(tmp_path)
    for event in ("started", "succeeded"):
        table.log(AuditEntry(dataset="d", run_id="r", event=event))
    return table


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_named_also_after_it_was_read_and_restoring_it_mends_the_table(audit, damage):
    assert audit.last_step("d") == "succeeded"
    file = on_disk(audit.table.snapshot().files[0])
    backup = file.read_bytes()
    DAMAGE[damage](file)
    with pytest.raises(DataError, match=file.name):
        audit.last_step("d")
    file.write_bytes(backup)
    assert audit.last_step("d") == "succeeded"


def test_appends_join_the_small_files_and_keep_every_entry_in_order(audit, monkeypatch):
    monkeypatch.setattr(ops_table, "_COMPACT_AT", 10)
    for number in range(12):
        audit.log(AuditEntry(dataset="d", run_id=str(number), event="committed"))
    assert len(audit.table.snapshot().files) == 5
    assert [entry.run_id for entry in audit.of("d", event="committed")] == list(map(str, range(12)))


def test_a_row_that_another_tool_deletes_or_changes_is_seen_by_a_reader_that_has_read_it(audit):
    assert len(audit.of("d")) == 2
    DeltaTable(str(audit.table.location)).delete("event = 'succeeded'")
    assert [entry.event for entry in audit.of("d")] == ["started"]
    DeltaTable(str(audit.table.location)).update(new_values={"actor": "someone"})
    assert [entry.actor for entry in audit.of("d")] == ["someone"]


NOON = datetime(2026, 1, 1, 12, tzinfo=UTC)
TWO = [
    AuditEntry(dataset="d", run_id="ab", recorded_at=NOON, event="committed", version=0, rows=5, seconds=1.5),
    AuditEntry(dataset="d", run_id="c", recorded_at=NOON + timedelta(seconds=1), event="failed", detail="é"),
]


def hash_of(entries, schema):
    return rows_hash(pa.Table.from_pylist([vars(entry) for entry in entries], schema))


def test_the_hash_of_entries_tells_each_change_but_not_a_new_empty_column(audit):
    first, second = TWO
    changes = [
        {"rows": 6},
        {"rows": None},
        {"seconds": 1.25},
        {"rebuild": True},
        {"actor": "x"},
        {"version": 1},
    ]
    others = [[replace(first, **change), second] for change in changes]
    others += [[first], [second, first], [replace(first, run_id="a"), replace(second, run_id="bc")], []]
    hashes = {hash_of(entries, audit.schema) for entries in (TWO, *others)}
    assert len(hashes) == len(others) + 1
    wider = audit.schema.append(pa.field("new", pa.date32())).append(pa.field("note", pa.string()))
    assert (
        hash_of(TWO, wider)
        == hash_of(TWO, audit.schema)
        == "b424e2fca2884d32041ca8c8be2fda6ec45c337aa32fca42e59e76cff09260d0"
    )


def test_a_run_that_another_start_follows_was_killed_and_a_refusal_is_no_run(audit):
    for event in ("started", "started", "failed", "started", "refused", "started"):
        audit.log(AuditEntry(dataset="d", run_id="r", event=event))
    runs = audit.finished("d", since=audit.of("d")[1].recorded_at)
    assert (runs.count, [run.event for run in runs.recent]) == (3, ["started", "failed"])
    assert audit.finished("other", since=NOON).last is None
