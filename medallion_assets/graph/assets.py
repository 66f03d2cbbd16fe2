"""An asset for each source, dataset and report."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from dagster import (
    AssetCheckResult,
    AssetExecutionContext,
    AssetKey,
    AssetsDefinition,
    AssetSpec,
    DataVersion,
    Failure,
    MaterializeResult,
    multi_asset,
)

from certification.records import Subject
from medallion_assets.contracts.datasets import Bronze, Dataset
from medallion_assets.contracts.product import ProductSpec
from medallion_assets.contracts.project import Project
from medallion_assets.graph import interrupts, metadata
from medallion_assets.graph.asset_checks import DATASET_FAMILIES, REPORT_FAMILIES, check_results, check_specs
from medallion_assets.graph.asset_keys import REBUILD_TAG, key_of
from medallion_assets.graph.dagster_resources import RESOURCE_KEYS
from medallion_assets.graph.freshness import freshness_policy
from medallion_assets.graph.loaded_project import LoadedProject
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.pipelines.kinds import pipeline_of
from medallion_assets.pipelines.outcome import Outcome
from medallion_assets.pipelines.refusals import refusal
from medallion_assets.semantics.report import Report
from medallion_assets.sources.formats import ADAPTERS
from resources import clock
from resources.errors import AssayError


def landing_asset(bronze: Bronze, project: Project) -> AssetSpec:
    """An external asset: Assay reads the source, and never materializes it."""
    contract = bronze.contract
    where = contract.source_table or contract.landing_path or "the contract"
    return AssetSpec(
        key_of(bronze.landing),
        description=project.redact(f"What {bronze.source_system} delivers in {where}."),
        group_name="landing",
        owners=[bronze.owner] if bronze.owner else [],
        kinds={ADAPTERS[contract.format].icon},
    )


def dataset_asset(loaded: LoadedProject, dataset: Dataset) -> AssetsDefinition:
    upstream = list(dict.fromkeys(dataset.needs))
    if dataset.feed:
        upstream.append(dataset.feed)
    spec = AssetSpec(
        key_of(dataset.name),
        deps=[key_of(name) for name in upstream],
        description=loaded.project.redact(dataset.description or dataset.grain),
        group_name=dataset.stage,
        owners=[dataset.owner] if dataset.owner else [],
        kinds={"pyspark", "deltalake", dataset.stage},
        code_version=dataset.definition[:16],
        freshness_policy=freshness_policy(dataset),
        skippable=True,
    )
    return _pipeline_asset(loaded, dataset.name, spec, DATASET_FAMILIES)


def report_asset(loaded: LoadedProject, product: ProductSpec) -> AssetsDefinition:
    report = Report(Workspace(loaded.project), product)
    spec = AssetSpec(
        key_of(report.name),
        deps=[key_of(product.mart)],
        description=loaded.project.redact(product.purpose or f"The report on {product.mart}."),
        group_name="reports",
        owners=[product.owner],
        kinds={"excel" if product.consumer.suffix == ".xlsx" else "csv"},
        code_version=report.definition[:16],
        skippable=True,
    )
    return _pipeline_asset(loaded, report.name, spec, REPORT_FAMILIES)


def _pipeline_asset(
    loaded: LoadedProject, name: str, spec: AssetSpec, families: Sequence[str]
) -> AssetsDefinition:
    """An asset that runs the pipeline of this name, with a check for each family of controls."""

    # A docstring on `compute` would become the op's description in the UI.
    @multi_asset(
        name="__".join(spec.key.path),
        specs=[spec],
        check_specs=check_specs(spec.key, families),
        can_subset=True,
        required_resource_keys=RESOURCE_KEYS,
    )
    def compute(context: AssetExecutionContext) -> Iterator[Any]:
        yield from _build_and_check(loaded, context, name, spec.key)

    return compute


def _build_and_check(
    loaded: LoadedProject, context: AssetExecutionContext, name: str, key: AssetKey
) -> Iterator[MaterializeResult[Any] | AssetCheckResult]:
    workspace = loaded.begin_step(context)
    project = workspace.project
    pipeline = pipeline_of(workspace, name)
    selected_checks = context.selected_asset_check_keys
    # A run may select an asset's checks without the asset.
    should_build = key in context.selected_asset_keys
    rebuild = context.run.tags.get(REBUILD_TAG) == "true"

    loaded.observer.started(name)
    try:
        with interrupts.interruptible(), workspace.engine.sharing():
            outcome = pipeline.run(rebuild=rebuild) if should_build else Outcome()
            evidence = pipeline.evidence(clock.now(), strict=True)
    except AssayError as error:
        loaded.observer.failed(name, error)
        # Nothing is materialized, but the checks show why. For a refused Gold they are the candidate's.
        with suppress(AssayError):
            evidence = pipeline.evidence(clock.now(), strict=True)
            yield from check_results(project, evidence, selected_checks)
        raise Failure(project.redact(str(error))) from None

    loaded.observer.built(name, outcome)
    if evidence.blockers:
        loaded.observer.failed(name, refusal("It fails its gate.", evidence.blockers, pipeline.remedy))
    for line in (*outcome.warnings, *outcome.problems):
        context.log.warning(project.redact(line))

    results = list(check_results(project, evidence, selected_checks))
    if should_build and evidence.subject:
        facts = metadata.of_materialization(workspace, evidence)
        if facts:
            yield MaterializeResult(
                asset_key=key,
                metadata=facts | {"outcome": outcome.summary},
                check_results=results,
                data_version=_data_version(evidence.subject),
            )
            return
    yield from results


def _data_version(subject: Subject) -> DataVersion:
    """A table's version number, or the start of a report's hash."""
    if subject.version is None:
        return DataVersion(str(subject.file_hash)[:16])
    return DataVersion(str(subject.version))
