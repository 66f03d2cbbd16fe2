"""An asset for each source, dataset and report."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from dagster import (
    AssetCheckResult,
    AssetCheckSpec,
    AssetExecutionContext,
    AssetKey,
    AssetsDefinition,
    AssetSpec,
    DataVersion,
    Failure,
    MaterializeResult,
)

from certification.records import Subject
from medallion_assets.assurance.escapes import printable
from medallion_assets.assurance.standing import latest_standings
from medallion_assets.contracts.datasets import Bronze, Dataset
from medallion_assets.contracts.product import ProductSpec
from medallion_assets.graph import interrupts, metadata
from medallion_assets.graph.asset_checks import DATASET_FAMILIES, REPORT_FAMILIES, check_results, check_specs
from medallion_assets.graph.asset_keys import CERTIFICATE_CHECK, REBUILD_TAG, key_of, prefixed
from medallion_assets.graph.certificate_view import CertificateView
from medallion_assets.graph.freshness import freshness_policy, report_delivery
from medallion_assets.graph.loaded_project import LoadedProject
from medallion_assets.lakehouse.remedies import damaged_ops_tables
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.pipelines.kinds import pipeline_of
from medallion_assets.pipelines.outcome import Outcome
from medallion_assets.pipelines.refusals import refusal
from medallion_assets.semantics.report import Report
from medallion_assets.sources.formats import ADAPTERS
from resources import clock
from resources.errors import AssayError


def landing_asset(loaded: LoadedProject, bronze: Bronze) -> AssetSpec:
    """An external asset: Assay only reads the source, and reports each delivery that it loads."""
    contract = bronze.contract
    where = contract.source_table or contract.landing_path or "the contract"
    if contract.jdbc_options:
        where = contract.jdbc_options.table or "a query"
    return AssetSpec(
        key_of(bronze.landing, loaded.prefix),
        deps=_hosts_assets(bronze),
        description=loaded.project.redact(f"What {bronze.source_system} delivers in {where}."),
        group_name=prefixed("landing", loaded.prefix),
        owners=[bronze.owner] if bronze.owner else [],
        kinds={ADAPTERS[contract.format].icon},
        freshness_policy=freshness_policy(bronze),
    )


def _hosts_assets(dataset: Dataset) -> list[AssetKey]:
    return [AssetKey.from_user_string(key) for key in dataset.upstream_assets]


def dataset_asset(loaded: LoadedProject, dataset: Dataset) -> AssetsDefinition:
    upstream = list(dict.fromkeys(dataset.needs))
    if dataset.feed:
        upstream.append(dataset.feed)
    spec = AssetSpec(
        key_of(dataset.name, loaded.prefix),
        # Dagster orders no steps through an external asset, so the landing asset's edges are here again.
        deps=[*(key_of(name, loaded.prefix) for name in upstream), *_hosts_assets(dataset)],
        description=loaded.project.redact(dataset.description or dataset.grain),
        group_name=prefixed(dataset.stage, loaded.prefix),
        owners=[dataset.owner] if dataset.owner else [],
        kinds={"pyspark", "deltalake", dataset.stage},
        code_version=dataset.definition[:16],
        skippable=True,
    )
    return _pipeline_asset(loaded, dataset.name, spec, check_specs(spec.key, DATASET_FAMILIES))


def report_asset(loaded: LoadedProject, product: ProductSpec) -> AssetsDefinition:
    report = Report(Workspace(loaded.project), product)
    spec = AssetSpec(
        key_of(report.name, loaded.prefix),
        deps=[key_of(product.mart, loaded.prefix)],
        description=loaded.project.redact(product.purpose or f"The report on {product.mart}."),
        group_name=prefixed("reports", loaded.prefix),
        owners=[product.owner],
        kinds={"excel" if product.consumer.suffix == ".xlsx" else "csv"},
        code_version=report.definition[:16],
        skippable=True,
    )
    certificate = AssetCheckSpec(
        CERTIFICATE_CHECK, asset=spec.key, description="May it be relied on, by its latest decision?"
    )
    return _pipeline_asset(loaded, report.name, spec, [*check_specs(spec.key, REPORT_FAMILIES), certificate])


def _pipeline_asset(
    loaded: LoadedProject, name: str, spec: AssetSpec, checks: Sequence[AssetCheckSpec]
) -> AssetsDefinition:
    """An asset that runs the pipeline of this name."""

    def work(context: AssetExecutionContext, workspace: Workspace) -> Iterator[Any]:
        checks_certificate = any(key.name == CERTIFICATE_CHECK for key in context.selected_asset_check_keys)
        with loaded.failing_in_words(workspace, name, "It could not be checked"):
            yield from _build_and_check(loaded, workspace, context, name, spec.key)
            if checks_certificate:
                yield _certificate_check(loaded, workspace, name.removeprefix("report."))

    return loaded.asset(spec, checks, work)


def _certificate_check(loaded: LoadedProject, workspace: Workspace, product: str) -> AssetCheckResult:
    """A report that was just published again is not proven. The next decision brings another result."""
    standing = latest_standings(workspace, clock.now(), [product])[product]
    return CertificateView(workspace, standing, loaded.prefix).check_result(CERTIFICATE_CHECK)


def _build_and_check(
    loaded: LoadedProject, workspace: Workspace, context: AssetExecutionContext, name: str, key: AssetKey
) -> Iterator[MaterializeResult[Any] | AssetCheckResult]:
    project = workspace.project
    pipeline = pipeline_of(workspace, name)
    selected_checks = context.selected_asset_check_keys
    # A run may select an asset's checks without the asset.
    should_build = key in context.selected_asset_keys
    rebuild = context.run.tags.get(REBUILD_TAG) == "true"
    lineage = loaded.lineage.building(context, pipeline, should_build=should_build, rebuild=rebuild)

    loaded.observer.started(name)
    try:
        with interrupts.interruptible(), workspace.engine.sharing(), lineage as result:
            outcome = pipeline.run(rebuild=rebuild) if should_build else Outcome()
            evidence = pipeline.evidence(clock.now(), strict=True)
            result.evidence = evidence
    except AssayError as error:
        loaded.observer.failed(name, error)
        # Nothing is materialized, but the checks show why. For a refused Gold they are the candidate's.
        # What failed the build may fail them too, and must not hide the cause.
        with suppress(Exception):
            evidence = pipeline.evidence(clock.now(), strict=True)
            yield from check_results(project, evidence, selected_checks)
        raise Failure(printable(project.redact(str(error)))) from None

    loaded.observer.built(name, outcome)
    if evidence.blockers:
        in_ops = next(damaged_ops_tables(pipeline.workspace), None)
        loaded.observer.failed(
            name, in_ops or refusal("It fails its gate.", evidence.blockers, pipeline.remedy)
        )
    for line in (*outcome.warnings, *outcome.problems):
        context.log.warning(printable(project.redact(line)))

    if isinstance(dataset := project.datasets.get(name), Bronze):
        report_delivery(context, workspace, dataset, evidence, loaded.prefix)

    results = list(check_results(project, evidence, selected_checks))
    if should_build and evidence.subject:
        facts = metadata.of_materialization(workspace, evidence, loaded.prefix)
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
