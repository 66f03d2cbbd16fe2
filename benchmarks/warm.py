"""Commands in one warm process, and what a large project costs there. It prints the seconds as JSON."""

import io
import json
import shutil
import sys
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from pathlib import Path

from dagster import DagsterInstance, build_sensor_context

from benchmarks import data, in_turns
from medallion_assets import cli
from medallion_assets.assurance.certify import certify
from medallion_assets.contracts import load_project
from medallion_assets.graph import build_definitions
from medallion_assets.lakehouse.workspace import Workspace


def seconds(work: Callable[[], object], times: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(times):
        work()
    return (time.perf_counter() - start) / times


def assay(*words: object) -> None:
    try:
        with redirect_stdout(io.StringIO()):
            cli.main(list(map(str, words)))
    except SystemExit as end:
        assert not end.code, words


def size(work: Path) -> dict[str, list[float]]:
    seed = work / "seed"
    data.write(data.project(seed, "seed") / "a.csv", range(100), 100)
    assay("register", "-C", seed)
    assay("run", "-C", seed)
    small, large = (_steps(_multiplied(seed, work / str(chains), chains)) for chains in (10, 100))
    # The small project runs ten times in a turn, since a shorter turn would more often be a lucky one.
    return {
        step: in_turns(5, partial(seconds, small[step], 10), partial(seconds, large[step])) for step in small
    }


def _multiplied(seed: Path, root: Path, chains: int) -> Path:
    """Copies of one chain's tables and ops entries, which Spark would take long to build."""
    for number in range(chains):
        shutil.copy(seed / "landing/seed/a.csv", data.project(root, f"d{number}", product=number % 2 == 0))
    built, workspace = Workspace.open(seed), Workspace.open(root)
    for number in range(chains):
        for table in (seed / "lakehouse/main/default").iterdir():
            copy = shutil.copytree(
                table, root / "lakehouse/main/default" / table.name.replace("seed", f"d{number}")
            )
            for commit in (copy / "_delta_log").glob("*.json"):
                commit.write_text(commit.read_text().replace(".seed_", f".d{number}_"))
            for checksum in (copy / "_delta_log").glob(".*.crc"):
                checksum.unlink()
    for log in ("tracker", "audit", "reconciliation"):
        entries = [entry for name in built.project.datasets for entry in getattr(built.ops, log).of(name)]
        renamed = [
            replace(e, dataset=e.dataset.replace("seed", f"d{n}")) for n in range(chains) for e in entries
        ]
        getattr(workspace.ops, log).append(renamed)
    assay("register", "-C", root)
    for product in workspace.project.products:
        certify(workspace, product)
    return root


def _steps(root: Path) -> dict[str, Callable[[], object]]:
    definitions, instance = build_definitions(root), DagsterInstance.ephemeral()

    def tick() -> None:
        for sensor in definitions.sensors:
            sensor.evaluate_tick(build_sensor_context(instance=instance, definitions=definitions))

    return {
        "load": lambda: build_definitions(root).get_repository_def().load_all_definitions(),
        "validate": lambda: load_project(root),
        "a tick of both sensors": tick,
    }


if __name__ == "__main__":
    print(json.dumps(size(Path(sys.argv[1]))))
