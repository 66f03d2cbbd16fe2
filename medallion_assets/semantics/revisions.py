"""Orders the rows of a key that dated snapshots give with one sequence value and other contents.

A source can change a row and leave its `changed_at` alone. The business dates then say which row is the
later, and from when it holds. Rows that only repeat each other share a revision, and so stay one event.

The rows need `_hash`, the hash of their data columns, and the columns of `absences.with_count`.
"""

from collections.abc import Sequence

from medallion_assets.contracts.sql.quoting import names
from medallion_assets.semantics import absences


def with_revision(rows: str, keys: Sequence[str], sequence: Sequence[str]) -> str:
    """Adds these:

    `_revision`    how often the row has changed under this sequence value, up to this snapshot
    `_revised_at`  the date of the snapshot that made the last of those changes; NULL if there is none
    """
    window = f"OVER (PARTITION BY {names((*keys, *absences.ORDER, *sequence))} ORDER BY _rank)"
    marked = f"SELECT *, _hash <> lag(_hash) {window} AS _revises FROM ({rows})"
    return f"""SELECT *, count_if(_revises) {window} AS _revision,
        max(if(_revises, _time, NULL)) {window} AS _revised_at FROM ({marked})"""
