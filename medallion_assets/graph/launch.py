"""Runs the jobs that the UI runs, in this process and on the project's own Dagster instance."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from dagster import AssetKey, DagsterInstance, Definitions
from filelock import FileLock

from medallion_assets.contracts.project import Project
from medallion_assets.graph import runs
from medallion_assets.graph.assembly import hosted
from medallion_assets.graph.asset_keys import (
    CERTIFICATION,
    PIPELINE,
    REBUILD_TAG,
    certificate_key,
    selected_keys,
)
from medallion_assets.graph.home import dagster_home
from medallion_assets.graph.host import Host, Observer
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.pipelines.backlog import is_idle
from medallion_assets.pipelines.outcome import Outcome
from medallion_assets.semantics.report import report_name
from resources.errors import DataError
from resources.jvm import verbose


@dataclass(frozen=True)
class Launcher:
    host: Host
    definitions: Definitions
    instance: DagsterInstance

    def materialize(self, names: set[str], *, rebuild: bool = False, certifies_next: bool = False) -> None:
        project = self.host.loaded
        keys = selected_keys(project, names)
        # Recording that each of a hundred checks is as it was takes Dagster longer than all the rest.
        if not rebuild and self._has_seen(keys) and is_idle(Workspace(project), names):
            for name in (*project.datasets, *project.products):
                if name in names:
                    self.host.observer(name if name in project.datasets else report_name(name), Outcome())
            return
        tags = {REBUILD_TAG: "true"} if rebuild else {}
        tags |= {runs.FOLLOWED_TAG: "true"} if certifies_next else {}
        self._execute(PIPELINE, keys, tags)

    def certify(self, products: Collection[str]) -> None:
        self._execute(CERTIFICATION, [certificate_key(name) for name in products], {})

    def _has_seen(self, keys: list[AssetKey]) -> bool:
        return sum(map(bool, self.instance.get_latest_materialization_events(keys).values())) == len(keys)

    def _execute(self, name: str, keys: list[AssetKey], tags: Mapping[str, str]) -> None:
        if not keys:
            return
        job = self.definitions.resolve_job_def(name)
        result = job.execute_in_process(
            run_config={
                "loggers": {"console": {"config": {"log_level": "DEBUG" if verbose() else "CRITICAL"}}}
            },
            instance=self.instance,
            raise_on_error=False,
            asset_selection=None if set(keys) == set(job.asset_layer.executable_asset_keys) else keys,
            tags={**tags, runs.PROCESS_TAG: runs.this_process()},
        )
        if runs.was_interrupted(result.all_events):
            raise KeyboardInterrupt
        for event in result.get_step_failure_events():
            error = event.step_failure_data.error
            # An asset has reported every failure that it expected.
            if error and error.cls_name not in ("Failure", "DagsterAssetCheckFailedError"):
                said = (
                    (error.cause or error).to_string()
                    if verbose()
                    else (error.cause or error).message.strip()
                )
                self.host.observer(
                    str(event.step_key).replace("__", "."),
                    DataError(f"Assay itself failed: {said}", "--verbose shows where."),
                )


@contextmanager
def launcher(project: Project, observer: Observer) -> Iterator[Launcher]:
    host, home = Host(project, observer), dagster_home(project.root)
    # Two first runs at once would both create Dagster's tables.
    with FileLock(home / "setup.lock"):
        instance = DagsterInstance.from_config(str(home))
        runs.reap(instance)
        instance.all_asset_keys()
    with instance:
        yield Launcher(host, hosted(host), instance)
