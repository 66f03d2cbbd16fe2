"""Evaluator 1: an approval binds the metric contract, and an exception a count."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from decimal import Decimal
from typing import ClassVar

from certification.decision import Decision, Finding
from certification.evaluator import checks, grants, incidents, lineage, registration
from certification.evaluator.case import Case
from certification.evaluator.checks import Check
from certification.evaluator.grants import Flaw, Relief
from certification.governance import Approval, PolicyException
from certification.records import MetricContract
from certification.signatures import Statement


class Version1:
    """The places at which versions differ. Of a grant's flaws, only the first is reported."""

    name: ClassVar[str] = "1"

    def validate(self, case: Case) -> list[Finding]:
        return registration.validate(case) + lineage.validate(case)

    def judge(self, case: Case, check: Check, approved_tolerances: dict[str, Decimal]) -> Check:
        return checks.judge(case, check, approved_tolerances)

    def approval_flaws(
        self, case: Case, contract: MetricContract, statement: Statement[Approval]
    ) -> Iterator[Flaw]:
        yield from grants.approver_flaws(case, statement)
        yield from grants.version_flaws(contract, statement.record)
        yield from grants.content_flaws(contract, statement.record)
        yield from grants.lifetime_flaws(case, statement)

    def relieve(self, case: Case, check: Check, offered: Sequence[Statement[PolicyException]]) -> Relief:
        return grants.relieve_by_one(case, check, offered, self.exception_flaws)

    def exception_flaws(
        self, case: Case, check: Check, statement: Statement[PolicyException]
    ) -> Iterator[Flaw]:
        """Expiry comes last, as it alone can soften BLOCKED to EXPIRED."""
        yield from grants.authority_flaws(case, statement)
        yield from grants.policy_flaws(case, statement.record)
        yield from grants.bound_flaws(check, statement.record)
        yield from grants.lifetime_flaws(case, statement)

    def exercised_until(self, case: Case) -> datetime | None:
        return incidents.exercised_until(case, incidents.openings(case))

    def disclose(self, case: Case, decision: Decision, advisory: Sequence[Check]) -> Decision:
        """Adds what a reader should know besides the findings. The `advisory` checks do not block."""
        return decision
