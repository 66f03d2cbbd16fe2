"""What a person can do about a delivery or a quarantined row. Each gives a line on what it did."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from decimal import Decimal

import pyarrow as pa

from certification.values import quantity
from medallion_assets.contracts import bound_definitions
from medallion_assets.contracts.datasets import Bronze
from medallion_assets.contracts.faults import nearest
from medallion_assets.lakehouse.deliveries import Delivery, Receipt, TrackerState
from medallion_assets.pipelines.writers import bronze_commits, bronze_writer, quarantine
from medallion_assets.pipelines.writers.batch import Batch
from medallion_assets.pipelines.writers.tracker_entries import follow_up, receipt
from medallion_assets.sources.arrival import Arrival
from medallion_assets.sources.reading import Reading
from medallion_assets.sources.scan import SourceScan
from resources import clock
from resources.errors import DataError, UsageError
from resources.ops.tracker import TrackerEntry


def replace_file(scan: SourceScan, name: str, reason: str, damaged: Collection[str]) -> str:
    """Loads the file as it is now, in place of the delivery of that name. `damaged` holds delivery ids."""
    arrivals = {arrival.name: arrival for arrival in scan.arrivals if arrival.ready}
    if name not in arrivals:
        raise UsageError(
            f"The source of {scan.bronze.name} holds no finished {name}.", nearest(name, arrivals)
        )
    old = scan.live(name)
    mends = [
        delivery.id
        for delivery in scan.tracker.deliveries.values()
        if delivery.id in damaged and (delivery.file, delivery.entry.sha256) == (name, arrivals[name].sha256)
    ]
    outcome = bronze_writer.load(scan, [arrivals[name]], replace_reason=reason, mends=mends)
    after = TrackerState.of(scan.workspace, scan.bronze)
    if after.load == scan.tracker.load:
        problem = after.problems.get(name)
        cause = problem.reason if problem else " ".join(outcome.warnings)
        raise DataError(f"{name} was not loaded: {cause}")
    if old:
        return f"{name}: {outcome.summary}, in place of delivery {old.id}"
    return f"{name}: {outcome.summary}"


def withdraw_file(scan: SourceScan, name: str, reason: str) -> str:
    """A rejected or held file of that name goes first; else the live delivery with that name or id."""
    workspace = scan.workspace
    problems = {entry.file: entry for entry in scan.problems}
    if problem := problems.get(name):
        entry = replace(
            problem,
            status="withdrawn",
            reason=reason,
            run_id=workspace.run_id,
            recorded_at=clock.now(),
            load=None,
            definition=scan.bronze.definition,
        )
        workspace.ops.tracker.record([entry])
        return f"{name}: the {problem.status} file is withdrawn"
    live = {delivery.id: delivery for delivery in scan.tracker.live}
    delivery = scan.live(name) or live.get(name)
    if delivery is None:
        known = [*(each.file for each in live.values()), *problems]
        raise UsageError(f"{scan.bronze.name} has no open delivery {name}.", nearest(name, known))
    entry = follow_up(delivery, workspace.run_id, "withdrawn", reason, definition=scan.bronze.definition)
    bronze_commits.commit(workspace, scan.bronze, [entry])
    return f"{delivery.file}: delivery {delivery.id} is withdrawn, with its {quantity(delivery.rows, 'row')}"


def dismiss(scan: SourceScan, file: str | None, rows: Collection[int], reason: str) -> str:
    """Closes open rows without loading them. Bronze does not change, so it makes no commit."""
    chosen = _chosen_rows(scan, file, rows)
    row_numbers = defaultdict(list)
    for row in chosen.to_pylist():
        row_numbers[row["_delivery_id"]].append(row["_source_row"])
    entries = []
    for key, numbers in row_numbers.items():
        closed = Receipt(rows=tuple(sorted(numbers))).model_dump_json()
        delivery = scan.tracker.deliveries[key]
        fields = {"receipt": closed, "definition": scan.bronze.definition}
        entries.append(follow_up(delivery, scan.workspace.run_id, "dismissed", reason, **fields))
    scan.workspace.ops.tracker.record(entries)
    return f"{quantity(chosen.num_rows, 'row')} dismissed"


def replay(scan: SourceScan, file: str | None, rows: Collection[int], reason: str) -> str:
    """Reads the kept originals again under today's contract, and loads the open rows that it accepts."""
    workspace = scan.workspace
    chosen = _chosen_rows(scan, file, rows)
    deliveries = {key: scan.tracker.deliveries[key] for key in chosen["_delivery_id"].unique().to_pylist()}
    originals = {key: original(scan, delivery) for key, delivery in deliveries.items()}
    bronze = without_sidecar(scan.bronze)
    with workspace.storage.scratch(bronze.name) as folder:
        staged = replace(scan.adapter, bronze=bronze).read(originals, folder)
        for key, reading in staged.readings.items():
            _require_same_rows(deliveries[key], reading)
        batch = Batch(workspace, bronze, staged, only=workspace.engine.spark.createDataFrame(chosen))
        accepted = [key for key, counts in batch.row_counts.items() if counts.replayed]
        if not accepted:
            example = next(iter(batch.first_faults(deliveries).values()), "they are skipped")
            raise DataError(
                f"The contract accepts none of these rows; {example}.", "Correct it, or dismiss them."
            )
        entries = [_replay_entry(batch, deliveries[key], reason) for key in accepted]
        bronze_commits.commit(workspace, scan.bronze, entries, batch.loaded(accepted))
    replayed = sum(entry.rows_loaded for entry in entries)
    failing = chosen.num_rows - replayed
    return f"{quantity(replayed, 'row')} replayed, {quantity(failing, 'still fails', 'still fail')}"


def _chosen_rows(scan: SourceScan, file: str | None, rows: Collection[int]) -> pa.Table:
    chosen = quarantine.open_rows(scan.workspace.quarantine(scan.bronze), scan.tracker, file, rows)
    if not chosen.num_rows:
        raise UsageError(f"{scan.bronze.name} has no such open row.", "`assay quarantine list` shows them.")
    # Spark takes an empty chunk for the end of the table, and would miss all rows after it.
    return chosen.select(["_delivery_id", "_source_row"]).combine_chunks()


def original(scan: SourceScan, delivery: Delivery) -> Arrival:
    """The copy of its file that was kept for its quarantined rows."""
    copy = scan.workspace.storage.original(delivery.entry.sha256)
    if not copy.exists():
        raise DataError(f"No copy of {delivery.file} is kept.", "Load it again with `assay files replace`.")
    size = copy.info().size
    return Arrival(
        delivery.file, delivery.entry.sha256, file=copy, size=size, business_date=delivery.business_date
    )


def without_sidecar(bronze: Bronze) -> Bronze:
    """A sidecar was checked when the file loaded, and is not kept with it."""
    totals = bronze.contract.control_totals
    if not totals or not totals.sidecar:
        return bronze
    return replace(bronze, contract=bronze.contract.model_copy(update={"control_totals": None}))


def _require_same_rows(delivery: Delivery, reading: Reading) -> None:
    """Open rows are known by their numbers, which must still mean the same records."""
    if reading.rejected or reading.recount != delivery.entry.rows_read:
        why = reading.rejected or "It has other rows."
        cause = f"Today's contract reads {delivery.file} otherwise than when it was loaded. {why}"
        raise DataError(cause, "Load the whole file again with `assay files replace`.")


def _replay_entry(batch: Batch, delivery: Delivery, reason: str) -> TrackerEntry:
    counts = batch.row_counts[delivery.id]
    # The batch counts the rows that are in Bronze already among those that it does not load.
    still_quarantined = {}
    for column, amount in counts.sums["quarantined"].items():
        in_bronze = sum((each.loaded.get(column, Decimal(0)) for each in delivery.receipts), Decimal(0))
        still_quarantined[column] = amount - in_bronze
    reading = batch.staged.readings[delivery.id]
    read_by = bound_definitions.reading(batch.workspace.project, batch.bronze.name)
    return follow_up(
        delivery,
        batch.workspace.run_id,
        "replayed",
        reason,
        rows_loaded=len(counts.replayed),
        definition=batch.bronze.definition,
        receipt=receipt(
            reading, counts, rows=counts.replayed, quarantined=still_quarantined, read_by=read_by
        ),
    )
