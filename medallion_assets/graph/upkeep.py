"""All of `assay maintain`: the lakehouse, the landing files' hashes and Dagster's history."""

from contextlib import nullcontext
from dataclasses import dataclass

from medallion_assets.contracts.base import period
from medallion_assets.graph.home import home_folder, naming_damaged_history
from medallion_assets.graph.old_runs import RemovedHistory, remove_old_history
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.pipelines.maintenance import LakehouseMaintenance, TableUpkeep
from medallion_assets.sources.stored_hashes import check_stored_hashes
from resources import clock


@dataclass(frozen=True)
class Upkeep:
    """The fields are the keys that --json prints."""

    dry_run: bool
    tables: list[TableUpkeep]
    history: RemovedHistory

    @property
    def problems(self) -> list[str]:
        return [f"{each.table}: {each.problem}" for each in self.tables if each.problem]


def maintain(workspace: Workspace) -> Upkeep:
    """With a read-only workspace it is a dry run."""
    dry_run = workspace.read_only
    home = home_folder(workspace.project.root)
    cutoff = clock.now() - period(workspace.project.settings.maintenance.keep_runs)
    with nullcontext() if dry_run else workspace.storage.lock("maintenance"):
        tables = LakehouseMaintenance(workspace).run()
        if not dry_run:
            check_stored_hashes(workspace)
        with naming_damaged_history(home):
            history = remove_old_history(home, cutoff, dry_run=dry_run)
    return Upkeep(dry_run, tables, history)
