"""Finds the groups of an incremental model whose inputs have changed, and narrows queries to them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from medallion_assets.contracts.model_datasets import ModelDataset
from medallion_assets.contracts.sql.quoting import all_of, any_of, enclose, quote
from medallion_assets.lakehouse.checksums import hash_sum, row_hash
from medallion_assets.lakehouse.inputs import Inputs
from medallion_assets.lakehouse.workspace import Version
from medallion_assets.semantics.model_results import input_rows
from resources.repository.delta import DeltaRepository
from resources.repository.snapshots import Snapshot

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


_DIFFERS = any_of(
    [
        "count_if(_new) <> count_if(NOT _new)",
        f"{hash_sum('_hash', '_new')} <> {hash_sum('_hash', 'NOT _new')}",
    ]
)


@dataclass(frozen=True)
class Increments:
    """A set of groups is a view with the columns `_group_<n>`. `table` was built from the inputs `before`."""

    model: ModelDataset
    table: Snapshot
    before: Inputs
    now: Inputs

    def are_possible(self) -> bool:
        """Not after a change to a lookup or to an input's columns, nor once the earlier rows are gone."""
        for name in self.model.inputs:
            old = self.before.versions[name]
            new = self.now.versions[name]
            if _is_unchanged(old, new):
                continue
            can_be_compared = isinstance(old, Snapshot) and old.has_its_files() and old.columns == new.columns
            if name not in self.model.grouped_inputs or not can_be_compared:
                return False
        return self.table.takes_plain_files

    def changed_groups(self) -> str:
        """A query for the groups in which any input has other rows than before."""
        queries = [f"SELECT {self._listed(self._in_model)} FROM ({self._stored}) WHERE false"]
        for name in self.model.grouped_inputs:
            if _is_unchanged(self.before.versions[name], self.now.versions[name]):
                continue
            old = self._differing_rows(name, self.before, self.now)
            new = self._differing_rows(name, self.now, self.before)
            hashed = f"{row_hash(self.now.versions[name].columns)} AS _hash"
            for group in self._groups_of(name):
                sides = [
                    f"SELECT {self._listed(group)}, {hashed}, {is_new} AS _new FROM ({query})"
                    for is_new, query in (("false", old), ("true", new))
                ]
                columns = ", ".join(self._columns)
                queries.append(
                    f"SELECT {columns} FROM ({' UNION ALL '.join(sides)}) GROUP BY {columns} HAVING "
                    f"{_DIFFERS}"
                )
        return " UNION ".join(queries)

    def narrowed_inputs(self, groups: str) -> dict[str, str]:
        """A query for each input: its rows in these groups, or all of a lookup's."""
        tables = {name: input_rows(self.model, self.now, name) for name in self.model.inputs}
        for name in self.model.grouped_inputs:
            belongs = any_of(self._is_in(groups, group) for group in self._groups_of(name))
            tables[name] = f"SELECT * FROM ({tables[name]}) WHERE {belongs}"
        return tables

    def within(self, rows: "DataFrame", groups: str) -> "DataFrame":
        """Those of the model's rows that lie in these groups."""
        return rows.where(self._is_in(groups, self._in_model))

    def outside(self, rows: "DataFrame", groups: str) -> "DataFrame":
        return rows.where(f"NOT {self._is_in(groups, self._in_model)}")

    @property
    def _stored(self) -> str:
        return f"SELECT * FROM {self.now.workspace.relation(self.table)}"

    @property
    def _columns(self) -> list[str]:
        return [f"_group_{place}" for place in range(len(self.model.spec.incremental_by))]

    @property
    def _in_model(self) -> list[str]:
        return [quote(name) for name in self.model.spec.incremental_by]

    def _groups_of(self, name: str) -> list[list[str]]:
        """For each of the input's balances, the SQL for a row's group, in the model's types."""
        types = {column.lower(): kind for column, kind in self.table.columns.items()}
        kinds = [types[column.lower()] for column in self.model.spec.incremental_by]
        groups = dict.fromkeys(self.model.group_of(balance) for balance in self.model.balances_of(name))
        return [
            [f"try_cast({enclose(sql)} AS {kind})" for sql, kind in zip(group, kinds, strict=True)]
            for group in groups
        ]

    def _listed(self, group: Sequence[str]) -> str:
        return ", ".join(f"{sql} AS {name}" for sql, name in zip(group, self._columns, strict=True))

    def _is_in(self, groups: str, group: Sequence[str]) -> str:
        is_same = all_of(f"{sql} <=> {name}" for sql, name in zip(group, self._columns, strict=True))
        return f"EXISTS (SELECT 1 FROM {groups} WHERE {is_same})"

    def _differing_rows(self, name: str, inputs: Inputs, others: Inputs) -> str:
        """A query for the input's rows, less those in files that its other version has too."""
        version = inputs.versions[name]
        other = others.versions[name]
        if not (
            isinstance(version, Snapshot)
            and isinstance(other, Snapshot)
            and version.is_plain
            and other.is_plain
        ):
            return input_rows(self.model, inputs, name)
        view = f"{inputs.workspace.relation(version)}_not_in_{other.pin.version}"
        repository = DeltaRepository(version.location, inputs.workspace.engine)
        repository.read(version, sorted(set(version.files) - set(other.files))).createOrReplaceTempView(view)
        return input_rows(self.model, inputs, name, view)


def _is_unchanged(old: Version, new: Version) -> bool:
    """Silver takes a new version also where no row changes. It then has the same files."""
    if isinstance(old, Snapshot) and isinstance(new, Snapshot) and old.is_plain and new.is_plain:
        return old.listing == new.listing and old.columns == new.columns
    return old.pin == new.pin
