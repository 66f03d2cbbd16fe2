"""A project's reports and evidence belong to one lakehouse. Each folder holds a note of where that lies.

Places in S3 are shared among hosts, which have none of each other's folders. So evidence there notes each
lakehouse that it has been about, and a lakehouse there notes its evidence.
"""

import json
from contextlib import suppress
from typing import NamedTuple

from certification.values import sha256
from medallion_assets.lakehouse.storage import Storage
from resources.errors import DataError, UsageError
from resources.locations import Location
from resources.locations.s3_client import StoreRefusedError
from resources.locations.s3_options import NoKeysError
from resources.repository.snapshots import open_snapshot

_EVIDENCES_NOTE = "lakehouse.json"
_REPORTS_NOTE = "reports/certificates/.lakehouse.json"
_NOTES_IN_S3 = "lakehouses"
_LAKEHOUSES_NOTE = "_evidence.json"
_DEFAULT_LAKEHOUSE = "lakehouse"
_DEFAULT_EVIDENCE = "evidence"
# A note outlasts the bucket that it names, and the keys for it.
_GIVEN_UP = (StoreRefusedError, NoKeysError)


class Places(NamedTuple):
    """Where a project's tables lie, and where its decisions."""

    lakehouse: Location
    evidence: Location


def record_places(project_root: Location, places: Places) -> None:
    """One inside the project is noted by its way from there, so that the project can be moved or copied."""
    note = {"format": 1, "address": _address(places.lakehouse, project_root)}
    if places.evidence != project_root / _DEFAULT_EVIDENCE:
        note["evidence"] = _address(places.evidence, project_root)
    content = json.dumps(note).encode()
    files = [project_root / _REPORTS_NOTE]
    if places.evidence.is_local:
        files.append(places.evidence / _EVIDENCES_NOTE)
    else:
        (places.evidence / _NOTES_IN_S3 / f"{sha256(content)}.json").write_once(content)
    if not places.lakehouse.is_local:
        files.append(places.lakehouse / _LAKEHOUSES_NOTE)
    for file in files:
        if not file.is_file() or file.read_bytes() != content:
            file.replace(content)


def recorded_places(project_root: Location) -> Places | None:
    """By the notes in the project's folder, so that its YAML need not load."""
    for name in (_REPORTS_NOTE, f"{_DEFAULT_EVIDENCE}/{_EVIDENCES_NOTE}"):
        if places := _read_note(project_root / name, project_root):
            return places
    # Release 0.1.0 kept no note.
    if (project_root / _DEFAULT_EVIDENCE / "bundles").is_folder():
        return Places((project_root / _DEFAULT_LAKEHOUSE).canonical(), project_root / _DEFAULT_EVIDENCE)
    return None


def recorded_evidence(project_root: Location) -> Location:
    places = recorded_places(project_root)
    return places.evidence if places else project_root / _DEFAULT_EVIDENCE


def require_own_places(project_root: Location, places: Places) -> None:
    """Refuses other places than the noted ones, unless those were moved, copied or deleted."""
    own = recorded_places(project_root)
    of_evidence = [places.evidence / _EVIDENCES_NOTE]
    if not places.evidence.is_local:
        of_evidence += (places.evidence / _NOTES_IN_S3).glob("*.json")
    for noted in (own, *(_read_note(file, project_root) for file in of_evidence)):
        if noted and noted.lakehouse != places.lakehouse:
            _require_moved(noted.lakehouse, places)

    of_lakehouse = None
    if not places.lakehouse.is_local:
        of_lakehouse = _read_note(places.lakehouse / _LAKEHOUSES_NOTE, project_root)
    for noted in (own, of_lakehouse):
        if noted and noted.evidence != places.evidence:
            _require_evidence_moved(noted.evidence, places.evidence)


def _require_moved(lakehouse: Location, places: Places) -> None:
    try:
        first = _identity(lakehouse)
    except _GIVEN_UP:
        return
    if first is not None and first != _identity(places.lakehouse):
        raise UsageError(
            f"The reports and evidence of this project belong to the lakehouse at {lakehouse}, which is "
            f"still there. storage.root in assay.yaml names another, {places.lakehouse}.",
            "Set storage.root back, or move or copy the first lakehouse there. To start again, delete the "
            "first; to keep both, give the second a project folder of its own"
            + ("." if places.evidence.is_local else ", and another storage.evidence."),
        )


def _require_evidence_moved(first: Location, second: Location) -> None:
    """A decision in the new place would note all earlier ones as lost, for good."""
    try:
        decisions = _bundles(first)
    except _GIVEN_UP:
        return
    if decisions - _bundles(second):
        raise UsageError(
            f"This project's decisions lie in {first}. storage.evidence in assay.yaml names {second}, which "
            "does not hold them all.",
            "Copy the whole of the first there, or set storage.evidence back.",
        )


def _bundles(evidence: Location) -> set[str]:
    return {file.name for file in evidence.glob("bundles/*/*.json")}


def _address(place: Location, project_root: Location) -> str:
    with suppress(ValueError):
        return f"./{place.relative_to(project_root)}"
    return str(place)


def _read_note(file: Location, project_root: Location) -> Places | None:
    with suppress(OSError, ValueError, KeyError, TypeError):
        note = json.loads(file.read_bytes())
        lakehouse = project_root.locate(note["address"]).canonical()
        return Places(lakehouse, project_root.locate(note.get("evidence", _DEFAULT_EVIDENCE)))
    return None


def _identity(lakehouse: Location) -> str | None:
    """The id of its tracker table, which a copy keeps. None if there is no lakehouse that can be read."""
    try:
        tracker = open_snapshot(Storage(lakehouse).ops("tracker"), None)
    except DataError:
        return None
    return tracker.pin.id if tracker else None
