"""Deletion vectors: bitmaps by which Delta hides rows of a data file, so that it need not be rewritten.

deltalake reads them and does not write them. The format is that of the Delta protocol, under "Deletion
Vectors". Assay never reads its tables through this module, so a fault here shows in their gates.
"""

import base64
import string
import struct
import uuid
import zlib
from collections.abc import Mapping
from typing import Any, NamedTuple

from pyroaring import BitMap64

from resources.locations import Location
from resources.repository.damage import CORRUPT, MISSING, DamagedFile

PROPERTY = "delta.enableDeletionVectors"
Descriptor = Mapping[str, Any]
"""How the log names one vector."""

_FILE_VERSION = b"\x01"
_PORTABLE_BITMAP = struct.pack("<I", 1681511377)
# Python has Z85 only from 3.13 on. It is Base85 with another alphabet.
_BASE85 = string.digits + string.ascii_uppercase + string.ascii_lowercase + "!#$%&()*+-;<=>?@^_`{|}~"
_Z85 = string.digits + string.ascii_lowercase + string.ascii_uppercase + ".-:+=^!/*?&<>()[]{}@%$#"
_ENCODED_NAME_LENGTH = 20


class StoredVector(NamedTuple):
    file: Location
    offset: int
    size: int

    @classmethod
    def named_by(cls, table: Location, descriptor: Descriptor | None) -> "StoredVector | None":
        """None also for a vector that stands in the log itself."""
        if not descriptor or descriptor["storageType"] == "i":
            return None
        address = descriptor["pathOrInlineDv"]
        if descriptor["storageType"] == "p":
            file = table.locate(address)
        else:
            encoded_name = address[-_ENCODED_NAME_LENGTH:].translate(str.maketrans(_Z85, _BASE85))
            folder = table / address[:-_ENCODED_NAME_LENGTH]
            file = _vectors_file(folder, uuid.UUID(bytes=base64.b85decode(encoded_name)))
        return cls(file, descriptor.get("offset") or 1, descriptor["sizeInBytes"])

    def damage(self) -> DamagedFile | None:
        if not self.file.exists():
            return DamagedFile(self.file, MISSING)
        with self.file.open() as content:
            content.seek(self.offset)
            stored = content.read(self.size + 8)
        vector = stored[4:-4]
        is_whole = len(vector) == self.size and stored == _framed(vector)
        return None if is_whole else DamagedFile(self.file, CORRUPT)


def write_vectors(table: Location, hidden: Mapping[Location, BitMap64]) -> dict[Location, Descriptor]:
    """One file, with a vector of the `hidden` row numbers of each data file."""
    name = uuid.uuid4()
    encoded_name = base64.b85encode(name.bytes).decode().translate(str.maketrans(_BASE85, _Z85))
    content = bytearray(_FILE_VERSION)
    descriptors: dict[Location, Descriptor] = {}
    for file, positions in hidden.items():
        vector = _PORTABLE_BITMAP + positions.serialize()
        descriptors[file] = {
            "storageType": "u",
            "pathOrInlineDv": encoded_name,
            "offset": len(content),
            "sizeInBytes": len(vector),
            "cardinality": len(positions),
        }
        content += _framed(vector)
    if descriptors:
        _vectors_file(table, name).replace(bytes(content))
    return descriptors


def _framed(vector: bytes) -> bytes:
    """In its file, a vector stands between its size and its checksum."""
    return struct.pack(">I", len(vector)) + vector + struct.pack(">I", zlib.crc32(vector))


def _vectors_file(folder: Location, name: uuid.UUID) -> Location:
    return folder / f"deletion_vector_{name}.bin"
