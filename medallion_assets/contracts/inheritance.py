"""Names each dataset, and fills in what it inherits from its source."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from medallion_assets.contracts.dataset import DatasetFile, SourceContract
from medallion_assets.contracts.faults import Fault, Keys, Place, nearest
from medallion_assets.contracts.lineage import RECEIVED, Bronze, Dataset, Gold, Silver
from medallion_assets.contracts.semantic import GoldFile, Measure

Parsed = tuple[DatasetFile | GoldFile, Place]
_MANAGED = re.compile(r"\w+\.\w+\.\w+_(bronze|silver|gold)")
_INHERITED = ("primary_keys", "delivery", "schema_mode", "timezone", "max_deleted", "allow_empty")


def resolve(
    files: Sequence[Parsed], shared: Sequence[Measure], faults: list[Fault], *, complete: bool
) -> dict[str, Dataset]:
    """The datasets, each after those that it needs.

    Unless the files are `complete`, a missing dataset may be one that failed to parse, and is no new fault.
    """
    names = {id(file): _name(file) for file, _ in files}
    datasets: dict[str, Dataset] = {}
    waiting = list(files)
    while ready := [entry for entry in waiting if all(n in datasets for _, n in _needs(entry[0]))]:
        done = {id(file) for file, _ in ready}
        waiting = [entry for entry in waiting if id(entry[0]) not in done]
        for file, place in ready:
            for dataset in _datasets(file, place, names[id(file)], datasets, shared, faults):
                if first := datasets.get(dataset.name):
                    where = first.place.fault((), "")
                    message = f"{dataset.name} is also defined at {where.file}:{where.line}. Rename one."
                    faults.append(place.fault((), message))
                datasets.setdefault(dataset.name, dataset)
    if complete:
        faults += _unresolved(waiting, datasets, set(names.values()))
    return datasets


def _source(file: DatasetFile | GoldFile) -> str | None:
    """The dataset that it inherits from."""
    if isinstance(file, GoldFile):
        return file.semantic_spec.source
    table = (file.contract.source_table or "").lower()
    return table if _MANAGED.fullmatch(table) and not file.contract.external else None


def _needs(file: DatasetFile | GoldFile) -> Iterator[tuple[Keys, str]]:
    if isinstance(file, GoldFile):
        yield ("semantic_spec", "source_table"), file.semantic_spec.source
        for index, join in enumerate(file.semantic_spec.joins):
            yield ("semantic_spec", "joins", index, "table"), join.dataset
        return
    if source := _source(file):
        yield ("contract", "table_options", "source_table"), source
    for index, rule in enumerate(file.contract.quality):
        if rule.rule == "references":
            yield ("contract", "quality", index, "table"), rule.table.lower()


def _unresolved(
    waiting: Sequence[Parsed], datasets: Mapping[str, Dataset], names: set[str]
) -> Iterator[Fault]:
    needs = [
        (place, keys, name) for file, place in waiting for keys, name in _needs(file) if name not in datasets
    ]
    unknown = [(place, keys, name) for place, keys, name in needs if name not in names]
    for place, keys, name in unknown:
        outside = " For a table outside the project, set `external: true`." * ("table_options" in keys)
        yield place.fault(keys, f"there is no dataset {name}. {nearest(name, names)}{outside}")
    for place, keys, name in [] if unknown else needs:
        yield place.fault(keys, f"{name} cannot be built first, because the datasets form a cycle. Break it.")


def _name(file: DatasetFile | GoldFile) -> str:
    catalog, schema, table = (_source(file) or "main.default.").split(".")
    if isinstance(file, GoldFile):
        spec = file.semantic_spec
        stem = spec.name.lower().removesuffix("_gold")
        return f"{spec.catalog or catalog}.{spec.schema_name or schema}.{stem}_gold".lower()
    target, contract = file.target, file.contract
    stem = (
        target.dataset_name
        or table.rpartition("_")[0]
        or re.sub(r"\W", "_", contract.source_id or "", flags=re.A)
    )
    return f"{target.catalog or catalog}.{target.schema_name or schema}.{stem}_{target.stage}".lower()


def _datasets(
    file: DatasetFile | GoldFile,
    place: Place,
    name: str,
    known: Mapping[str, Dataset],
    shared: Sequence[Measure],
    faults: list[Fault],
) -> Iterator[Dataset]:
    source = known.get(_source(file) or "")
    owner = file.owner or (source.owner if source else None)
    if isinstance(file, GoldFile):
        spec = file.semantic_spec.model_copy(update={"measures": _measures(file, place, shared, faults)})
        description = file.description or spec.description
        yield Gold(name=name, owner=owner, description=description, path=spec.path, place=place, spec=spec)
        return
    contract, target = file.contract, file.target
    if name.endswith(f"._{target.stage}"):
        faults.append(place.fault(("target",), "the dataset has no name. Set target.dataset_name."))
    bronze = Bronze(
        name=name,
        owner=owner,
        description=file.description,
        path=target.path,
        place=place,
        contract=_with_keys_of(contract, source),
        upstream=source.name if source else None,
    )
    if target.stage == "bronze":
        faults += (
            place.fault(
                ("target", key), f"target.{key} is for Silver. Move it there, or set `stage: silver`."
            )
            for key in target.meaning("stage", "catalog", "schema_name", "dataset_name", "path")
        )
        yield bronze
        return
    if not isinstance(source, Bronze):
        source = replace(bronze, name=name + RECEIVED, path=None)
        contract = SourceContract(format="table", landing_path=source.name)
        yield source
    inherited = {
        key: getattr(source.contract, key) for key in _INHERITED if key not in contract.model_fields_set
    }
    if not source.contract.columns and "schema_mode" in inherited:
        inherited["schema_mode"] = "additive"
    yield Silver(
        name=name,
        owner=owner,
        description=file.description or source.description,
        path=target.path,
        place=place,
        contract=contract.model_copy(update=inherited),
        source=source,
        target=target,
    )


def _with_keys_of(contract: SourceContract, source: Dataset | None) -> SourceContract:
    if isinstance(source, Silver) and "primary_keys" not in contract.model_fields_set:
        return contract.model_copy(update={"primary_keys": source.keys})
    return contract


def _measures(
    file: GoldFile, place: Place, shared: Sequence[Measure], faults: list[Fault]
) -> tuple[Measure, ...]:
    spec = file.semantic_spec
    offered = {measure.name: measure for measure in (*shared, *spec.shared_measures)}
    for index, name in enumerate(spec.measure_refs):
        if name not in offered:
            message = f"there is no shared measure {name!r}. {nearest(name, offered)}"
            faults.append(place.fault(("semantic_spec", "measure_refs", index), message))
    chosen = [offered[name] for name in spec.measure_refs if name in offered]
    return (*(chosen if spec.measure_refs else spec.shared_measures), *spec.measures)
