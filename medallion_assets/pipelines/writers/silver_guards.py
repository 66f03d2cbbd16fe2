"""What stops a Silver run before it writes: wrong row counts, a truncated snapshot, or many bad rows."""

import json
from collections import Counter
from itertools import pairwise
from typing import TYPE_CHECKING

from certification.values import quantity
from medallion_assets.contracts.base import allowance
from medallion_assets.contracts.quality import RowCount
from medallion_assets.contracts.sql.quoting import among, names
from medallion_assets.lakehouse.deliveries import TrackerState
from medallion_assets.pipelines.writers import quarantine
from medallion_assets.semantics.events import Events
from resources.engine import rows
from resources.errors import RefusedError
from resources.repository.stamps import Stamp

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

# With no `max_deleted`, a snapshot may delete half of the keys, and any share of a table with few.
_DEFAULT_MAX_DELETED = "50%"
_FEWEST_GUARDED_KEYS = 100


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
            time = events.snapshots[step["_rank"] - 1]
            files = [each.file for each in events.tracker.live if events.deliveries.get(each.id) == time]
            raise RefusedError(
                f"The snapshot {', '.join(files)} would delete {step['deleted']:,} of {step['held']:,} keys, "
                f"which is past max_deleted ({limit}).",
                "If it is cut short, replace or withdraw it with `assay files`. "
                "If it is right, raise max_deleted.",
            )


def _snapshots_to_check(events: Events, last_stamp: Stamp | None, fewest_keys: int) -> list[int]:
    """The ranks of the snapshots that follow a large enough one. Steps that were applied before stand."""
    rows_at = Counter[object]()
    for delivery in events.tracker.live:
        rows_at[events.deliveries.get(delivery.id)] += delivery.entry.rows_read
    applied = events.applied(last_stamp.inputs) if last_stamp else None
    applied_steps = set(_steps(events, applied)) if applied else set()
    ranks = []
    # Step 1 leads from the first snapshot to the second. A table that takes no snapshots has none.
    steps = zip(events.snapshots, _steps(events, events.tracker), strict=False)
    for number, (time_before, step) in enumerate(steps, 1):
        if step not in applied_steps and rows_at[time_before] >= fewest_keys:
            ranks.append(number + 1)
    return ranks


def _steps(events: Events, tracker: TrackerState) -> list[tuple[frozenset[str], frozenset[str]]]:
    """Each snapshot with the next, both as the ids of the deliveries that make them."""
    times = events.times(tracker)
    snapshots = [
        frozenset(key for key in times if times[key] == time) for time in sorted(set(times.values()))
    ]
    return list(pairwise(snapshots))
