"""Assay's speed, as ratios to baselines that run beside it: `make bench`."""

from collections.abc import Callable


def best(turns: int, *sides: Callable[[], float]) -> list[float]:
    """Each side's shortest time. They take turns, so that a slow spell of the machine meets them all."""
    return list(map(min, zip(*([side() for side in sides] for _ in range(turns)), strict=True)))
