"""Opens an ops table through its Dagster resource."""

from typing import Any

from resources.errors import UsageError
from resources.locations import Location
from resources.repository.delta import TableLoader


def ops_loader(key: str, resource: Any, location: Location) -> TableLoader:
    """Refuses a resource for another table or for an old version.

    Commands and sensors read the table at `location`. A receipt that went elsewhere would be missed, and its
    file loaded twice.
    """
    url = getattr(resource, "url", None)
    if url is None or Location.of(url).canonical() != location.canonical():
        raise UsageError(
            f"The resource {key} is no DeltaTableResource for {location}.",
            "Give it that url. To keep the table elsewhere, change storage.root in assay.yaml.",
        )
    if getattr(resource, "version", None) is not None:
        raise UsageError(f"The resource {key} names one version of its table.", "Remove its `version`.")
    loader: TableLoader = resource.load
    return loader
