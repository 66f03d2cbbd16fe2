"""Finds datasets and products by name, and follows the lineage between them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import TypeVar

from medallion_assets.contracts.datasets import RECEIVED, Dataset, Mart
from medallion_assets.contracts.faults import nearest
from medallion_assets.contracts.product import ProductSpec
from medallion_assets.contracts.reconciled import Reconciled
from resources.errors import UsageError

D = TypeVar("D", bound=Dataset)


@dataclass(frozen=True, eq=False)
class Inventory:
    """A project's datasets and products. `datasets` are in an order in which they can be built."""

    datasets: Mapping[str, Dataset]
    products: Mapping[str, ProductSpec]

    def dataset(self, word: str) -> Dataset:
        """By its full name or its table's name. A name with no stage means Bronze."""
        for wanted in (word.lower(), f"{word.lower()}_bronze"):
            found = [name for name in self.datasets if wanted in (name, _short(name))]
            if len(found) > 1:
                raise UsageError(f"More than one dataset is called {word}.", nearest("", found))
            if found:
                return self.datasets[found[0]]
        raise UsageError(f"There is no dataset {word}.", nearest(word, map(_short, self.datasets)))

    def product(self, name: str) -> ProductSpec:
        if name not in self.products:
            raise UsageError(f"There is no product {name}.", nearest(name, self.products))
        return self.products[name]

    def mart_of(self, product: ProductSpec) -> Mart:
        mart = self.datasets[product.mart]
        assert isinstance(mart, Mart), "Validation refuses any other mart."
        return mart

    def reconciliations_called(self, word: str) -> list[Reconciled]:
        """By its own name, its table's name or its full name."""
        return [each for each in self.of_kind(Reconciled) if word.lower() in _forms(each.name)]

    def reconciliations_of(self, product: ProductSpec) -> list[Reconciled]:
        """Those that it lists. Validation sees to it that each name stands for one."""
        return [each for word in product.reconciliations for each in self.reconciliations_called(word)]

    def ends_of(self, product: ProductSpec) -> list[str]:
        """The datasets that have an edge into its report: its mart and its reconciliations."""
        return [product.mart, *(each.name for each in self.reconciliations_of(product))]

    def lineage_of(self, product: ProductSpec, *, lookups: bool = False) -> list[Dataset]:
        """All datasets that its certificate is about, in build order."""
        return self.upstream(*self.ends_of(product), lookups=lookups)

    def of_kind(self, kind: type[D]) -> list[D]:
        """The datasets of one kind, in build order."""
        return [dataset for dataset in self.datasets.values() if isinstance(dataset, kind)]

    def upstream(self, *names: str, lookups: bool = False) -> list[Dataset]:
        """These datasets and all that their rows come from, in build order."""
        found = set[str]()
        waiting = list(names)
        while waiting:
            if (name := waiting.pop()) not in found:
                found.add(name)
                waiting += self.datasets[name].needs if lookups else self.datasets[name].inputs
        return [dataset for name, dataset in self.datasets.items() if name in found]

    def downstream(self, names: Iterable[str]) -> set[str]:
        """These names, and all datasets and products that depend on them."""
        found = set(names)
        # One pass is enough, because each dataset comes after those that it needs.
        for name, dataset in self.datasets.items():
            if found.intersection(dataset.needs):
                found.add(name)
        return found | {
            name for name, each in self.products.items() if found.intersection(self.ends_of(each))
        }

    def select(self, words: Sequence[str]) -> set[str]:
        """The datasets and products that `assay run` takes these words for; no word means all."""
        return {name for word in words or ["*"] for name in self._selected(word)}

    def _selected(self, word: str) -> set[str]:
        """A product brings all that it needs. `+name` adds what lies upstream, `name+` what is downstream."""
        found = self._matching(word.strip("+").replace("/", ".").lower())
        if not found and word != "*":
            known = [*map(_short, self.datasets), *self.products]
            raise UsageError(f"Nothing is called {word}.", nearest(word.strip("+"), known))
        roots = [end for name in found if name in self.products for end in self.ends_of(self.products[name])]
        if word.startswith("+"):
            roots += [name for name in found if name in self.datasets]
        if word.endswith("+"):
            found = self.downstream(found)
        needed = {dataset.name for dataset in self.upstream(*roots, lookups=True)}
        return needed | found

    def _matching(self, pattern: str) -> set[str]:
        products = {name for name in self.products if fnmatchcase(name.lower(), pattern)}
        datasets = {
            name for name in self.datasets if any(fnmatchcase(form, pattern) for form in _forms(name))
        }
        return products | datasets


def _forms(name: str) -> list[str]:
    """A dataset answers to its name with or without its stage, and with or without catalog and schema."""
    whole = name.removesuffix(RECEIVED)
    forms = [name, whole, whole.rpartition("_")[0]]
    return [*forms, *map(_short, forms)]


def _short(name: str) -> str:
    return name.rpartition(".")[2]
