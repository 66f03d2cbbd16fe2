"""`ops.tracker`: a row for each thing that happened to a delivery."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from typing import Literal

import pyarrow.compute as pc

from resources.ops.ops_table import Entry, OpsTable

DeliveryStatus = Literal[
    "loaded", "rejected", "held", "repeat", "replaced", "withdrawn", "replayed", "dismissed"
]


# The key of a stored Bronze measurement hashes the `repr` of these, so a change has Bronze measured again.
@dataclass(frozen=True, kw_only=True)
class TrackerEntry(Entry):
    """What happened to a delivery. With a `load`, it counts once Bronze has committed that number."""

    status: DeliveryStatus
    file: str
    sha256: str
    business_date: date | None = None
    delivery_id: str | None = None
    load: int | None = None
    rows_read: int = 0
    rows_loaded: int = 0
    rows_quarantined: int = 0
    rows_skipped: int = 0
    reason: str = ""
    definition: str = ""
    receipt: str = "{}"

    def __str__(self) -> str:
        return _text_of(self)


@lru_cache(maxsize=65536)
def _text_of(entry: TrackerEntry) -> str:
    """That key is worked out several times in a command."""
    return repr(entry)


class TrackerStore(OpsTable[TrackerEntry]):
    """Keeps each dataset's entries in the order in which they were recorded."""

    entry_type = TrackerEntry

    def record(self, entries: Sequence[TrackerEntry]) -> None:
        """Appends entries of one dataset. Their times keep increasing, even if the clock does not."""
        if entries:
            self._append_in_order(entries)

    def after_load(self, dataset: str, load: int) -> list[TrackerEntry]:
        """The entries that belong to later loads than this one."""
        return [entry for entry in self.of(dataset) if (entry.load or 0) > load]

    def discard_after_load(self, dataset: str, load: int) -> None:
        """Removes the entries of later loads, which Bronze never committed."""
        self._remove((pc.field("dataset") == dataset) & (pc.field("load") > load))
