"""Removes old runs, events, ticks and logs from the project's `.assay`.

It goes to Dagster's SQLite files itself. Dagster's public API takes a transaction for each run, leaves the
run's file and its snapshots behind, reaches neither ticks nor events outside a run, and frees no space.
"""

import json
import shutil
import sqlite3
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

_WAIT_SECONDS = 60
# Each asset's latest materialization and each check's latest result are what the UI shows, however old.
_LATEST_EVENTS = """SELECT max(id) FROM event_logs WHERE asset_key IS NOT NULL
    GROUP BY asset_key, dagster_event_type"""
_LATEST_CHECKS = "SELECT max(id) FROM asset_check_executions GROUP BY asset_key, check_name"
_EVENTS_OF_LATEST_CHECKS = f"""SELECT coalesce(evaluation_event_storage_id, 0) FROM asset_check_executions
    WHERE id IN ({_LATEST_CHECKS})"""
_RUNS_ON_SHOW = f"""SELECT run_id FROM event_logs WHERE id IN ({_LATEST_EVENTS})
    UNION SELECT run_id FROM asset_check_executions WHERE id IN ({_LATEST_CHECKS})"""
_OLD_RUNS = """SELECT run_id FROM runs
    WHERE update_timestamp < :cutoff AND status IN ('SUCCESS', 'FAILURE', 'CANCELED')"""
_NOT_OF_A_KEPT_RUN = "coalesce(run_id, '') NOT IN (SELECT value FROM json_each(:kept))"
_OLD_EVENTS = f"""event_logs WHERE timestamp < :cutoff AND {_NOT_OF_A_KEPT_RUN}
    AND id NOT IN ({_LATEST_EVENTS}) AND id NOT IN ({_EVENTS_OF_LATEST_CHECKS})"""
_OLD_CHECKS = f"""asset_check_executions WHERE create_timestamp < :cutoff AND {_NOT_OF_A_KEPT_RUN}
    AND id NOT IN ({_LATEST_CHECKS})"""
# A schedule goes on from its last tick.
_OLD_TICKS = """job_ticks WHERE timestamp < :cutoff
    AND id NOT IN (SELECT max(id) FROM job_ticks GROUP BY selector_id)"""


@dataclass
class RemovedHistory:
    """What was removed, or would be. The fields are the keys that --json prints."""

    runs: int = 0
    events: int = 0
    """Those of the index that all runs share. A run's own log is one of the files."""
    ticks: int = 0
    files: int = 0
    bytes: int = 0
    """Of those files. The shared databases shrink besides."""


def remove_old_history(home: Path, cutoff: datetime, *, dry_run: bool) -> RemovedHistory:
    """A run is deleted first, and then whatever belongs to no run. So the next call finishes a killed one."""
    removed = RemovedHistory()
    limits = {"cutoff": cutoff.astimezone(UTC).strftime("%Y-%m-%d %H:%M:%S")}
    runs_file = home / "history/runs.db"
    index_file = home / "history/runs/index.db"
    if _has_table(runs_file, "runs") and _has_table(index_file, "event_logs"):
        with _database(runs_file, dry_run) as runs, _database(index_file, dry_run) as index:
            on_show = _values(index, _RUNS_ON_SHOW, {})
            old = _values(runs, _OLD_RUNS, limits) - on_show
            kept = _values(runs, "SELECT run_id FROM runs", {}) - old
            removed.runs = len(old)
            if old and not dry_run:
                _delete_runs(runs, old)
            limits["kept"] = json.dumps(list(kept))
            removed.events = _delete(index, _OLD_EVENTS, limits, dry_run)
            _delete(index, _OLD_CHECKS, limits, dry_run)
            _delete(index, "asset_event_tags WHERE event_id NOT IN (SELECT id FROM event_logs)", {}, dry_run)
        _remove_files(_files_of_other_runs(home, kept, cutoff), removed, dry_run)

    ticks_file = home / "schedules/schedules.db"
    if _has_table(ticks_file, "job_ticks"):
        with _database(ticks_file, dry_run) as ticks:
            removed.ticks = _delete(ticks, _OLD_TICKS, limits, dry_run)
    logs = [file for file in (home / "logs").rglob("*") if file.is_file() and _is_older(file, cutoff)]
    _remove_files(logs, removed, dry_run)
    return removed


def _delete_runs(runs: sqlite3.Connection, old: set[str]) -> None:
    """With the snapshots of their jobs and plans that no other run has."""
    chosen = {"old": json.dumps(list(old))}
    is_old = "run_id IN (SELECT value FROM json_each(:old))"
    snapshots = """SELECT snapshot_id FROM runs WHERE {which}
        UNION SELECT json_extract(run_body, '$.execution_plan_snapshot_id') FROM runs WHERE {which}"""
    runs.execute("BEGIN IMMEDIATE")
    unused = _values(runs, snapshots.format(which=is_old), chosen)
    unused -= _values(runs, snapshots.format(which=f"NOT {is_old}"), chosen)
    runs.execute(f"DELETE FROM run_tags WHERE {is_old}", chosen)
    runs.execute(f"DELETE FROM runs WHERE {is_old}", chosen)
    runs.executemany("DELETE FROM snapshots WHERE snapshot_id = ?", [(each,) for each in unused])
    runs.execute("COMMIT")


def _files_of_other_runs(home: Path, kept: set[str], cutoff: datetime) -> list[Path]:
    """Their databases of events, and their folders of logs. Those of a run that has just begun are new."""
    found = []
    for path in (*home.glob("history/runs/*"), *home.glob("storage/*")):
        run_id = path.name.partition(".")[0]
        if _is_run_id(run_id) and run_id not in kept and _is_older(path, cutoff):
            found.append(path)
    return found


def _remove_files(paths: list[Path], removed: RemovedHistory, dry_run: bool) -> None:
    for path in paths:
        files = [each for each in path.rglob("*") if each.is_file()] if path.is_dir() else [path]
        removed.files += len(files)
        removed.bytes += sum(file.stat().st_size for file in files)
        if dry_run:
            continue
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def _is_run_id(text: str) -> bool:
    try:
        uuid.UUID(text)
    except ValueError:
        return False
    return True


def _is_older(path: Path, cutoff: datetime) -> bool:
    try:
        return path.stat().st_mtime < cutoff.timestamp()
    except FileNotFoundError:  # SQLite's journals come and go.
        return False


def _has_table(file: Path, table: str) -> bool:
    if not file.is_file():
        return False
    with _database(file, read_only=True) as database:
        return table in _values(database, "SELECT name FROM sqlite_master", {})


@contextmanager
def _database(file: Path, read_only: bool) -> Iterator[sqlite3.Connection]:
    """Each statement commits by itself. Afterwards the file gives its space back, if much of it is free."""
    # Not SQLite's read-only mode, which leaves journal files behind.
    with closing(sqlite3.connect(file, timeout=_WAIT_SECONDS, isolation_level=None)) as database:
        database.execute(f"PRAGMA query_only = {read_only}")
        yield database
        (free_pages,) = database.execute("PRAGMA freelist_count").fetchone()
        (pages,) = database.execute("PRAGMA page_count").fetchone()
        if not read_only and free_pages > pages / 4:
            # If Dagster keeps it busy, new rows fill the free pages.
            with suppress(sqlite3.OperationalError):
                database.execute("VACUUM")
                database.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def _values(database: sqlite3.Connection, query: str, parameters: dict[str, str]) -> set[str]:
    return {value for (value,) in database.execute(query, parameters)}


def _delete(database: sqlite3.Connection, rows: str, parameters: dict[str, str], dry_run: bool) -> int:
    """`rows` is a table with a WHERE clause. Gives their number."""
    if dry_run:
        return int(database.execute(f"SELECT count(*) FROM {rows}", parameters).fetchone()[0])
    return database.execute(f"DELETE FROM {rows}", parameters).rowcount
