"""The money in Bronze's quarantine table, read with no Spark."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import pyarrow.compute as pc

from medallion_assets.controls.measurement import by_currency
from medallion_assets.lakehouse.checksums import money
from medallion_assets.lakehouse.deliveries import Delivery
from resources.repository.snapshots import Snapshot


@dataclass(frozen=True)
class QuarantinedRow:
    number: int
    amounts: dict[str, Decimal]
    """By column, and by currency where the column has one."""
    has_unreadable_amount: bool


def of_deliveries(
    table: Snapshot | None, deliveries: Iterable[Delivery], currencies: Mapping[str, str]
) -> dict[str, list[QuarantinedRow]]:
    """By delivery id, from one pass. Deliveries with no money or no quarantined rows are not looked for."""
    found: dict[str, list[QuarantinedRow]] = defaultdict(list)
    columns = {
        delivery.id: amounts
        for delivery in deliveries
        if delivery.entry.rows_quarantined and (amounts := money(delivery.receipts[0].columns))
    }
    if table is None or not columns:
        return found
    currency_of = {amount.lower(): currency.lower() for amount, currency in currencies.items()}
    wanted = pc.field("_delivery_id").isin(list(columns))
    stored = table.arrow(["_delivery_id", "_source_row", "_values", "_reasons"], wanted)
    for batch in stored.to_batches():
        for row in batch.to_pylist():
            delivery_id = row["_delivery_id"]
            found[delivery_id].append(_parsed(row, columns[delivery_id], currency_of))
    return found


def _parsed(row: Mapping[str, Any], columns: Iterable[str], currency_of: Mapping[str, str]) -> QuarantinedRow:
    values = _typed_values(row["_values"])
    amounts = {}
    has_unreadable_amount = False
    for column in columns:
        amount = values.get(column.lower())
        if not isinstance(amount, Decimal | int):
            amounts[column] = Decimal(0)
            has_unreadable_amount |= _was_unreadable(column, row["_reasons"] or [])
            continue
        amounts[column] = Decimal(amount)
        if currency_column := currency_of.get(column.lower()):
            currency = str(values.get(currency_column, ""))
            amounts[by_currency(column, currency)] = Decimal(amount)
    return QuarantinedRow(row["_source_row"], amounts, has_unreadable_amount)


def _typed_values(text: str | None) -> dict[str, object]:
    """By column, in lower case. Damaged JSON holds no money, which the delivery's receipt then shows."""
    try:
        values = json.loads(text or "{}", parse_float=Decimal)
        return {name.lower(): value for name, value in values.items()}
    except (ValueError, AttributeError):
        return {}


def _was_unreadable(column: str, reasons: Iterable[Mapping[str, str | None]]) -> bool:
    """Tells an amount that could not be read from an empty one. A reason with no column is the record's."""
    for reason in reasons:
        blamed = reason["column"]
        if not blamed or (blamed.lower() == column.lower() and reason["value"]):
            return True
    return False
