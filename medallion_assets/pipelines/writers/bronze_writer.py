"""From a source to Bronze: discover, filter, read, quality, stamp with lineage, commit."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

from certification.values import quantity
from medallion_assets.contracts.base import allowance, digest
from medallion_assets.contracts.quality import RowCount
from medallion_assets.lakehouse.deliveries import Delivery, Receipt
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.pipelines.outcome import Outcome
from medallion_assets.pipelines.writers import bronze_commits
from medallion_assets.pipelines.writers.batch import Batch, RowCounts
from medallion_assets.sources.ingestion_dataset import Arrival
from medallion_assets.sources.reading import Reading
from medallion_assets.sources.scan import SourceScan
from resources import clock
from resources.errors import DataError
from resources.locations import Location
from resources.ops.tracker import TrackerEntry


def load(scan: SourceScan, arrivals: Sequence[Arrival], *, replace: str | None = None) -> Outcome:
    """One commit for all. With `replace`, a person's reason, each replaces the delivery of its name."""
    with scan.workspace.storage.scratch(scan.bronze.name) as folder:
        return _Load(scan, replace).run(arrivals, folder)


@dataclass
class _Load:
    scan: SourceScan
    replace: str | None
    entries: list[TrackerEntry] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.workspace, self.bronze = self.scan.workspace, self.scan.bronze
        self.contract, deliveries = self.bronze.contract, self.scan.tracker.deliveries.values()
        self.seen = {
            (d.entry.sha256, d.business_date): d.file
            for d in deliveries
            if d.state != "withdrawn" and d.entry.rows_loaded
        }
        self.earlier = Counter(delivery.file for delivery in deliveries)
        self.clock = max((delivery.delivered_at for delivery in deliveries), default=clock.now())

    def run(self, arrivals: Sequence[Arrival], folder: Location) -> Outcome:
        admitted = {self._id(arrival): arrival for arrival in arrivals if self._admit(arrival)}
        staged = self.scan.adapter.read(admitted, folder)
        readable = [key for key in admitted if self._is_readable(admitted[key], staged.readings[key])]
        batch = Batch(self.workspace, self.bronze, staged.only(readable))
        accepted = self._judge(batch) if readable else []
        if not accepted:
            self.workspace.ops.tracker.record(self.entries)
            return Outcome("nothing loaded", self.warnings)
        counts = sum((batch.row_counts[key].rows for key in accepted), Counter[str]())
        quarantined = batch.quarantined(accepted) if counts["quarantined"] else None
        loaded = batch.as_staged(accepted) or batch.loaded(accepted)
        bronze_commits.commit(self.workspace, self.bronze, self.entries, loaded, quarantined)
        files = quantity(len(accepted), "delivery", "deliveries")
        return Outcome(f"{files}, {quantity(counts['loaded'], 'row')} loaded", self.warnings)

    def _id(self, arrival: Arrival) -> str:
        """The same on every machine and after any crash."""
        return digest(arrival.name, arrival.business_date, arrival.sha256, self.earlier[arrival.name])[:16]

    def _admit(self, arrival: Arrival) -> bool:
        if arrival.problem:
            return self._refuse("rejected", arrival, arrival.problem)
        if self.scan.live(arrival.name) and self.contract.on_change == "hold" and not self.replace:
            file = f"{self.bronze.name} {shlex.quote(arrival.name)} --reason …"
            reason = (
                "It differs from the delivery loaded under that name. Load it instead with "
                f"`assay files replace {file}`, set it aside with `assay files withdraw {file}`, "
                "or set changed_file in the contract."
            )
            return self._refuse("held", arrival, reason)
        return not self._is_repeat(arrival)

    def _is_repeat(self, arrival: Arrival) -> bool:
        twin = self.seen.get((arrival.sha256, arrival.business_date), arrival.name)
        if twin == arrival.name or self.replace or self.contract.delivery == "snapshot":
            return False
        self.warnings.append(f"{arrival.name} has the content of {twin}, and is skipped as a repeat.")
        return not self._refuse("repeat", arrival, f"It has the content of {twin}.")

    def _is_readable(self, arrival: Arrival, reading: Reading) -> bool:
        if reading.unsettled:
            self.warnings.append(f"{arrival.name} changed while it was read; the next run takes it.")
            return False
        if reading.rejected:
            return self._refuse("rejected", arrival, reading.rejected)
        if (read := reading.rows + reading.skipped) != reading.recount:
            reason = (
                f"It reads as {read} records but counts as {reading.recount}. Check its quotes and line ends."
            )
            return self._refuse("rejected", arrival, reason)
        needed = {name.lower() for rule in self.contract.quality for name in rule.reads if name[0] != "_"}
        if absent := needed - set(map(str.lower, reading.columns)):
            reason = (
                f"It has no column {min(absent)}, which a quality rule tests. Correct the file or the rule."
            )
            return self._refuse("rejected", arrival, reason)
        return True

    def _judge(self, batch: Batch) -> list[str]:
        objections = {
            key: next(self._objections(batch, counts), None) for key, counts in batch.row_counts.items()
        }
        examples = batch.first_faults(
            [k for k, said in objections.items() if said and batch.row_counts[k].rows["quarantined"]]
        )
        accepted = []
        for key, objection in objections.items():
            arrival = batch.staged.arrivals[key]
            if objection:
                example = f" See {examples[key]}." if key in examples else ""
                self._refuse("rejected", arrival, f"{objection}{example} Correct the file or the contract.")
            elif not self._is_repeat(arrival):
                self._accept(key, batch)
                accepted.append(key)
        return accepted

    def _objections(self, batch: Batch, counts: RowCounts) -> Iterator[str]:
        failed = counts.rows["quarantined"]
        judged = failed + counts.rows["loaded"]
        for rule, count in zip(batch.quality.rules, counts.failures, strict=False):
            if count and rule.on_failure == "reject":
                yield f"{count:,} of its rows break the rule {rule.label}, which rejects the file."
        for rule in self._miscounted(judged):
            if rule.on_failure != "warn":
                yield f"It has {quantity(judged, 'row')}, and {rule.complaint()}."
        if failed and failed == judged:
            yield f"All of its {failed:,} rows fail." if failed > 1 else "Its only row fails."
        if (limit := self.contract.max_quarantined) is not None and failed > allowance(limit, judged):
            yield f"Of its {judged:,} rows, {failed:,} failed, which is past max_quarantined ({limit})."

    def _miscounted(self, rows: int) -> list[RowCount]:
        return [
            rule for rule in self.contract.quality if isinstance(rule, RowCount) and not rule.allows(rows)
        ]

    def _accept(self, key: str, batch: Batch) -> None:
        arrival, reading, counts = (
            batch.staged.arrivals[key],
            batch.staged.readings[key],
            batch.row_counts[key],
        )
        if counts.rows["quarantined"]:
            self._keep_original(arrival)
        if counts.rows["loaded"]:
            self.seen.setdefault((arrival.sha256, arrival.business_date), arrival.name)
        warnings = tuple(self._cautions(batch, reading, counts))
        self.warnings += [f"{arrival.name}: {warning}" for warning in warnings]
        rules = Counter[str]()
        for rule, count in zip(batch.quality.rules, counts.failures, strict=False):
            rules[rule.label] = max(rules[rule.label], count)
        extras = {
            "rules": rules,
            "warnings": warnings,
            "delivered_at": self._take_place(arrival),
            "size": arrival.size,
        }
        self._note(
            "loaded",
            arrival,
            delivery_id=key,
            rows_read=reading.recount,
            rows_loaded=counts.rows["loaded"],
            rows_quarantined=counts.rows["quarantined"],
            rows_skipped=reading.skipped + counts.rows["skipped"],
            definition=self.bronze.definition,
            receipt=receipt(reading, counts, **extras),
        )

    def _cautions(self, batch: Batch, reading: Reading, counts: RowCounts) -> Iterator[str]:
        yield from reading.warnings
        for rule, count in zip(batch.quality.rules, counts.failures, strict=False):
            if count and rule.on_failure == "warn":
                yield f"{quantity(count, 'row breaks', 'rows break')} the rule {rule.label}."
        for counted in self._miscounted(counts.rows["loaded"] + counts.rows["quarantined"]):
            yield f"{counted.complaint()}."
        last = next(reversed(self.scan.tracker.deliveries.values()), None)
        before = last.receipts[0].columns if last and not self.contract.columns else batch.types
        if drift := sorted(before.keys() ^ reading.columns.keys()):
            yield f"it differs from other deliveries in the columns {', '.join(drift)}."

    def _take_place(self, arrival: Arrival) -> datetime:
        """The delivery's time. If it replaces another, that one is retired and hands its time on."""
        old = self.scan.live(arrival.name)
        if old and (self.replace or self.contract.on_change == "replace"):
            reason = self.replace or "changed_file is replace."
            self.entries.append(about(self.workspace, old, "replaced", reason))
            return old.delivered_at
        self.clock = max(clock.now(), self.clock + timedelta(microseconds=1))
        return self.clock

    def _keep_original(self, arrival: Arrival) -> None:
        if not arrival.file:
            return
        with self.workspace.storage.original(arrival.sha256).replacing() as draft:
            arrival.file.copy_to(draft)
            if draft.sha256() != arrival.sha256:
                raise DataError(
                    f"{arrival.name} changed while it was read.", "Run again once it is complete."
                )

    def _refuse(self, status: str, arrival: Arrival, reason: str) -> bool:
        self._note(
            status,
            arrival,
            reason=self.workspace.project.redact(reason),
            definition=self.scan.attempt(arrival),
        )
        return False

    def _note(self, status: Any, arrival: Arrival, **more: Any) -> None:
        self.entries.append(
            TrackerEntry(
                dataset=self.bronze.name,
                run_id=self.workspace.run_id,
                status=status,
                file=arrival.name,
                sha256=arrival.sha256,
                business_date=arrival.business_date,
                **more,
            )
        )


def receipt(reading: Reading, counts: RowCounts, **more: Any) -> str:
    return Receipt(
        dialect=reading.dialect,
        columns=reading.columns,
        recount=reading.recount,
        digest=counts.digest,
        read={name: Decimal(value) for name, value in reading.sums.items()},
        **{**counts.sums, **more},
    ).model_dump_json()


def about(workspace: Workspace, delivery: Delivery, status: Any, reason: str, **more: Any) -> TrackerEntry:
    """A further entry on a delivery that is loaded."""
    first = delivery.entry
    return TrackerEntry(
        dataset=first.dataset,
        run_id=workspace.run_id,
        status=status,
        file=first.file,
        sha256=first.sha256,
        business_date=first.business_date,
        delivery_id=first.delivery_id,
        reason=reason,
        **more,
    )
