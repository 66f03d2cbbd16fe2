"""The comments on a Delta table and its columns, which lie in its log. Nothing here starts a JVM.

The commit is written here because deltalake makes one for each column.
"""

import json
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from resources.errors import DataError
from resources.repository.log_writes import commit_lines, write_commit
from resources.repository.snapshots import Snapshot
from resources.repository.stamps import APP_ID

SET_COMMENTS = "SET COMMENTS"
"""The operation, as the table's history shows it."""

# Each asks more of a commit than a file in the log.
_UNKNOWN_FEATURES = {"inCommitTimestamp", "catalogManaged"}


@dataclass(frozen=True)
class Comments:
    """What has no comment is None, or is left out."""

    table: str | None
    columns: Mapping[str, str]


def comments_of(snapshot: Snapshot) -> Comments:
    fields = snapshot.schema_json["fields"]
    columns = {field["name"]: text for field in fields if (text := field["metadata"].get("comment"))}
    return Comments(snapshot._delta.metadata().description or None, columns)


def set_comments(latest: Snapshot, wanted: Comments) -> None:
    """Puts these in place of all that the table has, if they differ. Hold the table's lock."""
    if comments_of(latest) == wanted:
        return
    if unknown := _UNKNOWN_FEATURES.intersection(latest._delta.protocol().writer_features or ()):
        raise DataError(
            f"Assay can't write comments into {latest.location}, which has the feature {min(unknown)}.",
            "Set catalog.comments to false in assay.yaml.",
        )
    about = {
        "timestamp": time.time_ns() // 10**6,
        "operation": SET_COMMENTS,
        "operationParameters": {},
        "engineInfo": APP_ID,
    }
    lines = commit_lines({"commitInfo": about}, {"metaData": _metadata_with(latest, wanted)})
    write_commit(latest.location, latest.number + 1, lines)


def _metadata_with(snapshot: Snapshot, comments: Comments) -> dict[str, Any]:
    fields = []
    for field in snapshot.schema_json["fields"]:
        notes = {key: value for key, value in field["metadata"].items() if key != "comment"}
        if field["name"] in comments.columns:
            notes["comment"] = comments.columns[field["name"]]
        fields.append(field | {"metadata": notes})
    known = snapshot._delta.metadata()
    return {
        "id": str(known.id),
        "name": known.name,
        "description": comments.table,
        "format": {"provider": "parquet", "options": {}},
        "schemaString": json.dumps(snapshot.schema_json | {"fields": fields}),
        "partitionColumns": known.partition_columns,
        "configuration": known.configuration,
        "createdTime": known.created_time,
    }
