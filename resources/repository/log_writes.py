"""Puts a commit into a table's log at the version that was meant, or not at all.

In S3, the writer's leases are checked just before, and the commit is read back. A writer that is paused
between the two finds its place taken: the lease's next holder fills it with a commit that does nothing.
"""

import json
import time
import uuid
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, suppress
from typing import Any

from deltalake import CommitProperties, Transaction

from resources.errors import DataError
from resources.locations import Location, recent_listings
from resources.locations.s3_client import ATTEMPTS, StoreError, is_store_failure, naming_store_failure
from resources.repository.delta_log import commit_file, open_delta
from resources.repository.stamps import APP_ID, Stamp

_COMMITS_PER_CHECKPOINT = 10


def overtaken(table: Location) -> DataError:
    return DataError(f"Another writer committed to {table} at the same time.", "Run again.")


def stamped(stamp: Stamp, sequence: int) -> dict[str, Any]:
    """The arguments of `CommitProperties` that mark a commit as Assay's, with this number."""
    return {
        "custom_metadata": {"userMetadata": stamp.dumps()},
        "app_transactions": [Transaction(APP_ID, sequence)],
    }


def commit_lines(*actions: Mapping[str, Any]) -> bytes:
    return "".join(json.dumps(action, separators=(",", ":")) + "\n" for action in actions).encode()


def write_commit(table: Location, version: int, content: bytes) -> None:
    file = commit_file(table, version)
    # No commit that does nothing can begin a table. So the next holder finishes this one.
    with claimed(table, version) if version else file.claimed(content), suppress(FileExistsError):
        file.create(content)
    if file.read_bytes() != content:
        raise overtaken(table)


def commit_by_deltalake(
    table: Location, version: int, commit: Callable[[CommitProperties], object], **marks: Any
) -> None:
    """`commit` asks deltalake for the commit of this version. `marks` go into its `CommitProperties`."""
    if table.is_local:
        commit(CommitProperties(**marks))
        return
    token = uuid.uuid4().hex
    marks["custom_metadata"] = marks.get("custom_metadata", {}) | {"assayCommit": token}
    # deltalake would go on to the next version, also when it has only lost the answer to its own request.
    marks["max_commit_retries"] = 0
    file = commit_file(table, version)
    with claimed(table, version), naming_store_failure(str(table)):
        for attempts_left in reversed(range(ATTEMPTS)):
            try:
                commit(CommitProperties(**marks))
                break
            except Exception as error:
                recent_listings.forget()
                if file.is_file():
                    break
                if not (attempts_left and is_store_failure(error)):
                    raise
    if token.encode() not in file.read_bytes():
        raise overtaken(table)


def checkpoint_if_due(table: Location, version: int) -> None:
    if version % _COMMITS_PER_CHECKPOINT:
        return
    # The commit has been made, and a table can do without this checkpoint.
    with suppress(StoreError), naming_store_failure(str(table)):
        open_delta(table, version).create_checkpoint()
    recent_listings.forget()


def claimed(table: Location, version: int) -> AbstractContextManager[None]:
    """For the block in which a table that exists gets this version."""
    about = {"timestamp": time.time_ns() // 10**6, "operation": "LEASE TAKEN OVER", "engineInfo": APP_ID}
    stand_in = json.dumps({"commitInfo": about | {"operationParameters": {}}}) + "\n"
    return commit_file(table, version).claimed(stand_in.encode(), follows=commit_file(table, version - 1))
