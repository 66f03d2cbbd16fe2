"""Steps 2 and 3: tie each required check to its evidence, then hold it against its tolerance."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal

from certification.decision import CheckOutcome, Finding, Status
from certification.evaluator.case import Case, Defect
from certification.evaluator.codes import Code
from certification.policy import CheckRule, Failure
from certification.records import CheckResult, Gate, Subject
from certification.values import Tier, Verdict, plain, span, stamp

_STATUS = {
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
        return self.measured is not None and self.measured > self.tolerance

    @property
    def reading(self) -> str:
        counts = self.rule.counts
        return f"{counts[0].upper()}{counts[1:]}: {plain(self.measured or Decimal(0))}."

    def finding(self, case: Case, defect: Defect, remedy: str = "") -> Finding:
        code, message, expected, observed = defect
        return case.finding(
            code,
            self.name,
            message,
            expected=expected,
            observed=observed,
            tier=self.rule.tier,
            gate=self.gate,
            owner=self.owner,
            remedy=remedy,
        )

    def outcome(self) -> CheckOutcome:
        worst = min(self.findings, key=lambda finding: finding.verdict.rank, default=None)
        result = self.result
        return CheckOutcome(
            check=self.name,
            gate=self.gate_id,
            tier=self.rule.tier,
            status=_STATUS[worst.verdict] if worst else Status.PASSED,
            code=worst.code if worst else None,
            counts=self.rule.counts,
            observed=result.observed if result else None,
            tolerance=self.tolerance,
            examined=result.examined if result else None,
            detail=(result.cause or result.detail) if result else "",
            observed_at=result.observed_at if result else None,
            owner=self.owner,
            artifacts=result.artifacts if result else (),
        )


def resolve(case: Case) -> list[Check]:
    """The policy says what is required, so leaving a result out can only do harm."""
    evidence = _Evidence(case)
    return [
        evidence.resolve(name, rule, gate)
        for gate in (*case.gates, None)
        for name, rule in case.policy.checks_for(gate.kind if gate else None).items()
    ]


def strays(case: Case) -> list[Finding]:
    """Results for a gate that the product does not have."""
    unknown = {result.gate for result in case.given.results if result.gate} - {gate.id for gate in case.gates}
    return [
        case.finding(
            Code.EVIDENCE_UNBOUND,
            "registration.evidence",
            "There are results for a gate that is not in the lineage.",
            expected="a gate of this product",
            observed=gate,
            tier=Tier.T2,
        )
        for gate in sorted(unknown)
    ]


def judge(case: Case, check: Check, approved_tolerances: dict[str, Decimal]) -> Check:
    if check.rule.contract_tolerance and check.name in approved_tolerances:
        check = replace(check, tolerance=approved_tolerances[check.name])
    if check.result is None or check.measured is None:
        return check
    if check.failed:
        code = Code.CHECK_UNMET if check.rule.failure is Failure.UNPROVEN else Code.CHECK_FAILED
        message = f"{check.reading} {check.result.detail}".strip()
        defect = code, message, f"at most {plain(check.tolerance)}", plain(check.measured)
        findings = [check.finding(case, defect, check.rule.remedy)]
    else:
        findings = [check.finding(case, defect) for defect in _hollow_pass(case, check, check.result)]
    return replace(check, findings=(*findings, *check.findings))


def _hollow_pass(case: Case, check: Check, result: CheckResult) -> Iterator[Defect]:
    if check.rule.needs_rows and not result.examined and not (check.gate and check.gate.allow_empty):
        yield Code.EVIDENCE_EMPTY, "The check had nothing to examine.", "at least 1", 0
    if result.valid_until and case.at >= result.valid_until:
        yield (
            Code.EVIDENCE_STALE,
            "The result is past its deadline.",
            stamp(result.valid_until),
            stamp(case.at),
        )


class _Evidence:
    def __init__(self, case: Case) -> None:
        self.case = case
        self.results: dict[tuple[str | None, str], list[CheckResult]] = defaultdict(list)
        for result in case.given.results:
            self.results[result.gate, result.check].append(result)
        self.kinds: dict[str, set[str]] = defaultdict(set)
        for artifact in case.given.artifacts:
            if artifact.observed_at <= case.at:
                self.kinds[artifact.sha256].add(artifact.kind)
        ends = [end for gate in case.gates for end in (gate.upstream_subject, gate.downstream_subject) if end]
        self.pinned = {subject.name: subject for subject in (*ends, case.product.subject)}

    def resolve(self, name: str, rule: CheckRule, gate: Gate | None) -> Check:
        results = self.results[gate.id if gate else None, name]
        # Of several results the worst counts, so that a second one can't hide a failure.
        result = max(
            results, key=lambda one: (not self._unbound(one, rule, gate), one.observed or 0), default=None
        )
        bound = result is not None and not self._unbound(result, rule, gate)
        check = Check(
            name=name,
            rule=rule,
            gate=gate,
            owner=(result.owner.strip() if result else "") or self.case.owner(gate),
            tolerance=rule.tolerance,
            result=result,
            measured=result.observed if result and bound else None,
        )
        # What a product-wide duty lacks is the duty itself, so the policy's remedy is the useful one.
        remedy = rule.remedy if gate is None and check.measured is None else ""
        defects = self._defects(check, len(results))
        return replace(check, findings=tuple(check.finding(self.case, defect, remedy) for defect in defects))

    def _defects(self, check: Check, count: int) -> Iterator[Defect]:
        result = check.result
        if result is None:
            yield Code.EVIDENCE_MISSING, "The check has no result.", "a result", "none"
            return
        if count > 1:
            yield Code.EVIDENCE_AMBIGUOUS, "The check has several different results.", 1, count
        if result.observed is None or result.cause:
            cause = result.cause or "no cause was given"
            yield Code.EVIDENCE_UNAVAILABLE, f"The control could not run: {cause}", "a result", "none"
            return
        yield from self._unbound(result, check.rule, check.gate)
        yield from self._untimely(result)
        yield from self._unsupported(result, check.rule)

    def _unbound(self, result: CheckResult, rule: CheckRule, gate: Gate | None) -> list[Defect]:
        for subject in result.subjects:
            if (pinned := self.pinned.get(subject.name, subject)) != subject:
                message = f"The check measured another state of {subject.name}."
                return [(Code.EVIDENCE_UNBOUND, message, pinned.state, subject.state)]
        return [
            (Code.EVIDENCE_UNBOUND, f"The check did not measure {subject.name}.", subject.state, "none")
            for subject in self._required_subjects(rule, gate)
            if subject not in result.subjects
        ]

    def _required_subjects(self, rule: CheckRule, gate: Gate | None) -> list[Subject]:
        if gate is None:
            return [self.case.product.subject]
        ends = (gate.upstream_subject if rule.both_ends else None, gate.downstream_subject)
        return [end for end in ends if end]

    def _untimely(self, result: CheckResult) -> Iterator[Defect]:
        at, max_age, observed = self.case.at, self.case.policy.evidence_max_age, stamp(result.observed_at)
        if result.observed_at > at:
            yield Code.EVIDENCE_POSTDATED, "The result is dated after the evaluation.", stamp(at), observed
        if at >= result.observed_at + max_age:
            yield Code.EVIDENCE_STALE, "The result is too old.", f"younger than {span(max_age)}", observed

    def _unsupported(self, result: CheckResult, rule: CheckRule) -> Iterator[Defect]:
        kinds = [self.kinds[artifact] for artifact in result.artifacts]
        accepted, offered = " or ".join(rule.artifacts), sorted(set().union(*kinds))
        if not kinds or not all(kinds):
            missing = next((artifact for artifact in result.artifacts if not self.kinds[artifact]), accepted)
            yield Code.ARTIFACT_MISSING, "The result's evidence is not there.", missing, "none"
        elif any(len(kind) > 1 for kind in kinds):
            yield (
                Code.EVIDENCE_AMBIGUOUS,
                "One artifact is listed as several kinds.",
                accepted,
                ", ".join(offered),
            )
        elif not set(offered) & set(rule.artifacts):
            yield Code.ARTIFACT_UNSUITABLE, "The evidence is of the wrong kind.", accepted, ", ".join(offered)
