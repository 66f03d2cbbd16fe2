"""The contracts under which live deliveries were loaded, where those are not today's."""

from collections.abc import Iterator
from contextlib import suppress

from certification.governance import Definition, Definitions
from certification.records import EarlierReading
from certification.values import short_hash
from medallion_assets.contracts.datasets import Bronze
from medallion_assets.controls.measurement import some
from medallion_assets.lakehouse.deliveries import TrackerState
from medallion_assets.lakehouse.workspace import Workspace
from resources.errors import DataError


def earlier_readings(workspace: Workspace, calculation: Definitions) -> list[EarlierReading]:
    """Of the Bronze datasets in this calculation."""
    readings: list[EarlierReading] = []
    for bronze in workspace.project.of_kind(Bronze):
        if bronze.name in calculation:
            with suppress(DataError):  # Its gate says that it can't be read.
                readings += _readings(
                    bronze.name, TrackerState.of(workspace, bronze), calculation[bronze.name]
                )
    return readings


def name_in_approval(reading: EarlierReading) -> str:
    return f"{reading.dataset} as it was for {reading.files} ({short_hash(reading.definition.hash)})"


def _readings(dataset: str, tracker: TrackerState, present: Definition) -> Iterator[EarlierReading]:
    definitions = {}
    files: dict[str, list[str]] = {}
    for delivery in tracker.live:
        for receipt in delivery.receipts:
            if receipt.read_by and receipt.read_by.hash != present.hash:
                definitions[receipt.read_by.hash] = receipt.read_by
                files.setdefault(receipt.read_by.hash, []).append(delivery.file)
    for key, definition in definitions.items():
        yield EarlierReading(
            dataset=dataset, files=some(list(dict.fromkeys(files[key]))), definition=definition
        )
