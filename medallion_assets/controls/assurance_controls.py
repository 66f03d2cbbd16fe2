"""The four duties of continuous assurance. Each gives a control, and the facts for its own artifact."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from certification.policy import Policy
from certification.values import quantity, span, stamp
from medallion_assets.contracts.product import Product
from medallion_assets.contracts.project import Project
from medallion_assets.controls.governance_controls import listed, owners_of
from medallion_assets.controls.measurement import Control
from medallion_assets.lakehouse.workspace import Workspace

MONITORS = ("landing", "recertification")
STEPS = ("opened", "alerted", "acknowledged", "resolved")

_PAUSES = {"week": timedelta(days=7), "month": timedelta(days=31), "once": timedelta(days=36500)}


@dataclass(frozen=True)
class IncidentTimeline:
    """An incident or a drill: when it took each of the `STEPS` that count."""

    id: str
    drill: bool
    steps: Mapping[str, datetime]


def run_history(workspace: Workspace, product: Product, now: datetime) -> Control:
    project = workspace.project
    faults, facts, deadlines = [], [], []
    datasets = project.upstream(product.mart)
    for dataset in datasets:
        runs = workspace.ops.audit.of(dataset.name, event="succeeded")
        if not runs:
            faults.append(f"{dataset.name} has never run")
            continue
        last = runs[-1]
        latest = f"the last {last.run_id} at {stamp(last.recorded_at)}"
        facts.append(f"{dataset.name}: {quantity(len(runs), 'run')}, {latest}")
        deadlines.append(last.recorded_at + project.policy.operations.window + _pause(project, dataset.name))
        if deadlines[-1] <= now:
            faults.append(f"{dataset.name} last ran at {stamp(last.recorded_at)}")
    control = _with_facts(listed("assurance.run_history", faults, len(datasets)), facts)
    return control.model_copy(update={"valid_until": min(deadlines, default=None)})


def monitoring(ticks: Mapping[str, Collection[datetime]], policy: Policy, now: datetime) -> Control:
    """`ticks` holds the times of each sensor's latest results."""
    recency = policy.assurance.monitor_recency
    # A tick that comes in while the controls run is later than `now`, and counts as well.
    faults = [
        f"the {name} sensor has no result within {span(recency)}"
        for name in MONITORS
        if not any(abs(now - tick) < recency for tick in ticks.get(name, ()))
    ]
    facts = [f"{name}: {', '.join(map(stamp, ticks.get(name, ())))}" for name in MONITORS]
    return _with_facts(listed("assurance.monitoring", faults, len(MONITORS)), facts)


def alert_routing(
    project: Project, product: Product, waiting_since: Mapping[str, datetime], now: datetime
) -> Control:
    """`waiting_since` is when each owner's oldest undelivered alert was raised."""
    owners, patience = owners_of(project, product), project.policy.assurance.monitor_recency
    faults, facts = [], []
    for owner in owners:
        route = project.owners.declared(owner)
        if route is None:
            faults.append(f"{owner} has no route in governance/owners.yaml")
            continue
        facts.append(f"{owner}: {' and '.join(route.channels)}")
        if now - waiting_since.get(owner, now) >= patience:
            faults.append(f"an alert to {owner} has waited for over {span(patience)}")
    return _with_facts(listed("assurance.routing", faults, len(owners)), facts)


def incident(exercises: Iterable[IncidentTimeline], policy: Policy, now: datetime) -> Control:
    """Judges the recent incident or drill that got furthest."""
    max_age = policy.assurance.drill_max_age
    recent = [one for one in exercises if now < one.steps.get("resolved", now) + max_age]
    best = max(recent, key=lambda one: (len(one.steps), max(one.steps.values())), default=None)
    if best is None:
        detail = f"There was no incident or drill within {span(max_age)}."
        return listed("assurance.incident", STEPS, len(STEPS)).model_copy(update={"detail": detail})
    faults = [f"{best.id} is not yet {step}" for step in STEPS if step not in best.steps]
    facts = [f"{best.id} {step} at {stamp(at)}" for step, at in best.steps.items()]
    control = _with_facts(listed("assurance.incident", faults, len(STEPS)), facts)
    return control.model_copy(update={"valid_until": None if faults else best.steps["resolved"] + max_age})


def _pause(project: Project, name: str) -> timedelta:
    """How long the dataset may have nothing to do. Such runs leave no trace in the audit table."""
    calendars = [dataset.calendar for dataset in project.upstream(name) if dataset.feed]
    return min(_PAUSES.get(calendar.every if calendar else "", timedelta()) for calendar in calendars)


def _with_facts(control: Control, facts: Iterable[str]) -> Control:
    return control.model_copy(update={"samples": tuple(facts)})
