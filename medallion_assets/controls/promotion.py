"""Whether one version of a dataset is sound. It is measured on demand, and never depends on a product."""

from collections.abc import Mapping
from datetime import datetime

from certification.records import Subject
from medallion_assets.contracts.lineage import Bronze, Dataset, Gold
from medallion_assets.controls import bronze, gold, memory, silver
from medallion_assets.controls.measurement import Control, Measurement
from medallion_assets.inputs import Inputs
from medallion_assets.ledger import Ledger
from medallion_assets.sql.events import Events
from medallion_assets.sql.semantic import Bound
from medallion_assets.workspace import Version, Workspace
from resources.errors import DataError, RefusedError
from resources.tables import Pin, Snapshot

CHECKS = {"bronze": bronze.CHECKS, "silver": silver.CHECKS, "gold": gold.CHECKS}


def subject(dataset: Dataset, pin: Pin) -> Subject:
    return Subject(
        name=dataset.name, table_id=pin.id, version=pin.version, definition_hash=dataset.definition
    )


def subjects(workspace: Workspace, pins: Mapping[str, Pin]) -> dict[str, Subject]:
    datasets = workspace.project.datasets
    return {name: subject(datasets[name], pin) for name, pin in pins.items() if name in datasets}


def measured(
    workspace: Workspace, dataset: Dataset, version: Version, now: datetime, *, strict: bool = False
) -> Measurement:
    def recall_or_measure() -> Measurement:
        inputs = _built_from(workspace, dataset, version)
        key = _key(dataset, version, inputs)
        return memory.recall(workspace, dataset.name, key, now) or keep(
            dataset, version, inputs, _measure(dataset, version, inputs, now)
        )

    return memory.attempt(dataset.name, CHECKS[dataset.stage], now, recall_or_measure, strict=strict)


def recalled(workspace: Workspace, dataset: Dataset, version: Version, now: datetime) -> Measurement | None:
    """What is stored about this version, with no Spark."""
    try:
        key = _key(dataset, version, _built_from(workspace, dataset, version))
    except DataError:
        return None
    return memory.recall(workspace, dataset.name, key, now)


def keep(dataset: Dataset, version: Version, inputs: Inputs, found: Measurement) -> Measurement:
    ends = subjects(inputs.workspace, {dataset.name: version.pin} | inputs.pins)
    return memory.store(inputs.workspace, found, _key(dataset, version, inputs), list(ends.values()))


def require(inputs: Inputs, now: datetime) -> None:
    """Refuses to let anything be built from a version that is not promoted."""
    for name, version in inputs.versions.items():
        dataset = inputs.workspace.project.datasets[name]
        if blockers := measured(inputs.workspace, dataset, version, now, strict=True).blockers:
            raise refusal(
                f"Its input {name} is not promoted at version {version.pin.version}.", dataset, blockers
            )


def refusal(cause: str, dataset: Dataset | None, blockers: list[Control]) -> RefusedError:
    lines = dict.fromkeys(line for control in blockers for line in _lines(control))
    return RefusedError("\n  ".join([cause, *lines]), _remedy(dataset))


def refused_candidate(dataset: Gold, inputs: Inputs, now: datetime) -> Measurement | None:
    """The audit that a candidate from these inputs failed."""
    return memory.recall(inputs.workspace, dataset.name, _candidate_key(dataset, inputs), now)


def keep_refused(dataset: Gold, inputs: Inputs, audit: Measurement) -> None:
    key = _candidate_key(dataset, inputs)
    candidate = Subject(
        name=dataset.name, table_id=f"candidate-{key[:16]}", version=0, definition_hash=dataset.definition
    )
    memory.store(inputs.workspace, audit, key, [candidate, *subjects(inputs.workspace, inputs.pins).values()])


def _candidate_key(dataset: Gold, inputs: Inputs) -> str:
    return memory.key(dataset.definition, inputs.versions.values(), "candidate")


def _lines(control: Control) -> list[str]:
    said = (
        control.detail
        if control.observed is None
        else f"{control.check} is {control.observed}: {control.detail}"
    )
    return [said, *(f"  {sample}" for sample in control.samples[:5])]


def _remedy(dataset: Dataset | None) -> str:
    if dataset is None:
        return "Correct the data or the spec, and run again."
    if isinstance(dataset, Bronze):
        command = f"assay files replace {dataset.name} FILE --reason …"
        return f"Restore the table, or load the delivery again with `{command}`."
    return f"Build it again with `assay run --rebuild {dataset.name}+`."


def _built_from(workspace: Workspace, dataset: Dataset, version: Version) -> Inputs:
    if isinstance(dataset, Bronze):
        return Inputs(workspace, {})
    if not version.stamp or version.stamp.definition != dataset.definition:
        raise DataError(f"{dataset.name} was not built by its present definition.")
    return Inputs.at(workspace, version.stamp.inputs)


def _key(dataset: Dataset, version: Version, inputs: Inputs) -> str:
    workspace = inputs.workspace
    aside = None if isinstance(dataset, Gold) else workspace.quarantine(dataset).snapshot()
    receipts = []
    if isinstance(dataset, Bronze) and isinstance(version, Snapshot):
        receipts = [
            entry for entry in Ledger.of(workspace, dataset, version).entries if entry.status != "dismissed"
        ]
    read = [inputs.versions[name] for name in sorted(inputs.versions)]
    return memory.key(dataset.definition, [version, aside, *read], *receipts)


def _measure(dataset: Dataset, version: Version, inputs: Inputs, now: datetime) -> Measurement:
    workspace = inputs.workspace
    if isinstance(dataset, Gold):
        return gold.measure(dataset, Bound(dataset.spec, inputs), workspace.frame(version))
    assert isinstance(version, Snapshot)
    earlier = memory.earlier(workspace, dataset, version, now)
    if isinstance(dataset, Bronze):
        return bronze.measure(workspace, dataset, version, earlier)
    rebuilt = not version.stamp or version.stamp.note != "merge"
    return silver.measure(Events(dataset, inputs), version, None if rebuilt else earlier)
