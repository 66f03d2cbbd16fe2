"""Whole commands on a warm engine, beside the plain script on two rows, which starts its own Spark."""

import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from itertools import count
from pathlib import Path

from benchmarks import data, in_turns, read_table

ROWS = 200
_ASSAY = ("-m", "medallion_assets.cli")
_QUERY = "SELECT currency, count(*) AS versions FROM accounts_silver GROUP BY currency"

_CELL = "region = 'R00' AND currency = 'EUR'"

Timed = Callable[..., tuple[float, str]]


@contextmanager
def engine_of(root: Path, timed: Timed) -> Iterator[None]:
    try:
        timed(*_ASSAY, "engine", "start", "-C", root)
        yield
    finally:
        timed(*_ASSAY, "engine", "stop", "-C", root)


def measure(work: Path, timed: Timed, turns: int = 3) -> list[float]:
    """The seconds of one more file, of a query, and of the plain script."""
    root = work / "assay"
    landing = data.project(root)
    numbers = count()

    def one_more_file() -> float:
        number = next(numbers)
        data.write(landing / f"{number:03}.csv", range(number * ROWS, (number + 1) * ROWS), ROWS)
        seconds, said = timed(*_ASSAY, "run", "-C", root, "--json")
        assert [each["verdict"] for each in json.loads(said)["decisions"]] == ["PASS"]
        assert read_table(root / "lakehouse/main/default/accounts_bronze").rows == (number + 1) * ROWS
        return seconds

    def query() -> float:
        seconds, said = timed(*_ASSAY, "query", _QUERY, "-C", root, "--json")
        versions = sum(row["versions"] for row in json.loads(said))
        assert versions == read_table(root / "lakehouse/main/default/accounts_silver").rows
        return seconds

    def plain() -> float:
        shutil.rmtree(work / "plain", ignore_errors=True)
        return timed("-m", "benchmarks.plain", work / "two.csv", work / "plain")[0]

    data.write(work / "two.csv", range(2), 2)
    timed(*_ASSAY, "register", "-C", root)
    with engine_of(root, timed):
        one_more_file()  # The first load, which is not the work to be measured.
        return in_turns(turns, one_more_file, query, plain)


def measure_trace(work: Path, timed: Timed, rows: int) -> list[float]:
    """The seconds of a first load, of a trace as a person sees it, and of one that lists every row."""
    root = work / "assay"
    data.write(data.project(root) / "all.csv", range(rows), rows)
    timed(*_ASSAY, "register", "-C", root)
    cell = ("trace", "accounts_report", "--measure", "balance", "--where", _CELL, "-C", root)

    def listed() -> float:
        seconds, said = timed(*_ASSAY, *cell, "--json")
        found = json.loads(said)
        gold = read_table(root / "lakehouse/main/default/accounts_gold").arrow().to_pylist()
        [figures] = [row for row in gold if (row["region"], row["currency"]) == ("R00", "EUR")]
        assert sum(Decimal(row["contribution"]) for row in found["rows"]) == figures["balance"]
        assert len(found["rows"]) == figures["accounts"]
        return seconds

    with engine_of(root, timed):
        first, _ = timed(*_ASSAY, "run", "-C", root)
        return [first, *in_turns(3, lambda: timed(*_ASSAY, *cell)[0], listed)]
