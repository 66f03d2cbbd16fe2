"""From a source to Bronze: admit what has arrived, read it, judge it, and commit what is accepted."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from certification.values import quantity
from medallion_assets.contracts import bound_definitions
from medallion_assets.lakehouse.deliveries import REPLACED_BY_CONTRACT
from medallion_assets.pipelines.outcome import Outcome
from medallion_assets.pipelines.writers import acceptance, bronze_commits
from medallion_assets.pipelines.writers.batch import Batch
from medallion_assets.pipelines.writers.tracker_entries import delivery_id, follow_up, receipt
from medallion_assets.sources import assumptions
from medallion_assets.sources.arrival import Arrival
from medallion_assets.sources.file_adapter import FileSourceAdapter, feed_of
from medallion_assets.sources.ingestion_dataset import IngestionDataset
from medallion_assets.sources.reading import Reading
from medallion_assets.sources.scan import CLASH, SourceScan, files_command, under_feed
from resources import clock
from resources.errors import DataError
from resources.locations import Location
from resources.ops.tracker import DeliveryStatus, TrackerEntry


def load(
    scan: SourceScan,
    arrivals: Sequence[Arrival],
    *,
    replace_reason: str | None = None,
    mends: Sequence[str] = (),
) -> Outcome:
    """One commit for all. With a person's `replace_reason`, each replaces the delivery of its name.

    `mends` goes into the receipts.
    """
    with scan.workspace.storage.scratch(scan.bronze.name) as folder:
        return _BronzeLoad(scan, replace_reason, mends).run(arrivals, folder)


class _BronzeLoad:
    """Each arrival gets a tracker entry that says what became of it, unless it is still being written."""

    def __init__(self, scan: SourceScan, replace_reason: str | None, mends: Sequence[str]) -> None:
        self._scan = scan
        self._replace_reason = replace_reason
        self._mends = tuple(mends)
        self._workspace = scan.workspace
        self._bronze = scan.bronze
        self._contract = scan.bronze.contract
        self._entries: list[TrackerEntry] = []
        self._warnings: list[str] = []

        deliveries = scan.tracker.deliveries.values()
        self._times_delivered = Counter(delivery.file for delivery in deliveries)
        self._last_delivered_at = max((each.delivered_at for each in deliveries), default=clock.now())
        # The name under which each content was loaded. Files with no rows look alike, and are no repeats.
        self._name_of_content = {
            (delivery.entry.sha256, delivery.business_date): delivery.file
            for delivery in deliveries
            if delivery.state != "withdrawn" and delivery.entry.rows_loaded
        }

    def run(self, arrivals: Sequence[Arrival], folder: Location) -> Outcome:
        admitted = {self._delivery_id(arrival): arrival for arrival in arrivals if self._admit(arrival)}
        adapter = self._scan.adapter
        if self._replace_reason and isinstance(adapter, FileSourceAdapter):
            adapter = replace(adapter, replaces=True)
        staged = adapter.read(admitted, folder)
        readable = [
            key for key, arrival in admitted.items() if self._check_reading(arrival, staged.readings[key])
        ]
        batch = Batch(self._workspace, self._bronze, staged.only(readable))
        accepted = self._judge(batch) if readable else []
        self._tie_doubts_to_the_feed(staged, accepted)
        if not accepted:
            self._workspace.ops.tracker.record(self._entries)
            return Outcome("nothing loaded", self._warnings)

        rows = sum((batch.row_counts[key].rows for key in accepted), Counter[str]())
        quarantined = batch.quarantined(accepted) if rows["quarantined"] else None
        loaded = batch.as_copy(accepted) or batch.loaded(accepted)
        bronze_commits.commit(self._workspace, self._bronze, self._entries, loaded, quarantined)
        deliveries = quantity(len(accepted), "delivery", "deliveries")
        return Outcome(f"{deliveries}, {quantity(rows['loaded'], 'row')} loaded", self._warnings)

    def _tie_doubts_to_the_feed(self, staged: IngestionDataset, accepted: Sequence[str]) -> None:
        """A file that other deliveries decided on is tried again when they change, but not for this load."""
        retired = {entry.delivery_id for entry in self._entries if entry.status == "replaced"}
        feed = feed_of(delivery for delivery in self._scan.tracker.live if delivery.id not in retired)
        for key in accepted:
            feed.add(staged.arrivals[key].name, staged.readings[key].dialect)
        for index, entry in enumerate(self._entries):
            self._entries[index] = replace(entry, definition=under_feed(entry.definition, entry, feed))

    def _delivery_id(self, arrival: Arrival) -> str:
        earlier = self._times_delivered[arrival.name]
        return delivery_id(arrival.name, arrival.business_date, arrival.sha256, earlier)

    def _admit(self, arrival: Arrival) -> bool:
        """Whether it is to be read. If not, the refusal is recorded."""
        if arrival.problem:
            self._refuse("held" if arrival.is_held else "rejected", arrival, arrival.problem)
            return False
        if self._scan.would_be_held(arrival) and not self._replace_reason:
            reason = (
                f"{CLASH} Load it instead with "
                f"{files_command('replace', self._bronze, arrival.name)}, set it aside with "
                f"{files_command('withdraw', self._bronze, arrival.name)}, "
                "or set changed_file in the contract."
            )
            self._refuse("held", arrival, reason)
            return False
        if original := self._repeated_file(arrival):
            self._skip_repeat(arrival, original)
            return False
        if self._scan.repeats_a_withdrawn_file(arrival) and not self._replace_reason:
            self._hold(arrival, "It has the content of a file that has been withdrawn.")
            return False
        return True

    def _hold(self, arrival: Arrival, cause: str) -> None:
        ways_on = (
            f"Load it as it is with {files_command('replace', self._bronze, arrival.name)}, or set it aside "
            f"with {files_command('withdraw', self._bronze, arrival.name)}."
        )
        self._refuse("held", arrival, f"{cause} {ways_on}")

    def _repeated_file(self, arrival: Arrival) -> str | None:
        """The name under which this content was loaded, if it was another. A snapshot may repeat itself."""
        if self._replace_reason or self._contract.delivery == "snapshot":
            return None
        original = self._name_of_content.get((arrival.sha256, arrival.business_date))
        return None if original == arrival.name else original

    def _skip_repeat(self, arrival: Arrival, original: str) -> None:
        self._warnings.append(f"{arrival.name} has the content of {original}, and is skipped as a repeat.")
        self._refuse("repeat", arrival, f"It has the content of {original}.")

    def _check_reading(self, arrival: Arrival, reading: Reading) -> bool:
        """Whether its rows can be judged. If not, the cause is recorded."""
        if reading.unsettled:
            self._warnings.append(f"{arrival.name} changed while it was read; the next run takes it.")
            return False
        if reading.held:
            self._hold(arrival, str(reading.rejected))
            return False
        if fault := acceptance.reading_fault(self._contract, reading):
            self._refuse("rejected", arrival, fault)
            return False
        return True

    def _judge(self, batch: Batch) -> list[str]:
        """Accepts or refuses each delivery, and gives the ids of those that load."""
        faults = {
            key: acceptance.quality_fault(self._contract, counts) for key, counts in batch.row_counts.items()
        }
        with_bad_rows = [key for key in faults if faults[key] and batch.row_counts[key].rows["quarantined"]]
        examples = batch.first_faults(with_bad_rows)
        accepted = []
        for key, fault in faults.items():
            arrival = batch.staged.arrivals[key]
            if fault:
                example = f" See {examples[key]}." if key in examples else ""
                self._refuse("rejected", arrival, f"{fault}{example} Correct the file or the contract.")
            elif original := self._repeated_file(arrival):  # Of a file earlier in this same load.
                self._skip_repeat(arrival, original)
            else:
                self._accept(key, batch)
                accepted.append(key)
        return accepted

    def _accept(self, key: str, batch: Batch) -> None:
        arrival = batch.staged.arrivals[key]
        reading = batch.staged.readings[key]
        counts = batch.row_counts[key]
        if counts.rows["quarantined"]:
            self._keep_original(arrival)
        if counts.rows["loaded"]:
            self._name_of_content.setdefault((arrival.sha256, arrival.business_date), arrival.name)
        warnings = (
            *reading.warnings,
            *acceptance.quality_warnings(self._contract, counts),
            *self._drift_warnings(reading, batch),
        )
        self._warnings += [f"{arrival.name}: {warning}" for warning in warnings]
        if assumptions.guessed_encoding(self._contract, reading.dialect):
            self._warnings.append(f"{arrival.name} {assumptions.encoding_warning(self._contract)}")
            reading = replace(reading, dialect=reading.dialect | {assumptions.GUESSED: True})
        # Two rules can share a label. The larger count stands for both.
        failures = Counter[str]()
        for rule, count in counts.failures:
            failures[rule.label] = max(failures[rule.label], count)
        delivered_at = self._retire_replaced(arrival) or self._next_delivery_time()
        self._record(
            "loaded",
            arrival,
            delivery_id=key,
            rows_read=reading.recount,
            rows_loaded=counts.rows["loaded"],
            rows_quarantined=counts.rows["quarantined"],
            rows_skipped=reading.skipped + counts.rows["skipped"],
            definition=self._bronze.definition,
            receipt=receipt(
                reading,
                counts,
                rules=failures,
                warnings=warnings,
                delivered_at=delivered_at,
                size=arrival.size,
                read_by=bound_definitions.reading(self._workspace.project, self._bronze.name),
                mends=self._mends,
            ),
        )

    def _drift_warnings(self, reading: Reading, batch: Batch) -> Iterator[str]:
        """Its columns are held against those of this load; where none are declared, of the last delivery."""
        usual = batch.types
        last = next(reversed(self._scan.tracker.deliveries.values()), None)
        if last and not self._contract.columns:
            usual = last.receipts[0].columns
        if drift := sorted(usual.keys() ^ reading.columns.keys()):
            yield f"it differs from other deliveries in the columns {', '.join(drift)}."

    def _retire_replaced(self, arrival: Arrival) -> datetime | None:
        """If the arrival replaces a delivery, retires that one and gives its time for the new one."""
        old = self._scan.live(arrival.name)
        if not old or not (self._replace_reason or self._contract.on_change == "replace"):
            return None
        reason = self._replace_reason or REPLACED_BY_CONTRACT
        entry = follow_up(old, self._workspace.run_id, "replaced", reason)
        if self._contract.on_change != "replace":
            # Marks it as a correction that may need a signature: the contract would not have made it.
            entry = replace(entry, definition=self._bronze.definition)
        self._entries.append(entry)
        return old.delivered_at

    def _next_delivery_time(self) -> datetime:
        """Silver orders deliveries by these, so they increase even if the clock does not."""
        self._last_delivered_at = max(clock.now(), self._last_delivered_at + timedelta(microseconds=1))
        return self._last_delivered_at

    def _keep_original(self, arrival: Arrival) -> None:
        """Copies the file into the lakehouse, so that its quarantined rows can be replayed."""
        if not arrival.file:
            return
        with self._workspace.storage.original(arrival.sha256).replacing() as draft:
            arrival.file.copy_to(draft)
            if draft.sha256() != arrival.sha256:
                raise DataError(
                    f"{arrival.name} changed while it was read.", "Run again once it is complete."
                )

    def _refuse(self, status: DeliveryStatus, arrival: Arrival, reason: str) -> None:
        reason = self._workspace.project.redact(reason)
        self._record(status, arrival, reason=reason, definition=self._scan.attempt(arrival))

    def _record(self, status: DeliveryStatus, arrival: Arrival, **fields: Any) -> None:
        entry = TrackerEntry(
            dataset=self._bronze.name,
            run_id=self._workspace.run_id,
            status=status,
            file=arrival.name,
            sha256=arrival.sha256,
            business_date=arrival.business_date,
            **fields,
        )
        self._entries.append(entry)
