"""Orders the events of a key that can leave one snapshot and come back in a later one.

Such a key may come back with an old sequence value. It is back as of that snapshot, and not earlier, so its
events are ordered by how often it has gone missing before they are ordered by their sequence.

The rows need `_present`, which the caller makes: true for an event, and false for a row that it adds to
mark the first snapshot without the key.
"""

from collections.abc import Sequence

from medallion_assets.contracts.sql.quoting import names
from resources.errors import DataError

# Within one count, the row that marks the absence comes before the events that follow it.
ORDER = ("_absences", "_present")


def with_count(rows: str, keys: Sequence[str]) -> str:
    """Adds `_absences`: how many times the key has gone missing, up to and including this snapshot."""
    count = f"count_if(NOT _present) OVER (PARTITION BY {names(keys)} ORDER BY _rank)"
    return f"SELECT *, {count} AS _absences FROM ({rows})"


def with_effective_time(
    rows: str, keys: Sequence[str], order: Sequence[str], stated_time: str, time_type: str, revised_at: str
) -> str:
    """Adds `_at` to the rows of `with_count`, whose events follow each other by the columns `order`.

    `stated_time` is SQL for the first sequence column, and `time_type` its type. `revised_at` is SQL for a
    time before which the event did not hold whatever it states, or NULL.
    """
    if time_type not in ("date", "timestamp"):
        raise DataError(
            f"A snapshot deletes at a time, but {stated_time} is {time_type}.",
            "Declare it as a date or timestamp.",
        )
    # An absence starts at its snapshot, and an event after it no earlier than the key's return.
    returned_at = f"min(if(_present, _time, NULL)) OVER (PARTITION BY {names(keys)}, _absences)"
    revised_at = f"CAST({revised_at} AS {time_type})"
    earliest = f"""CASE
        WHEN NOT _present THEN CAST(_time AS {time_type})
        WHEN _absences = 0 THEN greatest({stated_time}, {revised_at})
        ELSE greatest({stated_time}, {revised_at}, CAST({returned_at} AS {time_type}))
    END"""
    with_earliest = f"SELECT *, {earliest} AS _earliest FROM ({rows})"
    # The running maximum keeps time from going backwards along a key's events.
    running_max = f"max(_earliest) OVER (PARTITION BY {names(keys)} ORDER BY {names(order)})"
    return f"SELECT *, {running_max} AS _at FROM ({with_earliest})"
