"""One evaluation's input and time, indexed for the steps that share them."""

from collections.abc import Iterable
from datetime import datetime
from typing import TypeVar, cast

from certification.decision import Finding
from certification.evaluator.codes import Code
from certification.governance import ANY_DOMAIN, Revocation, Role
from certification.records import EvaluationInput, Gate
from certification.signatures import Signable, Statement, open_envelope
from certification.topology import downstream_of, in_flow_order
from certification.values import Tier, Verdict

Kind = TypeVar("Kind", bound=Signable)

Defect = tuple[Code, str, object, object]
"""A code, a message, what was expected and what was observed."""


class Case:
    def __init__(self, given: EvaluationInput, at: datetime) -> None:
        self.given = given
        self.at = at
        self.product = given.product
        self.policy = given.policy
        self.target = given.policy.targets[given.product.criticality]
        self.gates = in_flow_order(given.gates, given.product.consumer)
        self.opened = [open_envelope(envelope) for envelope in given.records]
        # Withdrawing trust takes no authority. If it did, removing a leaver's key would bring back
        # every approval that they had revoked.
        self.revoked = {statement.record.record for statement in self.statements(Revocation)}

    def statements(self, kind: type[Kind]) -> list[Statement[Kind]]:
        found = [one for one in self.opened if one and isinstance(one.record, kind)]
        return cast(list[Statement[Kind]], found)

    def authorizes(self, signer: str | None, identity: str, role: Role) -> bool:
        """Whether the key is that of the named human, who has the role for this product's domain."""
        return any(
            (authority.public_key, authority.identity, authority.kind) == (signer, identity, "human")
            and role in authority.roles
            and authority.domain in (ANY_DOMAIN, self.product.domain)
            for authority in self.given.authorities.authorities
        )

    def owner(self, gate: Gate | None) -> str:
        names = (gate.owner if gate else "", self.product.owner, self.product.steward)
        return next((name for name in names if name.strip()), "unassigned")

    def impact(self, gate: Gate | None) -> tuple[str, ...]:
        if gate is None:
            return tuple(_distinct([self.product.consumer, self.product.id]))
        assets = downstream_of(gate.downstream, self.gates)
        return tuple(_distinct([*assets, self.product.id, *gate.other_consumers]))

    def finding(
        self,
        code: Code,
        check: str,
        message: str,
        *,
        expected: object,
        observed: object,
        tier: Tier | None,
        gate: Gate | None = None,
        owner: str = "",
        remedy: str = "",
        verdict: Verdict | None = None,
    ) -> Finding:
        return Finding(
            code=code.name,
            verdict=verdict or code.verdict,
            tier=tier,
            gate=gate.id if gate else None,
            check=check,
            message=message,
            expected="none" if expected is None else str(expected),
            observed="none" if observed is None else str(observed),
            owner=owner or self.owner(gate),
            impact=self.impact(gate),
            remedy=remedy or code.remedy,
        )

    def unfounded(self, check: str, defect: Defect, gate: Gate | None = None) -> Finding:
        """A finding that leaves not even T1."""
        code, message, expected, observed = defect
        return self.finding(
            code, check, message, expected=expected, observed=observed, tier=Tier.T1, gate=gate
        )


def _distinct(names: Iterable[str]) -> Iterable[str]:
    return dict.fromkeys(name for name in names if name)
