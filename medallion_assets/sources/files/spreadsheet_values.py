"""A spreadsheet's stored value as text in one fixed spelling, whatever format displays it."""

import math
import re
from datetime import date
from decimal import Decimal
from functools import lru_cache

from medallion_assets.sources.files.batches import CellKind

_DAY_MS = 86_400_000
_EPOCHS = {1900: date(1899, 12, 30).toordinal(), 1904: date(1904, 1, 1).toordinal()}
# The serial of 10000-01-01 in each date system.
_END_SERIALS = {1900: 2_958_466, 1904: 2_957_004}
# The 1900 system counts a 29 February 1900, which never was.
_FALSE_LEAP_DAY = 60
_TYPED_DIGITS = 12
_ESCAPE = re.compile("_x([0-9A-Fa-f]{4})_")


def number_text(number: float) -> tuple[str, int]:
    """The number with no exponent and no binary noise, and its `CellKind`."""
    if not math.isfinite(number):
        return str(number), CellKind.TEXT
    text = repr(number + 0.0)  # Adding zero turns -0.0 into 0.0.
    if len(text) > 16 and abs(number) < 1e13:
        # Binary noise is a run of zeros or nines up to the 15th digit, as in 0.30000000000000004.
        rounded = f"{number:.15g}"
        if float(rounded) == float(f"{number:.13g}"):
            text = rounded
    if "e" in text:
        text = f"{Decimal(text):f}"
    kind = CellKind.NUMBER
    if abs(number) >= 1e15:
        kind = CellKind.LONG_NUMBER
    elif len(text) > _TYPED_DIGITS and float(text) != float(f"{number:.{_TYPED_DIGITS}g}"):
        kind = CellKind.CALCULATED
    return text.removesuffix(".0"), kind


@lru_cache(maxsize=50_000)
def date_text(serial: float, date_system: int, is_duration: bool) -> tuple[str, int]:
    """A serial number as an ISO date, and its `CellKind`. One that is no date stays a number or a time."""
    if not 0 <= serial < _END_SERIALS[date_system]:
        return number_text(serial)
    # Spreadsheets keep time to the millisecond.
    total_millis = round(serial * _DAY_MS)
    days, millis = divmod(total_millis, _DAY_MS)
    # Day 0 marks a time with no date, except that in the 1904 system exactly 0 is its first day.
    is_time_alone = days == 0 and (date_system == 1900 or millis > 0)
    if is_duration or is_time_alone:
        return _time_text(total_millis), CellKind.TEXT
    text = _day_text(days, date_system)
    if millis:
        text += f" {_time_text(millis)}"
    return text, CellKind.DATE


def unescape(text: str) -> str:
    """Excel writes a carriage return as `_x000D_`, and an emoji at times as two such halves."""
    if "_x" not in text:
        return text
    halves = _ESCAPE.sub(lambda match: chr(int(match[1], 16)), text)
    return halves.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _day_text(days: int, date_system: int) -> str:
    ordinal = _EPOCHS[date_system] + days
    if date_system == 1900:
        if days == _FALSE_LEAP_DAY:
            return "1900-02-29"
        if days < _FALSE_LEAP_DAY:
            ordinal += 1  # The epoch is set for the days after the false one.
    # Rounding to the millisecond can carry the last instant of 9999 into the next year.
    return date.fromordinal(min(ordinal, date.max.toordinal())).isoformat()


def _time_text(total_millis: int) -> str:
    total_seconds, millis = divmod(total_millis, 1000)
    total_minutes, seconds = divmod(total_seconds, 60)
    hours, minutes = divmod(total_minutes, 60)
    text = f"{hours:02}:{minutes:02}:{seconds:02}"
    if millis:
        text += f".{millis:03}"
    return text
