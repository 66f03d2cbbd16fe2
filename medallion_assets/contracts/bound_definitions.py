"""The definitions that an approval and the registry bind, key by key, as `bound_keys` says."""

from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from certification.governance import Definition, Definitions
from medallion_assets.contracts.base import Model, digest
from medallion_assets.contracts.bound_keys import ADDRESSES, Binding, binding_of, can_change_a_result
from medallion_assets.contracts.product import ProductSpec
from medallion_assets.contracts.project import Project
from medallion_assets.contracts.semantic_spec import MetricContractSpec
from medallion_assets.contracts.settings import Settings


class _Key(NamedTuple):
    """A key that does not have its default, and so one that is added to Assay later changes no hash."""

    pattern: str
    """Its path as `binding_of` takes it."""
    path: str
    value: str


def calculation(project: Project, contract: MetricContractSpec, ends: Iterable[str]) -> Definitions:
    """The contract, and all that can change a figure on the way to it or to these datasets."""
    datasets = project.upstream(*contract.inputs, *ends, lookups=True)
    definitions = {dataset.name: _of_dataset(project, dataset.name, Binding.APPROVAL) for dataset in datasets}
    definitions[f"metric {contract.metric_contract}"] = _definition(
        project, {"metric": contract}, Binding.APPROVAL
    )
    definitions["assay.yaml"] = _definition(
        project, {"settings": _without_tuning(project.settings)}, Binding.APPROVAL
    )
    return definitions


def rules(project: Project, product: ProductSpec) -> Definitions:
    """The calendars, rules and tolerances of the product and of its datasets."""
    datasets = project.lineage_of(product, lookups=True)
    definitions = {dataset.name: _of_dataset(project, dataset.name, Binding.REGISTRY) for dataset in datasets}
    definitions[f"product {product.product}"] = _definition(project, {"product": product}, Binding.REGISTRY)
    return definitions


def reading(project: Project, bronze: str) -> Definition:
    """The part of a calculation that a load goes by. Its receipt keeps it, as Bronze is never rebuilt."""
    return _of_dataset(project, bronze, Binding.APPROVAL)


# Products share their datasets, and each fingerprint asks again.
@lru_cache(maxsize=1024)
def _of_dataset(project: Project, name: str, binding: Binding) -> Definition:
    return _definition(project, project.datasets[name].sections, binding)


def _definition(project: Project, sections: Mapping[str, Model], binding: Binding) -> Definition:
    hashed = {}
    text = {}
    for section, model in sections.items():
        for key in _keys(model, section, section):
            if binding in binding_of(key.pattern):
                text[key.path] = project.redact(key.value)
                hashed[key.path] = text[key.path] if key.pattern in ADDRESSES else key.value
    return Definition(hash=digest(hashed), text=text)


def _keys(value: object, pattern: str, path: str) -> Iterator[_Key]:
    if isinstance(value, Model):
        yield from _keys_of_model(value, pattern, path)
    elif isinstance(value, dict):
        # The order counts too: that of the columns says how a file with no header is read.
        yield _Key(pattern, path, ", ".join(value))
        for name, item in value.items():
            yield from _keys(item, f"{pattern}.*", f"{path}.{name}")
    elif isinstance(value, tuple) and value:
        for index, item in enumerate(value):
            yield from _keys(item, f"{pattern}[]", f"{path}[{index}]")
    else:
        yield _Key(pattern, path, _as_yaml(value))


def _keys_of_model(model: Model, pattern: str, path: str) -> Iterator[_Key]:
    for name, field in type(model).model_fields.items():
        value = getattr(model, name)
        if value != field.get_default(call_default_factory=True):
            key = field.alias or name
            yield from _keys(value, f"{pattern}.{key}", f"{path}.{key}")
    # It may say something by being there at all, as `as_of: {}` does.
    if not model.meaning() and pattern.count(".") == 1:
        yield _Key(pattern, path, "{}")


def _as_yaml(value: object) -> str:
    if value is None:
        return "null"
    if isinstance(value, bool):
        return str(value).lower()
    if value == ():
        return "[]"
    return str(value)


def _without_tuning(settings: Settings) -> Settings:
    conf = {key: value for key, value in sorted(settings.engine.conf.items()) if can_change_a_result(key)}
    return settings.model_copy(update={"engine": settings.engine.model_copy(update={"conf": conf})})
