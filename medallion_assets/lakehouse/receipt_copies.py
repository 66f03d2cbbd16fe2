"""A second copy of the tracker's entries, from which `assay repair` puts back those that get lost.

Bronze alone can't tell which deliveries were withdrawn or what their files added up to, and the files may
have left the landing folder. No control reads these copies. Each file holds the entries since the one before
it, and is named by the time of its last entry.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache

from pydantic import TypeAdapter

from medallion_assets.lakehouse.workspace import Workspace
from resources.locations import Location
from resources.ops.tracker import TrackerEntry

_FOLDER = "_receipts"


def keep(workspace: Workspace, name: str, committed: Sequence[TrackerEntry]) -> None:
    """`committed` is all of a dataset's entries that count. Hold its lock."""
    last = _last_name(workspace, name)
    if not committed or _file_name(committed[-1].recorded_at) <= last:
        return
    new = [entry for entry in committed if _file_name(entry.recorded_at) > last]
    file = _folder(workspace, name) / _file_name(new[-1].recorded_at)
    file.replace(_as_json().dump_json(new))


def covers(workspace: Workspace, entry: TrackerEntry) -> bool:
    """Whether the copies reach as far as this entry."""
    return _file_name(entry.recorded_at) <= _last_name(workspace, entry.dataset)


def forget(workspace: Workspace, name: str) -> None:
    """Call it before entries are discarded on purpose. The next `keep` copies those that stay."""
    _folder(workspace, name).remove_folder()


def datasets(workspace: Workspace) -> list[str]:
    """Those that have copies, also if they have left the project."""
    return sorted((workspace.storage.root / _FOLDER).names())


def absent_from(workspace: Workspace, name: str, present: Sequence[TrackerEntry]) -> list[TrackerEntry]:
    """The copied entries of a dataset that are not among those `present`."""
    copied = _copied(workspace, name)
    # An entry's time is its own within its dataset.
    times = {entry.recorded_at for entry in present}
    return [entry for entry in last_tries([*present, *copied]) if entry.recorded_at not in times]


def loads_after(workspace: Workspace, name: str, present: Sequence[TrackerEntry]) -> set[int]:
    """Those that were copied after the last of the `present` entries. Usually no file is read."""
    last = _file_name(max(entry.recorded_at for entry in present)) if present else ""
    return {entry.load for entry in _copied(workspace, name, after=last) if entry.load}


def last_tries(entries: Iterable[TrackerEntry]) -> list[TrackerEntry]:
    """Without the entries of a load whose number a later run has taken. Those were discarded."""
    in_order = sorted(entries, key=lambda entry: entry.recorded_at)
    last_run = {(entry.dataset, entry.load): entry.run_id for entry in in_order}
    return [each for each in in_order if not each.load or each.run_id == last_run[each.dataset, each.load]]


def _copied(workspace: Workspace, name: str, after: str = "") -> list[TrackerEntry]:
    folder = _folder(workspace, name)
    entries: list[TrackerEntry] = []
    for file in sorted(each for each in folder.names() if each.endswith(".json") and each > after):
        with suppress(ValueError):  # Whoever needed its entries finds that they are still lost.
            entries += _as_json().validate_json((folder / file).read_bytes())
    return entries


@cache
def _as_json() -> TypeAdapter[list[TrackerEntry]]:
    return TypeAdapter(list[TrackerEntry])


def _folder(workspace: Workspace, name: str) -> Location:
    return workspace.storage.root / _FOLDER / name


def _last_name(workspace: Workspace, name: str) -> str:
    return max((each for each in _folder(workspace, name).names() if each.endswith(".json")), default="")


def _file_name(recorded_at: datetime) -> str:
    return f"{recorded_at.astimezone(UTC):%Y%m%dT%H%M%S%f}.json"
