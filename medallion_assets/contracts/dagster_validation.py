"""Names that differ in the YAML and are one in Dagster, which joins their parts with underscores."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from medallion_assets.contracts.dagster_names import input_name
from medallion_assets.contracts.datasets import Dataset
from medallion_assets.contracts.faults import Fault, Keys, YamlPlace
from medallion_assets.contracts.gate_ids import GateIds
from medallion_assets.contracts.selection import Inventory
from medallion_assets.contracts.settings import Settings

_UPSTREAM_ASSETS = ("contract", "upstream_assets")


@dataclass(frozen=True)
class _Use:
    """Dagster gives `name` to `subject`, which stands under these keys."""

    name: str
    subject: str
    place: YamlPlace
    keys: Keys = ()


def check_graph(
    inventory: Inventory,
    product_places: Mapping[str, YamlPlace],
    settings: Settings,
    settings_place: YamlPlace,
) -> Iterator[Fault]:
    """For a project that has no other fault."""
    steps = [_Use(name.replace(".", "__"), name, each.place) for name, each in inventory.datasets.items()]
    for name, product in inventory.products.items():
        place = product_places[name]
        for kind in ("report", "certificate"):
            steps.append(_Use(f"{kind}__{name}", f"the {kind} of {name}", place, ("product",)))
        yield from _clashes(_gates(inventory.lineage_of(product)))
    # Jobs and steps share one set of names.
    for index, schedule in enumerate(settings.schedules or ()):
        if schedule.select:
            subject = f"the job of the schedule {schedule.name}"
            steps.append(
                _Use(f"{schedule.name}_selection", subject, settings_place, ("schedules", index, "name"))
            )
    yield from _clashes(steps)

    own_keys = _own_keys(inventory)
    for dataset in inventory.datasets.values():
        yield from _clashes(_inputs(dataset))
        yield from _check_upstream_assets(dataset, own_keys)


def _clashes(uses: list[_Use]) -> Iterator[Fault]:
    first: dict[str, _Use] = {}
    for use in uses:
        other = first.setdefault(use.name, use)
        if other is not use:
            message = f"{use.subject} and {other.subject} would both be {use.name} in Dagster. Rename one."
            yield use.place.fault(use.keys, message)


def _gates(lineage: list[Dataset]) -> list[_Use]:
    ids = GateIds(lineage)
    return [
        _Use(gate, f"the gate from {upstream} to {dataset.name}", dataset.place)
        for dataset in lineage
        for upstream, gate in ids.into(dataset).items()
    ]


def _inputs(dataset: Dataset) -> list[_Use]:
    names = [*dict.fromkeys(dataset.needs), *dataset.upstream_assets]
    if dataset.feed:
        names.append(dataset.feed)
    return [_Use(input_name(name), f"its input {name}", dataset.place) for name in names]


def _own_keys(inventory: Inventory) -> set[str]:
    names = [*inventory.datasets, *(each.feed for each in inventory.datasets.values() if each.feed)]
    for product in inventory.products:
        names += [f"report.{product}", f"certificate.{product}"]
    return {name.replace(".", "/") for name in names}


def _check_upstream_assets(dataset: Dataset, own_keys: set[str]) -> Iterator[Fault]:
    contract = dataset.sections.get("contract")
    keys = getattr(contract, "upstream_assets", ())
    if keys and not dataset.feed:
        message = "this is for a source outside the project. Move it to the contract that reads that source."
        yield from dataset.place.faults([(_UPSTREAM_ASSETS, message)])
    for key in own_keys.intersection(keys):
        message = f"{key} is one of this project's assets. To read a dataset, name it as the source_table."
        yield from dataset.place.faults([(_UPSTREAM_ASSETS, message)])
