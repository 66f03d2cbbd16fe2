"""Alerts wait on disk until their route has taken them, and are then kept with a record of each attempt."""

import time
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from medallion_assets.contracts.base import Model
from medallion_assets.lakehouse.workspace import Workspace
from resources import clock, routes
from resources.locations import Location

_LONGEST_WAIT = 300
_BUDGET_SECONDS = 15


class Attempt(Model):
    at: datetime
    channel: str
    error: str = ""


class Alert(Model):
    format: int = 1
    id: str
    """Derived from the event, so that raising it again sends nothing, and receivers can tell a resend."""
    owner: str
    raised_at: datetime
    text: str
    facts: dict[str, Any]
    attempts: tuple[Attempt, ...] = ()

    def reached(self, channel: str) -> bool:
        return any(attempt.channel == channel and not attempt.error for attempt in self.attempts)

    def next_try(self, channel: str) -> datetime | None:
        """After 5 seconds, and then after twice as long each time."""
        failed = [attempt.at for attempt in self.attempts if attempt.channel == channel]
        wait = min(5 * 2 ** (len(failed) - 1), _LONGEST_WAIT)
        return failed[-1] + timedelta(seconds=wait) if failed else None


class Outbox:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._folder = workspace.storage.ops("alerts")

    def add(self, alert: Alert) -> None:
        with self._workspace.storage.lock("alerts"):
            if not any(self._path(state, alert.id).exists() for state in ("waiting", "sent")):
                self._save(alert)

    def waiting(self) -> list[Alert]:
        alerts = filter(None, map(_load, (self._folder / "waiting").glob("*.json")))
        return sorted(alerts, key=lambda alert: alert.raised_at)

    def waiting_since(self) -> dict[str, datetime]:
        """When each owner's oldest undelivered alert was raised."""
        return {alert.owner: alert.raised_at for alert in reversed(self.waiting())}

    def sent(self, alert_id: str) -> Alert | None:
        return _load(self._path("sent", alert_id))

    def deliver(self, now: datetime | None = None) -> list[Alert]:
        """Tries the alerts that are due, and returns those that still wait."""
        if not self.waiting():
            return []
        down: set[str] = set()
        stop = time.monotonic() + _BUDGET_SECONDS
        with self._workspace.storage.lock("alerts"):
            for alert in self.waiting():
                if time.monotonic() < stop:
                    self._send(alert, down, now or clock.now())
            return self.waiting()

    def _send(self, alert: Alert, down: set[str], now: datetime) -> None:
        """Nothing overtakes an alert that waits for a place in `down`, so a recovery never comes first."""
        route = self._workspace.project.owners.route(alert.owner)
        channels = route.channels if route else {}
        for channel, place in channels.items():
            if not alert.reached(channel) and place not in down and (alert.next_try(channel) or now) <= now:
                attempt = Attempt(at=now, channel=channel, error=self._attempt(alert, channel, place))
                alert = alert.model_copy(update={"attempts": (*alert.attempts, attempt)})
                self._save(alert)
            if not alert.reached(channel):
                down.add(place)
        if channels and all(map(alert.reached, channels)):
            self._path("waiting", alert.id).move_to(self._path("sent", alert.id))

    def _attempt(self, alert: Alert, channel: str, place: str) -> str:
        """What went wrong, if anything."""
        facts = {"id": alert.id, "raised_at": alert.raised_at.isoformat(), **alert.facts}
        try:
            if channel == "webhook":
                routes.post(place, alert.text, facts)
            else:
                routes.append(self._workspace.root.locate(place), alert.text, facts)
        except routes.RouteError as error:
            return str(error)
        return ""

    def _save(self, alert: Alert) -> None:
        self._path("waiting", alert.id).replace(alert.model_dump_json(indent=2).encode())

    def _path(self, state: str, alert_id: str) -> Location:
        return self._folder / state / f"{alert_id}.json"


def _load(path: Location) -> Alert | None:
    """Another process may just have sent it; and one damaged file must not hold up the others."""
    with suppress(OSError, ValueError):
        return Alert.model_validate_json(path.read_bytes())
    return None
