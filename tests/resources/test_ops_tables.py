"""The ops tables name a file that is damaged, and nothing that they keep in memory hides it."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable

from resources.errors import DataError
from resources.locations import Location
from resources.ops.audit import AuditEntry, AuditLogger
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


@pytest.fixture
def audit(tmp_path):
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


def test_appends_join_the_small_files_and_keep_every_entry_in_order(audit):
    for number in range(70):
        audit.log(AuditEntry(dataset="d", run_id=str(number), event="committed"))
    assert len(audit.table.snapshot().files) < 20
    assert [entry.run_id for entry in audit.of("d", event="committed")] == list(map(str, range(70)))


def test_a_row_that_another_tool_deletes_or_changes_is_seen_by_a_reader_that_has_read_it(audit):
    assert len(audit.of("d")) == 2
    DeltaTable(str(audit.table.location)).delete("event = 'succeeded'")
    assert [entry.event for entry in audit.of("d")] == ["started"]
    DeltaTable(str(audit.table.location)).update(new_values={"actor": "someone"})
    assert [entry.actor for entry in audit.of("d")] == ["someone"]
