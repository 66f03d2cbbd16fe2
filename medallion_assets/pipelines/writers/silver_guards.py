"""What stops a Silver run before it writes: wrong row counts, a truncated snapshot, or many bad rows."""

import json
from collections.abc import Iterable
from itertools import pairwise
from typing import TYPE_CHECKING

from certification.values import quantity
from medallion_assets.contracts.base import allowance
from medallion_assets.contracts.quality import RowCount
from medallion_assets.contracts.sql.quoting import among, names
from medallion_assets.pipelines.writers import quarantine
from medallion_assets.semantics import snapshot_order
from medallion_assets.semantics.events import Events
from medallion_assets.semantics.snapshot_order import DeliveredSnapshot
from resources.engine import rows
from resources.errors import RefusedError
from resources.repository.stamps import Stamp

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

# With no `max_deleted`, a snapshot may delete half of the keys, and any share of a table with few.
_DEFAULT_MAX_DELETED = "50%"
_FEWEST_GUARDED_KEYS = 100

# A snapshot and the next, both as the ids of the deliveries that make them.
_Step = tuple[frozenset[str], frozenset[str]]


def check_row_counts(events: Events) -> None:
    for rule in events.silver.contract.quality:
        if not isinstance(rule, RowCount) or rule.on_failure == "warn":
            continue
        for delivery in events.tracker.live:
            if not rule.allows(delivery.rows):
                cause = f"{delivery.file} has {quantity(delivery.rows, 'row')}, and {rule.complaint()}."
                raise RefusedError(cause, "Replace or withdraw it with `assay files`.")


def check_quarantined(events: Events, quarantined: "DataFrame") -> None:
    """Refuses if a row breaks a rule that rejects, or if more fail than `max_quarantined` allows."""
    limit = events.silver.contract.max_quarantined
    if limit is None and not any(rule.on_failure == "reject" for rule in events.quality.rules):
        return
    place = "_source_file, _source_row"
    example = f"to_json(min_by(struct({place}, _reasons), struct(NOT _fatal, {place}))) AS example"
    found = rows(quarantined.selectExpr("count(*) AS failed", "count_if(_fatal) AS fatal", example))[0]
    live_rows = sum(delivery.rows for delivery in events.tracker.live)
    if found["fatal"]:
        cause = f"{quantity(found['fatal'], 'row breaks', 'rows break')} a rule that rejects"
    elif limit is not None and found["failed"] > allowance(limit, live_rows):
        cause = (
            f"{quantity(found['failed'], 'row fails', 'rows fail')}, which is past max_quarantined ({limit})"
        )
    else:
        return
    first = json.loads(found["example"])
    reasons = quarantine.in_words(first["_reasons"])
    raise RefusedError(
        f"{cause}. See {first['_source_file']} row {first['_source_row']}: {reasons}.",
        "Replace or withdraw the file, or correct the contract.",
    )


def check_deletes(events: Events, last_stamp: Stamp | None) -> None:
    """Stops a truncated snapshot from emptying the table. `last_stamp` is that of the table as it stands."""
    declared = events.silver.target.max_deleted or events.silver.contract.max_deleted
    limit = declared or _DEFAULT_MAX_DELETED
    fewest_keys = 0 if declared else _FEWEST_GUARDED_KEYS
    ranks = _snapshots_to_check(events, last_stamp, fewest_keys)
    if not ranks:
        return
    # For each snapshot: the keys that the one before it holds, and those of them that it lacks.
    query = f"""SELECT _rank, count(*) AS held, count_if(NOT _next <=> _rank) AS deleted FROM (
        SELECT _rank + 1 AS _rank,
            lead(_rank) OVER (PARTITION BY {names(events.keys)} ORDER BY _rank) AS _next
        FROM ({events.presence()})) WHERE {among("_rank", ranks)} GROUP BY _rank ORDER BY _rank"""
    for step in rows(events.engine.sql(query)):
        if step["held"] >= fewest_keys and step["deleted"] > allowance(limit, step["held"]):
            deliveries = events.snapshots[step["_rank"] - 1].deliveries
            files = [each.file for each in events.tracker.live if each.id in deliveries]
            raise RefusedError(
                f"The snapshot {', '.join(files)} would delete {step['deleted']:,} of {step['held']:,} keys, "
                f"which is past max_deleted ({limit}).",
                "If it is cut short, replace or withdraw it with `assay files`. "
                "If it is right, raise max_deleted.",
            )


def _snapshots_to_check(events: Events, last_stamp: Stamp | None, fewest_keys: int) -> list[int]:
    """The ranks of the snapshots that follow a large enough one. Steps that were applied before stand."""
    applied_steps = _applied_steps(events, last_stamp)
    ranks = []
    # The first step leads to the second snapshot. A table that takes no snapshots has none.
    for rank, (before, after) in enumerate(_steps(events.snapshots), 2):
        rows_before = sum(events.tracker.deliveries[delivery].entry.rows_read for delivery in before)
        if (before, after) not in applied_steps and rows_before >= fewest_keys:
            ranks.append(rank)
    return ranks


def _applied_steps(events: Events, last_stamp: Stamp | None) -> set[_Step]:
    applied = events.applied(last_stamp.inputs) if last_stamp else None
    if not applied:
        return set()
    times = events.times(applied)
    if not times.keys() <= events.deliveries.keys() or events.silver.source.contract.as_of:
        return set(_steps(snapshot_order.by_time(times)))
    # Snapshots may be ordered by their data. A new one leaves the others in the order that they had.
    return set(_steps(each for each in events.snapshots if each.deliveries <= times.keys()))


def _steps(snapshots: Iterable[DeliveredSnapshot]) -> list[_Step]:
    return list(pairwise(snapshot.deliveries for snapshot in snapshots))
