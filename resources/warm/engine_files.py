"""The files by which a project's engine is found. Only their owner can read them."""

import hashlib
import json
import os
import socket
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple

import psutil

from resources.jars import cache
from resources.locations import Location

# The last is for a user with no home folder, as in some containers.
_UNREADABLE = (OSError, ValueError, KeyError, TypeError, RuntimeError)


class ProcessId(NamedTuple):
    """A number alone may have been given to another process since."""

    pid: int
    started: float
    """In seconds since the machine started, which a correction of the clock does not change."""

    @classmethod
    def of(cls, pid: int) -> "ProcessId":
        return cls(pid, psutil.Process(pid).create_time() - psutil.boot_time())

    def is_alive(self) -> bool:
        try:
            is_same = abs(ProcessId.of(self.pid).started - self.started) < 1.5
            return is_same and psutil.Process(self.pid).status() != psutil.STATUS_ZOMBIE
        except psutil.Error:
            return False


@dataclass(frozen=True)
class KeeperAddress:
    process: ProcessId
    port: int
    secret: str = field(repr=False)


@dataclass(frozen=True)
class EngineFiles:
    """They lie outside the project, so that no copy or backup of it holds the secret."""

    project: Path

    @property
    def folder(self) -> Path:
        return cache().absolute() / "engines"

    @property
    def log(self) -> Path:
        return self._file("log")

    def lock(self) -> AbstractContextManager[None]:
        """Hold it to write or remove one of the files."""
        self.folder.mkdir(parents=True, exist_ok=True)
        self.folder.chmod(0o700)
        return Location.of(self.folder / "lock").lock()

    def address(self) -> KeeperAddress | None:
        """None also where the file is damaged, or its keeper was killed."""
        try:
            stored = json.loads(self._file("json").read_bytes())
            address = KeeperAddress(ProcessId(*stored["process"]), int(stored["port"]), stored["secret"])
            return address if address.process.is_alive() else None
        except _UNREADABLE:
            return None

    def publish(self, address: KeeperAddress) -> None:
        _write_privately(self._file("json"), {"format": 1, **asdict(address)})

    def withdraw(self) -> None:
        """A keeper that no longer finds its address takes no more work, and ends after what it has."""
        self._file("json").unlink(missing_ok=True)

    def hold(self) -> None:
        """Asks for an engine for as long as this process lives."""
        _write_privately(self._file("hold"), ProcessId.of(os.getpid()))

    def is_held(self) -> bool:
        try:
            return ProcessId(*json.loads(self._file("hold").read_bytes())).is_alive()
        except _UNREADABLE:
            return False

    def remove(self) -> None:
        self.withdraw()
        self.log.unlink(missing_ok=True)
        if not self.is_held():
            self._file("hold").unlink(missing_ok=True)

    def _file(self, suffix: str) -> Path:
        # Several hosts may share a home folder.
        name = hashlib.sha256(os.fsencode(f"{socket.gethostname()} {self.project}")).hexdigest()[:16]
        return self.folder / f"{name}.{suffix}"


def create_privately(file: Path) -> int:
    """A descriptor to append to a new file in this place."""
    file.unlink(missing_ok=True)
    return os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND, 0o600)


def _write_privately(file: Path, content: object) -> None:
    draft = file.with_suffix(".tmp")
    with os.fdopen(create_privately(draft), "w") as stream:
        json.dump(content, stream)
    draft.replace(file)
