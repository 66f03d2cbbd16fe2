"""`assay repair`: makes damaged ops tables readable again, with every entry that can still be found.

It vouches for nothing. The next decision holds the tables to what the last one saw in them, as always.
"""

from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any

import pyarrow as pa

from certification.values import quantity
from medallion_assets.contracts.datasets import Bronze
from medallion_assets.lakehouse import receipt_copies
from medallion_assets.lakehouse.remedies import table_damage
from medallion_assets.lakehouse.workspace import OPS_TABLES, Workspace
from medallion_assets.pipelines.writers import table_repair
from resources.locations import Location
from resources.ops.ops_table import OpsTable
from resources.ops.tracker import TrackerEntry
from resources.repository import parquet_files, salvage
from resources.repository.damage import DamagedTableError, is_readable


def repair(workspace: Workspace) -> list[str]:
    """Gives a sentence for each thing that it did. ops.audit gets them last, once it can take them."""
    done = []
    with ExitStack() as locks:
        # No load may come between a look at the tracker and its repair. Runs lock a dataset first too.
        for bronze in workspace.project.of_kind(Bronze):
            locks.enter_context(workspace.storage.lock(bronze.name))
        for name in OPS_TABLES:
            with workspace.storage.lock(f"ops.{name}"):
                if sentence := _make_readable(workspace, name):
                    done.append((f"ops.{name}", sentence))
        for name in receipt_copies.datasets(workspace):
            if sentence := restore_receipts(workspace, name):
                done.append((name, sentence))
    return [table_repair.record(workspace, name, sentence) for name, sentence in done]


def restore_receipts(workspace: Workspace, name: str) -> str | None:
    """Puts back the entries of one dataset that the tracker has lost, with the times that they had."""
    absent = restorable(workspace, name)
    if not absent:
        return None
    workspace.ops.tracker.append(absent)
    return f"ops.tracker has {quantity(len(absent), 'entry', 'entries')} of {name} back, from their copies."


def restorable(workspace: Workspace, name: str) -> list[TrackerEntry]:
    return receipt_copies.absent_from(workspace, name, workspace.ops.tracker.of(name))


def _make_readable(workspace: Workspace, name: str) -> str | None:
    store: OpsTable[Any] = getattr(workspace.ops, name)
    table = store.table.location
    if cause := table_repair.log_damage(table):
        mended = table_repair.mend_by_its_commits(table)
        if mended and not table_damage(table, read_whole=True):
            return f"{cause} {mended}"
    elif damage := table_damage(table, read_whole=True):
        cause = damage.cause
    elif store.table.snapshot() is None and salvage.all_data_files(table):
        cause = f"ops.{name} had no log."
    else:
        return None

    rows = _saved_rows(store, is_tracker=name == "tracker")
    place = salvage.set_aside(table) if table.exists() else table.parent / salvage.SET_ASIDE
    store.table.append_arrow(rows)
    saved = quantity(rows.num_rows, "entry", "entries")
    return (
        f"{cause} ops.{name} is made anew with the {saved} that could be read, and the old one is in {place}."
    )


def _saved_rows(store: OpsTable[Any], *, is_tracker: bool) -> pa.Table:
    """Files that a compaction has left behind may still hold the entries of a damaged one."""
    files = salvage.all_data_files(store.table.location)
    if is_tracker:
        # They also hold entries that were discarded on purpose, so the tracker goes by its log if it can.
        files = _logged_files(store) or store.table.location.glob("*.parquet") or files
    entries = list(dict.fromkeys(store.entry_type(**row) for row in _readable_rows(files, store.schema)))
    if is_tracker:
        entries = receipt_copies.last_tries(entries)
    return pa.Table.from_pylist([vars(entry) for entry in entries], store.schema)


def _logged_files(store: OpsTable[Any]) -> list[Location]:
    try:
        snapshot = store.table.snapshot()
    except DamagedTableError:
        return []
    return snapshot.files if snapshot else []


def _readable_rows(files: Iterable[Location], schema: pa.Schema) -> Iterable[dict[str, Any]]:
    for file in filter(is_readable, files):
        rows = parquet_files.open_parquet(file).read()
        if rows.column_names == schema.names:
            yield from rows.cast(schema).to_pylist()
