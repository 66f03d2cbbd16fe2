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
from certification.values import Verdict, stamp
from medallion_assets.assurance.certify import certificate_page, certify
from medallion_assets.assurance.gate_chain import gates_of
from medallion_assets.assurance.recertification import due
from medallion_assets.contracts.base import digest
from medallion_assets.contracts.product import Product
from medallion_assets.graph import metadata, runs
from medallion_assets.graph.asset_keys import IF_DUE_TAG, certificate_key, key_of
from medallion_assets.graph.host import RESOURCE_KEYS, Host
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.semantics.report import report_name
from resources import clock
from resources.engine import explained
from resources.evidence import StoredDecision

VERDICT = "verdict"


def certificate_asset(host: Host, product: Product) -> AssetsDefinition:
    name, key = product.product, certificate_key(product.product)
    spec = AssetSpec(
        key,
        deps=[key_of(report_name(product))],
        description=f"The latest decision on {name}: its tier, its verdict and the evidence for them.",
        group_name="certificates",
        owners=[product.owner],
        kinds={"python"},
        code_version=digest(product.meaning())[:16],
        skippable=True,
    )
    about = {
        gate.id: f"The gate from {gate.upstream} to {gate.downstream}."
        for gate in gates_of(host.loaded, product)
    }
    about[VERDICT] = "The verdict on the product, which is that of its weakest gate."
    checks = [AssetCheckSpec(check, asset=key, description=text) for check, text in about.items()]

    @multi_asset(
        name=f"certificate__{name}",
        specs=[spec],
        check_specs=checks,
        can_subset=True,
        required_resource_keys=RESOURCE_KEYS,
    )
    def compute(context: AssetExecutionContext) -> Iterator[Any]:
        workspace = host.workspace(context)
        # Someone may have certified it since the sensor asked.
        if IF_DUE_TAG in context.run.tags and name not in due(workspace, clock.now(), [name]):
            return
        host.observer(name, None)
        try:
            with runs.interruptible():
                stored = certify(workspace, name)
        except Exception as error:
            if (known := explained(error, f"{name} could not be certified")) is None:
                raise
            host.observer(name, known)
            raise Failure(workspace.project.redact(str(known))) from None
        host.observer(name, stored)
        decision, wanted = (
            redact(stored.decision),
            {check.name for check in context.selected_asset_check_keys},
        )
        results = [result for result in _checks(decision) if result.check_name in wanted]
        if key in context.selected_asset_keys:
            yield MaterializeResult(
                asset_key=key,
                metadata=_facts(workspace, stored, decision),
                check_results=results,
                data_version=DataVersion(stored.sha256[:16]),
            )
        else:
            yield from results

    return compute


def _checks(decision: Decision) -> Iterator[AssetCheckResult]:
    standings = [(gate.id, gate.tier, gate.verdict, gate.id) for gate in decision.gates]
    for name, tier, verdict, gate in (*standings, (VERDICT, decision.tier, decision.verdict, None)):
        rows = (
            [c.check, c.observed, c.tolerance, c.status.value, c.owner, c.detail]
            for c in decision.checks
            if c.gate == gate
        )
        yield AssetCheckResult(
            asset_key=certificate_key(decision.product),
            check_name=name,
            passed=verdict is Verdict.PASS,
            severity=AssetCheckSeverity.WARN if verdict is Verdict.CONDITIONAL else AssetCheckSeverity.ERROR,
            description=f"{tier} {verdict}",
            metadata={
                "controls": metadata.table(
                    ["Control", "Observed", "Tolerance", "Status", "Owner", "Detail"], rows
                )
            },
        )


def _facts(workspace: Workspace, stored: StoredDecision, decision: Decision) -> dict[str, Any]:
    root = workspace.root
    gates = ([g.id, g.kind.value, g.tier, g.verdict, g.owner] for g in decision.gates)
    findings = ([f.code, f.gate, f.check, f.message, f.owner, f.remedy] for f in decision.findings)
    triggers = ([t.kind.value, t.subject, t.before, t.after] for t in decision.triggers)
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
        "bundle_location": stored.location.relative_to(root),
        "certificate_page": certificate_page(workspace, decision.product, stored.sequence).relative_to(root),
    }
