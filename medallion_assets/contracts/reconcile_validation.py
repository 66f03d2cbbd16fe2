"""Faults in reconciliations, and in the products that name them."""

from collections.abc import Iterator, Mapping

from medallion_assets.contracts.datasets import Dataset
from medallion_assets.contracts.faults import Fault, YamlPlace, nearest
from medallion_assets.contracts.product import ProductSpec
from medallion_assets.contracts.reconciled import Reconciled


def check_reconciled(dataset: Reconciled, datasets: Mapping[str, Dataset]) -> Iterator[Fault]:
    if dataset.spec.left.by.keys() != dataset.spec.right.by.keys():
        yield from dataset.place.faults(
            [(("reconcile", "right", "by"), "name the columns of the left side.")]
        )


def check_listed(product: ProductSpec, place: YamlPlace, datasets: Mapping[str, Dataset]) -> Iterator[Fault]:
    known = [dataset.spec.name for dataset in datasets.values() if isinstance(dataset, Reconciled)]
    for index, name in enumerate(product.reconciliations):
        if name not in known:
            message = f"there is no reconciliation {name!r}. {nearest(name, known)}"
            yield from place.faults([(("reconciliations", index), message)])
