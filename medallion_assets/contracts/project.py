"""Loads a project's folder, and reports every fault in it at once."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from certification.governance import Authorities
from certification.policy import Policy
from medallion_assets.contracts import inheritance, semantic_validation, validation
from medallion_assets.contracts.dataset import DatasetFile
from medallion_assets.contracts.documents import Document, Reader, yaml_files
from medallion_assets.contracts.faults import Fault, Place, ProjectError, nearest
from medallion_assets.contracts.lineage import RECEIVED, Bronze, Dataset, Gold, Silver
from medallion_assets.contracts.owners import Owners
from medallion_assets.contracts.product import Product
from medallion_assets.contracts.semantic import GoldFile, MetricContract
from medallion_assets.contracts.settings import Settings
from resources.errors import UsageError

_FOLDERS = ("datasets", "products", "metrics", "governance")


@dataclass(frozen=True, eq=False)
class Project:
    """`datasets` are in an order in which they can be built; `metrics` go by `id@version`."""

    root: Path
    settings: Settings
    datasets: Mapping[str, Dataset]
    products: Mapping[str, Product]
    metrics: Mapping[str, MetricContract]
    policy: Policy
    authorities: Authorities
    owners: Owners
    revision: str
    _environment: Mapping[str, str]

    def dataset(self, word: str) -> Dataset:
        """By its full name or its table's name. A name with no stage means Bronze."""
        for wanted in (word.lower(), f"{word.lower()}_bronze"):
            found = [d for name, d in self.datasets.items() if wanted in (name, name.rpartition(".")[2])]
            if len(found) > 1:
                raise UsageError(
                    f"More than one dataset is called {word}.", nearest("", [d.name for d in found])
                )
            if found:
                return found[0]
        raise UsageError(f"There is no dataset {word}.", nearest(word, map(_short, self.datasets)))

    def product(self, name: str) -> Product:
        if name not in self.products:
            raise UsageError(f"There is no product {name}.", nearest(name, self.products))
        return self.products[name]

    def metric_of(self, product: Product) -> MetricContract | None:
        return self.metrics.get(product.metric_contract or "")

    def upstream(self, *names: str, lookups: bool = False) -> list[Dataset]:
        """These datasets and all that their rows come from, in build order."""
        found, waiting = set[str](), list(names)
        while waiting:
            if (name := waiting.pop()) not in found:
                found.add(name)
                waiting += (*self.datasets[name].inputs, *(self.datasets[name].looks_up if lookups else ()))
        return [dataset for name, dataset in self.datasets.items() if name in found]

    def downstream(self, names: Iterable[str]) -> set[str]:
        """These names, and all datasets and products that depend on them."""
        found = set(names)
        for name, dataset in self.datasets.items():
            if found.intersection((*dataset.inputs, *dataset.looks_up)):
                found.add(name)
        return found | {name for name, product in self.products.items() if product.mart in found}

    def select(self, words: Sequence[str]) -> set[str]:
        """The datasets and products that `assay run` takes these words for; no word means all."""
        return {name for word in words or ["*"] for name in self._selected(word)}

    def redact(self, text: str) -> str:
        """Puts `${NAME}` back where a value from the environment stands."""
        return _redact(text, self._environment)

    def _selected(self, word: str) -> set[str]:
        pattern = word.strip("+").replace("/", ".").lower()
        found = {name for name in self.products if fnmatchcase(name.lower(), pattern)}
        for name in self.datasets:
            whole = name.removesuffix(RECEIVED)
            forms = (name, whole, whole.rpartition("_")[0])
            if any(fnmatchcase(form, pattern) or fnmatchcase(_short(form), pattern) for form in forms):
                found.add(name)
        if not found and word != "*":
            raise UsageError(
                f"Nothing is called {word}.", nearest(pattern, [*map(_short, self.datasets), *self.products])
            )
        roots = [self.products[name].mart for name in found if name in self.products]
        roots += [name for name in found if name in self.datasets and word.startswith("+")]
        needed = {dataset.name for dataset in self.upstream(*roots, lookups=True)}
        return needed | (self.downstream(found) if word.endswith("+") else found)


def _short(name: str) -> str:
    return name.rpartition(".")[2]


def _redact(text: str, environment: Mapping[str, str]) -> str:
    for name, value in sorted(environment.items(), key=lambda item: -len(item[1])):
        text = text.replace(value, f"${{{name}}}") if len(value) > 3 else text
    return text


def revision(root: Path) -> str:
    """A hash of the project's YAML files."""
    files = [root / "assay.yaml", *(file for folder in _FOLDERS for file in yaml_files(root / folder))]
    hashed = hashlib.sha256()
    for file in filter(Path.is_file, files):
        with file.open("rb") as content:
            hashed.update(file.relative_to(root).as_posix().encode(errors="replace"))
            hashed.update(hashlib.file_digest(content, "sha256").digest())
    return hashed.hexdigest()


def load_project(root: Path | str) -> Project:
    """Raises `ProjectError`, which lists each fault with its file and line."""
    root = Path(root).resolve()
    if not (root / "datasets").is_dir():
        remedy = "Name the project with -C DIR, or start one with `assay init DIR` or `assay demo`."
        raise UsageError(f"{root} is not an Assay project: it has no datasets folder.", remedy)
    reader, before = Reader(root), revision(root)
    settings = reader.parse(Settings, reader.single("assay.yaml")) or Settings()
    datasets = _datasets(reader, settings)
    metrics, products = _metrics_and_products(reader, datasets)
    policy = _policy(reader)
    authorities = reader.parse(Authorities, reader.single("governance/authorities.yaml"))
    owners = reader.parse(Owners, reader.single("governance/owners.yaml"))
    if not reader.faults and datasets is not None and policy and authorities and owners:
        project = Project(
            root,
            settings,
            datasets,
            products,
            metrics,
            policy,
            authorities,
            owners,
            before,
            reader.environment,
        )
        reader.faults += _schedules(project, reader.single("assay.yaml").place)
        if not reader.faults:
            return project
    raise ProjectError(Fault(f.file, f.line, _redact(f.message, reader.environment)) for f in reader.faults)


def _datasets(reader: Reader, settings: Settings) -> dict[str, Dataset] | None:
    """None if some could not be made out, so that what refers to them is not blamed for it."""
    sound = len(reader.faults)
    defaults = {"contract": settings.defaults.model_dump(exclude_unset=True, exclude_none=True)}
    files: list[inheritance.Parsed] = []
    for document in reader.folder("datasets"):
        data = document.data if isinstance(document.data, dict) else {}
        file: GoldFile | DatasetFile | None
        if any(key.startswith("seman") for key in data):
            file = reader.parse(GoldFile, document)
        else:
            contract = data.get("contract")
            reads_files = isinstance(contract, dict) and contract.get("format") not in ("table", "static")
            merged = _merged(defaults, data) if reads_files else document.data
            file = reader.parse(DatasetFile, Document(merged, document.place))
        files += [(file, document.place)] if file else []
    complete = len(reader.faults) == sound
    datasets = inheritance.resolve(files, settings.shared_measures, reader.faults, complete=complete)
    complete = len(reader.faults) == sound
    for dataset in datasets.values():
        match dataset:
            case Bronze():
                reader.faults += validation.check_bronze(dataset, datasets)
            case Silver():
                reader.faults += validation.check_silver(dataset, datasets)
            case Gold():
                reader.faults += semantic_validation.check_gold(dataset, datasets)
    paths = [(dataset.place, (), dataset.path) for dataset in datasets.values() if dataset.path]
    reader.faults += _taken(paths, reader.root)
    return datasets if complete else None


def _metrics_and_products(
    reader: Reader, datasets: Mapping[str, Dataset] | None
) -> tuple[dict[str, MetricContract], dict[str, Product]]:
    sound = len(reader.faults)
    metrics = [(m, d.place) for d in reader.folder("metrics") if (m := reader.parse(MetricContract, d))]
    complete = len(reader.faults) == sound
    products = [(p, d.place) for d in reader.folder("products") if (p := reader.parse(Product, d))]
    by_reference = {metric.reference: metric for metric, _ in metrics}
    for metric, place in metrics if datasets is not None else ():
        reader.faults += semantic_validation.check_metric(metric, place, datasets or {})
    for product, place in products if datasets is not None and complete else ():
        reader.faults += semantic_validation.check_product(product, place, datasets or {}, by_reference)
    reader.faults += _taken([(place, ("version",), metric.reference) for metric, place in metrics])
    reader.faults += _taken([(place, ("product",), product.product) for product, place in products])
    files = [(place, ("consumer", "path"), f) for p, place in products for f in p.consumer.files.values()]
    reader.faults += _taken(files, reader.root)
    return by_reference, {product.product: product for product, _ in products}


def _taken(claims: Iterable[tuple[Place, tuple[str, ...], str]], root: Path | None = None) -> Iterator[Fault]:
    """Names, or with a `root` paths, that are claimed twice."""
    first: dict[str, Fault] = {}
    for place, keys, name in claims:
        here = place.fault(keys, "")
        if (
            other := first.setdefault(str((root / name).resolve() if root else name).lower(), here)
        ) is not here:
            yield place.fault(keys, f"{name} is also used at {other.file}:{other.line}. Change one of them.")


def _policy(reader: Reader) -> Policy | None:
    default = Reader(Path(__file__).parent).single("default_policy.yaml")
    own = reader.single("governance/policy.yaml")
    return reader.parse(Policy, Document(_merged(default.data, own.data), own.place))


def _merged(base: Any, own: Any) -> Any:
    """`own` over `base`, key by key. A null takes a key of `base` away."""
    if not (isinstance(base, dict) and isinstance(own, dict)):
        return own
    merged = base | {key: _merged(base.get(key), value) for key, value in own.items()}
    return {key: value for key, value in merged.items() if value is not None or key not in base}


def _schedules(project: Project, place: Place) -> Iterator[Fault]:
    schedules = list(enumerate(project.settings.schedules or ()))
    yield from _taken([(place, ("schedules", "name"), schedule.name) for _, schedule in schedules])
    for index, schedule in schedules:
        try:
            project.select(schedule.select)
        except UsageError as error:
            yield place.fault(("schedules", index, "select"), f"{error.cause} {error.remedy}")
