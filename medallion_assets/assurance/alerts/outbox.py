"""Alerts wait on disk until their route has taken them, and are then kept with a record of each attempt."""

import time
from datetime import datetime, timedelta
from typing import Any

from medallion_assets.assurance.alerts.webhook_formats import WEBHOOK_FORMATS
from medallion_assets.contracts.base import Model
from medallion_assets.contracts.owners import Route
from medallion_assets.lakehouse.workspace import Workspace
from resources import clock, routes
from resources.locations import Location

_FIRST_RETRY_SECONDS = 5
_LONGEST_RETRY_SECONDS = 300
# After this long, a delivery starts on no further alert, so that a slow route can't hold up a run.
_DELIVERY_BUDGET_SECONDS = 15


class Attempt(Model):
    """One try to send an alert over one channel. With no `error`, it arrived."""

    at: datetime
    channel: str
    error: str = ""


class Alert(Model):
    """A message to one owner: `text` for people, and `facts` for programs."""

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
        """When to retry a channel not yet reached; None if it is untried. Each failure doubles the wait."""
        failure_times = [attempt.at for attempt in self.attempts if attempt.channel == channel]
        if not failure_times:
            return None
        retries = len(failure_times) - 1
        wait = min(_FIRST_RETRY_SECONDS * 2**retries, _LONGEST_RETRY_SECONDS)
        return failure_times[-1] + timedelta(seconds=wait)

    def is_due(self, channel: str, now: datetime) -> bool:
        next_try = self.next_try(channel)
        return next_try is None or next_try <= now


class Outbox:
    """A file for each alert, which moves from `waiting` to `sent` once every channel has taken it."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        folder = workspace.storage.ops("alerts")
        self._waiting_folder = folder / "waiting"
        self._sent_folder = folder / "sent"

    def add(self, alert: Alert) -> None:
        """Does nothing if an alert with its id waits already, or was sent."""
        with self._workspace.storage.lock("alerts"):
            if self._waiting_file(alert.id).exists() or self._sent_file(alert.id).exists():
                return
            self._save(alert)

    def waiting(self) -> list[Alert]:
        """The undelivered alerts, oldest first."""
        alerts = []
        for file in self._waiting_folder.glob("*.json"):
            if alert := _load(file):
                alerts.append(alert)
        return sorted(alerts, key=lambda alert: alert.raised_at)

    def waiting_since(self) -> dict[str, datetime]:
        """When each owner's oldest undelivered alert was raised."""
        oldest: dict[str, datetime] = {}
        for alert in self.waiting():
            oldest.setdefault(alert.owner, alert.raised_at)
        return oldest

    def sent(self, alert_id: str) -> Alert | None:
        return _load(self._sent_file(alert_id))

    def deliver(self, now: datetime | None = None) -> list[Alert]:
        """Tries the alerts that are due, and returns those that still wait."""
        if not self.waiting():
            return []
        blocked_addresses: set[str] = set()
        deadline = time.monotonic() + _DELIVERY_BUDGET_SECONDS
        with self._workspace.storage.lock("alerts"):
            for alert in self.waiting():
                if time.monotonic() >= deadline:
                    break
                self._send(alert, blocked_addresses, now or clock.now())
            return self.waiting()

    def _send(self, alert: Alert, blocked_addresses: set[str], now: datetime) -> None:
        """Tries each channel of the owner's route, and blocks the addresses that the alert still waits for.

        No later alert is sent to a blocked address, so a recovery never arrives before its failure.
        """
        route = self._workspace.project.owners.route(alert.owner)
        if route is None or not route.channels:
            return  # It waits until the owner has a route.

        for channel, address in route.channels.items():
            if alert.reached(channel):
                continue
            if address not in blocked_addresses and alert.is_due(channel, now):
                attempt = self._attempt(alert, route, channel, now)
                alert = alert.model_copy(update={"attempts": (*alert.attempts, attempt)})
                self._save(alert)
            if not alert.reached(channel):
                blocked_addresses.add(address)

        if all(alert.reached(channel) for channel in route.channels):
            self._waiting_file(alert.id).move_to(self._sent_file(alert.id))

    def _attempt(self, alert: Alert, route: Route, channel: str, now: datetime) -> Attempt:
        address = route.channels[channel]
        facts = {"id": alert.id, "raised_at": alert.raised_at.isoformat(), **alert.facts}
        try:
            if channel == "webhook":
                routes.post(address, WEBHOOK_FORMATS[route.format](alert.text, facts))
            else:
                routes.append(self._workspace.root.locate(address), {"text": alert.text, **facts})
        except routes.RouteError as error:
            return Attempt(at=now, channel=channel, error=f"the {channel} {error}")
        return Attempt(at=now, channel=channel)

    def _save(self, alert: Alert) -> None:
        self._waiting_file(alert.id).replace(alert.model_dump_json(indent=2).encode())

    def _waiting_file(self, alert_id: str) -> Location:
        return self._waiting_folder / f"{alert_id}.json"

    def _sent_file(self, alert_id: str) -> Location:
        return self._sent_folder / f"{alert_id}.json"


def _load(file: Location) -> Alert | None:
    try:
        return Alert.model_validate_json(file.read_bytes())
    except (OSError, ValueError):
        # Another process may just have sent it; and one damaged file must not hold up the others.
        return None
