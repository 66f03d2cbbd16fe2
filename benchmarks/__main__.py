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
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks import data
from resources.tables import Table

ASSAY = ("-m", "medallion_assets.cli")
PLAIN = ("-m", "benchmarks.plain")


class Result(NamedTuple):
    work: str
    seconds: float
    beside: str
    baseline: float
    target: float


def timed(*arguments: object) -> tuple[float, str]:
    """A whole Python process."""
    start = time.perf_counter()
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return time.perf_counter() - start, done.stdout


def prepared(root: Path, rows: int, files: int = 1) -> Path:
    landing = data.project(root)
    for number in range(files):
        data.write(
            landing / f"{number:04}.csv", range(number * rows // files, (number + 1) * rows // files), rows
        )
    timed(*ASSAY, "register", "-C", root)
    return landing


def certified(root: Path) -> float:
    seconds, said = timed(*ASSAY, "run", "-C", root, "--json")
    assert [each["verdict"] for each in json.loads(said)["decisions"]] == ["PASS"]
    return seconds


def outcome(silver: Path, gold: Path) -> tuple[int, list[str]]:
    return Table(silver).snapshot().rows, sorted(map(repr, Table(gold).snapshot().arrow().to_pylist()))


def own_outcome(root: Path) -> tuple[int, list[str]]:
    return outcome(*(root / f"lakehouse/main/default/accounts_{stage}" for stage in ("silver", "gold")))


def load(work: Path, scale: float) -> Iterator[Result]:
    rows = int(5_000_000 * scale)
    landing = prepared(work / "assay", rows)
    own = certified(work / "assay")
    for beside, options, target in (
        ("plain PySpark", (), 1.7),
        ("that plus Great Expectations", ("--expectations",), 1),
    ):
        out = work / f"plain{len(options)}"
        seconds, _ = timed(*PLAIN, landing, out, *options)
        assert outcome(out / "silver", out / "gold") == own_outcome(work / "assay")
        yield Result(f"{rows:,} rows, certified", own, beside, seconds, target)


def increment(work: Path, scale: float) -> Iterator[Result]:
    first, further = json.loads(timed("-m", "benchmarks.warm", "increment", work, int(5_000_000 * scale))[1])
    yield Result("1% more rows, certified", further, "the first load, both warm", first, 0.35)


def demo(work: Path, scale: float) -> Iterator[Result]:
    data.write(work / "two.csv", range(2), 2)
    plain, _ = timed(*PLAIN, work / "two.csv", work / "plain")
    yield Result(
        "assay demo", timed(*ASSAY, "demo", work / "demo")[0], "plain PySpark on two rows", plain, 3.5
    )
    imports = min(timed("-c", "import dagster, dagster_pyspark, dagster_deltalake")[0] for _ in range(3))
    for command, target in (("run", 3), ("certify", 3), ("status", 0.5)):
        seconds = min(timed(*ASSAY, command, "-C", work / "demo")[0] for _ in range(3))
        yield Result(f"assay {command}, nothing new", seconds, "importing Dagster", imports, target)


def growth(work: Path, scale: float) -> Iterator[Result]:
    rows, seconds = int(2_000_000 * scale), []
    for count in (rows, 10 * rows):
        prepared(work / str(count), count)
        seconds.append(certified(work / str(count)))
    yield Result(f"{10 * rows:,} rows", seconds[1], f"{rows:,} rows", seconds[0], 11)


def files(work: Path, scale: float) -> Iterator[Result]:
    seconds = {}
    for count in (1, 1000):
        prepared(work / str(count), 200_000, count)
        seconds[count] = certified(work / str(count))
    assert own_outcome(work / "1") == own_outcome(work / "1000")
    yield Result("1,000 files of 200 rows", seconds[1000], "one file", seconds[1], 1.5)


def size(work: Path, scale: float) -> Iterator[Result]:
    small, large = json.loads(timed("-m", "benchmarks.warm", "size", work)[1])
    for step in small:
        yield Result(f"300 datasets, 50 products: {step}", large[step], "30 and 5", small[step], 10)


def main() -> None:
    known = {each.__name__: each for each in (demo, load, increment, files, size, growth)}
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
                    each.target,
                )
                print(
                    "|",
                    " | ".join(map(str, cells)),
                    "| met |" if ratio <= each.target else "| missed |",
                    flush=True,
                )
        finally:
            shutil.rmtree(work)


if __name__ == "__main__":
    main()
