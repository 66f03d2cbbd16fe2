"""Tells a table whose files were compacted from one whose files were damaged.

A decision is reopened when the signature of a table's data files changes. OPTIMIZE changes it and no row, so
a compacted table keeps the signature that it was first measured under, unless the new files prove unsound.
Stored measurements go by the files as they are, so no new decision rests on files that were not read.
"""

from typing import Literal

from medallion_assets.contracts.base import Model
from medallion_assets.lakehouse.workspace import Version, Workspace
from resources.errors import DataError
from resources.locations import Location
from resources.repository.snapshots import Snapshot


class MeasuredFiles(Model):
    """The data files that a table had when it was last measured."""

    format: Literal[1] = 1
    version: int
    rows: int
    listing: str
    signature: str
    first_signature: str
    """That of the files which held the same rows before any compaction."""


def lasting_signature(workspace: Workspace, version: Version) -> str:
    """The signature of the version's data files, which an honest compaction leaves as it was."""
    present = version.files_signature()
    measured = _measured_files(workspace, version)
    if measured and (present == measured.signature or is_unmeasured(workspace, version)):
        return measured.first_signature
    return present


def is_unmeasured(workspace: Workspace, version: Version) -> bool:
    """Whether it was compacted since it was measured, with nothing amiss that shows without reading it."""
    measured = _measured_files(workspace, version)
    if not measured or not isinstance(version, Snapshot):
        return False
    if version.listing == measured.listing:
        return False
    return version.rows == measured.rows and version.has_its_files()


def record_measured(workspace: Workspace, version: Version, *, is_sound: bool) -> None:
    """Call it once these files have been measured. Without this record, a compaction reopens decisions."""
    if workspace.read_only or not isinstance(version, Snapshot):
        return
    earlier = _measured_files(workspace, version)
    signature = version.files_signature()
    if earlier and earlier.listing == version.listing and (earlier.signature == signature or not is_sound):
        return
    record = MeasuredFiles(
        version=version.pin.version,
        rows=version.rows,
        listing=version.listing,
        signature=signature,
        first_signature=lasting_signature(workspace, version) if is_sound else signature,
    )
    _record_file(workspace, version).replace(record.model_dump_json().encode())


def obsolete_records(workspace: Workspace) -> list[Location]:
    """Those about tables that the project no longer has. Gold becomes a new table when its columns change."""
    in_use = set()
    for name, dataset in workspace.project.datasets.items():
        try:
            tables = [workspace.version(name), workspace.quarantine(dataset).snapshot()]
        except DataError:
            return []
        in_use |= {_record_file(workspace, table) for table in tables if table}
    return [file for file in (workspace.storage.root / "_measured").glob("*.json") if file not in in_use]


def _measured_files(workspace: Workspace, version: Version) -> MeasuredFiles | None:
    """None unless the record is about this very version."""
    try:
        record = MeasuredFiles.model_validate_json(_record_file(workspace, version).read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    return record if record.version == version.pin.version else None


def _record_file(workspace: Workspace, version: Version) -> Location:
    return (workspace.storage.root / f"_measured/{version.pin.id}.json").as_of_late()
