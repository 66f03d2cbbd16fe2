"""Assay's speed, as ratios to baselines that run beside it: `make bench`."""

from collections.abc import Callable
from statistics import median


def in_turns(turns: int, *sides: Callable[[], float]) -> list[float]:
    """Each side's median time. The shortest would favour the quicker side, which is lucky more often."""
    return list(map(median, zip(*([side() for side in sides] for _ in range(turns)), strict=True)))
