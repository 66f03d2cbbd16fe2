"""Objects in an S3 bucket, as files and folders. A folder is there for as long as something lies in it."""

import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from errno import ENOTEMPTY
from fnmatch import fnmatchcase
from pathlib import Path
from typing import BinaryIO

from resources.locations import leases, recent_listings
from resources.locations.s3_client import Listing, S3Client, Stored, StoreError
from resources.locations.s3_reader import open_object
from resources.locations.store import FileInfo

_REQUESTS_AT_ONCE = 16


class Bucket:
    """Whoever has lost a lease can't replace, move or remove anything."""

    def __init__(self, client: S3Client) -> None:
        self.client = client

    def exists(self, path: Path) -> bool:
        return self.is_file(path) or self.is_folder(path)

    def is_file(self, path: Path) -> bool:
        try:
            self._version(path)
        except FileNotFoundError:
            return False
        return True

    def is_folder(self, path: Path) -> bool:
        return self._list(path).exists

    def info(self, path: Path) -> FileInfo:
        return self._version(path).info

    def names(self, path: Path) -> list[str]:
        listing = self._list(path)
        return list(listing.files.keys() | listing.folders)

    def glob(self, path: Path, pattern: str) -> Iterator[Path]:
        first, _, rest = pattern.partition("/")
        if first == "**":
            for folder, _ in self._folders_from(path):
                yield from self.glob(folder, rest) if rest else [folder]
            return
        listing = self._list(path)
        for name in listing.folders if rest else listing.files.keys() | listing.folders:
            if fnmatchcase(name, first):
                yield from self.glob(path / name, rest) if rest else [path / name]

    def walk(self, path: Path) -> Iterator[Path]:
        return self._files_from(path, with_hidden=False)

    def open(self, path: Path) -> BinaryIO:
        return open_object(self.client, path, self._version(path))

    def read_bytes(self, path: Path) -> bytes:
        return self.client.get(path)[0]

    def make_folder(self, path: Path) -> None:
        pass

    @contextmanager
    def replacing(self, path: Path) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix="assay-") as folder:
            draft = Path(folder, "draft")
            yield draft
            leases.require_held()
            self.client.put(path, draft)
            recent_listings.forget()

    writing = replacing

    def write_once(self, path: Path, data: bytes) -> None:
        try:
            self.create(path, data)
        except FileExistsError:
            raise StoreError(
                f"{self.client.address(path)} is damaged, and Assay writes over no such file in S3.",
                "Restore its earlier version, or delete it so that it can be written again.",
            ) from None

    def create(self, path: Path, data: bytes) -> None:
        leases.require_held()
        self.client.put_if(path, data, over=None)
        recent_listings.forget()

    def append(self, path: Path, data: bytes) -> None:
        while True:
            before, etag = b"", None
            with suppress(FileNotFoundError):
                before, stored = self.client.get(path)
                etag = stored.etag
            with suppress(FileExistsError):
                self.client.put_if(path, before + data, over=etag)
                recent_listings.forget()
                return

    def move(self, path: Path, target: Path) -> None:
        """A folder moves file by file, and a move that was cut short can be made again.

        A table's first commit arrives last and leaves first. So half a table reads as damaged, and never as
        an earlier version of itself.
        """
        if self.is_file(path):
            moves = {path: target}
        else:
            files = sorted(self._files_from(path, with_hidden=True))
            moves = {file: target / file.relative_to(path) for file in files}
            self._require_room(moves, target)
        if not moves:
            raise self.client.missing(path)
        for file in reversed(moves):
            leases.require_held()
            self.client.copy(file, moves[file])
        first, *others = sorted(moves, key=lambda file: "_delta_log" not in file.parts)
        self._delete([first])
        self._delete(others)

    def remove(self, path: Path) -> None:
        self._delete([path])

    def remove_folder(self, path: Path) -> None:
        with suppress(StoreError):
            self._delete(list(self._files_from(path, with_hidden=True)))

    def _version(self, path: Path) -> Stored:
        return self.client.head(path)

    def _list(self, path: Path) -> Listing:
        return self.client.list(path)

    def _version_in(self, listing: Listing, path: Path) -> Stored:
        if path.name not in listing.files:
            raise self.client.missing(path)
        return listing.files[path.name]

    def _delete(self, paths: Sequence[Path]) -> None:
        leases.require_held()
        self.client.delete(paths)
        recent_listings.forget()

    def _require_room(self, moves: dict[Path, Path], target: Path) -> None:
        """What lies at the target may only be what an earlier try has copied."""
        taken = set(self._files_from(target, with_hidden=True))
        for file, place in moves.items():
            if place in taken and self.read_bytes(place) != self.read_bytes(file):
                raise OSError(ENOTEMPTY, "Directory not empty", self.client.address(target))

    def _files_from(self, path: Path, *, with_hidden: bool) -> Iterator[Path]:
        for folder, listing in self._folders_from(path, with_hidden=with_hidden):
            yield from (folder / name for name in listing.files)

    def _folders_from(self, path: Path, *, with_hidden: bool = True) -> Iterator[tuple[Path, Listing]]:
        """One listing for each. In a single one of all, a folder's marker looks like an empty file."""
        level = [path]
        while level:
            with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
                listed = list(zip(level, pool.map(self._list, level), strict=True))
            yield from listed
            below = [folder / name for folder, listing in listed for name in listing.folders]
            level = [folder for folder in below if with_hidden or not folder.name.startswith(".")]


class ListedBucket(Bucket):
    """Lists each folder once, and answers from that what lies in it."""

    def __init__(self, client: S3Client) -> None:
        super().__init__(client)
        self._listings: dict[Path, Listing] = {}

    def is_folder(self, path: Path) -> bool:
        if path.name and path.parent in self._listings:
            return path.name in self._listings[path.parent].folders
        return super().is_folder(path)

    def _version(self, path: Path) -> Stored:
        if path.parent not in self._listings:
            return super()._version(path)
        return self._version_in(self._listings[path.parent], path)

    def _list(self, path: Path) -> Listing:
        if path not in self._listings:
            self._listings[path] = super()._list(path)
        return self._listings[path]


class RecentBucket(Bucket):
    """Answers from the listings of the last few seconds."""

    def exists(self, path: Path) -> bool:
        listing = self._list(path.parent)
        return path.name in listing.files or path.name in listing.folders

    def read_bytes(self, path: Path) -> bytes:
        self._version(path)  # One that is not listed is not asked for.
        return super().read_bytes(path)

    def _version(self, path: Path) -> Stored:
        return self._version_in(self._list(path.parent), path)

    def _list(self, path: Path) -> Listing:
        return recent_listings.listing(self.client, path)
