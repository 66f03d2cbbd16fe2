"""The Dagster resources of the ops tables."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from dagster_deltalake import DeltaTableResource, LocalConfig, S3Config

from resources.errors import UsageError
from resources.locations import Location
from resources.repository.delta import TableLoader


@dataclass(frozen=True)
class _ProjectsOptions:
    """Stands in for a resource's `storage_options`. Dagster never sees it, so no key shows in the UI."""

    location: Location

    def str_dict(self) -> dict[str, str]:
        return self.location.delta_options


def ops_resource(location: Location) -> DeltaTableResource:
    options = LocalConfig() if location.is_local else S3Config()
    return DeltaTableResource(url=location.delta_address, storage_options=options)


def ops_loader(key: str, resource: Any, location: Location) -> TableLoader:
    """Refuses a resource for another table or for an old version.

    Commands and sensors read the table at `location`. A receipt that went elsewhere would be missed, and its
    file loaded twice.
    """
    if not isinstance(resource, DeltaTableResource) or not _names(resource.url, location):
        raise UsageError(
            f"The resource {key} is no DeltaTableResource for {location}.",
            "Give it that url. To keep the table elsewhere, change storage.root in assay.yaml.",
        )
    if resource.version is not None:
        raise UsageError(f"The resource {key} names one version of its table.", "Remove its `version`.")
    return partial(_load, resource, location)


def _names(url: str, location: Location) -> bool:
    if location.is_local:
        return Location.of(url).canonical() == location.canonical()
    return url.removesuffix("/") == location.delta_address


def _load(resource: DeltaTableResource, location: Location) -> Any:
    """A resource in S3 that has no options of its own takes the project's."""
    if not location.is_local and resource.storage_options.model_dump() == S3Config().model_dump():
        resource = resource.model_copy(update={"storage_options": _ProjectsOptions(location)})
    return resource.load()
