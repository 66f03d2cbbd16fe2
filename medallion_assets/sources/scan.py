"""Compares what lies in a source with the tracker: what is new, loaded, held or rejected."""

import shlex
from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property

from medallion_assets.contracts.base import digest
from medallion_assets.contracts.datasets import Bronze
from medallion_assets.lakehouse.deliveries import Delivery, TrackerState
from medallion_assets.lakehouse.inputs import Inputs
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.sources.arrival import Arrival
from medallion_assets.sources.business_dates import early_problem, latest_plausible_date
from medallion_assets.sources.feed import Feed
from medallion_assets.sources.file_adapter import feed_of
from medallion_assets.sources.formats import ADAPTERS
from medallion_assets.sources.reading import ANOTHER_VERSION, TWO_READINGS, quoted
from medallion_assets.sources.signoff import SignoffGuard
from resources import clock
from resources.ops.tracker import TrackerEntry

# How the reason begins for each file that is refused unread for its name. Nothing else marks those.
_NAME_FAULT = "Its name "
# And for each that is held for other content under a loaded name.
CLASH = "It differs from the delivery loaded under that name."


def files_command(action: str, bronze: Bronze, file: str) -> str:
    """The command that replaces or withdraws this file, for a message."""
    if file.startswith("-"):  # It would be taken for an option.
        return f"`assay files {action} {bronze.name} --reason … -- {shlex.quote(file)}`"
    return f"`assay files {action} {bronze.name} {shlex.quote(file)} --reason …`"


def is_refused_for_its_name(entry: TrackerEntry) -> bool:
    return entry.reason.startswith(_NAME_FAULT)


def under_feed(attempt: str, refusal: TrackerEntry, feed: Feed) -> str:
    """The `attempt`, with what the other deliveries had to do with this refusal."""
    if TWO_READINGS in refusal.reason:
        return digest(attempt, feed.conventions)
    if ANOTHER_VERSION in refusal.reason:
        # Only a file that it names can stand in its way.
        files = {file for statements in feed.statements.values() for file, _ in statements}
        return digest(attempt, sorted(file for file in files if quoted(file) in refusal.reason))
    return attempt


@dataclass
class SourceScan:
    """One look at a Bronze dataset's source."""

    workspace: Workspace
    bronze: Bronze
    with_spark: bool = False

    def __post_init__(self) -> None:
        self.tracker = TrackerState.of(self.workspace, self.bronze)
        adapter_class = ADAPTERS[self.bronze.contract.format]
        self.adapter = adapter_class(self.workspace, self.bronze)
        latest_date = latest_plausible_date(self.bronze.calendar, clock.now())
        found = self.adapter.discover(with_spark=self.with_spark)
        self.arrivals = [_held_if_after(latest_date, arrival) for arrival in found]
        self._live_by_name: dict[str, list[Delivery]] = defaultdict(list)
        for delivery in self.tracker.live:
            self._live_by_name[delivery.file].append(delivery)

        if self.bronze.contract.signoff:
            guard = SignoffGuard(self.workspace, self.bronze)
            self.arrivals = [
                arrival if self._is_loaded(arrival) else guard.held_unless_signed(arrival)
                for arrival in self.arrivals
            ]

    @cached_property
    def pending(self) -> list[Arrival]:
        """What the next run has to decide on."""
        return [
            arrival
            for arrival in self.arrivals
            if arrival.ready and not self._is_loaded(arrival) and not self._is_decided(arrival)
        ]

    @property
    def waiting(self) -> list[Arrival]:
        """Files whose ready marker or sidecar has not come."""
        return [arrival for arrival in self.arrivals if not arrival.ready]

    @property
    def problems(self) -> list[TrackerEntry]:
        """Rejected and held files that are still open. Putting the loaded content back closes one too."""
        restored = {arrival.name for arrival in self.arrivals if self._is_loaded(arrival)}
        problems = []
        for name, entry in self.tracker.problems.items():
            if name in restored:
                continue
            if not self.is_gone(name):
                problems.append(entry)
            # A stray file closes by leaving. A real delivery does not, since its rows are still owed.
            elif not is_refused_for_its_name(entry):
                withdraw = files_command("withdraw", self.bronze, name)
                reason = f"It has left the landing folder. Have it sent again, or close it with {withdraw}."
                problems.append(replace(entry, reason=reason))
        return problems

    def is_gone(self, name: str) -> bool:
        """Whether the landing folder no longer holds a file of this name."""
        return self.bronze.contract.reads_files and name not in self._names

    def would_be_held(self, arrival: Arrival) -> bool:
        """Whether it is other content under a loaded name, on which a person must decide."""
        return self.live(arrival.name) is not None and self.bronze.contract.on_change == "hold"

    def repeats_a_withdrawn_file(self, arrival: Arrival) -> bool:
        """Whether it was skipped as a repeat of rows that no longer count."""
        entry = self.tracker.set_aside.get((arrival.name, arrival.sha256))
        return entry is not None and entry.status == "repeat" and arrival.sha256 not in self._loaded_content

    def live(self, name: str) -> Delivery | None:
        """The delivery that other content under this name would follow or replace."""
        deliveries = self._live_by_name[name]
        return deliveries[-1] if deliveries else None

    def attempt(self, arrival: Arrival) -> str:
        """A hash of all that a refusal depended on. When any of it changes, the file is tried again."""
        return digest(self._rules_hash, arrival.sidecar, arrival.problem)

    @cached_property
    def _loaded_content(self) -> set[str]:
        deliveries = self.tracker.deliveries.values()
        return {delivery.entry.sha256 for delivery in deliveries if delivery.state != "withdrawn"}

    @cached_property
    def _feed(self) -> Feed:
        return feed_of(self.tracker.live)

    @cached_property
    def _names(self) -> set[str]:
        return {arrival.name for arrival in self.arrivals}

    @cached_property
    def _rules_hash(self) -> str:
        """What decides on any file: the contract, the limits, and the tables that its rules look up."""
        lookups = Inputs.latest(self.workspace, self.bronze.looks_up).pins
        limits = self.workspace.project.settings.limits.meaning()
        return digest(self.bronze.definition, self.bronze.contract.on_change, limits, lookups)

    def _is_loaded(self, arrival: Arrival) -> bool:
        deliveries = self._live_by_name[arrival.name]
        # A snapshot that returns to earlier content is a new delivery; a batch of changes is not.
        if self.bronze.contract.delivery == "snapshot":
            deliveries = deliveries[-1:]
        return any(
            delivery.entry.sha256 == arrival.sha256 and delivery.business_date == arrival.business_date
            for delivery in deliveries
        )

    def _would_be_refused_again(self, arrival: Arrival, refusal: TrackerEntry) -> bool:
        if refusal.sha256 != arrival.sha256:
            return False
        return refusal.definition == under_feed(self.attempt(arrival), refusal, self._feed)

    def _is_decided(self, arrival: Arrival) -> bool:
        """Whether this content was refused under the present rules, or set aside."""
        problem = self.tracker.problems.get(arrival.name)
        if problem and self._would_be_refused_again(arrival, problem):
            # A held file is free to load once the delivery that it clashed with has been withdrawn.
            return not problem.reason.startswith(CLASH) or self.live(arrival.name) is not None
        is_set_aside = (arrival.name, arrival.sha256) in self.tracker.set_aside
        return is_set_aside and not self.repeats_a_withdrawn_file(arrival)


def _held_if_after(latest_date: date, arrival: Arrival) -> Arrival:
    """A snapshot with a date in the future would outrank every true one until then."""
    day = arrival.business_date
    if arrival.problem or day is None or day <= latest_date:
        return arrival
    return replace(arrival, problem=early_problem(day), is_held=True)
