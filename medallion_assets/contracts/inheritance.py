"""Names each dataset, and fills in what it inherits from its source."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter

from medallion_assets.contracts.dataset_file import TABLE, DatasetFile, SourceContract
from medallion_assets.contracts.datasets import RECEIVED, Bronze, Dataset, Gold, Silver
from medallion_assets.contracts.documents import YamlReader
from medallion_assets.contracts.faults import YamlPlace, closest, nearest
from medallion_assets.contracts.model_loading import model_of
from medallion_assets.contracts.model_spec import ModelFile
from medallion_assets.contracts.reconcile_spec import ReconcileFile
from medallion_assets.contracts.reconciled import Reconciled
from medallion_assets.contracts.semantic_spec import GoldFile, Measure

AnyFile = DatasetFile | GoldFile | ModelFile | ReconcileFile
Parsed = tuple[AnyFile, YamlPlace]
_INHERITED = ("primary_keys", "delivery", "schema_mode", "timezone", "max_deleted", "allow_empty")


@dataclass
class Resolver:
    """`shared` is None where `assay.yaml` has a fault. `built` counts the files that became a dataset."""

    reader: YamlReader
    shared: Sequence[Measure] | None
    built: int = 0
    _datasets: dict[str, Dataset] = field(default_factory=dict)

    def resolve(self, files: Sequence[Parsed], *, complete: bool) -> dict[str, Dataset]:
        """The datasets, each after those that it needs.

        Unless the files are `complete`, a missing dataset may be one that did not parse, and is no new fault.
        """
        named = self._named(files)
        if complete and len(named) == len(files):
            self._check_needs(named)
        for name in self._in_build_order(named):
            file, place = named[name]
            if all(needed in self._datasets for _, needed in file.needs()):
                self._add(name, file, place)
        return self._datasets

    def _add(self, name: str, file: AnyFile, place: YamlPlace) -> None:
        if isinstance(file, GoldFile):
            datasets = self._gold(name, file, place)
        elif isinstance(file, ModelFile):
            model = model_of(file, place, self.reader, self._datasets)
            datasets = [model] if model else []
        elif isinstance(file, ReconcileFile):
            datasets = self._reconciled(name, file, place)
        else:
            datasets = self._contracted(name, file, place)
        if datasets:
            self._datasets |= {dataset.name: dataset for dataset in datasets}
            self.built += 1

    def _named(self, files: Sequence[Parsed]) -> dict[str, Parsed]:
        named: dict[str, Parsed] = {}
        for file, place in files:
            name = file.dataset_name
            if re.search(r"\._[a-z]+$", name):  # Nothing stands before the stage.
                self.reader.faults.append(
                    place.fault(("target",), "the dataset has no name. Set target.dataset_name.")
                )
            elif name in named:
                message = f"{name} is also defined at {named[name][1].where()}. Rename one."
                self.reader.faults.append(place.fault((), message))
            else:
                named[name] = file, place
        return named

    def _check_needs(self, named: Mapping[str, Parsed]) -> None:
        """Reports each reference to a dataset that does not exist, but not those that follow from another."""
        unknown = [
            (own, keys, name)
            for own, (file, _) in named.items()
            for keys, name in file.needs()
            if name not in named
        ]
        # A dataset takes its name from its source, so a misspelt source misnames it too.
        misnamed = {own for own, _, name in unknown if name == named[own][0].source}
        causes = [
            (own, keys, name)
            for own, keys, name in unknown
            if closest(name, named.keys() - {own}) not in misnamed
        ]
        for own, keys, name in causes or unknown:
            message = f"there is no dataset {name!r}. {nearest(name, named.keys() - {own})}"
            if "table_options" in keys:
                message += " For a table outside the project, set `external: true`."
            _, place = named[own]
            self.reader.faults += place.faults([(keys, message)])

    def _in_build_order(self, named: Mapping[str, Parsed]) -> Iterator[str]:
        """Level by level, and within a level as the files stand. Datasets in a cycle are left out."""
        position = {name: index for index, name in enumerate(named)}
        sorter = TopologicalSorter[str]()
        for name, (file, _) in named.items():
            sorter.add(name, *(needed for _, needed in file.needs() if needed in named))
        try:
            sorter.prepare()
        except CycleError as error:
            # graphlib lists each dataset before the one that needs it.
            self._report_cycle(error.args[1][::-1], named)
        while ready := sorter.get_ready():
            yield from sorted(ready, key=position.__getitem__)
            sorter.done(*ready)

    def _report_cycle(self, cycle: Sequence[str], named: Mapping[str, Parsed]) -> None:
        file, place = named[cycle[0]]
        keys = next(keys for keys, name in file.needs() if name == cycle[1])
        message = f"the datasets form a cycle: {' needs '.join(cycle)}. Remove one of these links."
        self.reader.faults += place.faults([(keys, message)])

    def _gold(self, name: str, file: GoldFile, place: YamlPlace) -> list[Dataset]:
        measures = self._measures(file, place)
        if measures is None:
            return []
        spec = file.semantic_spec.model_copy(update={"measures": measures})
        owner = file.owner or self._datasets[spec.source].owner
        description = file.description or spec.description
        return [Gold(name=name, owner=owner, description=description, path=spec.path, place=place, spec=spec)]

    def _reconciled(self, name: str, file: ReconcileFile, place: YamlPlace) -> list[Dataset]:
        spec = file.reconcile
        owner = file.owner or self._datasets[file.source].owner
        return [
            Reconciled(
                name=name, owner=owner, description=file.description, path=spec.path, place=place, spec=spec
            )
        ]

    def _measures(self, file: GoldFile, place: YamlPlace) -> tuple[Measure, ...] | None:
        spec = file.semantic_spec
        offered = {measure.name: measure for measure in (*(self.shared or ()), *spec.shared_measures)}
        unknown = [
            (("measure_refs", index), f"there is no shared measure {name!r}. {nearest(name, offered)}")
            for index, name in enumerate(spec.measure_refs)
            if name not in offered
        ]
        if unknown:
            if self.shared is not None:
                self.reader.faults += place.faults(unknown, ("semantic_spec",))
            return None
        shared = [offered[name] for name in spec.measure_refs] or spec.shared_measures
        return (*shared, *spec.measures)

    def _contracted(self, name: str, file: DatasetFile, place: YamlPlace) -> list[Dataset]:
        """A Silver dataset that reads anything but Bronze gives two: itself, and a Bronze one before it."""
        source = self._datasets.get(file.source or "")
        own = Bronze(
            name=name,
            owner=file.owner or (source.owner if source else None),
            description=file.description,
            path=file.target.path,
            place=place,
            contract=_with_keys_of(file.contract, source),
            upstream=source.name if source else None,
        )
        if file.target.stage == "bronze":
            misplaced = file.target.meaning("stage", "catalog", "schema_name", "dataset_name", "path")
            message = "this key is for Silver. Move it there, or set `stage: silver`."
            self.reader.faults += place.faults((("target", key), message) for key in misplaced)
            return [own]
        if isinstance(source, Bronze):
            return [_silver(own, file, file.contract, source)]
        received = replace(own, name=name + RECEIVED, path=None)
        return [
            received,
            _silver(own, file, SourceContract(format=TABLE, landing_path=received.name), received),
        ]


def _silver(own: Bronze, file: DatasetFile, contract: SourceContract, source: Bronze) -> Silver:
    """`own` holds the name, the owner and the place."""
    inherited = {
        key: getattr(source.contract, key) for key in _INHERITED if key not in contract.model_fields_set
    }
    if not source.contract.columns and "schema_mode" in inherited:
        inherited["schema_mode"] = "additive"
    return Silver(
        name=own.name,
        owner=own.owner,
        description=own.description or source.description,
        path=own.path,
        place=own.place,
        contract=contract.model_copy(update=inherited),
        source=source,
        target=file.target,
    )


def _with_keys_of(contract: SourceContract, source: Dataset | None) -> SourceContract:
    if isinstance(source, Silver) and "primary_keys" not in contract.model_fields_set:
        return contract.model_copy(update={"primary_keys": source.keys})
    return contract
