"""An asset for each source, dataset and report, with a check for each family of its controls."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from dagster import (
    AssetCheckKey,
    AssetCheckResult,
    AssetCheckSeverity,
    AssetCheckSpec,
    AssetExecutionContext,
    AssetKey,
    AssetsDefinition,
    AssetSpec,
    DataVersion,
    Failure,
    MaterializeResult,
    multi_asset,
)

from certification.redaction import pseudonym
from certification.values import quantity
from medallion_assets.contracts.datasets import Bronze, Dataset
from medallion_assets.contracts.product import Product
from medallion_assets.contracts.project import Project
from medallion_assets.controls.measurement import Control, GateEvidence
from medallion_assets.graph import metadata, runs
from medallion_assets.graph.asset_keys import REBUILD_TAG, key_of
from medallion_assets.graph.freshness import freshness_policy
from medallion_assets.graph.host import RESOURCE_KEYS, Host
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.pipelines.kinds import dataset_pipeline, pipeline_of
from medallion_assets.pipelines.outcome import Outcome
from medallion_assets.pipelines.refusals import refusal
from medallion_assets.semantics.report import Report
from resources import clock
from resources.errors import AssayError

_ASKS = {
    "registration": "Was it built from the inputs and the definition that the YAML declares?",
    "structure": "Do its columns, keys and rows keep the contract?",
    "movement": "Is every row of its input accounted for, once and unchanged?",
    "fidelity": "Do its amounts and figures agree with its input?",
    "operations": "Is it fresh, and do its runs succeed in time?",
    "consumer": "Does the file, read back, show each audience the right figures and no more?",
}
_FAMILIES = ("registration", "structure", "movement", "fidelity", "operations")
_REPORT_FAMILIES = ("registration", "structure", "movement", "operations", "consumer")
_PROMOTING = ("structure", "movement", "fidelity", "consumer")


def landing_asset(bronze: Bronze, project: Project) -> AssetSpec:
    contract = bronze.contract
    where = contract.source_table or contract.landing_path or "the contract"
    return AssetSpec(
        key_of(bronze.landing),
        description=project.redact(f"What {bronze.source_system} delivers in {where}."),
        group_name="landing",
        owners=[bronze.owner] if bronze.owner else [],
        kinds={"excel" if contract.format == "xlsx" else contract.format},
    )


def dataset_asset(host: Host, dataset: Dataset) -> AssetsDefinition:
    upstream = list(dict.fromkeys(dataset.needs))
    if dataset.feed:
        upstream.append(dataset.feed)
    spec = AssetSpec(
        key_of(dataset.name),
        deps=[key_of(name) for name in upstream],
        description=host.loaded.redact(dataset.description or dataset.grain),
        group_name=dataset.stage,
        owners=[dataset.owner] if dataset.owner else [],
        kinds={"pyspark", "deltalake", dataset.stage},
        code_version=dataset.definition[:16],
        freshness_policy=freshness_policy(dataset),
        skippable=True,
    )
    return _asset(host, dataset.name, spec, _FAMILIES)


def report_asset(host: Host, product: Product) -> AssetsDefinition:
    report = Report(Workspace(host.loaded), product)
    spec = AssetSpec(
        key_of(report.name),
        deps=[key_of(product.mart)],
        description=host.loaded.redact(product.purpose or f"The report on {product.mart}."),
        group_name="reports",
        owners=[product.owner],
        kinds={"excel" if product.consumer.suffix == ".xlsx" else "csv"},
        code_version=report.definition[:16],
        skippable=True,
    )
    return _asset(host, report.name, spec, _REPORT_FAMILIES)


def _asset(host: Host, name: str, spec: AssetSpec, families: Sequence[str]) -> AssetsDefinition:
    checks = [
        AssetCheckSpec(family, asset=spec.key, description=_ASKS[family], blocking=family in _PROMOTING)
        for family in families
    ]

    @multi_asset(
        name="__".join(spec.key.path),
        specs=[spec],
        check_specs=checks,
        can_subset=True,
        required_resource_keys=RESOURCE_KEYS,
    )
    def compute(context: AssetExecutionContext) -> Iterator[Any]:
        workspace, wanted = host.workspace(context), context.selected_asset_check_keys
        builds, rebuild = spec.key in context.selected_asset_keys, context.run.tags.get(REBUILD_TAG) == "true"
        pipeline = pipeline_of(workspace, name)
        host.observer(name, None)
        try:
            with runs.interruptible(), workspace.engine.sharing():
                outcome = pipeline.run(rebuild=rebuild) if builds else Outcome()
                evidence = pipeline.evidence(clock.now(), strict=True)
        except AssayError as error:
            host.observer(name, error)
            # Failed checks with no materialization: the candidate's, where Gold was refused.
            with suppress(AssayError):
                yield from _checks(workspace, spec.key, pipeline.evidence(clock.now(), strict=True), wanted)
            raise Failure(workspace.project.redact(str(error))) from None
        dataset = workspace.project.datasets.get(name)
        unsound = evidence.blockers and refusal("It fails its gate.", evidence.blockers, pipeline.remedy)
        host.observer(name, outcome)
        if unsound:
            host.observer(name, unsound)
        for line in (*outcome.warnings, *outcome.problems):
            context.log.warning(workspace.project.redact(line))
        results = list(_checks(workspace, spec.key, evidence, wanted))
        if builds and evidence.subject and (facts := _facts(workspace, dataset, evidence)):
            own = evidence.subject
            version = DataVersion(str(own.version) if own.version is not None else str(own.file_hash)[:16])
            yield MaterializeResult(
                asset_key=spec.key,
                metadata=facts | {"outcome": outcome.summary},
                check_results=results,
                data_version=version,
            )
        else:
            yield from results

    return compute


def _facts(workspace: Workspace, dataset: Dataset | None, evidence: GateEvidence) -> dict[str, Any]:
    if dataset is None:
        files = workspace.project.products[evidence.name.removeprefix("report.")].consumer.files
        return {
            "files": metadata.table(
                ["Audience", "File"], ((a, workspace.project.redact(f)) for a, f in files.items())
            )
        }
    version = workspace.version(dataset.name)
    return (
        metadata.of_version(dataset_pipeline(workspace, dataset.name), version)
        | metadata.balance(evidence.balanced)
        if version
        else {}
    )


def _checks(
    workspace: Workspace, key: AssetKey, evidence: GateEvidence, wanted: "frozenset[AssetCheckKey] | Any"
) -> Iterator[AssetCheckResult]:
    project, policy = workspace.project, workspace.project.policy.checks
    dataset = project.datasets.get(evidence.name)
    owner = dataset.owner if dataset else project.products[evidence.name.removeprefix("report.")].owner

    def judged(control: Control) -> Control:
        allowed = (
            policy[control.check].tolerance
            if control.check in policy and not control.blocking
            else control.tolerance
        )
        return control.model_copy(update={"tolerance": allowed})

    for check in sorted(wanted, key=lambda check: check.name):
        controls = [judged(each) for each in evidence.controls if each.check.startswith(f"{check.name}.")]
        # A report with no metric contract is not held to one; its certificate says what T3 would need.
        controls = [each for each in controls if each.observed is not None or each.blocking or dataset]
        failed = [each for each in controls if not each.passed]
        rows = (
            [
                _label(c),
                c.observed,
                c.tolerance,
                c.examined,
                c.status,
                pseudonym(owner or ""),
                project.redact(c.detail),
            ]
            for c in controls
        )
        if controls:
            yield AssetCheckResult(
                asset_key=key,
                check_name=check.name,
                passed=not failed,
                severity=AssetCheckSeverity.WARN
                if failed and not any(c.blocking for c in failed)
                else AssetCheckSeverity.ERROR,
                description=project.redact(" ".join(dict.fromkeys(c.detail for c in failed)))
                or f"{quantity(len(controls), 'control passes', 'controls pass')}.",
                metadata={
                    "controls": metadata.table(
                        ["Control", "Observed", "Tolerance", "Examined", "Status", "Owner", "Detail"], rows
                    )
                },
            )


def _label(control: Control) -> str:
    return f"{control.check} ({control.upstream.rpartition('.')[2]})" if control.upstream else control.check
