"""Some of a dataset's events, on which the writer and the controls can work as if there were no others."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from medallion_assets.contracts.sql.quoting import among
from medallion_assets.lakehouse.deliveries import TrackerState
from medallion_assets.semantics.events import Events
from medallion_assets.semantics.key_sets import Keys
from medallion_assets.semantics.snapshot_order import DeliveredSnapshot
from resources.engine import Engine


class FeedState(NamedTuple):
    """Deliveries as they stood at one time, with the snapshots that they make."""

    tracker: TrackerState
    snapshots: Sequence[DeliveredSnapshot]

    @property
    def live(self) -> frozenset[str]:
        return frozenset(delivery.id for delivery in self.tracker.live)


class PickedRows(NamedTuple):
    """Queries for some rows of `Events.judged_in`, and for those of `quarantined_in` that go with them."""

    judged: str
    set_aside: str | None

    def narrowed(self, keys: Keys, join: str = "SEMI") -> "PickedRows":
        return self._each(lambda rows: keys.narrow(rows, join))

    def kept_by(self, engine: Engine) -> "PickedRows":
        return self._each(engine.kept)

    def of(self, feed: FeedState) -> "PickedRows":
        return self._each(lambda rows: f"SELECT * FROM ({rows}) WHERE {among('_delivery_id', feed.live)}")

    def _each(self, change: Callable[[str], str]) -> "PickedRows":
        return PickedRows(change(self.judged), change(self.set_aside) if self.set_aside else None)


class EventSubset(Events):
    """The events of `feed` that are among `picked`."""

    def __init__(self, whole: Events, feed: FeedState, picked: PickedRows) -> None:
        # What the definition says is the same, and some of it took a query to find out.
        vars(self).update(vars(whole), columns=whole.columns)
        for of_all_rows in ("query", "deliveries"):
            vars(self).pop(of_all_rows, None)
        self.whole = whole
        self.tracker = feed.tracker
        self.snapshots = list(feed.snapshots)
        self.judged, self._set_aside = picked.of(feed)

    def quarantined_before_bronze(self) -> str | None:
        return self._set_aside


class BeforeAndAfter(NamedTuple):
    """The same part of a feed, on both sides of a change."""

    before: Events
    after: Events
