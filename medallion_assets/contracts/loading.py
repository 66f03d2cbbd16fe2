"""Reads each kind of file in turn, and checks it against those before it."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from medallion_assets.contracts import (
    model_validation,
    product_validation,
    python_checks,
    reconcile_validation,
    semantic_validation,
    time_warnings,
    validation,
)
from medallion_assets.contracts.dataset_file import DatasetFile
from medallion_assets.contracts.datasets import Bronze, Dataset, Gold, Silver
from medallion_assets.contracts.documents import Document, YamlReader, merged
from medallion_assets.contracts.faults import Fault, Keys, YamlPlace, closest
from medallion_assets.contracts.file_options import DEFAULT_FORMAT
from medallion_assets.contracts.inheritance import AnyFile, Resolver
from medallion_assets.contracts.model_datasets import ExternalModel, PythonModel, SqlModel
from medallion_assets.contracts.model_loading import model_of
from medallion_assets.contracts.model_spec import ModelFile
from medallion_assets.contracts.product import ProductSpec
from medallion_assets.contracts.reconcile_spec import ReconcileFile
from medallion_assets.contracts.reconciled import Reconciled
from medallion_assets.contracts.selection import Inventory
from medallion_assets.contracts.semantic_spec import GoldFile, MetricContractSpec
from medallion_assets.contracts.settings import Defaults, Settings
from resources.errors import UsageError
from resources.locations import Location, is_s3, local_path

_ELSEWHERE = {"product": "products", "metric_contract": "metrics"}
_CHECKS: dict[type[Dataset], Callable[[Any, Mapping[str, Dataset]], Iterable[Fault]]] = {
    Bronze: validation.check_bronze,
    Silver: validation.check_silver,
    Gold: semantic_validation.check_gold,
    SqlModel: model_validation.check_sql_model,
    PythonModel: model_validation.check_model,
    ExternalModel: model_validation.check_model,
    Reconciled: reconcile_validation.check_reconciled,
}
_FILES: dict[str, type[AnyFile]] = {"semantic_spec": GoldFile, "model": ModelFile, "reconcile": ReconcileFile}


@dataclass
class Loader:
    """What refers to a definition that has a fault is not blamed for it: see `_incomplete`."""

    reader: YamlReader
    warnings: list[Fault] = field(default_factory=list)
    """What is allowed, but may well not be meant."""
    places: dict[str, YamlPlace] = field(default_factory=dict)
    """Of each product by its name, and of each metric contract by `id@version`."""
    _incomplete: set[str] = field(default_factory=set)
    """The kinds of definition of which some could not be made out."""

    def definitions(self) -> tuple[Settings | None, Inventory, dict[str, MetricContractSpec]]:
        """What could be made out. It is whole only if the reader has no faults afterwards."""
        document = self.reader.single("assay.yaml")
        settings = self.reader.parse(Settings, document)
        datasets = self._datasets(settings)
        metrics = self._metrics(datasets)
        inventory = Inventory(datasets, self._products(datasets, metrics))
        if settings:
            self._check_schedules(settings, document.place, inventory)
        return settings, inventory, metrics

    def _datasets(self, settings: Settings | None) -> dict[str, Dataset]:
        defaults = (settings or Settings()).defaults
        parsed = [(self._dataset_file(each, defaults), each.place) for each in self.reader.folder("datasets")]
        # A model takes its name from its first balance. One that has none is only told which it might have.
        unbalanced = [
            (file, at) for file, at in parsed if isinstance(file, ModelFile) and not file.model.balances
        ]
        files = [(file, place) for file, place in parsed if file and (file, place) not in unbalanced]
        resolver = Resolver(self.reader, settings.shared_measures if settings else None)
        datasets = resolver.resolve(files, complete=len(files) == len(parsed))
        if resolver.built < len(parsed):
            self._incomplete.add("dataset")
        drafts = [model_of(file, place, self.reader, datasets) for file, place in unbalanced]
        for dataset in (*datasets.values(), *filter(None, drafts)):
            self._check_dataset(dataset, datasets)
        for dataset in datasets.values():
            if isinstance(dataset, Gold) and not self.reader.faults:
                questions = time_warnings.open_questions(dataset.spec, datasets)
                self.warnings += dataset.place.faults(questions, ("semantic_spec",))
            elif isinstance(dataset, SqlModel) and not self.reader.faults:
                self.warnings += model_validation.warnings(dataset)
        self._check_unique_paths(
            (dataset.place, (), dataset.path) for dataset in datasets.values() if dataset.path
        )
        return datasets

    def _dataset_file(self, document: Document, defaults: Defaults) -> AnyFile | None:
        data = document.data if isinstance(document.data, dict) else {}
        if key := next((key for key in _ELSEWHERE if key in data), None):
            message = f"a document with the key {key} is no dataset. Move it to {_ELSEWHERE[key]}/."
            self.reader.faults.append(document.place.fault((key,), message))
            return None
        # Also with its key misspelt, so that the fault names that key and not a missing contract.
        for key, kind in _FILES.items():
            if "contract" not in data and closest(key, data):
                return self.reader.parse(kind, document)
        if isinstance(contract := data.get("contract"), dict):
            inherited = {"contract": defaults.of(contract.get("format", DEFAULT_FORMAT))}
            document = replace(document, data=merged(inherited, data))
        return self.reader.parse(DatasetFile, document)

    def _check_dataset(self, dataset: Dataset, datasets: Mapping[str, Dataset]) -> None:
        self.reader.faults += _CHECKS[type(dataset)](dataset, datasets)
        if isinstance(dataset, SqlModel) and self._can_judge("dataset", dataset.query.tables, datasets):
            self.reader.faults += model_validation.check_tables(dataset, datasets)
        if isinstance(dataset, PythonModel):
            self.reader.faults += dataset.code.faults(python_checks.faults(dataset, self.reader.root))

    def _metrics(self, datasets: Mapping[str, Dataset]) -> dict[str, MetricContractSpec]:
        parsed = [
            (self.reader.parse(MetricContractSpec, each), each.place)
            for each in self.reader.folder("metrics")
        ]
        metrics = [(metric, place) for metric, place in parsed if metric]
        self._check_unique((place, ("version",), metric.reference) for metric, place in metrics)
        sound = []
        for metric, place in metrics:
            if self._can_judge("dataset", metric.inputs, datasets):
                faults = list(semantic_validation.check_metric(metric, place, datasets))
                self.reader.faults += faults
                if not faults:
                    sound.append(metric)
                    self.places[metric.reference] = place
                    self.warnings += place.faults(time_warnings.open_questions(metric, datasets))
        if len(sound) < len(parsed):
            self._incomplete.add("metric")
        return {metric.reference: metric for metric in sound}

    def _products(
        self, datasets: Mapping[str, Dataset], metrics: Mapping[str, MetricContractSpec]
    ) -> dict[str, ProductSpec]:
        parsed = [
            (self.reader.parse(ProductSpec, each), each.place) for each in self.reader.folder("products")
        ]
        products = [(product, place) for product, place in parsed if product]
        for product, place in products:
            self.warnings += place.faults(product_validation.unused_keys(product))
            if template := product.consumer.template:
                self.reader.attached[template.file] = template.sha256
            if self._can_judge("dataset", [product.mart], datasets):
                self.reader.faults += product_validation.check_mart(product, place, datasets)
            if "dataset" not in self._incomplete:
                self.reader.faults += reconcile_validation.check_listed(product, place, datasets)
                self.warnings += reconcile_validation.listing_warnings(product, place, datasets)
            contracts = [product.metric_contract] if product.metric_contract else []
            if self._can_judge("metric", contracts, metrics):
                self.reader.faults += product_validation.check_report(product, place, datasets, metrics)
            if not self.reader.faults:
                self.warnings += place.faults(product_validation.mixed_periods(product))
            self.places[product.product] = place
        self._check_unique((place, ("product",), product.product) for product, place in products)
        self._check_unique_paths(
            (place, ("consumer", "path"), path) for p, place in products for path in p.consumer.files.values()
        )
        if len(products) < len(parsed) or any(product.mart not in datasets for product, _ in products):
            self._incomplete.add("product")
        return {product.product: product.without_unused_keys() for product, _ in products}

    def _check_schedules(self, settings: Settings, place: YamlPlace, inventory: Inventory) -> None:
        schedules = list(enumerate(settings.schedules or ()))
        self._check_unique(
            (place, ("schedules", index, "name"), schedule.name) for index, schedule in schedules
        )
        if self._incomplete & {"dataset", "product"}:
            return
        # In Dagster, sensors and schedules share one set of names.
        is_taken = {
            "landing": True,
            "recertification": bool(inventory.products),
            "maintenance_schedule": bool(settings.maintenance.cron),
        }
        for index, schedule in schedules:
            if is_taken.get(schedule.name):
                message = f"Assay's own {schedule.name!r} has that name in Dagster. Choose another."
                self.reader.faults.append(place.fault(("schedules", index, "name"), message))
            try:
                inventory.select(schedule.select)
            except UsageError as error:
                message = f"{error.cause} {error.remedy}"
                self.reader.faults.append(place.fault(("schedules", index, "select"), message))

    def _can_judge(self, kind: str, names: Iterable[str], known: Mapping[str, object]) -> bool:
        """False if one of the names may belong to a definition that has a fault of its own."""
        return kind not in self._incomplete or all(name in known for name in names)

    def _check_unique_paths(self, uses: Iterable[tuple[YamlPlace, Keys, str]]) -> None:
        root = self.reader.root

        def spelt_one_way(path: str) -> str:
            return str(Location.of(path)) if is_s3(path) else os.path.relpath(root / local_path(path), root)

        self._check_unique((at, keys, spelt_one_way(path)) for at, keys, path in uses)

    def _check_unique(self, uses: Iterable[tuple[YamlPlace, Keys, str]]) -> None:
        """Finds the names that are used twice. Letter case does not count, as on some file systems."""
        first: dict[str, str] = {}
        for place, keys, name in uses:
            if other := first.get(name.lower()):
                message = f"{name!r} is also used at {other}. Change one of them."
                self.reader.faults.append(place.fault(keys, message))
            first.setdefault(name.lower(), place.where(keys))
