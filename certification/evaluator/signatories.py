"""Whose signatures on a period or a delivery count. A host asks here too, before the next decision."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import TypeVar

from certification.closings import DeliverySignature, PeriodSignature, Settled, SignatureRef
from certification.evaluator.case import Case
from certification.governance import Authorities, Role, same_person
from certification.signatures import Statement

_Signature = TypeVar("_Signature", PeriodSignature, DeliverySignature)


@dataclass(frozen=True)
class Signatories:
    """The people who may sign in one domain at one time."""

    authorities: Authorities
    domain: str
    revoked: Collection[str]
    settled: Settled
    at: datetime

    @classmethod
    def of(cls, case: Case) -> "Signatories":
        given = case.given
        return cls(given.authorities, case.product.domain, case.revoked, given.settled or Settled(), case.at)

    def was_counted(self, statement: Statement[_Signature]) -> bool:
        return statement.signer is not None and statement.id in self._counted

    def counts(self, statement: Statement[_Signature]) -> bool:
        if statement.id in self.revoked or statement.id in self._void:
            return False
        if self.was_counted(statement):
            return True
        record = statement.record
        may_sign = self.authorities.allow(statement.signer, record.approver, Role.SIGNATORY, self.domain)
        return may_sign and record.approved_at <= self.at

    @cached_property
    def _counted(self) -> set[str]:
        return {*self.settled.closing, *self.settled.admitting}

    @cached_property
    def _void(self) -> set[str]:
        return set(self.settled.void)


def one_for_each_person(statements: Iterable[Statement[_Signature]]) -> list[Statement[_Signature]]:
    """Each person's first, in the order of signing, however many keys they hold."""
    kept: list[Statement[_Signature]] = []
    for statement in sorted(statements, key=lambda each: (each.record.approved_at, each.id)):
        if not any(same_person(statement.record.approver, each.record.approver) for each in kept):
            kept.append(statement)
    return kept


def reference(statement: Statement[PeriodSignature] | Statement[DeliverySignature]) -> SignatureRef:
    said = statement.record.model_dump(include={"approver", "approved_at", "reason", "comment"})
    return SignatureRef(id=statement.id, **said)
