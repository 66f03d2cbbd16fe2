"""The work that a run would find without anyone having changed a definition. It needs no Spark. Private."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

from medallion_assets.arrivals import Inbox
from medallion_assets.contracts.lineage import Bronze, Silver
from medallion_assets.controls.operations import last_step
from medallion_assets.reports import report_name
from medallion_assets.sources.adapters import Arrival
from medallion_assets.workspace import Workspace
from resources.errors import AssayError


@dataclass(frozen=True)
class Pending:
    dataset: str
    content: str
    age: float
    """Seconds since it last changed."""


def arrivals(workspace: Workspace) -> Iterator[Pending]:
    for name, dataset in workspace.project.datasets.items():
        try:
            found = Inbox(workspace, dataset) if isinstance(dataset, Bronze) else None
            yield from (
                (Pending(name, f"{a.name} {a.sha256} {found.attempt(a)}", _age(a)) for a in found.pending)
                if found
                else ()
            )
        except (AssayError, OSError):
            # One source that can't be read must not stop the others. Its certificate says what is wrong.
            continue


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
    return time.time() - arrival.path.stat().st_ctime if arrival.path else float("inf")
