"""Trims the fixed cost of a process that runs one command."""

import atexit
import gc
import sys


class _WithoutFrames:
    """pyarrow does without these, but imports them if it can. That is a quarter of the time of `status`."""

    def find_spec(self, name: str, *where: object) -> None:
        if name in ("numpy", "pandas"):
            raise ModuleNotFoundError(name=name)


def trim(command: list[str]) -> None:
    # The collector would spend a fifth of a short command going over the libraries again and again.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    if command[:1] == ["status"]:
        sys.meta_path.insert(0, _WithoutFrames())
