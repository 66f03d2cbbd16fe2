"""Models as datasets: a class for each way in which one is built."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

from certification.values import GateRole
from medallion_assets.contracts.base import Model, digest
from medallion_assets.contracts.datasets import Mart
from medallion_assets.contracts.faults import Fault
from medallion_assets.contracts.model_spec import InputBalance, ModelSpec
from medallion_assets.contracts.quality import References
from medallion_assets.contracts.semantic_spec import Semantics
from medallion_assets.contracts.sql import expressions, separate_groups
from medallion_assets.contracts.sql.queries import CodeFaults, Query
from medallion_assets.contracts.sql.query_columns import ColumnOrigins, QueryColumns


class ModelCode(NamedTuple):
    """A model's SQL or Python, and where it stands."""

    text: str
    file: str
    first_line: int = 1

    def faults(self, found: CodeFaults) -> list[Fault]:
        return [Fault(self.file, self.first_line + line - 1, message) for line, message in found]


class _PythonFile(Model):
    """What an approval binds of a model's file. Its text stays out of bundles."""

    sha256: str


@dataclass(frozen=True, kw_only=True, eq=False)
class ModelDataset(Mart):
    """A dataset that is held to its balances, however it is built."""

    spec: ModelSpec

    @property
    def stage(self) -> str:
        return self.spec.stage

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.spec.inputs

    @property
    def looks_up(self) -> tuple[str, ...]:
        tables = (rule.table.lower() for rule in self.spec.quality if isinstance(rule, References))
        return tuple(name for name in dict.fromkeys(tables) if name not in self.inputs)

    @property
    def sections(self) -> Mapping[str, Model]:
        return {"model": self.spec}

    @cached_property
    def definition(self) -> str:
        """Its balances count, so that a table is published only under those that it was audited by."""
        return digest([each.meaning("path", "sql_file", "allow_empty") for each in self.sections.values()])

    @property
    def keys(self) -> tuple[str, ...]:
        return self.spec.primary_keys

    @property
    def known_columns(self) -> list[str] | None:
        return None

    @property
    def column_descriptions(self) -> Mapping[str, str | None]:
        return {}

    @property
    def allow_empty(self) -> bool:
        return self.spec.allow_empty

    @property
    def grain(self) -> str:
        if not self.keys:
            return "The rows that its model gives."
        return f"One row for each {', '.join(self.keys)}."

    @property
    def summed(self) -> tuple[str, ...]:
        left_out = {name.lower() for name in (*self.keys, *self.held_twice)}
        amounts = (name for balance in self.spec.balances for name in balance.amounts)
        return tuple(name for name in dict.fromkeys(amounts) if name.lower() not in left_out)

    @property
    def held_twice(self) -> list[str]:
        """The amounts in which different rows of the model hold the same input rows, as with a ROLLUP."""
        twice = []
        for one, other in combinations(self.spec.balances, 2):
            if one.input == other.input and one.less == other.less and one.where != other.where:
                twice += [name for name, sql in one.amounts.items() if other.amounts.get(name) == sql]
        return list(dict.fromkeys(twice))

    @property
    def figures(self) -> Semantics:
        """Where its columns are not known before it is built, those that its keys name stand for them."""
        named = dict.fromkeys(name.lower() for _, name in self.spec.named_columns())
        return self.figures_of(self.known_columns or named)

    @property
    def stated_origins(self) -> ColumnOrigins:
        """The column lineage that its balances state, in lower case."""
        origins: ColumnOrigins = {}
        for balance in self.spec.balances:
            for name, sql in (*balance.by.items(), *balance.amounts.items()):
                read = {(balance.input, column) for column in expressions.column_names(sql)}
                origins.setdefault(name.lower(), set()).update(read)
        return origins

    @property
    def origins(self) -> ColumnOrigins:
        """Its column lineage, as far as the project's files tell it."""
        return self.stated_origins

    def balances(self, upstream: str) -> bool:
        """Each input has its own totals. What is about the whole model goes on the edge from the first."""
        return upstream == self.inputs[0]

    def balances_of(self, upstream: str) -> list[InputBalance]:
        return [balance for balance in self.spec.balances if balance.input == upstream]

    def role_of(self, upstream: str) -> GateRole:
        return GateRole.MODEL_INPUT if self.balances_of(upstream) else GateRole.MODEL_LOOKUP

    @property
    def grouped_inputs(self) -> list[str]:
        """The inputs of which an incremental run reads only some groups. It reads a lookup whole."""
        return [name for name in self.inputs if name not in self.spec.lookups]

    def group_of(self, balance: InputBalance) -> tuple[str, ...]:
        """The SQL over the balance's input for each column of `incremental_by`."""
        by = {name.lower(): sql for name, sql in balance.by.items()}
        return tuple(by[name.lower()] for name in self.spec.incremental_by)


@dataclass(frozen=True, kw_only=True, eq=False)
class SqlModel(ModelDataset):
    """`spec.sql` holds the text also where that comes from a file."""

    code: ModelCode
    columns: QueryColumns

    @property
    def query(self) -> Query:
        return self.columns.query

    @property
    def known_columns(self) -> list[str] | None:
        return self.columns.names

    @property
    def origins(self) -> ColumnOrigins:
        return self.stated_origins | self.columns.origins

    def mixing(self, columns: QueryColumns) -> str | None:
        """Where the SQL may mix the groups of `incremental_by`, in words. None if it surely does not."""
        if columns.qualified is None or columns.names is None:
            return "columns that Assay can't follow"
        for place, column in enumerate(self.spec.incremental_by):
            by_table: dict[str, str] = {}
            for balance in self.spec.balances:
                sql = self.group_of(balance)[place]
                if balance.input in self.grouped_inputs and by_table.setdefault(balance.input, sql) != sql:
                    return f"balances that put a row of {balance.input} into two groups"
            if found := separate_groups.mixing(columns.qualified, column.lower(), by_table):
                return found
        return None


@dataclass(frozen=True, kw_only=True, eq=False)
class PythonModel(ModelDataset):
    code: ModelCode
    function: str

    @property
    def sections(self) -> Mapping[str, Model]:
        return {"model": self.spec, "python": _PythonFile(sha256=digest(self.code.text))}


@dataclass(frozen=True, kw_only=True, eq=False)
class ExternalModel(ModelDataset):
    """Another tool builds its table, which lies at `path`. Assay only reads it."""
