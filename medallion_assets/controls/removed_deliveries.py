"""The rows of a source that do not go on from Bronze, by what the tracker says of them. It needs no Spark."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from certification.disclosures import RemovalKind
from certification.values import quantity
from medallion_assets.contracts.base import digest
from medallion_assets.contracts.datasets import Bronze
from medallion_assets.controls import currency_sums, quarantined_rows
from medallion_assets.controls.currency_sums import DeliveryMoney
from medallion_assets.controls.measurement import RemovedRows
from medallion_assets.controls.quarantined_rows import QuarantinedRow
from medallion_assets.lakehouse.currencies import added, currency_columns
from medallion_assets.lakehouse.deliveries import (
    REPLACED_BY_CONTRACT,
    Delivery,
    Receipt,
    Sums,
    TrackerState,
    receipt_of,
)
from medallion_assets.lakehouse.workspace import Workspace
from resources.ops.tracker import TrackerEntry
from resources.repository.damage import DamagedTableError


def removals(workspace: Workspace, bronze: Bronze, tracker: TrackerState) -> list[RemovedRows]:
    """One for each thing that a person did, and one for each way in which the contract leaves rows out."""
    removed_from = [
        delivery
        for delivery in tracker.deliveries.values()
        if delivery.state != "live" or delivery.dismissed or delivery.open_rows
    ]
    money = _money(workspace, bronze, removed_from)
    return [
        *_by_people(tracker, money),
        *_by_contract(workspace, bronze, tracker, money),
        *_still_quarantined(tracker, money),
    ]


def by_people(workspace: Workspace, bronze: Bronze, tracker: TrackerState) -> Iterator[RemovedRows]:
    """Dismissals, withdrawals and replacements, oldest first."""
    by_contract = set(_replaced_by_contract(tracker))
    removed_from = [
        delivery
        for delivery in tracker.deliveries.values()
        if delivery not in by_contract and (delivery.state != "live" or delivery.dismissed)
    ]
    return _by_people(tracker, _money(workspace, bronze, removed_from))


def _money(workspace: Workspace, bronze: Bronze, deliveries: Sequence[Delivery]) -> DeliveryMoney:
    """Reads Bronze and its quarantine table once at most, however many deliveries there are."""
    table = workspace.table(bronze).snapshot()
    if table is None:
        return DeliveryMoney({})
    currencies = currency_columns(bronze.currencies, table.columns)
    retired = [delivery for delivery in deliveries if delivery.state != "live"]
    quarantine = workspace.quarantine(bronze).snapshot()
    in_quarantine = {}
    in_bronze = {}
    # A data file that is lost or damaged fails Bronze's controls. The removals must be listed all the same.
    with suppress(DamagedTableError):
        in_quarantine = quarantined_rows.of_deliveries(quarantine, deliveries, currencies)
        in_bronze = currency_sums.stored_sums(table, retired, currencies)
    return DeliveryMoney(currencies, in_bronze, in_quarantine)


def lasting_entries(bronze: Bronze, tracker: TrackerState) -> Iterator[tuple[TrackerEntry, TrackerEntry]]:
    """Each withdrawal and replacement by a person, and a copy that says the same without its delivery."""
    types = {name: column.type for name, column in bronze.contract.columns.items()}
    money = DeliveryMoney(currency_columns(bronze.currencies, types))
    for entry, removal in _with_entries(tracker, money):
        if entry.load and entry.status != "dismissed":
            receipt = Receipt(disclosure=removal.model_dump_json()).model_dump_json(exclude_defaults=True)
            yield entry, replace(entry, load=None, delivery_id=None, receipt=receipt)


def _by_people(tracker: TrackerState, money: DeliveryMoney) -> Iterator[RemovedRows]:
    return (removal for _, removal in _with_entries(tracker, money))


def _with_entries(tracker: TrackerState, money: DeliveryMoney) -> Iterator[tuple[TrackerEntry, RemovedRows]]:
    # A replacement takes the name and the time of the delivery that it replaces, so the last one wins here.
    in_place = {(each.file, each.delivered_at): each for each in tracker.deliveries.values()}
    for entry in tracker.entries:
        delivery = tracker.deliveries.get(entry.delivery_id or "")
        if delivery is None:
            if removal := _without_delivery(entry):
                yield entry, removal
        elif entry.status == "withdrawn":
            yield entry, _retirement(entry, delivery, money)
        elif entry.status == "replaced" and not _is_by_contract(entry):
            yield entry, _replacement(entry, delivery, in_place[delivery.file, delivery.delivered_at], money)
        elif entry.status == "dismissed" and delivery.state == "live":
            yield entry, _dismissal(entry, delivery, money)


def _without_delivery(entry: TrackerEntry) -> RemovedRows | None:
    if entry.status not in ("withdrawn", "replaced"):
        return None
    if disclosure := receipt_of(entry).disclosure:
        return RemovedRows.model_validate_json(disclosure)
    if entry.status == "replaced":
        return None
    reason = f"{entry.reason} (It was never loaded, so its rows are not counted.)"
    return RemovedRows(kind=RemovalKind.WITHDRAWN, file=entry.file, rows=0, reason=reason)


def _retirement(entry: TrackerEntry, delivery: Delivery, money: DeliveryMoney) -> RemovedRows:
    """All of a delivery's rows leave with it, the quarantined ones too."""
    return RemovedRows(
        kind=RemovalKind(entry.status),
        file=entry.file,
        rows=delivery.entry.rows_read,
        reason=_with_unreadable(entry.reason, _never_loaded([delivery], money)),
        amounts=_all_money([delivery], money),
        identity=digest(entry.status, delivery.id, entry.sha256),
        needs_signature=_asks_for_signature(entry),
    )


def _replacement(
    entry: TrackerEntry, delivery: Delivery, successor: Delivery, money: DeliveryMoney
) -> RemovedRows:
    """A corrected file needs no signature. One with less than half of the rows is a withdrawal in effect."""
    removal = _retirement(entry, delivery, money)
    before = _data_rows(delivery)
    after = _data_rows(successor)
    reason = removal.reason
    if after < before:
        reason += f" (The file in its place has {quantity(after, 'data row')}, where it had {before:,}.)"
    needs_signature = removal.needs_signature and after * 2 < before
    return removal.model_copy(update={"reason": reason, "needs_signature": needs_signature})


def _data_rows(delivery: Delivery) -> int:
    return delivery.entry.rows_loaded + delivery.entry.rows_quarantined


def _dismissal(entry: TrackerEntry, delivery: Delivery, money: DeliveryMoney) -> RemovedRows:
    numbers = receipt_of(entry).rows
    chosen = set(numbers)
    rows = [row for row in money.in_quarantine.get(delivery.id, ()) if row.number in chosen]
    return RemovedRows(
        kind=RemovalKind.DISMISSED,
        file=entry.file,
        rows=len(numbers),
        reason=_with_unreadable(entry.reason, rows),
        amounts=added(row.amounts for row in rows),
        identity=digest(entry.status, delivery.id, entry.sha256, numbers),
        needs_signature=_asks_for_signature(entry),
    )


def _asks_for_signature(entry: TrackerEntry) -> bool:
    """Release 0.1.0 asked for none, and its corrections stand. It recorded no definition with them."""
    return bool(entry.definition)


def _by_contract(
    workspace: Workspace, bronze: Bronze, tracker: TrackerState, money: DeliveryMoney
) -> Iterator[RemovedRows]:
    """These recur with each delivery, and so are added up."""
    if replaced := _replaced_by_contract(tracker):
        reason = "Later content under the same name took their place, as changed_file says."
        yield RemovedRows(
            kind=RemovalKind.REPLACED,
            rows=sum(delivery.entry.rows_read for delivery in replaced),
            reason=_with_unreadable(reason, _never_loaded(replaced, money)),
            amounts=_all_money(replaced, money),
        )
    if skipping := [delivery for delivery in tracker.live if delivery.entry.rows_skipped]:
        reason = "They are no data rows, or an earlier contract skipped them."
        if condition := bronze.contract.skip_condition(bronze.contract.format):
            reason = f"The contract skips rows where {workspace.project.redact(condition)}."
        amounts = added(delivery.receipts[-1].skipped | money.skipped(delivery) for delivery in skipping)
        if amounts:
            reason += " (Titles, footers and amounts that could not be read are in no sum.)"
        rows = sum(delivery.entry.rows_skipped for delivery in skipping)
        yield RemovedRows(kind=RemovalKind.SKIPPED, rows=rows, reason=reason, amounts=amounts)


def _still_quarantined(tracker: TrackerState, money: DeliveryMoney) -> Iterator[RemovedRows]:
    """A tolerance or an exception can let them pass, and the report lacks them all the same."""
    if not tracker.open_rows:
        return
    rows = [
        row
        for delivery in tracker.live
        for row in _never_loaded([delivery], money)
        if row.number not in delivery.dismissed
    ]
    yield RemovedRows(
        kind=RemovalKind.QUARANTINED,
        rows=tracker.open_rows,
        reason=_with_unreadable("The contract does not accept them. The quarantine list says why.", rows),
        amounts=added(row.amounts for row in rows),
    )


def _replaced_by_contract(tracker: TrackerState) -> list[Delivery]:
    return [
        tracker.deliveries[entry.delivery_id]
        for entry in tracker.entries
        if entry.status == "replaced" and _is_by_contract(entry) and entry.delivery_id in tracker.deliveries
    ]


def _is_by_contract(replacement: TrackerEntry) -> bool:
    """A person can type the same reason."""
    return replacement.reason == REPLACED_BY_CONTRACT and not _asks_for_signature(replacement)


def _all_money(deliveries: Iterable[Delivery], money: DeliveryMoney) -> Sums:
    return added(delivery.receipts[-1].read | money.read(delivery) for delivery in deliveries)


def _never_loaded(deliveries: Iterable[Delivery], money: DeliveryMoney) -> Iterator[QuarantinedRow]:
    for delivery in deliveries:
        for row in money.in_quarantine.get(delivery.id, ()):
            if row.number not in delivery.replayed:
                yield row


def _with_unreadable(reason: str, rows: Iterable[QuarantinedRow]) -> str:
    """Without this, a reader would take the sums for all the money that left."""
    count = sum(row.has_unreadable_amount for row in rows)
    if not count:
        return reason
    return f"{reason} (In {quantity(count, 'row')}, an amount could not be read, and is in no sum.)"
