"""Step 2: tie each required check to its result, and each result to its gate and its artifacts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import Decimal

from certification.decision import Finding
from certification.evaluator.case import Case, Defect
from certification.evaluator.checks import Check
from certification.evaluator.codes import Code
from certification.policy import CheckRule
from certification.records import CheckResult, Gate, Subject
from certification.values import Tier, span, stamp


def results_for_unknown_gates(case: Case) -> list[Finding]:
    measured_gates = {result.gate for result in case.given.results if result.gate}
    known_gates = {gate.id for gate in case.gates}
    message = "There are results for a gate that is not in the lineage."
    findings = []
    for gate_id in sorted(measured_gates - known_gates):
        defect = Defect(Code.EVIDENCE_UNBOUND, message, "a gate of this product", gate_id)
        findings.append(case.finding("registration.evidence", defect, tier=Tier.T2))
    return findings


class EvidenceIndex:
    """The results by gate and check, the artifacts' kinds by hash, and the pinned subjects by name.

    A result is bound if it measured exactly the subjects that are being certified.
    """

    def __init__(self, case: Case) -> None:
        self._case = case

        self._results: dict[tuple[str | None, str], list[CheckResult]] = defaultdict(list)
        for result in case.given.results:
            self._results[result.gate, result.check].append(result)

        self._artifact_kinds: dict[str, set[str]] = defaultdict(set)
        for artifact in case.given.artifacts:
            # One that is dated after the evaluation counts as missing.
            if artifact.observed_at <= case.at:
                self._artifact_kinds[artifact.sha256].add(artifact.kind)

        self._pinned: dict[str, Subject] = {}
        for gate in case.gates:
            for subject in gate.subjects:
                self._pinned[subject.name] = subject
        self._pinned[case.product.subject.name] = case.product.subject

    def required_checks(self) -> list[Check]:
        """The policy says what is required, so leaving a result out can only do harm."""
        policy = self._case.policy
        checks = []
        for gate in self._case.gates:
            for name, rule in policy.checks_for(gate.checked_as).items():
                checks.append(self._resolve(name, rule, gate, self._results[gate.id, name]))
        for name, rule in policy.checks_for(None).items():
            checks.append(self._resolve(name, rule, None, self._results[None, name]))
        return checks

    def _resolve(self, name: str, rule: CheckRule, gate: Gate | None, results: list[CheckResult]) -> Check:
        result = self._worst_result(results, rule, gate)
        owner = self._case.owner(gate)
        measured = None
        if result is not None:
            owner = result.owner.strip() or owner
            if self._is_bound(result, rule, gate):
                measured = result.observed
        check = Check(name, rule, gate, owner, rule.tolerance, result, measured)

        remedy = ""
        if gate is None and measured is None:
            # Measuring again can't supply a product-wide duty that nobody has set up. The policy says how to.
            remedy = rule.remedy
        findings = [
            check.finding(self._case, defect, remedy) for defect in self._defects(check, len(results))
        ]
        return replace(check, findings=tuple(findings))

    def _worst_result(
        self, results: Sequence[CheckResult], rule: CheckRule, gate: Gate | None
    ) -> CheckResult | None:
        """Of several results the worst bound one counts, so that a second one can't hide a failure."""
        if len(results) == 1:
            return results[0]
        bound = [result for result in results if self._is_bound(result, rule, gate)]
        return max(bound or results, key=lambda result: result.observed or Decimal(0), default=None)

    def _defects(self, check: Check, result_count: int) -> Iterator[Defect]:
        result = check.result
        if result is None:
            yield Defect(Code.EVIDENCE_MISSING, "The check has no result.", "a result", "none")
            return
        if result_count > 1:
            yield Defect(Code.EVIDENCE_AMBIGUOUS, "The check has several different results.", 1, result_count)
        if result.observed is None or result.cause:
            cause = result.cause or "no cause was given"
            yield Defect(Code.EVIDENCE_UNAVAILABLE, f"The control could not run: {cause}", "a result", "none")
            return
        yield from self._binding_defects(result, check.rule, check.gate)
        yield from self._time_defects(result)
        yield from self._artifact_defects(result, check.rule)

    def _is_bound(self, result: CheckResult, rule: CheckRule, gate: Gate | None) -> bool:
        first_defect = next(self._binding_defects(result, rule, gate), None)
        return first_defect is None

    def _binding_defects(self, result: CheckResult, rule: CheckRule, gate: Gate | None) -> Iterator[Defect]:
        for subject in result.subjects:
            pinned = self._pinned.get(subject.name)
            if pinned is not None and pinned != subject:
                message = f"The check measured another state of {subject.name}."
                yield Defect(Code.EVIDENCE_UNBOUND, message, pinned.state, subject.state)
                return
        for subject in self._required_subjects(rule, gate):
            if subject not in result.subjects:
                message = f"The check did not measure {subject.name}."
                yield Defect(Code.EVIDENCE_UNBOUND, message, subject.state, "none")

    def _required_subjects(self, rule: CheckRule, gate: Gate | None) -> Sequence[Subject]:
        if gate is None:
            return [self._case.product.subject]
        if rule.both_ends:
            return gate.subjects
        if gate.downstream_subject is None:
            return []
        return [gate.downstream_subject]

    def _time_defects(self, result: CheckResult) -> Iterator[Defect]:
        at = self._case.at
        max_age = self._case.policy.evidence_max_age
        if result.observed_at > at:
            message = "The result is dated after the evaluation."
            yield Defect(Code.EVIDENCE_POSTDATED, message, stamp(at), stamp(result.observed_at))
        if at >= result.observed_at + max_age:
            expected = f"younger than {span(max_age)}"
            yield Defect(Code.EVIDENCE_STALE, "The result is too old.", expected, stamp(result.observed_at))

    def _artifact_defects(self, result: CheckResult, rule: CheckRule) -> Iterator[Defect]:
        accepted = " or ".join(rule.artifacts)
        missing = [artifact for artifact in result.artifacts if not self._artifact_kinds[artifact]]
        if missing or not result.artifacts:
            expected = missing[0] if missing else accepted
            yield Defect(Code.ARTIFACT_MISSING, "The result's evidence is not there.", expected, "none")
            return
        kinds_by_artifact = [self._artifact_kinds[artifact] for artifact in result.artifacts]
        offered_kinds = set().union(*kinds_by_artifact)
        offered = ", ".join(sorted(offered_kinds))
        if any(len(kinds) > 1 for kinds in kinds_by_artifact):
            yield Defect(
                Code.EVIDENCE_AMBIGUOUS, "One artifact is listed as several kinds.", accepted, offered
            )
        elif offered_kinds.isdisjoint(rule.artifacts):
            yield Defect(Code.ARTIFACT_UNSUITABLE, "The evidence is of the wrong kind.", accepted, offered)
