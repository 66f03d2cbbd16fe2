"""One entry of a fingerprint."""

from typing import NamedTuple

from certification.records import TriggerKind


class Fact(NamedTuple):
    """When the `state` of the `subject` changes, a trigger of this `kind` reopens the decision."""

    kind: TriggerKind
    subject: str
    state: str
