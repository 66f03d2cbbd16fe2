"""When each delivery of a feed came, and when each file that waits must have been loaded."""

from dataclasses import dataclass
from datetime import date, datetime

from medallion_assets.contracts.datasets import Bronze
from medallion_assets.lakehouse.clock_corrections import ClockCorrections
from medallion_assets.lakehouse.deliveries import REPLACED_BY_CONTRACT, Delivery, TrackerState
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.sources.arrival import Arrival
from medallion_assets.sources.scan import SourceScan
from resources.ops.tracker import TrackerEntry


@dataclass(frozen=True)
class TimedDelivery:
    delivery: Delivery
    loaded_at: datetime
    news_at: datetime
    """When the feed last brought something new with it. A correction keeps the time of what it corrects."""
    is_overtaken: bool
    """Whether the feed's next delivery has taken its place, as a table's next version does."""


@dataclass(frozen=True)
class AwaitedFile:
    """One that waits for a load which is still in time."""

    arrival: Arrival
    landed_at: datetime
    until: datetime


def timed_deliveries(workspace: Workspace, bronze: Bronze, tracker: TrackerState) -> list[TimedDelivery]:
    """All that were ever loaded, in that order."""
    clock = ClockCorrections.of(workspace, bronze.name)
    replacements = {entry.delivery_id: entry for entry in tracker.entries if entry.status == "replaced"}
    has_one_name = len({delivery.file for delivery in tracker.deliveries.values()}) == 1
    last_of_name: dict[str, TimedDelivery] = {}
    history = []
    for delivery in tracker.deliveries.values():
        loaded_at = clock.true_time(delivery.entry.recorded_at)
        news_at = loaded_at
        if earlier := last_of_name.get(delivery.file):
            by_hand = _is_by_hand(replacements.get(earlier.delivery.id)) and not has_one_name
            same_content = earlier.delivery.entry.sha256 == delivery.entry.sha256
            same_date = delivery.business_date and delivery.business_date == earlier.delivery.business_date
            if by_hand or same_content or same_date:
                news_at = earlier.news_at
        replacement = replacements.get(delivery.id)
        is_overtaken = replacement is not None and not _is_by_hand(replacement) and not delivery.business_date
        timed = TimedDelivery(delivery, loaded_at, news_at, is_overtaken)
        last_of_name[delivery.file] = timed
        history.append(timed)
    return history


def withdrawn_dates(tracker: TrackerState) -> set[date]:
    """Those of the files that were withdrawn, loaded or not. What release 0.1.0 withdrew is left out."""
    dates = set()
    refusals: dict[str, str] = {}
    for entry in tracker.entries:
        if entry.status in ("rejected", "held"):
            refusals[entry.file] = entry.definition
        # That release recorded no definition with a withdrawal, or else kept that of the refusal.
        is_new = entry.definition not in ("", refusals.get(entry.file))
        if entry.status == "withdrawn" and entry.business_date and is_new:
            dates.add(entry.business_date)
    return dates


def awaited_files(scan: SourceScan, now: datetime) -> list[AwaitedFile]:
    """A file has until its delivery's deadline, and at least the policy's `max_runtime` after it landed.

    None is awaited that a run would refuse unread, or while the dataset's runs fail.
    """
    if not scan.pending or scan.workspace.ops.audit.last_step(scan.bronze.name) in ("failed", "refused"):
        return []
    calendar = scan.bronze.calendar
    max_runtime = scan.workspace.project.policy.operations.max_runtime
    refused = {entry.file for entry in scan.problems}
    awaited = []
    for arrival in scan.pending:
        landed_at = arrival.landed_at()
        if landed_at is None or arrival.problem or arrival.name in refused or scan.would_be_held(arrival):
            continue
        until = landed_at + max_runtime
        if calendar and not scan.bronze.contract.is_delivered_once:
            until = max(until, calendar.deadline(arrival.business_date or calendar.local_date(landed_at)))
        if now < until:
            awaited.append(AwaitedFile(arrival, landed_at, until))
    return awaited


def _is_by_hand(replacement: TrackerEntry | None) -> bool:
    return replacement is not None and replacement.reason != REPLACED_BY_CONTRACT
