"""The deliveries behind a product: each file with its hash, and the business date of each feed."""

from collections.abc import Iterator, Mapping
from datetime import date, datetime
from typing import Literal

from certification.disclosures import Note, NoteCode
from medallion_assets.contracts.base import Model
from medallion_assets.contracts.project import Project
from medallion_assets.lakehouse.deliveries import TrackerState

_CORRECTIONS = ("replaced", "withdrawn", "replayed", "dismissed")


class SourceFile(Model):
    file: str
    sha256: str
    business_date: date | None
    delivery_id: str
    state: str
    """Only the rows of a `live` one count."""
    rows: int


class SourceCorrection(Model):
    """What was done to a delivery after it came."""

    action: str
    file: str
    sha256: str
    delivery_id: str | None
    reason: str
    at: datetime


class SourceFiles(Model):
    """The artifact that lists what one Bronze dataset has loaded."""

    format: Literal[1] = 1
    dataset: str
    files: tuple[SourceFile, ...]
    corrections: tuple[SourceCorrection, ...] = ()


def source_files(project: Project, dataset: str, tracker: TrackerState) -> SourceFiles:
    files = [
        SourceFile(
            file=delivery.file,
            sha256=delivery.entry.sha256,
            business_date=delivery.business_date,
            delivery_id=delivery.id,
            state=delivery.state,
            rows=delivery.rows,
        )
        for delivery in tracker.deliveries.values()
    ]
    corrections = [
        SourceCorrection(
            action=entry.status,
            file=entry.file,
            sha256=entry.sha256,
            delivery_id=entry.delivery_id,
            reason=project.redact(entry.reason),
            at=entry.recorded_at,
        )
        for entry in tracker.entries
        if entry.status in _CORRECTIONS
    ]
    return SourceFiles(dataset=dataset, files=tuple(files), corrections=tuple(corrections))


def date_notes(trackers: Mapping[str, TrackerState]) -> Iterator[Note]:
    """Feeds whose files carry no business date are not compared."""
    latest = {}
    for dataset, tracker in trackers.items():
        if dates := [delivery.business_date for delivery in tracker.live if delivery.business_date]:
            latest[dataset] = max(dates)
    if len(set(latest.values())) > 1:
        listed = "; ".join(f"{dataset} is as of {day}" for dataset, day in latest.items())
        yield Note(
            code=NoteCode.DATES_DIFFER, message=f"The inputs are of different business dates: {listed}."
        )
