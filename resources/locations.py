"""A place by URL: list it, read it, write it once, replace it or lock it.

Tables, ops tables, landing files, reports and evidence are all reached through a `Location`. Only local
folders are supported. Any other scheme is refused, so that `s3://bucket` never becomes a folder named `s3:`.

Spark's executors import this module, so it needs nothing but the standard library until a lock is taken.
"""

import hashlib
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple
from urllib.parse import unquote

from resources.errors import UsageError

PathOrUrl = str | Path

# A scheme has at least two characters, since a single letter is a Windows drive. Hadoop writes `hdfs:/data`
# with no host, and a command line turns `s3://bucket` into the same form.
_URL = re.compile(r"(?P<scheme>[A-Za-z][A-Za-z0-9+.-]+):(?=/)(?://(?P<host>[^/]*))?(?P<path>.*)", re.DOTALL)


def local_path(address: PathOrUrl) -> Path:
    """The path that a `file:` URL or a plain path names. Any other URL is refused."""
    url = _URL.fullmatch(str(address))
    if url is None:
        return Path(address)
    scheme = url["scheme"].lower()
    if scheme != "file":
        raise UsageError(
            f"Assay works on local folders only, and this address has the scheme {scheme}.",
            "Give a path or a file:/// URL. A local folder of that very name needs its full path, "
            "or ./ in front if it stands in YAML.",
        )
    if url["host"] not in (None, "", "localhost"):
        raise UsageError(
            "Assay works on local folders only, and this file URL names a host.",
            "Write it with three slashes, as in file:///data/lakehouse.",
        )
    return Path(unquote(url["path"]))


class FileInfo(NamedTuple):
    """A file that still has the same of all these has not been written to."""

    size: int
    modified_ns: int
    changed_ns: int
    """When it last changed here. A copy can keep an old modification time, but not this."""
    inode: int


@dataclass(frozen=True, order=True, repr=False)
class Location:
    """A file or a folder, which need not exist. Make one with `Location.of`.

    `str(location)` is the address to show to a person, and to hand to Spark, deltalake or Arrow. Methods
    raise `OSError` where the storage fails. Those that write make the folders that they need.
    """

    _path: Path

    @classmethod
    def of(cls, address: PathOrUrl) -> "Location":
        """From a URL, or from a path, which may start at the current folder."""
        return cls(local_path(address).absolute())

    # Addresses. Only `canonical` asks the storage.

    def __str__(self) -> str:
        return str(self._path)

    def __repr__(self) -> str:
        return f"Location.of({self.url!r})"

    def __truediv__(self, name: str) -> "Location":
        return Location(self._path / name)

    @property
    def url(self) -> str:
        return self._path.as_uri()

    @property
    def name(self) -> str:
        return self._path.name

    @property
    def parent(self) -> "Location":
        return Location(self._path.parent)

    def locate(self, address: str) -> "Location":
        """The place that a user's address names: a URL, an absolute path, or a path from this folder."""
        return Location(self._path / local_path(address))

    def relative_to(self, folder: "Location") -> str:
        """The way here from a folder above, with forward slashes."""
        return self._path.relative_to(folder._path).as_posix()

    def canonical(self) -> "Location":
        """With links and `..` followed, so that one place has one address."""
        return Location(self._path.resolve())

    # Listing.

    def exists(self) -> bool:
        return self._path.exists()

    def is_file(self) -> bool:
        return self._path.is_file()

    def is_folder(self) -> bool:
        return self._path.is_dir()

    def info(self) -> FileInfo:
        stat = self._path.stat()
        return FileInfo(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino)

    def names(self) -> list[str]:
        """What the folder holds, in no order. A folder that is not there holds nothing."""
        try:
            return os.listdir(self._path)  # noqa: PTH208 - a Path for each of thousands of entries is slow
        except FileNotFoundError:
            return []

    def glob(self, pattern: str) -> list["Location"]:
        return sorted(Location(path) for path in self._path.glob(pattern))

    def walk(self) -> Iterator["Location"]:
        """Every file below this folder, except in folders whose names start with a dot."""
        return map(Location, _walk(self._path, frozenset()))

    # Reading.

    def open(self) -> BinaryIO:
        return self._path.open("rb")

    def read_bytes(self) -> bytes:
        return self._path.read_bytes()

    def sha256(self) -> str:
        with self._path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    # Writing.

    def make_folder(self) -> None:
        self._path.mkdir(parents=True, exist_ok=True)

    def replace(self, data: bytes) -> None:
        """A reader finds the old content or the new, and never a part."""
        with self.replacing() as draft:
            draft._path.write_bytes(data)

    @contextmanager
    def replacing(self) -> Iterator["Location"]:
        """A draft to write to. If the block ends without an error, the draft takes this place whole."""
        self.parent.make_folder()
        draft = self.parent / f".{uuid.uuid4().hex}.tmp"
        try:
            yield draft
            _flush(draft._path)
            draft._path.replace(self._path)
        finally:
            draft.remove()

    def write_once(self, data: bytes) -> None:
        """Writes a read-only file whose name fixes its content, so that it outlasts a power cut.

        A file that is there already is left alone, unless it is damaged: then it gets its bytes back.
        """
        if self.exists() and self.read_bytes() == data:
            return
        _make_durable_folder(self._path.parent)
        with self.replacing() as draft:
            draft._path.write_bytes(data)
            draft._path.chmod(0o444 & draft._path.stat().st_mode)
        _flush_folder(self._path.parent)

    def create(self, data: bytes) -> None:
        """Writes the file whole, or raises `FileExistsError`. Of several writers, only one succeeds."""
        draft = self.parent / f".{uuid.uuid4().hex}.tmp"
        try:
            draft._path.write_bytes(data)
            _flush(draft._path)
            self._path.hardlink_to(draft._path)
        finally:
            draft.remove()

    def append(self, data: bytes) -> None:
        self.parent.make_folder()
        with self._path.open("ab") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())

    def copy_to(self, target: "Location") -> None:
        target.parent.make_folder()
        shutil.copyfile(self._path, target._path)

    def move_to(self, target: "Location") -> None:
        target.parent.make_folder()
        self._path.replace(target._path)

    def move_into(self, folder: "Location") -> "Location":
        """Unlike `move_to`, this also reaches another disk, and so may not happen at once."""
        target = folder / self.name
        shutil.move(self._path, target._path)
        return target

    def remove(self) -> None:
        """Removes the file, if there is one."""
        self._path.unlink(missing_ok=True)

    def remove_folder(self) -> None:
        """Removes as much of the folder as can be removed."""
        shutil.rmtree(self._path, ignore_errors=True)

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Waits for other holders. A thread may take it again, and it is let go when the process dies."""
        from filelock import FileLock

        self.parent.make_folder()
        with FileLock(self._path, is_singleton=True):
            yield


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
