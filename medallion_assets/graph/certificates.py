"""The certificate asset of each product: a check for each gate, and one for the verdict."""

from collections.abc import Iterator
from typing import Any

from dagster import (
    AssetCheckResult,
    AssetCheckSeverity,
    AssetCheckSpec,
    AssetExecutionContext,
    AssetsDefinition,
    AssetSpec,
    DataVersion,
    Failure,
    MaterializeResult,
    MetadataValue,
    multi_asset,
)

from certification.decision import Decision
from certification.redaction import redact, redact_bundle
from certification.values import Tier, Verdict, stamp
from medallion_assets.assurance.certify import certify
from medallion_assets.assurance.gate_chain import gates_of
from medallion_assets.assurance.pages.publishing import certificate_page
from medallion_assets.assurance.recertification import due
from medallion_assets.contracts.base import digest
from medallion_assets.contracts.product import ProductSpec
from medallion_assets.contracts.project import Project
from medallion_assets.graph import interrupts, metadata
from medallion_assets.graph.asset_keys import IF_DUE_TAG, certificate_key, key_of
from medallion_assets.graph.dagster_resources import RESOURCE_KEYS
from medallion_assets.graph.loaded_project import LoadedProject
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.semantics.report import report_name
from resources import clock
from resources.engine import explained
from resources.evidence import StoredDecision

_VERDICT_CHECK = "verdict"
_CONTROLS_HEADER = ("Control", "Observed", "Tolerance", "Status", "Owner", "Detail")


def certificate_asset(loaded: LoadedProject, product: ProductSpec) -> AssetsDefinition:
    name = product.product
    spec = AssetSpec(
        certificate_key(name),
        deps=[key_of(report_name(product))],
        description=f"The latest decision on {name}: its tier, its verdict and the evidence for them.",
        group_name="certificates",
        owners=[product.owner],
        kinds={"python"},
        code_version=digest(product.meaning())[:16],
        skippable=True,
    )

    @multi_asset(
        name=f"certificate__{name}",
        specs=[spec],
        check_specs=_check_specs(loaded.project, product),
        can_subset=True,
        required_resource_keys=RESOURCE_KEYS,
    )
    def compute(context: AssetExecutionContext) -> Iterator[Any]:
        yield from _certify_and_check(loaded, context, name)

    return compute


def _check_specs(project: Project, product: ProductSpec) -> list[AssetCheckSpec]:
    descriptions = {}
    for gate in gates_of(project, product):
        descriptions[gate.id] = f"The gate from {gate.upstream} to {gate.downstream}."
    descriptions[_VERDICT_CHECK] = "The verdict on the product, which is that of its weakest gate."
    key = certificate_key(product.product)
    return [AssetCheckSpec(name, asset=key, description=text) for name, text in descriptions.items()]


def _certify_and_check(
    loaded: LoadedProject, context: AssetExecutionContext, product: str
) -> Iterator[MaterializeResult[Any] | AssetCheckResult]:
    workspace = loaded.begin_step(context)
    # Someone may have certified it since the sensor asked.
    if IF_DUE_TAG in context.run.tags and product not in due(workspace, clock.now(), [product]):
        return

    loaded.observer.started(product)
    try:
        with interrupts.interruptible():
            stored = certify(workspace, product)
    except Exception as error:
        known = explained(error, f"{product} could not be certified")
        if known is None:
            raise
        loaded.observer.failed(product, known)
        raise Failure(workspace.project.redact(str(known))) from None
    loaded.observer.certified(product, stored)

    decision = redact(stored.decision)
    selected_checks = {check.name for check in context.selected_asset_check_keys}
    results = [result for result in _check_results(decision) if result.check_name in selected_checks]
    key = certificate_key(product)
    if key in context.selected_asset_keys:
        yield MaterializeResult(
            asset_key=key,
            metadata=_metadata(workspace, stored, decision),
            check_results=results,
            data_version=DataVersion(stored.sha256[:16]),
        )
    else:
        yield from results


def _check_results(decision: Decision) -> Iterator[AssetCheckResult]:
    for gate in decision.gates:
        yield _check_result(decision, gate.tier, gate.verdict, gate_id=gate.id)
    yield _check_result(decision, decision.tier, decision.verdict, gate_id=None)


def _check_result(decision: Decision, tier: Tier, verdict: Verdict, gate_id: str | None) -> AssetCheckResult:
    """With no gate, this is the product's verdict, which lists the checks that belong to no gate."""
    rows = [
        [check.check, check.observed, check.tolerance, check.status.value, check.owner, check.detail]
        for check in decision.checks
        if check.gate == gate_id
    ]
    return AssetCheckResult(
        asset_key=certificate_key(decision.product),
        check_name=gate_id or _VERDICT_CHECK,
        passed=verdict is Verdict.PASS,
        severity=AssetCheckSeverity.WARN if verdict is Verdict.CONDITIONAL else AssetCheckSeverity.ERROR,
        description=f"{tier} {verdict}",
        metadata={"controls": metadata.table(_CONTROLS_HEADER, rows)},
    )


def _metadata(workspace: Workspace, stored: StoredDecision, decision: Decision) -> dict[str, Any]:
    """`decision` is the stored one after redaction, since anyone who opens the UI can read this."""
    gates = [[gate.id, gate.kind.value, gate.tier, gate.verdict, gate.owner] for gate in decision.gates]
    findings = [
        [finding.code, finding.gate, finding.check, finding.message, finding.owner, finding.remedy]
        for finding in decision.findings
    ]
    triggers = [
        [trigger.kind.value, trigger.subject, trigger.before, trigger.after] for trigger in decision.triggers
    ]
    page = certificate_page(workspace, decision.product, stored.sequence)
    return {
        "tier": decision.tier.value,
        "verdict": decision.verdict.value,
        "valid_until": stamp(decision.valid_until),
        "labels": ", ".join(decision.labels),
        "gates": metadata.table(["Gate", "Kind", "Tier", "Verdict", "Owner"], gates),
        "findings": metadata.table(["Code", "Gate", "Check", "Finding", "Owner", "Remedy"], findings),
        "triggers": metadata.table(["Trigger", "Subject", "Before", "After"], triggers),
        "bundle": MetadataValue.json(redact_bundle(workspace.evidence.bundle(stored))),
        "bundle_sha256": stored.sha256,
        "bundle_location": stored.location.relative_to(workspace.root),
        "certificate_page": page.relative_to(workspace.root),
    }
