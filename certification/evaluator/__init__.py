"""The evaluator, version 1: the same input and time always give the same decision.

Stored bundles are replayed with this code and compared byte for byte, wording included. After a release,
a change to what it returns belongs in a new version beside it; see `certification.bundles.EVALUATORS`.

It may import the records, the policy, signatures and topology, and nothing that reads or writes a bundle.
"""

from datetime import UTC, datetime

from certification.decision import Decision
from certification.evaluator import checks, grants, incidents, lineage, registration, validity, verdicts
from certification.evaluator.case import Case
from certification.evaluator.codes import Code
from certification.evaluator.evidence_index import EvidenceIndex, results_for_unknown_gates
from certification.records import EvaluationInput
from certification.topology import topology_hash
from certification.values import Tier, document

__all__ = ["VERSION", "Code", "evaluate", "normalize"]

VERSION = "1"


def normalize(given: EvaluationInput) -> EvaluationInput:
    """Validate again, since `model_copy` does not, and so sort every set."""
    return EvaluationInput.model_validate(document(given))


def evaluate(given: EvaluationInput, at: datetime) -> Decision:
    """The product's tier and verdict at that time. No step stops early, so every finding is reported."""
    if at.utcoffset() is None:
        raise ValueError("the evaluation time needs a time zone")
    case = Case(normalize(given), at.astimezone(UTC))

    # 1. Validate the run, the product and its gates against the registry.
    findings = registration.validate(case) + lineage.validate(case)

    # 2. Resolve each required check to its result, and each result to its gate and artifacts.
    required = EvidenceIndex(case).required_checks()
    findings += results_for_unknown_gates(case)

    # 3. Hold each result against the tolerance of the policy, or of the approved contract.
    approval, approval_findings = grants.find_approval(case)
    tolerances = grants.approved_tolerances(case, approval)
    required = [checks.judge(case, check, tolerances) for check in required]

    # 4. Let valid exceptions relieve the failures that they name.
    required, exceptions = grants.apply_exceptions(case, required)

    # 5. Allow T3 only with the exact, current approval of the bound metric contract.
    findings += approval_findings

    # 6. Allow T4 only with an exercised incident path; its four duties are among the checks above.
    findings += incidents.open_incidents(case) + incidents.unexercised(case)

    # 7. Give each gate its tier and verdict.
    deciding, beyond_target = verdicts.split_at_target(case, findings, required)
    gates = [verdicts.gate_decision(gate, deciding, beyond_target) for gate in case.gates]

    # 8. The product's tier is that of its weakest gate.
    tier = min((gate.tier for gate in gates), default=Tier.T0)

    # 9. Its verdict is that of its worst finding.
    verdict = verdicts.worst_verdict(deciding)

    # 10. State all that is needed to reproduce this; `bundles.seal` adds the input and signs.
    claimed = verdicts.highest_claimed_tier(case, verdict, gates)
    deadlines = validity.deadlines(case, claimed, required, approval, exceptions)
    run = case.given.run
    product = case.product
    contract = case.given.metric_contract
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
        tier_without_exceptions=verdicts.tier_without_exceptions(tier, required),
        target_tier=case.target,
        verdict=verdict,
        labels=registration.labels(case.given),
        gates=tuple(gates),
        checks=tuple(check.outcome() for check in required),
        findings=tuple(sorted(deciding, key=lambda finding: finding.verdict.rank)),
        beyond_target=tuple(sorted(beyond_target, key=lambda finding: finding.tier or Tier.T4)),
        metric_contract=product.metric_contract,
        metric_contract_hash=contract.content_hash if contract else None,
        approval=approval,
        exceptions=tuple(exceptions),
        triggers=run.triggers,
        policy_id=case.policy.id,
        policy_version=case.policy.version,
        policy_hash=case.policy_hash,
        evaluator_version=VERSION,
        agent_id=run.agent_id,
        agent_version=run.agent_version,
        code_revision=run.code_revision,
        manifest_hash=run.manifest_hash,
        semantic_model_version=run.semantic_model_version,
        topology_hash=topology_hash(product, case.given.gates),
    )
