"""Dates and timestamps from text. Nothing here depends on the machine's zone or locale."""

import re
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from medallion_assets.contracts.date_patterns import MONTH_NAME, MONTHS, OFFSET, regex_of
from medallion_assets.sources.files.batches import Integers, Mask, as_mask, present
from medallion_assets.sources.files.zones import DAY, SECOND, to_utc

ORDERS = ("day_first", "month_first")
TIMESTAMP = pa.timestamp("us", "UTC")

_TIME = (
    "(?:(?:t|,? +)(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})"
    "(?::(?P<second>[0-9]{2})(?:[.,](?P<fraction>[0-9]{1,9}))?)?"
    f"(?:[ \u202f]?(?P<half>[ap]m))?(?: ?(?P<offset>{OFFSET}))?)?"
)
_YEAR, _DAY = "(?P<year>[0-9]{4}|[0-9]{2})", "(?P<day>[0-9]{1,2})"
_EITHER_ORDER = f"{_DAY}[-./] ?(?P<month>[0-9]{{1,2}})[-./] ?{_YEAR}{_TIME}"
_SHAPES = (
    f"(?P<year>[0-9]{{4}})[-./](?P<month>[0-9]{{1,2}}|{MONTH_NAME})[-./]{_DAY}{_TIME}",
    _EITHER_ORDER,
    f"(?P<year>(?:19|20|99)[0-9]{{2}}|0001)(?P<month>[0-9]{{2}})(?P<day>[0-9]{{2}}){_TIME}",
    f"{_DAY}[-./]? ?(?P<month>{MONTH_NAME})[-./,]? ?{_YEAR}{_TIME}",
    f"(?P<month>{MONTH_NAME})[.]? {_DAY},? {_YEAR}{_TIME}",
)
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?P<time>[T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?(?P<offset>Z|[+-]\d\d:\d\d)?)?")
_FIRST, _END = (int(np.datetime64(day, "us").astype(np.int64)) for day in ("0001-01-01", "10000-01-01"))

Parts = dict[str, pa.Array]


@dataclass(frozen=True)
class DateRules:
    target: pa.DataType
    format: str | None
    timezone: str
    year_start: int | None


@dataclass(frozen=True)
class Dates:
    readings: dict[str, pa.Array]
    """The values under each order of day and month, with NULL for what is then no date."""
    short_years: Mask
    """Dates that can't be read for want of `two_digit_year_start`."""


def date_readings(text: pa.Array, rules: DateRules, orders: tuple[str, ...]) -> Dates:
    if (values := _cast_iso(text, rules)) is not None:
        return Dates(dict.fromkeys(orders, values), np.zeros(len(text), dtype=bool))
    # A file of any length holds few distinct dates.
    encoded = text.dictionary_encode()
    distinct = encoded.dictionary
    readings = dict.fromkeys(orders, pa.nulls(len(distinct), rules.target))
    matched, short_years = np.zeros((2, len(distinct)), dtype=bool)
    for shape in (regex_of(rules.format),) if rules.format else _SHAPES:
        if matched.all():
            break
        found = pc.extract_regex(distinct, f"(?i)^(?:{shape})$")
        if found.null_count == len(found):
            continue
        matched |= present(found)
        parts = dict(zip(found.type.names, found.flatten(), strict=True))
        short = as_mask(pc.equal(pc.binary_length(parts["year"]), 2))
        for order, values in _in_each_order(parts, shape == _EITHER_ORDER, rules, orders).items():
            if rules.year_start is None and short.any():
                short_years |= short & present(values)
                values = pc.if_else(short, pa.scalar(None, rules.target), values)
            readings[order] = pc.coalesce(readings[order], values)
    return Dates(
        {order: values.take(encoded.indices) for order, values in readings.items()},
        as_mask(pa.array(short_years).take(encoded.indices)),
    )


def _cast_iso(text: pa.Array, rules: DateRules) -> pa.Array | None:
    """Arrow's cast is many times faster, and takes a column only if all of it is ISO 8601."""
    first = text[pc.index(text.is_valid(), True).as_py()].as_py() if text.null_count < len(text) else None
    if not (match := _ISO.fullmatch(first or "")):
        return None
    if rules.format and not (
        rules.format.startswith("yyyy-MM-dd")
        and "h" not in rules.format
        and pc.match_substring_regex(text, f"(?i)^(?:{regex_of(rules.format)})$").false_count == 0
    ):
        return None
    with suppress(pa.ArrowInvalid):
        stamps = text.cast(TIMESTAMP if match["offset"] and rules.target == TIMESTAMP else pa.timestamp("us"))
        micros = stamps.cast(pa.int64()).fill_null(0).to_numpy()
        valid = present(stamps)
        return _finish(micros, valid, valid & bool(match["offset"]), rules)
    return None


def _in_each_order(
    parts: Parts, either: bool, rules: DateRules, orders: tuple[str, ...]
) -> dict[str, pa.Array]:
    if not either:
        return dict.fromkeys(orders, _assemble(parts, rules))
    swapped = parts | {"day": parts["month"], "month": parts["day"]}
    return {order: _assemble(parts if order == "day_first" else swapped, rules) for order in orders}


def _assemble(parts: Parts, rules: DateRules) -> pa.Array:
    days, is_day = _days(parts, rules.year_start)
    time, is_time = _time_of_day(parts)
    offset, has_offset, is_offset = _offsets(parts)
    micros = days * DAY + time - (offset if rules.target == TIMESTAMP else 0)
    return _finish(micros, is_day & is_time & is_offset, has_offset, rules)


def _finish(micros: Integers, valid: Mask, in_utc: Mask, rules: DateRules) -> pa.Array:
    valid = valid & (micros >= _FIRST) & (micros < _END)
    if rules.target != TIMESTAMP:
        return pa.array((micros // DAY).astype(np.int32), mask=~valid | (micros % DAY != 0)).cast(
            rules.target
        )
    local = valid & ~in_utc
    if rules.timezone != "UTC" and local.any():
        micros = micros.copy()
        micros[local], valid[local] = to_utc(micros[local], rules.timezone)
        valid &= (micros >= _FIRST) & (micros < _END)
    return pa.array(micros, mask=~valid).cast(TIMESTAMP)


def _number(parts: Parts, name: str, default: int = 0) -> Integers:
    if name not in parts:
        return np.full(len(parts["year"]), default)
    digits = pc.if_else(pc.equal(parts[name], ""), str(default), parts[name])
    return np.asarray(digits.cast(pa.int64()).fill_null(default))


def _days(parts: Parts, year_start: int | None) -> tuple[Integers, Mask]:
    year, day = _number(parts, "year"), _number(parts, "day", default=1)
    start = year_start or 2000
    year = np.where(as_mask(pc.equal(pc.binary_length(parts["year"]), 2)), start + (year - start) % 100, year)
    spelling = pc.index_in(pc.ascii_lower(parts["month"]), pa.array(list(MONTHS)))
    month = np.array(list(MONTHS.values()))[spelling.fill_null(0).to_numpy()]
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    first, following = (each.astype("datetime64[D]").astype(np.int64) for each in (months, months + 1))
    return first + day - 1, present(spelling) & (day >= 1) & (day <= following - first)


def _time_of_day(parts: Parts) -> tuple[Integers, Mask]:
    hour, minute, second = (_number(parts, name) for name in ("hour", "minute", "second"))
    nanos = np.zeros_like(hour)
    if "fraction" in parts:
        nanos = _number({"fraction": pc.utf8_rpad(parts["fraction"], 9, "0")}, "fraction")
    valid = (hour < 24) & (minute < 60) & (second < 60) & (nanos % 1000 == 0)
    if "half" in parts:
        am, pm = (as_mask(pc.equal(pc.ascii_lower(parts["half"]), half)) for half in ("am", "pm"))
        valid &= ~(am | pm) | ((hour >= 1) & (hour <= 12))
        hour = np.where(am | pm, hour % 12 + 12 * pm, hour)
    return ((hour * 60 + minute) * 60 + second) * SECOND + nanos // 1000, valid


def _offsets(parts: Parts) -> tuple[Integers, Mask, Mask]:
    """Each value's offset, whether it states one, and whether that is a possible one."""
    stated = parts.get("offset", pa.repeat("", len(parts["year"]))).fill_null("").dictionary_encode()
    minutes = np.array([_minutes(text) for text in stated.dictionary.to_pylist()])[stated.indices.to_numpy()]
    given = as_mask(pc.not_equal(stated.dictionary, ""))[stated.indices.to_numpy()]
    return minutes * 60 * SECOND, given, abs(minutes) <= 18 * 60


def _minutes(offset: str) -> int:
    if not (match := re.search(r"([+-])(\d\d):?(\d\d)?", offset)):
        return 0
    hours, minutes = int(match[2]), int(match[3] or 0)
    return (hours * 60 + minutes if minutes < 60 else 24 * 60) * (-1 if match[1] == "-" else 1)
