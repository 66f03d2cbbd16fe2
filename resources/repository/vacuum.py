"""Finds the files in a table's folder that no version needs which is still to be kept.

Unlike Delta's VACUUM, it can keep single old versions, and it leaves files that are not Delta's alone.
"""

import re
from collections.abc import Collection, Iterator
from datetime import datetime, timedelta

import pyarrow as pa

from resources.locations import Location
from resources.repository import parquet_files
from resources.repository.file_history import FileHistory, modified_at

# No write takes this long, also not one that an engine goes on with after its run was killed.
ABANDONED_AFTER = timedelta(days=1)
DRAFT = re.compile(r"\.[0-9a-f]{32}\.tmp")
"""The names that `Location.replacing` writes under."""

_LOG_FILE = re.compile(r"[0-9]{20}\.(json|crc|checkpoint[.0-9]*\.parquet)")
_DELTAS_FILE = re.compile(r"(part|cdc)-.*\.parquet|deletion_vector_.*\.bin")


def expired_files(
    history: FileHistory, *, now: datetime, retention: timedelta, needed: Collection[int] = ()
) -> list[Location]:
    """The latest version is kept, each that was the latest within `retention`, and the `needed` ones."""
    cutoff = now - retention
    oldest_kept = _latest_at(history, cutoff)
    log_starts_at = history.committed_at(history.first)
    # Where the log no longer holds a version, nothing tells which of the older files it had.
    keeps_versions_before_log = log_starts_at > cutoff or any(each < history.first for each in needed)

    def is_expired(file: Location) -> bool:
        try:
            written_at = modified_at(file)
        except FileNotFoundError:  # A dry run takes no lock, so a writer may be at work.
            return False
        if history.first > 0 and keeps_versions_before_log and written_at <= log_starts_at:
            return False
        if file not in history.versions_of:
            is_ours = _DELTAS_FILE.fullmatch(file.name) or DRAFT.fullmatch(file.name)
            return bool(is_ours) and written_at < now - ABANDONED_AFTER
        for versions in history.versions_of[file]:
            if versions.stop > oldest_kept or any(each in versions for each in needed):
                return False
        return True

    return [file for file in _files_beside_log(history.snapshot.location.as_listed()) if is_expired(file)]


def expired_log_files(
    history: FileHistory, *, now: datetime, retention: timedelta, needed: Collection[int] = ()
) -> list[Location]:
    """Oldest first. The log is cut at a checkpoint, and keeps the last commit that has Assay's stamp."""
    snapshot = history.snapshot
    kept = [_latest_at(history, now - retention), snapshot.pin.version, *needed]
    if snapshot.own_commit:
        kept.append(snapshot.own_commit.version)
    log = snapshot.location / "_delta_log"
    names = sorted(name for name in log.names() if _LOG_FILE.fullmatch(name))
    checkpoints = [_version_of(name) for name in names if name.endswith(".checkpoint.parquet")]
    start = max((version for version in checkpoints if version <= min(kept)), default=0)
    if not start or not _is_readable(log / f"{start:020}.checkpoint.parquet"):
        return []
    return [log / name for name in names if _version_of(name) < start]


def remove_with_checksum(file: Location) -> None:
    """Hadoop's hidden checksum goes first, so that none is ever left without its file."""
    (file.parent / f".{file.name}.crc").remove()
    file.remove()


def _version_of(log_file: str) -> int:
    return int(log_file.partition(".")[0])


def _is_readable(checkpoint: Location) -> bool:
    """Once the commits before it are gone, nothing else holds what it does."""
    try:
        parquet_files.open_parquet(checkpoint).read()
    except (OSError, pa.ArrowException):
        return False
    return True


def _latest_at(history: FileHistory, moment: datetime) -> int:
    """The version that was the latest then, or else the first."""
    version = history.first
    while version < history.snapshot.number and history.committed_at(version + 1) <= moment:
        version += 1
    return version


def _files_beside_log(folder: Location) -> Iterator[Location]:
    """A folder with a log of its own is another table, which a `path` may have put there."""
    for name in sorted(folder.names()):
        entry = folder / name
        if not entry.is_folder():
            yield entry
        elif _is_deltas_folder(entry) and not (entry / "_delta_log").exists():
            yield from _files_beside_log(entry)


def _is_deltas_folder(folder: Location) -> bool:
    """That of a partition, of the change feed, or one of the two-letter ones that spread files out."""
    return re.fullmatch(r".+=.*|_change_data|[0-9A-Za-z]{2}", folder.name) is not None
