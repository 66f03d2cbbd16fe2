"""Live Bronze rows as the events of a Silver dataset: cast, renamed, derived, filtered and screened.

This is what the definition says about each row alone. How events make a table is worked out twice, by the
stage and by its control, in different ways.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from functools import cached_property

from medallion_assets.contracts.datasets import LINEAGE, RECEIVED, Silver, data_columns
from medallion_assets.contracts.sql import expressions
from medallion_assets.contracts.sql.quoting import (
    among,
    as_json,
    constant,
    enclose,
    from_json,
    literal,
    names,
    quote,
)
from medallion_assets.lakehouse.deliveries import TrackerState
from medallion_assets.lakehouse.inputs import Inputs
from medallion_assets.semantics.quality_policy import QualityPolicy
from medallion_assets.sources.casts import conform
from resources.errors import DataError
from resources.repository.snapshots import Snapshot
from resources.repository.stamps import Pin

ROW = ("_delivery_id", "_source_row")
_NARROW_LINEAGE = ("_source_file", "_source_row", "_delivery_id", "_business_date")
_BEGINNING = {"tinyint": -(2**7), "smallint": -(2**15), "int": -(2**31), "bigint": -(2**63), "string": ""}
_BROADCAST_ROWS = 1_000_000


@dataclass(frozen=True)
class Keys:
    """A set of at most `size` keys.

    It goes by their hashes, which join several times as fast. A key that shares the hash of another is
    then worked out along with it, which changes nothing.
    """

    query: str
    columns: tuple[str, ...]
    size: int

    @property
    def fit_in_memory(self) -> bool:
        return self.size < _BROADCAST_ROWS

    def narrow(self, rows: str, join: str = "SEMI") -> str:
        hint = "/*+ BROADCAST(chosen) */" if self.fit_in_memory else ""
        hashed = f"xxhash64({names(self.columns)})"
        chosen = f"SELECT {hashed} AS _chosen FROM ({self.query})"
        return f"SELECT {hint} * FROM ({rows}) LEFT {join} JOIN ({chosen}) chosen ON {hashed} = _chosen"


@dataclass
class Events:
    silver: Silver
    inputs: Inputs

    def __post_init__(self) -> None:
        silver, source = self.silver, self.silver.source
        self.target, self.engine = silver.target, self.inputs.workspace.engine
        self.tracker = self.inputs.tracker(source)
        self.given = data_columns(self.inputs.versions[source.name].columns)
        tolerated = [
            "_rescued",
            *(self.given if silver.contract.schema_mode == source.contract.schema_mode else ()),
        ]
        self._typed = conform(source.name, self.given, silver.declared, silver.contract, tolerated=tolerated)
        self.keys = silver.keys
        self.sequence = tuple(map(silver.renamed, self.target.sequence_by)) or ("_time",)
        self.lineage = tuple(LINEAGE) if source.name.endswith(RECEIVED) else _NARROW_LINEAGE
        self.by_arrival = not self.target.sequence_by and not source.contract.as_of
        self.is_history = self.target.state_model == "scd2"

    @cached_property
    def columns(self) -> dict[str, str]:
        """The data columns of the table, with their types."""
        kept = {self.silver.renamed(name): kind for name, kind in self._typed.types.items()}
        derived = (
            self.engine.sql(f"SELECT {names(self.target.derived)} FROM ({self._shaped(self._live)})").dtypes
            if self.target.derived
            else []
        )
        columns = kept | dict(derived)
        known = {name.lower() for name in (*columns, *LINEAGE, "_time")}
        for name in (*self.keys, *self.sequence, *map(self.silver.renamed, self.target.tracked_columns)):
            if name.lower() not in known:
                raise DataError(
                    f"{self.silver.source.name} has no column {name}.", f"It has: {', '.join(columns)}."
                )
        return columns

    @cached_property
    def layout(self) -> dict[str, str]:
        """All columns of the table."""
        history = {"_valid_from": self.time_type, "_valid_to": self.time_type, "_is_current": "boolean"}
        return (
            self.columns
            | (history if self.is_history else {})
            | {name: LINEAGE[name] for name in self.lineage}
        )

    @property
    def time_type(self) -> str:
        return self.typed(self.sequence)[self.sequence[0]]

    def typed(self, columns: Iterable[str]) -> dict[str, str]:
        """These columns of an event, in any letter case, with their types."""
        time = {"_time": "timestamp" if self.by_arrival else "date"}
        types = {name.lower(): kind for name, kind in (time | self.columns | LINEAGE).items()}
        return {name: types[name.lower()] for name in columns}

    @property
    def tracked(self) -> dict[str, str]:
        if self.target.tracked_columns:
            return self.typed(map(self.silver.renamed, self.target.tracked_columns))
        marker = expressions.column_names(self.target.delete_when or "true")
        untracked = {self.silver.renamed(name).lower() for name in (*self.keys, *self.sequence, *marker)}
        declared = self.silver.declared if self.silver.source.contract.columns else self._typed.types
        return self.typed(
            name for name in map(self.silver.renamed, declared) if name.lower() not in untracked
        )

    @property
    def beginning(self) -> str | None:
        """Where a key's first version starts, if not at its first event."""
        if self.target.first_version_from != "beginning":
            return None
        kind = self.time_type
        first = "0001-01-01" if kind in ("date", "timestamp") else _BEGINNING.get(kind, 0)
        return f"CAST({literal(first)} AS {kind})"

    @cached_property
    def quality(self) -> QualityPolicy:
        contract, renamed = self.silver.contract, self.silver.renamed
        dated = ["_business_date"] if self.keys and self.silver.source.contract.as_of else []
        sequence = self.sequence if self.target.sequence_by else dated
        required = [*self.keys, *sequence, *(renamed(name) for name in contract.required)]
        return QualityPolicy.of(contract.quality, required, self._typed.types | self.columns)

    @cached_property
    def deliveries(self) -> dict[str, date]:
        return self.times(self.tracker)

    def times(self, tracker: TrackerState) -> dict[str, date]:
        """The time of each live delivery."""
        dated = self.silver.source.contract.as_of
        times = {each.id: each.business_date if dated else each.delivered_at for each in tracker.live}
        return {key: time for key, time in times.items() if time}

    @cached_property
    def snapshots(self) -> list[date]:
        """Their times in order, counted from 1 by `_rank`. Files of one business date are one snapshot."""
        return sorted(set(self.deliveries.values())) if self.silver.deletes_absent_keys else []

    @cached_property
    def query(self) -> str:
        """Each row with `_disposition` (kept, filtered or quarantined), `_gone`, and maybe `_time`, `_rank`."""
        disposition = """CASE WHEN size(_reasons) > 0 THEN 'quarantined' WHEN NOT _wanted THEN 'filtered'
            WHEN _unsound THEN 'quarantined' ELSE 'kept' END"""
        screened = self.quality.apply(self._shaped(self._live), self.inputs)
        gone = f"coalesce({enclose(self.target.delete_when)}, false)" if self.target.delete_when else "false"
        query = f"SELECT *, {disposition} AS _disposition, {gone} AS _gone FROM ({screened})"
        return self._timed(query)

    def applied(self, pins: Mapping[str, Pin]) -> TrackerState | None:
        """The tracker at an earlier version of the same Bronze table."""
        source = self.silver.source
        then, latest = pins.get(source.name), self.inputs.pins[source.name]
        if not then or then.id != latest.id or then.version > latest.version:
            return None
        return Inputs.at(self.inputs.workspace, {source.name: then}).tracker(source)

    def added_since(self, pins: Mapping[str, Pin]) -> set[str] | None:
        """The deliveries that brought rows since then; None if keys that they don't hold may have changed."""
        before = self.applied(pins)
        if not before or any(pins.get(name) != self.inputs.pins.get(name) for name in self.silver.looks_up):
            return None
        changed = self.tracker.changed_since(before.load)
        # A delivery that was known before has been retired or replayed.
        return (
            None
            if changed and (self.snapshots or changed & (before.deliveries.keys() | self.tracker.retired))
            else changed
        )

    @contextmanager
    def of(self, keys: "Keys | None") -> Iterator[str]:
        """A query for the events of these keys, which are picked out of Bronze only once; or for all."""
        if keys is None:
            yield self.query
            return
        with self.engine.shared(keys.narrow(self.query)) as picked:
            yield f"SELECT * FROM {picked}"

    def keys_in(self, deliveries: Collection[str], also: Snapshot | None = None) -> "Keys":
        """The keys of these deliveries' rows, and of the Bronze rows that the table `also` points to."""
        picked = [f"SELECT * FROM ({self._live}) WHERE {among('_delivery_id', deliveries)}"]
        if also and also.rows:
            rows = f"SELECT _delivery_id, _source_row FROM {self.inputs.workspace.relation(also)}"
            picked.append(
                f"SELECT * FROM ({self._live}) LEFT SEMI JOIN ({rows}) USING (_delivery_id, _source_row)"
            )
        columns = self.keys or ROW
        query = " UNION ALL ".join(f"SELECT {names(columns)} FROM ({self._shaped(rows)})" for rows in picked)
        return Keys(
            query,
            columns,
            sum(self.tracker.deliveries[key].rows for key in deliveries) + (also.rows if also else 0),
        )

    def presence(self) -> str:
        """Each key with the snapshots that hold it. A key whose row was quarantined is not absent."""
        keys = f"SELECT {names(self.keys)}, _rank"
        parts = [f"{keys} FROM ({self.query}) WHERE _disposition <> 'filtered'"]
        workspace = self.inputs.workspace
        aside = workspace.quarantine(self.silver.source).snapshot()
        if aside and any(delivery.entry.rows_quarantined for delivery in self.tracker.live):
            typed = f"SELECT {from_json('_values', self.given)} AS _row, * FROM {workspace.relation(aside)}"
            shaped = self._shaped(f"SELECT _row.*, {names(LINEAGE)} FROM ({typed})")
            parts.append(f"{keys} FROM ({self._timed(shaped)})")
        complete = " AND ".join(f"{quote(name)} IS NOT NULL" for name in (*self.keys, "_rank"))
        return f"SELECT DISTINCT * FROM ({' UNION ALL '.join(parts)}) WHERE {complete}"

    def snapshot_time(self, rank: str) -> str:
        return f"element_at(array({', '.join(map(constant, self.snapshots))}), {rank})"

    @property
    def order(self) -> list[str]:
        """The columns of `placed` that order a key's events."""
        spells = ["_spell", "_present"] if self.has_spells else []
        return [*spells, *self.sequence]

    def placed(self, events: str) -> str:
        """Adds `_at`, the time on the SCD2 axis. `_present` is false on a row that marks a key's absence."""
        first, keys = quote(self.sequence[0]), names(self.keys)
        if not self.has_spells:
            return f"SELECT *, {first} AS _at FROM ({events})"
        # A key can come back with an old sequence value. It is back as of that snapshot, not earlier.
        absences = f"count_if(NOT _present) OVER (PARTITION BY {keys} ORDER BY _rank)"
        spells = f"SELECT *, {absences} AS _spell FROM ({events})"
        if not self.is_history:
            return f"SELECT *, 0 AS _at FROM ({spells})"
        if self.time_type not in ("date", "timestamp"):
            raise DataError(
                f"A snapshot deletes at a time, but {first} is {self.time_type}.",
                "Declare it as a date or timestamp.",
            )
        since = f"min(if(_present, _time, NULL)) OVER (PARTITION BY {keys}, _spell)"
        own = f"""CASE WHEN NOT _present THEN CAST(_time AS {self.time_type}) WHEN _spell = 0 THEN {first}
            ELSE greatest({first}, CAST({since} AS {self.time_type})) END"""
        return f"""SELECT *, max(_own) OVER (PARTITION BY {keys} ORDER BY {names(self.order)}) AS _at
            FROM (SELECT *, {own} AS _own FROM ({spells}))"""

    @property
    def has_spells(self) -> bool:
        return len(self.snapshots) > 1 and bool(self.target.sequence_by)

    @cached_property
    def _live(self) -> str:
        return self.inputs.rows(self.silver.source.name)

    def _shaped(self, rows: str) -> str:
        """A renamed column stays visible under its old name, so that users' SQL may use either."""
        query = f"""SELECT {self._typed.select}, {names(LINEAGE)}, {self._typed.reasons} AS _reasons,
            {as_json(self.given)} AS _raw FROM ({rows})"""
        new = {name: self.silver.renamed(name) for name in self._typed.types}
        taken = {name.lower() for name in (*new.values(), *self.target.derived)}
        select = [f"{quote(old)} AS {quote(name)}" for old, name in new.items()]
        select += [quote(old) for old in new if old.lower() not in taken]
        steps = [f"{', '.join(select)}, {names(LINEAGE)}, _reasons, _raw"]
        condition = self.target.filter or "true"
        wanted = f"*, coalesce({enclose(condition)}, false) AS _wanted"
        if expressions.column_names(condition) & set(map(str.lower, self.target.derived)):
            steps += [
                *(f"*, {enclose(sql)} AS {quote(name)}" for name, sql in self.target.derived.items()),
                wanted,
            ]
        else:
            # The filter may be what keeps an expression from dividing by zero.
            steps += [
                wanted,
                *(
                    f"*, if(_wanted, {enclose(sql)}, NULL) AS {quote(name)}"
                    for name, sql in self.target.derived.items()
                ),
            ]
        for step in (*steps, "*, if(_wanted OR size(_reasons) > 0, _delivery_id, NULL) AS _batch"):
            query = f"SELECT {step} FROM ({query})"
        return query

    def _timed(self, rows: str) -> str:
        if not self.keys or (self.target.sequence_by and len(self.snapshots) < 2):
            return rows
        if not self.deliveries:
            return f"SELECT *, CAST(NULL AS {self.time_type}) AS _time, 0 AS _rank FROM ({rows})"
        ranks = {time: rank for rank, time in enumerate(self.snapshots, 1)}
        feed = ", ".join(
            f"({literal(key)}, {constant(t)}, {ranks.get(t, 0)})" for key, t in self.deliveries.items()
        )
        return f"""SELECT /*+ BROADCAST(feed) */ * FROM ({rows})
            LEFT JOIN (VALUES {feed}) feed(_delivery_id, _time, _rank) USING (_delivery_id)"""
