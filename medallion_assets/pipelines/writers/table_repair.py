"""What a rebuild does first about a table whose log is damaged, since no writer can commit to that."""

import getpass
from typing import cast

from medallion_assets.contracts.datasets import Dataset
from medallion_assets.lakehouse.remedies import places_of
from medallion_assets.lakehouse.workspace import Workspace
from resources.locations import Location
from resources.ops.audit import AuditEntry, AuditEvent
from resources.repository import salvage
from resources.repository.damage import DamagedTableError, LogListing, in_words
from resources.repository.snapshots import open_snapshot
from resources.repository.views import View

# Something damaged or lost was made again.
REPAIRED = cast(AuditEvent, "repaired")
# A Bronze dataset was started again from its source, and lacks some of what it had.
RESTARTED = cast(AuditEvent, "restarted")


def record(workspace: Workspace, name: str, detail: str, event: AuditEvent = REPAIRED) -> str:
    """Puts it into ops.audit, and gives it back for the run to warn of."""
    entry = AuditEntry(
        dataset=name,
        run_id=workspace.run_id,
        event=event,
        actor=getpass.getuser(),
        detail=workspace.project.redact(detail),
    )
    workspace.ops.audit.log(entry)
    return detail


def clear_damaged_logs(workspace: Workspace, dataset: Dataset) -> list[str]:
    """Afterwards each of its tables can be opened, or is set aside. Gives a sentence for each change."""
    done = []
    for table in places_of(workspace, dataset):
        if cause := log_damage(table):
            done.append(record(workspace, dataset.name, f"{cause} {_clear(table)}"))
    return done


def log_damage(table: Location) -> str | None:
    """Looks at the files first, since this process may remember the table from before."""
    if damaged := LogListing(table).damage():
        return f"The log of {table.name} was damaged: {in_words(damaged)}."
    try:
        View(table).snapshot()
        open_snapshot(table, None)
    except DamagedTableError as error:
        return error.cause
    return None


def mend_by_its_commits(table: Location) -> str | None:
    """Where only checkpoints are damaged. Nothing is lost then, and the table keeps its id and history."""
    place = salvage.drop_damaged_checkpoints(table)
    if place is None or log_damage(table):
        return None
    return f"Its commits hold all that the checkpoint did, which is now in {place}."


def _clear(table: Location) -> str:
    return (
        mend_by_its_commits(table)
        or f"The table is made anew, and the old one is in {salvage.set_aside(table)}."
    )
