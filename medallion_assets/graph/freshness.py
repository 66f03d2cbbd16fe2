"""Dagster's freshness, from each contract's `expect`.

Dagster goes by an asset's last materialization, and every run materializes a dataset, even with nothing to
load. So the policy is on the landing asset, which is materialized only by a delivery. The certificate does
not use it: `operations.freshness` also knows holidays.
"""

from datetime import timedelta

from dagster import AssetExecutionContext, AssetMaterialization, FreshnessPolicy

from certification.values import stamp
from medallion_assets.assurance.escapes import printable
from medallion_assets.contracts.datasets import Bronze
from medallion_assets.controls.measurement import GateEvidence
from medallion_assets.graph.asset_keys import key_of
from medallion_assets.graph.overview import latest_materialization
from medallion_assets.lakehouse.deliveries import TrackerState
from medallion_assets.lakehouse.workspace import Workspace

_CRON_DAYS = {"day": "* * *", "business_day": "* * 1-5"}
_PERIOD_LENGTHS = {"week": timedelta(days=7), "month": timedelta(days=31)}


def freshness_policy(bronze: Bronze) -> FreshnessPolicy | None:
    expect = bronze.calendar
    if not expect or expect.every == "once":
        return None
    if expect.every in _PERIOD_LENGTHS:
        window = _PERIOD_LENGTHS[expect.every] + timedelta(days=expect.lag)
        return FreshnessPolicy.time_window(fail_window=window)
    deadline = f"{expect.by.minute} {expect.by.hour} {_CRON_DAYS[expect.every]}"
    # Dagster wants less than the shortest gap between two deadlines, and a day can have 23 hours.
    return FreshnessPolicy.cron(deadline, lower_bound_delta=timedelta(hours=23), timezone=expect.timezone)


def report_delivery(
    context: AssetExecutionContext,
    workspace: Workspace,
    bronze: Bronze,
    evidence: GateEvidence,
    prefix: str | None,
) -> None:
    """Materializes the landing asset, if a delivery has been loaded since and has made the feed fresh."""
    is_fresh = any(
        control.check == "operations.freshness" and control.passed for control in evidence.controls
    )
    if not bronze.feed or not is_fresh:
        return
    entries = [delivery.entry for delivery in TrackerState.of(workspace, bronze).live]
    newest = max(entries, key=lambda entry: entry.recorded_at, default=None)
    key = key_of(bronze.feed, prefix)
    reported = latest_materialization(context.instance, key)
    if newest is None or (reported and reported.timestamp >= newest.recorded_at.timestamp()):
        return
    facts = {"file": printable(workspace.project.redact(newest.file)), "loaded_at": stamp(newest.recorded_at)}
    context.log_event(AssetMaterialization(key, metadata=facts))
