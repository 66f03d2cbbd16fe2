"""What a run does for the catalog once a dataset is built. A catalog that fails stops no data."""

from dataclasses import replace
from weakref import WeakSet

from medallion_assets.contracts.datasets import Dataset
from medallion_assets.lakehouse.catalog.catalog_registration import CatalogRegistration
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.pipelines.outcome import Outcome
from resources.engine import Engine, explained
from resources.errors import UnavailableError

_ONLY_IN_MEMORY = (
    "catalog.register is on, but this engine's catalog is only in memory, and its names end with Spark. "
    "Name a metastore under engine.conf in assay.yaml."
)
# A run has one engine, and says that once.
_warned_of_memory: WeakSet[Engine] = WeakSet()


def keep_in_step(workspace: Workspace, dataset: Dataset, outcome: Outcome) -> Outcome:
    """Adds to the outcome what there is to say about it."""
    registration = CatalogRegistration(workspace, dataset)
    if not registration.is_wanted:
        return outcome
    try:
        with workspace.storage.lock(dataset.name):
            has_registered = registration.update()
    except UnavailableError:
        raise
    except Exception as error:
        known = explained(error, "The catalog failed")
        if known is None:
            raise
        remedy = known.remedy if known is error else "The next run tries again; --verbose shows Spark's log."
        return replace(outcome, problems=[*outcome.problems, f"It is not registered. {known.cause} {remedy}"])
    if has_registered and workspace.engine not in _warned_of_memory and registration.is_only_in_memory():
        _warned_of_memory.add(workspace.engine)
        return replace(outcome, warnings=[*outcome.warnings, _ONLY_IN_MEMORY])
    return outcome
