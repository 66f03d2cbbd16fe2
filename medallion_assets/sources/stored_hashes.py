"""Keeps the hashes of landing files, so that a new process reads only the files that have changed.

A hash counts while its file has the same size, inode, modification time and change time. A program can put
the modification time back, but any write moves the change time. In S3, the ETag stands for the inode.
"""

import hashlib
import json
from contextlib import suppress
from time import time_ns

from medallion_assets.contracts.datasets import Bronze
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.sources import landing
from resources.locations import FileInfo, Location, is_s3
from resources.locations.s3_client import StoreError

_FORMAT = 1
# Some file systems keep times in steps of two seconds. A second write within one would leave no trace.
_SETTLED_AFTER_NS = 2_500_000_000

# For each file's address: its `FileInfo`, and then its hash.
_Entries = dict[str, list[int | str]]


class StoredHashes:
    """Those of one dataset, for one look at its landing folder."""

    def __init__(self, workspace: Workspace, bronze: Bronze) -> None:
        self._may_write = not workspace.read_only
        self._file = _folder(workspace, bronze) / f"{bronze.name}.json"
        self._stored = _load(self._file)
        self._seen: _Entries = {}

    def sha256(self, file: Location) -> str:
        info = file.info()
        entry = self._stored.get(str(file))
        if entry and entry[:-1] == list(info):
            self._seen[str(file)] = entry
            return str(entry[-1])
        if file.is_local and not _has_settled(info):
            return landing.sha256(file)
        content_hash = file.sha256()
        if file.info() == info:
            self._seen[str(file)] = [*info, content_hash]
        return content_hash

    def read_again(self) -> None:
        """Drops each hash that its file no longer has."""
        for address, entry in self._stored.items():
            with suppress(OSError):
                if Location.of(address).sha256() == entry[-1]:
                    self._seen[address] = entry

    def save(self) -> None:
        """Keeps those that were asked for. Where that is not allowed, the next process hashes them again."""
        if self._may_write and self._seen != self._stored:
            content = json.dumps({"format": _FORMAT, "files": self._seen}).encode()
            with suppress(OSError, StoreError):
                self._file.replace(_checksum(content) + b"\n" + content)


def check_stored_hashes(workspace: Workspace) -> None:
    """Finds what no time stamp shows: a failing disk, or a file system that keeps no change time."""
    for bronze in workspace.project.of_kind(Bronze):
        if is_s3(bronze.contract.landing_path or ""):
            continue  # An ETag shows every write.
        hashes = StoredHashes(workspace, bronze)
        hashes.read_again()
        hashes.save()


def _folder(workspace: Workspace, bronze: Bronze) -> Location:
    """An ETag is the same for every host, while an inode means nothing on another machine."""
    if is_s3(bronze.contract.landing_path or ""):
        return workspace.storage.root / "_landing_hashes"
    return workspace.private_folder / "landing_hashes"


def _has_settled(info: FileInfo) -> bool:
    # The file system stamps files by the machine's time, so `resources.clock` would not do here.
    return time_ns() - info.changed_ns > _SETTLED_AFTER_NS


def _load(file: Location) -> _Entries:
    """Nothing, if the file is missing, damaged or of another format."""
    try:
        checksum, _, content = file.read_bytes().partition(b"\n")
    except OSError:
        return {}
    if checksum != _checksum(content):
        return {}
    stored = json.loads(content)
    return dict(stored["files"]) if stored["format"] == _FORMAT else {}


def _checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()
