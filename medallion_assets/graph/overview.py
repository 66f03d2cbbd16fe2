"""Keeps what Dagster shows of a certificate up to date, also where no run materializes it.

A decision can be stored by a command or by a run of checks alone, and can be reopened or lapse at any time.
"""

from collections.abc import Iterable

from dagster import (
    AssetCheckEvaluation,
    AssetCheckKey,
    AssetCheckResult,
    AssetKey,
    AssetMaterialization,
    DagsterInstance,
    EventLogRecord,
)

# Not public, although `AssetCheckEvaluation` takes it. Without it the UI goes by whole seconds, and hides a
# result that comes in the same second as its materialization.
from dagster._core.definitions.asset_checks.asset_check_evaluation import (
    AssetCheckEvaluationTargetMaterializationData,
)

from medallion_assets.assurance.gate_chain import gates_of
from medallion_assets.contracts.project import Project
from medallion_assets.graph.asset_keys import (
    CERTIFICATE_CHECK,
    STATE_TAG,
    VERDICT_CHECK,
)
from medallion_assets.graph.certificate_view import CertificateView


def check_names(project: Project, product: str) -> list[str]:
    """All checks that show the product's decision. The last is on its report."""
    gates = gates_of(project, project.products[product])
    return [*(gate.id for gate in gates), VERDICT_CHECK, CERTIFICATE_CHECK]


def is_shown(instance: DagsterInstance, view: CertificateView) -> bool:
    """Whether the certificate's latest materialization says what holds now."""
    record = latest_materialization(instance, view.key)
    if record is None or record.asset_materialization is None:
        return not view.has_decision
    return (record.asset_materialization.tags or {}).get(STATE_TAG) == view.state


def show(instance: DagsterInstance, project: Project, view: CertificateView) -> None:
    """Reports the certificate and all its checks."""
    materialization = AssetMaterialization(
        view.key,
        metadata=view.metadata(),
        tags={STATE_TAG: view.state, "dagster/data_version": view.data_version},
    )
    instance.report_runless_asset_event(materialization)
    show_checks(instance, map(view.check_result, check_names(project, view.product)))


def show_checks(instance: DagsterInstance, results: Iterable[AssetCheckResult]) -> None:
    """Reports results of checks that no step is running."""
    for result in results:
        assert result.asset_key and result.check_name
        key = AssetCheckKey(result.asset_key, result.check_name)
        evaluation = AssetCheckEvaluation(
            asset_key=key.asset_key,
            check_name=key.name,
            passed=result.passed,
            metadata=result.metadata,
            target_materialization_data=_target(instance, key.asset_key),
            severity=result.severity,
            description=result.description,
        )
        instance.report_runless_asset_event(evaluation)


def latest_materialization(instance: DagsterInstance, key: AssetKey) -> EventLogRecord | None:
    records = instance.fetch_materializations(key, limit=1).records
    return records[0] if records else None


def _target(instance: DagsterInstance, key: AssetKey) -> AssetCheckEvaluationTargetMaterializationData | None:
    record = latest_materialization(instance, key)
    if record is None:
        return None
    return AssetCheckEvaluationTargetMaterializationData(
        storage_id=record.storage_id, run_id=record.run_id, timestamp=record.timestamp
    )
