"""Carries an orphaned Bronze table over to a dataset of the project, or lets the project go on without it.

An adoption first records what it is about to do. Runs refuse the dataset while that record stands, and each
step can be taken again, so one that was killed is finished by the same command. It removes no ops row.
"""

import getpass
from dataclasses import replace
from datetime import timedelta
from typing import Literal

from certification.values import quantity
from medallion_assets.contracts.base import Model
from medallion_assets.contracts.datasets import RECEIVED, Bronze
from medallion_assets.contracts.faults import nearest
from medallion_assets.lakehouse.deliveries import TrackerState
from medallion_assets.lakehouse.orphans import ABANDONED, ADOPTED, Orphan, last_holder, orphans, remember_path
from medallion_assets.lakehouse.workspace import Workspace
from resources import clock
from resources.errors import DataError, UsageError
from resources.locations import Location
from resources.ops.audit import AuditEntry, AuditEvent
from resources.repository.snapshots import Snapshot, open_snapshot


class Adoption(Model):
    """One that has been begun."""

    format: Literal[1] = 1
    orphan: str
    folder: str
    """Where its table lay: from the project's root if it is below that, so that a copy finds its own."""


def adopt_command(new: str, old: str) -> str:
    return f"`assay files adopt {new} {old} --reason …`"


def unfinished_adoption(workspace: Workspace, bronze: Bronze) -> Adoption | None:
    record = _record(workspace, bronze)
    return Adoption.model_validate_json(record.read_bytes()) if record.exists() else None


def adopt(workspace: Workspace, bronze: Bronze, old: str, reason: str, folder: str | None = None) -> str:
    """`old` may be the dataset's own name, after a change of `path`. `folder` says where its table is."""
    storage = workspace.storage
    with storage.lock(bronze.name):
        adoption = unfinished_adoption(workspace, bronze) or _begin(workspace, bronze, old, folder)
        with storage.lock(adoption.orphan):
            _copy_deliveries(workspace, adoption.orphan, bronze.name)
            _copy_commits(workspace, adoption.orphan, bronze.name)
            source = workspace.root.locate(adoption.folder).canonical()
            _move(source.parent / f"{source.name}_quarantine", workspace.quarantine(bronze).location)
            _move(source, workspace.location(bronze))
            remember_path(workspace, bronze)
            table = workspace.table(bronze).snapshot()
            if table is None:
                raise DataError(f"The table of {adoption.orphan} has left {source}.", "Put it back there.")

            live = quantity(len(TrackerState.of(workspace, bronze).live), "delivery", "deliveries")
            summary = f"{adoption.orphan} is carried over to {bronze.name}, with {live}"
            detail = f"{summary}. Reason: {reason}"
            if adoption.orphan != bronze.name:
                _audit(workspace, adoption.orphan, ADOPTED, detail)
            _audit(workspace, bronze.name, ADOPTED, detail, table.pin.id)
            # It has built the dataset, which may have nothing else to load for a long time.
            _audit(workspace, bronze.name, "succeeded", "")
            _record(workspace, bronze).remove()
    return summary


def abandon(workspace: Workspace, old: str, reason: str) -> str:
    """Deletes nothing, so the table can still be adopted by a dataset that has not loaded."""
    orphan = _orphan_named(workspace, old)
    live = quantity(len(orphan.tracker.live), "delivery", "deliveries")
    summary = f"{orphan.name} is abandoned, with {live}"
    _audit(workspace, orphan.name, ABANDONED, f"{summary}. Reason: {reason}")
    return summary


def _begin(workspace: Workspace, bronze: Bronze, old: str, folder: str | None) -> Adoption:
    """Checks all that could stop it halfway."""
    has_moved = _is_called(bronze.name, old) and not any(each.name == old for each in orphans(workspace))
    orphan = last_holder(workspace, bronze.name) if has_moved else _orphan_named(workspace, old)
    table = _table_of(workspace, bronze, orphan, folder)
    target = workspace.location(bronze)
    own_entries = {entry.recorded_at for entry in workspace.ops.tracker.of(bronze.name)}
    # A dataset that gets an earlier name back finds its own entries from then, which the orphan has too.
    has_own_entries = not own_entries <= {
        entry.recorded_at for entry in workspace.ops.tracker.of(orphan.name)
    }
    is_taken = table.location != target and (target.names() or workspace.quarantine(bronze).location.names())
    if has_own_entries or is_taken:
        raise UsageError(
            f"{bronze.name} has a table or deliveries of its own, and two histories can't be joined.",
            "Give the dataset a name and a path that have never loaded, and adopt the table under those.",
        )
    if has_moved and table.location == target:
        raise UsageError(
            f"The table of {bronze.name} is where it belongs.", "Name the dataset's earlier name."
        )

    address = str(table.location).removeprefix(f"{workspace.root.canonical()}/")
    adoption = Adoption(orphan=orphan.name, folder=address)
    _record(workspace, bronze).replace(adoption.model_dump_json().encode())
    return adoption


def _table_of(workspace: Workspace, bronze: Bronze, orphan: Orphan, folder: str | None) -> Snapshot:
    if folder:
        table = open_snapshot(workspace.root.locate(folder).canonical(), None)
    else:
        table = orphan.table or workspace.table(bronze).snapshot()
    if table is None or orphan.table_id not in (None, table.pin.id):
        raise DataError(
            f"The table of {orphan.name} is not at {folder or 'any place that Assay knows of'}.",
            "Give its folder with --from.",
        )
    return table


def _orphan_named(workspace: Workspace, name: str) -> Orphan:
    known = orphans(workspace)
    matches = [orphan for orphan in known if _is_called(orphan.name, name)]
    if len(matches) != 1:
        names = [orphan.name for orphan in known]
        remedy = nearest(name, names) if names else "The project has none."
        raise UsageError(f"{name} names no single orphaned table.", remedy)
    return matches[0]


def _is_called(full_name: str, given: str) -> bool:
    """The catalog, the schema and the stage may be left out, as they may for a dataset."""
    endings = (f".{given.lower()}{stage}" for stage in ("", "_bronze", RECEIVED, f"_silver{RECEIVED}"))
    return f".{full_name}".endswith(tuple(endings))


def _copy_deliveries(workspace: Workspace, old: str, new: str) -> None:
    """The tracker's entries keep their times, so that a dead feed is no fresher under its new name."""
    tracker = workspace.ops.tracker
    present = set(tracker.of(new))
    copies = [replace(entry, dataset=new) for entry in tracker.of(old)]
    tracker.append([entry for entry in copies if entry not in present])


def _copy_commits(workspace: Workspace, old: str, new: str) -> None:
    """They tell a table that has lost a load from a crash. They go last: ops.audit only grows at its end."""
    audit = workspace.ops.audit
    present = {(entry.table_id, entry.version) for entry in audit.of(new, event="committed")}
    start = max([clock.now(), *(entry.recorded_at for entry in audit.of(new))])
    copies = [
        replace(entry, dataset=new, recorded_at=start + timedelta(microseconds=number))
        for number, entry in enumerate(audit.of(old, event="committed"), 1)
        if (entry.table_id, entry.version) not in present
    ]
    audit.append(copies)


def _move(source: Location, target: Location) -> None:
    if source == target or not source.exists():
        return
    try:
        source.move_to(target)
    except OSError as error:
        raise DataError(
            f"{source} could not be moved to {target}: {error.strerror}.",
            "Move that folder there yourself, and give the same command again.",
        ) from error


def _audit(
    workspace: Workspace, name: str, event: AuditEvent, detail: str, table_id: str | None = None
) -> None:
    entry = AuditEntry(
        dataset=name,
        run_id=workspace.run_id,
        event=event,
        table_id=table_id,
        actor=getpass.getuser(),
        detail=workspace.project.redact(detail),
    )
    workspace.ops.audit.log(entry)


def _record(workspace: Workspace, bronze: Bronze) -> Location:
    return workspace.storage.root / f"_adoptions/{bronze.name}.json"
