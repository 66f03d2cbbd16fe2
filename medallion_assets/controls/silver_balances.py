"""Silver's balances of rows and money.

Three sources must add up: the receipts for what came in, the table for what was published, and the events
for the rest.
"""

from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import NamedTuple

from certification.disclosures import RemovalKind
from certification.records import Balance
from medallion_assets.controls import currency_sums, expected_silver
from medallion_assets.controls.currency_sums import DeliveryMoney
from medallion_assets.controls.expected_silver import DISPOSITIONS, Totals
from medallion_assets.controls.measurement import RemovedRows
from medallion_assets.lakehouse.currencies import added
from medallion_assets.lakehouse.deliveries import Delivery, Sums
from medallion_assets.semantics.events import Events
from resources.repository.snapshots import Snapshot


class _InBronze(NamedTuple):
    """What Bronze holds of live deliveries and of retired ones, by the name of the balance."""

    live: Mapping[str, Decimal]
    retired: Mapping[str, Decimal]


def of_rows(events: Events, expected: Totals, stored: Totals) -> Balance:
    incoming = _InBronze(
        live={"_rows": Decimal(sum(delivery.rows for delivery in events.tracker.live))},
        retired={"_rows": Decimal(sum(delivery.rows for delivery in _retired(events)))},
    )
    return _balance("_rows", expected, stored["_rows"], incoming)


def of_amounts(events: Events, expected: Totals, stored: Totals) -> dict[str, Balance]:
    """Each amount, followed by its currencies."""
    measured = {name.rpartition(":")[0] for name in (*expected, *stored)}
    balances = {}
    for column in expected_silver.amounts(events):
        currencies = [name for name in measured if currency_sums.is_of_column(column, name)]
        of_events = {name: _sum_of_events(name, expected) for name in (column, *currencies)}
        incoming = _incoming(events, column, of_events)
        for name in sorted({*of_events, *incoming.live, *incoming.retired}):
            balances[name] = _balance(name, expected, stored[f"{name}:sum"], incoming)
    return balances


def quarantined(balance: Balance, amounts: Mapping[str, Balance]) -> tuple[RemovedRows, ...]:
    """A tolerance or an exception can let them pass, and the report lacks them all the same."""
    if not balance.quarantined:
        return ()
    removed = RemovedRows(
        kind=RemovalKind.QUARANTINED,
        rows=int(balance.quarantined),
        reason="They break a rule, or are in conflict. The quarantine list says why.",
        amounts={name: amount.quarantined for name, amount in amounts.items()},
    )
    return (removed,)


def _balance(name: str, expected: Totals, published: Decimal, incoming: _InBronze) -> Balance:
    retired = incoming.retired.get(name, Decimal(0))
    return Balance(
        incoming=incoming.live.get(name, Decimal(0)) + retired,
        published=published,
        quarantined=expected[f"{name}:quarantined"],
        repeated=expected[f"{name}:repeated"],
        superseded=expected[f"{name}:superseded"] + retired,
        filtered=expected[f"{name}:filtered"],
    )


def _sum_of_events(name: str, expected: Totals) -> Decimal:
    return sum((expected[f"{name}:{disposition}"] for disposition in DISPOSITIONS), Decimal(0))


def _incoming(events: Events, column: str, of_events: Sums) -> _InBronze:
    """By the receipts, where they have the sums. Otherwise by the events."""
    live = events.tracker.live
    bronze_column = _unchanged_in_bronze(events, column)
    if not bronze_column or not all(bronze_column in each.loaded for one in live for each in one.receipts):
        # Only Silver makes it this decimal, or it was not one yet when a delivery loaded.
        return _InBronze(live=of_events, retired={})
    by_currency = _incoming_by_currency(events, column, bronze_column, of_events)
    return _InBronze(
        live={**by_currency.live, column: _loaded(live, bronze_column)},
        retired={**by_currency.retired, column: _loaded(_retired(events), bronze_column)},
    )


def _incoming_by_currency(events: Events, column: str, bronze_column: str, of_events: Sums) -> _InBronze:
    if column not in events.currencies:
        return _InBronze(live={}, retired={})
    retired = _retired(events)
    bronze_currency = _unchanged_in_bronze(events, events.currencies[column])
    if not bronze_currency:
        # Silver works the currency out, and does so only for live rows.
        unknown = currency_sums.with_remainder(column, {}, _loaded(retired, bronze_column))
        return _InBronze(live=of_events, retired=unknown)

    currencies = {bronze_column: bronze_currency}
    table = events.inputs.versions[events.silver.source.name]
    assert isinstance(table, Snapshot)
    money = DeliveryMoney(currencies, currency_sums.stored_sums(table, retired, currencies))

    def loaded(deliveries: Iterable[Delivery]) -> Sums:
        sums = added(map(money.loaded, deliveries))
        return {column + name.removeprefix(bronze_column): amount for name, amount in sums.items()}

    live = events.tracker.live
    if all(currency_sums.has_receipts(delivery, currencies) for delivery in live):
        return _InBronze(live=loaded(live), retired=loaded(retired))
    return _InBronze(live=of_events, retired=loaded(retired))


def _unchanged_in_bronze(events: Events, column: str) -> str | None:
    """The column's name in Bronze, if it has the same type there."""
    for name, kind in events.bronze_types.items():
        if events.silver.renamed(name) == column and kind == events.columns[column]:
            return name
    return None


def _retired(events: Events) -> list[Delivery]:
    return [events.tracker.deliveries[delivery_id] for delivery_id in events.tracker.retired]


def _loaded(deliveries: Iterable[Delivery], column: str) -> Decimal:
    sums = added(receipt.loaded for delivery in deliveries for receipt in delivery.receipts)
    return sums.get(column, Decimal(0))
