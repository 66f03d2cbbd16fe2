"""`structure.quarantine` in Silver: which rows are set aside, why, and what to do about them."""

import shlex
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from medallion_assets.contracts.base import digest
from medallion_assets.controls.measurement import Control, counted, warning
from medallion_assets.semantics.events import Events
from resources.repository.snapshots import Snapshot

_ROWS_SHOWN = 3
# Past this many rows, one name stands for all rows of a delivery.
_MOST_NAMES = 1000


def stored_rows(events: Events) -> pa.Table:
    """Where each row of the quarantine table comes from."""
    snapshot = _table(events)
    if snapshot is None:
        return pa.table({"_delivery_id": [], "_source_row": []})
    return snapshot.arrow(["_delivery_id", "_source_row"])


def control(events: Events, stored: pa.Table, quarantined: int, examined: int) -> Control:
    """`quarantined` is the number that the events give."""
    found = warning(counted("structure.quarantine", quarantined, examined, "Rows are quarantined in Silver."))
    parameters = {"max_quarantined": events.silver.contract.max_quarantined or "none"}
    found = found.model_copy(update={"parameters": parameters})
    # A quarantine table that does not hold these rows can't name them. `movement.balance` fails for it.
    if not quarantined or stored.num_rows != quarantined:
        return found
    numbers = _row_numbers(events, stored)
    return found.model_copy(update={"detail": _detail(events, numbers), "failures": _failures(numbers)})


def _table(events: Events) -> Snapshot | None:
    return events.inputs.workspace.quarantine(events.silver).snapshot()


def _row_numbers(events: Events, stored: pa.Table) -> dict[str, list[int]]:
    """By delivery id, the newest delivery first."""
    numbers = defaultdict(list)
    for delivery_id, number in zip(*stored.to_pydict().values(), strict=True):
        numbers[delivery_id].append(number or 0)
    age = {delivery_id: index for index, delivery_id in enumerate(reversed(events.tracker.deliveries))}
    newest_first = sorted(numbers, key=lambda delivery_id: age.get(delivery_id, len(age)))
    return {delivery_id: sorted(numbers[delivery_id]) for delivery_id in newest_first}


def _failures(numbers: Mapping[str, list[int]]) -> tuple[str, ...]:
    if sum(map(len, numbers.values())) > _MOST_NAMES:
        return tuple(f"{delivery_id} rows {digest(rows)}" for delivery_id, rows in numbers.items())
    return tuple(f"{delivery_id} row {row}" for delivery_id, rows in numbers.items() for row in rows)


def _detail(events: Events, numbers: Mapping[str, list[int]]) -> str:
    places = [(delivery_id, row) for delivery_id, rows in numbers.items() for row in rows]
    shown = [row for place in places[:_ROWS_SHOWN] for row in _read(events, *place)]
    if not shown:
        return "Rows are quarantined in Silver."
    listed = [_in_words(row) for row in shown]
    if len(places) > len(shown):
        listed.append(f"and {len(places) - len(shown):,} more")
    arguments = f"{events.silver.source.name} {shlex.quote(str(shown[0]['_source_file']))} --reason …"
    remedy = f"Have the file corrected, and load it with `assay files replace {arguments}`."
    return events.inputs.workspace.project.redact(f"Quarantined in Silver: {'; '.join(listed)}. {remedy}")


def _read(events: Events, delivery_id: str, number: int) -> list[dict[str, Any]]:
    snapshot = _table(events)
    assert snapshot
    is_row = (pc.field("_delivery_id") == delivery_id) & (pc.field("_source_row") == number)
    return list(snapshot.arrow(["_source_file", "_source_row", "_reasons"], is_row).to_pylist()[:1])


def _in_words(row: Mapping[str, Any]) -> str:
    """With no value, since it stands in the bundle."""
    reasons = [f"{reason['column'] or 'it'} {reason['reason']}" for reason in row["_reasons"] or ()]
    return f"{row['_source_file']} row {row['_source_row']}: {', and '.join(reasons)}"
