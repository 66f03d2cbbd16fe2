"""Datasets as the pipeline sees them: named, with all that they inherit filled in."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from medallion_assets.contracts.base import digest
from medallion_assets.contracts.dataset import DatasetTarget, SourceContract
from medallion_assets.contracts.faults import Place
from medallion_assets.contracts.quality import References
from medallion_assets.contracts.reading import Column
from medallion_assets.contracts.semantic import SemanticViewSpec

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

# These say when and whether rows arrive, not what they are.
_NOT_CONTENT = (
    "landing_path",
    "expect",
    "changed_file",
    "max_deleted",
    "allow_empty",
    "ready_marker",
    "static_options",
)


def data_columns(columns: Mapping[str, str]) -> dict[str, str]:
    """A table's columns without those that Assay adds for lineage and history."""
    return {name: kind for name, kind in columns.items() if name not in LINEAGE and name not in HISTORY}


@dataclass(frozen=True, kw_only=True, eq=False)
class _Node:
    name: str
    owner: str | None
    description: str | None
    path: str | None
    place: Place


@dataclass(frozen=True, kw_only=True, eq=False)
class _Contracted(_Node):
    contract: SourceContract

    @property
    def references(self) -> list[References]:
        return [rule for rule in self.contract.quality if isinstance(rule, References)]

    @property
    def looks_up(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(rule.table.lower() for rule in self.references))

    @property
    def allow_empty(self) -> bool:
        return self.contract.allow_empty

    def _content(self) -> dict[str, object]:
        columns = [(name, column.meaning("description")) for name, column in self.contract.columns.items()]
        return self.contract.meaning(*_NOT_CONTENT) | {"columns": columns}


@dataclass(frozen=True, kw_only=True, eq=False)
class Bronze(_Contracted):
    """What arrived. A Silver dataset that reads anything but Bronze keeps its deliveries in one of these."""

    stage: ClassVar[str] = "bronze"
    upstream: str | None = None

    @property
    def inputs(self) -> tuple[str, ...]:
        return (self.upstream,) if self.upstream else ()

    @property
    def landing(self) -> str:
        """The name of the source in the lineage."""
        return "landing." + self.name.removesuffix("_bronze").removesuffix(RECEIVED)

    @property
    def source_system(self) -> str:
        return self.contract.source_system or self.contract.source_id or self.landing

    @cached_property
    def definition(self) -> str:
        return digest(self._content())


@dataclass(frozen=True, kw_only=True, eq=False)
class Silver(_Contracted):
    """`contract` holds the keys and the delivery mode even where they are inherited."""

    stage: ClassVar[str] = "silver"
    source: Bronze
    target: DatasetTarget

    @property
    def inputs(self) -> tuple[str, ...]:
        return (self.source.name,)

    @property
    def declared(self) -> dict[str, Column]:
        """By the names that they have in Bronze."""
        own = {name.lower(): column for name, column in self.contract.columns.items()}
        inherited = {name: own.pop(name.lower(), c) for name, c in self.source.contract.columns.items()}
        return inherited | {name: c for name, c in self.contract.columns.items() if name.lower() in own}

    @property
    def deletes_absent_keys(self) -> bool:
        return self.contract.delivery == "snapshot" and self.target.state_model != "append"

    def renamed(self, name: str) -> str:
        return next((new for old, new in self.target.rename.items() if old.lower() == name.lower()), name)

    @property
    def keys(self) -> tuple[str, ...]:
        return tuple(map(self.renamed, self.contract.primary_keys))

    @cached_property
    def definition(self) -> str:
        target = self.target.meaning("catalog", "schema_name", "dataset_name", "path", "max_deleted")
        declared = [(name, column.type, column.mandatory) for name, column in self.declared.items()]
        dated = self.source.contract.as_of is not None
        return digest(self._content(), target, list(self.target.derived), declared, dated)


@dataclass(frozen=True, kw_only=True, eq=False)
class Gold(_Node):
    """`spec.measures` holds the shared measures that it refers to as well."""

    stage: ClassVar[str] = "gold"
    looks_up: ClassVar[tuple[str, ...]] = ()
    spec: SemanticViewSpec

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.spec.inputs

    @property
    def allow_empty(self) -> bool:
        return self.spec.allow_empty

    @cached_property
    def definition(self) -> str:
        """Labels and units count, because the table's properties hold them."""
        meaning = self.spec.meaning("path", "description", "shared_measures", "measure_refs", "allow_empty")
        for key, fields in (("dimensions", self.spec.dimensions), ("measures", self.spec.measures)):
            meaning[key] = [field.meaning("description", "classification") for field in fields]
        return digest(meaning)


Dataset = Bronze | Silver | Gold
