"""A project's reports and evidence belong to one lakehouse. Each folder holds a note of where that lies."""

import json
from contextlib import suppress

from medallion_assets.lakehouse.storage import Storage
from resources.errors import DataError, UsageError
from resources.locations import Location
from resources.repository.snapshots import open_snapshot

_NOTES = ("evidence/lakehouse.json", "reports/certificates/.lakehouse.json")
_DEFAULT_ADDRESS = "lakehouse"


def record_lakehouse(project_root: Location, storage: Storage) -> None:
    """One inside the project is noted by its way from there, so that the project can be moved or copied."""
    address = str(storage.root)
    with suppress(ValueError):
        address = f"./{storage.root.relative_to(project_root)}"
    content = json.dumps({"format": 1, "address": address}).encode()
    for name in _NOTES:
        note = project_root / name
        if not note.exists() or note.read_bytes() != content:
            note.replace(content)


def recorded_lakehouse(project_root: Location) -> Location | None:
    for name in _NOTES:
        with suppress(OSError, ValueError, KeyError, TypeError):
            return project_root.locate(json.loads((project_root / name).read_bytes())["address"]).canonical()
    # Release 0.1.0 kept no note.
    if (project_root / "evidence/bundles").is_folder():
        return (project_root / _DEFAULT_ADDRESS).canonical()
    return None


def require_own_lakehouse(project_root: Location, storage: Storage) -> None:
    """Refuses another lakehouse than the noted one, unless that was moved, copied or deleted."""
    recorded = recorded_lakehouse(project_root)
    if recorded is None or recorded == storage.root:
        return
    first = _identity(Storage(recorded))
    if first is not None and first != _identity(storage):
        raise UsageError(
            f"The reports and evidence of this project belong to the lakehouse at {recorded}, which is still "
            f"there. storage.root in assay.yaml names another, {storage.root}.",
            "Set storage.root back, or move or copy the first lakehouse there. To start again, delete the "
            "first; to keep both, give the second a project folder of its own.",
        )


def _identity(storage: Storage) -> str | None:
    """The id of its tracker table, which a copy keeps. None if there is no lakehouse that can be read."""
    try:
        tracker = open_snapshot(storage.ops("tracker"), None)
    except DataError:
        return None
    return tracker.pin.id if tracker else None
