"""The snapshots that have come, gone or changed, together with the one before and the one after them.

A snapshot says all about every key. So what lies between two unchanged snapshots can be worked out from
those alone, but for the keys that are `unsettled`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from medallion_assets.contracts.sql.quoting import among, any_of, constant, literal, names, quote
from medallion_assets.lakehouse.checksums import row_hash
from medallion_assets.semantics.event_subsets import BeforeAndAfter, EventSubset, FeedState, PickedRows
from medallion_assets.semantics.events import Events
from medallion_assets.semantics.key_sets import Keys
from medallion_assets.semantics.snapshot_order import DeliveredSnapshot
from resources.engine import rows


@dataclass(frozen=True)
class SnapshotWindow:
    """`earlier` and `later` are the snapshots on each side that are as they were, in order."""

    whole: Events
    earlier: Sequence[DeliveredSnapshot]
    later: Sequence[DeliveredSnapshot]
    before: FeedState
    after: FeedState
    """These two hold the last of `earlier`, the first of `later`, and all between them."""

    def events(self, keys: Keys | None = None, without: Keys | None = None) -> BeforeAndAfter:
        """Those that have one of `keys` and none of `without`. None sets no limit."""
        picked = self._rows
        if keys:
            picked = picked.narrowed(keys)
        if without:
            picked = picked.narrowed(without, "ANTI")
        if keys or without:
            picked = picked.kept_by(self.whole.engine)
        before = EventSubset(self.whole, self.before, picked)
        return BeforeAndAfter(before, EventSubset(self.whole, self.after, picked))

    @property
    def changed(self) -> Keys | None:
        """The keys whose rows may have changed. The others only repeat what the snapshot before said."""
        return self._marked_keys["_changes"]

    @property
    def unsettled(self) -> Keys | None:
        """The keys whose rows depend on events outside the window."""
        return self._marked_keys["_unsettled"]

    @property
    def is_at_the_end(self) -> bool:
        """Whether snapshots have only been added, after all the others."""
        return bool(self.earlier) and not self.later and len(self.before.snapshots) == 1

    @cached_property
    def _rows(self) -> PickedRows:
        judged = self.whole.judged_in(self.before.live | self.after.live)
        set_aside = self.whole.quarantined_in([*self.before.tracker.live, *self.after.tracker.live])
        return PickedRows(judged, set_aside).kept_by(self.whole.engine)

    @cached_property
    def _marked_keys(self) -> dict[str, Keys | None]:
        events = self.whole
        keys = names(events.keys)
        per_key = f"""SELECT {keys}, {self._changes} AS _changes, {self._is_unsettled} AS _unsettled
            FROM ({self._per_key_and_snapshot}) GROUP BY {keys}"""
        of_note = events.engine.kept(f"SELECT * FROM ({per_key}) WHERE _changes OR _unsettled")
        query = f"SELECT count_if(_changes) AS _changes, count_if(_unsettled) AS _unsettled FROM ({of_note})"
        marked: dict[str, Keys | None] = {}
        for mark, count in rows(events.engine.sql(query))[0].items():
            found = Keys(f"SELECT {keys} FROM ({of_note}) WHERE {mark}", events.typed(events.keys), count)
            marked[mark] = found if count else None
        return marked

    @property
    def _per_key_and_snapshot(self) -> str:
        """What each snapshot says of each key that it holds. Retired deliveries have no `_rank`."""
        events = self.whole
        keys = names(events.keys)
        stated = quote(events.sequence[0]) if events.target.sequence_by else "NULL"
        held = f"""SELECT {keys}, _delivery_id, {row_hash(events.columns)} AS _hash, {stated} AS _stated,
            _disposition = 'quarantined' AS _is_bad
            FROM ({self._rows.judged}) WHERE _disposition <> 'filtered'"""
        if set_aside := self._rows.set_aside:
            held += f" UNION ALL SELECT {keys}, _delivery_id, NULL, NULL, true FROM ({set_aside})"
        ranks = ", ".join(
            f"{literal(delivery)}, {rank}"
            for rank, snapshot in enumerate(self.after.snapshots, 1)
            for delivery in sorted(snapshot.deliveries)
        )
        # One shuffle by key serves all that follows.
        ranked = f"SELECT *, try_element_at(map({ranks}), _delivery_id) AS _rank FROM ({held})"
        grouped = f"""SELECT {keys}, _rank, min(_hash) AS _hash, min(_stated) AS _stated,
                _rank IS NOT NULL AND (bool_or(_is_bad) OR min(_hash) <> max(_hash)) AS _is_bad
            FROM ({ranked} DISTRIBUTE BY {keys}) GROUP BY {keys}, _rank"""
        if not self._can_place_new_rows:
            return grouped
        known = f"max(if(_rank = 1, _hash, NULL)) OVER (PARTITION BY {keys})"
        tied = f"OVER (PARTITION BY {keys}, _stated)"
        horizon = f"greatest(_newest, {self._time_of('1')})" if events.is_history else "_newest"
        return f"""SELECT *, NOT _hash <=> {known} AS _is_new, {horizon} AS _horizon,
                min(_hash) {tied} <> max(_hash) {tied} AS _is_tied
            FROM ({grouped}) LEFT JOIN ({self._newest_stated}) USING ({keys})"""

    @property
    def _changes(self) -> str:
        """An aggregate over `_per_key_and_snapshot`."""
        if not self._repeats_change_nothing:
            return "true"
        return f"count(*) < {len(self.after.snapshots)} OR min(_hash) <> max(_hash)"

    @property
    def _repeats_change_nothing(self) -> bool:
        """Whether a key that has one and the same row throughout the window is sure to stay as it is."""
        if not self.earlier or not set(self.before.snapshots) <= set(self.after.snapshots):
            return False
        if not self.whole.target.sequence_by:
            return True
        # Of equal events with a sequence, the first by file name gives the row's lineage.
        order = {each.id: (each.file, each.id) for each in self.after.tracker.live}
        added = self.after.live - self.before.live
        return all(order[old] < order[new] for old in self.earlier[-1].deliveries for new in added)

    @property
    def _is_unsettled(self) -> str:
        """An aggregate over `_per_key_and_snapshot`."""
        events = self.whole
        is_known = "count_if(_rank = 1) > 0" if self.earlier else "false"
        # A snapshot whose row does not count leaves the key as some snapshot further away had it.
        causes = ["bool_or(_is_bad)"]
        if events.beginning:
            causes.append(f"NOT {is_known}")  # Whether the key is new, or is back.
        if events.target.sequence_by:
            causes += self._sequence_causes(is_known)
        return f"coalesce({any_of(causes)}, false)"

    @property
    def _can_place_new_rows(self) -> bool:
        return len(self.whole.target.sequence_by) == 1 and self.is_at_the_end

    def _sequence_causes(self, is_known: str) -> list[str]:
        """With `sequence_by`, a row takes its place at the end only if it is newer than all before it."""
        if not self._can_place_new_rows:
            return [f"({self._changes})"]
        causes = ["bool_or(_is_new AND _stated <= _horizon)", "bool_or(_is_tied)"]
        # Where a key's sequence once went backwards, its last snapshot does not show its last event.
        causes.append(f"(({self._changes}) AND bool_or(_rank = 1 AND _stated < _newest))")
        if self.whole.is_history:
            # A key that is back holds from its return at the earliest, and a new one from its own time.
            causes.append(f"(NOT {is_known} AND min(_stated) < {self._time_of('min(_rank)')})")
            # Time never runs backwards, so a key may go missing later than its snapshot was taken.
            goes_missing = f"count(*) < {len(self.after.snapshots)}"
            causes.append(f"({goes_missing} AND {self._time_of('2')} <= max(_horizon))")
        return causes

    @property
    def _newest_stated(self) -> str:
        """A query for each key's highest sequence value before the new snapshots."""
        events = self.whole
        keys = names(events.keys)
        is_old = f"NOT {among('_delivery_id', self.after.live - self.before.live)}"
        return f"""SELECT {keys}, max({quote(events.sequence[0])}) AS _newest FROM ({events.judged})
            WHERE {is_old} GROUP BY {keys}"""

    def _time_of(self, rank: str) -> str:
        times = ", ".join(constant(snapshot.time) for snapshot in self.after.snapshots)
        return f"CAST(element_at(array({times}), {rank}) AS {self.whole.time_type})"


def window_around(events: Events, before: FeedState, after: FeedState) -> SnapshotWindow | None:
    """None where a window would save nothing, or can't tell."""
    if not all(_held_by(feed.snapshots) == feed.live for feed in (before, after)):
        return None  # A delivery lacks its business date.
    data_columns = {name.lower() for name in events.columns}
    if events.target.sequence_by and not {name.lower() for name in events.sequence} <= data_columns:
        return None  # Equal rows would then not be equal events.
    earlier = _shared_start(before.snapshots, after.snapshots)
    later = _shared_start(before.snapshots[len(earlier) :][::-1], after.snapshots[len(earlier) :][::-1])[::-1]
    outside = {*earlier[:-1], *later[1:]}
    if not outside:
        return None

    def inside(feed: FeedState) -> FeedState:
        snapshots = [snapshot for snapshot in feed.snapshots if snapshot not in outside]
        return FeedState(feed.tracker.only(_held_by(snapshots)), snapshots)

    return SnapshotWindow(events, earlier, later, inside(before), inside(after))


def _held_by(snapshots: Sequence[DeliveredSnapshot]) -> set[str]:
    return {delivery for snapshot in snapshots for delivery in snapshot.deliveries}


def _shared_start(
    one: Sequence[DeliveredSnapshot], other: Sequence[DeliveredSnapshot]
) -> Sequence[DeliveredSnapshot]:
    length = 0
    while length < min(len(one), len(other)) and one[length] == other[length]:
        length += 1
    return one[:length]
