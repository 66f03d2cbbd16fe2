"""The name under which a catalog holds a dataset."""

from typing import NamedTuple

from medallion_assets.contracts.project import Project
from resources.errors import UsageError


class CatalogName(NamedTuple):
    catalog: str | None
    """None stands for the one that the session is in."""
    schema: str
    table: str

    def __str__(self) -> str:
        return ".".join(filter(None, self))


class CatalogNames:
    """`into` gives the engine's catalog for each of the project's. Those left out go into the session's."""

    def __init__(self, project: Project, into: dict[str, str]) -> None:
        self._names = {}
        for dataset in project.datasets:
            catalog, schema, table = dataset.split(".")
            if project.settings.catalog.prefix_schemas:
                schema = f"{catalog}_{schema}"
            self._names[dataset] = CatalogName(into.get(catalog), schema, table)

    def of(self, dataset: str) -> CatalogName:
        """Refuses a name that two datasets would share, so that neither is ever read for the other."""
        name = self._names[dataset]
        sharing = [each for each, its_name in self._names.items() if its_name == name]
        if len(sharing) > 1:
            raise UsageError(
                f"{' and '.join(sharing)} would both be registered as {name}.",
                "Set catalog.prefix_schemas to true in assay.yaml, or rename one of them.",
            )
        return name


def catalogs_of(project: Project) -> set[str]:
    return {dataset.partition(".")[0] for dataset in project.datasets}
