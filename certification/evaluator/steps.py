"""The ten steps from an input to a decision, which every version of the evaluator takes."""

from certification.decision import Decision
from certification.evaluator import grants, incidents, registration, validity, verdicts
from certification.evaluator.case import Case
from certification.evaluator.evidence_index import EvidenceIndex, results_for_unknown_gates
from certification.evaluator.version_1 import Version1
from certification.topology import topology_hash
from certification.values import Tier


def decide(case: Case, version: Version1) -> Decision:
    """No step stops early, so every finding is reported."""
    # 1. Validate the run, the product and its gates against the registry.
    findings = version.validate(case)

    # 2. Resolve each required check to its result, and each result to its gate and artifacts.
    required = EvidenceIndex(case).required_checks()
    findings += results_for_unknown_gates(case)

    # 3. Hold each result against the tolerance of the policy, or of the approved contract.
    approval, approval_findings = grants.find_approval(case, version.approval_flaws)
    tolerances = grants.approved_tolerances(case, approval)
    judged = [version.judge(case, check, tolerances) for check in required]
    required = [check for check in judged if check.rule.blocking]
    advisory = [check for check in judged if not check.rule.blocking]

    # 4. Let valid exceptions relieve the failures that they name.
    required, exceptions = grants.apply_exceptions(case, required, version.relieve)

    # 5. Allow T3 only with the exact, current approval of the bound metric contract.
    findings += approval_findings

    # 6. Allow T4 only with an exercised incident path; its four duties are among the checks above.
    exercised_until = version.exercised_until(case)
    findings += incidents.open_incidents(case) + incidents.unexercised(case, exercised_until)

    # 7. Give each gate its tier and verdict.
    deciding, beyond_target = verdicts.split_at_target(case, findings, required)
    gates = [verdicts.gate_decision(gate, deciding, beyond_target) for gate in case.gates]

    # 8. The product's tier is that of its weakest gate.
    tier = min((gate.tier for gate in gates), default=Tier.T0)

    # 9. Its verdict is that of its worst finding.
    verdict = verdicts.worst_verdict(deciding)

    # 10. State all that is needed to reproduce this; `bundles.seal` adds the input and signs.
    claimed = verdicts.highest_claimed_tier(case, verdict, gates)
    deadlines = validity.deadlines(case, claimed, required, approval, exceptions, exercised_until)
    run = case.given.run
    product = case.product
    contract = case.given.metric_contract
    decision = Decision(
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
        checks=tuple(check.outcome() for check in (*required, *advisory)),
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
        evaluator_version=version.name,
        agent_id=run.agent_id,
        agent_version=run.agent_version,
        code_revision=run.code_revision,
        manifest_hash=run.manifest_hash,
        semantic_model_version=run.semantic_model_version,
        topology_hash=topology_hash(product, case.given.gates),
    )
    return version.disclose(case, decision, advisory)
