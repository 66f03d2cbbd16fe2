"""Kills commands and engines with SIGKILL at random moments, and holds the end against an undisturbed run.

python -m benchmarks.kills [PHASE …] [--kills N] [--seed N]
"""

import argparse
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
from dagster import DagsterInstance

from benchmarks import data, read_table
from benchmarks.__main__ import ASSAY, timed
from medallion_assets.lakehouse.warm_spark import engine_status
from medallion_assets.lakehouse.workspace import Workspace
from resources.repository.delta_log import effect_of

ROWS = 20_000


def deliver(root: Path, number: int) -> None:
    file = data.project(root) / f"{number:03}.csv"
    data.write(file, range(number * ROWS, (number + 1) * ROWS), ROWS)
    with file.open("a") as more:
        more.write(f"bad{number},C,R,EUR,loan,not a number,2026-01-01 00:00:00,U\n")


def start(root: Path, *words: str) -> subprocess.Popen:
    command = [sys.executable, *ASSAY, *(words or ("run", "--json")), "-C", str(root)]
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
    for name, dataset in workspace.project.datasets.items():
        logged = [each.version for each in workspace.ops.audit.of(name, event="committed")]
        versions = range(workspace.version(name).pin.version + 1)
        changes = [
            each for each in versions if not effect_of(workspace.location(dataset), each).is_maintenance
        ]
        assert logged == changes, (name, logged, changes)
    return found


def data_files(root: Path) -> set[Path]:
    return set((root / "lakehouse").rglob("*.parquet"))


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


class Ordeal:
    """Two projects get the same files. One is run only at the end, and the other is never left in peace."""

    def __init__(self, work: Path, seed: int) -> None:
        self.calm = work / "calm"
        self.rough = work / "rough"
        self._chance = random.Random(seed)
        self._delivered = 0
        self._deliver()
        for root in (self.calm, self.rough):
            timed(*ASSAY, "register", "-C", root)

    def cold(self, kills: int) -> None:
        """Runs that start their own Spark."""
        for number in range(kills):
            self._deliver()
            # Every other time the JVM is spared, and has to notice by itself.
            self._kill("run", start(self.rough), self._chance.uniform(8, 35), with_children=number % 2 == 1)

    def clients(self, kills: int) -> None:
        """Runs on a warm engine. Every other time a second one is there, to take each lock at once."""
        timed(*ASSAY, "engine", "start", "-C", self.rough)
        pid = engine_status(Workspace.open(self.rough)).pid
        length = self._whole_run()
        for number in range(kills):
            self._deliver()
            victim = start(self.rough)
            time.sleep(1)
            heir = start(self.rough) if number % 2 else None
            self._kill("run on the engine", victim, self._chance.uniform(0.15, 0.7) * length)
            if heir:
                said = heir.communicate()[0]
                assert json.loads(said)["decisions"], said
        assert engine_status(Workspace.open(self.rough)).pid == pid

    def maintain(self, kills: int) -> None:
        """Each `assay maintain` has a new load to work on, and is killed once it has begun to write."""
        timed(*ASSAY, "engine", "start", "-C", self.rough)
        for _ in range(kills):
            self._whole_run()
            before = data_files(self.rough)
            victim = start(self.rough, "maintain")
            while victim.poll() is None and data_files(self.rough) <= before:
                time.sleep(0.002)
            # Most kills come early, before the new file is committed.
            self._kill("maintain, at work,", victim, self._chance.expovariate(5))
        timed(*ASSAY, "maintain", "-C", self.rough)

    def engine(self, kills: int) -> None:
        """The engine under a run: in turn its JVM, and the process that keeps it."""
        for number in range(kills):
            timed(*ASSAY, "engine", "start", "-C", self.rough)
            self._deliver()
            workspace = Workspace.open(self.rough)
            keeper = psutil.Process(engine_status(workspace).pid)
            (jvm,) = keeper.children()
            run = start(self.rough)
            while run.poll() is None and not engine_status(workspace).in_use:
                time.sleep(0.1)
            moment = self._chance.uniform(0.5, 4)
            time.sleep(moment)
            (keeper if number % 2 else jvm).kill()
            said = run.communicate(timeout=60)[0].decode()
            assert run.returncode != 3 or "The warm engine ended" in said, said
            assert "Assay itself failed" not in said, said
            print(
                f"engine killed {moment:.1f} s into its work; the run exits with {run.returncode}", flush=True
            )

    def _deliver(self) -> None:
        for root in (self.calm, self.rough):
            deliver(root, self._delivered)
        self._delivered += 1

    def _whole_run(self) -> float:
        """The seconds that one more file takes."""
        self._deliver()
        began = time.perf_counter()
        assert json.loads(start(self.rough).communicate()[0])["decisions"]
        return time.perf_counter() - began

    def _kill(self, what: str, process: subprocess.Popen, moment: float, with_children: bool = False) -> None:
        with suppress(subprocess.TimeoutExpired):
            process.communicate(timeout=moment)
            print(f"{what} ended by itself", flush=True)
            return
        (os.killpg if with_children else os.kill)(process.pid, signal.SIGKILL)
        process.wait()
        print(f"{what} killed after {moment:.2f} s", flush=True)


# In the order in which they run, with their numbers of kills.
PHASES = {"cold": 4, "clients": 6, "maintain": 4, "engine": 2}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("phases", nargs="*", metavar="PHASE", help=", ".join(PHASES))
    parser.add_argument("--kills", type=int, help="in each phase")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if unknown := set(options.phases) - set(PHASES):
        parser.error(f"there is no phase {min(unknown)}")
    with tempfile.TemporaryDirectory() as work:
        ordeal = Ordeal(Path(work), options.seed)
        try:
            for phase, kills in PHASES.items():
                if phase in options.phases or not options.phases:
                    getattr(ordeal, phase)(options.kills or kills)
            found = settle(ordeal.rough)
        finally:
            timed(*ASSAY, "engine", "stop", "-C", ordeal.rough)
        assert found == settle(ordeal.calm) == ["structure.quarantine"]
        assert state(ordeal.rough) == state(ordeal.calm)
    print("All tables equal those of the undisturbed run, and the bundles verify.")


if __name__ == "__main__":
    main()
