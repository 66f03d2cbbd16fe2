"""What has changed in a feed since an earlier version of Bronze, and which events can tell its effect.

Use it inside `Engine.sharing`, which keeps the events that it picks out of Bronze.
"""

from collections.abc import Mapping
from functools import cached_property

from medallion_assets.contracts.sql.quoting import names
from medallion_assets.lakehouse.deliveries import TrackerState
from medallion_assets.semantics.event_subsets import BeforeAndAfter, EventSubset, FeedState, PickedRows
from medallion_assets.semantics.events import ROW, Events
from medallion_assets.semantics.key_sets import Keys
from medallion_assets.semantics.snapshot_window import SnapshotWindow, window_around
from resources.repository.stamps import Pin


class FeedChange:
    """Each key's rows follow from its own events. So the keys fall into three sets:

    - those in `touched`, which are worked out again from all their events;
    - in a feed of snapshots, the others in `window`, for which the neighbouring snapshots are enough;
    - the rest, which stay as they are.
    """

    def __init__(self, events: Events, before: FeedState, window: SnapshotWindow | None = None) -> None:
        self.events = events
        self.window = window
        self.before = before
        self.after = FeedState(events.tracker, events.snapshots)
        self.added = self.after.live - before.live
        self.retired = before.live - self.after.live
        # Set now, since the writer goes on to replace that table.
        self._quarantine = events.inputs.workspace.quarantine(events.silver).snapshot()

    @property
    def is_empty(self) -> bool:
        return not self.added and not self.retired

    @cached_property
    def touched(self) -> Keys | None:
        """Keys with quarantined rows are always among them, so that that table can be written whole."""
        if self.window:
            keys = self.window.unsettled
        else:
            size = sum(self.events.tracker.deliveries[delivery].rows for delivery in self.added)
            keys = self._keys_of(self.events.judged_in(self.added), size)
        if not self._quarantine or not self._quarantine.rows:
            return keys
        pointers = f"SELECT {names(ROW)} FROM {self.events.inputs.workspace.relation(self._quarantine)}"
        deliveries = set(self._quarantine.arrow(["_delivery_id"])["_delivery_id"].unique().to_pylist())
        pointed_at = f"""SELECT * FROM ({self.events.judged_in(deliveries)})
            LEFT SEMI JOIN ({pointers}) USING ({names(ROW)})"""
        return self._keys_of(self.events.engine.kept(pointed_at), self._quarantine.rows) | keys

    def history(self, keys: Keys) -> BeforeAndAfter:
        """All events of these keys."""
        events = self.events
        deliveries = self.before.live | self.added if self.retired else None
        if keys.types.keys() == set(ROW) and not (self._quarantine and self._quarantine.rows):
            deliveries = self.added  # Each row stands alone, so older files have none of them.
        set_aside = None
        if self.window:
            set_aside = events.quarantined_in([*self.before.tracker.live, *self.after.tracker.live])
        picked = PickedRows(events.judged_of(keys, deliveries), set_aside and keys.narrow(set_aside))
        picked = picked.kept_by(events.engine)
        return BeforeAndAfter(
            EventSubset(events, self.before, picked), EventSubset(events, self.after, picked)
        )

    @cached_property
    def parts(self) -> list[BeforeAndAfter]:
        """Any sum over the keys has changed by as much as its sums over these parts have."""
        if self.is_empty:
            return []
        parts = []
        if self.touched:
            parts.append(self.history(self.touched))
        if self.window:
            parts.append(self.window.events(without=self.touched))
        return parts

    def _keys_of(self, rows: str, size: int) -> Keys:
        events = self.events
        # Where equal rows count once, a row's values stand for its key.
        columns = events.columns if events.counts_overlap_once else events.typed(events.keys or ROW)
        return Keys(f"SELECT {names(columns)} FROM ({rows})", columns, size)


def change_since(events: Events, pins: Mapping[str, Pin]) -> FeedChange | None:
    """None if the rows of any key may have changed."""
    tracker = events.applied(pins)
    if not tracker:
        return None
    if any(pins.get(name) != events.inputs.pins.get(name) for name in events.silver.looks_up):
        return None  # A rule that looks in another table may now judge old rows differently.
    changed = events.tracker.changed_since(tracker.load)
    if not changed:
        return FeedChange(events, FeedState(events.tracker, events.snapshots))
    if events.silver.deletes_absent_keys:
        return _change_of_snapshots(events, tracker, changed)
    if changed & (tracker.deliveries.keys() | events.tracker.retired):
        return None  # A delivery has been retired or replayed.
    return FeedChange(events, FeedState(tracker, []))


def _change_of_snapshots(events: Events, tracker: TrackerState, changed: set[str]) -> FeedChange | None:
    were_live = {delivery.id for delivery in tracker.live}
    are_live = {delivery.id for delivery in events.tracker.live}
    if changed & were_live & are_live:
        return None  # A delivery has been replayed.
    if were_live - are_live and events.target.sequence_by:
        return None
    before = FeedState(tracker, events.snapshots_of(events.times(tracker)))
    window = window_around(events, before, FeedState(events.tracker, events.snapshots))
    return FeedChange(events, before, window) if window else None
