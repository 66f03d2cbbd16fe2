"""A table's lock that also waits for what its last holder has left running in a warm engine.

A lock dies with its process, but a write that the process asked the engine for goes on, and could commit
behind the back of the next holder. So a process with a seat puts a note beside each lock that it holds, and
takes it away when its work is over. Whoever finds a note waits until the keeper has taken that seat back.
"""

import hashlib
import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from resources.jars import cache
from resources.locations import Location
from resources.warm.engine_files import ProcessId
from resources.warm.seat import STOP_SECONDS


class SeatLease(NamedTuple):
    file: str
    """The keeper removes it when nothing runs for the seat any more."""
    jvm: ProcessId


_notes_of_held_locks: set[Path] = set()
_lease: SeatLease | None = None
_halt: Callable[[], None] | None = None


def begin(lease: SeatLease, halt: Callable[[], None]) -> None:
    """This process now has a seat. A session starts when it is first needed, often under a lock."""
    global _lease, _halt
    _lease = lease
    _halt = halt
    for note in list(_notes_of_held_locks):
        _write(note)


@contextmanager
def fenced(lock: Location) -> Iterator[None]:
    note = _note_of(lock)
    with lock.lock():
        if note in _notes_of_held_locks:  # This thread takes the lock again.
            yield
            return
        _wait_for_last_holder(note)
        _notes_of_held_locks.add(note)
        try:
            _write(note)
            yield
        except Exception:
            # A library may have turned an interrupt into this error, in the middle of a call.
            if _halt:
                _halt()
            note.unlink(missing_ok=True)
            raise
        else:
            # After Ctrl-C the note stays, as it does after a kill.
            note.unlink(missing_ok=True)
        finally:
            _notes_of_held_locks.remove(note)


def _note_of(lock: Location) -> Path:
    """That of a lease lies on this machine, as the engine does."""
    if lock.is_local:
        return Path(f"{lock}.engine")
    return cache() / "fences" / hashlib.sha256(str(lock).encode()).hexdigest()


def _write(note: Path) -> None:
    if _lease:
        note.parent.mkdir(parents=True, exist_ok=True)
        note.write_text(json.dumps(_lease))


def _wait_for_last_holder(note: Path) -> None:
    try:
        file, jvm = json.loads(note.read_bytes())
        lease = SeatLease(file, ProcessId(*jvm))
    except FileNotFoundError:
        return
    except (ValueError, TypeError):
        # Its writer died before it had finished the note, and so before it gave the engine any work.
        note.unlink()
        return
    began = time.monotonic()
    while lease != _lease and lease.jvm.is_alive() and _is_in_force(lease, time.monotonic() - began):
        time.sleep(0.05)
    note.unlink()


def _is_in_force(lease: SeatLease, waited: float) -> bool:
    try:
        return Path(lease.file).exists()
    except PermissionError:  # The engine is another user's, so only its time limit is known.
        return waited < 2 * STOP_SECONDS
