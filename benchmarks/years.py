"""Idle commands on day 1, and after three years of daily deliveries and `assay maintain`.

Three years can't be run, so the old project is put together from the traces of a real day:

- Each day's file is really loaded, all in one run. Bronze is then cut into a commit and a data file for each
  day, and the tracker's entries get their days and load numbers.
- The real day's rows of ops.audit and ops.reconciliation, its commits to Silver and Gold, its decision with
  its page, and its two Dagster runs are repeated for each day.
- A file has 200 rows when it is loaded. It is then filled up to its share of 5 GB, and its receipt gets the
  new hash. No idle command reads a row, and both projects are treated alike.
- The last day is a real run, which must end in PASS. `assay maintain` and one more run follow.
"""

import hashlib
import json
import os
import shutil
import sqlite3
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from deltalake import DeltaTable, Schema

from benchmarks import data
from benchmarks.tick import tick
from benchmarks.warm import assay
from medallion_assets.assurance.governance.keys import host_key
from medallion_assets.assurance.pages.page import REPLACED_MARK
from medallion_assets.assurance.pages.publishing import certificate_page
from medallion_assets.lakehouse.workspace import OPS_TABLES, Workspace
from medallion_assets.pipelines.kinds import pipeline_of
from resources import clock
from resources.locations import Location
from resources.ops.audit import AuditEntry
from resources.repository import commits
from resources.repository.delta_log import commit_file
from resources.repository.log_writes import stamped
from resources.repository.stamps import APP_ID, Stamp

DAYS = 1095
LANDING_BYTES = 5 * 10**9
_ROWS_A_DAY = 200
_BRONZE, _SILVER, _GOLD = (f"main.default.accounts_{stage}" for stage in ("bronze", "silver", "gold"))
_PRODUCT = "accounts_report"
# The log of an ops table holds each commit of this many days.
_DAYS_IN_OPS_LOG = 30
_DATED = """\
  as_of: {pattern: '(\\d{8})', format: yyyyMMdd}
  expect: {every: day, by: "23:59"}
  primary_keys:"""


def build(work: Path, days: int) -> None:
    """Makes the projects `young` and `old`."""
    young = work / "young"
    old = work / "old"
    _load(young, 1)
    _spread_over_days(Workspace.open(young))
    assay("run", "-C", young)

    _load(old, days)
    _spread_over_days(Workspace.open(old))
    _repeat_day(Workspace.open(young), Workspace.open(old), days)
    assay("run", "-C", old)
    _repeat_dagster_runs(young / ".assay", old / ".assay", days)
    for root in (young, old):
        assay("maintain", "-C", root)
        tick(root)
        assay("run", "-C", root)


def _load(root: Path, days: int) -> None:
    _land(root, days)
    assay("register", "-C", root)
    for name in (_BRONZE, _SILVER, _GOLD):
        pipeline_of(Workspace.open(root), name).run()


def _land(root: Path, days: int) -> None:
    landing = data.project(root)
    contract = root / "datasets/accounts.yaml"
    contract.write_text(contract.read_text().replace("  primary_keys:", _DATED))
    for day in range(days):
        date = clock.now() - timedelta(days=days - 1 - day)
        rows = range(day * _ROWS_A_DAY, (day + 1) * _ROWS_A_DAY)
        data.write(landing / f"{date:%Y%m%d}.csv", rows, days * _ROWS_A_DAY)


def _spread_over_days(workspace: Workspace) -> None:
    """Makes one load of many deliveries into a load a day."""
    table = workspace.table(workspace.project.datasets[_BRONZE])
    loaded = table.snapshot()
    rows = loaded.arrow()
    entries = workspace.ops.tracker.of(_BRONZE)
    stamp = loaded.stamp
    for location in (
        table.location,
        *map(workspace.storage.ops, OPS_TABLES),
        workspace.storage.root / "_receipts",
    ):
        location.remove_folder()
    table.location.make_folder()

    with ThreadPoolExecutor(2) as pool:
        hashes = list(
            pool.map(_fill_up, [workspace.project.root / "landing/accounts" / each.file for each in entries])
        )

    days = []
    for load, (entry, content_hash) in enumerate(zip(entries, hashes, strict=True), 1):
        own = rows.filter(pc.equal(rows["_delivery_id"], entry.delivery_id))
        column = own.column_names.index("_file_sha256")
        own = own.set_column(column, own.field(column), pa.repeat(content_hash, len(own)))
        file = commits.DataFile(commits.new_data_file(table.location), len(own))
        pq.write_table(own, str(file.location))
        own_stamp = replace(stamp, note=f"load {load}")
        if load == 1:
            schema = Schema.from_arrow(rows.schema)
            commits.create_table(table.location, [file], schema, loaded.properties, **stamped(own_stamp, 1))
        else:
            _commit(table.location, load - 1, own_stamp, load, [file])
        at = entry.recorded_at - timedelta(days=len(entries) - load)
        days.append([[replace(entry, load=load, sha256=content_hash, recorded_at=at)]])
    _append_days(workspace.ops.tracker, days)
    # The trace that the load left, which went with ops.audit.
    for event in ("started", "succeeded"):
        workspace.ops.audit.log(AuditEntry(dataset=_BRONZE, run_id=stamp.run_id, event=event))


def _commit(
    table: Location, version: int, stamp: Stamp, sequence: int, files: list[commits.DataFile]
) -> None:
    """What deltalake would write, without its reading of the log before each commit."""
    now = int(clock.now().timestamp() * 1000)
    actions = [
        {"commitInfo": {"timestamp": now, "operation": "WRITE", "userMetadata": stamp.dumps()}},
        {"txn": {"appId": APP_ID, "version": sequence}},
    ]
    for file, rows in files:
        added = {"path": file.name, "size": file.info().size, "stats": json.dumps({"numRecords": rows})}
        actions.append({"add": added | {"partitionValues": {}, "modificationTime": now, "dataChange": True}})
    Path(str(commit_file(table, version))).write_text("\n".join(map(json.dumps, actions)))
    if version % 100 == 99:
        DeltaTable(str(table)).create_checkpoint()


def _fill_up(file: Path) -> str:
    """Gives the file's new hash."""
    content = file.read_bytes()
    last_row = content.splitlines(keepends=True)[-1]
    content += last_row * ((LANDING_BYTES // DAYS - len(content)) // len(last_row))
    file.write_bytes(content)
    return hashlib.sha256(content).hexdigest()


def _append_days(table, days: list[list[list]]) -> None:
    """Each day is a list of commits. Those that the log would have forgotten are made as one."""
    table.append([entry for day in days[:-_DAYS_IN_OPS_LOG] for commit in day for entry in commit])
    for day in days[-_DAYS_IN_OPS_LOG:]:
        for commit in day:
            table.append(commit)


def _repeat_day(young: Workspace, old: Workspace, days: int) -> None:
    """Gives the old project what the young one's run left, once for each earlier day."""
    names = (_BRONZE, _SILVER, _GOLD, f"report.{_PRODUCT}")
    audit = [[entry] for name in names for entry in young.ops.audit.of(name)]
    measurements = [young.ops.reconciliation.of(name) for name in names]
    ages = range(days - 1, 0, -1)
    for table, day in ((old.ops.audit, audit), (old.ops.reconciliation, measurements)):
        _append_days(table, [_as_on_earlier_day(day, age, days) for age in ages])

    for name in (_SILVER, _GOLD):
        table = old.table(old.project.datasets[name])
        built = table.snapshot()
        for day in range(1, days):
            # No inputs are named, so that the last run has work to do.
            stamp = Stamp(str(uuid.uuid4()), built.stamp.definition)
            _commit(table.location, built.number + day, stamp, built.sequence + day, [])

    decided = young.evidence.bundle(young.evidence.latest(_PRODUCT))
    given = decided.input.model_copy(update={"run": decided.input.run.model_copy(update={"ops_marks": ()})})
    page = certificate_page(young, _PRODUCT, 1).read_bytes() + REPLACED_MARK.encode()
    key = host_key(old)
    for _ in ages:
        stored = old.evidence.append(given, decided.evaluated_at, key)
        certificate_page(old, _PRODUCT, stored.sequence).replace(page)


def _as_on_earlier_day(day: list[list], age: int, days: int) -> list[list]:
    """With ids and hashes of its own, so that the table is no smaller than a real one."""

    def moved(entry):
        fields = {"run_id": str(uuid.uuid5(uuid.NAMESPACE_OID, str(age)))}
        fields["recorded_at"] = entry.recorded_at - timedelta(days=age)
        if entry.version is not None:
            fields["version"] = days - 1 - age
        if entry.detail == "load 1":
            fields["detail"] = f"load {days - age}"
        for name in {"subject", "artifact"} & vars(entry).keys():
            fields[name] = hashlib.sha256(f"{age}{getattr(entry, name)}".encode()).hexdigest()
        return replace(entry, **fields)

    return [[moved(entry) for entry in commit] for commit in day]


def _repeat_dagster_runs(young: Path, old: Path, days: int) -> None:
    with closing(sqlite3.connect(young / "history/runs.db")) as database:
        run_ids = [run_id for (run_id,) in database.execute("SELECT run_id FROM runs")]
    copies = [(age, run_id, str(uuid.uuid4())) for age in range(days - 1, 0, -1) for run_id in run_ids]
    for age, run_id, copy_id in copies:
        events = shutil.copyfile(young / f"history/runs/{run_id}.db", old / f"history/runs/{copy_id}.db")
        moment = (clock.now() - timedelta(days=age)).timestamp()
        os.utime(events, (moment, moment))
    for file, tables in {
        "history/runs.db": ("runs", "run_tags"),
        "history/runs/index.db": ("event_logs", "asset_check_executions"),
    }.items():
        with closing(sqlite3.connect(old / file)) as database, database:
            database.execute("ATTACH ? AS young", [str(young / file)])
            for table in tables:
                _copy_rows(database, table, copies)


def _copy_rows(database: sqlite3.Connection, table: str, copies: list[tuple[int, str, str]]) -> None:
    """The copies get ids below all others, since Dagster takes the highest for the latest."""
    values = {}
    for _, name, *_ in database.execute(f"PRAGMA table_info({table})"):
        values[name] = name
        if name.endswith("timestamp"):
            values[name] = f"datetime({name}, :earlier)"
        elif name in ("run_id", "run_body", "event"):
            values[name] = f"replace({name}, :run, :copy)"
    values["id"] = "id - :shift"
    (count,) = database.execute(f"SELECT max(id) FROM young.{table}").fetchone()
    database.executemany(
        f"""INSERT INTO {table} ({", ".join(f'"{name}"' for name in values)})
            SELECT {", ".join(values.values())} FROM young.{table} WHERE run_id = :run""",
        [
            {"earlier": f"-{age} days", "run": run_id, "copy": copy_id, "shift": (age + 1) * count}
            for age, run_id, copy_id in copies
        ],
    )


if __name__ == "__main__":
    build(Path(sys.argv[1]), int(sys.argv[2]))
