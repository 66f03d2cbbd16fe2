"""Kills whole runs with SIGKILL at random moments, and holds the end state against an undisturbed run.

python -m benchmarks.kills [KILLS] [SEED]
"""

import json
import os
import random
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from dagster import DagsterInstance

from benchmarks import data, read_table
from benchmarks.__main__ import ASSAY, timed
from medallion_assets.lakehouse.workspace import Workspace

ROWS = 20_000


def deliver(root: Path, number: int) -> None:
    file = data.project(root) / f"{number:03}.csv"
    data.write(file, range(number * ROWS, (number + 1) * ROWS), ROWS)
    with file.open("a") as more:
        more.write(f"bad{number},C,R,EUR,loan,not a number,2026-01-01 00:00:00,U\n")


def start(root: Path) -> subprocess.Popen:
    command = [sys.executable, *ASSAY, "run", "-C", str(root), "--json"]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True
    )


def state(root: Path) -> dict[str, object]:
    found: dict[str, object] = {}
    for folder in sorted((root / "lakehouse/main/default").iterdir()):
        rows = read_table(folder).arrow()
        rows = rows.select([name for name in rows.column_names if name not in ("_run_id", "_ingested_at")])
        found[folder.name] = sorted(map(repr, rows.to_pylist()))
    workspace = Workspace.open(root)
    entries = workspace.ops.tracker.of("main.default.accounts_bronze")
    found["tracker"] = sorted(
        (each.file, each.status, each.rows_loaded, each.rows_quarantined) for each in entries
    )
    for name in workspace.project.datasets:
        commits = [each.version for each in workspace.ops.audit.of(name, event="committed")]
        assert commits == list(range(workspace.version(name).pin.version + 1)), (name, commits)
    return found


def settle(root: Path) -> list[str]:
    """Two runs at once; both must come to the same decision."""
    decisions = [json.loads(run.communicate()[0])["decisions"][0] for run in [start(root), start(root)]]
    for decision in decisions:
        timed(*ASSAY, "verify", decision["bundle"], "--evidence", root / "evidence")
    assert all(run.is_finished for run in DagsterInstance.from_config(str(root / ".assay")).get_runs())
    return sorted(
        {
            f["check"]
            for each in decisions
            for f in each["findings"]
            if not f["check"].startswith("operations")
        }
    )


def main(kills: int = 12, seed: int = 1) -> None:
    chance = random.Random(seed)
    with tempfile.TemporaryDirectory() as work:
        calm, rough = Path(work, "calm"), Path(work, "rough")
        for number in range(kills):
            for root in (calm, rough):
                deliver(root, number)
                if not number:
                    timed(*ASSAY, "register", "-C", root)
            run, moment = start(rough), chance.uniform(8, 40)
            try:
                run.communicate(timeout=moment)
                print(f"run {number + 1} ended by itself", flush=True)
            except subprocess.TimeoutExpired:
                # Every other time the JVM is spared, and has to notice by itself.
                (os.killpg if number % 2 else os.kill)(run.pid, signal.SIGKILL)
                run.wait()
                print(f"run {number + 1} killed after {moment:.1f} s", flush=True)
        assert settle(rough) == settle(calm) == ["structure.quarantine"]
        assert state(rough) == state(calm)
    print("All tables equal those of the undisturbed run, and the bundles verify.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
