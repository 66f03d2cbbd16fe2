"""When deliveries are due."""

import re
from calendar import monthrange
from collections.abc import Collection
from datetime import UTC, date, datetime, time, timedelta
from typing import Literal
from zoneinfo import ZoneInfo

from pydantic import Field, field_validator

from medallion_assets.contracts.bank_holidays import calendar_name, closed_days
from medallion_assets.contracts.base import Model, Texts, Zone

_DAY = timedelta(days=1)


class Expect(Model):
    """The delivery calendar. It sets freshness, and completeness where files carry a business date."""

    every: Literal["day", "business_day", "week", "month", "once"] = Field(
        description="One delivery is due per period. Business days are Monday to Friday, less holidays."
    )
    by: time = Field(time(23, 59, 59), description="The time at which it is due, on the period's last day.")
    lag: int = Field(
        0,
        ge=0,
        le=366,
        description="Days after the period's last day on which it is due. They are business days under "
        "`business_day`, and for a week or a month that has a `calendar`.",
    )
    timezone: Zone = Field("UTC", description="The zone of `by`.")
    holidays: tuple[date, ...] = Field((), description="Days for which no daily delivery is due.")
    calendar: Texts = Field(
        (),
        description="Bank holidays, which add to `holidays`: `TARGET2`, `FED`, a country such as `CZ`, or a "
        "part of one such as `GB-SCT`.",
        # Stored fingerprints hash all of these keys, and are older than this one.
        exclude_if=lambda names: not names,
    )
    since: date | None = Field(
        None,
        description="The first business date due. Default: the first delivered, even if it was withdrawn.",
    )

    @field_validator("by", mode="before")
    @classmethod
    def _is_a_clock_time(cls, value: object) -> object:
        if not isinstance(value, time) and not re.fullmatch(r"\d\d?(:\d\d){1,2}", str(value)):
            raise ValueError(
                'write the time as hours and minutes, such as "07:00", and its zone under timezone'
            )
        if isinstance(value, str) and value.index(":") == 1:
            return f"0{value}"  # pydantic wants two digits for the hour.
        return value

    @field_validator("calendar")
    @classmethod
    def _are_known_calendars(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(sorted(set(map(calendar_name, names))))

    def bank_holidays(self, first: date, last: date) -> list[date]:
        """Those that `calendar` gives, from the one day to the other."""
        years = range(first.year, last.year + 1)
        closed = {day for name in self.calendar for year in years for day in closed_days(name, year)}
        return sorted(day for day in closed if first <= day <= last)

    def local_date(self, instant: datetime) -> date:
        return instant.astimezone(ZoneInfo(self.timezone)).date()

    def next_deadline(self, latest: date) -> datetime:
        """When the period after the one that holds `latest` falls due."""
        return self._due(self.period_end(self._last_day(latest) + _DAY))

    def deadline(self, day: date) -> datetime:
        """When the delivery for this business date falls due."""
        return self._due(self.period_end(day))

    def gaps(
        self, delivered: Collection[date], now: datetime, withdrawn: Collection[date] = ()
    ) -> list[date]:
        """The last day of each period that is due and has no delivery. A withdrawal leaves its date due."""
        first = self.since or min((*delivered, *withdrawn), default=None)
        if first is None or self.every == "once":
            return []
        covered = set(map(self._last_day, delivered))
        missing = []
        day = self.period_end(first)
        while self._due(day) <= now:
            if day not in covered:
                missing.append(day)
            day = self.period_end(day + _DAY)
        return missing

    def _last_day(self, day: date) -> date:
        """Of the period that holds `day`. A week ends on Sunday."""
        if self.every == "week":
            return day + (6 - day.weekday()) * _DAY
        if self.every == "month":
            return day.replace(day=monthrange(day.year, day.month)[1])
        return day

    def period_end(self, day: date) -> date:
        """The last day of the first period that ends on or after `day`."""
        if self.every in ("week", "month"):
            return self._last_day(day)
        return self._open_day(day)

    def _open_day(self, day: date) -> date:
        """The first from `day` on that is no holiday. Only a feed of every day takes weekends."""
        while self._is_holiday(day) or (self.every != "day" and day.weekday() > 4):
            day += _DAY
        return day

    def _is_holiday(self, day: date) -> bool:
        return day in self.holidays or any(day in closed_days(name, day.year) for name in self.calendar)

    def _due(self, day: date) -> datetime:
        """The deadline of the period that ends on `day`."""
        for _ in range(self.lag):
            day += _DAY
            if self.every == "business_day" or self.calendar:
                day = self._open_day(day)
        return datetime.combine(day, self.by, ZoneInfo(self.timezone)).astimezone(UTC)
