"""Assay's speed, as ratios to baselines that run beside it: `make bench`."""

from collections.abc import Callable
from pathlib import Path
from statistics import median

from resources.locations import Location
from resources.repository.snapshots import Snapshot, open_snapshot


def in_turns(turns: int, *sides: Callable[[], float]) -> list[float]:
    """Each side's median time. The shortest would favour the quicker side, which is lucky more often."""
    return list(map(median, zip(*([side() for side in sides] for _ in range(turns)), strict=True)))


def read_table(folder: Path | str) -> Snapshot:
    """The latest version of a Delta table."""
    return open_snapshot(Location.of(folder), None)
