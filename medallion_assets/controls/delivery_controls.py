"""Whether every delivery that was due has come, with rows. These change with the clock, and need no Spark."""

from collections.abc import Iterator, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import NamedTuple

from certification.values import span, stamp
from medallion_assets.contracts.calendar import Expect
from medallion_assets.contracts.datasets import Bronze
from medallion_assets.controls.feed_history import AwaitedFile, timed_deliveries, withdrawn_dates
from medallion_assets.controls.measurement import MOST_FAILURES, Control, counted, some, warning
from medallion_assets.controls.statement_gaps import with_statement_gaps
from medallion_assets.lakehouse.deliveries import TrackerState
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.sources.business_dates import latest_plausible_date
from resources import clock

_FRESHNESS = "operations.freshness"


class _SignOfLife(NamedTuple):
    """A delivery, as far as freshness goes."""

    at: datetime
    business_date: date | None
    has_rows: bool


class _NextDue(NamedTuple):
    at: datetime
    fault: str
    """What to say once it has passed."""


def punctuality(
    workspace: Workspace,
    bronze: Bronze,
    tracker: TrackerState,
    now: datetime,
    awaited: Sequence[AwaitedFile] = (),
) -> Iterator[Control]:
    """A control that the `awaited` files would satisfy is awaited too, if they landed by their deadline."""
    yield with_statement_gaps(_missing_dates(bronze, tracker, now, awaited), tracker)
    yield _freshness(workspace, bronze, tracker, now, awaited)


def _missing_dates(
    bronze: Bronze, tracker: TrackerState, now: datetime, awaited: Sequence[AwaitedFile]
) -> Control:
    check = "movement.completeness"
    live = tracker.live
    expect = bronze.contract.expect
    if not expect or not bronze.contract.as_of:
        unjudged = warning(counted(check, 0, len(live), ""))
        return unjudged.model_copy(update={"parameters": {"calendar": "none that goes by business dates"}})

    delivered = {delivery.business_date for delivery in live if delivery.business_date}
    withdrawn = withdrawn_dates(tracker)
    missing = expect.gaps(delivered, now, withdrawn)
    fault = f"Nothing came for {some([str(day) for day in missing])}."
    if set(missing) & set(map(expect.period_end, withdrawn)):
        fault += (
            " A withdrawn file's date is still due. If it lies before the feed began, set expect.since to "
            "the first date that is due."
        )
    first = expect.since or min(delivered | withdrawn, default=None)
    settings = _calendar_settings(expect)
    if expect.calendar and first:
        # Another version of the library may know other days, so the evidence holds those that were used.
        closed = expect.bank_holidays(first, expect.local_date(now))
        settings["bank_holidays"] = ", ".join(map(str, closed)) or "none"
    facts = {
        "failures": _date_names(missing),
        "parameters": settings,
        "window": f"from {first}" if first else "",
        "awaited_until": _gaps_closed_by(expect, missing, awaited),
    }
    return warning(counted(check, len(missing), len(live), fault)).model_copy(update=facts)


def _date_names(missing: Sequence[date]) -> tuple[str, ...]:
    """The newest by name. Where there are very many, the older ones go as one."""
    names = [str(day) for day in missing]
    older = names[:-MOST_FAILURES]
    if not older:
        return tuple(names)
    return (f"{len(older)} dates from {older[0]} to {older[-1]}", *names[-MOST_FAILURES:])


def _gaps_closed_by(
    expect: Expect, missing: Sequence[date], awaited: Sequence[AwaitedFile]
) -> datetime | None:
    """When the files must have loaded that close every gap. None if a gap would remain."""
    until_by_period = {}
    for file in awaited:
        day = file.arrival.business_date
        if day and file.landed_at <= expect.deadline(day):
            until_by_period[expect.period_end(day)] = file.until
    if not missing or not set(missing) <= until_by_period.keys():
        return None
    return min(until_by_period[day] for day in missing)


def _freshness(
    workspace: Workspace, bronze: Bronze, tracker: TrackerState, now: datetime, awaited: Sequence[AwaitedFile]
) -> Control:
    """Observes by how many seconds the next delivery is late."""
    longest_silence = workspace.project.policy.operations.freshness
    settings = {"freshness": span(longest_silence), "allow_empty": str(bronze.allow_empty).lower()}
    if bronze.calendar:
        settings |= _calendar_settings(bronze.calendar)
    signs = _signs_of_life(workspace, bronze, tracker)
    if not any(sign.has_rows for sign in signs):
        detail = "No rows have come."
        return Control(check=_FRESHNESS, observed=None, detail=detail, parameters=settings, blocking=False)
    on_time = Control(
        check=_FRESHNESS, observed=Decimal(0), examined=len(signs), parameters=settings, blocking=False
    )
    if bronze.contract.is_delivered_once:
        return on_time

    due = _next_due(bronze.calendar, longest_silence, signs)
    window = f"until {stamp(due.at)}"
    if now < due.at:
        return on_time.model_copy(update={"valid_until": due.at, "window": window})

    in_time = [file for file in awaited if file.landed_at <= due.at]
    coming = [_SignOfLife(file.landed_at, file.arrival.business_date, has_rows=True) for file in in_time]
    awaited_until = None
    if now < _next_due(bronze.calendar, longest_silence, [*signs, *coming]).at:
        awaited_until = min(file.until for file in in_time)
    # At least 1, so that it fails from the very moment of the deadline.
    seconds_late = int((now - due.at).total_seconds()) + 1
    late = {
        "observed": Decimal(seconds_late),
        "detail": due.fault,
        "failures": (stamp(due.at),),
        "window": window,
        "awaited_until": awaited_until,
    }
    return on_time.model_copy(update=late)


def _signs_of_life(workspace: Workspace, bronze: Bronze, tracker: TrackerState) -> list[_SignOfLife]:
    latest_date = latest_plausible_date(bronze.calendar, clock.now())
    signs = []
    for timed in timed_deliveries(workspace, bronze, tracker):
        delivery = timed.delivery
        if delivery.state != "live" and not timed.is_overtaken:
            continue
        day = delivery.business_date
        if day and day > latest_date:
            day = None  # It would keep a dead feed fresh until then.
        signs.append(_SignOfLife(timed.news_at, day, has_rows=bool(delivery.rows) or bronze.allow_empty))
    # Rows that have been overtaken say when the last ones came, but can't stand in for live ones.
    if not any(delivery.rows or bronze.allow_empty for delivery in tracker.live):
        return []
    return signs


def _next_due(calendar: Expect | None, longest_silence: timedelta, signs: Sequence[_SignOfLife]) -> _NextDue:
    """The next delivery by the calendar, or the next one with rows by the policy, whichever is due first."""
    with_rows = [sign for sign in signs if sign.has_rows]
    if calendar is None:
        rows_due = _last_rows_with_no_calendar(signs) + longest_silence
        return _NextDue(rows_due, f"A delivery with rows was due at {rows_due:%Y-%m-%d %H:%M} UTC.")

    def day_of(sign: _SignOfLife) -> date:
        return sign.business_date or calendar.local_date(sign.at)

    # Rows for an old date are old, however late they were loaded.
    last_rows = max(min(sign.at, calendar.deadline(day_of(sign))) for sign in with_rows)
    # A weekly or monthly feed owes no rows before its next delivery.
    rows_due = max(last_rows + longest_silence, calendar.next_deadline(max(map(day_of, with_rows))))
    delivery_due = calendar.next_deadline(max(map(day_of, signs)))
    if delivery_due <= rows_due:
        return _NextDue(delivery_due, f"A delivery was due at {delivery_due:%Y-%m-%d %H:%M} UTC.")
    fault = (
        f"Only empty deliveries have come, and rows were due at {rows_due:%Y-%m-%d %H:%M} UTC. "
        "If the feed may stay empty for so long, set allow_empty in its contract."
    )
    return _NextDue(rows_due, fault)


def _last_rows_with_no_calendar(signs: Sequence[_SignOfLife]) -> datetime:
    """Rows are as much older than the newest delivery as their business date is."""
    dated = [(sign.business_date, sign.at) for sign in signs if sign.business_date]
    times = []
    newest = max(dated, default=None)
    for sign in signs:
        if not sign.has_rows:
            continue
        at = sign.at
        if newest and sign.business_date:
            newest_date, newest_at = newest
            at = min(at, newest_at - (newest_date - sign.business_date))
        times.append(at)
    return max(times)


def _calendar_settings(expect: Expect) -> dict[str, str]:
    settings = {
        "every": expect.every,
        "by": str(expect.by),
        "lag": str(expect.lag),
        "timezone": expect.timezone,
    }
    if expect.since:
        settings["since"] = str(expect.since)
    if expect.calendar:
        settings["calendar"] = ", ".join(expect.calendar)
    if expect.holidays:
        settings["holidays"] = ", ".join(map(str, expect.holidays))
    return settings
