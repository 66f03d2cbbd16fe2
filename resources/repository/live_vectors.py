"""The files of deletion vectors that one version of a table reads. deltalake does not list them."""

import base64
import string
import uuid
import zlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import pyarrow.parquet as pq

from resources.locations import Location
from resources.repository.damage import CORRUPT, MISSING, DamagedFile, LogListing
from resources.repository.delta_log import commit_actions, commit_file

# A vector's address ends in its file's id, in Z85. Python decodes the same code in other characters.
_ID_LENGTH = 20
_FROM_Z85 = str.maketrans(
    string.digits + string.ascii_letters + ".-:+=^!/*?&<>()[]{}@%$#",
    string.digits + string.ascii_uppercase + string.ascii_lowercase + "!#$%&()*+-;<=>?@^_`{|}~",
)


class StoredVector(NamedTuple):
    file: Location
    offset: int
    size: int

    def damage(self) -> DamagedFile | None:
        """In its file, a vector stands between its size and its checksum, of four bytes each."""
        if not self.file.exists():
            return DamagedFile(self.file, MISSING)
        with self.file.open() as content:
            content.seek(self.offset)
            stored = content.read(self.size + 8)
        vector = stored[4:-4]
        is_whole = stored == self.size.to_bytes(4) + vector + zlib.crc32(vector).to_bytes(4)
        return None if is_whole and len(vector) == self.size else DamagedFile(self.file, CORRUPT)


def live_vectors(table: Location, version: int) -> list[StoredVector]:
    """Reads the log from its last checkpoint on. Vectors that stand in the log itself are left out."""
    descriptors = {}
    for action in _file_actions(LogListing(table), version):
        if added := action.get("add"):
            descriptors[added["path"]] = added.get("deletionVector")
        # A file that gets a new vector is removed with its old one, before or after it is added again.
        elif gone := action.get("remove"):
            is_the_last_added = _place(gone.get("deletionVector")) == _place(descriptors.get(gone["path"]))
            if is_the_last_added:
                descriptors.pop(gone["path"], None)
    in_files = [each for each in descriptors.values() if each and each["storageType"] != "i"]
    return sorted(
        StoredVector(_file_of(table, each), each.get("offset") or 1, each["sizeInBytes"]) for each in in_files
    )


def _file_actions(log: LogListing, version: int) -> Iterator[Mapping[str, Any]]:
    replayed = log.replayed(version)
    for part in log.checkpoints.get(replayed.start - 1, []):
        yield from pq.ParquetFile(str(part)).read(["add.path", "add.deletionVector"]).to_pylist()
    for each in replayed:
        yield from commit_actions(commit_file(log.table, each))


def _place(descriptor: Mapping[str, Any] | None) -> object:
    return (descriptor["pathOrInlineDv"], descriptor.get("offset")) if descriptor else None


def _file_of(table: Location, descriptor: Mapping[str, Any]) -> Location:
    address = descriptor["pathOrInlineDv"]
    if descriptor["storageType"] == "p":
        return table.locate(address)
    file_id = uuid.UUID(bytes=base64.b85decode(address[-_ID_LENGTH:].translate(_FROM_Z85)))
    return table / address[:-_ID_LENGTH] / f"deletion_vector_{file_id}.bin"
