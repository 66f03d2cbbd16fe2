"""A cell's stored value as text in one fixed spelling, whatever format displays it."""

import math
from datetime import date
from decimal import Decimal
from functools import lru_cache

from medallion_assets.sources.files.batches import Kind

_DAY_MS = 86_400_000
_EPOCHS = {1900: date(1899, 12, 30).toordinal(), 1904: date(1904, 1, 1).toordinal()}


def number_text(stored: str) -> tuple[str, int]:
    if len(stored) <= 15 and stored.isdigit() and stored.isascii():
        return stored.lstrip("0") or "0", Kind.NUMBER
    number = float(stored)
    if not math.isfinite(number):
        return stored, Kind.TEXT
    text = repr(number + 0.0)  # Adding zero turns -0.0 into 0.0.
    if len(text) > 16 and abs(number) < 1e13:
        # Binary noise is a run of zeros or nines up to the 15th digit, as in 0.30000000000000004.
        rounded = f"{number:.15g}"
        if float(rounded) == float(f"{number:.13g}"):
            text = rounded
    if "e" in text:
        text = f"{Decimal(text):f}"
    return text.removesuffix(".0"), Kind.LONG_NUMBER if abs(number) >= 1e15 else Kind.NUMBER


@lru_cache(maxsize=50_000)
def date_text(stored: str, system: int, duration: bool) -> tuple[str, int]:
    """Spreadsheets keep time to the millisecond. A serial that is no date gives text that reads as none."""
    serial = float(stored)
    if not 0 <= serial < 2_958_466 - (1462 if system == 1904 else 0):
        return number_text(stored)
    days, millis = divmod(round(serial * _DAY_MS), _DAY_MS)
    if duration or (days == 0 and (system == 1900 or millis)):
        return _clock(days * _DAY_MS + millis), Kind.TEXT
    time = f" {_clock(millis)}" if millis else ""
    if system == 1900 and days == 60:  # Excel counts a leap day that never was.
        return f"1900-02-29{time}", Kind.DATE
    ordinal = _EPOCHS[system] + days + (system == 1900 and days < 60)
    return date.fromordinal(min(ordinal, date.max.toordinal())).isoformat() + time, Kind.DATE


def _clock(millis: int) -> str:
    seconds, fraction = divmod(millis, 1000)
    clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return f"{clock}.{fraction:03}" if fraction else clock
