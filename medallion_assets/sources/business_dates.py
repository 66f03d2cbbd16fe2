"""Reads a delivery's business date from its name, as the contract's `as_of` says."""

import re
from datetime import date, datetime, timedelta
from typing import TYPE_CHECKING

from medallion_assets.contracts.date_patterns import MONTHS, full_year, regex_of

if TYPE_CHECKING:
    from medallion_assets.contracts.calendar import Expect
    from medallion_assets.contracts.delivery_facts import AsOf

# A file may come early by a weekend, such as on Friday for Monday.
_MAY_BE_EARLY_BY = timedelta(days=3)


def business_date(relative_path: str, as_of: "AsOf", year_start: int | None) -> date | None:
    """From the file's own name, or else from its folders' names. Two different dates give none."""
    date_regex = regex_of(as_of.format)
    file_name = relative_path.rpartition("/")[2]
    for name in (file_name, relative_path):
        days = {_parse(text, date_regex, year_start) for text in _date_texts(name, as_of, date_regex)}
        days.discard(None)
        if len(days) == 1:
            return days.pop()
        if days:
            return None
    return None


def no_date_problem(as_of: "AsOf") -> str:
    """Why a file is rejected when `business_date` finds none."""
    wanted = f"the format {as_of.format}"
    if as_of.pattern:
        wanted += f" and the pattern {as_of.pattern}"
    return f"Its name gives no single business date in {wanted}. Rename the file, or correct as_of."


def latest_plausible_date(calendar: "Expect | None", now: datetime) -> date:
    """A few days ahead, or the end of the calendar's present period. A later date is taken for a mistake."""
    if calendar is None:
        return now.date() + _MAY_BE_EARLY_BY
    today = calendar.local_date(now)
    return max(today + _MAY_BE_EARLY_BY, calendar.period_end(today))


def early_problem(day: date) -> str:
    """Why a file is held whose date is not plausible yet."""
    return (
        f"Its name gives the business date {day}, which lies in the future. Rename the file, or move it out "
        "of the landing folder. If the date is right, the file loads by itself when that is near."
    )


def _date_texts(name: str, as_of: "AsOf", date_regex: str) -> list[str]:
    """The parts of a name that may be its date."""
    if not as_of.pattern:
        between_non_digits = f"(?<![0-9]){date_regex}(?![0-9])"
        return [match.group() for match in re.finditer(between_non_digits, name, re.IGNORECASE)]
    match = re.search(as_of.pattern, name)
    if not match:
        return []
    # A pattern with no groups holds the date as a whole.
    return ["".join(match.groups("")) or match.group()]


def _parse(text: str, date_regex: str, year_start: int | None) -> date | None:
    """A format with no day gives the first of the month."""
    match = re.fullmatch(date_regex, text, re.IGNORECASE)
    if not match:
        return None
    try:
        year = int(match["year"])
        if len(match["year"]) == 2 and year_start:
            year = full_year(year, year_start)
        month = MONTHS[match["month"].lower()]
        day = int(match.groupdict().get("day") or 1)
        return date(year, month, day)
    except (KeyError, TypeError, ValueError):
        return None
