"""The evaluator, version 1: the same input and time always give the same decision.

Stored bundles are replayed with this code and compared byte for byte, wording included. After a release,
a change to what it returns belongs in a new version beside it; see `certification.bundles.EVALUATORS`.
"""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from certification.decision import ApprovalRef, Decision, Finding, GateDecision
from certification.evaluator import checks, grants, incidents, lineage, registration, validity
from certification.evaluator.case import Case
from certification.evaluator.checks import Check
from certification.evaluator.codes import Code
from certification.policy import Failure
from certification.records import EvaluationInput, Gate
from certification.topology import topology_hash
from certification.values import Tier, Verdict, digest, document

__all__ = ["VERSION", "Code", "evaluate", "normalize"]

VERSION = "1"


def normalize(given: EvaluationInput) -> EvaluationInput:
    """Validate again, since `model_copy` does not, and so sort every set."""
    return EvaluationInput.model_validate(document(given))


def evaluate(given: EvaluationInput, at: datetime) -> Decision:
    if at.utcoffset() is None:
        raise ValueError("the evaluation time needs a time zone")
    case = Case(normalize(given), at.astimezone(UTC))

    # 1. Validate the run, the product and its gates against the registry.
    findings = registration.validate(case) + lineage.validate(case)

    # 2. Resolve each required check to its result, and each result to its gate and artifacts.
    required = checks.resolve(case)
    findings += checks.strays(case)

    # 3. Hold each result against the tolerance of the policy, or of the approved contract.
    approved = grants.find_approval(case)
    required = [checks.judge(case, check, grants.approved_tolerances(case, approved)) for check in required]

    # 4. Let valid exceptions relieve the failures that they name.
    required, exceptions = grants.apply_exceptions(case, required)

    # 5. Allow T3 only with the exact, current approval of the bound metric contract.
    approval = approved if isinstance(approved, ApprovalRef) else None
    findings += [approved] if isinstance(approved, Finding) else []

    # 6. Allow T4 only with an exercised incident path; its four duties are among the checks above.
    findings += incidents.open_incidents(case) + incidents.unexercised(case)

    # 7. Give each gate its tier and verdict.
    deciding, beyond = _split(case, findings, required)
    gates = [_gate_decision(gate, deciding, beyond) for gate in case.gates]

    # 8. The product's tier is that of its weakest gate.
    tier = min((gate.tier for gate in gates), default=Tier.T0)

    # 9. Its verdict is that of its worst finding.
    verdict = _verdict(deciding)

    # 10. State all that is needed to reproduce this; `bundles.seal` adds the input and signs.
    claimed = max([case.target if verdict.acceptable else tier, *(gate.tier for gate in gates)])
    deadlines = validity.deadlines(case, claimed, required, approval, exceptions)
    run, product, contract = case.given.run, case.product, case.given.metric_contract
    return Decision(
        product=product.id,
        purpose=product.purpose,
        owner=case.owner(None),
        consumer=product.consumer,
        run_id=run.id,
        evaluated_at=case.at,
        valid_until=deadlines[0].at,
        deadlines=deadlines,
        tier=tier,
        tier_without_exceptions=min([tier, *(check.rule.tier.below for check in required if check.failed)]),
        target_tier=case.target,
        verdict=verdict,
        labels=registration.labels(case.given),
        gates=tuple(gates),
        checks=tuple(check.outcome() for check in required),
        findings=tuple(sorted(deciding, key=lambda finding: finding.verdict.rank)),
        beyond_target=tuple(sorted(beyond, key=lambda finding: finding.tier or Tier.T4)),
        metric_contract=product.metric_contract,
        metric_contract_hash=contract.content_hash if contract else None,
        approval=approval,
        exceptions=tuple(exceptions),
        triggers=run.triggers,
        policy_id=case.policy.id,
        policy_version=case.policy.version,
        policy_hash=digest(case.policy),
        evaluator_version=VERSION,
        agent_id=run.agent_id,
        agent_version=run.agent_version,
        code_revision=run.code_revision,
        manifest_hash=run.manifest_hash,
        semantic_model_version=run.semantic_model_version,
        topology_hash=topology_hash(product, case.given.gates),
    )


def _split(
    case: Case, general: Sequence[Finding], required: Sequence[Check]
) -> tuple[list[Finding], list[Finding]]:
    """The findings that decide the verdict, and those that only withhold a tier above the target."""
    deciding: list[Finding] = []
    beyond: list[Finding] = []
    for finding in general:
        decides = (
            finding.tier is None or finding.tier <= case.target or finding.code == Code.INCIDENT_OPEN.name
        )
        (deciding if decides else beyond).append(finding)
    for check in required:
        known_wrong = check.failed and check.rule.failure is Failure.FAULT
        excepted = any(finding.verdict is Verdict.CONDITIONAL for finding in check.findings)
        (deciding if check.rule.tier <= case.target or known_wrong or excepted else beyond).extend(
            check.findings
        )
    return deciding, beyond


def _gate_decision(gate: Gate, deciding: Sequence[Finding], beyond: Sequence[Finding]) -> GateDecision:
    every = (*deciding, *beyond)
    return GateDecision(
        id=gate.id,
        kind=gate.kind,
        upstream=gate.upstream,
        downstream=gate.downstream,
        owner=gate.owner,
        tier=_tier(finding for finding in every if finding.gate in (gate.id, None)),
        verdict=_verdict(finding for finding in deciding if finding.gate in (gate.id, None)),
        own_tier=_tier(finding for finding in every if finding.gate == gate.id),
        own_verdict=_verdict(finding for finding in deciding if finding.gate == gate.id),
        upstream_subject=gate.upstream_subject,
        downstream_subject=gate.downstream_subject,
        balance=gate.balance,
        amounts=gate.amounts,
    )


def _tier(findings: Iterable[Finding]) -> Tier:
    return min((finding.tier.below for finding in findings if finding.tier), default=Tier.T4)


def _verdict(findings: Iterable[Finding]) -> Verdict:
    return min(
        (finding.verdict for finding in findings), key=lambda verdict: verdict.rank, default=Verdict.PASS
    )
