"""What a person can do about a delivery or a quarantined row. The caller holds the table's lock."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from certification.values import quantity
from medallion_assets.contracts.faults import nearest
from medallion_assets.lakehouse.deliveries import Delivery, Receipt, TrackerState
from medallion_assets.pipelines.writers import bronze_commits, bronze_writer, quarantine
from medallion_assets.pipelines.writers.batch import Batch
from medallion_assets.sources.ingestion_dataset import Arrival
from medallion_assets.sources.scan import SourceScan
from resources import clock
from resources.errors import DataError, UsageError
from resources.ops.tracker import TrackerEntry
from resources.repository.delta import DeltaRepository


def replace_file(scan: SourceScan, name: str, reason: str) -> str:
    arrivals = {arrival.name: arrival for arrival in scan.arrivals if arrival.ready}
    if name not in arrivals:
        raise UsageError(
            f"The source of {scan.bronze.name} holds no finished {name}.", nearest(name, arrivals)
        )
    old = scan.live(name)
    outcome = bronze_writer.load(scan, [arrivals[name]], replace=reason)
    tracker = TrackerState.of(scan.workspace, scan.bronze)
    if tracker.load == scan.tracker.load:
        problem = tracker.problems.get(name)
        raise DataError(f"{name} was not loaded: {problem.reason if problem else ' '.join(outcome.warnings)}")
    return f"{name}: {outcome.summary}" + (f", in place of delivery {old.id}" if old else "")


def withdraw_file(scan: SourceScan, name: str, reason: str) -> str:
    """A rejected or held file of that name goes first; else the live delivery with that name or id."""
    workspace, live = scan.workspace, {delivery.id: delivery for delivery in scan.tracker.live}
    if problem := next((entry for entry in scan.problems if entry.file == name), None):
        entry = replace(
            problem,
            status="withdrawn",
            reason=reason,
            run_id=workspace.run_id,
            recorded_at=clock.now(),
            load=None,
        )
        workspace.ops.tracker.record([entry])
        return f"{name}: the {problem.status} file is withdrawn"
    if not (delivery := scan.live(name) or live.get(name)):
        known = [each.file for each in live.values()] + [each.file for each in scan.problems]
        raise UsageError(f"{scan.bronze.name} has no open delivery {name}.", nearest(name, known))
    bronze_commits.commit(
        workspace, scan.bronze, [bronze_writer.about(workspace, delivery, "withdrawn", reason)]
    )
    return f"{delivery.file}: delivery {delivery.id} is withdrawn, with its {quantity(delivery.rows, 'row')}"


def open_rows(
    table: DeltaRepository, tracker: TrackerState, file: str | None = None, rows: Collection[int] = ()
) -> pa.Table:
    """The quarantined rows of a Bronze table that nothing has closed."""
    wanted = pc.scalar(False)
    for delivery in tracker.live:
        if delivery.open_rows and file in (None, delivery.file):
            closed = pa.array(delivery.replayed | delivery.dismissed, pa.int64())
            wanted |= (pc.field("_delivery_id") == delivery.id) & ~pc.field("_source_row").isin(closed)
    if rows:
        wanted &= pc.field("_source_row").isin(list(rows))
    snapshot = table.snapshot()
    return snapshot.arrow(where=wanted) if snapshot else quarantine.SCHEMA.empty_table()


def dismiss(scan: SourceScan, file: str | None, rows: Collection[int], reason: str) -> str:
    chosen, by_delivery = _chosen(scan, file, rows), defaultdict(list)
    for row in chosen.to_pylist():
        by_delivery[row["_delivery_id"]].append(row["_source_row"])
    receipts = {
        key: Receipt(rows=tuple(sorted(numbers))).model_dump_json() for key, numbers in by_delivery.items()
    }
    deliveries, workspace = scan.tracker.deliveries, scan.workspace
    workspace.ops.tracker.record(
        [
            bronze_writer.about(workspace, deliveries[k], "dismissed", reason, receipt=r)
            for k, r in receipts.items()
        ],
    )
    return f"{quantity(chosen.num_rows, 'row')} dismissed"


def replay(scan: SourceScan, file: str | None, rows: Collection[int], reason: str) -> str:
    """Reads the kept originals again under today's contract, and loads the open rows that it accepts."""
    workspace, chosen = scan.workspace, _chosen(scan, file, rows)
    deliveries = {key: scan.tracker.deliveries[key] for key in chosen["_delivery_id"].unique().to_pylist()}
    arrivals = {key: _original(scan, delivery) for key, delivery in deliveries.items()}
    contract = scan.bronze.contract
    # A sidecar was checked when the file loaded, and is not kept with it.
    totals = None if contract.control_totals and contract.control_totals.sidecar else contract.control_totals
    again = replace(scan.bronze, contract=contract.model_copy(update={"control_totals": totals}))
    with workspace.storage.scratch(again.name) as folder:
        staged = replace(scan.adapter, bronze=again).read(arrivals, folder)
        for key, reading in staged.readings.items():
            if reading.rejected or reading.recount != deliveries[key].entry.rows_read:
                raise _reads_otherwise(deliveries[key], reading.rejected or "It has other rows.")
        batch = Batch(workspace, again, staged, workspace.engine.spark.createDataFrame(chosen))
        entries = [
            _replayed(batch, deliveries[key], reason) for key, t in batch.row_counts.items() if t.replayed
        ]
        if not entries:
            example = next(iter(batch.first_faults(deliveries).values()), "they are skipped")
            raise DataError(
                f"The contract accepts none of these rows; {example}.", "Correct it, or dismiss them."
            )
        bronze_commits.commit(
            workspace, scan.bronze, entries, batch.loaded([str(e.delivery_id) for e in entries])
        )
    count = sum(entry.rows_loaded for entry in entries)
    return (
        f"{quantity(count, 'row')} replayed, {quantity(chosen.num_rows - count, 'still fails', 'still fail')}"
    )


def _replayed(batch: Batch, delivery: Delivery, reason: str) -> TrackerEntry:
    counts = batch.row_counts[delivery.id]
    # The batch counts the rows that are in Bronze already among those that it does not load.
    rest = {
        name: amount
        - sum((receipt.loaded.get(name, Decimal(0)) for receipt in delivery.receipts), Decimal(0))
        for name, amount in counts.sums["quarantined"].items()
    }
    receipt = bronze_writer.receipt(
        batch.staged.readings[delivery.id], counts, rows=counts.replayed, quarantined=rest
    )
    more = {"rows_loaded": len(counts.replayed), "definition": batch.bronze.definition, "receipt": receipt}
    return bronze_writer.about(batch.workspace, delivery, "replayed", reason, **more)


def _chosen(scan: SourceScan, file: str | None, rows: Collection[int]) -> pa.Table:
    found = open_rows(scan.workspace.quarantine(scan.bronze), scan.tracker, file, rows)
    if not found.num_rows:
        raise UsageError(f"{scan.bronze.name} has no such open row.", "`assay quarantine list` shows them.")
    return found.select(["_delivery_id", "_source_row"])


def _original(scan: SourceScan, delivery: Delivery) -> Arrival:
    path = scan.workspace.storage.original(delivery.entry.sha256)
    if not path.exists():
        raise DataError(f"No copy of {delivery.file} is kept.", "Load it again with `assay files replace`.")
    return Arrival(delivery.file, delivery.entry.sha256, path, path.info().size, delivery.business_date)


def _reads_otherwise(delivery: Delivery, why: str) -> DataError:
    cause = f"Today's contract reads {delivery.file} otherwise than when it was loaded. {why}"
    return DataError(cause, "Load the whole file again with `assay files replace`.")
