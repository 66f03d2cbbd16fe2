"""`ops.audit`: a row for each step of a run, and for each thing that a person did."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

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


class AuditLogger(OpsTable[AuditEntry]):
    """Writes the audit trail, and says from it how a dataset's runs went."""

    entry_type = AuditEntry

    def log(self, entry: AuditEntry) -> None:
        self._append_in_order([entry])

    def has_commit(self, dataset: str, pin: Pin) -> bool:
        return bool(self.of(dataset, event="committed", table_id=pin.id, version=pin.version))

    def last_step(self, dataset: str) -> AuditEvent | None:
        """How the last piece of work ended; `started` if it was killed, or goes on."""
        steps = self._steps(dataset)
        return steps[-1].event if steps else None

    def finished(self, dataset: str) -> list[AuditEntry]:
        """One entry for each piece of work that is over. One that another `started` follows was killed."""
        steps = self._steps(dataset)
        killed = [
            entry for entry, following in pairwise(steps) if entry.event == following.event == "started"
        ]
        ended = [entry for entry in steps if entry.event in _ENDS]
        return sorted([*killed, *ended], key=lambda entry: entry.recorded_at)

    def _steps(self, dataset: str) -> list[AuditEntry]:
        return [entry for entry in self.of(dataset) if entry.event in ("started", *_ENDS)]
