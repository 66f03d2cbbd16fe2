"""`movement.records` and `movement.content` in Bronze: each delivery's stored rows against its receipts.

Retired deliveries are held to theirs too, since their rows are the evidence of what was taken out. No table
is built from them, so their loss fails the certificate and stops no data.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

from certification.disclosures import Note, NoteCode
from medallion_assets.contracts.base import digest
from medallion_assets.controls.bronze_totals import DeliveryTotals, total_of
from medallion_assets.controls.measurement import Control, Measurement, counted, some
from medallion_assets.controls.quarantined_rows import QuarantinedRow
from medallion_assets.lakehouse.currencies import added
from medallion_assets.lakehouse.deliveries import Delivery, TrackerState

# Each failure of these starts with the id of a delivery.
_DAMAGE_CHECKS = ("movement.records", "movement.content", "operations.idempotency")
_RETIRED_REMEDY = (
    " Retired rows are kept as evidence: while their file is in the source, a run with --rebuild brings them"
    " back. If the file is gone too, ask for an exception."
)


def data_rows_read(deliveries: Iterable[Delivery]) -> int:
    """Without the rows that the contract says to skip."""
    return sum(delivery.entry.rows_read - delivery.entry.rows_skipped for delivery in deliveries)


def damaged_deliveries(measured: Measurement, tracker: TrackerState) -> set[str]:
    """The ids of those whose rows are lost, changed or doubled. Where that could not be measured, all."""
    controls = [each for each in measured.controls if each.check in _DAMAGE_CHECKS]
    if not controls or any(control.observed is None for control in controls):
        return set(tracker.deliveries)
    return {failure.split()[0] for control in controls for failure in control.failures or ()}


@dataclass(frozen=True)
class StoredDeliveries:
    """What Bronze and its quarantine table hold of the tracker's deliveries."""

    tracker: TrackerState
    totals: DeliveryTotals
    quarantine_counts: Counter[str]
    in_quarantine: Mapping[str, Sequence[QuarantinedRow]]

    def records(self) -> Control:
        """Whether the two tables hold as many rows of each delivery as they should."""
        miscounted = [delivery for delivery in self._held_to_receipts if self._miscount(delivery)]
        untracked = {
            delivery_id: sums["_rows"]
            for delivery_id, sums in self.totals.items()
            if delivery_id not in self.tracker.deliveries
        }
        places = _places(miscounted)
        if untracked:
            places.append("no delivery at all")
        violations = sum(map(self._miscount, miscounted)) + sum(untracked.values())
        fault = f"Rows are missing or extra, in {some(places)}.{_remedy(miscounted)}"
        control = counted("movement.records", violations, data_rows_read(self.tracker.live), fault)
        failures = [self._failure(delivery) for delivery in miscounted]
        failures += [f"{delivery_id} untracked {count}" for delivery_id, count in untracked.items()]
        stops_data = bool(untracked) or _stops_data(miscounted)
        return control.model_copy(update={"failures": tuple(failures), "blocking": stops_data})

    def content(self) -> Control:
        """Whether each delivery's rows are still those that its receipts state."""
        changed = [delivery for delivery in self._held_to_receipts if self._has_changed(delivery)]
        fault = f"Rows differ from their receipt, in {some(_places(changed))}.{_remedy(changed)}"
        control = counted("movement.content", len(changed), data_rows_read(self.tracker.live), fault)
        failures = tuple(self._failure(delivery) for delivery in changed)
        return control.model_copy(update={"failures": failures, "blocking": _stops_data(changed)})

    def notes(self) -> Iterator[Note]:
        if self._loaded_again:
            damaged = some(_places(self._loaded_again))
            message = f"Rows of {damaged} were lost or changed. The same content has been loaded again."
            yield Note(code=NoteCode.RECORDS_LOST, message=message)

    @cached_property
    def _held_to_receipts(self) -> list[Delivery]:
        """The newest first."""
        deliveries = reversed(self.tracker.deliveries.values())
        return [delivery for delivery in deliveries if delivery not in self._loaded_again]

    @cached_property
    def _loaded_again(self) -> list[Delivery]:
        """The damaged retired deliveries whose very bytes were loaded again to mend them, and are whole."""
        found = []
        whole = []
        for delivery in reversed(self.tracker.deliveries.values()):
            if not self._miscount(delivery) and not self._has_changed(delivery):
                whole.append(delivery)
            elif delivery.state != "live" and any(_mends(later, delivery) for later in whole):
                found.append(delivery)
        return found

    def _miscount(self, delivery: Delivery) -> int:
        """The rows too many or too few. Bronze is held both to the parser's count and to the recount."""
        entry = delivery.entry
        in_bronze = int(total_of(self.totals, delivery, "_rows"))
        not_loaded = entry.rows_skipped + entry.rows_quarantined - len(delivery.replayed)
        by_recount = delivery.receipts[0].recount - not_loaded
        off_in_bronze = max(abs(in_bronze - delivery.rows), abs(in_bronze - by_recount))
        off_in_quarantine = abs(self.quarantine_counts[delivery.id] - entry.rows_quarantined)
        return off_in_bronze + off_in_quarantine

    def _has_changed(self, delivery: Delivery) -> bool:
        return (
            total_of(self.totals, delivery, "_digest") != delivery.digest
            or self._has_other_lineage(delivery)
            or self._has_other_quarantined_money(delivery)
            # The money of live deliveries is for `fidelity.amounts`.
            or (delivery.state != "live" and self._has_other_money(delivery))
        )

    def _has_other_lineage(self, delivery: Delivery) -> bool:
        """Silver orders rows by their dates and numbers, so a change in these can change a figure."""
        if total_of(self.totals, delivery, "_misdated"):
            return True
        # A number that occurs twice is for `operations.idempotency`.
        if delivery.numbering is None or total_of(self.totals, delivery, "_doubled"):
            return False
        return bool(total_of(self.totals, delivery, "_numbering") != delivery.numbering)

    def _has_other_quarantined_money(self, delivery: Delivery) -> bool:
        """A dismissal states the money of these rows. Replayed rows stay in that table."""
        stated = delivery.receipts[0].quarantined
        stored = self._quarantined_money(delivery)
        return any(stored.get(column, 0) != stated.get(column, 0) for column in delivery.receipts[0].read)

    def _quarantined_money(self, delivery: Delivery) -> dict[str, Decimal]:
        return added(row.amounts for row in self.in_quarantine.get(delivery.id, ()))

    def _has_other_money(self, delivery: Delivery) -> bool:
        receipt = delivery.receipts[-1]
        stored: Mapping[str, Decimal] = self.totals.get(delivery.id, {})
        for column, read in receipt.read.items():
            # A column that is no longer a decimal has no sum, and the digest vouches for it.
            if delivery.has_sums_of(column) and column in stored:
                set_aside = receipt.quarantined.get(column, 0) + receipt.skipped.get(column, 0)
                if stored[column] + set_aside != read:
                    return True
        return False

    def _failure(self, delivery: Delivery) -> str:
        """Its id, then what is stored now, so that an exception for one loss does not cover the next."""
        in_bronze = [
            int(total_of(self.totals, delivery, name)) for name in ("_rows", "_numbering", "_misdated")
        ]
        in_quarantine = (self.quarantine_counts[delivery.id], self._quarantined_money(delivery))
        return f"{delivery.id} {digest(in_bronze, in_quarantine)}"


def _mends(later: Delivery, damaged: Delivery) -> bool:
    if (later.file, later.entry.sha256) != (damaged.file, damaged.entry.sha256):
        return False
    mended = later.receipts[0].mends
    return mended is None or damaged.id in mended


def _places(deliveries: Iterable[Delivery]) -> list[str]:
    """Several deliveries can have one name, so a retired one is given with its id."""
    places = []
    for delivery in deliveries:
        if delivery.state == "live":
            places.append(delivery.file)
        else:
            places.append(f"{delivery.file} ({delivery.state} delivery {delivery.id})")
    return places


def _remedy(failing: Iterable[Delivery]) -> str:
    return _RETIRED_REMEDY if any(delivery.state != "live" for delivery in failing) else ""


def _stops_data(failing: Sequence[Delivery]) -> bool:
    """False only where all that fails is retired."""
    return not failing or any(delivery.state == "live" for delivery in failing)
