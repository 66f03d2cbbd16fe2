"""The certificate asset of each product: a check for each gate, and one for the verdict."""

from collections.abc import Iterator
from typing import Any

from dagster import (
    AssetCheckResult,
    AssetCheckSpec,
    AssetExecutionContext,
    AssetKey,
    AssetsDefinition,
    AssetSpec,
    DataVersion,
    MaterializeResult,
)

from medallion_assets.assurance.certify import certify, what_if
from medallion_assets.assurance.gate_chain import gates_of
from medallion_assets.assurance.standing import Standing, latest_standings
from medallion_assets.contracts.base import digest
from medallion_assets.contracts.product import ProductSpec
from medallion_assets.contracts.project import Project
from medallion_assets.graph import interrupts, overview
from medallion_assets.graph.asset_keys import STATE_TAG, VERDICT_CHECK, certificate_key, key_of, prefixed
from medallion_assets.graph.certificate_view import CertificateView
from medallion_assets.graph.loaded_project import LoadedProject
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.semantics.report import report_name
from resources import clock


def certificate_asset(loaded: LoadedProject, product: ProductSpec) -> AssetsDefinition:
    name = product.product
    reconciliations = [each.name for each in loaded.project.reconciliations_of(product)]
    spec = AssetSpec(
        certificate_key(name, loaded.prefix),
        deps=[key_of(each, loaded.prefix) for each in (report_name(product), *reconciliations)],
        description=f"The latest decision on {name}: its tier, its verdict and the evidence for them.",
        group_name=prefixed("certificates", loaded.prefix),
        owners=[product.owner],
        kinds={"python"},
        code_version=digest(product.meaning())[:16],
        skippable=True,
    )
    checks = _check_specs(loaded.project, product, spec.key)

    def work(context: AssetExecutionContext, workspace: Workspace) -> Iterator[Any]:
        with loaded.failing_in_words(workspace, name, f"{name} could not be certified"):
            yield from _certify_and_check(loaded, name, context, workspace)

    return loaded.asset(spec, checks, work)


def _check_specs(project: Project, product: ProductSpec, key: AssetKey) -> list[AssetCheckSpec]:
    descriptions = {}
    for gate in gates_of(project, product):
        descriptions[gate.id] = f"The gate from {gate.upstream} to {gate.downstream}."
    descriptions[VERDICT_CHECK] = "The verdict on the product, which is that of its weakest gate."
    return [AssetCheckSpec(name, asset=key, description=text) for name, text in descriptions.items()]


def _certify_and_check(
    loaded: LoadedProject, product: str, context: AssetExecutionContext, workspace: Workspace
) -> Iterator[MaterializeResult[Any] | AssetCheckResult]:
    with loaded.lineage.certifying(context, workspace, workspace.project.products[product]) as result:
        standing = _standing_after_run(loaded, workspace, product)
        result.decision = standing.stored
    view = CertificateView(workspace, standing, loaded.prefix)
    names = overview.check_names(loaded.project, product)
    selected = {check.name for check in context.selected_asset_check_keys}

    if view.key in context.selected_asset_keys:
        yield MaterializeResult(
            asset_key=view.key,
            metadata=view.metadata(),
            data_version=DataVersion(view.data_version),
            tags={STATE_TAG: view.state},
        )
        unselected = [view.check_result(name) for name in names if name not in selected]
        overview.show_checks(context.instance, unselected)
    elif not overview.is_shown(context.instance, view):
        # A run of checks alone can't materialize the asset, and may have just made a decision.
        overview.show(context.instance, loaded.project, view)
    for name in names:
        if name in selected:
            yield view.check_result(name)


def _standing_after_run(loaded: LoadedProject, workspace: Workspace, product: str) -> Standing:
    loaded.observer.started(product)
    with interrupts.interruptible():
        if not loaded.always_decides and (standing := _still_right(workspace, product)):
            return standing
        stored = certify(workspace, product)
    loaded.observer.certified(product, stored)
    return Standing(stored, clock.now())


def _still_right(workspace: Workspace, product: str) -> Standing | None:
    """The latest decision, unless a new one is due."""
    standing = latest_standings(workspace, clock.now(), [product])[product]
    if not isinstance(standing, Standing) or not standing.is_current or standing.triggers:
        return None
    if standing.verdict.acceptable:
        return standing
    # Some faults go with no trigger, such as an engine that could not start. A person must be able to retry.
    decided = standing.stored.decision
    afresh = what_if(workspace, product, clock.now())
    if (afresh.tier, afresh.verdict) == (decided.tier, decided.verdict):
        return standing
    return None
