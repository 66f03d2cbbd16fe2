"""Live Bronze rows as the events of a Silver dataset: cast, renamed, derived, filtered and checked.

This is what the definition says about each row alone. How events make a table is worked out twice, in
different ways: by the Silver writer, and by its control. Both take the order of a key's events from here, and
`controls.stated_order` checks that order by a route of its own.
"""

from collections.abc import Collection, Iterable, Mapping
from datetime import date
from functools import cached_property

from medallion_assets.contracts.datasets import LINEAGE, RECEIVED, Silver, data_columns
from medallion_assets.contracts.sql import expressions
from medallion_assets.contracts.sql.quoting import all_of, among, constant, from_json, literal, names, quote
from medallion_assets.lakehouse.currencies import currency_columns
from medallion_assets.lakehouse.deliveries import Delivery, TrackerState
from medallion_assets.lakehouse.inputs import Inputs
from medallion_assets.semantics import absences, revisions, snapshot_order
from medallion_assets.semantics.key_sets import Keys
from medallion_assets.semantics.quality_policy import QualityPolicy
from medallion_assets.semantics.row_shaping import RowShaper
from medallion_assets.semantics.snapshot_order import DeliveredSnapshot
from medallion_assets.semantics.spared_deletes import SparedDeletes, delete_columns
from resources.errors import DataError
from resources.repository.stamps import Pin

# The columns that identify a row of Bronze.
ROW = ("_delivery_id", "_source_row")
_NARROW_LINEAGE = ("_source_file", "_source_row", "_delivery_id", "_business_date")
_LOWEST_VALUES = {
    "date": "0001-01-01",
    "timestamp": "0001-01-01",
    "tinyint": -(2**7),
    "smallint": -(2**15),
    "int": -(2**31),
    "bigint": -(2**63),
    "string": "",
}


class Events:
    """Queries for the events of `silver`, at the versions in `inputs`. Start from `query`."""

    def __init__(self, silver: Silver, inputs: Inputs) -> None:
        source = silver.source
        self.silver = silver
        self.inputs = inputs
        self.target = silver.target
        self.engine = inputs.workspace.engine
        self.tracker = inputs.tracker(source)
        self.bronze_types = data_columns(inputs.versions[source.name].columns)
        self._shaper = RowShaper(self.engine, silver, self.bronze_types)
        self.keys = silver.keys
        # The columns that order a key's events. With no `sequence_by`, the time of their delivery does.
        self.sequence = tuple(map(silver.renamed, self.target.sequence_by)) or ("_time",)
        self.lineage = tuple(LINEAGE) if source.name.endswith(RECEIVED) else _NARROW_LINEAGE
        # With no business date either, the later file wins, and within a file of changes the later row.
        self.by_arrival = not self.target.sequence_by and not source.contract.as_of
        self.is_history = self.target.state_model == "scd2"
        # With no keys, a row counts only as often as the one delivery that holds it most often.
        self.counts_overlap_once = not self.keys and self.target.overlap == "once"

    # Columns and their types.

    @cached_property
    def columns(self) -> dict[str, str]:
        """The data columns of the table, with their types."""
        columns = {self.silver.renamed(name): kind for name, kind in self._shaper.cast_types.items()}
        if self.target.derived:
            derived = (
                f"SELECT {names(self.target.derived)} FROM ({self._shaper.apply(self._bronze_rows(()))})"
            )
            columns.update(self.engine.sql(derived).dtypes)
        known = {name.lower() for name in (*columns, *LINEAGE, "_time")}
        tracked = map(self.silver.renamed, self.target.tracked_columns)
        for name in (*self.keys, *self.sequence, *tracked, *self.silver.currencies.values()):
            if name.lower() not in known:
                cause = f"{self.silver.source.name} has no column {name}."
                raise DataError(cause, f"It has: {', '.join(columns)}.")
        return columns

    @cached_property
    def currencies(self) -> dict[str, str]:
        """The currency column of each amount that names one."""
        return currency_columns(self.silver.currencies, self.columns)

    @cached_property
    def layout(self) -> dict[str, str]:
        """All columns of the table."""
        layout = dict(self.columns)
        if self.is_history:
            layout |= {"_valid_from": self.time_type, "_valid_to": self.time_type, "_is_current": "boolean"}
        return layout | {name: LINEAGE[name] for name in self.lineage}

    @property
    def time_type(self) -> str:
        """The type of the first sequence column, which is also that of the SCD2 intervals."""
        return self.typed(self.sequence)[self.sequence[0]]

    def typed(self, columns: Iterable[str]) -> dict[str, str]:
        """These columns of an event, in any letter case, with their types."""
        added = {"_time": "timestamp" if self.by_arrival else "date", "_rank": "int", "_snapshot": "string"}
        types = {name.lower(): kind for name, kind in (added | self.columns | LINEAGE).items()}
        return {name: types[name.lower()] for name in columns}

    @property
    def tracked(self) -> dict[str, str]:
        """The columns in which a change opens a new SCD2 version, with their types."""
        if self.target.tracked_columns:
            return self.typed(map(self.silver.renamed, self.target.tracked_columns))
        declared = self.silver.declared if self.silver.source.contract.columns else self._shaper.cast_types
        return self.typed(self._attributes(declared))

    @property
    def overlooked(self) -> list[str]:
        """The columns that SCD2 does not track only because no contract declares them."""
        if not self.is_history or self.target.tracked_columns:
            return []
        return [name for name in self._attributes(self._shaper.cast_types) if name not in self.tracked]

    def _attributes(self, columns: Iterable[str]) -> list[str]:
        """These columns under their new names, without keys, sequence and delete marker."""
        renamed = self.silver.renamed
        delete_markers = expressions.column_names(self.target.delete_when or "true")
        others = {renamed(name).lower() for name in (*self.keys, *self.sequence, *delete_markers)}
        return [name for name in map(renamed, columns) if name.lower() not in others]

    @property
    def beginning(self) -> str | None:
        """Where a key's first version starts, if not at its first event."""
        if self.target.first_version_from != "beginning":
            return None
        lowest = _LOWEST_VALUES.get(self.time_type, 0)
        return f"CAST({literal(lowest)} AS {self.time_type})"

    # The events.

    @cached_property
    def quality(self) -> QualityPolicy:
        """The contract's rules. An event also needs its keys, and what places it in time."""
        contract = self.silver.contract
        required = list(self.keys)
        if self.target.sequence_by:
            required.extend(self.sequence)
        elif self.keys and self.silver.source.contract.as_of:
            required.append("_business_date")
        required.extend(map(self.silver.renamed, contract.required))
        deletes = delete_columns(self.silver) if self.target.delete_when else None
        return QualityPolicy.of(contract.quality, required, self._shaper.cast_types | self.columns, deletes)

    @cached_property
    def judged(self) -> str:
        """Each live Bronze row, with the columns of `RowShaper.apply` and `QualityPolicy.apply`, and these:

        `_disposition`  'kept', 'filtered' or 'quarantined'; only a kept row can reach the table
        `_snapshot`     what the rows of one snapshot share: their business date, or else their delivery
        """
        return self.judged_in(None)

    def judged_in(self, deliveries: Collection[str] | None) -> str:
        """As `judged`, for the rows of these deliveries, live or retired. None stands for all live ones."""
        return self._judged(self._shaped_rows(self._bronze_rows(deliveries)))

    def judged_of(self, keys: Keys, deliveries: Collection[str] | None) -> str:
        """As `judged_in`, for these keys. Other rows are left out early, since judging them is costly.

        That can't be done if a key is derived, or if a rule compares a row with the rest of its delivery.
        """
        derived = {name.lower() for name in self.target.derived}
        is_derived = any(name.lower() in derived for name in keys.types)
        if is_derived or self.quality.compares_rows:
            return keys.narrow(self.judged_in(deliveries))
        return self._judged(self._shaped_rows(self._bronze_rows(deliveries), keys))

    def _judged(self, shaped: str) -> str:
        checked = self.quality.apply(shaped, self.inputs)
        # A value that could not be cast may be why the filter fails, so such a row is never just filtered.
        disposition = """CASE
            WHEN size(_reasons) > 0 THEN 'quarantined'
            WHEN NOT _wanted THEN 'filtered'
            WHEN _unsound THEN 'quarantined'
            ELSE 'kept'
        END"""
        snapshot = "_delivery_id"
        if self.silver.source.contract.as_of:
            snapshot = "coalesce(CAST(_business_date AS STRING), _delivery_id)"
        return f"SELECT *, {disposition} AS _disposition, {snapshot} AS _snapshot FROM ({checked})"

    @cached_property
    def query(self) -> str:
        """The rows of `judged`. Where the order of a key's events depends on them, they also have:

        `_time`  the time of its snapshot or delivery: the business date, or else when it arrived
        `_rank`  the place of its snapshot in `snapshots`, from 1; 0 where there are none
        """
        return self._with_delivery_times(self.judged)

    def _shaped_rows(self, rows: str, only: Keys | None = None) -> str:
        spared = SparedDeletes(self.inputs.workspace, self.silver.source, self.bronze_types)
        if all(reader.name == self.silver.name for reader in spared.readers):
            return self._shaper.apply(rows, only=only)
        # Bronze has spared the deletes of another dataset, which need not be deletes here.
        return self._shaper.apply(spared.with_breaches(rows), has_breaches=True, only=only)

    def typed_rows(self, deliveries: Collection[str] | None = None) -> str:
        """The rows of these deliveries, or of all live ones, cast and renamed, before filter and rules."""
        return self._shaper.typed(self._bronze_rows(deliveries))

    def _bronze_rows(self, deliveries: Collection[str] | None) -> str:
        if deliveries is None:
            return self._live_rows
        return self.inputs.delivered_rows(self.silver.source.name, deliveries)

    @cached_property
    def _live_rows(self) -> str:
        return self.inputs.rows(self.silver.source.name)

    def _with_delivery_times(self, rows: str) -> str:
        """Adds `_time` and `_rank`, where they are needed."""
        sequence_is_enough = self.target.sequence_by and len(self.snapshots) < 2
        if not self.keys or sequence_is_enough:
            return rows
        if not self.deliveries:
            return f"SELECT *, CAST(NULL AS {self.time_type}) AS _time, 0 AS _rank FROM ({rows})"
        places = {delivery_id: (time, 0) for delivery_id, time in self.deliveries.items()}
        for rank, snapshot in enumerate(self.snapshots, 1):
            places |= dict.fromkeys(snapshot.deliveries, (snapshot.time, rank))
        values = ", ".join(
            f"({literal(delivery_id)}, {constant(time)}, {rank})"
            for delivery_id, (time, rank) in places.items()
        )
        return f"""SELECT /*+ BROADCAST(feed) */ * FROM ({rows})
            LEFT JOIN (VALUES {values}) feed(_delivery_id, _time, _rank) USING (_delivery_id)"""

    # Deliveries and snapshots.

    @cached_property
    def deliveries(self) -> dict[str, date]:
        """The time of each live delivery, by its id."""
        return self.times(self.tracker)

    def times(self, tracker: TrackerState) -> dict[str, date]:
        """As `deliveries`, for any state of the tracker. One that lacks its business date is left out."""
        is_dated = self.silver.source.contract.as_of
        times = {}
        for delivery in tracker.live:
            time = delivery.business_date if is_dated else delivery.delivered_at
            if time:
                times[delivery.id] = time
        return times

    @cached_property
    def snapshots(self) -> list[DeliveredSnapshot]:
        """In order, if absent keys are deleted."""
        return self.snapshots_of(self.deliveries)

    def snapshots_of(self, times: Mapping[str, date]) -> list[DeliveredSnapshot]:
        """As `snapshots`, had only these deliveries come. If their rows give the order, they must be live."""
        if not self.silver.deletes_absent_keys:
            return []
        # A row's number in its file says nothing about the age of that file.
        sequence = [name for name in self.sequence if name.lower() not in ("_time", "_source_row")]
        if self.silver.source.contract.as_of or not sequence or len(times) < 2:
            return snapshot_order.by_time(times)
        is_complete = all_of(f"{quote(name)} IS NOT NULL" for name in (*self.keys, *sequence))
        sound = f"SELECT * FROM ({self.judged}) WHERE _disposition <> 'quarantined' AND {is_complete}"
        return snapshot_order.by_data(self.engine, sound, self.keys, sequence, times)

    def snapshot_time(self, rank: str) -> str:
        """SQL for the time of the snapshot whose `_rank` is the SQL value `rank`."""
        times = ", ".join(constant(snapshot.time) for snapshot in self.snapshots)
        return f"element_at(array({times}), {rank})"

    def presence(self) -> str:
        """Each key with the `_rank` of each snapshot that holds it. A quarantined row's key is not absent."""
        select = f"SELECT {names(self.keys)}, _rank"
        parts = [f"{select} FROM ({self.query}) WHERE _disposition <> 'filtered'"]
        if set_aside := self.quarantined_before_bronze():
            parts.append(f"{select} FROM ({self._with_delivery_times(set_aside)})")
        is_complete = " AND ".join(f"{quote(name)} IS NOT NULL" for name in (*self.keys, "_rank"))
        return f"SELECT DISTINCT * FROM ({' UNION ALL '.join(parts)}) WHERE {is_complete}"

    def quarantined_before_bronze(self) -> str | None:
        """The live deliveries' rows in Bronze's quarantine table, shaped as if they had loaded, if any."""
        return self.quarantined_in(self.tracker.live)

    def quarantined_in(self, of: Iterable[Delivery]) -> str | None:
        """The same for any deliveries."""
        quarantine = self.inputs.workspace.quarantine(self.silver.source).snapshot()
        deliveries = {delivery.id for delivery in of if delivery.entry.rows_quarantined}
        if not quarantine or not deliveries:
            return None
        table = self.inputs.workspace.relation(quarantine)
        parsed = f"""SELECT {from_json("_values", self.bronze_types)} AS _row, * FROM {table}
            WHERE {among("_delivery_id", deliveries)}"""
        return self._shaper.apply(f"SELECT _row.*, {names(LINEAGE)} FROM ({parsed})")

    # Conflicts: rows of one key that must say the same, and don't.

    @property
    def last_row_wins(self) -> bool:
        """Whether there are no conflicts, since the rows of a file of changes follow each other."""
        return self.by_arrival and self.silver.contract.delivery != "snapshot"

    @property
    def conflicts_by_snapshot(self) -> bool:
        """Whether rows that share `_snapshot` must say the same, besides those that share their sequence.

        A snapshot has one row for a key. With no `sequence_by`, two such rows share their sequence anyway.
        """
        return self.silver.contract.delivery == "snapshot" and bool(self.target.sequence_by)

    @property
    def tie(self) -> tuple[str, ...]:
        """The columns in which two events of a key must differ if they are to say different things."""
        if self.counts_revisions:
            return (*self.sequence, "_rank")
        return self.sequence

    # The order of a key's events.

    @property
    def counts_absences(self) -> bool:
        """Whether a key can go missing and come back with an old sequence value. See `absences`."""
        return len(self.snapshots) > 1 and bool(self.target.sequence_by)

    @property
    def counts_revisions(self) -> bool:
        """Whether a later snapshot can change a row and keep its sequence value. See `revisions`."""
        return self.counts_absences and self.silver.source.contract.as_of is not None

    @property
    def order(self) -> list[str]:
        """The columns of `placed` that order a key's events."""
        order = list(self.sequence)
        if self.counts_absences:
            order = [*absences.ORDER, *order]
        if self.counts_revisions:
            order.append("_revision")
        return order

    def placed(self, events: str) -> str:
        """Adds `_at`, the time from which an event holds in SCD2 history, and the columns of `order`.

        Where it `counts_absences`, the events need `_present`, and where it `counts_revisions`, `_hash`.
        """
        stated_time = quote(self.sequence[0])
        if not self.counts_absences:
            return f"SELECT *, {stated_time} AS _at FROM ({events})"
        counted = absences.with_count(events, self.keys)
        revised_at = "NULL"
        if self.counts_revisions:
            counted = revisions.with_revision(counted, self.keys, self.sequence)
            revised_at = "_revised_at"
        if not self.is_history:
            return f"SELECT *, 0 AS _at FROM ({counted})"
        return absences.with_effective_time(
            counted, self.keys, self.order, stated_time, self.time_type, revised_at
        )

    # What has changed since an earlier version.

    def applied(self, pins: Mapping[str, Pin]) -> TrackerState | None:
        """The tracker as of `pins`. None unless they name a version of this Bronze that is still known."""
        source = self.silver.source
        earlier = pins.get(source.name)
        latest = self.inputs.pins[source.name]
        if not earlier or earlier.id != latest.id or earlier.version > latest.version:
            return None
        load = self.inputs.workspace.table(source).sequence_at(earlier)
        return None if load is None else TrackerState(self.tracker.entries, load)
