"""What a person can do about a delivery or a quarantined row. The caller holds the table's lock."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from certification.values import quantity
from medallion_assets.arrivals import Inbox
from medallion_assets.contracts.faults import nearest
from medallion_assets.ledger import Delivery, Ledger, Receipt
from medallion_assets.sources.adapters import Arrival
from medallion_assets.stages import bronze, loads, quarantine
from medallion_assets.stages.batch import Batch
from resources.errors import DataError, UsageError
from resources.ops import TrackerEntry, now
from resources.tables import Table


def replace_file(inbox: Inbox, name: str, reason: str) -> str:
    arrivals = {arrival.name: arrival for arrival in inbox.arrivals if arrival.ready}
    if name not in arrivals:
        raise UsageError(
            f"The source of {inbox.bronze.name} holds no finished {name}.", nearest(name, arrivals)
        )
    old = inbox.live(name)
    outcome = bronze.load(inbox, [arrivals[name]], replace=reason)
    ledger = Ledger.of(inbox.workspace, inbox.bronze)
    if ledger.load == inbox.ledger.load:
        problem = ledger.problems.get(name)
        raise DataError(f"{name} was not loaded: {problem.reason if problem else ' '.join(outcome.warnings)}")
    return f"{name}: {outcome.summary}" + (f", in place of delivery {old.id}" if old else "")


def withdraw_file(inbox: Inbox, name: str, reason: str) -> str:
    """A rejected or held file of that name goes first; else the live delivery with that name or id."""
    workspace, live = inbox.workspace, {delivery.id: delivery for delivery in inbox.ledger.live}
    if problem := next((entry for entry in inbox.problems if entry.file == name), None):
        entry = replace(
            problem, status="withdrawn", reason=reason, run_id=workspace.run_id, recorded_at=now(), load=None
        )
        loads.record(workspace, [entry])
        return f"{name}: the {problem.status} file is withdrawn"
    if not (delivery := inbox.live(name) or live.get(name)):
        known = [each.file for each in live.values()] + [each.file for each in inbox.problems]
        raise UsageError(f"{inbox.bronze.name} has no open delivery {name}.", nearest(name, known))
    loads.commit(workspace, inbox.bronze, [bronze.about(workspace, delivery, "withdrawn", reason)])
    return f"{delivery.file}: delivery {delivery.id} is withdrawn, with its {quantity(delivery.rows, 'row')}"


def open_rows(table: Table, ledger: Ledger, file: str | None = None, rows: Collection[int] = ()) -> pa.Table:
    """The quarantined rows of a Bronze table that nothing has closed."""
    wanted = pc.scalar(False)
    for delivery in ledger.live:
        if delivery.open_rows and file in (None, delivery.file):
            closed = pa.array(delivery.replayed | delivery.dismissed, pa.int64())
            wanted |= (pc.field("_delivery_id") == delivery.id) & ~pc.field("_source_row").isin(closed)
    if rows:
        wanted &= pc.field("_source_row").isin(list(rows))
    snapshot = table.snapshot()
    return snapshot.arrow(where=wanted) if snapshot else quarantine.SCHEMA.empty_table()


def dismiss(inbox: Inbox, file: str | None, rows: Collection[int], reason: str) -> str:
    chosen, by_delivery = _chosen(inbox, file, rows), defaultdict(list)
    for row in chosen.to_pylist():
        by_delivery[row["_delivery_id"]].append(row["_source_row"])
    receipts = {
        key: Receipt(rows=tuple(sorted(numbers))).model_dump_json() for key, numbers in by_delivery.items()
    }
    deliveries, workspace = inbox.ledger.deliveries, inbox.workspace
    loads.record(
        workspace,
        [bronze.about(workspace, deliveries[k], "dismissed", reason, receipt=r) for k, r in receipts.items()],
    )
    return f"{quantity(chosen.num_rows, 'row')} dismissed"


def replay(inbox: Inbox, file: str | None, rows: Collection[int], reason: str) -> str:
    """Reads the kept originals again under today's contract, and loads the open rows that it accepts."""
    workspace, chosen = inbox.workspace, _chosen(inbox, file, rows)
    deliveries = {key: inbox.ledger.deliveries[key] for key in chosen["_delivery_id"].unique().to_pylist()}
    arrivals = {key: _original(inbox, delivery) for key, delivery in deliveries.items()}
    contract = inbox.bronze.contract
    # A sidecar was checked when the file loaded, and is not kept with it.
    totals = None if contract.control_totals and contract.control_totals.sidecar else contract.control_totals
    again = replace(inbox.bronze, contract=contract.model_copy(update={"control_totals": totals}))
    with workspace.storage.scratch(again.name) as folder:
        readings = replace(inbox.adapter, bronze=again).read(arrivals, folder)
        for key, reading in readings.items():
            if reading.rejected or reading.recount != deliveries[key].entry.rows_read:
                raise _reads_otherwise(deliveries[key], reading.rejected or "It has other rows.")
        batch = Batch(
            workspace, again, arrivals, readings, folder, workspace.engine.spark.createDataFrame(chosen)
        )
        entries = [
            _replayed(batch, deliveries[key], reason) for key, t in batch.tallies.items() if t.replayed
        ]
        if not entries:
            example = next(iter(batch.first_faults(deliveries).values()), "they are skipped")
            raise DataError(
                f"The contract accepts none of these rows; {example}.", "Correct it, or dismiss them."
            )
        loads.commit(workspace, inbox.bronze, entries, batch.loaded([str(e.delivery_id) for e in entries]))
    count = sum(entry.rows_loaded for entry in entries)
    return (
        f"{quantity(count, 'row')} replayed, {quantity(chosen.num_rows - count, 'still fails', 'still fail')}"
    )


def _replayed(batch: Batch, delivery: Delivery, reason: str) -> TrackerEntry:
    tally = batch.tallies[delivery.id]
    # The batch counts the rows that are in Bronze already among those that it does not load.
    rest = {
        name: amount
        - sum((receipt.loaded.get(name, Decimal(0)) for receipt in delivery.receipts), Decimal(0))
        for name, amount in tally.sums["quarantined"].items()
    }
    receipt = bronze.receipt(batch.readings[delivery.id], tally, rows=tally.replayed, quarantined=rest)
    more = {"rows_loaded": len(tally.replayed), "definition": batch.bronze.definition, "receipt": receipt}
    return bronze.about(batch.workspace, delivery, "replayed", reason, **more)


def _chosen(inbox: Inbox, file: str | None, rows: Collection[int]) -> pa.Table:
    found = open_rows(inbox.workspace.quarantine(inbox.bronze), inbox.ledger, file, rows)
    if not found.num_rows:
        raise UsageError(f"{inbox.bronze.name} has no such open row.", "`assay quarantine list` shows them.")
    return found.select(["_delivery_id", "_source_row"])


def _original(inbox: Inbox, delivery: Delivery) -> Arrival:
    path = inbox.workspace.storage.original(delivery.entry.sha256)
    if not path.exists():
        raise DataError(f"No copy of {delivery.file} is kept.", "Load it again with `assay files replace`.")
    return Arrival(delivery.file, delivery.entry.sha256, path, path.stat().st_size, delivery.business_date)


def _reads_otherwise(delivery: Delivery, why: str) -> DataError:
    cause = f"Today's contract reads {delivery.file} otherwise than when it was loaded. {why}"
    return DataError(cause, "Load the whole file again with `assay files replace`.")
