"""The money of deliveries by currency, under the names that `by_currency` gives. It needs no Spark.

A receipt has these sums if the contract named the currency column when the delivery loaded. For older
deliveries they are taken from the stored rows, and what those don't tell counts as `UNKNOWN`.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from certification.records import Balance
from medallion_assets.controls.measurement import SAMPLES, Control, amounts_control, by_currency, unaccounted
from medallion_assets.controls.quarantined_rows import QuarantinedRow
from medallion_assets.lakehouse.currencies import added, negated
from medallion_assets.lakehouse.deliveries import Delivery, Sums
from resources.repository.snapshots import Snapshot

UNKNOWN = "unknown currency"


@dataclass(frozen=True)
class DeliveryMoney:
    """`in_bronze` and `in_quarantine` go by delivery id, and are read only for the older deliveries."""

    currencies: Mapping[str, str]
    in_bronze: Mapping[str, Mapping[str, Decimal]] = field(default_factory=dict)
    in_quarantine: Mapping[str, Sequence[QuarantinedRow]] = field(default_factory=dict)

    def read(self, delivery: Delivery) -> Sums:
        return added([self.loaded(delivery), self.quarantined(delivery), self.skipped(delivery)])

    def loaded(self, delivery: Delivery) -> Sums:
        sums: Sums = {}
        for column, currency in self.currencies.items():
            stored = of_column(column, self.in_bronze.get(delivery.id, {}))
            if stated := delivery.currency_sums(column, currency):
                sums |= _named(column, stated.loaded)
            elif delivery.has_sums_of(column):
                total = added(receipt.loaded for receipt in delivery.receipts).get(column, Decimal(0))
                sums |= with_remainder(column, stored, total)
            elif delivery.state == "live":
                # It came before the column was a decimal, and has no sum to be held to.
                sums |= stored
        return sums

    def quarantined(self, delivery: Delivery) -> Sums:
        """Without the rows that were replayed."""
        rows = self.in_quarantine.get(delivery.id, ())
        stored = added(row.amounts for row in rows if row.number not in delivery.replayed)
        sums: Sums = {}
        for column, currency in self.currencies.items():
            if stated := delivery.currency_sums(column, currency):
                sums |= _named(column, stated.quarantined)
            elif delivery.has_sums_of(column):
                total = delivery.receipts[-1].quarantined.get(column, Decimal(0))
                sums |= with_remainder(column, of_column(column, stored), total)
        return sums

    def skipped(self, delivery: Delivery) -> Sums:
        """Skipped rows are stored nowhere, so only a receipt can tell their currency."""
        sums: Sums = {}
        for column, currency in self.currencies.items():
            if stated := delivery.currency_sums(column, currency):
                sums |= _named(column, stated.skipped)
            elif delivery.has_sums_of(column):
                sums |= with_remainder(column, {}, delivery.receipts[-1].skipped.get(column, Decimal(0)))
        return sums


def has_receipts(delivery: Delivery, currencies: Mapping[str, str]) -> bool:
    """Whether its receipts give all of these amounts by currency."""
    return all(delivery.currency_sums(column, currency) for column, currency in currencies.items())


def stored_sums(
    bronze: Snapshot, deliveries: Iterable[Delivery], currencies: Mapping[str, str]
) -> dict[str, Sums]:
    """`DeliveryMoney.in_bronze`, from one pass over the rows of those deliveries that need it, if any do."""
    older = [delivery.id for delivery in deliveries if not has_receipts(delivery, currencies)]
    if not older:
        return {}
    columns = list(dict.fromkeys(["_delivery_id", *currencies, *currencies.values()]))
    rows = bronze.arrow(columns, pc.field("_delivery_id").isin(older))
    groups = defaultdict(list)
    for column, currency in currencies.items():
        by_delivery = pa.table(
            {"id": rows["_delivery_id"], "currency": rows[currency].cast("string"), "amount": rows[column]}
        )
        for group in by_delivery.group_by(["id", "currency"]).aggregate([("amount", "sum")]).to_pylist():
            amount = group["amount_sum"] or Decimal(0)
            groups[group["id"]].append({by_currency(column, group["currency"]): amount})
    return {delivery_id: added(sums) for delivery_id, sums in groups.items()}


def is_of_column(column: str, name: str) -> bool:
    """Whether `by_currency` gave this name for that column. No column's own name holds a space."""
    return name.startswith(f"{column} (")


def of_column(column: str, sums: Mapping[str, Decimal]) -> Sums:
    return {name: amount for name, amount in sums.items() if is_of_column(column, name)}


def without_mixed_totals(sums: Mapping[str, Decimal]) -> Sums:
    """For a reader. A total over several currencies serves a balance, but is no amount of money."""
    return {name: amount for name, amount in sums.items() if len(of_column(name, sums)) < 2}


def balanced_control(amounts: Mapping[str, Balance], currencies: Mapping[str, str]) -> Control:
    """A column fails if its total or one of its currencies does. A currency is a row value, so a sample."""
    unbalanced = [name for name, balance in amounts.items() if unaccounted(balance)]
    by_column = {}
    for name, balance in amounts.items():
        column = next((each for each in currencies if is_of_column(each, name)), name)
        if column not in by_column or name in unbalanced:
            by_column[column] = balance
    parameters = {f"currency of {column}": currency for column, currency in currencies.items()}
    update = {"samples": tuple(unbalanced[:SAMPLES]), "parameters": parameters}
    return amounts_control(by_column).model_copy(update=update)


def _named(column: str, sums: Sums) -> Sums:
    return added({by_currency(column, currency): amount} for currency, amount in sums.items())


def with_remainder(column: str, known: Sums, total: Decimal) -> Sums:
    """The known currencies, and as `UNKNOWN` whatever they leave of the total."""
    unknown = by_currency(column, UNKNOWN)
    accounted = added({unknown: amount} for amount in known.values())
    remainder = added([{unknown: total}, negated(accounted)])
    if remainder[unknown]:
        return added([known, remainder])
    return known
