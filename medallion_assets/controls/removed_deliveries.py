"""The rows of a source that do not go on from Bronze, by what the tracker says of them. It needs no Spark."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from certification.disclosures import RemovalKind
from medallion_assets.contracts.base import digest
from medallion_assets.contracts.datasets import Bronze
from medallion_assets.controls.measurement import RemovedRows
from medallion_assets.lakehouse.checksums import money
from medallion_assets.lakehouse.deliveries import REPLACED_BY_CONTRACT, Delivery, Receipt, TrackerState
from medallion_assets.lakehouse.workspace import Workspace
from resources.ops.tracker import TrackerEntry


def removals(workspace: Workspace, bronze: Bronze, tracker: TrackerState) -> list[RemovedRows]:
    """One for each thing that a person did, and one each for all that the contract replaced or skipped."""
    return [*by_people(workspace, bronze, tracker), *_by_contract(bronze, tracker)]


def by_people(workspace: Workspace, bronze: Bronze, tracker: TrackerState) -> Iterator[RemovedRows]:
    """Dismissals, withdrawals and replacements, oldest first."""
    for entry in tracker.entries:
        delivery = tracker.deliveries.get(entry.delivery_id or "")
        if entry.status == "withdrawn" and delivery is None:
            reason = f"{entry.reason} (It was never loaded.)"
            yield RemovedRows(kind=RemovalKind.WITHDRAWN, file=entry.file, rows=0, reason=reason)
        elif entry.status in ("withdrawn", "replaced") and delivery and entry.reason != REPLACED_BY_CONTRACT:
            yield _retirement(entry, delivery)
        elif entry.status == "dismissed" and delivery and delivery.state == "live":
            yield _dismissal(workspace, bronze, entry, delivery)


def _retirement(entry: TrackerEntry, delivery: Delivery) -> RemovedRows:
    """All of a delivery's rows leave with it, the quarantined ones too."""
    return RemovedRows(
        kind=RemovalKind(entry.status),
        file=entry.file,
        rows=delivery.entry.rows_read,
        reason=entry.reason,
        amounts=delivery.receipts[-1].read,
        identity=digest(entry.status, delivery.id, entry.sha256),
        needs_signature=entry.status == "withdrawn" and _asks_for_signature(entry),
    )


def _dismissal(workspace: Workspace, bronze: Bronze, entry: TrackerEntry, delivery: Delivery) -> RemovedRows:
    numbers = Receipt.model_validate_json(entry.receipt).rows
    return RemovedRows(
        kind=RemovalKind.DISMISSED,
        file=entry.file,
        rows=len(numbers),
        reason=entry.reason,
        amounts=_quarantined_money(workspace, bronze, delivery, numbers),
        identity=digest(entry.status, delivery.id, entry.sha256, numbers),
        needs_signature=_asks_for_signature(entry),
    )


def _asks_for_signature(entry: TrackerEntry) -> bool:
    """Release 0.1.0 asked for none, and its corrections stand. It recorded no definition with them."""
    return bool(entry.definition)


def _quarantined_money(
    workspace: Workspace, bronze: Bronze, delivery: Delivery, numbers: Iterable[int]
) -> dict[str, Decimal]:
    """An amount that could not be read is in no sum."""
    snapshot = workspace.quarantine(bronze).snapshot()
    if snapshot is None:
        return {}
    in_rows = pc.field("_source_row").isin(pa.array(numbers, pa.int64()))
    texts = snapshot.arrow(["_values"], (pc.field("_delivery_id") == delivery.id) & in_rows)["_values"]
    rows = [json.loads(text, parse_float=Decimal) for text in texts.to_pylist()]
    columns = money(delivery.receipts[0].columns)
    return _added({name: Decimal(row.get(name) or 0) for name in columns} for row in rows)


def _by_contract(bronze: Bronze, tracker: TrackerState) -> Iterator[RemovedRows]:
    """These recur with each delivery, and so are added up."""
    replaced = [
        tracker.deliveries[str(entry.delivery_id)]
        for entry in tracker.entries
        if entry.status == "replaced" and entry.reason == REPLACED_BY_CONTRACT
    ]
    if replaced:
        yield RemovedRows(
            kind=RemovalKind.REPLACED,
            rows=sum(delivery.entry.rows_read for delivery in replaced),
            reason="Later content under the same name took their place, as changed_file says.",
            amounts=_added(delivery.receipts[-1].read for delivery in replaced),
        )
    if skipped := sum(delivery.entry.rows_skipped for delivery in tracker.live):
        reason = "They are no data rows, or an earlier contract skipped them."
        if condition := bronze.contract.skip_condition(bronze.contract.format):
            reason = f"The contract skips rows where {condition}."
        amounts = _added(delivery.receipts[-1].skipped for delivery in tracker.live)
        yield RemovedRows(kind=RemovalKind.SKIPPED, rows=skipped, reason=reason, amounts=amounts)


def _added(sums: Iterable[Mapping[str, Decimal]]) -> dict[str, Decimal]:
    totals = Counter[str]()
    for each in sums:
        totals.update(each)
    return {name: Decimal(total) for name, total in totals.items()}
