"""The names under which a project appears in Dagster."""

from dagster import AssetKey

from medallion_assets.assurance.gate_chain import gates_of
from medallion_assets.contracts.base import digest
from medallion_assets.contracts.project import Project
from medallion_assets.semantics.report import report_name

PIPELINE, CERTIFICATION = "pipeline", "certification"
REBUILD_TAG, ATTEMPT_TAG, IF_DUE_TAG = "assay/rebuild", "assay/attempt", "assay/only_if_due"


def key_of(name: str) -> AssetKey:
    """Of a dataset, a landing source or a report, by its name in the lineage."""
    return AssetKey(name.split("."))


def certificate_key(product: str) -> AssetKey:
    return AssetKey(["certificate", product])


def selected_keys(project: Project, names: set[str]) -> list[AssetKey]:
    """Of datasets, and of the reports of products."""
    return [key_of(report_name(name) if name in project.products else name) for name in sorted(names)]


def shape(project: Project) -> str:
    """Changes with the assets, their edges and their checks. All else is read again by each run."""
    edges = {name: (dataset.inputs, dataset.looks_up) for name, dataset in project.datasets.items()}
    return digest(
        edges, {name: [gate.id for gate in gates_of(project, p)] for name, p in project.products.items()}
    )
