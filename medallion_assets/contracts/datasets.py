"""The kinds of dataset: named, with all that they inherit filled in.

Each class answers what can be known from the YAML alone. How a kind is built and measured is in its class
under `pipelines`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from certification.values import GateRole
from medallion_assets.contracts.base import Model, digest
from medallion_assets.contracts.calendar import Expect
from medallion_assets.contracts.dataset_file import DatasetTarget, SourceContract
from medallion_assets.contracts.faults import YamlPlace
from medallion_assets.contracts.file_options import Column
from medallion_assets.contracts.quality import References
from medallion_assets.contracts.semantic_spec import Dimension, Measure, Semantics, SemanticViewSpec
from medallion_assets.contracts.sql.quoting import quote

LINEAGE = {
    "_source_file": "string",
    "_source_row": "bigint",
    "_file_sha256": "string",
    "_source_system": "string",
    "_run_id": "string",
    "_ingested_at": "timestamp",
    "_delivery_id": "string",
    "_business_date": "date",
}
HISTORY = ("_valid_from", "_valid_to", "_is_current")
RECEIVED = "_received"
CURRENCY_NAMES = ("currency", "ccy")
"""What a column of currencies is usually called."""

# These say when and whether rows arrive, not what they are.
_NOT_CONTENT = (
    "landing_path",
    "expect",
    "changed_file",
    "max_deleted",
    "allow_empty",
    "ready_marker",
    "static_options",
    "signoff",
    "upstream_assets",
)
_DELIVERY_KEYS = {"landing_path", "expect", "ready_marker", "changed_file"}


def data_columns(columns: Mapping[str, str]) -> dict[str, str]:
    """A table's columns without those that Assay adds for lineage and history."""
    return {name: kind for name, kind in columns.items() if name not in LINEAGE and name not in HISTORY}


@dataclass(frozen=True, kw_only=True, eq=False)
class Dataset(ABC):
    """What the rest of Assay may ask of any dataset. The defaults are those of a table built from others."""

    has_quarantine: ClassVar[bool] = False

    name: str
    owner: str | None
    description: str | None
    path: str | None
    place: YamlPlace

    @property
    @abstractmethod
    def stage(self) -> str:
        """`bronze`, `silver` or `gold`."""

    @property
    @abstractmethod
    def inputs(self) -> tuple[str, ...]:
        """The datasets that its rows come from. Each is an edge with a gate."""

    @property
    @abstractmethod
    def definition(self) -> str:
        """A hash of all that decides its rows. Tables and approvals store it, so it must stay as it is."""

    @property
    @abstractmethod
    def sections(self) -> Mapping[str, Model]:
        """Its YAML with all that it inherits, by the keys at the top of its document."""

    @property
    @abstractmethod
    def keys(self) -> tuple[str, ...]:
        """The columns that identify a row."""

    @property
    @abstractmethod
    def known_columns(self) -> list[str] | None:
        """In lower case. None where they are only known once a file has been read."""

    @property
    @abstractmethod
    def column_descriptions(self) -> Mapping[str, str | None]:
        """What the YAML says about the table's columns, by their names."""

    @property
    @abstractmethod
    def allow_empty(self) -> bool:
        """Whether it can be certified with no rows."""

    @property
    def grain(self) -> str:
        """What one row stands for, as a sentence."""
        return "One row for each record that was delivered."

    @property
    def looks_up(self) -> tuple[str, ...]:
        """The datasets that only its quality rules read."""
        return ()

    @property
    def needs(self) -> tuple[str, ...]:
        """All datasets that are built before it."""
        return (*self.inputs, *self.looks_up)

    @property
    def feed(self) -> str | None:
        """The name in the lineage of the source outside the project that delivers to it, if one does."""
        return None

    @property
    def upstream_assets(self) -> tuple[str, ...]:
        """The keys of the Dagster assets outside the project that make what is delivered to it."""
        return ()

    @property
    def loader(self) -> "Bronze | None":
        """The dataset that holds its deliveries, if it has any."""
        return None

    @property
    def calendar(self) -> Expect | None:
        """When its deliveries are due."""
        return self.loader.contract.expect if self.loader else None

    @property
    def delivery_settings(self) -> Mapping[str, object] | None:
        """When and whence its rows arrive, which is no part of its `definition`."""
        return None

    @property
    def currencies(self) -> Mapping[str, str]:
        """For each money column that names one, its currency column. Both are as this table names them."""
        return {}

    @property
    def is_view(self) -> bool:
        return False

    @property
    def keeps_history(self) -> bool:
        """Whether it holds every version of a key, as SCD2."""
        return False

    def balances(self, upstream: str) -> bool:
        """Whether its balance of rows and money is about the edge from this upstream."""
        return True

    def role_of(self, upstream: str) -> GateRole | None:
        """Set where the edge from this upstream needs other checks than those of the dataset's stage."""
        return None


@dataclass(frozen=True, kw_only=True, eq=False)
class ContractedDataset(Dataset):
    """A dataset whose rows are held to a source contract."""

    has_quarantine: ClassVar[bool] = True

    contract: SourceContract

    @property
    def sections(self) -> Mapping[str, Model]:
        return {"contract": self.contract}

    @property
    def looks_up(self) -> tuple[str, ...]:
        tables = (rule.table.lower() for rule in self.contract.quality if isinstance(rule, References))
        return tuple(dict.fromkeys(tables))

    @property
    def declared(self) -> dict[str, Column]:
        """The declared columns, by the names that they have in Bronze."""
        return self.contract.columns

    @property
    def currencies(self) -> Mapping[str, str]:
        return {name: column.currency for name, column in self.declared.items() if column.currency}

    @property
    def allow_empty(self) -> bool:
        return self.contract.allow_empty

    @property
    def delivery_settings(self) -> Mapping[str, object]:
        settings = self.contract.model_dump(include=_DELIVERY_KEYS)
        if database := self.contract.jdbc_options:
            settings["jdbc_options"] = database.meaning()
        if self.contract.signoff:
            settings["signoff"] = True
        return settings

    def _content(self) -> dict[str, object]:
        columns = [(name, column.meaning("description")) for name, column in self.contract.columns.items()]
        content = self.contract.meaning(*_NOT_CONTENT) | {"columns": columns}
        if database := self.contract.jdbc_options:
            content["jdbc_options"] = database.selection()
        return content


@dataclass(frozen=True, kw_only=True, eq=False)
class Bronze(ContractedDataset):
    """What arrived. A Silver dataset that reads anything but Bronze keeps its deliveries in one of these."""

    stage: ClassVar[str] = "bronze"

    upstream: str | None = None
    """The dataset that it copies, where its source is one of the project's own."""

    @property
    def inputs(self) -> tuple[str, ...]:
        return (self.upstream,) if self.upstream else ()

    @cached_property
    def definition(self) -> str:
        return digest(self._content())

    @property
    def keys(self) -> tuple[str, ...]:
        return self.contract.primary_keys

    @property
    def known_columns(self) -> list[str] | None:
        if not self.contract.columns or self.contract.schema_mode == "additive":
            return None
        return [name.lower() for name in (*self.contract.columns, *LINEAGE, "_rescued")]

    @property
    def column_descriptions(self) -> Mapping[str, str | None]:
        return {name: column.description for name, column in self.declared.items()}

    @property
    def feed(self) -> str | None:
        return None if self.upstream else self.landing

    @property
    def upstream_assets(self) -> tuple[str, ...]:
        return self.contract.upstream_assets

    @property
    def loader(self) -> "Bronze":
        return self

    @property
    def landing(self) -> str:
        """The name of the source in the lineage."""
        return "landing." + self.name.removesuffix("_bronze").removesuffix(RECEIVED)

    @property
    def source_system(self) -> str:
        return self.contract.source_system or self.contract.source_id or self.landing


@dataclass(frozen=True, kw_only=True, eq=False)
class Silver(ContractedDataset):
    """The curated state. `contract` holds the keys and the delivery mode even where they are inherited."""

    stage: ClassVar[str] = "silver"

    source: Bronze
    target: DatasetTarget

    @property
    def inputs(self) -> tuple[str, ...]:
        return (self.source.name,)

    @property
    def sections(self) -> Mapping[str, Model]:
        return {"contract": self.contract, "target": self.target}

    @cached_property
    def definition(self) -> str:
        target = self.target.meaning("catalog", "schema_name", "dataset_name", "path", "max_deleted")
        declared = [(name, column.type, column.mandatory) for name, column in self.declared.items()]
        dated = self.source.contract.as_of is not None
        return digest(self._content(), target, list(self.target.derived), declared, dated)

    @property
    def keys(self) -> tuple[str, ...]:
        return tuple(map(self.renamed, self.contract.primary_keys))

    @property
    def known_columns(self) -> list[str] | None:
        inherited = self.source.known_columns
        if inherited is None:
            return None
        names = [self.renamed(name) for name in (*inherited, *self.declared)]
        names += self.target.derived
        if self.keeps_history:
            names += HISTORY
        return [name.lower() for name in names]

    @property
    def column_descriptions(self) -> Mapping[str, str | None]:
        return {self.renamed(name): column.description for name, column in self.declared.items()}

    @property
    def grain(self) -> str:
        if not self.keys:
            return super().grain
        if self.keeps_history:
            return f"One row for each version of each {', '.join(self.keys)}."
        return f"One row for each {', '.join(self.keys)}."

    @property
    def loader(self) -> Bronze:
        return self.source

    @property
    def keeps_history(self) -> bool:
        return self.target.state_model == "scd2"

    @property
    def declared(self) -> dict[str, Column]:
        """Bronze's columns, each as Silver declares it again if it does, and then Silver's further ones."""
        own = {name.lower(): column for name, column in self.contract.columns.items()}
        declared = {name: own.pop(name.lower(), column) for name, column in self.source.declared.items()}
        further = {name: column for name, column in self.contract.columns.items() if name.lower() in own}
        return declared | further

    @property
    def currencies(self) -> Mapping[str, str]:
        in_bronze = {**self.source.currencies, **super().currencies}
        return {self.renamed(money): self.renamed(currency) for money, currency in in_bronze.items()}

    @property
    def deletes_absent_keys(self) -> bool:
        return self.contract.delivery == "snapshot" and self.target.state_model != "append"

    def renamed(self, name: str) -> str:
        """The name that a column of Bronze has here."""
        return next((new for old, new in self.target.rename.items() if old.lower() == name.lower()), name)


@dataclass(frozen=True, kw_only=True, eq=False)
class Mart(Dataset):
    """A dataset that a report can stand on, if its stage is Gold."""

    @property
    def summed(self) -> tuple[str, ...]:
        """The columns that are known to add up."""
        return ()

    @property
    def figures(self) -> Semantics:
        """Its dimensions and measures, with the tables from which they can be worked out again."""
        return self.figures_of(self.known_columns or ())

    def figures_of(self, columns: Iterable[str]) -> Semantics:
        """For a table with these columns: those that add up are measures, and the others dimensions."""
        summed = {name.lower() for name in self.summed}
        dimensions = []
        measures = []
        for name in columns:
            # A column need not have a name that the YAML would take, such as one with accents.
            if name.lower() in summed:
                measures.append(Measure.model_construct(name=name, expression=f"sum({quote(name)})"))
            elif not name.startswith("_"):
                dimensions.append(Dimension.model_construct(name=name, expression=quote(name)))
        return Semantics(source_table=self.name, dimensions=tuple(dimensions), measures=tuple(measures))


@dataclass(frozen=True, kw_only=True, eq=False)
class Gold(Mart):
    """Figures by group. `spec.measures` holds the shared measures that it refers to as well."""

    stage: ClassVar[str] = "gold"

    spec: SemanticViewSpec

    @property
    def figures(self) -> Semantics:
        return self.spec

    def figures_of(self, columns: Iterable[str]) -> Semantics:
        return self.spec

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.spec.inputs

    @property
    def sections(self) -> Mapping[str, Model]:
        return {"semantic_spec": self.spec}

    @cached_property
    def definition(self) -> str:
        """Labels and units count, because the table's properties hold them."""
        meaning = self.spec.meaning("path", "description", "shared_measures", "measure_refs", "allow_empty")
        for key, fields in (("dimensions", self.spec.dimensions), ("measures", self.spec.measures)):
            meaning[key] = [field.meaning("description", "classification") for field in fields]
        return digest(meaning)

    @property
    def keys(self) -> tuple[str, ...]:
        return tuple(dimension.name for dimension in self.spec.dimensions)

    @property
    def known_columns(self) -> list[str]:
        return [field.name.lower() for field in (*self.spec.dimensions, *self.spec.measures)]

    @property
    def column_descriptions(self) -> Mapping[str, str | None]:
        fields = (*self.spec.dimensions, *self.spec.measures)
        return {field.name: field.description or field.label for field in fields}

    @property
    def allow_empty(self) -> bool:
        return self.spec.allow_empty

    @property
    def grain(self) -> str:
        return f"One row for each {', '.join(self.keys) or 'run'}."

    @property
    def is_view(self) -> bool:
        return self.spec.materialization == "view"

    def balances(self, upstream: str) -> bool:
        """Its rows and money come from its source table, and not from those joined to it."""
        return upstream == self.spec.source
