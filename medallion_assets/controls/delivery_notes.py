"""What a reader of the certificate should know about a feed's files, although it blocks nothing."""

import re
from collections.abc import Iterator, Sequence

from certification.disclosures import Note, NoteCode
from certification.values import quantity
from medallion_assets.controls.measurement import some
from medallion_assets.sources.assumptions import assumed_readings
from medallion_assets.sources.reading import without_values
from medallion_assets.sources.scan import SourceScan

_KINDS_SHOWN = 5
_NUMBER = re.compile(r"\b[0-9][0-9,]*\b")
# The measurement of the table reports each rule by itself.
_OF_A_RULE = re.compile(r"[0-9,]+ (row breaks|rows break) the rule ")


def notes(scan: SourceScan) -> list[Note]:
    """A handful, however many deliveries there are."""
    return [*_warnings(scan), *_unloaded(scan), *_assumptions(scan)]


def _warnings(scan: SourceScan) -> Iterator[Note]:
    """Warnings that differ only in their values and numbers are of one kind, worded as the newest is."""
    wording: dict[str, str] = {}
    files_of: dict[str, list[str]] = {}
    for delivery in reversed(scan.tracker.live):
        for warning in delivery.receipts[0].warnings:
            if _OF_A_RULE.match(warning):
                continue
            text = without_values(warning)
            kind = _NUMBER.sub("", text)
            wording.setdefault(kind, text)
            files_of.setdefault(kind, []).append(delivery.file)

    kinds = list(wording)
    for kind in kinds[:_KINDS_SHOWN]:
        files = files_of[kind]
        yield Note(code=NoteCode.WARNING, message=f"{files[0]}: {wording[kind]}{_and_earlier(files)}")
    if others := kinds[_KINDS_SHOWN:]:
        count = quantity(len(others), "more kind of warning stands", "more kinds of warning stand")
        yield Note(code=NoteCode.WARNING, message=f"{count} in the receipts in ops.tracker.")


def _unloaded(scan: SourceScan) -> Iterator[Note]:
    repeats = [entry.file for entry in reversed(scan.tracker.set_aside.values()) if entry.status == "repeat"]
    if repeats:
        message = f"Skipped for having the content of a file that was loaded: {some(repeats)}."
        yield Note(code=NoteCode.WARNING, message=message)
    if waiting := [arrival.name for arrival in reversed(scan.waiting)]:
        message = f"Not loaded for lack of a ready marker or sidecar: {some(waiting)}."
        yield Note(code=NoteCode.WARNING, message=message)


def _assumptions(scan: SourceScan) -> Iterator[Note]:
    files_of: dict[str, list[str]] = {}
    for delivery in reversed(scan.tracker.live):
        for assumption in assumed_readings(scan.bronze.contract, delivery.receipts[0].dialect):
            files_of.setdefault(assumption, []).append(delivery.file)
    for assumption, files in files_of.items():
        yield Note(code=NoteCode.ASSUMED_READING, message=f"{files[0]} {assumption}{_and_earlier(files)}")


def _and_earlier(files: Sequence[str]) -> str:
    if len(files) == 1:
        return ""
    return f" The same goes for {quantity(len(files) - 1, 'earlier file')}."
