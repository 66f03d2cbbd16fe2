"""Holds `ops.audit` and `ops.tracker` to what they held at the last decision. They may only have grown."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

from certification.disclosures import Note, NoteCode
from certification.records import OpsMark
from medallion_assets.assurance.continuity.witness import Predecessor
from medallion_assets.contracts.base import digest
from medallion_assets.contracts.datasets import Bronze
from medallion_assets.contracts.product import ProductSpec
from medallion_assets.controls.assurance_controls import IncidentTimeline
from medallion_assets.lakehouse.deliveries import TrackerState
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.semantics.report import report_name
from resources.errors import DataError
from resources.ops.audit import AuditLogger
from resources.ops.ops_table import Entry
from resources.ops.tracker import TrackerStore

_AUDIT = "audit"
_TRACKER = "tracker"


@dataclass
class OpsReview:
    """What became of the last decision's marks."""

    lost: list[OpsMark] = field(default_factory=list)
    """Their entries are gone or changed. They are handed on as they are, so that time mends nothing."""
    notes: list[Note] = field(default_factory=list)
    """About the losses that someone has answered for."""

    def causes(self, product: str) -> Iterator[str]:
        """A sentence for each table that has lost entries. Only a later incident can answer for it."""
        for table in sorted({mark.table for mark in self.lost}):
            datasets = ", ".join(mark.dataset for mark in self.lost if mark.table == table)
            yield (
                f"ops.{table} has lost or changed entries that an earlier decision rested on, of {datasets}. "
                "Restore the table. If that can't be done, have an owner resolve an incident that is opened "
                f"after `assay certify` has recorded the loss: `assay incident open {product} --reason …`."
            )


def review(
    workspace: Workspace,
    product: ProductSpec,
    predecessor: Predecessor,
    incidents: Sequence[IncidentTimeline],
    now: datetime,
) -> OpsReview:
    found = OpsReview()
    names = _asset_names(workspace, product)
    for mark in _earlier_marks(predecessor):
        if mark.dataset not in names or _still_holds(workspace, mark):
            continue
        if answer := _answer_for_loss(workspace, mark, incidents):
            message = f"ops.{mark.table} has lost entries of {mark.dataset}. {answer}"
            found.notes.append(Note(code=NoteCode.RECORDS_LOST, message=message))
        else:
            found.lost.append(mark.model_copy(update={"missed_at": mark.missed_at or now}))
    return found


def next_marks(
    workspace: Workspace, product: ProductSpec, lost: Sequence[OpsMark], now: datetime
) -> list[OpsMark]:
    """Those that this decision hands on."""
    marks = {(mark.table, mark.dataset): mark for mark in lost}
    for name in _asset_names(workspace, product):
        for table in (_AUDIT, _TRACKER):
            if (table, name) not in marks and (last := _last_lasting_entry(workspace, table, name)):
                marks[table, name] = OpsMark(
                    table=table,
                    dataset=name,
                    until=last.recorded_at,
                    entries_hash=_table(workspace, table).hash_until(name, last.recorded_at),
                    taken_at=now,
                )
    return list(marks.values())


def _asset_names(workspace: Workspace, product: ProductSpec) -> list[str]:
    datasets = workspace.project.lineage_of(product, lookups=True)
    return [*(dataset.name for dataset in datasets), report_name(product)]


def _earlier_marks(predecessor: Predecessor) -> Iterator[OpsMark]:
    if predecessor.lakehouse_is_new or predecessor.witness is None:
        return
    yield from predecessor.witness.ops_marks

    # Evaluator 1 kept no marks. But each table that it saw had been built, and so had left a trace.
    stored = predecessor.stored
    if stored and stored.run.evaluator_version is None and not predecessor.witness.ops_marks:
        subjects = [gate.downstream_subject for gate in stored.decision.gates]
        decided_at = stored.decision.evaluated_at
        for name in {subject.name for subject in subjects if subject and subject.table_id}:
            yield OpsMark(table=_AUDIT, dataset=name, until=decided_at, taken_at=decided_at)


def _still_holds(workspace: Workspace, mark: OpsMark) -> bool:
    table = _table(workspace, mark.table)
    try:
        if table.hash_until(mark.dataset, mark.until) == mark.entries_hash:
            return True
        entries = [entry for entry in table.of(mark.dataset) if entry.recorded_at <= mark.until]
    except DataError:
        return False
    if mark.entries_hash is None:
        return bool(entries)
    return _earlier_hash_of(entries) == mark.entries_hash


def _answer_for_loss(
    workspace: Workspace, mark: OpsMark, incidents: Sequence[IncidentTimeline]
) -> str | None:
    for incident in incidents:
        is_about_it = mark.missed_at is not None and incident.steps["opened"] >= mark.missed_at
        if is_about_it and not incident.drill and "resolved" in incident.steps:
            return f"An owner answered for that in {incident.id}."
    if mark.table == _TRACKER:
        with suppress(DataError):
            discarded = workspace.ops.audit.last(mark.dataset, event="discarded")
            if discarded and discarded.recorded_at > mark.taken_at:
                return "Bronze had lost their loads, and a rebuild loaded the source again."
    return None


def _table(workspace: Workspace, name: str) -> AuditLogger | TrackerStore:
    return workspace.ops.audit if name == _AUDIT else workspace.ops.tracker


def _last_lasting_entry(workspace: Workspace, table: str, name: str) -> Entry | None:
    """Without the tracker's entries of a load that has not been committed, which a recovery may remove."""
    dataset = workspace.project.datasets.get(name)
    try:
        if table == _AUDIT:
            return workspace.ops.audit.last(name)
        entries = TrackerState.of(workspace, dataset).entries if isinstance(dataset, Bronze) else []
        return entries[-1] if entries else None
    except DataError:
        return None  # The dataset's own gate says that it can't be read.


def _earlier_hash_of(entries: Sequence[Entry]) -> str:
    """As older decisions have it. It takes each entry apart, which is slow for years of them."""
    return digest([{name: value for name, value in vars(entry).items() if value} for entry in entries])
