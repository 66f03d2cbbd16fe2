"""Dagster's freshness policies, from each contract's `expect`.

They tell when an asset was last materialized. Whether its data is fresh is for `operations.freshness` to say,
which knows business dates and holidays.
"""

from datetime import timedelta

from dagster import FreshnessPolicy

from medallion_assets.contracts.datasets import Dataset

_CRON_DAYS = {"day": "* * *", "business_day": "* * 1-5"}
_PERIOD_LENGTHS = {"week": timedelta(days=7), "month": timedelta(days=31)}


def freshness_policy(dataset: Dataset) -> FreshnessPolicy | None:
    expect = dataset.calendar
    if not expect or expect.every == "once":
        return None
    if expect.every in _PERIOD_LENGTHS:
        window = _PERIOD_LENGTHS[expect.every] + timedelta(days=expect.lag)
        return FreshnessPolicy.time_window(fail_window=window)
    deadline = f"{expect.by.minute} {expect.by.hour} {_CRON_DAYS[expect.every]}"
    # Dagster wants less than the shortest gap between two deadlines, and a day can have 23 hours.
    return FreshnessPolicy.cron(deadline, lower_bound_delta=timedelta(hours=23), timezone=expect.timezone)
