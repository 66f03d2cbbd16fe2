"""One evaluation's input and time, indexed for the steps that share them."""

from datetime import datetime
from typing import NamedTuple, TypeVar, cast

from certification.decision import Finding
from certification.evaluator.codes import Code
from certification.governance import Revocation, Role
from certification.records import EvaluationInput, FirstUse, Gate
from certification.signatures import Signable, Statement, open_envelope
from certification.topology import downstream_of, in_flow_order
from certification.values import Tier, digest

_SignedRecord = TypeVar("_SignedRecord", bound=Signable)


class Defect(NamedTuple):
    """What is wrong. It becomes a `Finding` once it has a place, a tier and an owner."""

    code: Code
    message: str
    expected: object
    observed: object


class Case:
    """What is being decided: a normalized input, and the time `at` which it is judged."""

    def __init__(self, given: EvaluationInput, at: datetime) -> None:
        self.given = given
        self.at = at
        self.product = given.product
        self.policy = given.policy
        self.policy_hash = digest(given.policy)
        self.target = given.policy.targets[given.product.criticality]
        self.gates = in_flow_order(given.gates, given.product.consumer)
        opened = [open_envelope(envelope) for envelope in given.records]
        self._statements = [statement for statement in opened if statement is not None]
        self.unreadable_records = len(opened) - len(self._statements)
        # Withdrawing trust takes no authority. If it did, removing a leaver's key would bring back
        # every approval that they had revoked.
        self.revoked = {statement.record.record for statement in self.statements(Revocation)}

    def statements(self, kind: type[_SignedRecord]) -> list[Statement[_SignedRecord]]:
        """The readable records of one kind, whether or not their signatures hold."""
        matching = [statement for statement in self._statements if isinstance(statement.record, kind)]
        return cast(list[Statement[_SignedRecord]], matching)

    def first_use(self, record_id: str) -> FirstUse:
        return self.given.first_uses.get(record_id, FirstUse())

    def authorizes(self, signer: str | None, identity: str, role: Role) -> bool:
        """Whether the key is that of the named human, who has the role for this product's domain."""
        return self.given.authorities.allow(signer, identity, role, self.product.domain)

    def owner(self, gate: Gate | None) -> str:
        """Who answers for a finding: the gate's owner, or else the product's, or else its steward."""
        if gate and gate.owner.strip():
            return gate.owner
        if self.product.owner.strip():
            return self.product.owner
        if self.product.steward.strip():
            return self.product.steward
        return "unassigned"

    def impact(self, gate: Gate | None) -> tuple[str, ...]:
        """The assets and products that a finding on the gate affects, each once and the nearest first."""
        if gate is None:
            names = [self.product.consumer, self.product.id]
        else:
            names = [*downstream_of(gate.downstream, self.gates), self.product.id, *gate.other_consumers]
        return tuple(name for name in dict.fromkeys(names) if name)

    def finding(
        self,
        check: str,
        defect: Defect,
        *,
        tier: Tier | None,
        gate: Gate | None = None,
        owner: str = "",
        remedy: str = "",
    ) -> Finding:
        """`tier` is the one that it withholds. The remedy defaults to that of its code."""
        return Finding(
            code=defect.code.name,
            verdict=defect.code.verdict,
            tier=tier,
            gate=gate.id if gate else None,
            check=check,
            message=defect.message,
            expected=_as_text(defect.expected),
            observed=_as_text(defect.observed),
            owner=owner or self.owner(gate),
            impact=self.impact(gate),
            remedy=remedy or defect.code.remedy,
        )


def _as_text(value: object) -> str:
    if value is None:
        return "none"
    return str(value)
