"""A required check, and step 3: holding its result against its tolerance."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal

from certification.decision import CheckOutcome, Finding, Status
from certification.evaluator.case import Case, Defect
from certification.evaluator.codes import Code
from certification.policy import CheckRule, Failure
from certification.records import CheckResult, Gate
from certification.values import Verdict, plain, stamp

_STATUS_OF_VERDICT = {
    Verdict.BLOCKED: Status.FAILED,
    Verdict.NOT_PROVEN: Status.NOT_PROVEN,
    Verdict.EXPIRED: Status.EXPIRED,
    Verdict.CONDITIONAL: Status.CONDITIONAL,
}


@dataclass(frozen=True)
class Check:
    """A check that the policy requires of one gate or of the product, as far as it has been judged."""

    name: str
    rule: CheckRule
    gate: Gate | None
    owner: str
    tolerance: Decimal
    result: CheckResult | None
    measured: Decimal | None
    """The observed value, if it was taken from the versions being certified."""
    findings: tuple[Finding, ...] = ()

    @property
    def gate_id(self) -> str | None:
        return self.gate.id if self.gate else None

    @property
    def failed(self) -> bool:
        """Whether it measured more than the tolerance. An exception does not change this."""
        return self.measured is not None and self.measured > self.tolerance

    @property
    def measured_text(self) -> str:
        return plain(self.measured or Decimal(0))

    @property
    def summary(self) -> str:
        """What was measured, as a sentence such as `Quarantined rows: 3.`"""
        counts = self.rule.counts
        return f"{counts[0].upper()}{counts[1:]}: {self.measured_text}."

    def finding(self, case: Case, defect: Defect, remedy: str = "") -> Finding:
        """The defect as a finding on this check's gate, which withholds this check's tier."""
        return case.finding(
            self.name, defect, tier=self.rule.tier, gate=self.gate, owner=self.owner, remedy=remedy
        )

    def outcome(self) -> CheckOutcome:
        """The check as the decision states it, with the status of its worst finding."""
        status = Status.PASSED
        code = None
        if self.findings:
            worst = min(self.findings, key=lambda finding: finding.verdict.rank)
            status = _STATUS_OF_VERDICT[worst.verdict]
            code = worst.code
            if not self.rule.blocking:
                status = Status.NOTED
        outcome = CheckOutcome(
            check=self.name,
            gate=self.gate_id,
            tier=self.rule.tier,
            status=status,
            code=code,
            counts=self.rule.counts,
            tolerance=self.tolerance,
            detail="",
            owner=self.owner,
            artifacts=(),
        )
        if self.result is None:
            return outcome
        from_result = {
            "observed": self.result.observed,
            "examined": self.result.examined,
            "detail": self.result.cause or self.result.detail,
            "observed_at": self.result.observed_at,
            "artifacts": self.result.artifacts,
        }
        return outcome.model_copy(update=from_result)


def judge(case: Case, check: Check, approved_tolerances: dict[str, Decimal]) -> Check:
    """The check with its final tolerance, and with a finding if it fails or its pass proves nothing."""
    if check.rule.contract_tolerance and check.name in approved_tolerances:
        check = replace(check, tolerance=approved_tolerances[check.name])
    if check.result is None or check.measured is None:
        return check
    if check.failed:
        findings = [check.finding(case, _failure(check, check.result), check.rule.remedy)]
    else:
        findings = [check.finding(case, defect) for defect in _defects_of_pass(case, check, check.result)]
    return replace(check, findings=(*findings, *check.findings))


def _failure(check: Check, result: CheckResult) -> Defect:
    code = Code.CHECK_UNMET if check.rule.failure is Failure.UNPROVEN else Code.CHECK_FAILED
    message = f"{check.summary} {result.detail}".strip()
    return Defect(code, message, f"at most {plain(check.tolerance)}", check.measured_text)


def _defects_of_pass(case: Case, check: Check, result: CheckResult) -> Iterator[Defect]:
    """Why a value within the tolerance may still prove nothing."""
    may_be_empty = check.gate is not None and check.gate.allow_empty
    if check.rule.needs_rows and result.examined == 0 and not may_be_empty:
        yield Defect(Code.EVIDENCE_EMPTY, "The check had nothing to examine.", "at least 1", 0)
    if result.valid_until and case.at >= result.valid_until:
        message = "The result is past its deadline."
        yield Defect(Code.EVIDENCE_STALE, message, stamp(result.valid_until), stamp(case.at))
