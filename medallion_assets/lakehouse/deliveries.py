"""What the tracker says about the deliveries of one Bronze dataset."""

import copy
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from functools import lru_cache
from typing import Any, Literal

from certification.governance import Definition
from medallion_assets.contracts.base import Model
from medallion_assets.contracts.datasets import Bronze
from medallion_assets.lakehouse.currencies import added, negated
from medallion_assets.lakehouse.workspace import Workspace
from resources.ops.tracker import TrackerEntry
from resources.repository.snapshots import Snapshot

Sums = dict[str, Decimal]
# The reason that the tracker holds for a replacement that no person asked for.
REPLACED_BY_CONTRACT = "changed_file is replace."


class CurrencySums(Model):
    """The sums of one amount, by currency. Rows with no currency count under the empty text."""

    column: str
    """The column that gave the currency."""
    loaded: Sums = {}
    quarantined: Sums = {}
    skipped: Sums = {}


class Receipt(Model):
    """What one load took from one file. It outlives the file."""

    format: Literal[1] = 1
    size: int = 0
    dialect: dict[str, Any] = {}
    columns: dict[str, str] = {}
    recount: int = 0
    """The file's records, counted by another route than the parser's."""
    digest: Decimal = Decimal(0)
    """The sum of the hashes of the rows loaded."""
    numbering: Decimal | None = None
    """As `digest`, with each row's number in its hash. Receipts of release 0.1.0 have none."""
    read: Sums = {}
    loaded: Sums = {}
    quarantined: Sums = {}
    skipped: Sums = {}
    by_currency: dict[str, CurrencySums] = {}
    """For each amount that named its currency column. In a replay, `quarantined` is all that it left."""
    rules: dict[str, int] = {}
    """The rows that failed each rule."""
    warnings: tuple[str, ...] = ()
    delivered_at: datetime | None = None
    """Strictly increasing. A replacement takes the time of the delivery that it replaces."""
    rows: tuple[int, ...] = ()
    """The quarantined rows that a replay or a dismissal closes."""
    read_by: Definition | None = None
    """The keys of the contract that could change a figure, as they were. Release 0.1.0 did not keep them."""
    mends: tuple[str, ...] | None = None
    """The deliveries of the same bytes that were damaged when this one loaded. Release 0.1.0 did not say."""
    disclosure: str | None = None
    """For a withdrawal or a replacement whose delivery was given up: what decisions said of it, as JSON."""


@dataclass(eq=False)
class Delivery:
    """A file that was loaded, with all that has happened to it since."""

    entry: TrackerEntry
    receipts: list[Receipt]
    """The load's, then one for each replay."""
    state: Literal["live", "replaced", "withdrawn"] = "live"
    replayed: set[int] = field(default_factory=set)
    dismissed: set[int] = field(default_factory=set)

    @property
    def id(self) -> str:
        return str(self.entry.delivery_id)

    @property
    def file(self) -> str:
        return self.entry.file

    @property
    def business_date(self) -> date | None:
        return self.entry.business_date

    @property
    def delivered_at(self) -> datetime:
        return self.receipts[0].delivered_at or self.entry.recorded_at

    @property
    def rows(self) -> int:
        """How many it has in Bronze."""
        return self.entry.rows_loaded + len(self.replayed)

    @property
    def open_rows(self) -> int:
        """The quarantined rows that nothing has closed."""
        if self.state != "live":
            return 0
        return self.entry.rows_quarantined - len(self.replayed | self.dismissed)

    @property
    def digest(self) -> Decimal:
        """The sum of the hashes of its rows in Bronze."""
        return Decimal(sum(int(receipt.digest) for receipt in self.receipts))

    @property
    def numbering(self) -> Decimal | None:
        """As `digest`, with the rows' numbers. None unless all its receipts have one."""
        stated = [receipt.numbering for receipt in self.receipts if receipt.numbering is not None]
        if len(stated) < len(self.receipts):
            return None
        return Decimal(sum(map(int, stated)))

    def has_sums_of(self, column: str) -> bool:
        """False if it came before the column was a decimal."""
        return all(column in receipt.read for receipt in self.receipts)

    def currency_sums(self, column: str, currency: str) -> CurrencySums | None:
        """An amount as it stands after all replays. None unless each receipt went by that currency column."""
        stated = []
        for receipt in self.receipts:
            sums = receipt.by_currency.get(column)
            if sums is None or sums.column.lower() != currency.lower():
                return None
            stated.append(sums)
        *earlier, last = stated
        if not earlier:
            return last
        # A replay reads the whole file again, and counts the rows that were in Bronze among those it leaves.
        in_bronze_before = added(sums.loaded for sums in earlier)
        return CurrencySums(
            column=currency,
            loaded=added([in_bronze_before, last.loaded]),
            quarantined=added([last.quarantined, negated(in_bronze_before)]),
            skipped=last.skipped,
        )


class TrackerState:
    """The state of every delivery once `load` loads have been committed."""

    def __init__(self, entries: Iterable[TrackerEntry], load: int) -> None:
        self.load = load
        self.entries = [entry for entry in entries if (entry.load or 0) <= load]
        self.deliveries: dict[str, Delivery] = {}
        self.problems: dict[str, TrackerEntry] = {}
        """The last rejected or held content of each name, until the name loads or it is withdrawn."""
        self.set_aside: dict[tuple[str, str], TrackerEntry] = {}
        """Repeats and withdrawn content, by name and hash. They may stay in the landing folder."""
        for entry in self.entries:
            self._apply(entry)

    @classmethod
    def of(cls, workspace: Workspace, bronze: Bronze, at: Snapshot | None = None) -> "TrackerState":
        """As of this version of Bronze, or of the latest."""
        snapshot = at or workspace.table(bronze).snapshot()
        return cls(workspace.ops.tracker.of(bronze.name), snapshot.sequence if snapshot else 0)

    @property
    def live(self) -> list[Delivery]:
        return [delivery for delivery in self.deliveries.values() if delivery.state == "live"]

    @property
    def retired(self) -> list[str]:
        """The ids of the deliveries whose rows stay in Bronze but no longer count."""
        return [delivery.id for delivery in self.deliveries.values() if delivery.state != "live"]

    @property
    def open_rows(self) -> int:
        return sum(delivery.open_rows for delivery in self.deliveries.values())

    def only(self, ids: Collection[str]) -> "TrackerState":
        """The same state, as if no other delivery had come."""
        part = copy.copy(self)
        part.deliveries = {key: delivery for key, delivery in self.deliveries.items() if key in ids}
        return part

    def changed_since(self, load: int) -> set[str]:
        """The ids of the deliveries that later loads added, added to or retired."""
        return {entry.delivery_id for entry in self.entries if entry.delivery_id and (entry.load or 0) > load}

    def _apply(self, entry: TrackerEntry) -> None:
        content = (entry.file, entry.sha256)
        delivery = self.deliveries.get(entry.delivery_id or "")
        match entry.status:
            case "loaded":
                self.deliveries[str(entry.delivery_id)] = Delivery(entry, [receipt_of(entry)])
                self.problems.pop(entry.file, None)
                self.set_aside.pop(content, None)
            case "rejected" | "held":
                self.problems[entry.file] = entry
            case "repeat" | "withdrawn":
                self.set_aside[content] = entry
                if delivery:
                    delivery.state = "withdrawn"
                elif entry.file in self.problems:
                    del self.problems[entry.file]
            case "replaced" if delivery:
                delivery.state = "replaced"
            case "replayed" if delivery:
                delivery.receipts.append(receipt_of(entry))
                delivery.replayed.update(delivery.receipts[-1].rows)
            case "dismissed" if delivery:
                delivery.dismissed.update(receipt_of(entry).rows)


def numbered_hash(row_hash: str) -> str:
    """SQL for a row's share in `Receipt.numbering`. Receipts store these, so it must never change."""
    return f"xxhash64(_source_row, {row_hash})"


def receipt_of(entry: TrackerEntry) -> Receipt:
    return _parsed(entry.receipt)


@lru_cache(maxsize=16384)
def _parsed(receipt: str) -> Receipt:
    """A command works out the tracker's state dozens of times."""
    return Receipt.model_validate_json(receipt)
