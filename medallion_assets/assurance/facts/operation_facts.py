"""The facts about stored tables and reports: their versions, their failed runs and their missed SLOs."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from certification.governance import PolicyException
from certification.records import TriggerKind
from medallion_assets.assurance.facts.fact import Fact
from medallion_assets.assurance.short_hashes import short_hash, shortened
from medallion_assets.controls.measurement import Control
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.pipelines.kinds import dataset_pipeline, pipeline_of
from resources.errors import DataError


class AssetState(NamedTuple):
    """What is the same about a dataset or a report for every product that uses it."""

    facts: list[Fact]
    timely_controls: list[Control]


def read_asset_state(workspace: Workspace, name: str, now: datetime) -> AssetState:
    """A damaged table is a fact like any other, so that it reopens the decision."""
    pipeline = pipeline_of(workspace, name)
    try:
        facts = [Fact(TriggerKind.DATA_VERSION, name, shortened(pipeline.state_hash()))]
        if name in workspace.project.datasets:
            facts.extend(_table_facts(workspace, name, now))
        return AssetState(facts, pipeline.timely_controls(now))
    except DataError:
        return AssetState([Fact(TriggerKind.DATA_VERSION, name, "unreadable")], [])


def breach_fact(
    workspace: Workspace, name: str, control: Control, exceptions: Sequence[PolicyException]
) -> Fact | None:
    """None unless the control exceeds its tolerance.

    The state names the highest limit passed and not the observed value, since lateness grows every second.
    """
    rule = workspace.project.policy.checks.get(control.check)
    observed = control.observed
    if rule is None or observed is None or observed <= rule.tolerance:
        return None

    bounds = [exception.bound for exception in exceptions if exception.check == control.check]
    highest_passed = max(limit for limit in (rule.tolerance, *bounds) if observed > limit)
    state = f"past {highest_passed}"
    if control.check != "operations.recovery":
        return Fact(TriggerKind.SLO_BREACH, f"{control.check} on {name}", state)

    starts = workspace.ops.audit.of(name, event="started")
    if starts and starts[-1].rebuild:
        return Fact(TriggerKind.FAILED_BACKFILL, name, state)
    return Fact(TriggerKind.FAILED_RUN, name, state)


def _table_facts(workspace: Workspace, name: str, now: datetime) -> Iterator[Fact]:
    pipeline = dataset_pipeline(workspace, name)
    if version := pipeline.latest_version():
        yield Fact(TriggerKind.SCHEMA, name, short_hash(version.columns))
    volume = pipeline.volume(now)
    if volume and not volume.passed:
        yield Fact(
            TriggerKind.ANOMALY, name, f"{volume.observed} of unusual size, {short_hash(volume.failures)}"
        )
