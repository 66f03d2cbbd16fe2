"""The order of a key's events, straight from the definition, Bronze's lineage columns and the receipts.

The writer and `expected_silver` both take their order from `Events`, so a fault there would mislead both.
Nothing here uses that order, nor its times, ranks or absences. It takes from `Events` only what is said of a
single row.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

from medallion_assets.contracts.sql.quoting import constant, literal, names, quote
from medallion_assets.controls.stated_snapshots import StatedSnapshots
from medallion_assets.lakehouse.checksums import row_hash, total, values_hash
from medallion_assets.semantics.events import Events
from resources.engine import rows
from resources.repository.snapshots import Snapshot


@dataclass(frozen=True)
class Misplaced:
    """How a table departs from the stated order."""

    keys: int
    """The keys whose rows are not those that their events give in that order."""
    late_events: int
    """The late events of those keys."""
    all_late_events: int


class StatedOrder:
    """For a dataset with keys. An event is *late* if an earlier delivery holds a later event of its key."""

    def __init__(self, events: Events) -> None:
        self._events = events
        self._silver = events.silver
        self._live = events.tracker.live
        self._is_dated = events.silver.source.contract.as_of is not None
        self._is_snapshot = events.silver.contract.delivery == "snapshot"
        self._by_key = f"PARTITION BY {names(events.keys)}"
        self.snapshots = StatedSnapshots(events)

    @property
    def in_words(self) -> str:
        if self._silver.target.sequence_by:
            return ", ".join(self._silver.target.sequence_by)
        return "business date" if self._is_dated else "time of delivery"

    @property
    def has_absences(self) -> bool:
        """Whether a key can be deleted by a snapshot that lacks it."""
        return self.snapshots.are_several

    # For a query that has the events in the shared order already, and so can test that order at no cost.

    def with_places(self, source: str) -> str:
        """Adds these to Bronze's rows:

        `_arrival`    the number of its delivery, in the order of loading
        `_delivered`  the business date, or else the time of delivery
        `_place`      what orders it among the events of its key
        """
        select = f"*, {self._place} AS _place"
        return f"SELECT {select} FROM ({self._with_deliveries(source)})"

    @property
    def is_late(self) -> str:
        """SQL on the rows of `with_places`."""
        if len(self._live) < 2:
            return "false"
        earlier_deliveries = "ORDER BY _arrival RANGE BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING"
        return f"coalesce(_place < max(_place) OVER ({self._by_key} {earlier_deliveries}), false)"

    def is_out_of_step(self, window: str) -> str:
        """SQL on those rows, with `_hash` and `_at`: whether `window` or `_at` departs from this order."""
        next_place = f"lead(_place) {window}"
        departs = f"_place > {next_place} OR (_place = {next_place} AND _hash <> lead(_hash) {window})"
        if self._events.is_history:
            departs += f" OR NOT _at <=> {self._stated_time}"
        return departs

    # The table itself: as a sum, and key by key.

    def totals(self) -> dict[str, Decimal]:
        """Two sums over the keys: `_stated` is that of a table in this order, and `_late` counts events."""
        due = self._due_versions() if self._events.is_history else self._due_rows()
        per_key = f"""SELECT sum(_share) AS _share, max(_late_events) AS late FROM ({due})
            GROUP BY {names(self._events.keys)}"""
        query = f"SELECT {_sum_of('_share')} AS _stated, {_sum_of('late')} AS _late FROM ({per_key})"
        return rows(self._events.engine.sql(query))[0]

    @property
    def sum_of_stored_rows(self) -> str:
        """An aggregate over the table, which gives `_stated` if each key's rows are in this order."""
        return _sum_of(self._share_of_stored_row)

    def misplaced(self, snapshot: Snapshot) -> Misplaced:
        """Works out each key's rows again. That is costly, so it is for when the tests above fail."""
        events = self._events
        keys = names(events.keys)
        table = events.inputs.workspace.relation(snapshot)
        due = self._due_versions() if events.is_history else self._due_rows()
        both_sides = f"""SELECT {keys}, _share, _late_events, true AS _is_due FROM ({due})
            UNION ALL SELECT {keys}, -({self._share_of_stored_row}), 0, false FROM {table}"""
        # A key that no event has is not a matter of order.
        per_key = f"""SELECT sum(_share) <> 0 AS is_wrong, max(_late_events) AS late FROM ({both_sides})
            GROUP BY {keys} HAVING bool_or(_is_due)"""
        query = f"""SELECT count_if(is_wrong) AS keys, sum(if(is_wrong, late, 0)) AS late_events,
            sum(late) AS all_late_events FROM ({per_key})"""
        found = rows(events.engine.sql(query))[0]
        return Misplaced(**{name: count or 0 for name, count in found.items()})

    @property
    def _share_of_stored_row(self) -> str:
        """Each side sums small hashes for a key. They are equal if its rows are."""
        content = row_hash(self._events.columns)
        if not self._events.is_history:
            return _share(row=content)
        start = _share(key=self._key_hash, state=row_hash(self._events.tracked), start="_valid_from")
        return f"{start} + {_share(row=content, end='_valid_to')}"

    @property
    def _key_hash(self) -> str:
        return row_hash(self._events.typed(self._events.keys))

    def _due_rows(self) -> str:
        """A key shows its last event, unless that deletes it or a later snapshot lacks it."""
        last = "max_by(struct(_hash, _gone, _until), struct(_run, _place, _number)) AS _last"
        per_key = f"""SELECT {names(self._events.keys)}, {last}, max(_late_events) AS _late_events
            FROM ({self._applied_events()}) GROUP BY {names(self._events.keys)}"""
        share = f"if(_last._gone OR _last._until IS NOT NULL, 0, {_share(row='_last._hash')})"
        return f"SELECT *, {share} AS _share FROM ({per_key})"

    def _due_versions(self) -> str:
        """Gives each event the time for which it holds, and joins those that meet and say the same."""
        events = self._events
        in_order = f"OVER ({self._by_key} ORDER BY _run, _place, _number)"
        in_run = f"OVER ({self._by_key}, _run ORDER BY _place, _number)"

        # 1. A key that returns holds from its return at the earliest, and a row that changes under the same
        # sequence value from the snapshot that changes it. Time never runs backwards.
        start = self._stated_time
        run_end = "NULL"
        first = f"min(_from) OVER ({self._by_key})"
        timed = self._applied_events()
        if self.has_absences:
            returned = f"if(_has_returned, min(_taken) OVER ({self._by_key}, _run), NULL)"
            changed = f"if(_place = lag(_place) {in_run} AND _hash <> lag(_hash) {in_run}, _taken, NULL)"
            earliest = f"CAST(greatest({returned}, {changed}) AS {events.time_type})"
            timed = f"SELECT *, {earliest} AS _earliest FROM ({timed})"
            start = f"max(greatest({start}, _earliest)) {in_order}"
            run_end = f"if(_until IS NULL, NULL, greatest(_from, CAST(_until AS {events.time_type})))"
            # Where a key's first run has only quarantined rows, its history starts with going missing.
            first_gap = f"CAST(_first_gap AS {events.time_type})"
            first = f"if(bool_and(_has_returned) OVER ({self._by_key}), {first_gap}, {first})"
        timed = f"SELECT *, {start} AS _from FROM ({timed})"

        # 2. It holds until the key's next event, or until the key goes missing. That may be no time at all.
        end = f"coalesce(lead(_from) {in_run}, {run_end})"
        ended = f"SELECT *, {end} AS _to, {first} AS _first FROM ({timed})"
        holding = f"SELECT *, NOT _gone AND NOT _to <=> _from AS _holds FROM ({ended})"

        # 3. A version starts and ends where no such neighbour meets it.
        neighbours = f"OVER ({self._by_key}, _holds ORDER BY _from)"
        goes_on_from = f"lag(_to) {neighbours} <=> _from AND lag(_state) {neighbours} <=> _state"
        goes_on_into = f"lead(_from) {neighbours} <=> _to AND lead(_state) {neighbours} <=> _state"
        valid_from = f"if(_from = _first, {events.beginning}, _from)" if events.beginning else "_from"
        starts = f"if({goes_on_from}, 0, {_share(key=self._key_hash, state='_state', start=valid_from)})"
        ends = f"if({goes_on_into}, 0, {_share(row='_hash', end='_to')})"
        return f"SELECT *, if(_holds, {starts} + {ends}, 0) AS _share FROM ({holding})"

    def _applied_events(self) -> str:
        """The sound events that none contradicts, with `_late_events` of the key and all of `_runs`."""
        events = self._events
        keys = names(events.keys)
        state = row_hash(events.tracked) if events.is_history else "NULL"
        kept = f"""SELECT {keys}, _arrival, _delivered, _place, _gone,
                if(_delivered IS NULL, _arrival, NULL) AS _undated,
                {row_hash(events.columns)} AS _hash, {state} AS _state
            FROM ({self.with_places(events.query)}) WHERE _disposition = 'kept' DISTRIBUTE BY {keys}"""
        must_agree = []
        if self._is_snapshot:
            must_agree.append("_delivered, _undated")
        # Business dates say which of two snapshots' rows is the later, even where the sequence does not.
        if not (self._is_dated and self.has_absences):
            must_agree.append("_place")
        peers = [f"OVER ({self._by_key}, {column})" for column in must_agree]
        agrees = " AND ".join(f"min(_hash) {each} = max(_hash) {each}" for each in peers)
        undisputed = f"SELECT * FROM (SELECT *, {agrees} AS _agrees FROM ({kept})) WHERE _agrees"
        marked = f"SELECT *, {self.is_late} AS _late FROM ({undisputed})"
        counted = f"SELECT *, count_if(_late) OVER ({self._by_key}) AS _late_events FROM ({marked})"
        if not self.has_absences:
            return f"SELECT *, 0 AS _run, 0 AS _number, NULL AS _until FROM ({counted})"
        # A row that loaded before the contract had `as_of` is in no snapshot, so its key can't be judged.
        is_dated = f"count(_undated) OVER ({self._by_key}) = 0"
        dated = f"SELECT * FROM (SELECT *, {is_dated} AS _is_dated FROM ({counted})) WHERE _is_dated"
        return f"SELECT * FROM ({dated}) JOIN ({self._runs()}) USING ({keys}, _delivered)"

    def _runs(self) -> str:
        """Each key with each snapshot that holds it, as `_delivered`. A run is an unbroken series of those.

        `_number`        the snapshot's place in the order
        `_taken`         its time
        `_run`           rises from one run to the next
        `_has_returned`  whether the key had an earlier run
        `_until`         the time of the first snapshot after the run, if there is one
        `_first_gap`     the same for the key's first run
        """
        events = self._events
        keys = names(events.keys)
        lineage = f"SELECT {names(dict.fromkeys([*events.keys, '_delivery_id', '_business_date']))}"
        parts = [f"{lineage} FROM ({events.query}) WHERE _disposition <> 'filtered'"]
        if set_aside := events.quarantined_before_bronze():
            parts.append(f"{lineage} FROM ({set_aside})")
        held = f"SELECT DISTINCT {keys}, _delivered FROM ({self._with_deliveries(' UNION ALL '.join(parts))})"

        delivered = [constant(snapshot.delivered) for snapshot in self.snapshots.in_order]
        taken = [constant(snapshot.taken) for snapshot in self.snapshots.in_order]
        calendar = zip(delivered, range(len(taken)), taken, [*taken[1:], "NULL"], strict=True)
        numbered = f"{_values(calendar)} snapshots(_delivered, _number, _taken, _next)"
        # Along an unbroken series, the snapshot's number and the key's own count rise in step.
        run = f"_number - row_number() OVER ({self._by_key} ORDER BY _number)"
        runs = f"""SELECT /*+ BROADCAST(snapshots) */ *, {run} AS _run
            FROM ({held}) JOIN {numbered} USING (_delivered)"""
        ended = f"""SELECT {keys}, _delivered, _number, _taken, _run,
            _run > min(_run) OVER ({self._by_key}) AS _has_returned,
            max_by(_next, _number) OVER ({self._by_key}, _run) AS _until FROM ({runs})"""
        return f"SELECT *, min(_until) OVER ({self._by_key}) AS _first_gap FROM ({ended})"

    # What the definition says.

    @cached_property
    def _place_columns(self) -> list[str]:
        if self._silver.target.sequence_by:
            return [quote(self._silver.renamed(name)) for name in self._silver.target.sequence_by]
        if self._is_dated or self._is_snapshot:
            return ["_delivered"]
        return ["_delivered", "_source_row"]

    @property
    def _place(self) -> str:
        if len(self._place_columns) == 1:
            return self._place_columns[0]
        parts = (f"{column} AS part_{index}" for index, column in enumerate(self._place_columns))
        return f"struct({', '.join(parts)})"

    @property
    def _stated_time(self) -> str:
        """The first part of `_place`, from which an event holds in SCD2 history."""
        return "_place" if len(self._place_columns) == 1 else "_place.part_0"

    def _with_deliveries(self, source: str) -> str:
        """Adds `_arrival` and `_delivered` to the rows of live deliveries."""
        delivered = "_business_date" if self._is_dated else "_delivered_at"
        if len(self._live) < 2:
            # The first load is the largest, and needs no join.
            time = constant(self._live[0].delivered_at) if self._live else "CAST(NULL AS TIMESTAMP)"
            joined = f"SELECT *, 0 AS _arrival, {time} AS _delivered_at FROM ({source})"
        else:
            values = _values(
                (literal(delivery.id), arrival, constant(delivery.delivered_at))
                for arrival, delivery in enumerate(self._live)
            )
            joined = f"""SELECT /*+ BROADCAST(arrivals) */ * FROM ({source})
                LEFT JOIN {values} arrivals(_delivery_id, _arrival, _delivered_at) USING (_delivery_id)"""
        return f"SELECT *, {delivered} AS _delivered FROM ({joined})"


def _values(table: Iterable[Iterable[object]]) -> str:
    listed = ", ".join(f"({', '.join(map(str, row))})" for row in table)
    return f"(VALUES {listed})"


def _sum_of(value: str) -> str:
    return total(f"CAST({value} AS DECIMAL(20,0))")


def _share(**named: str) -> str:
    """A hash of 40 bits, so that the sum of a key's hashes can't overflow."""
    return f"shiftright({values_hash(named)}, 24)"
