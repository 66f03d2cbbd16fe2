"""The SQL that `assay catalog` prints. It starts no Spark, and writes nothing."""

from collections.abc import Collection
from dataclasses import dataclass, field

from medallion_assets.contracts.datasets import Dataset
from medallion_assets.contracts.model_datasets import ExternalModel
from medallion_assets.lakehouse.catalog.catalog_entry import described, entry_of
from medallion_assets.lakehouse.catalog.catalog_names import CatalogName, CatalogNames, catalogs_of
from medallion_assets.lakehouse.catalog.dialects import CatalogDialect
from medallion_assets.lakehouse.workspace import Workspace
from resources.errors import AssayError, DataError, UsageError
from resources.repository.snapshots import Snapshot
from resources.repository.table_comments import comments_of


@dataclass
class CatalogScript:
    """The fields are the keys that --json prints."""

    statements: list[str] = field(default_factory=list)
    names: dict[str, str] = field(default_factory=dict)
    """By dataset, the name that the statements give it."""
    left_out: dict[str, str] = field(default_factory=dict)
    """By dataset, why they give it none."""
    comments_behind: list[str] = field(default_factory=list)
    """The datasets whose comments the engine will read from a table that does not hold those of the YAML."""


def script_for(
    workspace: Workspace, selected: Collection[str], dialect: CatalogDialect, catalog: str | None
) -> CatalogScript:
    """With a `catalog`, all datasets go into that one."""
    project = workspace.project
    into = dict.fromkeys(catalogs_of(project), catalog) if catalog else dialect.catalogs(workspace)
    names = CatalogNames(project, into)
    script = CatalogScript()
    for dataset in project.datasets.values():
        if dataset.name not in selected:
            continue
        name = names.of(dataset.name)
        try:
            statements = _statements(workspace, dataset, dialect, name)
        except (DataError, UsageError) as error:
            script.left_out[dataset.name] = _in_one_line(error)
            continue
        script.statements += [each for each in statements if each not in script.statements]
        script.names[dataset.name] = str(name)
        if dialect.reads_comments_from_delta and _lacks_comments(workspace, dataset):
            script.comments_behind.append(dataset.name)
    return script


def _statements(
    workspace: Workspace, dataset: Dataset, dialect: CatalogDialect, name: CatalogName
) -> list[str]:
    version = workspace.version(dataset.name)
    if version is None:
        raise DataError("It has not been built yet.", "Build it with `assay run`.")
    entry = entry_of(workspace, dataset, version)
    settings = dialect.before_views if entry.view else ()
    return [dialect.create_schema(name), *settings, *dialect.register(name, entry)]


def _lacks_comments(workspace: Workspace, dataset: Dataset) -> bool:
    version = workspace.version(dataset.name)
    if not isinstance(version, Snapshot) or isinstance(dataset, ExternalModel):
        return False
    wanted = described(workspace, dataset, version)
    return bool(wanted.table or wanted.columns) and wanted != comments_of(version)


def _in_one_line(error: AssayError) -> str:
    return f"{error.cause} {error.remedy}".strip()
