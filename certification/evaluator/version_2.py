"""Evaluator 2: an approval binds the calculation, an exception what failed, and no row leaves unseen."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from decimal import Decimal
from typing import ClassVar

from certification.breaks import BREAKS_CHECK
from certification.closings import PeriodFacts
from certification.decision import Decision, Finding, Label
from certification.evaluator import (
    bindings,
    break_cover,
    grants,
    incidents,
    lineage,
    notes,
    period_states,
    removals,
    settlement,
    signed_deliveries,
)
from certification.evaluator.case import Case, Defect
from certification.evaluator.checks import Check
from certification.evaluator.codes import Code
from certification.evaluator.grants import Flaw, Relief
from certification.evaluator.version_1 import Version1
from certification.governance import Approval, PolicyException, same_person
from certification.records import MetricContract
from certification.signatures import Statement
from certification.values import stamp


class Version2(Version1):
    name: ClassVar[str] = "2"

    def validate(self, case: Case) -> list[Finding]:
        return [
            *super().validate(case),
            *lineage.unchecked_gates(case),
            *bindings.unregistered_rules(case),
            *removals.unsigned(case),
            *signed_deliveries.unsigned(case),
            *period_states.findings(case),
            *settlement.lost_signatures(case),
        ]

    def judge(self, case: Case, check: Check, approved_tolerances: dict[str, Decimal]) -> Check:
        """A load that is still in time is a lack of proof, and no failure."""
        judged = super().judge(case, check, approved_tolerances)
        result = judged.result
        if result is None or result.awaited_until is None:
            return judged
        if not judged.failed or case.at >= result.awaited_until:
            return judged
        expected = f"loaded by {stamp(result.awaited_until)}"
        defect = Defect(Code.LOAD_PENDING, f"{judged.summary} {result.detail}", expected, "not loaded yet")
        return replace(check, measured=None, findings=(check.finding(case, defect), *check.findings))

    def approval_flaws(
        self, case: Case, contract: MetricContract, statement: Statement[Approval]
    ) -> Iterator[Flaw]:
        approval = statement.record
        yield from grants.approver_flaws(case, statement)
        if case.policy.self_approval == "forbid" and _is_self_approved(case, approval):
            reason = "was signed by the product's own owner, which the policy forbids"
            yield Flaw("UNAUTHORIZED", reason, "two people", "one")
        yield from grants.version_flaws(contract, approval)
        # The contract's hash covers its descriptions too. A calculation holds the contract without them.
        if not (approval.calculation and case.product.calculation):
            yield from grants.content_flaws(contract, approval)
        yield from bindings.calculation_flaws(case, statement)
        yield from grants.lifetime_flaws(case, statement)
        yield from bindings.reading_flaws(case)

    def relieve(self, case: Case, check: Check, offered: Sequence[Statement[PolicyException]]) -> Relief:
        if check.name == BREAKS_CHECK:
            return break_cover.relieve(case, check, offered)
        return super().relieve(case, check, offered)

    def exception_flaws(
        self, case: Case, check: Check, statement: Statement[PolicyException]
    ) -> Iterator[Flaw]:
        yield from bindings.signer_and_policy_flaws(case, check, statement)
        yield from grants.bound_flaws(check, statement.record)
        yield from bindings.failure_flaws(case, check, statement)
        yield from grants.lifetime_flaws(case, statement)

    def exercised_until(self, case: Case) -> datetime | None:
        """A revoked opening earns no tier. It still raises the alarm, since anyone can revoke."""
        standing = [opening for opening in incidents.openings(case) if opening.id not in case.revoked]
        return incidents.exercised_until(case, standing)

    def disclose(self, case: Case, decision: Decision, advisory: Sequence[Check]) -> Decision:
        labels = decision.labels
        if decision.approval and _is_self_approved(case, decision.approval.record):
            labels += (Label.SELF_APPROVED,)
        disclosed = {
            "labels": labels,
            "notes": notes.of_decision(case, decision, advisory),
            "removals": removals.outcomes(case),
            "reconciliations": break_cover.outcomes(case, decision.exceptions),
            "periods": period_states.book_of(case).outcomes(case.given.periods or PeriodFacts()),
            "signoffs": signed_deliveries.outcomes(case),
        }
        decision = decision.model_copy(update=disclosed)
        return decision.model_copy(update={"settled": settlement.after(case, decision)})


def _is_self_approved(case: Case, approval: Approval) -> bool:
    return same_person(approval.approver, case.product.owner)
