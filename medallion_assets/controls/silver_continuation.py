"""How a measurement of Silver goes on from the last one, so that its cost follows the change."""

from typing import NamedTuple

from medallion_assets.contracts.base import digest
from medallion_assets.contracts.datasets import data_columns
from medallion_assets.controls.measurement import RunningTotals
from medallion_assets.semantics.events import Events
from medallion_assets.semantics.feed_change import FeedChange, change_since
from resources.errors import DataError


class Continued(NamedTuple):
    earlier: RunningTotals
    change: FeedChange
    """What the feed has gained and lost since."""


def currencies_mark(events: Events) -> str:
    """Bronze can name a currency column with no change to Silver's definition, so the totals record it."""
    return f"_currencies {digest(events.currencies)}"


def continued_from(events: Events, earlier: RunningTotals | None) -> Continued | None:
    """None if the totals must be worked out from nothing."""
    if earlier is None or currencies_mark(events) not in earlier.totals:
        return None
    change = change_since(events, earlier.pins)
    if change is None:
        return None
    source = events.silver.source.name
    try:
        bronze_before = events.inputs.workspace.pinned(source, earlier.pins[source])
    except DataError:  # It has left the log.
        return None
    if data_columns(bronze_before.columns) != events.bronze_types:
        return None
    return Continued(earlier, change)
