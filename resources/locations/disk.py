"""Files on a local or mounted disk."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from resources.locations.store import FileInfo


class Disk:
    def exists(self, path: Path) -> bool:
        return path.exists()

    def is_file(self, path: Path) -> bool:
        return path.is_file()

    def is_folder(self, path: Path) -> bool:
        return path.is_dir()

    def info(self, path: Path) -> FileInfo:
        stat = path.stat()
        return FileInfo(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino)

    def names(self, path: Path) -> list[str]:
        try:
            return os.listdir(path)  # noqa: PTH208 - a Path for each of thousands of entries is slow
        except FileNotFoundError:
            return []

    def glob(self, path: Path, pattern: str) -> Iterator[Path]:
        return path.glob(pattern)

    def walk(self, path: Path) -> Iterator[Path]:
        return _walk(path, frozenset())

    def open(self, path: Path) -> BinaryIO:
        return path.open("rb")

    def read_bytes(self, path: Path) -> bytes:
        return path.read_bytes()

    def make_folder(self, path: Path) -> None:
        path.mkdir(parents=True, exist_ok=True)

    @contextmanager
    def writing(self, path: Path) -> Iterator[Path]:
        self.make_folder(path.parent)
        yield path

    @contextmanager
    def replacing(self, path: Path) -> Iterator[Path]:
        self.make_folder(path.parent)
        with _draft_beside(path) as draft:
            yield draft
            _flush(draft)
            draft.replace(path)

    def write_once(self, path: Path, data: bytes) -> None:
        if path.exists() and path.read_bytes() == data:
            return
        _make_durable_folder(path.parent)
        with self.replacing(path) as draft:
            draft.write_bytes(data)
            draft.chmod(0o444 & draft.stat().st_mode)
        _flush_folder(path.parent)

    def create(self, path: Path, data: bytes) -> None:
        self.make_folder(path.parent)
        with _draft_beside(path) as draft:
            draft.write_bytes(data)
            _flush(draft)
            path.hardlink_to(draft)

    def append(self, path: Path, data: bytes) -> None:
        self.make_folder(path.parent)
        with path.open("ab") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())

    def move(self, path: Path, target: Path) -> None:
        self.make_folder(target.parent)
        path.replace(target)

    def remove(self, path: Path) -> None:
        path.unlink(missing_ok=True)

    def remove_folder(self, path: Path) -> None:
        shutil.rmtree(path, ignore_errors=True)

    @contextmanager
    def lock(self, path: Path) -> Iterator[None]:
        from filelock import FileLock

        self.make_folder(path.parent)
        with FileLock(path, is_singleton=True):
            yield


@contextmanager
def _draft_beside(path: Path) -> Iterator[Path]:
    draft = path.parent / f".{uuid.uuid4().hex}.tmp"
    try:
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def _walk(folder: Path, above: frozenset[Path]) -> Iterator[Path]:
    real = folder.resolve()
    if real in above:  # A link back to a parent.
        return
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_file():
                yield folder / entry.name
            elif entry.is_dir() and not entry.name.startswith("."):
                yield from _walk(folder / entry.name, above | {real})


def _make_durable_folder(folder: Path) -> None:
    """A new folder is only safe on disk once its entry in its parent is."""
    if not folder.is_dir():
        _make_durable_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        _flush_folder(folder.parent)


def _flush_folder(folder: Path) -> None:
    if os.name == "posix":  # Windows can't open a folder.
        _flush(folder)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
