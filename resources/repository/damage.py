"""Finds the files of a Delta table that are missing, cut short or corrupt. It only reads, with no JVM."""

import json
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa

from resources.errors import DataError
from resources.locations import Location
from resources.repository import parquet_files
from resources.repository.delta_log import commit_actions, commit_file, log_folder

LAST_CHECKPOINT = "_last_checkpoint"
_COMMIT_NAME = re.compile(r"([0-9]{20})\.json")
_CHECKPOINT_NAME = re.compile(r"([0-9]{20})\.checkpoint(\..+)?\.parquet")
_FILES_NAMED = 3
MISSING = "is missing"
CORRUPT = "is corrupt or cut short"


class DamagedFile(NamedTuple):
    file: Location
    fault: str

    def __str__(self) -> str:
        return f"{self.file} {self.fault}"


class DamagedTableError(DataError):
    """Whoever knows what the table is for can give a better remedy than this one."""

    def __init__(
        self,
        cause: str,
        remedy: str = "Restore the table from a backup, or run `assay doctor`, which says how to mend it.",
        table: Location | None = None,
    ) -> None:
        super().__init__(cause, remedy)
        self.table = table

    @classmethod
    def of(cls, table: Location, files: Sequence[DamagedFile]) -> "DamagedTableError":
        return cls(f"The table {table.name} is damaged: {in_words(files)}.", table=table)


def in_words(files: Sequence[DamagedFile]) -> str:
    named = ", ".join(map(str, files[:_FILES_NAMED]))
    if len(files) > _FILES_NAMED:
        return f"{named}, and {len(files) - _FILES_NAMED:,} more files are damaged"
    return named


class LogListing:
    """The commits and checkpoints in a table's log, from one listing."""

    def __init__(self, table: Location) -> None:
        self.table = table
        self.folder = log_folder(table)
        self.commits: set[int] = set()
        self.checkpoints: dict[int, list[Location]] = {}
        for name in _names_in(self.folder):
            if commit := _COMMIT_NAME.fullmatch(name):
                self.commits.add(int(commit[1]))
            elif checkpoint := _CHECKPOINT_NAME.fullmatch(name):
                self.checkpoints.setdefault(int(checkpoint[1]), []).append(self.folder / name)

    @property
    def latest(self) -> int | None:
        return max([*self.commits, *self.checkpoints], default=None)

    def replayed(self, version: int) -> range:
        """The commits that a reader of this version applies, after the last checkpoint up to it."""
        checkpoint = max((each for each in self.checkpoints if each <= version), default=-1)
        return range(checkpoint + 1, version + 1)

    def damage(self) -> list[DamagedFile]:
        """Of the files that the latest version rests on."""
        latest = self.latest
        if latest is None:
            return []
        replayed = self.replayed(latest)
        return [
            *self.damaged_checkpoint(replayed.start - 1),
            *(each for each in self._damaged_pointer() if each.fault == MISSING),
            *self.damaged_commits(sorted({*replayed, latest})),
        ]

    def require_sound(self) -> None:
        if damaged := self.damage():
            raise DamagedTableError.of(self.table, damaged)

    def older_damage(self) -> list[DamagedFile]:
        """Of the files that the latest version can be read without."""
        latest = self.latest
        if latest is None or not self.commits:
            return []
        start = self.replayed(latest).start
        found = self.damaged_commits(range(min(self.commits), min(start, latest)))
        for version in sorted(self.checkpoints)[:-1]:
            found += self.damaged_checkpoint(version)
        found += [each for each in self._damaged_pointer() if each.fault == CORRUPT]
        return found

    def damaged_commits(self, versions: Iterable[int]) -> list[DamagedFile]:
        found = []
        for version in versions:
            file = commit_file(self.table, version)
            if version not in self.commits:
                found.append(DamagedFile(file, MISSING))
            elif not commit_actions(file) or not _fits_its_checksums(file):
                found.append(DamagedFile(file, CORRUPT))
        return found

    def damaged_checkpoint(self, version: int) -> list[DamagedFile]:
        files = self.checkpoints.get(version, [])
        return [DamagedFile(file, CORRUPT) for file in files if not is_readable(file)]

    def _damaged_pointer(self) -> Iterator[DamagedFile]:
        """The file that names the last checkpoint need not be there, but what it names must be."""
        pointer = self.folder / LAST_CHECKPOINT
        if not pointer.exists():
            return
        try:
            version = int(json.loads(pointer.read_bytes())["version"])
        except (ValueError, KeyError, TypeError):
            yield DamagedFile(pointer, CORRUPT)
            return
        if version not in self.checkpoints and not self.folder.glob(f"{version:020}.checkpoint.*.json"):
            yield DamagedFile(self.folder / f"{version:020}.checkpoint.parquet", MISSING)


def latest_in_log(table: Location) -> int | None:
    """As `LogListing.latest`. Every look at a table asks for it, so it parses no more names than it must."""
    log = log_folder(table)
    for name in sorted(_names_in(log), reverse=True):
        if found := _COMMIT_NAME.fullmatch(name) or _CHECKPOINT_NAME.fullmatch(name):
            return int(found[1])
    return None


def _names_in(log: Location) -> list[str]:
    try:
        return log.names()
    except NotADirectoryError:
        return []


def empty_commits(table: Location, version: int) -> list[DamagedFile]:
    """Among those that this version rests on. Only the commits since a checkpoint are looked at."""
    for each in range(version, -1, -1):
        commit = commit_file(table, each)
        if (commit.parent / f"{each:020}.checkpoint.parquet").exists() or not commit.exists():
            break
        if not commit.info().size:
            log = LogListing(table)  # It also knows checkpoints in several parts.
            return log.damaged_commits(log.replayed(version))
    return []


def damaged_data_files(sizes: Mapping[Location, int], *, read_whole: bool) -> list[DamagedFile]:
    """`sizes` are the log's. Unless `read_whole`, a file is known only by its size and its footer."""
    found = []
    for file, size in sorted(sizes.items()):
        if not file.exists():
            found.append(DamagedFile(file, MISSING))
        elif file.info().size != size or not is_readable(file, whole=read_whole):
            found.append(DamagedFile(file, CORRUPT))
    return found


def is_readable(parquet: Location, *, whole: bool = True) -> bool:
    """A file that may not be opened is not damaged, so that raises."""
    try:
        with parquet_files.open_parquet(parquet, page_checksum_verification=True) as file:
            if whole:
                for batch in file.iter_batches():
                    batch.validate(full=True)
    except PermissionError:
        raise
    except (OSError, ValueError, pa.ArrowException):
        return False
    return not whole or _fits_its_checksums(parquet)


def checksum_file(file: Location) -> Location:
    """Spark leaves one beside each file that it writes, and refuses to read a file that does not fit it."""
    return file.parent / f".{file.name}.crc"


def _fits_its_checksums(file: Location) -> bool:
    """Hadoop's format: a mark, the size of a chunk, and a CRC-32 of each chunk."""
    try:
        stored = checksum_file(file).read_bytes()
    except FileNotFoundError:
        return True
    chunk_size = int.from_bytes(stored[4:8])
    if not stored.startswith(b"crc\0") or not chunk_size:
        return True  # Hadoop does not use such a file either.
    found = bytearray()
    with file.open() as content:
        while chunk := content.read(chunk_size):
            found += zlib.crc32(chunk).to_bytes(4)
    return found == stored[8:]
