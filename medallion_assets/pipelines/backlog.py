"""The work that a run would find without anyone having changed a definition. It needs no Spark."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass

from medallion_assets.contracts.datasets import Bronze
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.pipelines.kinds import pipeline_of
from medallion_assets.pipelines.lineage.receiver_marks import ReceiverMark
from medallion_assets.sources.arrival import Arrival
from medallion_assets.sources.scan import SourceScan
from resources import clock
from resources.errors import AssayError


@dataclass(frozen=True)
class PendingFile:
    """An arrival that the next run has to decide on."""

    dataset: str
    content: str
    """Changes with the file, and with all that would decide on it."""
    age: float
    """Seconds since it last changed."""


def pending_files(workspace: Workspace) -> Iterator[PendingFile]:
    for scan in _scans_with_work(workspace, workspace.project.datasets):
        for arrival in scan.pending:
            content = f"{arrival.name} {arrival.sha256} {scan.attempt(arrival)}"
            yield PendingFile(scan.bronze.name, content, _age(arrival))


def has_new_rows(workspace: Workspace, names: Collection[str]) -> bool:
    """Whether one of these datasets has a file whose name and content are both new, and so needs Spark."""
    for scan in _scans_with_work(workspace, names):
        known_names = {entry.file for entry in scan.tracker.entries}
        known_hashes = {entry.sha256 for entry in scan.tracker.entries}
        for arrival in scan.pending:
            if not arrival.problem and arrival.name not in known_names and arrival.sha256 not in known_hashes:
                return True
    return False


def unfinished(workspace: Workspace) -> set[str]:
    """The datasets and products that have work left from an earlier run."""
    names = (*workspace.project.datasets, *workspace.project.products)
    return {name for name in names if pipeline_of(workspace, name).is_unfinished()}


def is_idle(workspace: Workspace, names: Collection[str]) -> bool:
    """Whether a run of these datasets and products would certainly do, find and send nothing."""
    try:
        pipelines = [pipeline_of(workspace, name) for name in names]
        return all(each.is_idle() and not ReceiverMark(each).is_due() for each in pipelines)
    except (AssayError, OSError):
        return False  # The run says what can't be read, and ends in a decision.


def _scans_with_work(workspace: Workspace, names: Collection[str]) -> Iterator[SourceScan]:
    for bronze in workspace.project.of_kind(Bronze):
        if bronze.name in names:
            # One source that can't be read must not stop the others. Its certificate says what is wrong.
            with suppress(AssayError, OSError):
                scan = SourceScan(workspace, bronze)
                if scan.pending:
                    yield scan


def _age(arrival: Arrival) -> float:
    if arrival.file is None:
        return float("inf")  # A table is never half written.
    if landed_at := arrival.landed_at():
        return (clock.now() - landed_at).total_seconds()
    # One that a fast clock has stamped must not wait for that time to come.
    return float("inf") if arrival.file.exists() else 0
