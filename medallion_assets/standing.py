"""Where a dataset stands, from what is stored. It needs no Spark. Private."""

from dataclasses import dataclass, replace
from datetime import datetime

from medallion_assets.arrivals import Inbox
from medallion_assets.contracts.lineage import Bronze, Dataset, Gold
from medallion_assets.controls import promotion
from medallion_assets.controls.measurement import Measurement
from medallion_assets.controls.operations import last_step
from medallion_assets.inputs import Inputs
from medallion_assets.workspace import Workspace
from resources.errors import DataError


@dataclass(frozen=True)
class Standing:
    dataset: str
    state: str
    """ok, quarantine, behind, not built, not measured, files, failed, refused or blocked."""
    note: str = ""
    next: str = ""
    version: int | None = None
    rows: int | None = None
    measurement: Measurement | None = None

    @property
    def is_trouble(self) -> bool:
        return self.state in ("files", "failed", "refused", "blocked")


def standing(workspace: Workspace, dataset: Dataset, now: datetime) -> Standing:
    try:
        version = workspace.version(dataset.name)
        found = promotion.recalled(workspace, dataset, version, now) if version else None
        state = Standing(dataset.name, *_state(workspace, dataset, found))
    except DataError as error:
        return Standing(dataset.name, "blocked", error.cause)
    return (
        replace(state, version=version.pin.version, rows=version.rows, measurement=found)
        if version
        else state
    )


def _state(workspace: Workspace, dataset: Dataset, found: Measurement | None) -> tuple[str, str, str]:
    name, version = dataset.name, workspace.version(dataset.name)
    inbox = Inbox(workspace, dataset) if isinstance(dataset, Bronze) else None
    if found and found.blockers:
        return (
            "blocked",
            found.blockers[0].detail,
            f"assay files list {name}" if inbox else f"assay run --rebuild {name}+",
        )
    if (step := last_step(workspace, name)) in ("failed", "refused"):
        return str(step), workspace.ops.audit.of(name, event=step)[-1].detail.partition("\n")[0], "assay run"
    if inbox and inbox.pending:
        return "behind", f"{len(inbox.pending)} to load", "assay run"
    if inbox and inbox.problems:
        return "files", f"{len(inbox.problems)} rejected or held", f"assay files list {name}"
    if not version:
        return "not built", "", "assay run"
    latest = Inputs.latest(workspace, (*dataset.inputs, *dataset.looks_up)).pins
    if not inbox and (
        not version.stamp or (version.stamp.definition, version.stamp.inputs) != (dataset.definition, latest)
    ):
        return "behind", "its inputs or its definition changed", "assay run"
    if not found:
        return "not measured", "it changed since its gate was measured", "assay run"
    aside = None if inbox or isinstance(dataset, Gold) else workspace.quarantine(dataset).snapshot()
    if count := inbox.ledger.open_rows if inbox else aside and aside.rows:
        return "quarantine", f"{count:,} open", f"assay quarantine list {name}"
    return "ok", "", ""
