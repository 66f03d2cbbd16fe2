"""From a source to Bronze: discover, filter, read, screen, stamp with lineage, commit."""

import shlex
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

from certification.values import quantity
from medallion_assets.arrivals import Inbox
from medallion_assets.contracts.base import allowance, digest
from medallion_assets.contracts.quality import RowCount
from medallion_assets.ledger import Delivery, Receipt
from medallion_assets.sources.adapters import Arrival
from medallion_assets.sources.landing import fresh_sha256
from medallion_assets.sources.reading import Reading
from medallion_assets.stages import loads
from medallion_assets.stages.batch import Batch, Tally
from medallion_assets.stages.outcome import Outcome
from medallion_assets.workspace import Workspace
from resources.errors import DataError
from resources.ops import TrackerEntry, now
from resources.storage import replacing


def load(inbox: Inbox, arrivals: Sequence[Arrival], *, replace: str | None = None) -> Outcome:
    """One commit for all. With `replace`, a person's reason, each replaces the delivery of its name."""
    with inbox.workspace.storage.scratch(inbox.bronze.name) as folder:
        return _Load(inbox, replace).run(arrivals, folder)


@dataclass
class _Load:
    inbox: Inbox
    replace: str | None
    entries: list[TrackerEntry] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.workspace, self.bronze = self.inbox.workspace, self.inbox.bronze
        self.contract, deliveries = self.bronze.contract, self.inbox.ledger.deliveries.values()
        self.seen = {
            (d.entry.sha256, d.business_date): d.file
            for d in deliveries
            if d.state != "withdrawn" and d.entry.rows_loaded
        }
        self.earlier = Counter(delivery.file for delivery in deliveries)
        self.clock = max((delivery.delivered_at for delivery in deliveries), default=now())

    def run(self, arrivals: Sequence[Arrival], folder: Path) -> Outcome:
        admitted = {self._id(arrival): arrival for arrival in arrivals if self._admit(arrival)}
        readings = self.inbox.adapter.read(admitted, folder) if admitted else {}
        readable = {key: readings[key] for key in admitted if self._is_readable(admitted[key], readings[key])}
        batch = Batch(self.workspace, self.bronze, admitted, readable, folder)
        accepted = self._judge(batch) if readable else []
        if not accepted:
            loads.record(self.workspace, self.entries)
            return Outcome("nothing loaded", self.warnings)
        counts = sum((batch.tallies[key].rows for key in accepted), Counter[str]())
        quarantined = batch.quarantined(accepted) if counts["quarantined"] else None
        loaded = batch.as_staged(accepted) or batch.loaded(accepted)
        loads.commit(self.workspace, self.bronze, self.entries, loaded, quarantined)
        files = quantity(len(accepted), "delivery", "deliveries")
        return Outcome(f"{files}, {quantity(counts['loaded'], 'row')} loaded", self.warnings)

    def _id(self, arrival: Arrival) -> str:
        """The same on every machine and after any crash."""
        return digest(arrival.name, arrival.business_date, arrival.sha256, self.earlier[arrival.name])[:16]

    def _admit(self, arrival: Arrival) -> bool:
        if arrival.problem:
            return self._refuse("rejected", arrival, arrival.problem)
        if self.inbox.live(arrival.name) and self.contract.on_change == "hold" and not self.replace:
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
        objections = {key: next(self._objections(batch, tally), None) for key, tally in batch.tallies.items()}
        examples = batch.first_faults(
            [k for k, said in objections.items() if said and batch.tallies[k].rows["quarantined"]]
        )
        accepted = []
        for key, objection in objections.items():
            arrival = batch.arrivals[key]
            if objection:
                example = f" See {examples[key]}." if key in examples else ""
                self._refuse("rejected", arrival, f"{objection}{example} Correct the file or the contract.")
            elif not self._is_repeat(arrival):
                self._accept(key, batch)
                accepted.append(key)
        return accepted

    def _objections(self, batch: Batch, tally: Tally) -> Iterator[str]:
        failed = tally.rows["quarantined"]
        judged = failed + tally.rows["loaded"]
        for rule, count in zip(batch.screen.rules, tally.failures, strict=False):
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
        arrival, reading, tally = batch.arrivals[key], batch.readings[key], batch.tallies[key]
        if tally.rows["quarantined"]:
            self._keep_original(arrival)
        if tally.rows["loaded"]:
            self.seen.setdefault((arrival.sha256, arrival.business_date), arrival.name)
        warnings = tuple(self._cautions(batch, reading, tally))
        self.warnings += [f"{arrival.name}: {warning}" for warning in warnings]
        rules = Counter[str]()
        for rule, count in zip(batch.screen.rules, tally.failures, strict=False):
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
            rows_loaded=tally.rows["loaded"],
            rows_quarantined=tally.rows["quarantined"],
            rows_skipped=reading.skipped + tally.rows["skipped"],
            definition=self.bronze.definition,
            receipt=receipt(reading, tally, **extras),
        )

    def _cautions(self, batch: Batch, reading: Reading, tally: Tally) -> Iterator[str]:
        yield from reading.warnings
        for rule, count in zip(batch.screen.rules, tally.failures, strict=False):
            if count and rule.on_failure == "warn":
                yield f"{quantity(count, 'row breaks', 'rows break')} the rule {rule.label}."
        for counted in self._miscounted(tally.rows["loaded"] + tally.rows["quarantined"]):
            yield f"{counted.complaint()}."
        last = next(reversed(self.inbox.ledger.deliveries.values()), None)
        before = last.receipts[0].columns if last and not self.contract.columns else batch.types
        if drift := sorted(before.keys() ^ reading.columns.keys()):
            yield f"it differs from other deliveries in the columns {', '.join(drift)}."

    def _take_place(self, arrival: Arrival) -> datetime:
        """The delivery's time. If it replaces another, that one is retired and hands its time on."""
        old = self.inbox.live(arrival.name)
        if old and (self.replace or self.contract.on_change == "replace"):
            reason = self.replace or "changed_file is replace."
            self.entries.append(about(self.workspace, old, "replaced", reason))
            return old.delivered_at
        self.clock = max(now(), self.clock + timedelta(microseconds=1))
        return self.clock

    def _keep_original(self, arrival: Arrival) -> None:
        if not arrival.path:
            return
        with replacing(self.workspace.storage.original(arrival.sha256)) as draft:
            shutil.copyfile(arrival.path, draft)
            if fresh_sha256(draft) != arrival.sha256:
                raise DataError(
                    f"{arrival.name} changed while it was read.", "Run again once it is complete."
                )

    def _refuse(self, status: str, arrival: Arrival, reason: str) -> bool:
        self._note(
            status,
            arrival,
            reason=self.workspace.project.redact(reason),
            definition=self.inbox.attempt(arrival),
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


def receipt(reading: Reading, tally: Tally, **more: Any) -> str:
    return Receipt(
        dialect=reading.dialect,
        columns=reading.columns,
        recount=reading.recount,
        digest=tally.digest,
        read={name: Decimal(value) for name, value in reading.sums.items()},
        **{**tally.sums, **more},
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
