"""Joins the rows that a window of snapshots gives to those that the table holds on both sides of it.

Of a key's stored rows, the *head* holds at the window's first snapshot, and the *tail* at its last. The
window can't tell when the head began, which delivery first said its values, or what became of the tail.
"""

from collections.abc import Sequence

from medallion_assets.contracts.sql.quoting import among, constant, names, quote, same
from medallion_assets.lakehouse.checksums import row_hash
from medallion_assets.pipelines.writers import silver_queries
from medallion_assets.semantics.key_sets import Keys
from medallion_assets.semantics.snapshot_order import DeliveredSnapshot
from medallion_assets.semantics.snapshot_window import SnapshotWindow


class JoinedWindow:
    """For `keys` less `without`, none of which is unsettled. `held` is a query for their stored rows."""

    def __init__(self, window: SnapshotWindow, keys: Keys, without: Keys | None, held: str) -> None:
        self._window = window
        self._events = window.events(keys, without).after
        self._held = held
        self._keys = names(self._events.keys)

    def rows(self) -> str:
        """All their rows. One with no `_delivery_id` has a lineage that only its key's history can tell."""
        inside = silver_queries.table(self._events, self._events_with_lineage(), has_ties=True)
        if self._events.is_history and self._window.earlier:
            inside = self._from_start_of_head(inside)
        if self._window.later:
            inside = self._until_end_of_tail(inside)
        columns = names(self._events.layout)
        outside = f"SELECT {columns} FROM ({self._held}) WHERE {self._lies_outside}"
        return f"SELECT {columns} FROM ({inside}) UNION ALL {outside}"

    def keys_in_doubt(self, rows: str) -> str:
        """The keys that need their whole history after all. `rows` is a query for the result of `rows`."""
        return f"SELECT {self._keys} FROM ({rows}) WHERE _delivery_id IS NULL"

    @property
    def _kept(self) -> str:
        events = self._events
        return (
            f"SELECT *, {row_hash(events.columns)} AS _hash FROM ({events.query}) WHERE _disposition = 'kept'"
        )

    @property
    def _heads(self) -> str:
        """Those whose values were known at the window's first snapshot, with their `_hash` and `_lineage`."""
        events = self._events
        is_head = _names_one_of(self._window.earlier)
        if events.is_history:
            is_head += f" AND {self._holds_at(self._window.earlier[-1])}"
        return f"""SELECT {self._keys}, {row_hash(events.columns)} AS _hash,
            struct({names(events.lineage)}) AS _lineage FROM ({self._held}) WHERE {is_head}"""

    def _events_with_lineage(self) -> str:
        """The first snapshot's events get the lineage of the head that they repeat, and else none."""
        if not self._window.earlier:
            return self._kept
        lineage = self._events.lineage
        taken = ", ".join(f"if(_rank = 1, _lineage.{name}, {name}) AS {name}" for name in map(quote, lineage))
        return f"""SELECT * EXCEPT ({names(lineage)}), {taken}
            FROM ({self._kept}) LEFT JOIN ({self._heads}) USING ({self._keys}, _hash)"""

    def _from_start_of_head(self, inside: str) -> str:
        starts = f"""SELECT {self._keys}, _valid_from AS _start FROM ({self._held})
            WHERE {self._holds_at(self._window.earlier[-1])}"""
        is_first = f"_valid_from = min(_valid_from) OVER (PARTITION BY {self._keys})"
        start = f"coalesce(if({is_first}, _start, NULL), _valid_from)"
        return f"""SELECT * EXCEPT (_valid_from), {start} AS _valid_from
            FROM ({inside}) LEFT JOIN ({starts}) USING ({self._keys})"""

    def _until_end_of_tail(self, inside: str) -> str:
        """A row that is open at the window's end goes on as the tail does, if there is one."""
        events = self._events
        is_tail = self._holds_at(self._window.later[0]) if events.is_history else f"NOT {self._lies_outside}"
        has_moved_on = _names_one_of(self._window.later[1:])
        tails = f"SELECT *, {has_moved_on} AS _has_moved_on FROM ({self._held}) WHERE {is_tail}"
        values = {name: f"if(_has_moved_on, tail.{quote(name)}, own.{quote(name)})" for name in events.layout}
        if events.is_history:
            values["_valid_from"] = "own._valid_from"
            values["_valid_to"] = "tail._valid_to"
            values["_is_current"] = "tail._is_current"
        is_open = "own._is_current" if events.is_history else "true"
        select = ", ".join(
            f"if({is_open}, {sql}, own.{quote(name)}) AS {quote(name)}" for name, sql in values.items()
        )
        return f"""SELECT {select} FROM ({inside}) own
            LEFT JOIN ({tails}) tail ON {same("own", "tail", events.keys)}
            WHERE NOT {is_open} OR _has_moved_on IS NOT NULL"""

    @property
    def _lies_outside(self) -> str:
        """SQL for whether the window has no bearing on a stored row."""
        window = self._window
        if not self._events.is_history:
            return _names_one_of(window.later[1:])
        if window.is_at_the_end:
            return "NOT _is_current"
        ended_before = f"_valid_to <= {constant(window.earlier[-1].time)}" if window.earlier else "false"
        starts_after = f"_valid_from > {constant(window.later[0].time)}" if window.later else "false"
        return f"({ended_before} OR {starts_after})"

    def _holds_at(self, snapshot: DeliveredSnapshot) -> str:
        if self._window.is_at_the_end:
            return "_is_current"
        time = constant(snapshot.time)
        return f"(_valid_from <= {time} AND (_is_current OR _valid_to > {time}))"


def _names_one_of(snapshots: Sequence[DeliveredSnapshot]) -> str:
    """SQL for whether a stored row's lineage names one of these snapshots."""
    return among("_delivery_id", [delivery for snapshot in snapshots for delivery in snapshot.deliveries])
