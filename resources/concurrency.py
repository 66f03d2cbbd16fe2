"""Runs independent pieces of work side by side."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any, TypeVar

T = TypeVar("T")
U = TypeVar("U")


def side_by_side(work: Sequence[Callable[[], T]]) -> list[T]:
    """The results, in order. Spark plans a query on one core, and the others can meanwhile run another."""
    first, *others = work
    pool = ThreadPoolExecutor(len(work))
    try:
        # The context holds the precision of decimals.
        started = [pool.submit(copy_context().run, each) for each in others]
        return [first(), *(each.result() for each in started)]
    finally:
        # After Ctrl-C or a failure, nothing waits for the rest. It only reads.
        pool.shutdown(wait=False, cancel_futures=True)


def both(one: Callable[[], T], other: Callable[[], U]) -> tuple[T, U]:
    """As `side_by_side`, for two results of different types."""
    results: list[Any] = side_by_side([one, other])
    return results[0], results[1]
