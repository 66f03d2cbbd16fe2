"""The four duties of continuous assurance. Each gives a control, and the facts for its own artifact."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from certification.policy import Policy
from certification.values import quantity, span, stamp
from medallion_assets.contracts.product import ProductSpec
from medallion_assets.contracts.project import Project
from medallion_assets.controls.governance_controls import owners_of
from medallion_assets.controls.measurement import Control, listing_faults
from medallion_assets.lakehouse.clock_corrections import ClockCorrections
from medallion_assets.lakehouse.workspace import Workspace

MONITORS = ("landing", "recertification")
STEPS = ("opened", "alerted", "acknowledged", "resolved")

_DELIVERY_INTERVALS = {"week": timedelta(days=7), "month": timedelta(days=31), "once": timedelta(days=36500)}


@dataclass(frozen=True)
class IncidentTimeline:
    """An incident or a drill: when it took each of the `STEPS` that count."""

    id: str
    drill: bool
    steps: Mapping[str, datetime]


def run_history(workspace: Workspace, product: ProductSpec, now: datetime) -> Control:
    """Whether every dataset behind the product has had a successful run recently."""
    project = workspace.project
    datasets = project.lineage_of(product)
    faults = []
    facts = []
    deadlines = []
    for dataset in datasets:
        last = workspace.ops.audit.last(dataset.name, event="succeeded")
        if not last:
            faults.append(f"{dataset.name} has never run")
            continue
        runs = workspace.ops.audit.count(dataset.name, event="succeeded")
        ended_at = ClockCorrections.of(workspace, dataset.name).true_time(last.recorded_at)
        ran_at = stamp(ended_at)
        facts.append(f"{dataset.name}: {quantity(runs, 'run')}, the last {last.run_id} at {ran_at}")
        deadline = ended_at + project.policy.operations.window + _idle_time(project, dataset.name)
        deadlines.append(deadline)
        if deadline <= now:
            faults.append(f"{dataset.name} last ran at {ran_at}")
    control = _with_facts(listing_faults("assurance.run_history", faults, len(datasets)), facts)
    return control.model_copy(update={"valid_until": min(deadlines, default=None)})


def monitoring(ticks: Mapping[str, Collection[datetime]], policy: Policy, now: datetime) -> Control:
    """Whether each sensor is running. `ticks` holds the times of each one's latest results."""
    recency = policy.assurance.monitor_recency
    faults = []
    facts = []
    for sensor in MONITORS:
        times = ticks.get(sensor, ())
        facts.append(f"{sensor}: {', '.join(map(stamp, times))}")
        # A tick that comes in while the controls run is later than `now`, and counts as well.
        if not any(abs(now - time) < recency for time in times):
            faults.append(f"the {sensor} sensor has no result within {span(recency)}")
    return _with_facts(listing_faults("assurance.monitoring", faults, len(MONITORS)), facts)


def alert_routing(
    project: Project, product: ProductSpec, waiting_since: Mapping[str, datetime], now: datetime
) -> Control:
    """Whether alerts reach each owner. `waiting_since` is when their oldest undelivered one was raised."""
    owners = owners_of(project, product)
    longest_wait = project.policy.assurance.monitor_recency
    faults = []
    facts = []
    for owner in owners:
        route = project.owners.declared(owner)
        if route is None:
            faults.append(f"{owner} has no route in governance/owners.yaml")
            continue
        facts.append(f"{owner}: {' and '.join(route.channels)}")
        if now - waiting_since.get(owner, now) >= longest_wait:
            faults.append(f"an alert to {owner} has waited for over {span(longest_wait)}")
    return _with_facts(listing_faults("assurance.routing", faults, len(owners)), facts)


def incident(timelines: Iterable[IncidentTimeline], policy: Policy, now: datetime) -> Control:
    """Judges the recent incident or drill that got furthest."""
    check = "assurance.incident"
    max_age = policy.assurance.drill_max_age
    # One that is still open is recent, however long ago it began.
    recent = [timeline for timeline in timelines if now < timeline.steps.get("resolved", now) + max_age]
    if not recent:
        detail = f"There was no incident or drill within {span(max_age)}."
        return listing_faults(check, STEPS, len(STEPS)).model_copy(update={"detail": detail})
    furthest = max(recent, key=_progress)
    faults = [f"{furthest.id} is not yet {step}" for step in STEPS if step not in furthest.steps]
    facts = [f"{furthest.id} {step} at {stamp(time)}" for step, time in furthest.steps.items()]
    control = _with_facts(listing_faults(check, faults, len(STEPS)), facts)
    if faults:
        return control
    return control.model_copy(update={"valid_until": furthest.steps["resolved"] + max_age})


def _progress(timeline: IncidentTimeline) -> tuple[int, datetime]:
    """Sorts by the number of steps taken, and then by the time of the last."""
    return len(timeline.steps), max(timeline.steps.values())


def _idle_time(project: Project, name: str) -> timedelta:
    """How long the dataset may have nothing to do. Such runs leave no trace in the audit table."""
    intervals = []
    for dataset in project.upstream(name):
        if dataset.feed:
            every = dataset.calendar.every if dataset.calendar else ""
            intervals.append(_DELIVERY_INTERVALS.get(every, timedelta()))
    return min(intervals)


def _with_facts(control: Control, facts: Iterable[str]) -> Control:
    """The facts take the place of the samples, so that the artifact shows what a pass rests on."""
    return control.model_copy(update={"samples": tuple(facts)})
