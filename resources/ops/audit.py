"""`ops.audit`: a row for each step of a run, and for each thing that a person did."""

from dataclasses import dataclass
from datetime import datetime
from itertools import zip_longest
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from resources.ops.ops_table import Entry, OpsTable
from resources.repository.stamps import Pin

Correction = Literal["replace", "withdraw", "replay", "dismiss"]
# How a person closes a table that its dataset has left behind.
Closing = Literal["adopt", "abandon"]
AuditEvent = Literal[
    "started", "succeeded", "failed", "refused", "committed", "discarded", Correction, Closing
]

_ENDS = ("succeeded", "failed", "refused")


@dataclass(frozen=True, kw_only=True)
class AuditEntry(Entry):
    """Work begins with `started` and ends with `succeeded`, `failed` or `refused`, unless it was killed.

    A run with nothing to do leaves no entry. `committed` stands once for each commit that Assay made, and
    `discarded` where a rebuild gave up the receipts of loads that Bronze had lost.
    """

    event: AuditEvent
    table_id: str | None = None
    version: int | None = None
    rows: int | None = None
    seconds: float | None = None
    attempt: int = 1
    rebuild: bool = False
    actor: str = ""
    detail: str = ""


@dataclass(frozen=True)
class FinishedRuns:
    """A dataset's runs, without those that were refused: that is a gate at work, and no failure."""

    count: int
    recent: list[AuditEntry]
    last: AuditEntry | None


class AuditLogger(OpsTable[AuditEntry]):
    """Writes the audit trail, and says from it how a dataset's runs went."""

    entry_type = AuditEntry

    def log(self, entry: AuditEntry) -> None:
        self._append_in_order([entry])

    def has_commit(self, dataset: str, pin: Pin) -> bool:
        return self.count(dataset, event="committed", table_id=pin.id, version=pin.version) > 0

    def last_step(self, dataset: str) -> AuditEvent | None:
        """How the last piece of work ended; `started` if it was killed, or goes on."""
        last = self._last_of(self._steps(dataset))
        return last.event if last else None

    def finished(self, dataset: str, since: datetime) -> FinishedRuns:
        """An entry stands for each run that is over. One that another `started` follows was killed."""
        steps = self._steps(dataset)
        events = steps["event"].to_pylist()
        is_over = [
            event in ("succeeded", "failed") or event == following == "started"
            for event, following in zip_longest(events, events[1:])
        ]
        runs = steps.filter(pa.array(is_over, pa.bool_()))
        recent = runs.filter(pc.greater(runs["recorded_at"], since))
        return FinishedRuns(len(runs), self._as_entries(recent), self._last_of(runs))

    def _steps(self, dataset: str) -> pa.Table:
        rows = self._rows_of(dataset)
        return rows.filter(pc.is_in(rows["event"], pa.array(["started", *_ENDS])))
