"""Makes Ctrl-C and SIGTERM end a step as an interrupt, whichever library they land in."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_interrupted = threading.Event()


def install_handlers() -> None:
    """Has both signals raise KeyboardInterrupt. Dagster puts its own handler back after the step.

    Py4J gives up a call only on KeyboardInterrupt. Dagster's and PySpark's handlers raise other errors, and
    the next call would then get the answer to the interrupted one.
    """
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, _raise_interrupt)
        signal.signal(signal.SIGTERM, _raise_interrupt)


@contextmanager
def interruptible() -> Iterator[None]:
    """Ends with KeyboardInterrupt after a signal, even if a finalizer swallowed it or an error hid it."""
    try:
        yield
    finally:
        if _interrupted.is_set():
            _interrupted.clear()
            raise KeyboardInterrupt


def _raise_interrupt(signal_number: int, frame: FrameType | None) -> None:
    _interrupted.set()
    raise KeyboardInterrupt
