"""Reads one version of an object as a file, a part at a time."""

import io
import os
from pathlib import Path
from typing import Any, BinaryIO

from resources.locations.s3_client import S3Client, Stored

_PART_BYTES = 8 * 2**20


def open_object(client: S3Client, path: Path, version: Stored) -> BinaryIO:
    """Once the object is written over, reading raises `FileNotFoundError`, and never mixes the two."""
    if 0 < version.size <= _PART_BYTES:
        return io.BytesIO(client.get_range(path, version, 0, version.size))
    return io.BufferedReader(_Parts(client, path, version), _PART_BYTES)


class _Parts(io.RawIOBase):
    def __init__(self, client: S3Client, path: Path, version: Stored) -> None:
        self._client = client
        self._path = path
        self._version = version
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        starts = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._version.size}
        self._position = max(starts[whence] + offset, 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        part = self._next(len(buffer))
        buffer[: len(part)] = part
        return len(part)

    def readall(self) -> bytes:
        """The inherited one would ask for a few thousand bytes at a time."""
        return b"".join(iter(lambda: self._next(_PART_BYTES), b""))

    def _next(self, length: int) -> bytes:
        end = min(self._position + length, self._version.size)
        if end <= self._position:
            return b""
        part = self._client.get_range(self._path, self._version, self._position, end)
        self._position += len(part)
        return part
