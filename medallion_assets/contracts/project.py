"""Loads a project's folder, and reports every fault in it at once."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from certification.governance import Authorities
from certification.policy import Policy
from medallion_assets.contracts.base import digest
from medallion_assets.contracts.dagster_validation import check_graph
from medallion_assets.contracts.datasets import Dataset
from medallion_assets.contracts.documents import YamlReader, content_hash, yaml_files
from medallion_assets.contracts.environment import Environment
from medallion_assets.contracts.faults import Fault, ProjectError, YamlPlace
from medallion_assets.contracts.loading import Loader
from medallion_assets.contracts.owners import Owners
from medallion_assets.contracts.policies import REGISTRY, default_policy, read_policies
from medallion_assets.contracts.product import ProductSpec
from medallion_assets.contracts.selection import Inventory
from medallion_assets.contracts.semantic_spec import MetricContractSpec, Semantics
from medallion_assets.contracts.settings import Settings
from resources.errors import UsageError
from resources.locations import local_path

_FOLDERS = ("datasets", "products", "metrics", "governance")


@dataclass(frozen=True, eq=False)
class Project(Inventory):
    """All of a project's YAML, with no faults in it. `metrics` go by `id@version`."""

    root: Path
    settings: Settings
    metrics: Mapping[str, MetricContractSpec]
    policy: Policy
    authorities: Authorities
    owners: Owners
    revision: str
    _environment: Environment
    successor_policy: Policy | None = None
    """What `assay register` would put in force, while the registry still pins version 1 of the default."""
    warnings: tuple[Fault, ...] = ()
    """What is allowed, but may well not be meant. `assay validate` shows these."""
    places: Mapping[str, YamlPlace] = field(default_factory=dict)
    """Of each product by its name, and of each metric contract by `id@version`."""
    texts: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Of each YAML file, as it was read."""
    _attached: tuple[str, ...] = ()
    """The files beside the YAML that `revision` covers, such as the SQL of models."""

    @property
    def is_as_on_disk(self) -> bool:
        attached = {name: content_hash(self.root / name) for name in self._attached}
        return self.revision == digest(revision(self.root), attached)

    def metric_of(self, product: ProductSpec) -> MetricContractSpec | None:
        return self.metrics.get(product.metric_contract or "")

    def needed_by(self, product: ProductSpec) -> list[Dataset]:
        """All datasets that its report and its metric contract read, lookups too, in build order."""
        contract = self.metric_of(product)
        return self.upstream(*self.ends_of(product), *(contract.inputs if contract else ()), lookups=True)

    def shown_by(self, product: ProductSpec) -> Semantics:
        """The report's fields, labels, units and relationships: the metric contract's, or else the mart's."""
        contract = self.metric_of(product)
        return contract.at_grain if contract else self.mart_of(product).figures

    def domains_fed_by(self, dataset: str) -> list[str | None]:
        """Those of the products that it feeds. While it feeds none, a person of any domain may sign."""
        downstream = self.downstream([dataset])
        domains = [product.domain for name, product in self.products.items() if name in downstream]
        return domains or [authority.domain for authority in self.authorities.authorities]

    def redact(self, text: str) -> str:
        """Puts `${NAME}` back where a value from the environment stands."""
        return self._environment.redact(text)

    def expand(self, redacted: str) -> str:
        """Undoes `redact`, with the values that the variables have now."""
        text, _unset = Environment().expand(redacted, file="")
        return text


def revision(root: Path) -> str:
    """A hash of the project's YAML files, and of the registry, which says which policy is in force."""
    files = [root / "assay.yaml", root / REGISTRY]
    files += [file for folder in _FOLDERS for file in yaml_files(root / folder)]
    hashed = hashlib.sha256()
    for file in filter(Path.is_file, files):
        with file.open("rb") as content:
            hashed.update(file.relative_to(root).as_posix().encode(errors="replace"))
            hashed.update(hashlib.file_digest(content, "sha256").digest())
    return hashed.hexdigest()


def load_project(root: Path | str) -> Project:
    """Raises `ProjectError`, which lists each fault with its file and line."""
    root = local_path(root).resolve()
    if not (root / "datasets").is_dir():
        remedy = (
            "Name the folder that holds datasets/, which a command takes as -C DIR. "
            "Or start a project with `assay init DIR` or `assay demo`."
        )
        raise UsageError(f"{root} is not an Assay project: it has no datasets folder.", remedy)
    # Hashed first, so that an edit made while the files are read shows as a newer revision.
    before = revision(root)
    reader = YamlReader(root)
    loader = Loader(reader)
    settings, inventory, metrics = loader.definitions()
    policies = read_policies(reader)
    authorities = reader.parse(Authorities, reader.single("governance/authorities.yaml"))
    owners = reader.parse(Owners, reader.single("governance/owners.yaml"))
    if settings and not reader.faults:
        reader.faults += check_graph(inventory, loader.places, settings, reader.single("assay.yaml").place)
    if reader.faults or not (settings and policies and authorities and owners):
        raise ProjectError(map(reader.environment.redact_fault, reader.faults))
    return Project(
        datasets=inventory.datasets,
        products=inventory.products,
        root=root,
        settings=settings,
        metrics=metrics,
        policy=policies.in_force,
        authorities=authorities,
        owners=owners,
        revision=digest(before, reader.attached),
        places=loader.places,
        texts=reader.texts,
        _attached=tuple(reader.attached),
        _environment=reader.environment,
        successor_policy=policies.successor,
        warnings=tuple(sorted(map(reader.environment.redact_fault, loader.warnings))),
    )


def load_remains(root: Path) -> Project:
    """What is needed to raise an alert about a project that does not load: no datasets and no products.

    Where the routes can't be read, alerts wait for them.
    """
    reader = YamlReader(root)
    settings = reader.parse(Settings, reader.single("assay.yaml"))
    owners = reader.parse(Owners, reader.single("governance/owners.yaml"))
    return Project(
        datasets={},
        products={},
        root=root,
        settings=settings or Settings(),
        metrics={},
        policy=Policy.model_validate(default_policy()),
        authorities=Authorities(),
        owners=owners or Owners(default=None),
        revision=revision(root),
        _environment=reader.environment,
    )
