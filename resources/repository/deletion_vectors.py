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
from typing import Any

from pyroaring import BitMap64

from resources.locations import Location

PROPERTY = "delta.enableDeletionVectors"
Descriptor = Mapping[str, Any]
"""How the log names one vector."""

_FILE_VERSION = b"\x01"
_PORTABLE_BITMAP = struct.pack("<I", 1681511377)
# Python has Z85 only from 3.13 on. It is Base85 with another alphabet.
_BASE85 = string.digits + string.ascii_uppercase + string.ascii_lowercase + "!#$%&()*+-;<=>?@^_`{|}~"
_Z85 = string.digits + string.ascii_lowercase + string.ascii_uppercase + ".-:+=^!/*?&<>()[]{}@%$#"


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
        content += struct.pack(">I", len(vector)) + vector + struct.pack(">I", zlib.crc32(vector))
    if descriptors:
        (table / f"deletion_vector_{name}.bin").replace(bytes(content))
    return descriptors
