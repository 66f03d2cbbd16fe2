"""Wall-clock times as instants.

Arrow's kernel for this needs the machine's zone files and knows no summer time after 2037, so `zoneinfo` is
asked instead: once a day, and for each value only on the days when clocks change.
"""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from medallion_assets.sources.files.arrays import Integers, Mask

# In microseconds.
SECOND = 1_000_000
DAY = 86_400 * SECOND

_MICROSECOND = timedelta(microseconds=1)


def to_utc(local: Integers, timezone: str, repeated: str | None = None) -> tuple[Integers, Mask]:
    """The instants in microseconds, and which are certain: not skipped or repeated by a change of clocks.

    With `repeated`, a repeated time is its `earlier` or `later` instant.
    """
    zone = ZoneInfo(timezone)
    days, day_indices = np.unique(local // DAY, return_inverse=True)
    at_start = _offsets(days * DAY, zone)
    at_end = _offsets((days + 1) * DAY - 1, zone)
    day_offsets = np.hstack([at_start, at_end])
    is_steady_day = (day_offsets == day_offsets[:, :1]).all(axis=1)
    offsets = day_offsets[day_indices, 0]
    certain = is_steady_day[day_indices]

    on_changing_day = ~certain
    if on_changing_day.any():
        seconds, second_indices = np.unique(local[on_changing_day] // SECOND, return_inverse=True)
        before_change, after_change = _offsets(seconds * SECOND, zone)[second_indices].T
        offsets[on_changing_day] = after_change if repeated == "later" else before_change
        is_chosen = (before_change > after_change) & (repeated is not None)
        certain[on_changing_day] = (before_change == after_change) | is_chosen
    return local - offsets, certain


def _offsets(local: Integers, zone: ZoneInfo) -> Integers:
    """For each time, its offset by the rule before a change of clocks and by the rule after it."""
    epoch = datetime(1970, 1, 1, tzinfo=zone)
    pairs = []
    for micros in local.tolist():
        time = epoch + micros * _MICROSECOND
        pairs.append([_offset(time), _offset(time.replace(fold=1))])
    return np.array(pairs)


def _offset(time: datetime) -> int:
    return (time.utcoffset() or timedelta()) // _MICROSECOND
