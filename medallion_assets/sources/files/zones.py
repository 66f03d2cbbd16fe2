"""Wall-clock times as instants.

Arrow's kernel for this needs the machine's zone files and knows no summer time after 2037, so `zoneinfo` is
asked instead: once a day, and for each value only on the days when clocks change.
"""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from medallion_assets.sources.files.batches import Integers, Mask

SECOND = 1_000_000
DAY = 86_400 * SECOND

_MICROSECOND = timedelta(microseconds=1)


def to_utc(local: Integers, timezone: str) -> tuple[Integers, Mask]:
    """The instants in microseconds, and which are certain: not skipped or repeated by a change of clocks."""
    zone = ZoneInfo(timezone)
    days, day_of = np.unique(local // DAY, return_inverse=True)
    around = np.hstack([_offsets(days * DAY, zone), _offsets((days + 1) * DAY - 1, zone)])
    offsets, certain = around[day_of, 0], (around == around[:, :1]).all(axis=1)[day_of]
    if (changing := ~certain).any():
        seconds, second_of = np.unique(local[changing] // SECOND, return_inverse=True)
        earlier, later = _offsets(seconds * SECOND, zone)[second_of].T
        offsets[changing], certain[changing] = earlier, earlier == later
    return local - offsets, certain


def _offsets(local: Integers, zone: ZoneInfo) -> Integers:
    """For each time, its offset by the rule before a change of clocks and by the rule after it."""
    epoch = datetime(1970, 1, 1, tzinfo=zone)
    times = (epoch + micros * _MICROSECOND for micros in local.tolist())
    return np.array(
        [
            [(time.replace(fold=fold).utcoffset() or timedelta()) // _MICROSECOND for fold in (0, 1)]
            for time in times
        ]
    )
