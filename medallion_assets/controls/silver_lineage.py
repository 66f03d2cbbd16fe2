"""`operations.backfill`: whether each row of Silver names a live row of Bronze that says the same.

A row that names a replaced, withdrawn or unknown delivery shows that a correction never reached the table,
even where its values happen to be right.
"""

from collections.abc import Sequence

from medallion_assets.contracts.sql.quoting import among
from medallion_assets.controls import expected_silver, stored_silver
from medallion_assets.controls.expected_silver import ORIGIN, Totals
from medallion_assets.controls.measurement import RunningTotals
from medallion_assets.controls.silver_continuation import Continued
from medallion_assets.lakehouse.checksums import row_hash
from medallion_assets.semantics.events import Events
from resources.engine import rows
from resources.errors import DataError
from resources.repository.snapshots import Snapshot

# The running total that holds the table's digest `origins`, once each of its rows has been traced.
TRACED = "_traced_origins"


def untraced_rows(
    events: Events, snapshot: Snapshot, expected: Totals, stored: Totals, continued: Continued | None
) -> int:
    """`continued` is given only where `expected` went on from it."""
    if expected["origins"] == stored["origins"]:
        return 0
    # Where an event is repeated, the row may name any of its copies. So the sums can differ in a sound table.
    if continued and _is_traced_since(events, snapshot, stored, continued):
        return 0
    query = _untraced(stored_silver.hashed_rows(events, snapshot), [_sound_events(events)])
    return int(rows(events.engine.sql(query))[0]["untraced"])


def _is_traced_since(events: Events, snapshot: Snapshot, stored: Totals, continued: Continued) -> bool:
    """Traces the rows that are new. All others must be as they were when they were traced."""
    earlier, change = continued
    if TRACED not in earlier.totals:
        return False
    if change.is_empty:
        return stored["origins"] == earlier.totals[TRACED]
    before = _traced_version(events, earlier)
    if before is None:
        return False
    old_rows = stored_silver.hashed_rows(events, before)
    new_rows = stored_silver.hashed_rows(events, snapshot)
    if change.touched and not change.window:
        old_rows = change.touched.narrow(old_rows)
        new_rows = change.touched.narrow(new_rows)
    still_live = f"SELECT _hash, _origin FROM ({old_rows}) WHERE NOT {among('_delivery_id', change.retired)}"
    sources = [still_live, *(_sound_events(part.after) for part in change.parts)]
    origins = expected_silver.origins()
    query = f"""SELECT * FROM ({_untraced(new_rows, sources)}),
        (SELECT {origins} AS old FROM ({old_rows})), (SELECT {origins} AS new FROM ({new_rows}))"""
    found = rows(events.engine.sql(query))[0]
    others_are_unchanged = stored["origins"] - found["new"] == earlier.totals[TRACED] - found["old"]
    return bool(others_are_unchanged and not found["untraced"])


def _traced_version(events: Events, earlier: RunningTotals) -> Snapshot | None:
    """None if it can no longer be read."""
    name = events.silver.name
    try:
        before = events.inputs.workspace.pinned(name, earlier.pins[name])
    except DataError:
        return None
    assert isinstance(before, Snapshot)
    return before if before.has_its_files() else None


def _sound_events(events: Events) -> str:
    return f"""SELECT {row_hash(events.columns)} AS _hash, {ORIGIN} AS _origin FROM ({events.judged})
        WHERE _disposition = 'kept' AND NOT _gone"""


def _untraced(table: str, sources: Sequence[str]) -> str:
    """A query that counts the rows of `table` that no source has, with the same lineage and values."""
    known = " UNION ALL ".join(sources)
    return f"SELECT count(*) AS untraced FROM ({table}) LEFT ANTI JOIN ({known}) USING (_hash, _origin)"
