"""Makes a damaged Bronze table and its quarantine table hold again what the receipts state.

No receipt changes, so withdrawals, replays, dismissals, signatures and the order of deliveries all stand. The
rows of a delivery come from the data files that can still be read, or else from its source. They are taken
only if they are those of its receipts. The gate then measures the new table like any other.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, reduce
from typing import TYPE_CHECKING

import pyarrow as pa

from certification.values import quantity
from medallion_assets.contracts.datasets import LINEAGE, data_columns
from medallion_assets.contracts.sql.quoting import among, constant, literal, quote, schema
from medallion_assets.controls import removed_deliveries
from medallion_assets.controls.bronze_totals import hash_as_loaded
from medallion_assets.lakehouse.checksums import hash_sum
from medallion_assets.lakehouse.deliveries import Delivery, TrackerState, numbered_hash
from medallion_assets.pipelines.writers import bronze_commits, corrections, quarantine, table_repair
from medallion_assets.pipelines.writers.batch import Batch
from medallion_assets.sources.arrival import Arrival
from medallion_assets.sources.scan import SourceScan, files_command
from resources.engine import rows
from resources.locations import Location
from resources.ops.audit import AuditEvent
from resources.repository import parquet_files, salvage
from resources.repository.damage import is_readable
from resources.repository.delta import FEW_STATISTICS, DeltaRepository
from resources.repository.staged import StagedRows
from resources.repository.stamps import Stamp

if TYPE_CHECKING:
    from pyspark.sql import DataFrame
    from pyspark.sql.types import StructType

# By these words, ops.audit tells such a repair from others.
MADE_ANEW = "is made anew from its receipts"
_ROW = ["_delivery_id", "_source_row"]
_ROWS_PER_FILE = 500_000
# Gives the ids of the deliveries that are whole in these rows.
_Verifier = Callable[["DataFrame"], set[str]]


class SavedRows:
    """The deliveries that were found whole, with their rows, for one table."""

    def __init__(self, empty: "DataFrame", wanted: Iterable[str], verify: _Verifier) -> None:
        self.rows = empty
        self.lacking = set(wanted)
        self._verify = verify

    def take(self, candidate: "DataFrame", *, in_place: bool = False) -> set[str]:
        """Adds the lacking deliveries that are whole in it. `in_place`, it gives way to no earlier find."""
        if not in_place:
            candidate = candidate.where(among("_delivery_id", self.lacking))
        candidate = self.in_its_columns(candidate)
        whole = self._verify(candidate)
        is_whole = among("_delivery_id", whole)
        self.rows = self.rows.where(f"NOT {is_whole}").unionAll(candidate.where(is_whole))
        self.lacking -= whole
        return whole

    def in_its_columns(self, frame: "DataFrame") -> "DataFrame":
        """A cast that changes a value also changes its row's hash."""
        from pyspark.sql import functions

        present = {name.lower() for name in frame.columns}
        columns = []
        for field in self.rows.schema:
            value = functions.expr(quote(field.name) if field.name.lower() in present else "NULL")
            columns.append(value.try_cast(field.dataType).alias(field.name))
        return frame.select(*columns)


class BronzeRepair:
    """One is made for each repair, under the dataset's lock. The logs of both tables can be opened."""

    def __init__(self, scan: SourceScan, tracker: TrackerState, suspects: Collection[str]) -> None:
        """`tracker` has all committed loads, also those that the table lacks. `suspects` failed the gate."""
        self._scan = scan
        self._tracker = tracker
        self._suspects = suspects
        self._workspace = scan.workspace
        self._bronze = scan.bronze
        self._engine = scan.workspace.engine
        self._table = scan.workspace.table(scan.bronze)
        self._quarantine = scan.workspace.quarantine(scan.bronze)
        self._stamp = Stamp(scan.workspace.run_id, scan.bronze.definition, note="repair")

    def beyond_repair(self) -> list[Delivery]:
        """Those that are not whole in any data file, and whose content has left the source."""
        return [each for each in self._lacking() if self._arrival(each) is None]

    def run(self) -> list[str]:
        """Says what it did, and what the tables still lack."""
        # The new table's commits would otherwise take the number of a load that crashed, and so confirm it.
        if self._workspace.ops.tracker.after_load(self._bronze.name, self._tracker.load):
            self._workspace.ops.tracker.discard_after_load(self._bronze.name, self._tracker.load)
        loaded, quarantined = self._loaded, self._quarantined
        with self._workspace.storage.scratch(self._bronze.name) as folder:
            # Both are copied out before either moves, since the frames read files in the tables' folders.
            staged = self._stage(loaded, folder / "loaded")
            quarantined.rows = self._stage(quarantined, folder / "quarantined").read(self._engine)
            self._make_anew(self._table, staged, bronze_commits.properties(self._workspace) | FEW_STATISTICS)
            # Only now does the table have all its loads, without which the readers don't know a delivery.
            read_again = self._read_again(folder / "source")
            staged = self._stage(quarantined, folder / "all quarantined")
            self._make_anew(self._quarantine, staged, self._workspace.retention)
        summary = (
            f"{self._bronze.name} was damaged, and {MADE_ANEW}, with "
            f"{quantity(read_again, 'delivery', 'deliveries')} read again from the source. "
            f"What was there is in {self._table.location.parent / salvage.SET_ASIDE}."
        )
        done = [table_repair.record(self._workspace, self._bronze.name, summary)]
        if lacking := self._lacking():
            done.append(self._ways_on(lacking))
        return done

    def load_what_is_left(self) -> str:
        """In place of `run`, for a table that was deleted or put back and that is beyond repair."""
        is_superseded = self._bronze.contract.on_change == "replace"
        names = {arrival.name for arrival in self._scan.arrivals} if is_superseded else set()
        missed = [
            each.file for each in self.beyond_repair() if each.state == "live" and each.file not in names
        ]
        detail = (
            "Not every lost delivery, live or retired, could be found. So the lost loads are struck from "
            "ops.tracker, and the source is loaded as it is now."
        )
        event: AuditEvent = "discarded"
        if missed:
            # A decision takes `discarded` for an answer to the lost receipts. Lost rows need an owner's.
            event = table_repair.RESTARTED
            detail += f" It no longer has {bronze_commits.listed(missed)}, whose rows are lost."
        table_repair.record(self._workspace, self._bronze.name, detail, event)
        self._keep_removals()
        bronze_commits.give_up_loads(self._workspace, self._bronze)
        return detail

    def _keep_removals(self) -> None:
        """Decisions must go on listing what people withdrew or replaced, though those receipts go."""
        # After a crash, some are there already.
        recorded = {entry.receipt for entry in self._tracker.entries}
        kept = []
        for entry, lasting in removed_deliveries.lasting_entries(self._bronze, self._tracker):
            stays = entry.delivery_id in self._scan.tracker.deliveries
            is_loaded_again = entry.status == "withdrawn" and entry not in self._tracker.set_aside.values()
            if not (stays or is_loaded_again or lasting.receipt in recorded):
                kept.append(replace(lasting, run_id=self._workspace.run_id))
        self._workspace.ops.tracker.record(kept)

    def _ways_on(self, lacking: Sequence[Delivery]) -> str:
        files = bronze_commits.listed(list(dict.fromkeys(delivery.file for delivery in lacking)))
        return (
            f"The rows of {files} could not be brought back: the source no longer has that content, or the "
            "contract now reads it otherwise. Put the file back and rebuild; or load it as it is now with "
            f"{files_command('replace', self._bronze, lacking[0].file)}; or go on without it, with "
            f"{files_command('withdraw', self._bronze, lacking[0].file)} and an exception for the lost rows."
        )

    def _lacking(self) -> list[Delivery]:
        lacking = self._loaded.lacking | self._quarantined.lacking
        return [each for each in self._tracker.deliveries.values() if each.id in lacking]

    # From the data files.

    @cached_property
    def _loaded(self) -> SavedRows:
        wanted = [each.id for each in self._tracker.deliveries.values() if each.rows]
        empty = self._engine.spark.createDataFrame([], schema(self._layout))
        return self._saved_from_files(self._table, SavedRows(empty, wanted, self._as_in_receipts))

    @cached_property
    def _quarantined(self) -> SavedRows:
        wanted = [each.id for each in self._tracker.deliveries.values() if each.entry.rows_quarantined]
        empty = self._engine.spark.createDataFrame([], _spark_schema(quarantine.SCHEMA))
        return self._saved_from_files(
            self._quarantine, SavedRows(empty, wanted, self._as_many_as_quarantined)
        )

    @cached_property
    def _layout(self) -> dict[str, str]:
        """Each column that a delivery has brought or that is declared, in the last type that it was given."""
        typed = [each.columns for delivery in self._tracker.deliveries.values() for each in delivery.receipts]
        typed.append({name: column.type for name, column in self._bronze.contract.columns.items()})
        spellings: dict[str, str] = {}
        layout = {}
        for columns in typed:
            for name, kind in columns.items():
                layout[spellings.setdefault(name.lower(), name)] = kind
        return layout | LINEAGE

    def _saved_from_files(self, table: DeltaRepository, saved: SavedRows) -> SavedRows:
        """A RESTORE, an overwrite and a lost commit all leave files behind that the log no longer names."""
        snapshot = table.snapshot()
        present = snapshot.files if snapshot else []
        self._take_from(present, saved)
        if saved.lacking:
            every_file = salvage.all_data_files(table.location)
            self._take_from(sorted(set(every_file) - set(present)), saved, once_each=True)
            self._take_from(every_file, saved, once_each=True)
        return saved

    def _take_from(self, files: Sequence[Location], saved: SavedRows, *, once_each: bool = False) -> None:
        if not saved.lacking:
            return
        by_schema: dict[pa.Schema, list[Location]] = {}
        for file in filter(is_readable, files):
            stored = parquet_files.open_parquet(file).schema_arrow
            if set(_ROW) <= set(stored.names):
                by_schema.setdefault(stored.remove_metadata(), []).append(file)
        frames = [self._engine.parquet(alike, _spark_schema(stored)) for stored, alike in by_schema.items()]
        if frames:
            found = reduce(lambda one, other: one.unionAll(other), map(saved.in_its_columns, frames))
            saved.take(found.dropDuplicates(_ROW) if once_each else found)

    def _as_in_receipts(self, candidate: "DataFrame") -> set[str]:
        hashed = f"SELECT *, {hash_as_loaded(data_columns(self._layout), self._tracker)} AS _hash FROM found"
        query = f"""SELECT _delivery_id, _business_date, count(*) AS rows, {hash_sum("_hash")} AS digest,
            {hash_sum(numbered_hash("_hash"))} AS numbering FROM ({hashed}) GROUP BY 1, 2"""
        groups = rows(self._engine.sql(query, found=candidate))
        dates = Counter(group["_delivery_id"] for group in groups)
        whole = set()
        for group in groups:
            delivery = self._tracker.deliveries.get(group["_delivery_id"])
            if delivery is None or dates[delivery.id] > 1:
                continue
            stated = (delivery.business_date, delivery.rows, delivery.digest)
            is_as_stated = stated == (group["_business_date"], group["rows"], group["digest"])
            if is_as_stated and delivery.numbering in (None, group["numbering"]):
                whole.add(delivery.id)
        return whole

    def _as_many_as_quarantined(self, candidate: "DataFrame") -> set[str]:
        counts = {
            row["_delivery_id"]: row["count"] for row in rows(candidate.groupBy("_delivery_id").count())
        }
        deliveries = self._tracker.deliveries.values()
        return {each.id for each in deliveries if counts.get(each.id) == each.entry.rows_quarantined}

    # From the source.

    def _arrival(self, delivery: Delivery) -> Arrival | None:
        """Its very content, under whatever name, or the copy that was kept for its quarantined rows."""
        if found := self._by_content.get(delivery.entry.sha256):
            return replace(found, name=delivery.file, business_date=delivery.business_date)
        copy = self._workspace.storage.original(delivery.entry.sha256)
        if copy.exists() and copy.sha256() == delivery.entry.sha256:
            return corrections.original(self._scan, delivery)
        return None

    @cached_property
    def _by_content(self) -> dict[str, Arrival]:
        return {arrival.sha256: arrival for arrival in self._scan.arrivals}

    def _read_again(self, folder: Location) -> int:
        """Appends the rows that Bronze lacks. Gives the number of deliveries that were read."""
        # No hash vouches for quarantined rows, so those of a suspect are read again too.
        doubted = [
            each
            for each in self._tracker.deliveries.values()
            if each.id in self._suspects and each.entry.rows_quarantined
        ]
        arrivals = {each.id: found for each in (*self._lacking(), *doubted) if (found := self._arrival(each))}
        bronze = corrections.without_sidecar(self._bronze)
        folder.make_folder()
        staged = replace(self._scan.adapter, bronze=bronze).read(arrivals, folder)
        readable = [key for key, each in staged.readings.items() if not each.rejected and not each.unsettled]
        if not readable:
            return 0
        batch = Batch(self._workspace, bronze, staged.only(readable))
        self._quarantined.take(self._as_first_loaded(batch.quarantined(readable), readable), in_place=True)

        self._loaded.rows = self._loaded.rows.limit(0)  # The table has these by now.
        # A contract that has been eased since would load rows that were never replayed.
        accepted = batch.loaded(readable).join(self._never_replayed(), _ROW, "left_anti")
        if self._loaded.take(self._as_first_loaded(accepted, readable)):
            self._table.append(self._loaded.rows, self._stamp)
        return len(readable)

    def _never_replayed(self) -> "DataFrame":
        replayed = [
            f"({among('_delivery_id', [each.id])} AND {among('_source_row', each.replayed)})"
            for each in self._tracker.deliveries.values()
            if each.replayed
        ]
        return self._quarantined.rows.where(f"NOT ({' OR '.join(replayed) or 'false'})").select(*_ROW)

    def _as_first_loaded(self, frame: "DataFrame", deliveries: Iterable[str]) -> "DataFrame":
        """With the run and the time of each delivery's receipt, in place of this run's."""
        entries = {key: self._tracker.deliveries[key].entry for key in deliveries}
        values = [
            f"({literal(key)}, {literal(e.run_id)}, {constant(e.recorded_at)})" for key, e in entries.items()
        ]
        loads = self._engine.sql(f"VALUES {', '.join(values)} loads(_delivery_id, _run_id, _ingested_at)")
        return frame.drop("_run_id", "_ingested_at").join(loads.hint("broadcast"), "_delivery_id")

    # Writing.

    def _stage(self, saved: SavedRows, folder: Location) -> StagedRows:
        count = sum(delivery.entry.rows_read for delivery in self._tracker.deliveries.values())
        return StagedRows.write(self._engine, saved.rows.coalesce(count // _ROWS_PER_FILE + 1), folder)

    def _make_anew(self, table: DeltaRepository, staged: StagedRows, properties: Mapping[str, str]) -> None:
        """After a crash in here, the next repair finds the rows in the place where they were set aside."""
        if table.location.exists():
            salvage.set_aside(table.location)
        sequence = max(self._tracker.load, 1)
        salvage.create_empty(table.location, staged.schema.json(), self._stamp, sequence, properties)
        table.publish(staged, self._stamp, properties)


def _spark_schema(stored: pa.Schema) -> "StructType":
    from pyspark.sql.pandas.types import from_arrow_schema

    return from_arrow_schema(stored, prefer_timestamp_ntz=True).toNullable()
