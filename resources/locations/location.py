"""`Location`: a file or a folder, on a disk or in S3."""

import hashlib
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from errno import EXDEV
from pathlib import Path
from typing import BinaryIO
from urllib.parse import quote

from resources.locations import leases
from resources.locations.bucket import Bucket, ListedBucket, RecentBucket
from resources.locations.disk import Disk
from resources.locations.s3_client import S3Client
from resources.locations.s3_options import RETRIES, StoreOptions
from resources.locations.store import FileInfo, Store
from resources.locations.urls import PathOrUrl, bucket_and_path, is_s3, local_path

_DISK = Disk()
_DEFAULT_OPTIONS = StoreOptions()


@dataclass(frozen=True, repr=False)
class Location:
    """A file or a folder, which need not exist. Make one with `Location.of`.

    `str(location)` is the address to show to a person. Methods raise `OSError` where a disk fails or a file
    is missing, and `StoreError` where S3 fails. Those that write make the folders that they need.
    """

    _path: Path
    _s3: S3Client | None = None
    _store: Store = field(default=_DISK, compare=False)
    _options: StoreOptions = field(default=_DEFAULT_OPTIONS, compare=False)

    @classmethod
    def of(cls, address: PathOrUrl, options: StoreOptions = _DEFAULT_OPTIONS) -> "Location":
        """From a URL, or from a path, which may start at the current folder.

        `options` hold for each place in S3 that is reached from this one.
        """
        if not is_s3(address):
            return cls(local_path(address).absolute(), _options=options)
        bucket, path = bucket_and_path(address)
        client = S3Client(bucket, options.resolved())
        return cls(path, client, Bucket(client), options)

    @classmethod
    @contextmanager
    def temporary(cls) -> Iterator["Location"]:
        """An empty folder on this machine."""
        with tempfile.TemporaryDirectory(prefix="assay-") as folder:
            yield cls.of(folder)

    # Addresses. Only `canonical` asks the storage.

    def __str__(self) -> str:
        return self._s3.address(self._path) if self._s3 else str(self._path)

    def __repr__(self) -> str:
        return f"Location.of({str(self) if self._s3 else self.url!r})"

    def __lt__(self, other: "Location") -> bool:
        return self._path < other._path

    def __truediv__(self, name: str) -> "Location":
        return self._at(self._path / name)

    @property
    def is_local(self) -> bool:
        return self._s3 is None

    @property
    def url(self) -> str:
        """With percent escapes."""
        return quote(str(self), safe=":/") if self._s3 else self._path.as_uri()

    @property
    def name(self) -> str:
        return self._path.name

    @property
    def parent(self) -> "Location":
        return self._at(self._path.parent)

    def locate(self, address: str) -> "Location":
        """The place that a user's address names: a URL, an absolute path, or a path from this folder."""
        if is_s3(address) or local_path(address).is_absolute():
            return Location.of(address, self._options)
        return self._at(self._path / local_path(address))

    def steps_to(self, address: str) -> tuple["Location", tuple[str, ...]]:
        """As `locate`, in steps: where the address starts, and the names that lead on from there."""
        if not is_s3(address):
            return self, local_path(address).parts
        place = self.locate(address)
        return place._at(Path("/")), place._path.parts[1:]

    def relative_to(self, folder: "Location") -> str:
        """The way here from a folder above, with forward slashes."""
        if self._s3 != folder._s3:
            raise ValueError(f"{self} is not under {folder}")
        return self._path.relative_to(folder._path).as_posix()

    def shown_from(self, folder: "Location") -> str:
        """The way here from that folder if it lies above, and else the whole address."""
        with suppress(ValueError):
            return self.relative_to(folder)
        return str(self)

    def canonical(self) -> "Location":
        """With links and `..` followed, so that one place has one address."""
        return self if self._s3 else self._at(self._path.resolve())

    # What other libraries need to reach it.

    @property
    def delta_address(self) -> str:
        return self.url if self._s3 else str(self)

    @property
    def delta_options(self) -> dict[str, str]:
        """The `storage_options` of deltalake. They may hold keys."""
        if self._s3 is None:
            return {}
        return self._s3.access.for_object_store() | {"max_retries": str(RETRIES)}

    @property
    def hadoop_address(self) -> str:
        """Always with its scheme, since Hadoop looks for a bare path in its default file system."""
        if self._s3:
            return str(self).replace("s3://", "s3a://", 1)
        return f"file://{self._path.as_posix()}"

    @property
    def hadoop_settings(self) -> dict[str, str]:
        """They may hold keys."""
        return self._s3.access.for_hadoop(self._s3.bucket) if self._s3 else {}

    # Listing.

    def as_listed(self) -> "Location":
        """The same place, for a look at many files that costs S3 one request for each folder.

        Once a folder has been listed through it, the files there stay those versions. One that has been
        written over is then missing when it is opened.
        """
        return Location(self._path, self._s3, ListedBucket(self._s3), self._options) if self._s3 else self

    def as_of_late(self) -> "Location":
        """The same place, but S3 may be seen as it was a few seconds ago; see `recent_listings`."""
        return Location(self._path, self._s3, RecentBucket(self._s3), self._options) if self._s3 else self

    def exists(self) -> bool:
        return self._store.exists(self._path)

    def is_file(self) -> bool:
        return self._store.is_file(self._path)

    def is_folder(self) -> bool:
        return self._store.is_folder(self._path)

    def info(self) -> FileInfo:
        return self._store.info(self._path)

    def names(self) -> list[str]:
        """What the folder holds, in no order. A folder that is not there holds nothing."""
        return self._store.names(self._path)

    def glob(self, pattern: str) -> list["Location"]:
        return [self._at(path) for path in sorted(self._store.glob(self._path, pattern))]

    def walk(self) -> Iterator["Location"]:
        """Every file below this folder, except in folders whose names start with a dot."""
        return map(self._at, self._store.walk(self._path))

    # Reading.

    def open(self) -> BinaryIO:
        return self._store.open(self._path)

    def read_bytes(self) -> bytes:
        return self._store.read_bytes(self._path)

    def sha256(self) -> str:
        digest = hashlib.sha256()
        with self.open() as file:
            while part := file.read(2**20):
                digest.update(part)
        return digest.hexdigest()

    # Writing.

    def make_folder(self) -> None:
        self._store.make_folder(self._path)

    def replace(self, data: bytes) -> None:
        """A reader finds the old content or the new, and never a part."""
        with self.replacing() as draft:
            draft._path.write_bytes(data)

    @contextmanager
    def replacing(self) -> Iterator["Location"]:
        """A local draft to write to. If the block ends without an error, the draft takes this place whole."""
        with self._store.replacing(self._path) as draft:
            yield Location(draft)

    @contextmanager
    def writing(self) -> Iterator["Location"]:
        """As `replacing`, for scratch files. After an error or a power cut, a part may be there."""
        with self._store.writing(self._path) as file:
            yield Location(file)

    def write_once(self, data: bytes) -> None:
        """Writes a read-only file whose name fixes its content, so that it outlasts a power cut.

        A file that is there already is left alone. If it is damaged, it gets its bytes back on a disk, and
        is an error in S3, where no request of this method can write over anything.
        """
        self._store.write_once(self._path, data)

    def create(self, data: bytes) -> None:
        """Writes the file whole, or raises `FileExistsError`. Of several writers, only one succeeds."""
        self._store.create(self._path, data)

    def append(self, data: bytes) -> None:
        self._store.append(self._path, data)

    def copy_to(self, target: "Location") -> None:
        with self.open() as source, target.writing() as local, local._path.open("wb") as copy:
            shutil.copyfileobj(source, copy, 2**20)

    def move_to(self, target: "Location") -> None:
        """Within one disk or one bucket."""
        if self._s3 != target._s3:
            raise OSError(EXDEV, "It lies in another store", str(target))
        self._store.move(self._path, target._path)

    def move_into(self, folder: "Location") -> "Location":
        """Moves a file. Unlike `move_to`, this reaches any other place, and so may not happen at once."""
        target = folder / self.name
        try:
            self.move_to(target)
        except OSError as error:
            if error.errno != EXDEV:
                raise
            self.copy_to(target)
            self.remove()
        return target

    def remove(self) -> None:
        """Removes the file, if there is one."""
        self._store.remove(self._path)

    def remove_folder(self) -> None:
        """Removes as much of the folder as can be removed."""
        self._store.remove_folder(self._path)

    # Locking.

    def lock(self) -> AbstractContextManager[None]:
        """Waits for other holders. A thread may take it again.

        On a disk, it is let go when the process dies. In S3 it is a lease, which then runs out.
        """
        if self._s3:
            return leases.holding(self._s3, self._path, self._options.lease_seconds, self._settle)
        return _DISK.lock(self._path)

    def lease(self) -> leases.LeaseState:
        """Of a lock in S3."""
        assert self._s3
        return leases.state_of(self._s3, self._path)

    def claimed(self, stand_in: bytes, *, follows: "Location | None" = None) -> AbstractContextManager[None]:
        """Checks this thread's leases, for a block that creates this file.

        If one of them is taken over before the block has ended, its new holder creates the file with
        `stand_in`, unless the file that it `follows` is gone. So the file can't appear behind its back.
        """
        return leases.claiming(leases.Claim(str(self), stand_in.decode(), str(follows) if follows else None))

    def _settle(self, claim: leases.Claim) -> None:
        if claim.follows is None or self.locate(claim.follows).is_file():
            with suppress(FileExistsError):
                self.locate(claim.address).create(claim.stand_in.encode())

    def _at(self, path: Path) -> "Location":
        return Location(path, self._s3, self._store, self._options)
