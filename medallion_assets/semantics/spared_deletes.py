"""Lets a delete that holds only its key pass Bronze's contract.

Bronze knows no deletes itself. It asks the Silver datasets that read it, and spares a row that one of them
takes for a delete. Any other Silver dataset that reads such a row holds it to Bronze's contract after all.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from medallion_assets.contracts.datasets import Bronze, Silver
from medallion_assets.contracts.project import Project
from medallion_assets.contracts.quality import Rule
from medallion_assets.contracts.sql.quoting import any_of
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.semantics.quality_policy import DeleteColumns, QualityPolicy
from medallion_assets.semantics.row_shaping import RowShaper, columns_read


def delete_columns(silver: Silver) -> DeleteColumns:
    """Under their old and their new names, since a rule may use either."""
    needed = (*silver.keys, *silver.target.sequence_by, "_business_date")
    markers = columns_read(silver.target.delete_when or "true", silver.target.derived)
    return DeleteColumns(needed=_both_names(silver, needed), markers=_both_names(silver, markers))


def _both_names(silver: Silver, columns: Iterable[str]) -> frozenset[str]:
    new_names = {silver.renamed(name).lower() for name in columns}
    old_names = {old.lower() for old, new in silver.target.rename.items() if new.lower() in new_names}
    return frozenset(new_names | old_names)


class SparedDeletes:
    """For rows of `bronze` that have the data columns `types`, and all lineage columns."""

    def __init__(self, workspace: Workspace, bronze: Bronze, types: Mapping[str, str]) -> None:
        self._engine = workspace.engine
        self._bronze = bronze
        self._types = types
        self.readers = sparing_readers(workspace.project, bronze)

    def quality(self, rules: Iterable[Rule]) -> QualityPolicy:
        """The policy of these rules of Bronze, for the rows of `marked`."""
        policy = QualityPolicy.of(rules, self._bronze.contract.required, self._types)
        if not self.readers:
            return policy
        needed = {name.lower() for name in self._bronze.keys}
        markers: set[str] = set()
        for columns in map(delete_columns, self.readers):
            needed |= columns.needed
            markers |= columns.markers
        return replace(policy, deletes=DeleteColumns(frozenset(needed), frozenset(markers)))

    def marked(self, rows: str) -> str:
        """Adds `_gone`, if there are `readers`: whether one of them takes the row for a delete."""
        if not self.readers:
            return rows
        flags = [f"_gone_{index}" for index in range(len(self.readers))]
        for flag, reader in zip(flags, self.readers, strict=True):
            rows = RowShaper(self._engine, _lenient(reader), self._types).with_delete_flag(rows, flag)
        return f"SELECT * EXCEPT ({', '.join(flags)}), {any_of(flags)} AS _gone FROM ({rows})"

    def with_breaches(self, rows: str) -> str:
        """Adds `_breaches`: the reasons for which Bronze would have quarantined a row that it spared."""
        breaches = self.quality(self._bronze.contract.quality).spared_reasons
        return f"SELECT *, {breaches} AS _breaches FROM ({self.marked(rows)})"


def sparing_readers(project: Project, bronze: Bronze) -> Sequence[Silver]:
    """The Silver datasets whose deletes Bronze spares. None where it asks nothing of a row but its keys."""
    contract = bronze.contract
    if not contract.quality and set(contract.required) <= set(contract.primary_keys):
        return []
    return [
        dataset
        for dataset in project.datasets.values()
        if isinstance(dataset, Silver) and dataset.source.name == bronze.name and dataset.target.delete_when
    ]


def _lenient(silver: Silver) -> Silver:
    """The dataset, taking any columns. What Silver's schema mode refuses must not stop Bronze's load."""
    columns = {
        name: column.model_copy(update={"mandatory": False})
        for name, column in silver.contract.columns.items()
    }
    changes = {"schema_mode": "additive", "primary_keys": (), "columns": columns}
    return replace(silver, contract=silver.contract.model_copy(update=changes))
