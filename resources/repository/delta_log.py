"""What each commit of a Delta table did, as its file in the log says."""

import json
from functools import lru_cache
from typing import Any, NamedTuple

from deltalake import DeltaTable

from resources.locations import FileInfo, Location
from resources.locations.s3_client import naming_store_failure
from resources.repository.stamps import APP_ID


class CommitEffect(NamedTuple):
    """It is the writer's word. One that only rearranges files says so, and nothing here checks that."""

    changes_rows: bool = False
    changes_metadata: bool = False
    """The table's columns, properties or protocol."""
    is_by_assay: bool = False

    @property
    def is_maintenance(self) -> bool:
        """True of VACUUM, of OPTIMIZE, and of another tool's empty commit."""
        return not any(self)


def log_folder(table: Location) -> Location:
    return (table / "_delta_log").as_of_late()


def commit_file(table: Location, version: int) -> Location:
    return log_folder(table) / f"{version:020}.json"


def open_delta(table: Location, version: int | None = None) -> DeltaTable:
    with naming_store_failure(str(table)):
        return DeltaTable(table.delta_address, version=version, storage_options=table.delta_options or None)


def effect_of(table: Location, version: int) -> CommitEffect | None:
    """None if the log holds no such commit, or no longer does."""
    file = commit_file(table, version)
    try:
        return _cached_effect(file, file.info())
    except FileNotFoundError:
        return None


def before_maintenance(table: Location, version: int) -> int:
    """The last version up to this one that is more than maintenance, as far as the log goes back."""
    while _is_maintenance(table, version) and commit_file(table, version - 1).exists():
        version -= 1
    return version


def after_maintenance(table: Location, version: int) -> int:
    """The last version that only maintenance sets apart from this one."""
    while _is_maintenance(table, version + 1):
        version += 1
    return version


def commit_actions(commit: Location) -> list[dict[str, Any]]:
    """Empty for a commit that is gone, corrupt or cut short."""
    try:
        actions = [json.loads(line) for line in commit.read_bytes().splitlines() if line.strip()]
    except (FileNotFoundError, ValueError):
        return []
    return actions if all(isinstance(action, dict) for action in actions) else []


def user_metadata(commit: Location) -> str | None:
    """None if the commit is gone or damaged."""
    try:
        with commit.open() as actions:
            for line in actions:
                if line.startswith(b'{"commitInfo"'):
                    return str(json.loads(line)["commitInfo"].get("userMetadata") or "")
    except (FileNotFoundError, ValueError):
        return None
    return "" if commit_actions(commit) else None


def transaction_number(commit: Location) -> int | None:
    """The number that Assay gave this commit."""
    for action in commit_actions(commit):
        if action.get("txn", {}).get("appId") == APP_ID:
            return int(action["txn"]["version"])
    return None


def _is_maintenance(table: Location, version: int) -> bool:
    effect = effect_of(table, version)
    return effect is not None and effect.is_maintenance


@lru_cache(maxsize=65536)
def _cached_effect(file: Location, info: FileInfo) -> CommitEffect:
    actions = commit_actions(file)
    if not actions:
        return CommitEffect(changes_rows=True)  # A commit that was cut short may have done anything.
    return CommitEffect(
        changes_rows=any(map(_changes_rows, actions)),
        changes_metadata=any("metaData" in action or "protocol" in action for action in actions),
        is_by_assay=any(action.get("txn", {}).get("appId") == APP_ID for action in actions),
    )


def _changes_rows(action: dict[str, Any]) -> bool:
    file = action.get("add") or action.get("remove")
    if not file or not file.get("dataChange", True):
        return False
    # Some writers add a file even when they have no row to put into it.
    return bool(json.loads(file.get("stats") or "{}").get("numRecords") != 0)
