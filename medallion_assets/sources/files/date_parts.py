"""The arithmetic on a date's parts, a whole column at a time: year, month, day, time of day and offset."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from medallion_assets.contracts.date_patterns import MONTHS
from medallion_assets.sources.files.arrays import Integers, Mask, as_mask, present
from medallion_assets.sources.files.zones import SECOND

# The text of each named group of a date's regex. A part is empty where a value leaves it out.
Parts = dict[str, pa.Array]

_OFFSET = re.compile(r"(?P<sign>[+-])(?P<hours>\d\d):?(?P<minutes>\d\d)?")
_MAX_OFFSET_MINUTES = 18 * 60
_IMPOSSIBLE_OFFSET_MINUTES = 24 * 60
# With no `two_digit_year_start`, this only serves to tell whether a value is a date at all.
_TRIAL_YEAR_START = 2000


def has_short_year(parts: Parts) -> Mask:
    """True where the year has two digits."""
    return as_mask(pc.equal(pc.binary_length(parts["year"]), 2))


def epoch_days(parts: Parts, year_start: int | None) -> tuple[Integers, Mask]:
    """The days since 1970-01-01, and which of the dates exist."""
    year = _part(parts, "year")
    start = year_start or _TRIAL_YEAR_START
    year = np.where(has_short_year(parts), start + (year - start) % 100, year)

    # MONTHS holds every spelling of a month, as a number or as a name.
    spelling_indices = pc.index_in(pc.ascii_lower(parts["month"]), pa.array(list(MONTHS)))
    month = np.array(list(MONTHS.values()))[spelling_indices.fill_null(0).to_numpy()]
    epoch_months = (year - 1970) * 12 + month - 1
    month_start = _first_day(epoch_months)
    month_length = _first_day(epoch_months + 1) - month_start

    day = _part(parts, "day", default=1)
    exists = present(spelling_indices) & (day >= 1) & (day <= month_length)
    return month_start + day - 1, exists


def time_of_day(parts: Parts) -> tuple[Integers, Mask]:
    """The microseconds since midnight, and which of the times are valid and no finer than that."""
    hour = _part(parts, "hour")
    minute = _part(parts, "minute")
    second = _part(parts, "second")
    nanos = np.zeros_like(hour)
    if "fraction" in parts:
        nanos = _integers(pc.utf8_rpad(parts["fraction"], 9, "0"), default=0)
    valid = (hour < 24) & (minute < 60) & (second < 60) & (nanos % 1000 == 0)

    if "half" in parts:
        half = pc.ascii_lower(parts["half"])
        is_pm = as_mask(pc.equal(half, "pm"))
        is_twelve_hour = is_pm | as_mask(pc.equal(half, "am"))
        valid &= ~is_twelve_hour | ((hour >= 1) & (hour <= 12))
        hour = np.where(is_twelve_hour, hour % 12 + np.where(is_pm, 12, 0), hour)

    seconds = (hour * 60 + minute) * 60 + second
    return seconds * SECOND + nanos // 1000, valid


def utc_offsets(parts: Parts) -> tuple[Integers, Mask, Mask]:
    """Each value's offset in microseconds, whether it states one, and whether that is a possible one."""
    text = parts.get("offset", pa.repeat("", len(parts["year"])))
    # A column holds few distinct offsets, so Python parses each once.
    encoded = text.fill_null("").dictionary_encode()
    indices = encoded.indices.to_numpy()
    distinct_minutes = np.array([_offset_minutes(offset) for offset in encoded.dictionary.to_pylist()])
    minutes = distinct_minutes[indices]
    is_stated = as_mask(pc.not_equal(encoded.dictionary, ""))[indices]
    return minutes * 60 * SECOND, is_stated, abs(minutes) <= _MAX_OFFSET_MINUTES


def _offset_minutes(offset: str) -> int:
    match = _OFFSET.search(offset)
    if not match:
        return 0  # No offset, or a name for UTC such as `Z`.
    minutes = int(match["minutes"] or 0)
    total = int(match["hours"]) * 60 + minutes
    if minutes >= 60:
        total = _IMPOSSIBLE_OFFSET_MINUTES
    return -total if match["sign"] == "-" else total


def _first_day(epoch_months: Integers) -> Integers:
    """The first day of each month. Both are counted from January 1970."""
    return epoch_months.astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)


def _part(parts: Parts, name: str, default: int = 0) -> Integers:
    if name not in parts:
        return np.full(len(parts["year"]), default)
    return _integers(parts[name], default)


def _integers(digits: pa.Array, default: int) -> Integers:
    filled = pc.if_else(pc.equal(digits, ""), str(default), digits)
    return np.asarray(filled.cast(pa.int64()).fill_null(default))
