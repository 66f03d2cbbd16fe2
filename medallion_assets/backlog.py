"""The work that a run would find without anyone having changed a definition. It needs no Spark. Private."""

import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass

from medallion_assets.arrivals import Inbox
from medallion_assets.contracts.lineage import Bronze, Dataset, Silver
from medallion_assets.controls.operations import last_step
from medallion_assets.reports import Report, report_name
from medallion_assets.sources.adapters import Arrival
from medallion_assets.stages import loads
from medallion_assets.standing import standing
from medallion_assets.workspace import Workspace
from resources.errors import AssayError
from resources.ops import now
from resources.tables import Snapshot


@dataclass(frozen=True)
class Pending:
    dataset: str
    content: str
    age: float
    """Seconds since it last changed."""


def arrivals(workspace: Workspace) -> Iterator[Pending]:
    for inbox in _inboxes(workspace, workspace.project.datasets):
        for each in inbox.pending:
            yield Pending(inbox.bronze.name, f"{each.name} {each.sha256} {inbox.attempt(each)}", _age(each))


def has_new_rows(workspace: Workspace, names: Collection[str]) -> bool:
    """Whether one of these datasets has a file whose name and content are both new, and so needs Spark."""
    for inbox in _inboxes(workspace, names):
        seen = {each for entry in inbox.ledger.entries for each in (entry.file, entry.sha256)}
        if any(not each.problem and seen.isdisjoint((each.name, each.sha256)) for each in inbox.pending):
            return True
    return False


def _inboxes(workspace: Workspace, names: Collection[str]) -> Iterator[Inbox]:
    for name, dataset in workspace.project.datasets.items():
        if name in names and isinstance(dataset, Bronze):
            # One source that can't be read must not stop the others. Its certificate says what is wrong.
            with suppress(AssayError, OSError):
                yield Inbox(workspace, dataset)


def unfinished(workspace: Workspace) -> set[str]:
    """Datasets and products whose last run failed or was killed, and Silver that Bronze has moved on from."""
    project = workspace.project
    steps = {name: last_step(workspace, name) for name in project.datasets}
    steps |= {name: last_step(workspace, report_name(name)) for name in project.products}
    behind = {
        name
        for name, dataset in project.datasets.items()
        if isinstance(dataset, Silver) and _is_behind(workspace, dataset)
    }
    return {name for name, step in steps.items() if step in ("failed", "started")} | behind


def is_idle(workspace: Workspace, names: Collection[str]) -> bool:
    """Whether a run of these datasets and products would certainly do and find nothing."""
    project = workspace.project
    datasets = (_is_settled(workspace, project.datasets[name]) for name in names if name in project.datasets)
    reports = (Report(workspace, project.products[name]) for name in names if name in project.products)
    return all(datasets) and all(
        each.is_current and last_step(workspace, each.name) == "succeeded" for each in reports
    )


def _is_settled(workspace: Workspace, dataset: Dataset) -> bool:
    if standing(workspace, dataset, now()).state not in ("ok", "quarantine"):
        return False
    version, is_bronze = workspace.version(dataset.name), isinstance(dataset, Bronze)
    wanted = loads.properties(workspace) if is_bronze else workspace.retention
    if isinstance(version, Snapshot) and not wanted.items() <= version.properties.items():
        return False
    # Only Spark can see whether a table in the engine's catalog has changed.
    if isinstance(dataset, Bronze) and (
        dataset.contract.format == "table" or Inbox(workspace, dataset).waiting
    ):
        return False
    return last_step(workspace, dataset.name) == "succeeded"


def _is_behind(workspace: Workspace, silver: Silver) -> bool:
    """Where a gate has refused the present Bronze version, trying again would change nothing."""
    try:
        source, own = workspace.version(silver.source.name), workspace.version(silver.name)
    except AssayError:
        return False
    if (
        not source
        or not source.stamped
        or (own and own.stamp and own.stamp.inputs.get(silver.source.name) == source.pin)
    ):
        return False
    commits = workspace.ops.audit.of(silver.source.name, event="committed")
    refusals = workspace.ops.audit.of(silver.name, event="refused")
    # A write from outside is for the recertification sensor to report.
    is_own = source.stamped[0] == source.pin.version
    return is_own and not (refusals and commits and refusals[-1].recorded_at > commits[-1].recorded_at)


def _age(arrival: Arrival) -> float:
    # A copy can keep an old modification time, but not an old change time.
    try:
        return time.time() - arrival.path.stat().st_ctime if arrival.path else float("inf")
    except FileNotFoundError:
        return 0
