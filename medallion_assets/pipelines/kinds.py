"""The pipeline of each kind of dataset. A new kind is entered here."""

from typing import Any

from medallion_assets.contracts.datasets import Bronze, Dataset, Gold, Silver
from medallion_assets.contracts.model_datasets import ExternalModel, PythonModel, SqlModel
from medallion_assets.contracts.product import ProductSpec
from medallion_assets.contracts.reconciled import Reconciled
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.pipelines.bronze_pipeline import FileToBronzePipeline
from medallion_assets.pipelines.dataset_pipeline import BaseIngestionPipeline
from medallion_assets.pipelines.external_pipeline import ExternalPipeline
from medallion_assets.pipelines.gold_pipeline import GoldPipeline
from medallion_assets.pipelines.model_pipeline import PythonModelPipeline, SqlModelPipeline
from medallion_assets.pipelines.pipeline import Pipeline, UpstreamFinder
from medallion_assets.pipelines.reconcile_pipeline import ReconcilePipeline
from medallion_assets.pipelines.report_pipeline import ReportPipeline
from medallion_assets.pipelines.silver_pipeline import FileToSilverPipeline

_PIPELINES: dict[type[Dataset], type[BaseIngestionPipeline[Any]]] = {
    Bronze: FileToBronzePipeline,
    Silver: FileToSilverPipeline,
    SqlModel: SqlModelPipeline,
    PythonModel: PythonModelPipeline,
    ExternalModel: ExternalPipeline,
    Gold: GoldPipeline,
    Reconciled: ReconcilePipeline,
}


def dataset_pipeline(
    workspace: Workspace, name: str, find_upstream: UpstreamFinder | None = None
) -> BaseIngestionPipeline[Any]:
    dataset = workspace.project.datasets[name]
    return _PIPELINES[type(dataset)](workspace, dataset, find_upstream or dataset_pipeline)


def bronze_pipeline(workspace: Workspace, bronze: Bronze) -> FileToBronzePipeline:
    return FileToBronzePipeline(workspace, bronze, dataset_pipeline)


def report_pipeline(workspace: Workspace, product: ProductSpec) -> ReportPipeline:
    return ReportPipeline(workspace, product, dataset_pipeline)


def pipeline_of(workspace: Workspace, name: str) -> Pipeline:
    """Of a dataset; or of a report, by its name in the lineage or by its product's."""
    if name in workspace.project.datasets:
        return dataset_pipeline(workspace, name)
    return report_pipeline(workspace, workspace.project.products[name.removeprefix("report.")])
