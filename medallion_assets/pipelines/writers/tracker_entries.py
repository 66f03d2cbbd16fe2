"""The tracker's entries on a delivery that is loaded, and their receipts."""

from dataclasses import replace
from datetime import date
from decimal import Decimal
from typing import Any

from medallion_assets.contracts.base import digest
from medallion_assets.lakehouse.deliveries import Delivery, Receipt
from medallion_assets.pipelines.writers.batch import RowCounts
from medallion_assets.sources.reading import Reading
from resources.ops.tracker import DeliveryStatus, TrackerEntry


def delivery_id(file: str, business_date: date | None, sha256: str, earlier: int) -> str:
    """The same on every machine and after any crash. `earlier` counts the deliveries of that name."""
    return digest(file, business_date, sha256, earlier)[:16]


def receipt(reading: Reading, counts: RowCounts, **fields: Any) -> str:
    """What the reader and Spark each found, as JSON. `fields` add to it, or take the place of a sum."""
    return Receipt(
        dialect=reading.dialect,
        columns=reading.columns,
        recount=reading.recount,
        digest=counts.digest,
        numbering=counts.numbering,
        by_currency=counts.by_currency,
        read={name: Decimal(value) for name, value in reading.sums.items()},
        **{**counts.sums, **fields},
    ).model_dump_json()


def follow_up(
    delivery: Delivery, run_id: str, status: DeliveryStatus, reason: str, **fields: Any
) -> TrackerEntry:
    """A further entry on the delivery."""
    loaded = delivery.entry
    entry = TrackerEntry(
        dataset=loaded.dataset,
        run_id=run_id,
        status=status,
        file=loaded.file,
        sha256=loaded.sha256,
        business_date=loaded.business_date,
        delivery_id=loaded.delivery_id,
        reason=reason,
    )
    return replace(entry, **fields)
