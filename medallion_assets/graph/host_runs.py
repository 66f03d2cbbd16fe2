"""Runs of the host's own jobs that materialize a project's assets. Assay neither tags nor ends those."""

from collections.abc import Sequence
from datetime import timedelta

from dagster import AssetKey, DagsterInstance, DagsterRunStatus, RunsFilter

from medallion_assets.graph.asset_keys import PROJECT_TAG
from resources import clock

# A killed run stays started for ever. The tables' locks make it safe to go on beside one that is only slow.
_PATIENCE = timedelta(minutes=10)


def is_building(instance: DagsterInstance, keys: Sequence[AssetKey]) -> bool:
    """Whether such a run has yet to materialize one of these, and has lately started or materialized one."""
    last_progress = {}
    for record in instance.get_run_records(RunsFilter(statuses=[DagsterRunStatus.STARTED])):
        if PROJECT_TAG not in record.dagster_run.tags:
            last_progress[record.dagster_run.run_id] = record.start_time or 0.0
    if not last_progress:
        return False

    unfinished = set()
    for asset in instance.get_asset_records(keys):
        # It is set as soon as a run plans to materialize the asset.
        run_id = asset.asset_entry.last_run_id
        if run_id not in last_progress:
            continue
        materialization = asset.asset_entry.last_materialization
        if materialization and materialization.run_id == run_id:
            last_progress[run_id] = max(last_progress[run_id], materialization.timestamp)
        else:
            unfinished.add(run_id)
    cutoff = (clock.now() - _PATIENCE).timestamp()
    return any(last_progress[run_id] > cutoff for run_id in unfinished)
