"""What a decision tells its reader besides the verdict: notes, and the rows that left on the way."""

from enum import StrEnum

from certification.values import Count, Name, Sha256, Value


# The names are stable: scripts and alerts may rely on them.
class NoteCode(StrEnum):
    WARNING = "WARNING"
    ASSUMED_READING = "ASSUMED_READING"
    CONTROL_FAILED = "CONTROL_FAILED"
    ANOMALY = "ANOMALY"
    DATES_DIFFER = "DATES_DIFFER"
    POLICY_CHANGED = "POLICY_CHANGED"
    POLICY_LOOSENED = "POLICY_LOOSENED"
    POLICY_SUPERSEDED = "POLICY_SUPERSEDED"
    FIRST_USE = "FIRST_USE"
    EVIDENCE_LOST = "EVIDENCE_LOST"
    HOST_KEY_CHANGED = "HOST_KEY_CHANGED"
    RECORDS_LOST = "RECORDS_LOST"
    LAKEHOUSE_NEW = "LAKEHOUSE_NEW"
    ORPHANED_TABLE = "ORPHANED_TABLE"
    MONEY_NOT_BALANCED = "MONEY_NOT_BALANCED"


class Note(Value):
    """Something that a reader should know, although it blocks nothing."""

    code: NoteCode
    message: Name
    """With no row values."""
    gate: Name | None = None
    """Absent if it is about the whole product."""


class RemovalKind(StrEnum):
    QUARANTINED = "quarantined"
    DISMISSED = "dismissed"
    WITHDRAWN = "withdrawn"
    REPLACED = "replaced"
    SKIPPED = "skipped"
    FILTERED = "filtered"
    UNMATCHED = "unmatched"


class Removal(Value):
    """Rows that were delivered and do not reach the report. Their money is in their gate's `Amounts`."""

    id: Sha256
    """Names exactly these rows. A signature over them names it."""
    gate: Name
    kind: RemovalKind
    rows: Count
    reason: Name
    file: Name | None = None
    """Where they all come from one delivery."""
    needs_signature: bool = False
    """Whether a person took them out, so that T3 needs a policy authority's word for it."""


class RemovalOutcome(Removal):
    """A removal as the decision states it."""

    approver: Name | None = None
    """The policy authority whose signature covers it."""
    record: Sha256 | None = None
    """The id of that signed record."""
