"""What signatories sign: a period's figures, or a delivery. And what a decision says of both."""

from enum import StrEnum
from typing import Annotated

from pydantic import Field

from certification.values import Count, Name, Record, Sha256, Timestamp, Unordered, Value

DELIVERY_SIGNATORIES = 2

FigureHashes = dict[Name, Sha256]
"""A hash of one period's rows, and one of each measure in them. So a new measure changes no earlier one."""


class FrozenFile(Value):
    """One audience's report of a closed period."""

    audience: Name
    path: Name
    """From the project's root. A value from the environment stands as `${NAME}`."""
    sha256: Sha256


class TableVersion(Value):
    table_id: Name
    version: Count


class PeriodRevision(Value):
    """All that a close binds. Signatures count together only if they have the very same."""

    product: Name
    period: Name
    number: Annotated[Count, Field(ge=1)]
    """1 for the close, and one more for each restatement."""
    figures: FigureHashes
    files: Unordered[FrozenFile]
    layout: Sha256
    """Of the definition by which the files were made."""
    decision: Count
    bundle: Sha256
    """That decision's."""
    tables: dict[Name, TableVersion]
    signatories: Annotated[Count, Field(ge=1)]
    """How many people the policy asked for. A later policy can ask for more, and not for fewer."""


class PeriodSignature(Record):
    """A signatory's word that these are the period's figures."""

    revision: PeriodRevision
    reason: str = ""
    """Why it is restated."""
    comment: str = ""
    approver: Name
    approved_at: Timestamp


class DeliverySignature(Record):
    """A signatory's word that these bytes may be loaded under this name."""

    dataset: Name
    file: Name
    sha256: Sha256
    approver: Name
    approved_at: Timestamp


class GuardedDelivery(Value):
    """A live delivery of a source that says `signoff: true`."""

    gate: Name
    dataset: Name
    file: Name
    sha256: Sha256
    rows: Count


class PeriodFacts(Value):
    """What the host found of a product's periods."""

    periods: tuple[Name, ...] = ()
    """Those that the report has rows for, the earliest first."""
    figures: dict[Name, FigureHashes] = {}
    """Of each period that has a signature."""
    files: dict[Name, Sha256] = {}
    """The hash of what lies at the path of each frozen file."""


class Settled(Value):
    """What one decision hands to the next about signatures, by their ids."""

    closing: Unordered[Sha256] = ()
    """They closed a period, and still do once their signer has left."""
    admitting: Unordered[Sha256] = ()
    """The same, for those that let a delivery in."""
    void: Unordered[Sha256] = ()
    """The figures changed while they waited for a further signature. They never count again."""


class PeriodState(StrEnum):
    OPEN = "open"
    SIGNING = "signing"
    CLOSED = "closed"
    RESTATEMENT_DUE = "restatement_due"


class SignatureRef(Value):
    """A signature that counts, with the id of its record."""

    id: Sha256
    approver: Name
    approved_at: Timestamp
    reason: str = ""
    comment: str = ""


class RevisionOutcome(Value):
    """A revision that has all its signatures."""

    number: Count
    decision: Count
    files: tuple[FrozenFile, ...]
    signatures: tuple[SignatureRef, ...]


class PeriodOutcome(Value):
    period: Name
    state: PeriodState
    revisions: tuple[RevisionOutcome, ...] = ()
    """The earliest first."""
    changed: tuple[Name, ...] = ()
    """What is no longer as the last revision has it, by the names in `FigureHashes`."""
    waiting: tuple[SignatureRef, ...] = ()
    """The signatures that the next revision has so far."""

    @property
    def revision(self) -> int:
        """The number of the last one, or 0."""
        return len(self.revisions)


class DeliveryOutcome(GuardedDelivery):
    """A delivery that needs signatures, with those that count: one for each person."""

    signatures: tuple[SignatureRef, ...] = ()

    @property
    def is_signed(self) -> bool:
        return len(self.signatures) >= DELIVERY_SIGNATORIES
