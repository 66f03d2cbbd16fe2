"""Runs both sides of each comparison, asserts that their results are equal, and prints the ratios.

python -m benchmarks [NAME …] [--scale 0.1]
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pyarrow.parquet as pq

from benchmarks import data, formats, in_s3, in_turns, models, read_table, warm_engine

ASSAY = ("-m", "medallion_assets.cli")
BRONZE = "lakehouse/main/default/accounts_bronze"
CHANGES = ("-m", "benchmarks.changes")
PLAIN = ("-m", "benchmarks.plain")


class Result(NamedTuple):
    work: str
    seconds: float
    beside: str
    baseline: float
    target: float | None

    @property
    def verdict(self) -> str:
        if self.target is None:
            return ""
        return "met" if self.seconds / self.baseline <= self.target else "missed"


def timed(*arguments: object) -> tuple[float, str]:
    """A whole Python process."""
    start = time.perf_counter()
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return time.perf_counter() - start, done.stdout


def afresh(folder: Path, *arguments: object) -> float:
    """A process that makes this folder."""
    shutil.rmtree(folder, ignore_errors=True)
    return timed(*arguments, folder)[0]


def first_load(root: Path, rows: int, files: int = 1) -> float:
    shutil.rmtree(root, ignore_errors=True)
    landing = data.project(root)
    for number in range(files):
        data.write(
            landing / f"{number:04}.csv", range(number * rows // files, (number + 1) * rows // files), rows
        )
    timed(*ASSAY, "register", "-C", root)
    seconds, said = timed(*ASSAY, "run", "-C", root, "--json")
    assert [each["verdict"] for each in json.loads(said)["decisions"]] == ["PASS"]
    return seconds


def outcome(silver: Path, gold: Path) -> tuple[int, list[str]]:
    return read_table(silver).rows, sorted(map(repr, read_table(gold).arrow().to_pylist()))


def own_outcome(root: Path) -> tuple[int, list[str]]:
    return outcome(*(root / f"lakehouse/main/default/accounts_{stage}" for stage in ("silver", "gold")))


def load(work: Path, scale: float) -> Iterator[Result]:
    rows = int(5_000_000 * scale)
    landing = work / "assay/landing/accounts"
    own, plain, checked, duck = in_turns(
        2,
        partial(first_load, work / "assay", rows),
        partial(afresh, work / "plain", *PLAIN, landing),
        partial(afresh, work / "checked", *PLAIN, "--expectations", landing),
        partial(afresh, work / "duck", "-m", "benchmarks.duck", landing),
    )
    for out in (work / "plain", work / "checked"):
        assert outcome(out / "silver", out / "gold") == own_outcome(work / "assay")
    yield Result(f"{rows:,} rows, certified", own, "plain PySpark", plain, 1.5)
    yield Result(f"{rows:,} rows, certified", own, "that plus Great Expectations", checked, 1)
    silver, gold = (pq.read_table(work / f"duck/{name}.parquet") for name in ("silver", "gold"))
    assert (silver.num_rows, sorted(map(repr, gold.to_pylist()))) == own_outcome(work / "assay")
    yield Result(f"{rows:,} rows, certified", own, "plain DuckDB", duck, None)


def s3(work: Path, scale: float) -> Iterator[Result]:
    rows = int(1_000_000 * scale)
    own, plain = in_s3.compare(work, rows, timed)
    yield Result(f"{rows:,} rows in S3, certified", own, "plain PySpark on the same store", plain, 1.7)


def increment(work: Path, scale: float) -> Iterator[Result]:
    keys = int(2_000_000 * scale)
    for name, figures in json.loads(timed(*CHANGES, "scattered", work, keys)[1]).items():
        first, further, table_size, written = figures
        change = f"A 1% change to {keys:,} keys, `{name}`"
        yield Result(f"{change}: MB written", written / 10**6, "the table's MB", table_size / 10**6, 0.1)
        yield Result(f"{change}, certified", further, "the first load, both warm", first, 0.25)


def snapshots(work: Path, scale: float) -> Iterator[Result]:
    days = max(int(200 * scale), 6)
    early, late = json.loads(timed(*CHANGES, "snapshots", work, days)[1])
    yield Result(f"Day {days} of snapshots of 20,000 keys, certified", late, "day 3, both warm", early, 1.3)


def paths(work: Path, scale: float) -> Iterator[Result]:
    found = json.loads(timed(*CHANGES, "paths", work, int(2_000_000 * scale))[1])
    for step, name in (("bronze", "Bronze's load, copied by Arrow"), ("silver", "Silver's merge, as files")):
        own, by_spark = found[step]
        yield Result(name, own, "by Delta's writer in Spark", by_spark, 0.85)


def model(work: Path, scale: float) -> Iterator[Result]:
    rows = int(5_000_000 * scale)
    models.project(work, rows)
    timed(*ASSAY, "run", "-C", work)
    own, plain = in_turns(
        2,
        lambda: timed(*ASSAY, "run", "loans_silver", "--rebuild", "-C", work)[0],
        lambda: timed("-m", "benchmarks.models", "plain", work)[0],
    )
    assert models.totals(work / "lakehouse/main/default/loans_silver") == models.totals(work / "plain")
    yield Result(f"A model of {rows:,} rows, with its gates", own, "its SQL in plain PySpark", plain, 1.5)
    own, plain = json.loads(timed("-m", "benchmarks.models", "warm", work)[1])
    yield Result(f"A model of {rows:,} rows, with its gates", own, "that SQL, both warm", plain, 1.5)


def demo(work: Path, scale: float) -> Iterator[Result]:
    data.write(work / "two.csv", range(2), 2)
    own, plain = in_turns(
        2,
        partial(afresh, work / "demo", *ASSAY, "demo"),
        partial(afresh, work / "plain", *PLAIN, work / "two.csv"),
    )
    yield Result("assay demo", own, "plain PySpark on two rows", plain, 3.5)
    for command, target in (("run", 3.5), ("certify", 3.5), ("status", 1)):
        seconds, imports = in_turns(
            5,
            lambda command=command: timed(*ASSAY, command, "-C", work / "demo")[0],
            lambda: timed("-c", "import dagster, dagster_pyspark, dagster_deltalake")[0],
        )
        yield Result(f"assay {command}, nothing new", seconds, "importing Dagster", imports, target)


def engine(work: Path, scale: float) -> Iterator[Result]:
    run, query, plain = warm_engine.measure(work, timed)
    beside = "plain PySpark on two rows, cold"
    yield Result("One more small file, certified, engine warm", run, beside, plain, 0.5)
    yield Result("assay query, engine warm", query, beside, plain, 0.15)


def trace(work: Path, scale: float) -> Iterator[Result]:
    rows = int(5_000_000 * scale)
    first, cell, listed = warm_engine.measure_trace(work, timed, rows)
    beside = f"the first load of {rows:,} rows, both warm"
    yield Result("assay trace of one cell", cell, beside, first, 0.2)
    yield Result("assay trace of one cell, all its rows as JSON", listed, beside, first, 0.2)


def growth(work: Path, scale: float) -> Iterator[Result]:
    rows = int(2_000_000 * scale)
    small, large = (first_load(work / "assay", count) for count in (rows, 10 * rows))
    yield Result(f"{10 * rows:,} rows", large, f"{rows:,} rows", small, 11)


def files(work: Path, scale: float) -> Iterator[Result]:
    one, many = (first_load(work / str(count), 200_000, count) for count in (1, 1000))
    assert own_outcome(work / "1") == own_outcome(work / "1000")
    yield Result("1,000 files of 200 rows", many, "one file", one, 1.5)


def size(work: Path, scale: float) -> Iterator[Result]:
    for step, (small, large) in json.loads(timed("-m", "benchmarks.warm", work)[1]).items():
        yield Result(f"300 datasets, 50 products: {step}", large, "30 and 5", small, 10)


def years(work: Path, scale: float) -> Iterator[Result]:
    days = max(2, int(1095 * scale))
    timed("-m", "benchmarks.years", work, days)
    commands = {
        "assay run": (*ASSAY, "run", "-C"),
        "assay status": (*ASSAY, "status", "-C"),
        "A tick of both sensors": ("-m", "benchmarks.tick"),
    }
    for name, command in commands.items():
        sides = [partial(timed, *command, work / age) for age in ("old", "young")]
        old, young = in_turns(7, *(lambda side=side: side()[0] for side in sides))
        yield Result(f"{name}, idle, after {days:,} days and assay maintain", old, "on day 1", young, 1.3)


def bronze_load(root: Path) -> float:
    for made in ("lakehouse", ".assay"):
        shutil.rmtree(root / made, ignore_errors=True)
    return timed(*ASSAY, "run", "-C", root)[0]


def beside_csv(work: Path, rows: int, format: str, write: Callable, turns: int) -> list[float]:
    """The seconds to load the same rows into Bronze from this format, and from CSV."""
    csv_file = formats.bronze_project(work / "csv", "csv") / "0.csv"
    data.write(csv_file, range(rows), rows)
    write(formats.bronze_project(work / format, format) / f"0.{format}", formats.typed_rows(csv_file))
    seconds = in_turns(turns, partial(bronze_load, work / format), partial(bronze_load, work / "csv"))
    columns = ["account_id", "balance", "changed_at"]
    own, from_csv = (
        read_table(work / name / BRONZE).arrow().select(columns).sort_by("changed_at")
        for name in (format, "csv")
    )
    assert own.num_rows == rows and own.equals(from_csv)
    return list(seconds)


def parquet(work: Path, scale: float) -> Iterator[Result]:
    rows = int(5_000_000 * scale)
    own, csv = beside_csv(work, rows, "parquet", formats.write_parquet, turns=2)
    yield Result(f"{rows:,} Parquet rows to Bronze", own, "the same in CSV", csv, 1)


def workbook(work: Path, scale: float) -> Iterator[Result]:
    rows = int(500_000 * scale)
    own, csv = beside_csv(work, rows, "xlsx", formats.write_workbook, turns=1)
    yield Result(f"{rows:,} rows of a workbook to Bronze", own, "the same in CSV", csv, None)


def statement(work: Path, scale: float) -> Iterator[Result]:
    megabytes = int(200 * scale)
    entries = formats.write_statement(formats.bronze_project(work, "camt053") / "0.xml", megabytes * 10**6)
    peak = int(timed("-m", "benchmarks.formats", work)[1].split()[-1])
    assert read_table(work / BRONZE).rows == entries
    yield Result(
        f"{megabytes} MB of camt.053: Python's memory, in MB", peak / 10**6, "the limit, in MB", 1000, 1
    )


def main() -> None:
    known = {
        each.__name__: each
        for each in (
            demo,
            engine,
            load,
            s3,
            increment,
            snapshots,
            paths,
            model,
            trace,
            files,
            size,
            growth,
            parquet,
            workbook,
            statement,
            years,
        )
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(known))
    parser.add_argument("--scale", type=float, default=1, help="a factor on the large row counts")
    options = parser.parse_args()
    print("| Work | Seconds | Beside | Seconds | Ratio | Target | |\n|---|--:|---|--:|--:|--:|---|")
    for name in options.names or known:
        work = Path(tempfile.mkdtemp(prefix="assay-bench-"))
        try:
            for each in known[name](work, options.scale):
                ratio = each.seconds / each.baseline
                cells = (
                    each.work,
                    f"{each.seconds:.2f}",
                    each.beside,
                    f"{each.baseline:.2f}",
                    f"{ratio:.2f}",
                    each.target or "none",
                )
                print(
                    "|",
                    " | ".join(map(str, cells)),
                    f"| {each.verdict} |",
                    flush=True,
                )
        finally:
            shutil.rmtree(work)


if __name__ == "__main__":
    main()
