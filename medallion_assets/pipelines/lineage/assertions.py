"""A gate's controls and a decision's verdicts, as data quality assertions.

A control's detail and samples stay out. So does each number that may be an amount of money.
"""

from certification.decision import Decision
from certification.policy import Policy
from certification.values import Verdict, plain
from medallion_assets.controls.measurement import Control, GateEvidence
from medallion_assets.pipelines.lineage.facets import CERTIFICATE_FACET, Document, facet
from resources.evidence import StoredDecision

_QUALITY_RULE = "rule."
_USERS_CONTROL = "control."


def gate_assertions(policy: Policy, evidence: GateEvidence) -> Document:
    controls = evidence.controls
    for measurement in evidence.measurements:
        # These two are named by the YAML. The other details are totals, whose names may hold a currency.
        controls += [
            each for each in measurement.details if each.check.startswith((_QUALITY_RULE, _USERS_CONTROL))
        ]
    return facet("dataQualityAssertions", assertions=[_assertion(policy, control) for control in controls])


def _assertion(policy: Policy, control: Control) -> Document:
    declared = policy.checks.get(control.check)
    # Only a control that stops data has a tolerance of its own.
    tolerance = declared.tolerance if declared and not control.blocking else control.tolerance
    if control.observed is None:
        status = "error" if control.blocking else "skip"
    else:
        status = "pass" if control.observed <= tolerance else "fail"

    assertion: Document = {
        "assertion": control.check,
        "name": f"{control.check} from {control.upstream}" if control.upstream else control.check,
        "success": status == "pass",
        "status": status,
        "severity": "error" if control.blocking else "warn",
    }
    if declared:
        assertion["description"] = f"Counts: {declared.counts}."
    is_a_count = declared is not None or control.check.startswith(_QUALITY_RULE)
    if is_a_count and control.observed is not None:
        assertion |= {"actual": plain(control.observed), "expected": plain(tolerance)}
    return assertion


def decision_assertions(decision: Decision) -> Document:
    """One for the product, and one for each of its gates."""
    target = str(decision.target_tier)
    assertions = [_verdict("certificate", decision.product, str(decision.tier), decision.verdict, target)]
    for gate in decision.gates:
        assertions.append(_verdict("certificate.gate", gate.id, str(gate.own_tier), gate.own_verdict, target))
    return facet("dataQualityAssertions", assertions=assertions)


def _verdict(kind: str, name: str, tier: str, verdict: Verdict, target: str) -> Document:
    return {
        "assertion": kind,
        "name": name,
        "success": verdict.acceptable,
        "status": "pass" if verdict.acceptable else "fail",
        "severity": "error",
        "actual": f"{tier} {verdict}",
        "expected": f"{target} {Verdict.PASS}",
    }


def certificate_facet(stored: StoredDecision) -> Document:
    decision = stored.decision
    return facet(
        CERTIFICATE_FACET,
        product=decision.product,
        tier=str(decision.tier),
        targetTier=str(decision.target_tier),
        verdict=str(decision.verdict),
        labels=[str(label) for label in decision.labels],
        evaluatedAt=decision.evaluated_at.isoformat(),
        validUntil=decision.valid_until.isoformat(),
        bundleSha256=stored.sha256,
        findings=[
            each.model_dump(include={"code", "gate", "check"}, exclude_none=True)
            for each in decision.findings
        ],
    )
