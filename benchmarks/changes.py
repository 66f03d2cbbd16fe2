"""What a day's change costs, in one warm process. Each comparison prints its figures as JSON."""

import json
import shutil
import sys
import time
from contextlib import nullcontext
from datetime import timedelta
from functools import partial
from itertools import count
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks import data, in_turns, read_table
from benchmarks.warm import assay, seconds
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.pipelines.kinds import pipeline_of
from medallion_assets.sources.scan import ADAPTERS
from resources import clock
from resources.repository.delta import DeltaRepository
from resources.repository.file_changes import TableFiles

SILVER = "lakehouse/main/default/accounts_silver"
AS_SNAPSHOTS = {
    "  primary_keys:": "  delivery: snapshot\n  as_of: {format: yyyy-MM-dd}\n  primary_keys:",
    ", sequence_by: [changed_at], delete_when: op = 'D'": "",
}


def registered(root: Path, edits: dict[str, str]) -> Path:
    """The project of `data`, with these changes to its datasets. Gives the landing folder."""
    landing = data.project(root)
    text = (root / "datasets/accounts.yaml").read_text()
    for old, new in edits.items():
        assert old in text
        text = text.replace(old, new)
    (root / "datasets/accounts.yaml").write_text(text)
    assay("register", "-C", root)
    return landing


def certified(root: Path) -> float:
    return seconds(partial(assay, "run", "-C", root))


def built(root: Path, stage: str) -> float:
    """One table's step, with no Dagster."""
    return seconds(pipeline_of(Workspace.open(root), f"main.default.accounts_{stage}").run)


def size(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def scattered(work: Path, keys: int) -> dict[str, list[float]]:
    """For each state model: the seconds of a first load and of a 1% change, and Silver's bytes in each."""
    total = int(keys * data.EVENTS_PER_ACCOUNT)

    def load_and_change(state_model: str) -> list[float]:
        root = work / "project"
        shutil.rmtree(root, ignore_errors=True)
        landing = registered(root, {"scd2": state_model})
        data.write(landing / "1.csv", range(total), total)
        first = certified(root)
        first_size = size(root / SILVER)
        data.write(landing / "2.csv", range(total, total + keys // 100), total)
        return [first, certified(root), first_size, size(root / SILVER) - first_size]

    load_and_change("scd2")
    return {
        model: np.mean([load_and_change(model) for _ in range(2)], 0).tolist() for model in ("scd2", "latest")
    }


def hash_earlier_files(root: Path) -> None:
    """A project keeps the hashes of its landing files, but those do not count for copies of the files."""
    time.sleep(3)  # No hash is kept of a file that has only just been written.
    max((root / "landing/accounts").iterdir()).touch()
    workspace = Workspace.open(root)
    ADAPTERS["csv"](workspace, workspace.project.dataset("accounts_bronze")).discover()


def snapshots(work: Path, days: int) -> list[float]:
    """The seconds of day 3 and of the last day, each in fresh copies of the project as of the day before."""
    keys = 20_000
    chance = np.random.default_rng(1)
    data.write(work / "first.csv", range(keys), 2 * keys)
    as_text = pyarrow.csv.ConvertOptions(column_types={"balance": pa.string(), "changed_at": pa.string()})
    rows = pyarrow.csv.read_csv(work / "first.csv", convert_options=as_text).to_pandas()
    root = work / "project"
    landing = registered(root, AS_SNAPSHOTS)
    for day in range(1, days + 1):
        # 1% of the keys change. A tenth of those leave, and new ones take their place.
        changed = chance.choice(keys, keys // 100, replace=False)
        rows.loc[changed, "balance"] = f"{day}.50"
        rows.loc[changed[::10], "account_id"] = [f"N{day}-{number}" for number in changed[::10]]
        rows.to_csv(landing / f"{clock.now().date() - timedelta(days - day)}.csv", index=False)
        if day in (3, days):
            shutil.copytree(root, work / f"day {day}")
        if day in (1, 2, days - 2, days - 1):
            certified(root)
        elif day < days:
            built(root, "bronze")

    copies = count()

    def run_day(day: int) -> float:
        copy = shutil.copytree(work / f"day {day}", work / f"copy {next(copies)}")
        hash_earlier_files(copy)
        spent = certified(copy)
        assert read_table(copy / SILVER).rows == keys + (day - 1) * keys // 100
        shutil.rmtree(copy)
        return spent

    return in_turns(5, partial(run_day, 3), partial(run_day, days))


def paths(work: Path, keys: int) -> dict[str, list[float]]:
    """For each second way to write: the seconds of its step, and those of the step through Spark's writer."""
    total = int(keys * data.EVENTS_PER_ACCOUNT)
    root = work / "project"
    landing = registered(root, {})
    data.write(landing / "1.csv", range(total), total)
    deliveries = count(1)

    def load(*, by_spark: bool) -> float:
        for made in ("lakehouse", ".assay"):
            shutil.rmtree(root / made, ignore_errors=True)
        with patch.object(DeltaRepository, "takes_copies", return_value=False) if by_spark else nullcontext():
            return built(root, "bronze")

    def merge(*, by_spark: bool) -> float:
        start = total + next(deliveries) * keys // 100
        data.write(landing / f"{start}.csv", range(start, start + keys // 100), total)
        built(root, "bronze")
        with patch.object(TableFiles, "can_be_changed", False) if by_spark else nullcontext():
            return built(root, "silver")

    loads = in_turns(3, partial(load, by_spark=False), partial(load, by_spark=True))
    built(root, "silver")
    return {
        "bronze": loads,
        "silver": in_turns(3, partial(merge, by_spark=False), partial(merge, by_spark=True)),
    }


if __name__ == "__main__":
    comparison = {"scattered": scattered, "snapshots": snapshots, "paths": paths}[sys.argv[1]]
    print(json.dumps(comparison(Path(sys.argv[2]), int(sys.argv[3]))))
