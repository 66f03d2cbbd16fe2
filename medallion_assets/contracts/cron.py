"""The cron expressions that Dagster can follow."""

import calendar
import math
import re
from typing import Annotated

from pydantic import AfterValidator

from resources import clock

_LONGEST_MONTH = 31
_LEAP_YEAR = 2000


def _check(text: str) -> str:
    from cronsim import CronSimError

    try:
        _require_sound(text)
    except (CronSimError, ValueError) as error:
        raise ValueError(f"{text!r} is not a schedule such as '0 6 * * *': {error}") from None
    return text


def _require_sound(text: str) -> None:
    """cronsim reads the fields. The rest are the forms that it takes and Dagster does not."""
    from cronsim import CronSim

    fields = text.upper().split()
    if len(fields) != 5 or not all(field.isascii() for field in text.split()):
        raise ValueError("it needs five fields")
    parsed = CronSim(text, clock.now())
    _minute, _hour, day, _month, weekday = fields
    if re.search("LW|L/", day) or "L" in weekday:
        raise ValueError("Dagster knows L only by itself, as the last day of the month")
    weeks = [each[1] for each in parsed.weekdays if isinstance(each, tuple)]
    if weeks and len(weeks) < len(parsed.weekdays):
        raise ValueError("Dagster does not mix weekdays with and without #. Write a schedule for each")
    days = {_LONGEST_MONTH if each == CronSim.LAST else each for each in parsed.days}
    if weeks and not any(math.ceil(each / 7) in weeks for each in days):
        raise ValueError("with #, Dagster wants the day of the month to match too, which it never does")
    if min(parsed.days) > max(calendar.monthrange(_LEAP_YEAR, month)[1] for month in parsed.months):
        raise ValueError("none of its months has such a day")


Cron = Annotated[str, AfterValidator(_check)]
