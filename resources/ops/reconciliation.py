"""`ops.reconciliation`: a row for each control of each stored measurement."""

from dataclasses import dataclass
from typing import Literal

from resources.ops.ops_table import Entry, OpsTable

# A Gold candidate that was refused never became a table, so its results stand under an id that starts so.
CANDIDATE = "candidate-"


@dataclass(frozen=True, kw_only=True)
class ReconciliationEntry(Entry):
    """One control's result. `subject` hashes all that it measured; `artifact` names the full evidence."""

    table_id: str | None
    version: int | None
    definition: str
    subject: str
    control: str
    upstream: str | None
    status: Literal["pass", "fail", "warn", "not_run"]
    observed: str | None
    tolerance: str
    examined: int
    detail: str
    samples: str
    artifact: str


class DeltaReconciliationStore(OpsTable[ReconciliationEntry]):
    """The controls' results for people to query, and the index by which their evidence is found again."""

    entry_type = ReconciliationEntry

    def last_artifact(self, dataset: str, **equal: object) -> str | None:
        """The hash of the latest measurement whose entries have these fields."""
        # Every measurement has this control, once.
        entry = self.last(dataset, control="structure.schema", **equal)
        return entry.artifact if entry else None

    def measured_versions(self, dataset: str, table_id: str) -> list[int]:
        rows = self._rows_of(dataset, control="structure.schema", table_id=table_id)
        return [version or 0 for version in rows["version"].to_pylist()]

    def refused_candidates(self, dataset: str) -> list[str]:
        """The ids of the dataset's candidates that failed their audit."""
        ids = {str(entry.table_id) for entry in self.of(dataset, version=0, status="fail")}
        return sorted(each for each in ids if each.startswith(CANDIDATE))
