"""Finds deliveries that overlap in a table with no keys, where the rows that they share count twice.

Only the dataset's owner can say whether such rows are the same, so this gives a note and fails no control.
"""

from collections import Counter
from collections.abc import Iterator
from decimal import Decimal

from certification.disclosures import Note, NoteCode
from certification.values import quantity
from medallion_assets.contracts.datasets import Silver
from medallion_assets.contracts.sql.quoting import among, literal
from medallion_assets.controls import stored_silver
from medallion_assets.controls.expected_silver import Totals
from medallion_assets.controls.measurement import some
from medallion_assets.controls.silver_continuation import Continued
from medallion_assets.semantics.events import Events
from medallion_assets.semantics.key_sets import Keys
from resources.engine import rows
from resources.repository.snapshots import Snapshot

# Followed by the numbers of two deliveries in the tracker, it names the total of the rows that they share.
_SHARED = "_overlap"


def _is_undecided(silver: Silver) -> bool:
    """Whether the definition leaves open what an overlap means. Snapshots repeat their rows by design."""
    return not silver.keys and silver.target.overlap is None and silver.contract.delivery != "snapshot"


def shared_rows(events: Events, snapshot: Snapshot, continued: Continued | None) -> Totals:
    """How many rows of each delivery an earlier one holds too."""
    if not _is_undecided(events.silver) or len(events.tracker.live) < 2:
        return {}
    columns = "_hash, _delivery_id"
    table = f"SELECT {columns} FROM ({stored_silver.hashed_rows(events, snapshot)})"
    if continued is None:
        return _count(events, table, "true")
    new_deliveries = continued.change.added
    # A delivery is compared only with those before it, so a count that was made stands.
    known = {name: count for name, count in continued.earlier.totals.items() if name.startswith(_SHARED)}
    if not new_deliveries:
        return known
    is_new = among("_delivery_id", new_deliveries)
    size = sum(events.tracker.deliveries[delivery].rows for delivery in new_deliveries)
    new_rows = Keys(f"{table} WHERE {is_new}", {"_hash": "bigint"}, size)
    return known | _count(events, new_rows.narrow(table), is_new)


def notes(events: Events, shared: Totals) -> Iterator[Note]:
    """One for all overlaps, which names the newest first."""
    files = [delivery.file for delivery in events.tracker.deliveries.values()]
    counts = Counter[tuple[int, int]]()
    for name, count in shared.items():
        _, later, earlier = name.split()
        counts[int(later), int(earlier)] = int(count)
    if not counts:
        return
    pairs = [
        f"{files[later]} repeats {quantity(count, 'row')} of {files[earlier]}"
        for (later, earlier), count in sorted(counts.items(), reverse=True)
    ]
    message = (
        f"Deliveries overlap, and with no keys {quantity(counts.total(), 'row counts', 'rows count')} again: "
        f"{some(pairs)}. Set target.overlap to `once` if they are the same records, or to `keep` if not."
    )
    yield Note(code=NoteCode.WARNING, message=message)


def _count(events: Events, table: str, chosen: str) -> dict[str, Decimal]:
    """The counts of the deliveries for which the condition `chosen` holds."""
    numbers = ", ".join(
        f"({literal(delivery)}, {number})" for number, delivery in enumerate(events.tracker.deliveries)
    )
    # One shuffle by hash serves the grouping and the window.
    copies = f"""SELECT _hash, _delivery_id, count(*) AS copies FROM ({table} DISTRIBUTE BY _hash)
        GROUP BY _hash, _delivery_id"""
    before = "PARTITION BY _hash ORDER BY number ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING"
    compared = f"""SELECT /*+ BROADCAST(numbers) */ *, max(struct(copies, number)) OVER ({before}) AS most
        FROM ({copies}) JOIN (VALUES {numbers}) numbers(_delivery_id, number) USING (_delivery_id)"""
    query = f"""SELECT number, most.number AS earlier, sum(least(copies, most.copies)) AS shared
        FROM ({compared}) WHERE most IS NOT NULL AND {chosen} GROUP BY number, most.number"""
    return {
        f"{_SHARED} {row['number']} {row['earlier']}": Decimal(row["shared"])
        for row in rows(events.engine.sql(query))
    }
