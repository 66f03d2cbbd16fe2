"""Dates and timestamps from text. Nothing here depends on the machine's zone or locale."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from medallion_assets.contracts.date_patterns import MONTH_NAME, OFFSET, regex_of
from medallion_assets.sources.files.arrays import Integers, Mask, as_mask, present
from medallion_assets.sources.files.date_parts import (
    Parts,
    epoch_days,
    has_short_year,
    time_of_day,
    utc_offsets,
)
from medallion_assets.sources.files.zones import DAY, to_utc

ORDERS = ("day_first", "month_first")
TIMESTAMP = pa.timestamp("us", "UTC")

_TIME = (
    "(?:(?:t|,? +)(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})"
    "(?::(?P<second>[0-9]{2})(?:[.,](?P<fraction>[0-9]{1,9}))?)?"
    f"(?:[ \u202f]?(?P<half>[ap]m))?(?: ?(?P<offset>{OFFSET}))?)?"
)
_YEAR = "(?P<year>[0-9]{4}|[0-9]{2})"
_DAY = "(?P<day>[0-9]{1,2})"
_EITHER_ORDER = f"{_DAY}[-./] ?(?P<month>[0-9]{{1,2}})[-./] ?{_YEAR}{_TIME}"
# The spellings that need no format.
_SHAPES = (
    # 2026-01-31, 2026/Jan/31
    f"(?P<year>[0-9]{{4}})[-./](?P<month>[0-9]{{1,2}}|{MONTH_NAME})[-./]{_DAY}{_TIME}",
    # 31.01.2026, 1/31/26
    _EITHER_ORDER,
    # 20260131, in the years that a date is likely to have
    f"(?P<year>(?:19|20|99)[0-9]{{2}}|0001)(?P<month>[0-9]{{2}})(?P<day>[0-9]{{2}}){_TIME}",
    # 31 Jan 2026, 31-JAN-26
    f"{_DAY}[-./]? ?(?P<month>{MONTH_NAME})[-./,]? ?{_YEAR}{_TIME}",
    # January 31, 2026
    f"(?P<month>{MONTH_NAME})[.]? {_DAY},? {_YEAR}{_TIME}",
)
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?P<time>[T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?(?P<offset>Z|[+-]\d\d:\d\d)?)?")
_FIRST_MICROS = int(np.datetime64("0001-01-01", "us").astype(np.int64))
_END_MICROS = int(np.datetime64("10000-01-01", "us").astype(np.int64))


@dataclass(frozen=True)
class DateRules:
    """How to read one column. The target is a date or `TIMESTAMP`."""

    target: pa.DataType
    format: str | None
    timezone: str
    year_start: int | None
    repeated_time: str | None = None


@dataclass(frozen=True)
class DateReadings:
    """What a column's text can mean as dates."""

    readings: dict[str, pa.Array]
    """The values under each order of day and month, with NULL for what is then no date."""
    short_years: Mask
    """Dates that can't be read for want of `two_digit_year_start`."""


def date_readings(text: pa.Array, rules: DateRules, orders: tuple[str, ...]) -> DateReadings:
    """Reads the text once for each of these orders of day and month."""
    iso_values = _cast_iso(text, rules)
    if iso_values is not None:
        return DateReadings(dict.fromkeys(orders, iso_values), np.zeros(len(text), dtype=bool))

    # A file of any length holds few distinct dates, so each is parsed once.
    encoded = text.dictionary_encode()
    distinct = _parse(encoded.dictionary, rules, orders)
    readings = {order: values.take(encoded.indices) for order, values in distinct.readings.items()}
    short_years = as_mask(pa.array(distinct.short_years).take(encoded.indices))
    return DateReadings(readings, short_years)


def _parse(text: pa.Array, rules: DateRules, orders: tuple[str, ...]) -> DateReadings:
    """Tries the column's format, or else each of the usual spellings."""
    readings = dict.fromkeys(orders, pa.nulls(len(text), rules.target))
    matched = np.zeros(len(text), dtype=bool)
    short_years = np.zeros(len(text), dtype=bool)
    shapes = (regex_of(rules.format),) if rules.format else _SHAPES
    for shape in shapes:
        if matched.all():
            break
        groups = pc.extract_regex(text, _anchored(shape))
        if groups.null_count == len(groups):
            continue
        matched |= present(groups)
        parts = dict(zip(groups.type.names, groups.flatten(), strict=True))
        is_short = has_short_year(parts)
        for order, values in _in_each_order(parts, shape, rules, orders).items():
            if rules.year_start is None and is_short.any():
                short_years |= is_short & present(values)
                values = pc.if_else(is_short, pa.scalar(None, rules.target), values)
            readings[order] = pc.coalesce(readings[order], values)
    return DateReadings(readings, short_years)


def _anchored(regex: str) -> str:
    """Matches a whole value, in any letter case."""
    return f"(?i)^(?:{regex})$"


def _cast_iso(text: pa.Array, rules: DateRules) -> pa.Array | None:
    """Arrow's cast is many times faster, but takes a column only if all of it is ISO 8601. Else None."""
    if text.null_count == len(text):
        return None
    first_index = pc.index(text.is_valid(), True).as_py()
    first_match = _ISO.fullmatch(text[first_index].as_py())
    if not first_match:
        return None
    if rules.format and not _all_in_iso_format(text, rules.format):
        return None

    # The cast fails unless all values agree with the first in having an offset or none.
    has_offset = bool(first_match["offset"])
    cast_type = pa.timestamp("us")
    if has_offset and rules.target == TIMESTAMP:
        cast_type = TIMESTAMP
    try:
        timestamps = text.cast(cast_type)
        micros = timestamps.cast(pa.int64()).fill_null(0).to_numpy()
        valid = present(timestamps)
        return _to_target(micros, valid, valid & has_offset, rules)
    except pa.ArrowInvalid:
        return None


def _all_in_iso_format(text: pa.Array, date_format: str) -> bool:
    """Whether the format means what ISO 8601 does, and every value keeps to it."""
    is_twelve_hour = "h" in date_format
    if is_twelve_hour or not date_format.startswith("yyyy-MM-dd"):
        return False
    matches = pc.match_substring_regex(text, _anchored(regex_of(date_format)))
    return bool(matches.false_count == 0)


def _in_each_order(
    parts: Parts, shape: str, rules: DateRules, orders: tuple[str, ...]
) -> dict[str, pa.Array]:
    if shape != _EITHER_ORDER:
        return dict.fromkeys(orders, _assemble(parts, rules))
    swapped = parts | {"day": parts["month"], "month": parts["day"]}
    parts_by_order = {"day_first": parts, "month_first": swapped}
    return {order: _assemble(parts_by_order[order], rules) for order in orders}


def _assemble(parts: Parts, rules: DateRules) -> pa.Array:
    days, valid_day = epoch_days(parts, rules.year_start)
    time, valid_time = time_of_day(parts)
    offset, has_offset, valid_offset = utc_offsets(parts)
    micros = days * DAY + time
    # A date stays the day that was written, whatever its offset.
    if rules.target == TIMESTAMP:
        micros -= offset
    return _to_target(micros, valid_day & valid_time & valid_offset, has_offset, rules)


def _to_target(micros: Integers, valid: Mask, in_utc: Mask, rules: DateRules) -> pa.Array:
    """Microseconds since 1970 as dates or timestamps. Those not `in_utc` are in the contract's zone."""
    valid = valid & _in_range(micros)
    if rules.target != TIMESTAMP:
        valid &= micros % DAY == 0
        days = (micros // DAY).astype(np.int32)
        return pa.array(days, mask=~valid).cast(rules.target)

    is_local = valid & ~in_utc
    if rules.timezone != "UTC" and is_local.any():
        instants, certain = to_utc(micros[is_local], rules.timezone, rules.repeated_time)
        micros = micros.copy()  # It may be a read-only view of Arrow's memory.
        micros[is_local] = instants
        valid[is_local] = certain
        valid &= _in_range(micros)
    return pa.array(micros, mask=~valid).cast(TIMESTAMP)


def _in_range(micros: Integers) -> Mask:
    """True within the years 1 to 9999."""
    return (micros >= _FIRST_MICROS) & (micros < _END_MICROS)
