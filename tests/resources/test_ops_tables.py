"""The ops tables name a file that is damaged, and nothing that they keep in memory hides it."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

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
