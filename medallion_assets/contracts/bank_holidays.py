"""The days on which banks are closed, by a calendar's name. The library is imported only if one is named."""

import re
from datetime import date
from functools import cache

from medallion_assets.contracts.faults import closest

# The library's names for them.
_PAYMENT_SYSTEMS = {"TARGET2": "XECB", "FED": "XFED"}
_SYNONYMS = {
    **dict.fromkeys(("TARGET", "T2", "ECB"), "TARGET2"),
    # The country's public holidays close a Friday for a Saturday's holiday, and banks stay open.
    **dict.fromkeys(("US", "FEDWIRE"), "FED"),
    # The days common to the whole kingdom lack Easter Monday and the summer holiday.
    **dict.fromkeys(("GB", "UK"), "GB-ENG"),
}
_CATEGORIES = ("public", "bank")
# The library lists days on which banks close early. A delivery is still due for those.
_HALF_DAY = re.compile(r"\((from |afternoon)")
_EXAMPLES = "Write TARGET2, FED, a country such as CZ, or a part of one such as GB-SCT"


def calendar_name(written: str) -> str:
    """The one spelling of a calendar's name. Raises ValueError if there is no such calendar."""
    name = written.strip().upper()
    name = _SYNONYMS.get(name, name)
    if name in _PAYMENT_SYSTEMS:
        return name

    from holidays.registry import COUNTRIES

    country, _, part = name.partition("-")
    # Each entry holds the country's name, its code of two letters, and its other codes.
    codes = {spelling.upper(): entry[1] for entry in COUNTRIES.values() for spelling in entry}
    if country not in codes.values():
        spellings = codes | {system: system for system in _PAYMENT_SYSTEMS}
        close = closest(country.replace(" ", ""), spellings)
        hint = f"Did you mean {spellings[close]}? " if close else ""
        raise ValueError(f"there is no calendar {written!r}. {hint}{_EXAMPLES}")
    if country == "US":
        raise ValueError("banks in all of the United States follow the Federal Reserve. Write FED")
    parts = _parts(country)
    if "-" in name and part not in parts:
        choices = ", ".join([country, *(f"{country}-{each}" for each in parts)])
        raise ValueError(f"there is no calendar {written!r}. Write one of {choices}")
    return name


@cache
def closed_days(name: str, year: int) -> frozenset[date]:
    """`name` is as `calendar_name` gives it."""
    import holidays

    if name in _PAYMENT_SYSTEMS:
        return frozenset(holidays.financial_holidays(_PAYMENT_SYSTEMS[name], years=year))
    country, _, part = name.partition("-")
    supported = holidays.country_holidays(country).supported_categories
    days = holidays.country_holidays(
        country,
        subdiv=_parts(country).get(part),
        years=year,
        categories=[category for category in _CATEGORIES if category in supported],
        language="en_US",
    )
    return frozenset(day for day in days if not all(map(_HALF_DAY.search, days.get_list(day))))


def _parts(country: str) -> dict[str, str]:
    """The library's spelling of each of its subdivisions, by ours."""
    import holidays

    return {part.upper(): part for part in holidays.country_holidays(country).subdivisions}
