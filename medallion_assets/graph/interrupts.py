"""Makes Ctrl-C and SIGTERM end a step as an interrupt, whichever library they land in."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_interrupted = threading.Event()


@contextmanager
def own_handlers() -> Iterator[None]:
    """The handlers are Assay's during the block, and whose they were afterwards."""
    before = {number: signal.getsignal(number) for number in _SIGNALS}
    install_handlers()
    try:
        yield
    finally:
        if threading.current_thread() is threading.main_thread():
            for number, handler in before.items():
                # A handler that Python did not install reads as None, and can't be put back.
                signal.signal(number, handler or signal.SIG_DFL)


def install_handlers() -> None:
    """Has both signals raise KeyboardInterrupt. Call it only in a block of `own_handlers`.

    Py4J gives up a call only on KeyboardInterrupt. Dagster's and PySpark's handlers raise other errors, and
    the next call would then get the answer to the interrupted one.
    """
    if threading.current_thread() is threading.main_thread():
        for number in _SIGNALS:
            signal.signal(number, _raise_interrupt)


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
