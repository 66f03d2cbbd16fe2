"""Some of a dataset's events, on which the writer and the controls can work as if there were no others."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from medallion_assets.contracts.sql.quoting import among
from medallion_assets.lakehouse.deliveries import TrackerState
from medallion_assets.semantics.events import Events
from medallion_assets.semantics.key_sets import Keys
from medallion_assets.semantics.snapshot_order import DeliveredSnapshot


class Feed(NamedTuple):
    """Deliveries as they stood at one time, with the snapshots that they make."""

    tracker: TrackerState
    snapshots: Sequence[DeliveredSnapshot]

    @property
    def live(self) -> frozenset[str]:
        return frozenset(delivery.id for delivery in self.tracker.live)


class EventSubset(Events):
    """The events of `feed` that have one of `keys` and none of `without`. None sets no limit.

    `source` is a query that has at least those of the rows of `whole.judged_in`.
    """

    def __init__(
        self, whole: Events, feed: Feed, source: str, keys: Keys | None = None, without: Keys | None = None
    ) -> None:
        # What the definition says is the same, and some of it took a query to find out.
        vars(self).update(vars(whole), columns=whole.columns, snapshots=list(feed.snapshots))
        for of_the_rows in ("judged", "query", "deliveries"):
            vars(self).pop(of_the_rows, None)
        self.whole = whole
        self.tracker = feed.tracker
        self._source = f"SELECT * FROM ({source}) WHERE {among('_delivery_id', feed.live)}"
        self._keys = keys
        self._without = without

    @cached_property
    def judged(self) -> str:
        return self._narrow(self._source)

    def quarantined_before_bronze(self) -> str | None:
        set_aside = super().quarantined_before_bronze()
        return self._narrow(set_aside) if set_aside else None

    def _narrow(self, rows: str) -> str:
        if self._keys:
            rows = self._keys.narrow(rows)
        if self._without:
            rows = self._without.narrow(rows, "ANTI")
        return rows


class BeforeAndAfter(NamedTuple):
    """The same part of a feed, on both sides of a change."""

    before: Events
    after: Events
