"""`operations.backfill`: whether each row of Silver names a live row of Bronze that says the same.

A row that names a replaced, withdrawn or unknown delivery shows that a correction never reached the table,
even where its values happen to be right.
"""

from decimal import Decimal

from medallion_assets.controls import expected_silver, stored_silver
from medallion_assets.controls.expected_silver import ORIGIN, Totals
from medallion_assets.controls.measurement import RunningTotals
from medallion_assets.lakehouse.checksums import row_hash
from medallion_assets.semantics.events import Events
from medallion_assets.semantics.key_sets import Keys
from resources.engine import rows
from resources.errors import DataError
from resources.repository.snapshots import Snapshot

# The running total that holds the table's digest `origins`, once each of its rows has been traced.
TRACED = "_traced_origins"


def untraced_rows(
    events: Events, snapshot: Snapshot, expected: Totals, stored: Totals, earlier: RunningTotals | None
) -> int:
    """`earlier` is given only where `expected` went on from it."""
    if expected["origins"] == stored["origins"]:
        return 0
    # Where an event is repeated, the row may name any of its copies. So the sums can differ in a sound table.
    if earlier and _is_traced_since(events, snapshot, stored, earlier):
        return 0
    return _without_origin(events, stored_silver.hashed_rows(events, snapshot), events.query)


def _is_traced_since(events: Events, snapshot: Snapshot, stored: Totals, earlier: RunningTotals) -> bool:
    """Traces the rows of the touched keys. All others must be as they were when they were traced."""
    added = events.added_since(earlier.pins)
    name = events.silver.name
    if added is None or TRACED not in earlier.totals:
        return False
    if not added:
        return stored["origins"] == earlier.totals[TRACED]
    touched = events.keys_in(added)
    try:
        before = events.inputs.workspace.pinned(name, earlier.pins[name])
    except DataError:
        return False
    assert isinstance(before, Snapshot)
    if not all(file.exists() for file in before.files):
        return False
    untouched_before = earlier.totals[TRACED] - _origins(events, _rows_of(events, before, touched))
    with events.engine.shared(_rows_of(events, snapshot, touched)) as view:
        touched_rows = f"SELECT * FROM {view}"
        if stored["origins"] - _origins(events, touched_rows) != untouched_before:
            return False
        with events.of(touched) as source:
            return not _without_origin(events, touched_rows, source)


def _rows_of(events: Events, snapshot: Snapshot, keys: Keys) -> str:
    return keys.narrow(stored_silver.hashed_rows(events, snapshot))


def _origins(events: Events, table: str) -> Decimal:
    query = f"SELECT {expected_silver.origins()} AS origins FROM ({table})"
    return Decimal(rows(events.engine.sql(query))[0]["origins"])


def _without_origin(events: Events, table: str, source: str) -> int:
    """The rows of `table` that no sound event in `source` has, with the same lineage and values."""
    sound = f"""SELECT {row_hash(events.columns)} AS _hash, {ORIGIN} AS _origin FROM ({source})
        WHERE _disposition = 'kept' AND NOT _gone"""
    query = f"SELECT count(*) AS untraced FROM ({table}) LEFT ANTI JOIN ({sound}) USING (_hash, _origin)"
    return int(rows(events.engine.sql(query))[0]["untraced"])
